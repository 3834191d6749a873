"""The manual's tables of results. Each is generated from a stored JSON file, which the tests spot-check."""

import itertools
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from scripts.benchmark_sensitivity import select_benchmarks
from scripts.markdown_blocks import Blocks, format_tables, replace_block, replace_blocks
from striate.benchmarks.base import Benchmark
from striate.benchmarks.catalogue import apply_options, list_routine_benchmarks, load_catalogue
from striate.benchmarks.presentation.tables import Table, format_cell, format_with_interval
from striate.benchmarks.results import Result
from striate.benchmarks.untrained_baselines import load_baselines
from striate.brainscore.benchmark_inventory import list_benchmark_families
from striate.model_zoo.catalogue import load_model_cards
from striate.model_zoo.sources.pixels import PIXELS
from striate.model_zoo.utils.progress import log_status
from striate.model_zoo.utils.storage import read_json, write_json
from striate.reproductions import divnorm_analyses, import_study
from striate.scoring.layer_map import SMALL_IMAGE_PIXELS
from striate.scoring.model_handle import ModelHandle
from striate.scoring.runner import ScoreRequest, run_requests

DOCS_DIRECTORY = Path("docs")
RESULTS_PATH = DOCS_DIRECTORY / "results.json"
RESULTS_PAGE = DOCS_DIRECTORY / "results.md"
STUDIES_DIRECTORY = DOCS_DIRECTORY / "studies"
DIVNORM_ANALYSES_PAGE = STUDIES_DIRECTORY / "divnorm-questions.md"

RESNET18 = "timm:resnet18.a1_in1k"
RESNET50_BASE = "timm:resnet50.tv_in1k"
CONVNEXT_BASE = "timm:convnext_tiny.fb_in22k_ft_in1k"
ROBUSTNESS_IMAGE_COUNT = 200
STORED_DETAIL_KEYS = ("family", "region", "p_value", "effect_size", "group_size", "clean_accuracy", "mce")
# Each heading of the README's table, and the substring of the benchmark names that it averages.
SUMMARY_COLUMNS = {
    "V1 tuning, mean of 15 columns": "Marques2020",
    "Error consistency, mean of 3 columns": "error_consistency",
}
SUMMARY_MODEL_LABELS = {
    "convnext_cortex_v2": "`convnext_cortex_v2`, a flagship",
    "convnext_cortex": "`convnext_cortex`, a flagship",
    CONVNEXT_BASE: "ConvNeXt-T, their base network",
    "vit_cortex_v2": "`vit_cortex_v2`, a flagship on ViT-B/16",
    "resnet50_cortex": "`resnet50_cortex`, a flagship",
    RESNET50_BASE: "ResNet-50, its base network",
}

Row = dict[str, Any]  # one result, as stored in `RESULTS_PATH`


def update_results(
    cifar10: Path,
    imagenet: Path,
    only: list[str] | None = None,
    patterns: Annotated[list[str] | None, typer.Option("--benchmark")] = None,
    missing: bool = False,
) -> None:
    """Score the zoo on every applicable benchmark, and rewrite the tables. The paths hold clean test images.

    --only selects models, and --benchmark selects benchmarks by a glob pattern. With --missing, the rows that are
    stored for a benchmark's current version are kept.
    """
    models = [*load_model_cards(), RESNET18, RESNET50_BASE, CONVNEXT_BASE, PIXELS]
    catalogue = load_catalogue()
    rows = {(row["model"], row["benchmark"]): row for row in read_json(RESULTS_PATH)["results"]}
    unselected_names = catalogue.keys() - {benchmark.id for benchmark in select_benchmarks(patterns)}
    skipped_keys = set(itertools.product(models, unselected_names))
    if missing:
        skipped_keys |= {key for key, row in rows.items() if row["version"] == catalogue[row["benchmark"]].version}
    for model in only or models:
        for result in _score_missing(model, skipped_keys, cifar10, imagenet):
            rows[result.model, result.benchmark] = _build_row(result)
    ordered_rows = [rows[key] for key in itertools.product(models, catalogue) if key in rows]
    write_json(RESULTS_PATH, {"results": ordered_rows})
    replace_blocks(format_result_blocks(ordered_rows))


def update_reproduction(paper: str, run_directory: Path) -> None:
    """Copy the output of `striate reproduce PAPER` into the manual, and rewrite the paper's tables."""
    study_directory = STUDIES_DIRECTORY / paper
    study_directory.mkdir(exist_ok=True)
    for path in (run_directory / "results.json", *run_directory.glob("*.png")):
        shutil.copyfile(path, study_directory / path.name)
    replace_blocks(format_reproduction_blocks(paper))


def update_family_table() -> None:
    """Rewrite the table of how each benchmark family of the installed Brain-Score is run."""
    names_by_path: dict[tuple[str, str], list[str]] = {}
    for family in list_benchmark_families():
        names_by_path.setdefault((family["path"], family["reason"]), []).append(f"`{family['family']}`")
    rows = [[path, ", ".join(names), reason] for (path, reason), names in sorted(names_by_path.items())]
    table = Table("", ["Path", "Families", "Reason"], rows)
    replace_block(DOCS_DIRECTORY / "brainscore.md", "families", format_tables([table]))


def _score_missing(
    model: str, skipped_keys: Collection[tuple[str, str]], cifar10: Path, imagenet: Path
) -> list[Result]:
    """Score `model` on each of its benchmarks, except the (model, benchmark) pairs in `skipped_keys`."""
    log_status(model)
    handle = ModelHandle(model)
    requests = []
    for benchmark in _list_model_benchmarks(model, handle, cifar10, imagenet):
        if (model, benchmark.id) not in skipped_keys:
            requests.append(ScoreRequest(handle, benchmark, optional=True))
    return list(run_requests(requests))


def _list_model_benchmarks(model: str, handle: ModelHandle, cifar10: Path, imagenet: Path) -> list[Benchmark]:
    """Return the benchmarks that the manual reports for `model`. Other pages cover the rest of robustness."""
    benchmarks = list_routine_benchmarks()
    if model != PIXELS and (handle.identify().input_size or 0) >= SMALL_IMAGE_PIXELS:
        # 70,000 enlarged digits take hours.
        benchmarks = [benchmark for benchmark in benchmarks if benchmark.family != "digits"]
    if model in (RESNET50_BASE, CONVNEXT_BASE):
        benchmarks = [benchmark for benchmark in benchmarks if benchmark.is_leaderboard_column]
    card = load_model_cards().get(model)
    if card and "cifar10" in card.labels_seen:
        benchmarks.append(apply_options(load_catalogue()["CIFAR-10-C-regenerated"], {"images": cifar10}))
    if model == RESNET18:
        options = {"images": imagenet, "limit": ROBUSTNESS_IMAGE_COUNT}
        benchmarks.append(apply_options(load_catalogue()["ImageNet-C-regenerated"], options))
    return benchmarks


def _build_row(result: Result) -> Row:
    summary = {key: value for key, value in result.summary().items() if not key.startswith("untrained")}
    details = {key: result.details[key] for key in STORED_DETAIL_KEYS if key in result.details}
    return summary | {"benchmark": result.benchmark, "title": result.title, "view": result.view} | details


def format_reproduction_blocks(paper: str) -> Blocks:
    """Return the blocks of the reproduction of `paper`, from its stored results."""
    results = read_json(STUDIES_DIRECTORY / paper / "results.json")
    blocks = {
        (STUDIES_DIRECTORY / f"{paper}.md", "reproduction"): format_tables(import_study(paper).build_tables(results))
    }
    if paper == "divnorm":
        for name, table in divnorm_analyses.build_tables(results).items():
            blocks[DIVNORM_ANALYSES_PAGE, name] = format_tables([table])
    return blocks


def format_result_blocks(rows: Sequence[Row]) -> Blocks:
    """Return the blocks of the README and of the results page."""

    def select_family(family: str) -> list[Row]:
        return [row for row in rows if row["family"] == family]

    leaderboard_rows = [row for row in rows if load_catalogue()[row["benchmark"]].is_leaderboard_column]
    imagenet_models = {row["model"] for row in leaderboard_rows if row["family"] == "behavior"}
    imagenet_model_rows = [row for row in leaderboard_rows if row["model"] in imagenet_models]
    other_model_rows = [row for row in leaderboard_rows if row["model"] not in imagenet_models]
    other_behavior_rows = [row for row in select_family("behavior") if row not in leaderboard_rows]
    tables_by_block = {
        "columns": [
            _build_leaderboard_table(imagenet_model_rows, with_control=True),
            _build_leaderboard_table(other_model_rows, with_control=False),
        ],
        "behavior": _build_benchmark_tables(other_behavior_rows, score="Score", raw="Raw value"),
        "neural": _build_benchmark_tables(
            select_family("neural"), layer="Layer", view="Field of view", score="Score", raw="Raw value"
        ),
        "tuning": [_build_pivot_table(select_family("tuning"), "benchmark", "model", _format_score)],
        "filters": _build_benchmark_tables(
            select_family("filters"), group_size="Group size", score="Score", effect_size="Effect size", p_value="p"
        ),
        "digits": [_build_pivot_table(select_family("digits"), "model", "benchmark", _format_score_with_interval)],
        "robustness": _build_benchmark_tables(
            select_family("robustness"), clean_accuracy="Clean accuracy", mce="mCE", score="Score"
        ),
    }
    blocks = {(Path("README.md"), "scores"): format_tables([_build_summary_table(leaderboard_rows)])}
    for name, tables in tables_by_block.items():
        blocks[RESULTS_PAGE, name] = format_tables(tables)
    return blocks


def _format_score(row: Row) -> str:
    return format_cell(row["score"])


def _format_score_with_interval(row: Row) -> str:
    return format_with_interval(row["score"], [row["low"], row["high"]])


def _build_summary_table(leaderboard_rows: Sequence[Row]) -> Table:
    """Return the README's table: the mean scores of the flagships, their bases and the untrained control."""
    table_rows = []
    for model, label in SUMMARY_MODEL_LABELS.items():
        scores = {row["benchmark"]: row["score"] for row in leaderboard_rows if row["model"] == model}
        table_rows.append([label, *_compute_summary_means(scores)])
    control_scores = {name: baseline.score for name, baseline in load_baselines().items()}
    table_rows.append(["ResNet-18, untrained", *_compute_summary_means(control_scores)])
    return Table("", ["Model", *SUMMARY_COLUMNS], table_rows)


def _compute_summary_means(scores: Mapping[str, float]) -> list[float]:
    means = []
    for substring in SUMMARY_COLUMNS.values():
        means.append(fmean(score for benchmark, score in scores.items() if substring in benchmark))
    return means


def _build_leaderboard_table(rows: Sequence[Row], with_control: bool) -> Table:
    """Return the scores on the leaderboard's columns. Only ImageNet models have the stored control's input size."""
    pivot_table = _build_pivot_table(rows, "benchmark", "model", _format_score)
    v1_layers = {f"`{row['model']}`": f"`{row['layer']}`" for row in rows if row["region"] == "V1"}
    layer_row = ["V1 layer", *(v1_layers.get(heading) for heading in pivot_table.header[1:])]
    if not with_control:
        return Table("", pivot_table.header, [layer_row, *pivot_table.rows])
    table_rows: list[Sequence[object]] = [[*layer_row, None]]
    for table_row in pivot_table.rows:
        benchmark = str(table_row[0]).strip("`")
        table_rows.append([*table_row, load_baselines()[benchmark].score])
    return Table("", [*pivot_table.header, "Untrained ResNet-18"], table_rows)


def _build_pivot_table(rows: Sequence[Row], row_key: str, column_key: str, format_value: Callable[[Row], str]) -> Table:
    """Return a table with a row for each value of `row_key`, and a column for each value of `column_key`."""
    cells = {(row[row_key], row[column_key]): format_value(row) for row in rows}
    column_labels = dict.fromkeys(row[column_key] for row in rows)
    table_rows = []
    for row_label in dict.fromkeys(row[row_key] for row in rows):
        table_rows.append([f"`{row_label}`", *(cells.get((row_label, label)) for label in column_labels)])
    return Table("", [row_key.capitalize(), *(f"`{label}`" for label in column_labels)], table_rows)


def _build_benchmark_tables(rows: Sequence[Row], **headings: str) -> list[Table]:
    """Return a table for each benchmark. `headings` maps each displayed key of a row to its column's heading."""
    scale_by_title = {row["title"]: row["scale"] for row in rows}
    table_rows_by_title: dict[str, list[list[object]]] = {}
    for row in rows:
        values = [f"{row[key]:.2g}" if key == "p_value" else row[key] for key in headings]
        table_row = [f"`{row['model']}`", *values, [row["low"], row["high"]]]
        table_rows_by_title.setdefault(row["title"], []).append(table_row)
    header = ["Model", *headings.values(), "Raw 95% CI"]
    return [
        Table(f"**{title}**: {scale}", header, table_rows_by_title[title]) for title, scale in scale_by_title.items()
    ]
