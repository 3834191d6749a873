"""Tests of the difference between two models, or between two architectures with several seeds of each."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from striate.benchmarks.base import Benchmark
from striate.benchmarks.catalogue import expand_metrics, get_family
from striate.benchmarks.measurement import ScoreArrays
from striate.benchmarks.presentation.tables import format_p_value, format_with_interval
from striate.benchmarks.presentation.text import format_list
from striate.benchmarks.results import Result
from striate.benchmarks.tuning.unit_counts import find_low_unit_count
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.progress import log_status
from striate.model_zoo.utils.storage import Json
from striate.scoring.labels import compute_protocol_key
from striate.scoring.model_handle import ModelHandle
from striate.scoring.runner import ScoreRequest, run_requests
from striate.store.migrations import load_migrated_score_arrays

if TYPE_CHECKING:
    from striate.benchmarks.metrics.uncertainty import Uncertainty


@dataclass(frozen=True, kw_only=True)
class Difference:
    """The difference A − B on one benchmark.

    Attributes:
        benchmark: The benchmark's name, with the options that it was run with.
        a: The names of A's seeds.
        b: The names of B's seeds.
        layer_a: The layer that A's seeds share. If the benchmark selects one for each seed, all of those.
        layer_b: The same for B.
        ids: The ids of the results, A's first.
        raw_a: A's mean raw value.
        raw_b: B's mean raw value.
        difference: `raw_a` − `raw_b`.
        score_difference: The difference of the mean scores.
        error: The standard error of `difference`.
        interval: The 95% confidence interval of `difference`.
        p_value: The two-sided p-value of `difference`.
        over: The factors that the interval treats as sampled.
        notes: Qualifications that should be reported with the numbers.
        by_corruption: The t-tests of a robustness benchmark, if both A and B have several seeds.
        low_unit_count_a: If a tuning score of A rests on too few units, the fewest in any of its seeds.
        low_unit_count_b: The same for B.
    """

    benchmark: str
    a: list[str]
    b: list[str]
    layer_a: str | None = None
    layer_b: str | None = None
    ids: list[str]
    raw_a: float
    raw_b: float
    difference: float
    score_difference: float
    error: float
    interval: list[float]
    p_value: float
    over: str
    notes: list[str]
    by_corruption: list[Json]
    low_unit_count_a: int | None = None
    low_unit_count_b: int | None = None

    def summary(self) -> Json:
        """Return the difference as one flat row."""
        low, high = self.interval
        return {
            "benchmark": self.benchmark,
            "a": ", ".join(self.a),
            "b": ", ".join(self.b),
            "layer_a": self.layer_a,
            "layer_b": self.layer_b,
            "raw_a": self.raw_a,
            "raw_b": self.raw_b,
            "difference": self.difference,
            "low": low,
            "high": high,
            "p_value": self.p_value,
            "over": self.over,
        }

    def __repr__(self) -> str:
        """Return the benchmark, the difference, its interval and its p-value on one line."""
        estimate = format_with_interval(self.difference, self.interval)
        return f"<A − B on {self.benchmark}: {estimate}, p = {format_p_value(self.p_value)}>"


class ModelGroup(NamedTuple):
    """A or B of a comparison: one model or an architecture's seeds, and the layer to score in place of the default."""

    seeds: Sequence[ModelHandle]
    layer: str | None = None


class WelchTest(NamedTuple):
    """A difference of means, with its standard error, its 95% confidence interval and its two-sided p-value."""

    difference: float
    error: float
    interval: list[float]
    p_value: float


class DataUncertainty(NamedTuple):
    """The uncertainty of a difference that is due to the benchmark's sample, with its part of `over` and `notes`."""

    uncertainty: "Uncertainty"
    sampled_factors: list[str]
    notes: list[str]


def check_distinct_seeds(group_name: str, seeds: Sequence[ModelHandle]) -> None:
    """Raise if two of `seeds` are the same model, which would understate the variance between seeds."""
    distinct_count = len({handle.identify().key for handle in seeds})
    if distinct_count < len(seeds):
        raise StriateError(
            f"{group_name} must be one model, or several that differ; got {len(seeds)} models, "
            f"{distinct_count} of them distinct. Train each with a different seed."
        )


def format_layers(results: Sequence[Result]) -> str | None:
    """Return the distinct layers of `results`, separated by commas, or None if they have none."""
    return ", ".join(dict.fromkeys(result.layer for result in results if result.layer)) or None


def compare_groups(
    a: ModelGroup, b: ModelGroup, benchmarks: Sequence[Benchmark], metric: str | None = None
) -> list[Difference]:
    """Score both groups, and return A − B on each of `benchmarks`, under `metric` if it is given."""
    requests = []
    for benchmark in benchmarks:
        (variant,) = expand_metrics(benchmark, [metric] if metric else [])
        for group in (a, b):
            requests += [ScoreRequest(handle, variant, group.layer) for handle in group.seeds]
    results = run_requests(requests)

    a_count = len(a.seeds)
    model_count = a_count + len(b.seeds)
    differences = []
    for start in range(0, len(results), model_count):
        benchmark_results = results[start : start + model_count]
        differences.append(compute_difference(benchmark_results[:a_count], benchmark_results[a_count:]))
    return differences


def compute_differences_from_first(results: Sequence[Result]) -> list[Difference]:
    """Return the first model minus each other model, wherever both have comparable results with the same label."""
    differences = []
    for first, other in itertools.product(results, repeat=2):
        if first.model != results[0].model or other.model == first.model or other.variant != first.variant:
            continue
        try:
            differences.append(compute_difference([first], [other]))
        except StriateError as error:  # the individual scores remain valid
            log_status(f"{first.model} was not compared with {other.model}. {error}")
    return differences


def compute_difference(a: Sequence[Result], b: Sequence[Result]) -> Difference:
    """Return A − B from one result for each seed.

    The variance is the sum of the data's, by paired bootstrap, and Welch's variance between seeds.
    """
    results = [*a, *b]
    if len({compute_protocol_key(result) for result in results}) > 1:
        raise _make_mismatch_error(a[0])
    data_uncertainty = _estimate_data_uncertainty(a, b)
    raw_values_a = [result.raw for result in a]
    raw_values_b = [result.raw for result in b]
    test = run_welch_test(raw_values_a, raw_values_b, data_uncertainty.uncertainty)
    sampled_factors = list(data_uncertainty.sampled_factors)
    if len(results) > 2:
        sampled_factors.append("seeds")
    return Difference(
        benchmark=a[0].protocol,
        a=[result.model for result in a],
        b=[result.model for result in b],
        layer_a=format_layers(a),
        layer_b=format_layers(b),
        ids=[result.id for result in results],
        raw_a=fmean(raw_values_a),
        raw_b=fmean(raw_values_b),
        difference=test.difference,
        score_difference=fmean(result.score for result in a) - fmean(result.score for result in b),
        error=test.error,
        interval=test.interval,
        p_value=test.p_value,
        over="; ".join(sampled_factors),
        notes=[*_list_notes(results), *data_uncertainty.notes],
        by_corruption=get_family(a[0]).run_seed_tests(a, b),
        low_unit_count_a=find_low_unit_count(a),
        low_unit_count_b=find_low_unit_count(b),
    )


def run_welch_test(a: Sequence[float], b: Sequence[float], data_uncertainty: "Uncertainty | None" = None) -> WelchTest:
    """Test the mean of `a` minus the mean of `b`.

    Args:
        a: A value for each of A's seeds. A single seed adds no variance.
        b: The same for B.
        data_uncertainty: The uncertainty due to the benchmark's sample, which is added to that between seeds.
    """
    from striate.benchmarks.metrics.uncertainty import Uncertainty

    uncertainty = Uncertainty.from_sample(a) + Uncertainty.from_sample(b) + (data_uncertainty or Uncertainty())
    difference = fmean(a) - fmean(b)
    interval = list(uncertainty.compute_interval(difference))
    return WelchTest(difference, uncertainty.error, interval, uncertainty.compute_p_value(difference))


def compute_mean_interval(results: Sequence[Result]) -> list[float]:
    """Return the 95% confidence interval of the seeds' mean raw value, over the seeds and the benchmark's sample."""
    from striate.benchmarks.metrics import bootstrap
    from striate.benchmarks.metrics.uncertainty import Uncertainty

    if len(results) == 1:
        return list(results[0].interval)
    raw_values = [result.raw for result in results]
    uncertainty = Uncertainty.from_sample(raw_values)
    score_arrays = [load_migrated_score_arrays(result) for result in results]
    if all("kind" in arrays for arrays in score_arrays):
        uncertainty += bootstrap.estimate_uncertainty(score_arrays, [1 / len(results)] * len(results))
    return list(uncertainty.compute_interval(fmean(raw_values)))


def _make_mismatch_error(result: Result) -> StriateError:
    return StriateError(f"The results on {result.benchmark} are from different data or settings. Score them again.")


def _list_notes(results: Sequence[Result]) -> list[str]:
    """Return the distinct notes of `results`, and another if their fields of view differ."""
    notes = [note for result in results for note in result.notes]
    fields_of_view = {result.common_details.get("field_of_view", 0) for result in results}
    if len(fields_of_view) > 1:
        listing = ", ".join(f"{degrees:g}°" for degrees in sorted(fields_of_view))
        notes.append(f"The models' fields of view differ ({listing}). To give them the same, map them together.")
    return list(dict.fromkeys(notes))


def _estimate_data_uncertainty(a: Sequence[Result], b: Sequence[Result]) -> DataUncertainty:
    """Estimate the uncertainty of A − B by paired bootstrap, or from the results' intervals if they cannot pair."""
    from striate.benchmarks.metrics import bootstrap

    score_arrays = [load_migrated_score_arrays(result) for result in (*a, *b)]
    if not _has_equal_arrays(score_arrays, "rows"):
        raise StriateError(
            "The models have different classes, so they were scored on different images. "
            "Pass `images` of classes that all of them have."
        )
    if not all("kind" in arrays for arrays in score_arrays):
        return _combine_unpaired_intervals(a, b)
    if not _has_equal_arrays(score_arrays, "groups"):  # the same bootstrap draws would select different stimuli
        raise _make_mismatch_error(a[0])

    weights = [1 / len(a)] * len(a) + [-1 / len(b)] * len(b)
    uncertainty = bootstrap.estimate_uncertainty(score_arrays, weights)
    notes = []
    if bootstrap.has_few_subjects(score_arrays[0]):
        fixed_uncertainty = bootstrap.estimate_fixed_uncertainty(score_arrays, weights)
        fixed_test = run_welch_test([result.raw for result in a], [result.raw for result in b], fixed_uncertainty)
        low, high = fixed_test.interval
        subject_noun = bootstrap.get_subject_noun(score_arrays[0])
        notes.append(f"For these {subject_noun} alone, the interval of the difference is [{low:.3f}, {high:.3f}].")
    factor_listing = format_list(bootstrap.list_sampled_factors(score_arrays[0]))
    return DataUncertainty(uncertainty, [f"{factor_listing}, paired"], notes)


def _has_equal_arrays(score_arrays: Sequence[ScoreArrays], key: str) -> bool:
    """Return whether the one-dimensional array `key` is equal in all of `score_arrays` that have it."""
    distinct_arrays = {tuple(arrays[key].tolist()) for arrays in score_arrays if key in arrays}
    return len(distinct_arrays) <= 1


def _combine_unpaired_intervals(a: Sequence[Result], b: Sequence[Result]) -> DataUncertainty:
    """Sum the variances of single models, for a benchmark that samples each model's units separately.

    A group of several seeds adds nothing here, since the variance between its seeds includes that sampling.
    """
    from striate.benchmarks.metrics.uncertainty import Z_95, Uncertainty

    single_results = [group[0] for group in (a, b) if len(group) == 1]
    variance = 0.0
    for result in single_results:
        if None in result.interval:
            raise StriateError(
                f"{result.benchmark} gives no uncertainty for one model. Pass several seeds for both A and B."
            )
        low, high = result.interval
        variance += ((high - low) / (2 * Z_95)) ** 2
    sampled_factors = ["each model's own interval, unpaired"] if single_results else []
    return DataUncertainty(Uncertainty(variance), sampled_factors, [])
