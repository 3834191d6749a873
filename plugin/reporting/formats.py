"""The paragraph and the score tables of `cite`, as LaTeX, Markdown or CSV."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

from striate.benchmarks.presentation.tables import Table, escape_markdown, escape_spreadsheet_text, format_with_interval
from striate.benchmarks.presentation.text import Paragraph
from striate.benchmarks.results import Result, list_control_labels
from striate.benchmarks.tuning.unit_counts import find_low_unit_count, list_unit_count_notes, mark_score
from striate.brainscore.imported_scores import LeaderboardScores
from striate.model_zoo.sources.base import CITATION_NEEDED
from striate.reporting.comparison import Comparison
from striate.reporting.comparison_tables import build_condition_table
from striate.reporting.table_formats import escape_latex, render_latex_table, render_markdown_table
from striate.scoring.condition_statistics import ComparisonData

FORMAT_SUFFIXES = {"latex": ".tex", "markdown": ".md", "csv": ".csv"}
CITATION_PLACEHOLDER = " (CITATION NEEDED)"


def render_paragraph(paragraph: Paragraph, format: str) -> str:
    """Render `paragraph` as LaTeX if `format` is "latex", and otherwise as Markdown with Pandoc citations."""
    escape_text = escape_latex if format == "latex" else escape_markdown
    fragments = []
    for part in paragraph:
        if isinstance(part, str):
            fragments.append(escape_text(part))
            continue
        if CITATION_NEEDED in part:
            fragments.append(escape_text(CITATION_PLACEHOLDER))
        keys = [key for key in part if re.fullmatch(r"\w+", key)]
        if keys:
            fragments.append(_render_citation(keys, format))
    return "".join(fragments).strip()


def _render_citation(keys: Sequence[str], format: str) -> str:
    if format == "latex":
        return f"~\\cite{{{','.join(keys)}}}"
    return f" [@{'; @'.join(keys)}]"


def render_tables(results: Sequence[Result], leaderboard_scores: Mapping[str, LeaderboardScores], format: str) -> str:
    """Render a table of the local `results`, and separate tables of the imported `leaderboard_scores`."""
    if format == "csv":
        return _render_csv(results, leaderboard_scores)
    tables = {"tab:striate-scores": _build_local_table(results)} if results else {}
    for index, table in enumerate(_build_leaderboard_tables(leaderboard_scores), start=1):
        tables[f"tab:striate-leaderboard-{index}"] = table
    if format == "latex":
        return "\n\n".join(render_latex_table(table, label) for label, table in tables.items())
    return "\n\n".join(map(render_markdown_table, tables.values()))


def render_comparison_table(comparison: ComparisonData, format: str) -> str:
    """Render conditions × benchmarks. CSV has a row for each condition and for each pair, on each benchmark."""
    if format == "csv":
        records = [scores.summarize() | _summarize_unit_count(scores.results) for scores in comparison.scores]
        return _render_records(records + [pair.summarize() for pair in comparison.pairs])
    if format == "latex":
        return Comparison(**vars(comparison)).to_latex()
    return render_markdown_table(build_condition_table(comparison))


def _build_local_table(results: Sequence[Result]) -> Table:
    """Return a row for each result, grouped by benchmark. Each stored untrained control has its own column."""
    control_labels = list_control_labels(results)
    variants = list(dict.fromkeys(result.variant for result in results))
    rows = []
    for result in sorted(results, key=lambda result: variants.index(result.variant)):
        control = result.untrained
        control_scores = [control.score if control and control.label == label else None for label in control_labels]
        raw = format_with_interval(result.raw, result.interval)
        rows.append([result.variant, result.model, result.layer, raw, mark_score(result), *control_scores, result.id])
    control_headings = [f"Score of {label}" for label in control_labels]
    title = "Local scores from striate, with the 95% CI of each raw value. The benchmarks' scales differ."
    notes = sorted({f"{result.benchmark.partition('.')[0]}: {result.description}." for result in results})
    if control_labels:
        notes.append("An untrained control is shown where it has the model's input size and field of view.")
    notes += list_unit_count_notes(results)
    return Table(title, ["Benchmark", "Model", "Layer", "Raw", "Score", *control_headings, "Id"], rows, notes)


def _build_leaderboard_tables(leaderboard_scores: Mapping[str, LeaderboardScores]) -> list[Table]:
    """Return a table for each distinct note, which states the scores' export date."""
    rows_by_note: dict[str, list[list[object]]] = {}
    for entry in leaderboard_scores.values():
        rows = rows_by_note.setdefault(entry.note, [])
        rows += [[benchmark, entry.name, entry.format_score(benchmark)] for benchmark in entry.scores]
    return [Table(note, ["Leaderboard benchmark", "Model", "Score"], rows) for note, rows in rows_by_note.items()]


def _render_csv(results: Sequence[Result], leaderboard_scores: Mapping[str, LeaderboardScores]) -> str:
    """Render local and imported scores as one CSV table, whose `source` column distinguishes them."""
    records = [
        {"source": "local", **result.summary(), "notes": " ".join(result.notes), **_summarize_unit_count([result])}
        for result in results
    ]
    for entry in leaderboard_scores.values():
        for benchmark, score in entry.scores.items():
            record = {
                "source": "leaderboard",
                "model": entry.name,
                "benchmark": benchmark,
                "score": score,
                "date": entry.dates[benchmark],
                "notes": entry.note,
            }
            records.append(record)
    return _render_records(records)


def _summarize_unit_count(results: Sequence[Result]) -> dict[str, int]:
    """Return the CSV column `too_few_units` if `results` need it. It is separate, so that the score stays a number."""
    unit_count = find_low_unit_count(results)
    return {} if unit_count is None else {"too_few_units": unit_count}


def _render_records(records: Sequence[Mapping[str, object]]) -> str:
    """Render `records` as CSV, with a column for each key that any of them has."""
    buffer = io.StringIO()
    columns = dict.fromkeys(key for record in records for key in record)
    writer = csv.DictWriter(buffer, list(columns), lineterminator="\n")
    writer.writeheader()
    for record in records:
        writer.writerow({key: escape_spreadsheet_text(value) for key, value in record.items()})
    return buffer.getvalue().rstrip("\n")
