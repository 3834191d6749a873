"""Every table of the manual that is generated from stored results."""

from scripts import (
    ablations,
    benchmark_sensitivity,
    divnorm_behavior,
    divnorm_physiology,
    flagship_controls,
    flagships,
    resolution,
    result_tables,
)
from scripts.markdown_blocks import Blocks, replace_blocks
from striate.model_zoo.utils.storage import read_json
from striate.reproductions import PAPERS


def update_tables() -> None:
    """Rewrite the manual's tables from the stored results, without scoring anything."""
    replace_blocks(format_all_blocks())


def format_all_blocks() -> Blocks:
    """Return the text of each generated block. Paths are relative to the repository's root."""
    blocks = result_tables.format_result_blocks(read_json(result_tables.RESULTS_PATH)["results"])
    for paper in PAPERS:
        blocks |= result_tables.format_reproduction_blocks(paper)
    flagship_results = read_json(flagships.RESULTS_PATH)
    blocks[flagships.PAGE, "comparison"] = flagships.format_comparison_block(flagship_results)
    blocks[flagships.PAGE, flagship_controls.SECTION] = flagship_controls.format_control_block(flagship_results)
    blocks[flagships.PAGE, "ingredients"] = ablations.format_front_end_block(flagship_results)
    blocks[flagships.PAGE, "cells"] = ablations.format_cell_block(flagship_results)
    blocks[result_tables.DIVNORM_ANALYSES_PAGE, "behavior"] = divnorm_behavior.format_behavior_block()
    blocks[result_tables.DIVNORM_ANALYSES_PAGE, "physiology"] = divnorm_physiology.format_physiology_block()
    blocks[benchmark_sensitivity.PAGE, "worth"] = benchmark_sensitivity.format_sensitivity_block()
    blocks[resolution.PAGE, "resolution"] = resolution.format_resolution_block(read_json(resolution.RESULTS_PATH))
    return blocks
