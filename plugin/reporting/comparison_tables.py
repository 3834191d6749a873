"""The tables of a comparison: conditions × benchmarks for a paper, and a row for each pair."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from striate.benchmarks.presentation.tables import Table, format_cell, format_p_statement, format_p_value
from striate.benchmarks.presentation.text import format_count
from striate.benchmarks.results import Result
from striate.benchmarks.tuning.unit_counts import list_unit_count_notes, mark_cell
from striate.model_zoo.utils.errors import make_unknown_name_error
from striate.reporting.display_names import describe_raw_value, format_benchmark_name
from striate.scoring.condition_statistics import ComparisonData, ConditionScores

SCALE_NOUNS = {"raw": "Raw values", "score": "Scores, normalized by the noise ceiling where there is one"}
PAIR_TITLE = "A − B, in the raw value. p (Holm) is adjusted for all rows."
PAIR_HEADER = ("Benchmark", "A", "B", "A − B", "95% CI", "p", "p (Holm)")

Rows = list[list[object]]


def build_display_names(comparison: ComparisonData, overrides: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return the display name of each condition and benchmark, from `overrides` if it has one."""
    names = {benchmark: format_benchmark_name(benchmark) for benchmark in comparison.benchmarks}
    names |= {condition: condition for condition in comparison.conditions}
    for name in overrides or {}:
        if name not in names:
            raise make_unknown_name_error("condition or benchmark in `names`", name, names)
    return names | dict(overrides or {})


def format_mean(results: Sequence[Result], scale: str = "raw") -> str:
    """Format the mean ± SD of `results` on `scale`, "raw" or "score". A single result has no SD."""
    values = [getattr(result, scale) for result in results]
    mean_text = format_cell(fmean(values))
    text = f"{mean_text} ± {stdev(values):.3f}" if len(values) > 1 else mean_text
    return str(mark_cell(text, results))


def describe_adjustment(test_count: int) -> str:
    """Return the predicate that states how the p-values of `test_count` tests were adjusted."""
    return f"adjusted by Holm's method for {format_count(test_count, 'test')}" if test_count > 1 else "two-sided"


def build_condition_table(
    comparison: ComparisonData, scale: str = "raw", names: Mapping[str, str] | None = None, with_pairs: bool = True
) -> Table:
    """Return a table of conditions × benchmarks, with sections for the means, the references and the pairs.

    Args:
        comparison: The statistics.
        scale: "raw" or "score". The tests are of raw values, so the score scale has only their p-values.
        names: Display names, by condition or benchmark.
        with_pairs: Whether to include the differences between conditions.
    """
    if scale not in SCALE_NOUNS:
        raise make_unknown_name_error("scale", scale, SCALE_NOUNS)
    display_names = build_display_names(comparison, names)
    rows: Rows = []
    control_rows: Rows = []
    for condition in comparison.conditions:
        row_scores = [comparison.get_scores(condition, benchmark) for benchmark in comparison.benchmarks]
        labels = [display_names[condition], len(row_scores[0].results)]
        rows.append([*labels, *(format_mean(scores.results, scale) for scores in row_scores)])
        if any(scores.controls for scores in row_scores):
            cells = [format_mean(scores.controls, scale) if scores.controls else None for scores in row_scores]
            control_count = max(len(scores.controls) for scores in row_scores)
            control_rows.append([f"{display_names[condition]}, untrained", control_count, *cells])

    has_seeds = any(len(scores.results) > 1 for scores in comparison.scores)
    title = SCALE_NOUNS[scale]
    if scale == "raw":
        title += f" ({'; '.join(dict.fromkeys(map(describe_raw_value, comparison.results)))})"
    title += ", as the mean ± SD over n seeds." if has_seeds else "."
    sections = [control_rows or _build_stored_control_rows(comparison, scale)]
    if scale == "raw":
        sections[0] += _build_ceiling_rows(comparison)
    controls = [control for scores in comparison.scores for control in scores.controls]
    notes = list_unit_count_notes([*comparison.results, *controls])
    if with_pairs and comparison.pairs:
        sections.append(_build_pair_rows(comparison, scale, display_names))
        prefix = "Differences have unadjusted 95% CIs. Their" if scale == "raw" else "The raw differences'"
        notes.append(f"{prefix} p-values are {describe_adjustment(len(comparison.pairs))}.")
    section_starts = []
    for section in filter(None, sections):
        section_starts.append(len(rows))
        rows += section
    header = ["Condition", "n", *(display_names[benchmark] for benchmark in comparison.benchmarks)]
    return Table(title, header, rows, [*notes, *comparison.notes], section_starts)


def _list_columns(comparison: ComparisonData) -> list[list[ConditionScores]]:
    """Return the conditions' scores on each benchmark."""
    return [
        [comparison.get_scores(condition, benchmark) for condition in comparison.conditions]
        for benchmark in comparison.benchmarks
    ]


def _build_stored_control_rows(comparison: ComparisonData, scale: str) -> Rows:
    """Return a row for each stored untrained control, with its value wherever it applies to all conditions."""
    columns = _list_columns(comparison)
    cells_by_network: dict[str, list[object]] = {}
    for index, column in enumerate(columns):
        control, *other_controls = {result.untrained for scores in column for result in scores.results}
        if control and not other_controls:
            cells = cells_by_network.setdefault(control.network, [None] * len(columns))
            cells[index] = getattr(control, scale)
    return [[f"Untrained {network}", 1, *cells] for network, cells in cells_by_network.items()]


def _build_ceiling_rows(comparison: ComparisonData) -> Rows:
    """Return the row of noise ceilings on the raw scale, or no row if no benchmark has one."""
    ceilings = [column[0].results[0].raw_ceiling for column in _list_columns(comparison)]
    return [["Noise ceiling", "", *ceilings]] if any(ceilings) else []


def _build_pair_rows(comparison: ComparisonData, scale: str, display_names: Mapping[str, str]) -> Rows:
    pairs = {(pair.a, pair.b, pair.benchmark): pair for pair in comparison.pairs}
    rows: Rows = []
    for a, b in dict.fromkeys((pair.a, pair.b) for pair in comparison.pairs):
        row_pairs = [pairs[a, b, benchmark] for benchmark in comparison.benchmarks]
        label = f"{display_names[a]} − {display_names[b]}"
        if scale == "raw":
            rows.append([label, "", *(pair.test.difference for pair in row_pairs)])
            rows.append(["", "", *(pair.test.interval for pair in row_pairs)])
        else:
            rows.append([label, "", *(pair.test.score_difference for pair in row_pairs)])
        rows.append(["", "", *(format_p_statement(pair.p_holm) for pair in row_pairs)])
    return rows


def build_pair_table(comparison: ComparisonData) -> Table:
    """Return a row for each pair of conditions on each benchmark."""
    rows = []
    for pair in comparison.pairs:
        p_values = format_p_value(pair.test.p_value), format_p_value(pair.p_holm)
        rows.append([pair.benchmark, pair.a, pair.b, pair.test.difference, pair.test.interval, *p_values])
    return Table(PAIR_TITLE, PAIR_HEADER, rows)


def build_layer_table(comparison: ComparisonData) -> Table:
    """Return a row for each condition on each benchmark, with its layer and both scales."""
    rows = []
    for scores in comparison.scores:
        labels = scores.benchmark, scores.condition, len(scores.results), scores.layer
        rows.append([*labels, format_mean(scores.results), format_mean(scores.results, "score")])
    return Table("Mean ± SD over n seeds", ["Benchmark", "Condition", "n", "Layer", "Raw", "Score"], rows)
