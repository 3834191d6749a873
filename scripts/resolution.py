"""The dependence of the V1 and V4 benchmarks on the resolution of a model's input."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import striate
from scripts.markdown_blocks import format_tables, replace_block
from striate.benchmarks.presentation.tables import Table
from striate.benchmarks.results import Result
from striate.model_zoo.utils.storage import read_json, write_json
from striate.scoring.layer_map import DEFAULT_FIELD_OF_VIEW

PAGE = Path("docs/studies/resolution.md")
RESULTS_PATH = Path("docs/studies/resolution.json")
MODEL = "timm:resnet18.a1_in1k"
SIZES_PX = (32, 64, 128, 224)
BENCHMARK_IDS = ("CoenCagli2015.V1-pls", "Cowley2023.V4-pls")


def update_resolution_table() -> None:
    """Score ResNet-18 and its untrained control at each input size, and rewrite the table."""
    rows = []
    for size_px in SIZES_PX:
        for benchmark_id in BENCHMARK_IDS:
            results = striate.score(
                MODEL, [benchmark_id], size=size_px, field_of_view=DEFAULT_FIELD_OF_VIEW, control=True
            )
            assert isinstance(results, list)
            trained, untrained = map(_summarize_result, results)
            rows.append({"benchmark": benchmark_id, "size": size_px, "trained": trained, "untrained": untrained})
    write_json(RESULTS_PATH, {"rows": rows})
    replace_block(PAGE, "resolution", format_resolution_block(read_json(RESULTS_PATH)))


def _summarize_result(result: Result) -> dict[str, Any]:
    return {"id": result.id, "layer": result.layer, "raw": result.raw, "interval": result.interval}


def format_resolution_block(results: Mapping[str, Any]) -> str:
    """Return a table for each benchmark, from the stored `results`."""
    header = ["Input, px", "px/°", "Layer", "Trained, raw", "95% CI", "Untrained control, raw", "95% CI"]
    tables = []
    for benchmark_id in BENCHMARK_IDS:
        table_rows = [_format_row(row) for row in results["rows"] if row["benchmark"] == benchmark_id]
        tables.append(Table(f"**{benchmark_id}**", header, table_rows))
    return format_tables(tables)


def _format_row(row: Mapping[str, Any]) -> list[object]:
    trained = row["trained"]
    untrained = row["untrained"]
    pixels_per_degree = f"{row['size'] / DEFAULT_FIELD_OF_VIEW:g}"
    trained_cells = [f"`{trained['layer']}`", trained["raw"], trained["interval"]]
    return [str(row["size"]), pixels_per_degree, *trained_cells, untrained["raw"], untrained["interval"]]
