"""The commands for a user's own recordings: `inspect` and `add-benchmark`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import striate
from striate.cli.family_options import FamilyOptions, accept_family_options
from striate.cli.options import Json, Overwrite
from striate.cli.output import print_json, print_table


@accept_family_options("recordings")
def inspect(
    draw: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save sample stimuli, as a model receives them, to a .png, .svg or .pdf."),
    ] = None,
    field_of_view: Annotated[float, Option(metavar="DEGREES", help="The field of view for --draw.")] = 8.0,
    overwrite: Overwrite = False,
    json: Json = False,
    *,
    options: FamilyOptions,
) -> None:
    """Show how your recordings are parsed. No model is run."""
    report = striate.inspect(draw=draw, field_of_view=field_of_view, overwrite=overwrite, **options)
    if json:
        print_json(asdict(report))
        return
    for table in report.build_tables():
        print_table(table.header, table.rows, table.title, table.notes)
    if draw:
        print(f"Saved {draw}")


@accept_family_options("recordings")
def add_benchmark(
    name: Annotated[str, Argument(help="The benchmark's name, such as Lab2027.V4-pls.")],
    metric: Annotated[
        str | None, Option(help="The benchmark's metric: pls (the default), ridge, ridgecv, spatial, rdm or cka.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a benchmark that you added under this name.")
    ] = False,
    *,
    options: FamilyOptions,
) -> None:
    """Save your recordings as a named benchmark. Both `striate score` and Brain-Score can run it."""
    from striate.benchmarks.recordings.inspection import InspectionReport, summarize_sessions

    benchmark = striate.add_benchmark(name, metric=metric, overwrite=overwrite, **options)
    notes = [note.text for note in benchmark.notes]
    report = InspectionReport({}, summarize_sessions(benchmark.load_data()), notes)
    _, summary = report.build_tables()
    print_table(summary.header, summary.rows, f"Added {name} (version {benchmark.version})", summary.notes)
    print(f"Run it with: striate score MODEL {name}")
