"""The sentences of a methods paragraph that state differences, and how they were tested."""

from collections.abc import Sequence

from striate.benchmarks.presentation.tables import format_p_statement
from striate.benchmarks.presentation.text import format_list
from striate.reporting.comparison_tables import describe_adjustment, format_mean
from striate.reporting.differences import adjust_p_values
from striate.scoring.comparison import Difference
from striate.scoring.condition_statistics import ComparisonData, ConditionPair

MAX_STATED_PAIRS = 6  # more are left to the table


def describe_differences(differences: Sequence[Difference]) -> list[str]:
    """Return a sentence for each of `differences`, whose p-values are adjusted together."""
    sentences = []
    for difference, p_holm in zip(differences, adjust_p_values(differences), strict=True):
        low, high = difference.interval
        sentences.append(
            f"On {difference.benchmark}, the raw value of {_describe_group(difference.a)} minus that of "
            f"{_describe_group(difference.b)} was {difference.difference:.3f} "
            f"(95% CI {low:.3f} to {high:.3f}, over {difference.over}; {format_p_statement(p_holm)}). "
        )
    if len(differences) > 1:
        sentences.append(f"These p-values are {describe_adjustment(len(differences))}. ")
    return sentences


def _describe_group(model_names: Sequence[str]) -> str:
    return model_names[0] if len(model_names) == 1 else f"the mean of {format_list(model_names)}"


def describe_comparison(comparison: ComparisonData) -> list[str]:
    """Return sentences on the test, on the limitations of the design, and on each benchmark's means and pairs."""
    has_seeds = any(len(scores.results) > 1 for scores in comparison.scores)
    sentences = _describe_test(comparison, has_seeds) if comparison.pairs else []
    sentences += [f"{note} " for note in comparison.notes]
    if has_seeds:
        sentences.append("We report the mean ± SD over seeds. ")
    for benchmark in comparison.benchmarks:
        members = [comparison.get_scores(condition, benchmark) for condition in comparison.conditions]
        means = format_list(f"{format_mean(scores.results)} for {scores.condition}" for scores in members)
        controls = [f"{format_mean(scores.controls)} for {scores.condition}" for scores in members if scores.controls]
        control_clause = f"; with random weights it was {format_list(controls)}" if controls else ""
        sentences.append(f"On {benchmark}, the raw value was {means}{control_clause}. ")
        pair_phrases = [_describe_pair(pair) for pair in comparison.pairs if pair.benchmark == benchmark]
        if pair_phrases and len(comparison.pairs) <= MAX_STATED_PAIRS:
            subject = "The difference was" if len(pair_phrases) == 1 else "The differences were"
            sentences.append(f"{subject} {format_list(pair_phrases)}. ")
    if len(comparison.pairs) > MAX_STATED_PAIRS:
        sentences.append("The table gives each difference, with its interval and its p-value. ")
    return sentences


def _describe_test(comparison: ComparisonData, has_seeds: bool) -> list[str]:
    """Return the sentences that name the components of the test's variance, and the adjustment of its p-values."""
    paired_benchmarks = list(dict.fromkeys(pair.benchmark for pair in comparison.pairs if ", paired" in pair.test.over))
    components = ["Welch's variance between seeds"] if has_seeds else []
    if paired_benchmarks:
        scope = "" if paired_benchmarks == comparison.benchmarks else f" (on {format_list(paired_benchmarks)})"
        components.append(f"the variance of a paired bootstrap of the benchmark's data{scope}")
    if unpaired_benchmarks := [pair.benchmark for pair in comparison.pairs if "unpaired" in pair.test.over]:
        components.append(f"each single model's own sampling variance (on {format_list(unpaired_benchmarks)})")
    sentences = [f"We compared each pair of conditions by a two-sided test that uses {format_list(components)}. "]
    if len(comparison.pairs) > 1:
        sentences.append(f"The p-values are {describe_adjustment(len(comparison.pairs))}, and the intervals are not. ")
    return sentences


def _describe_pair(pair: ConditionPair) -> str:
    low, high = pair.test.interval
    uncertainty = f"95% CI {low:.3f} to {high:.3f}, {format_p_statement(pair.p_holm)}"
    return f"{pair.test.difference:.3f} for {pair.a} minus {pair.b} ({uncertainty})"
