"""The comparison of each flagship model and control with its base network."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import numpy as np

from scripts.image_split import build_confirmation_benchmark, build_search_benchmark
from scripts.markdown_blocks import format_tables, replace_block
from scripts.select_v1_cells import HELD_OUT_STUDY
from striate.benchmarks.base import Benchmark, LayerSearchExperiment
from striate.benchmarks.behavior.definitions import COLUMNS
from striate.benchmarks.catalogue import apply_options, load_catalogue, load_experiment
from striate.benchmarks.measurement import convert_to_json
from striate.benchmarks.metrics.bootstrap import DRAW_COUNT
from striate.benchmarks.presentation.tables import Table
from striate.benchmarks.results import Result
from striate.benchmarks.robustness.details import RobustnessDetails
from striate.benchmarks.tuning.marques.family import MARQUES_BENCHMARKS
from striate.model_zoo.catalogue import load_model_cards
from striate.model_zoo.training.recipe import load_recipe
from striate.model_zoo.utils.progress import log_status
from striate.model_zoo.utils.storage import read_cache_entry, read_json, write_json
from striate.reproductions.divnorm_analyses import NEURAL_BENCHMARK_IDS, TUNING_BENCHMARK_IDS
from striate.reproductions.runs import train_if_missing
from striate.scoring.comparison import compute_difference
from striate.scoring.layer_map import DEFAULT_FIELD_OF_VIEW
from striate.scoring.model_handle import ModelHandle
from striate.scoring.runner import score_model, score_models

PAGE = Path("docs/studies/flagships.md")
RESULTS_PATH = Path("docs/studies/flagships/results.json")
MODELS = (
    "convnext_cortex",
    "resnet50_cortex",
    "resnet50_striate",
    "resnet18_complexcell",
    "resnet18_divnorm",
    "resnet18_plain",
    "resnet18_gabor",
)
# The base is also scored at this input size, because a lower resolution alone raises V1 scores.
LOW_RESOLUTION_PX = 64
LOW_RESOLUTION_MEASURES = {"v1_low_resolution": NEURAL_BENCHMARK_IDS[0], "unseen_half_low_resolution": "unseen_half"}
# The measures that are a mean over several benchmarks.
BENCHMARK_GROUPS: dict[str, Sequence[str]] = {
    "v1_columns": [benchmark.id for benchmark in MARQUES_BENCHMARKS],
    "tuned_columns": [
        benchmark.id for benchmark in MARQUES_BENCHMARKS if benchmark.settings["study"] != HELD_OUT_STUDY
    ],
    "held_out_columns": [
        benchmark.id for benchmark in MARQUES_BENCHMARKS if benchmark.settings["study"] == HELD_OUT_STUDY
    ],
    "error_consistency": [column.id for column in COLUMNS if column.settings["measure"] == "error_consistency"],
    "tuning": TUNING_BENCHMARK_IDS,
}

Comparison = dict[str, Any]  # the values of the `model` and its `base`, and the `change` with its 95% `interval`
ChangeFormatter = Callable[[float, float], str]  # of a change and the base's value


def update_comparisons(
    photographs: Path,
    imagenet: Path,
    output_directory: Path,
    only: list[str] | None = None,
    measure: list[str] | None = None,
    corrupted_images: int = 300,
    severities: str = "1,2,3,4,5",
) -> None:
    """Compare the flagships and the controls with their bases, and rewrite the tables. The controls are trained."""
    sample_options = {"limit": corrupted_images, "severities": severities}
    for name in only or MODELS:
        log_status(name)
        recipe = load_recipe(name)
        if name in load_model_cards():
            handle = ModelHandle(name)
        else:
            handle = ModelHandle(train_if_missing(recipe, output_directory / f"{name}.safetensors", photographs, None))
        base_name = get_base_name(name)
        base = ModelHandle(base_name)
        low_resolution_base = ModelHandle(f"{base_name}@{LOW_RESOLUTION_PX}px", field_of_view=DEFAULT_FIELD_OF_VIEW)
        for measure_name in measure or MEASURES:
            handles = (handle, low_resolution_base if measure_name in LOW_RESOLUTION_MEASURES else base)
            protocol = LOW_RESOLUTION_MEASURES.get(measure_name, measure_name)
            comparison = compare_on_measure(protocol, handles, imagenet, sample_options)
            stored_row = read_json(RESULTS_PATH)["models"].get(name, {})
            store_result("models", name, stored_row | {"base": base_name, measure_name: comparison})
    replace_block(PAGE, "comparison", format_comparison_block(read_json(RESULTS_PATH)))


def get_base_name(recipe_name: str) -> str:
    """Return the name of a retrofit recipe's base, without its revision."""
    return load_recipe(recipe_name).model["base"].partition("@")[0]


def store_result(section: str, name: str, row: Mapping[str, Any]) -> None:
    """Replace one row of the study's results file."""
    results = read_cache_entry(RESULTS_PATH) or {}
    results.setdefault(section, {})[name] = convert_to_json(row)
    write_json(RESULTS_PATH, results)


def compare_on_measure(
    measure_name: str, handles: Sequence[ModelHandle], imagenet: Path, sample_options: Mapping[str, Any]
) -> Comparison:
    """Compare a model with its base, which are `handles` in that order, on a measure or a benchmark."""

    def score_both(benchmark: Benchmark, layers: Sequence[str | None] = (None, None)) -> list[Result]:
        return [score_model(handle, benchmark, layer) for handle, layer in zip(handles, layers, strict=True)]

    catalogue = load_catalogue()
    if measure_name in catalogue and not catalogue[measure_name].is_leaderboard_column:
        return _compare_raw_scores(*score_both(catalogue[measure_name]))
    if measure_name in catalogue:
        model_result, base_result = score_both(catalogue[measure_name])
        return _compare_means([model_result], [base_result], normalize=True)
    if measure_name in BENCHMARK_GROUPS:
        benchmarks = [catalogue[name] for name in BENCHMARK_GROUPS[measure_name]]
        # One call for each model, so that its benchmarks share a forward pass over their stimuli.
        model_results, base_results = (score_models([handle], benchmarks) for handle in handles)
        return _compare_means(model_results, base_results, normalize=measure_name != "tuning")
    if measure_name == "unseen_half":
        layers = [handle.identify().built_in_regions.get("V1") or search_v1_layer(handle)[0] for handle in handles]
        return _compare_raw_scores(*score_both(build_confirmation_benchmark(), layers))
    if measure_name == "clean":
        results = score_both(apply_options(catalogue["ImageNet-top1"], {"images": imagenet}))
        model_accuracies, base_accuracies = (result.evidence()["values"] for result in results)
        return compare_paired_means(np.subtract, model_accuracies, base_accuracies)

    options = {"images": imagenet, "corruptions": "standard", **sample_options}
    results = score_both(apply_options(catalogue["ImageNet-C-regenerated"], options))
    accuracies_by_corruption: dict[str, list[float]] = {}
    for result in results:
        for corruption, accuracy_by_severity in result.get_details(RobustnessDetails)["accuracy"].items():
            accuracies_by_corruption.setdefault(corruption, []).append(fmean(accuracy_by_severity.values()))
    model_errors, base_errors = (1 - result.evidence()["values"] for result in results)
    return compare_paired_means(np.divide, model_errors, base_errors) | {
        "accuracy": accuracies_by_corruption,
        **sample_options,
    }


def search_v1_layer(handle: ModelHandle) -> tuple[str, float]:
    """Return the candidate layer that best predicts V1 on the search half of the images, and its raw score."""
    experiment = cast(LayerSearchExperiment, load_experiment(build_search_benchmark()))
    raw_scores = experiment.score_layers(
        handle.load_response_source(DEFAULT_FIELD_OF_VIEW), handle.load_runner().candidate_layers
    )
    valid_scores = {layer: raw for layer, raw in raw_scores.items() if raw is not None}
    best_layer = max(valid_scores, key=valid_scores.__getitem__)
    return best_layer, valid_scores[best_layer]


def _compare_raw_scores(model_result: Result, base_result: Result) -> Comparison:
    difference = compute_difference([model_result], [base_result])
    return {
        "id": model_result.id,
        "layer": model_result.layer,
        "base_layer": base_result.layer,
        "model": model_result.raw,
        "base": base_result.raw,
        "change": difference.difference,
        "interval": difference.interval,
    }


def _compare_means(model_results: Sequence[Result], base_results: Sequence[Result], normalize: bool) -> Comparison:
    """Average the comparisons on several benchmarks, each divided by its ceiling if `normalize`.

    The benchmarks may share their units, so the intervals are averaged, which bounds the error at any correlation.
    """
    values: dict[str, list[np.ndarray]] = {"model": [], "base": [], "change": [], "interval": []}
    for model_result, base_result in zip(model_results, base_results, strict=True):
        comparison = _compare_raw_scores(model_result, base_result)
        divisor = model_result.ceiling if normalize else 1
        assert divisor is not None
        for key in values:
            values[key].append(np.divide(comparison[key], divisor))
    return {key: np.mean(benchmark_values, axis=0) for key, benchmark_values in values.items()}


def compare_paired_means(compute_change: np.ufunc, model_values: np.ndarray, base_values: np.ndarray) -> Comparison:
    """Compare the means of two (images,) arrays by `compute_change`, with a paired bootstrap interval."""
    image_count = len(model_values)
    image_indices = np.random.default_rng(0).integers(image_count, size=(DRAW_COUNT, image_count))
    resampled_changes = compute_change(model_values[image_indices].mean(1), base_values[image_indices].mean(1))
    return {
        "model": model_values.mean(),
        "base": base_values.mean(),
        "change": compute_change(model_values.mean(), base_values.mean()),
        "interval": np.quantile(resampled_changes, [0.025, 0.975]),
    }


def _format_percentage_points(change: float, _base: float) -> str:
    """Format a difference between two proportions in percentage points."""
    return f"{100 * change:+.1f}"


def _format_relative_change(change: float, base: float) -> str:
    return f"{100 * change / base:+.1f}%"


def format_difference(change: float, _base: float) -> str:
    """Format a signed difference."""
    return f"{change:+.3f}"


def _format_ratio(change: float, _base: float) -> str:
    """Format the ratio of a model's value to its base's."""
    return f"{change:.3f}×"


V1_BENCHMARK, V4_BENCHMARK, IT_BENCHMARK = NEURAL_BENCHMARK_IDS
# The label of each measure, and the formatter of its change.
MEASURES: dict[str, tuple[str, ChangeFormatter]] = {
    "tuned_columns": ("13 V1 columns, mean (tuned)", format_difference),
    "held_out_columns": ("Schiller's 2 V1 columns, mean (held out)", format_difference),
    "error_consistency": ("Error consistency, mean of 3 columns", format_difference),
    "clean": ("Clean accuracy", _format_percentage_points),
    V1_BENCHMARK: ("V1 responses, raw (tuned)", _format_relative_change),
    "v1_low_resolution": (f"The same, with the base at {LOW_RESOLUTION_PX} px", _format_relative_change),
    "unseen_half": ("V1 responses on the unseen half", _format_relative_change),
    "unseen_half_low_resolution": (f"The same, with the base at {LOW_RESOLUTION_PX} px", _format_relative_change),
    "tuning": ("V1 tuning for small models, mean raw (tuned)", format_difference),
    V4_BENCHMARK: ("V4, raw", format_difference),
    IT_BENCHMARK: ("IT, raw", format_difference),
    "corruptions": ("Error under corruption, {limit} images, severity {severities} (tuned)", _format_ratio),
}


def format_comparison_block(results: Mapping[str, Any]) -> str:
    """Return a table for each model, from the stored `results`."""
    tables = []
    for name in sorted(results["models"], key=MODELS.index):
        comparisons = results["models"][name]
        role = "" if name in load_model_cards() else ", a control"
        title = f"**`{name}`**{role}, against `{comparisons['base']}`"
        rows = [_format_row(measure, comparisons[measure]) for measure in MEASURES if measure in comparisons]
        tables.append(Table(title, ["Measure", "Base", "Model", "Change, 95% CI"], rows))
    return format_tables(tables)


def _format_row(measure_name: str, comparison: Comparison) -> list[object]:
    label, format_change = MEASURES[measure_name]
    change = format_change_with_interval(comparison, format_change)
    return [label.format_map(comparison), comparison["base"], comparison["model"], change]


def format_change_with_interval(comparison: Comparison, format_change: ChangeFormatter) -> str:
    """Format the change in `comparison`, followed by its interval in brackets."""
    values = (comparison["change"], *comparison["interval"])
    change, low, high = (format_change(value, comparison["base"]) for value in values)
    return f"{change} [{low}, {high}]"
