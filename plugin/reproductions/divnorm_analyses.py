"""Analyses beyond the divisive-normalization paper: DN against ReLU, in AlexNets trained alike on Tiny ImageNet."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from striate.benchmarks.base import Benchmark
from striate.benchmarks.catalogue import apply_options, list_routine_benchmarks, load_catalogue
from striate.benchmarks.presentation.tables import Table, format_cell, format_with_interval
from striate.benchmarks.results import Result
from striate.benchmarks.robustness.significance import adjust_holm
from striate.benchmarks.tuning.family import SINGLE_PROPERTY_BENCHMARKS
from striate.model_zoo.utils.errors import IncompatibleModelError
from striate.scoring.comparison import compute_difference, run_welch_test
from striate.scoring.model_handle import ModelHandle
from striate.scoring.runner import score_model

RELU_RECIPE = "alexnet_relu_tiny"
DIVNORM_RECIPE = "alexnet_divnorm_tiny"
# In degrees, for every run. The first is the zoo's, and the second tests the result's sensitivity to it.
FIELDS_OF_VIEW = (8.0, 4.0)
ROBUSTNESS_BENCHMARK = "TinyImageNet-C-regenerated"
CORRUPTED_IMAGE_COUNT = 1000
NEURAL_BENCHMARK_IDS = ["CoenCagli2015.V1-pls", "Cowley2023.V4-pls", "Kriegeskorte2008_fmri.IT-rdm"]
TUNING_BENCHMARK_IDS = [benchmark.id for benchmark in SINGLE_PROPERTY_BENCHMARKS]
# The benchmark that measures each kind of similarity between two filters.
SIMILARITY_BENCHMARKS = {
    "orientation": "filters-orientation",
    "kind": "filters-orientation",
    "colour": "filters-color",
    "cell_type": "filters-color",
}
STORED_ATTRIBUTES = ("id", "layer", "score", "raw", "interval")
STORED_DETAILS = (
    "measures",
    "at_initialization",
    "group_size",
    "cell_types",
    "clean_accuracy",
    "relative_drop",
    "mean_relative_drop",
)
MEAN_TUNING_LABEL = "V1 tuning, mean of 10"
MEAN_CORRUPTION_LABEL = "mean of the 15 standard"
EFFECT_HEADER = ["ReLU", "DN", "DN − ReLU, 95% CI over seeds"]

# The "runs" of results.json: each run's record, by the key RECIPE_seedN.
Runs = Mapping[str, Mapping[str, Any]]
# The "scores" of one run's record: each result's summary, by benchmark id and any field of view.
RunScores = Mapping[str, Mapping[str, Any]]


class Effect(NamedTuple):
    """Each seed's value with ReLU and with DN, and Welch's test of DN − ReLU with its 95% CI."""

    relu: list[float]
    divnorm: list[float]
    difference: float
    interval: list[float]
    p_value: float


def _format_key(name: str, field_of_view: float) -> str:
    return f"{name}, {field_of_view:g}°"


def _run_benchmarks(checkpoint: Path, benchmarks: Sequence[Benchmark], device: str | None) -> dict[str, Result]:
    """Return the result of each compatible benchmark, by its id.

    Neural and tuning benchmarks run at each of `FIELDS_OF_VIEW`, and their keys end in it.
    """
    handles = {degrees: ModelHandle(checkpoint, field_of_view=degrees, device=device) for degrees in FIELDS_OF_VIEW}
    results = {}
    for benchmark in benchmarks:
        if benchmark.id in (*NEURAL_BENCHMARK_IDS, *TUNING_BENCHMARK_IDS):
            handles_by_key = {_format_key(benchmark.id, degrees): handle for degrees, handle in handles.items()}
        else:
            handles_by_key = {benchmark.id: handles[FIELDS_OF_VIEW[0]]}
        for key, handle in handles_by_key.items():
            with contextlib.suppress(IncompatibleModelError):
                results[key] = score_model(handle, benchmark)
    return results


def _summarize_result(result: Result) -> dict[str, Any]:
    attributes = {name: getattr(result, name) for name in STORED_ATTRIBUTES}
    details = {name: value for name, value in result.details.items() if name in STORED_DETAILS}
    return attributes | details


def score_checkpoint(checkpoint: Path, images: Path, device: str | None) -> RunScores:
    """Run the routine benchmarks, and the robustness benchmark on Tiny ImageNet's `images`."""
    options = {"images": images, "limit": CORRUPTED_IMAGE_COUNT}
    robustness_benchmark = apply_options(load_catalogue()[ROBUSTNESS_BENCHMARK], options)
    results = _run_benchmarks(checkpoint, [*list_routine_benchmarks(), robustness_benchmark], device)
    return {key: _summarize_result(result) for key, result in results.items()}


def compute_population_intervals(
    relu_paths: Sequence[Path], divnorm_paths: Sequence[Path], device: str | None
) -> dict[str, list[float]]:
    """Return the 95% CI of DN − ReLU on each neural benchmark, over seeds, stimuli and units."""
    catalogue = load_catalogue()
    benchmarks = [catalogue[benchmark_id] for benchmark_id in NEURAL_BENCHMARK_IDS]
    divnorm_runs = [_run_benchmarks(path, benchmarks, device) for path in divnorm_paths]
    relu_runs = [_run_benchmarks(path, benchmarks, device) for path in relu_paths]
    intervals = {}
    for key in divnorm_runs[0]:
        divnorm_results = [results[key] for results in divnorm_runs]
        relu_results = [results[key] for results in relu_runs]
        intervals[key] = compute_difference(divnorm_results, relu_results).interval
    return intervals


def get_scores_by_run(runs: Runs, recipe_name: str | None = None) -> dict[str, RunScores]:
    """Return the scores of each run that has any, sorted by key. `recipe_name` selects the seeds of one recipe."""
    prefix = f"{recipe_name}_seed" if recipe_name else ""
    return {key: runs[key]["scores"] for key in sorted(runs) if "scores" in runs[key] and key.startswith(prefix)}


def has_enough_seeds(runs: Runs) -> bool:
    """Return whether ReLU and DN each have the two scored seeds that Welch's test needs."""
    return all(len(get_scores_by_run(runs, name)) > 1 for name in (RELU_RECIPE, DIVNORM_RECIPE))


def get_grouping(scores: RunScores, similarity: str, trained: bool = True) -> Mapping[str, float]:
    """Return one run's "difference" in `similarity`, within groups minus between groups, and its "p_value"."""
    summary = scores[SIMILARITY_BENCHMARKS[similarity]]
    return summary["measures" if trained else "at_initialization"][similarity]


def _compute_effect(runs: Runs, get_value: Callable[[RunScores], float]) -> Effect:
    relu_values = [get_value(scores) for scores in get_scores_by_run(runs, RELU_RECIPE).values()]
    divnorm_values = [get_value(scores) for scores in get_scores_by_run(runs, DIVNORM_RECIPE).values()]
    test = run_welch_test(divnorm_values, relu_values)
    return Effect(relu_values, divnorm_values, test.difference, test.interval, test.p_value)


def compute_brain_effects(runs: Runs) -> dict[str, Effect]:
    """Return DN's effect on the raw score of each neural benchmark and on the mean tuning score, by field of view."""

    def compute_mean_effect(keys: Sequence[str]) -> Effect:
        return _compute_effect(runs, lambda scores: fmean(scores[key]["raw"] for key in keys))

    benchmark_groups = {benchmark_id: [benchmark_id] for benchmark_id in NEURAL_BENCHMARK_IDS}
    benchmark_groups[MEAN_TUNING_LABEL] = TUNING_BENCHMARK_IDS
    effects = {}
    for degrees in FIELDS_OF_VIEW:
        for label, benchmark_ids in benchmark_groups.items():
            keys = [_format_key(benchmark_id, degrees) for benchmark_id in benchmark_ids]
            effects[_format_key(label, degrees)] = compute_mean_effect(keys)
    return effects


def compute_grouping_effects(runs: Runs) -> dict[str, Effect]:
    """Return DN's effect on the grouping of first-layer filters, for each similarity measure."""

    def compute_grouping_effect(similarity: str) -> Effect:
        return _compute_effect(runs, lambda scores: get_grouping(scores, similarity)["difference"])

    return {similarity: compute_grouping_effect(similarity) for similarity in SIMILARITY_BENCHMARKS}


def compute_corruption_effects(runs: Runs) -> dict[str, Effect]:
    """Return DN's effect on the paper's measure, the percentage of clean accuracy that each corruption removes."""

    def compute_drop_effect(corruption: str) -> Effect:
        return _compute_effect(runs, lambda scores: 100 * scores[ROBUSTNESS_BENCHMARK]["relative_drop"][corruption])

    first_scores = next(iter(get_scores_by_run(runs).values()))
    corruptions = first_scores[ROBUSTNESS_BENCHMARK]["relative_drop"]
    effects = {corruption: compute_drop_effect(corruption) for corruption in corruptions}
    effects[MEAN_CORRUPTION_LABEL] = _compute_effect(
        runs, lambda scores: 100 * scores[ROBUSTNESS_BENCHMARK]["mean_relative_drop"]
    )
    return effects


def build_tables(results: Mapping[str, Any]) -> dict[str, Table]:
    """Return the tables for the content of results.json, by the name of their block in the manual."""
    runs = results["runs"]
    if not has_enough_seeds(runs):
        return {}
    population_intervals = results.get("population_intervals", {})
    brain_rows = [
        [key, *_format_effect(effect), population_intervals.get(key)]
        for key, effect in compute_brain_effects(runs).items()
    ]
    grouping_rows = [[name, *_format_effect(effect)] for name, effect in compute_grouping_effects(runs).items()]
    return {
        "brain": Table("Raw scores", ["Benchmark", *EFFECT_HEADER, "95% CI over seeds, stimuli and units"], brain_rows),
        "grouping": Table("Similarity within groups − between groups", ["Similarity", *EFFECT_HEADER], grouping_rows),
        "grouping by run": _build_grouping_by_run_table(runs),
        "corruptions": _build_corruption_table(compute_corruption_effects(runs)),
    }


def _format_effect(effect: Effect, digits: int = 3) -> list[str]:
    """Return the cells under `EFFECT_HEADER`."""
    return [
        format_cell(fmean(effect.relu), digits),
        format_cell(fmean(effect.divnorm), digits),
        format_with_interval(effect.difference, effect.interval, digits),
    ]


def _build_grouping_by_run_table(runs: Runs) -> Table:
    rows = []
    for run_key, scores in get_scores_by_run(runs).items():
        row = [run_key]
        for similarity in SIMILARITY_BENCHMARKS:
            initial = get_grouping(scores, similarity, trained=False)
            final = get_grouping(scores, similarity)
            row.append(f"{initial['difference']:.2f} → {final['difference']:.2f} ({final['p_value']:.2g})")
        rows.append(row)
    title = "The same for each run: at initialization → trained (one-sided p)"
    return Table(title, ["Run", *SIMILARITY_BENCHMARKS], rows)


def _build_corruption_table(effects: Mapping[str, Effect]) -> Table:
    adjusted_p_values = adjust_holm([effect.p_value for effect in effects.values()])
    rows = [
        [corruption, *_format_effect(effect, 1), f"{p_value:.2g}"]
        for (corruption, effect), p_value in zip(effects.items(), adjusted_p_values, strict=True)
    ]
    title = f"Drop from the clean accuracy, in %, on {CORRUPTED_IMAGE_COUNT:,} images with regenerated corruptions"
    return Table(title, ["Corruption", *EFFECT_HEADER, "p, Holm"], rows)
