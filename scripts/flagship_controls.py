"""The comparison of each `cortex_v2` flagship with its base, and with a control that has its training but no cells."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any

from scripts import flagships
from scripts.flagships import (
    PAGE,
    RESULTS_PATH,
    ChangeFormatter,
    Comparison,
    compare_on_measure,
    format_change_with_interval,
    format_difference,
    get_base_name,
    store_result,
)
from scripts.markdown_blocks import format_tables, replace_block
from striate.benchmarks.presentation.tables import Table
from striate.model_zoo.training.recipe import load_recipe
from striate.model_zoo.utils.progress import log_status
from striate.model_zoo.utils.storage import read_json
from striate.reproductions.runs import train_if_missing
from striate.scoring.model_handle import ModelHandle

SECTION = "controls"
CONTROL_RECIPES = {"convnext_cortex_v2": "convnext_plain_v2", "vit_cortex_v2": "vit_plain_v2"}
# The label of each measure, and the formatter of its change.
MEASURES: dict[str, tuple[str, ChangeFormatter]] = {
    "error_consistency": flagships.MEASURES["error_consistency"],
    "Geirhos2021edge-error_consistency": ("Edges (tuned)", format_difference),
    "Geirhos2021silhouette-error_consistency": ("Silhouettes (tuned)", format_difference),
    "Geirhos2021cueconflict-error_consistency": ("Cue conflict (held out)", format_difference),
    "v1_columns": ("15 V1 columns, mean (13 tuned)", format_difference),
    "corruptions": flagships.MEASURES["corruptions"],
    "clean": flagships.MEASURES["clean"],
    "Cowley2026.V4-pls": ("`Cowley2026.V4-pls`", format_difference),
    "Kriegeskorte2008_fmri.IT-rdm": ("`Kriegeskorte2008_fmri.IT-rdm`, raw", format_difference),
    "Cichy2014_fmri.IT-rdm": ("`Cichy2014_fmri.IT-rdm`, raw", format_difference),
}


class Reference(StrEnum):
    """A network that a flagship is compared with."""

    BASE = "base"
    CONTROL = "control"


def update_control_comparisons(
    photographs: Path,
    imagenet: Path,
    output_directory: Path,
    only: list[str] | None = None,
    measure: list[str] | None = None,
    against: list[Reference] | None = None,
    corrupted_images: int = 300,
    severities: str = "1,2,3,4,5",
) -> None:
    """Train the controls, compare the `cortex_v2` flagships with them and with their bases, and rewrite the tables."""
    sample_options = {"limit": corrupted_images, "severities": severities}
    for name, reference in itertools.product(only or CONTROL_RECIPES, against or Reference):
        if reference is Reference.BASE:
            reference_handle = ModelHandle(get_base_name(name))
        else:
            recipe = load_recipe(CONTROL_RECIPES[name])
            checkpoint_path = output_directory / f"{recipe.name}.safetensors"
            reference_handle = ModelHandle(train_if_missing(recipe, checkpoint_path, photographs, None))
        handles = (ModelHandle(name), reference_handle)
        for measure_name in measure or MEASURES:
            log_status(f"{name} against its {reference}: {measure_name}")
            comparison = compare_on_measure(measure_name, handles, imagenet, sample_options)
            stored_row = read_json(RESULTS_PATH).get(SECTION, {}).get(name, {})
            stored_row.setdefault(measure_name, {})[reference.value] = comparison
            store_result(SECTION, name, stored_row)
    replace_block(PAGE, SECTION, format_control_block(read_json(RESULTS_PATH)))


def format_control_block(results: Mapping[str, Any]) -> str:
    """Return a table for each flagship, from the stored `results`."""
    header = ["Measure", "Base", "Control", "Flagship", "Against the base, 95% CI", "Against the control, 95% CI"]
    tables = []
    for name, stored_row in sorted(results[SECTION].items()):
        rows = []
        for measure_name in MEASURES:
            rows += _format_rows(measure_name, stored_row.get(measure_name, {}))
        tables.append(Table(f"**`{name}`**, on `{get_base_name(name)}`", header, rows))
    return format_tables(tables)


def _format_rows(measure_name: str, comparisons: Mapping[str, Comparison]) -> list[list[object]]:
    """Return the rows of one measure. Comparisons on different samples of images have different labels, and rows."""
    label_template, format_change = MEASURES[measure_name]
    comparisons_by_label: dict[str, dict[Reference, Comparison]] = defaultdict(dict)
    for reference in Reference:
        if comparison := comparisons.get(reference):
            comparisons_by_label[label_template.format_map(comparison)][reference] = comparison
    return [_format_row(label, group, format_change) for label, group in comparisons_by_label.items()]


def _format_row(
    label: str, comparisons: Mapping[Reference, Comparison], format_change: ChangeFormatter
) -> list[object]:
    """Return the cells of one row. Those of a reference that is absent from `comparisons` are None."""
    reference_values = dict.fromkeys(Reference)
    changes = dict.fromkeys(Reference)
    for reference, comparison in comparisons.items():
        reference_values[reference] = comparison["base"]
        changes[reference] = format_change_with_interval(comparison, format_change)
    return [label, *reference_values.values(), comparison["model"], *changes.values()]
