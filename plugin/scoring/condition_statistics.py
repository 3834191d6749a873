"""The statistics of named conditions: each one's mean over its seeds, and the difference of every pair."""

import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean, stdev
from typing import TYPE_CHECKING

from striate.benchmarks.presentation.text import format_list
from striate.benchmarks.results import LayerChoice, Result, Results
from striate.model_zoo.utils.errors import make_unknown_name_error
from striate.model_zoo.utils.storage import Json
from striate.scoring.comparison import Difference, compute_difference, compute_mean_interval, format_layers

if TYPE_CHECKING:
    import pandas

FORMAT_VERSION = 1
PAIR_COLUMNS = ("benchmark", "a", "b", "difference", "low", "high", "p_value", "p_holm")


@dataclass(frozen=True, kw_only=True)
class ConditionScores:
    """One condition's results on one benchmark.

    Attributes:
        condition: The condition's name.
        benchmark: The benchmark's name, with the options that it was run with.
        results: A result for each seed.
        controls: A result for each seed's untrained control, or none if they were not scored.
    """

    condition: str
    benchmark: str
    results: Sequence[Result]
    controls: Sequence[Result] = ()

    @property
    def raw_values(self) -> list[float]:
        """The raw value of each seed."""
        return [result.raw for result in self.results]

    @property
    def raw_mean(self) -> float:
        """The mean of `raw_values`."""
        return fmean(self.raw_values)

    @property
    def raw_sd(self) -> float | None:
        """The sample standard deviation of `raw_values`, or None for a single seed."""
        return stdev(self.raw_values) if len(self.results) > 1 else None

    @property
    def score_mean(self) -> float:
        """The mean of the seeds' scores."""
        return fmean(result.score for result in self.results)

    @property
    def score_sd(self) -> float | None:
        """The sample standard deviation of the seeds' scores, or None for a single seed."""
        return stdev(result.score for result in self.results) if len(self.results) > 1 else None

    @property
    def layer(self) -> str | None:
        """The layer that was scored. Where the benchmark selects it for each seed, it may be a list as text."""
        return format_layers(self.results)

    @property
    def selection_benchmark(self) -> str | None:
        """The public benchmark on which the seeds' mean selected `layer`, or None if nothing did."""
        return self.results[0].provenance.get("layer_chosen_on")

    def compute_interval(self) -> list[float]:
        """Return the 95% confidence interval of `raw_mean`. Its bounds are None if one seed has no interval."""
        return compute_mean_interval(self.results)

    def summarize(self) -> Json:
        """Return the statistics as one flat row."""
        return {
            "benchmark": self.benchmark,
            "condition": self.condition,
            "seeds": len(self.results),
            "layer": self.layer,
            "raw": self.raw_mean,
            "raw_sd": self.raw_sd,
            "score": self.score_mean,
            "score_sd": self.score_sd,
        }

    def __repr__(self) -> str:
        """Return the condition, the layer, the benchmark and the mean ± SD on one line."""
        label = f"{self.condition} ({self.layer})" if self.layer else self.condition
        spread = "" if self.raw_sd is None else f" ± {self.raw_sd:.3f} SD"
        return f"<{label} on {self.benchmark}: raw {self.raw_mean:.3f}{spread}, n = {len(self.results)}>"


@dataclass(frozen=True, kw_only=True)
class ConditionPair:
    """The difference between two conditions on one benchmark.

    Attributes:
        a: The first condition's name.
        b: The second condition's name.
        test: The difference `a` − `b` in the raw value, with its interval and its unadjusted p-value.
        p_holm: The p-value, adjusted by Holm's method for all pairs on all benchmarks of the comparison.
    """

    a: str
    b: str
    test: Difference
    p_holm: float

    @property
    def benchmark(self) -> str:
        """The benchmark's name, with the options that it was run with."""
        return self.test.benchmark

    def summarize(self) -> Json:
        """Return one flat row, whose keys are `PAIR_COLUMNS`."""
        test = self.test
        values = self.benchmark, self.a, self.b, test.difference, *test.interval, test.p_value, self.p_holm
        return dict(zip(PAIR_COLUMNS, values, strict=True))

    def __repr__(self) -> str:
        """Return the difference, its interval and the adjusted p-value on one line."""
        low, high = self.test.interval
        estimate = f"{self.test.difference:+.3f} [{low:.3f}, {high:.3f}]"
        return f"<{self.a} − {self.b} on {self.benchmark}: {estimate}, p (Holm) = {self.p_holm:.2g}>"


@dataclass(frozen=True, kw_only=True, repr=False)
class ComparisonData:
    """Named conditions on one or more benchmarks.

    Attributes:
        scores: Each condition's results, by benchmark and then by condition.
        pairs: The difference of every pair of conditions, by benchmark and then by pair.
        notes: Qualifications of the comparison as a whole. Those of single results are in `results`.
    """

    scores: list[ConditionScores]
    pairs: list[ConditionPair]
    notes: list[str] = field(default_factory=list)

    @property
    def conditions(self) -> list[str]:
        """The names of the conditions."""
        return list(dict.fromkeys(scores.condition for scores in self.scores))

    @property
    def benchmarks(self) -> list[str]:
        """The names of the benchmarks, with the options that they were run with."""
        return list(dict.fromkeys(scores.benchmark for scores in self.scores))

    @property
    def results(self) -> Results:
        """The result of every seed, in the order of `scores`."""
        return Results(result for scores in self.scores for result in scores.results)

    def get_scores(self, condition: str, benchmark: str) -> ConditionScores:
        """Return the element of `scores` for one of `conditions` on one of `benchmarks`."""
        return {(scores.condition, scores.benchmark): scores for scores in self.scores}[condition, benchmark]

    def to_pandas(self, rows: str = "pairs") -> "pandas.DataFrame":
        """Return a table of the comparison.

        Args:
            rows: "pairs", "conditions" or "seeds". The table has a row for each of those on each benchmark.
        """
        import pandas

        if rows == "pairs":
            return pandas.DataFrame([pair.summarize() for pair in self.pairs], columns=list(PAIR_COLUMNS))
        if rows == "conditions":
            return pandas.DataFrame([scores.summarize() for scores in self.scores])
        if rows != "seeds":
            raise make_unknown_name_error("value of `rows`", rows, ("pairs", "conditions", "seeds"))
        records = []
        for scores in self.scores:
            labels = {"condition": scores.condition, "benchmark": scores.benchmark}
            records += [labels | result.summary() | labels for result in scores.results]
        return pandas.DataFrame(records)

    def to_dict(self) -> Json:
        """Return the record that `striate compare --json` prints for conditions."""
        condition_records = []
        for scores in self.scores:
            seed_records = {
                "results": [result.to_dict() for result in scores.results],
                "controls": [result.to_dict() for result in scores.controls],
            }
            condition_records.append(scores.summarize() | seed_records)
        pair_records = [asdict(pair.test) | pair.summarize() for pair in self.pairs]
        return {
            "format_version": FORMAT_VERSION,
            "scores": condition_records,
            "pairs": pair_records,
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        """Return the names of the conditions and the benchmarks on one line."""
        return f"<Comparison of {format_list(self.conditions)} on {format_list(self.benchmarks)}>"


def build_comparison_data(scores: Sequence[ConditionScores]) -> ComparisonData:
    """Test every pair of conditions on each benchmark. `scores` is ordered by benchmark and then by condition."""
    from striate.benchmarks.robustness.significance import adjust_holm

    scores_by_benchmark: dict[str, list[ConditionScores]] = {}
    for condition_scores in scores:
        scores_by_benchmark.setdefault(condition_scores.benchmark, []).append(condition_scores)
    tests = []
    for benchmark, members in scores_by_benchmark.items():
        for a, b in itertools.combinations(members, 2):
            test = replace(compute_difference(a.results, b.results), benchmark=benchmark)
            tests.append((a.condition, b.condition, test))
    adjusted_p_values = adjust_holm([test.p_value for _, _, test in tests])
    pairs = [
        ConditionPair(a=a, b=b, test=test, p_holm=float(p_holm))
        for (a, b, test), p_holm in zip(tests, adjusted_p_values, strict=True)
    ]
    notes = [note for members in scores_by_benchmark.values() for note in _list_design_notes(members)]
    return ComparisonData(scores=list(scores), pairs=pairs, notes=list(dict.fromkeys(notes)))


def _list_design_notes(members: Sequence[ConditionScores]) -> list[str]:
    """Return the limitations of comparing `members`, which are the conditions on one benchmark."""
    notes = []
    views = {
        scores.condition: " and ".join(dict.fromkeys(result.view for result in scores.results if result.view))
        for scores in members
    }
    if len(set(views.values()) - {""}) > 1:
        listing = "; ".join(f"{condition}: {view}" for condition, view in views.items() if view)
        fields_of_view = {result.common_details.get("field_of_view") for scores in members for result in scores.results}
        quantity = "field of view" if len(fields_of_view) > 1 else "pixels per degree"
        notes.append(f"The conditions differ in {quantity} ({listing}).")
    for scores in members:
        if len({result.provenance.get("structure_sha256") for result in scores.results}) > 1:
            notes.append(f"The models of {scores.condition} differ in architecture, yet are treated as seeds of one.")
    single_conditions = [scores.condition for scores in members if len(scores.results) == 1]
    if single_conditions:
        notes.append(f"The variance between seeds is not included for {format_list(single_conditions)} (one model).")
    if any(result.layer_choice == LayerChoice.NESTED for scores in members for result in scores.results):
        notes.append(f"On {members[0].benchmark}, each seed's layer is selected within each split's training stimuli.")
    return notes
