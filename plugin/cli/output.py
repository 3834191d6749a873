"""Tables and JSON on stdout."""

import json
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from striate.benchmarks.presentation.tables import format_cell
from striate.benchmarks.untrained_baselines import load_baselines
from striate.cli.flags import format_message

if TYPE_CHECKING:
    from striate.benchmarks.results import Result

MAX_BREAKDOWNS = 4  # with more results on one benchmark, only the scores are printed
PIPE_WIDTH = 400  # keeps each row on one line, for grep
SCORE_HEADER = ("model", "layer", "score", "raw", "raw 95% CI", "ceiling", "field of view", "id")


def print_json(content: object) -> None:
    """Print `content` as strict JSON."""
    print(json.dumps(content, indent=1, allow_nan=False))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "", notes: Iterable[str] = ()
) -> None:
    """Print a table as plain text, followed by each distinct note.

    Cells are never parsed as markup or truncated. A table that is wider than the terminal continues in a further block
    of columns.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from striate.cli.table_layout import measure_column, split_columns

    line_width = shutil.get_terminal_size().columns if sys.stdout.isatty() else PIPE_WIDTH
    console = Console(width=line_width, highlight=False)
    text_rows = [[format_cell(value) for value in row] for row in rows]
    sizes = [measure_column(heading, [row[index] for row in text_rows]) for index, heading in enumerate(header)]
    if title:
        console.print(Text(title, style="bold"))
    for block_index, widths in enumerate(split_columns(sizes, line_width)):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for index, width in widths.items():
            table.add_column(Text(header[index]), width=width, overflow="fold")
        for row in text_rows:
            table.add_row(*(Text(row[index]) for index in widths))
        if block_index > 0:
            console.print()
        console.print(table)
    for note in dict.fromkeys(notes):
        console.print(Text(f"· {format_message(note)}", style="dim"))
    console.print()


def print_results(results: Sequence["Result"], baselines: Sequence["Result"] = ()) -> None:
    """Print a table for each benchmark, since their scales differ, and then each result's breakdown."""
    for benchmark in dict.fromkeys(result.benchmark for result in results):
        benchmark_results = [result for result in results if result.benchmark == benchmark]
        benchmark_baselines = [result for result in baselines if result.benchmark == benchmark]
        _print_scores(benchmark_results, benchmark_baselines)
        if len(benchmark_results) <= MAX_BREAKDOWNS:
            _print_breakdowns(benchmark_results)


def print_with_baselines(results: Sequence["Result"], models: Sequence[str]) -> None:
    """Print the return value of `striate.score(models, pixel_baseline=True)`, with the baseline rows labelled."""
    from striate.model_zoo.sources.pixels import PIXELS

    baseline_name = None if PIXELS in models else PIXELS
    model_results = [result for result in results if result.model != baseline_name]
    baselines = [result for result in results if result.model == baseline_name]
    print_results(model_results, baselines)


def _print_scores(results: Sequence["Result"], baselines: Sequence["Result"]) -> None:
    """Print the scores on one benchmark, with its baselines and any stored untrained control that matches."""
    from striate.benchmarks.tuning.unit_counts import list_unit_count_notes

    rows = [_build_row(result.model, result) for result in results]
    rows += [_build_row(f"{result.model} (baseline)", result) for result in baselines]
    notes = _list_notes(results) + list_unit_count_notes([*results, *baselines])
    first_result = results[0]
    stored_controls = [(result.untrained, result.view) for result in results if result.untrained]
    has_measured_control = any(result.provenance["untrained_seed"] is not None for result in results)
    if stored_controls:
        control, view = stored_controls[0]
        rows.append(
            (f"{control.network} (untrained, stored)", None, control.score, control.raw, None, None, view, None)
        )
    elif first_result.benchmark in load_baselines() and not has_measured_control:
        notes.append(
            "No untrained control is stored for this input size and field of view. `score --control` measures one."
        )
    title = f"{first_result.protocol}, version {first_result.version}: {first_result.description}"
    print_table(SCORE_HEADER, rows, title, notes)


def _list_notes(results: Sequence["Result"]) -> list[str]:
    """Return the notes of `results`. A note that does not apply to all of them starts with its model's name."""
    notes = []
    for result in results:
        for note in result.notes:
            is_shared = all(note in other.notes for other in results)
            notes.append(note if is_shared else f"{result.model}: {note}")
    return notes


def _print_breakdowns(results: Sequence["Result"]) -> None:
    """Print all tables of a single result, or the first table of each of several."""
    from striate.benchmarks.catalogue import get_family

    for result in results:
        tables = get_family(result).presenter.build_tables(result)
        if len(results) == 1:
            for table in tables:
                print_table(table.header, table.rows, table.title, table.notes)
        elif tables:
            print_table(tables[0].header, tables[0].rows, f"{result.model} {tables[0].title}", tables[0].notes)


def _build_row(name: str, result: "Result") -> tuple[object, ...]:
    from striate.benchmarks.tuning.unit_counts import mark_score

    return name, result.layer, mark_score(result), result.raw, result.interval, result.ceiling, result.view, result.id
