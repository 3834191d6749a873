"""The terminal tables of comparisons."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from striate.benchmarks.presentation.tables import format_cell, format_p_value
from striate.cli.output import print_table

if TYPE_CHECKING:
    from striate.scoring.comparison import Difference
    from striate.scoring.condition_statistics import ComparisonData, ConditionScores
    from striate.scoring.variance_partition import Partition


def print_comparison(comparison: "ComparisonData") -> None:
    """Print the conditions on each benchmark, then all pairs, and then any tests by corruption."""
    for benchmark in comparison.benchmarks:
        _print_conditions([scores for scores in comparison.scores if scores.benchmark == benchmark])
    rows = []
    result_notes = {note for result in comparison.results for note in result.notes}
    notes = []
    for pair in comparison.pairs:
        test = pair.test
        p_values = format_p_value(test.p_value), format_p_value(pair.p_holm)
        label = f"{pair.a} − {pair.b}"
        rows.append((pair.benchmark, label, test.difference, test.interval, *p_values, test.over))
        notes += [f"{label} on {pair.benchmark}: {note}" for note in test.notes if note not in result_notes]
    if not rows:
        return
    notes += comparison.notes
    if len(rows) > 1:
        notes.append(f"p (Holm) is adjusted for these {len(rows)} tests. The intervals are not.")
    header = "benchmark", "pair", "difference", "95% CI", "p", "p (Holm)", "CI over"
    print_table(header, rows, "Differences in the raw value", notes)
    for pair in comparison.pairs:
        if pair.test.by_corruption:
            _print_corruption_tests(pair.test, f"{pair.benchmark}, A = {pair.a}, B = {pair.b}")


def _print_conditions(members: Sequence["ConditionScores"]) -> None:
    """Print a row for each condition on one benchmark, and for its untrained controls."""
    from striate.benchmarks.tuning.unit_counts import list_unit_count_notes, mark_cell

    controls = [
        replace(scores, condition=f"{scores.condition} (untrained)", results=scores.controls)
        for scores in members
        if scores.controls
    ]
    rows = []
    for scores in (*members, *controls):
        score = mark_cell(_format_mean(scores.score_mean, scores.score_sd), scores.results)
        statistics = score, _format_mean(scores.raw_mean, scores.raw_sd)
        seed_values = " ".join(map(format_cell, scores.raw_values))
        rows.append(
            (scores.condition, len(scores.results), scores.layer, *statistics, seed_values, scores.results[0].view)
        )
    conditions_by_note: dict[str, list[str]] = {}
    for scores in members:
        for note in dict.fromkeys(note for result in scores.results for note in result.notes):
            conditions_by_note.setdefault(note, []).append(scores.condition)
    notes = [
        note if len(names) == len(members) else f"{', '.join(names)}: {note}"
        for note, names in conditions_by_note.items()
    ]
    notes += list_unit_count_notes([result for scores in (*members, *controls) for result in scores.results])
    header = "condition", "seeds", "layer", "score ± SD", "raw ± SD", "raw by seed", "field of view"
    print_table(header, rows, f"{members[0].benchmark}: {members[0].results[0].description}", notes)


def _format_mean(mean: float, standard_deviation: float | None) -> str:
    return format_cell(mean) if standard_deviation is None else f"{mean:.3f} ± {standard_deviation:.3f}"


def print_differences(differences: Sequence["Difference"], title: str) -> None:
    """Print a row for each benchmark, and then any tests by corruption."""
    from striate.benchmarks.tuning.unit_counts import FEW_UNITS_NOTE, append_unit_count

    rows = []
    notes = []
    for difference in differences:
        raw_a = append_unit_count(difference.raw_a, difference.low_unit_count_a)
        raw_b = append_unit_count(difference.raw_b, difference.low_unit_count_b)
        estimates = raw_a, raw_b, difference.difference, difference.interval
        layers = difference.layer_a, difference.layer_b
        rows.append((difference.benchmark, *layers, *estimates, format_p_value(difference.p_value), difference.over))
        notes += [f"{difference.benchmark}: {note}" for note in difference.notes]
    low_unit_counts = [(difference.low_unit_count_a, difference.low_unit_count_b) for difference in differences]
    if any(counts != (None, None) for counts in low_unit_counts):
        notes.append(FEW_UNITS_NOTE)
    header = "benchmark", "layer A", "layer B", "raw A", "raw B", "A − B", "95% CI", "p", "CI over"
    print_table(header, rows, title, notes)
    for difference in differences:
        if difference.by_corruption:
            _print_corruption_tests(difference, difference.benchmark)


def _print_corruption_tests(difference: "Difference", label: str) -> None:
    rows = []
    for test in difference.by_corruption:
        p_values = format_p_value(test["p_value"]), format_p_value(test["p_holm"])
        rows.append((test["corruption"], test["severity"], test["a"], test["b"], *p_values))
    title = f"{label}: t-tests over seeds on the {difference.by_corruption[0]['measure']}"
    print_table(("corruption", "severity", "A", "B", "p", "p (Holm)"), rows, title)


def print_partition(partition: "Partition") -> None:
    """Print a row for each share of the explained variance."""
    shares = {
        "unique to A": partition.unique_a,
        "unique to B": partition.unique_b,
        "shared": partition.shared,
        "joint model": partition.joint,
        "total of A": partition.a,
        "total of B": partition.b,
    }
    label_a, label_b = (f"{model} ({layer})" for model, layer in zip(partition.models, partition.layers, strict=True))
    title = f"Variance partition on {partition.benchmark}: A = {label_a}, B = {label_b}"
    method_note = "Held-out R² of ridge regression, averaged over units, without a noise ceiling."
    rows = [(name, share.value, share.interval) for name, share in shares.items()]
    print_table(("explained variance", "R²", "95% CI"), rows, title, [method_note, *partition.notes])
