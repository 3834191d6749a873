"""The command `list`."""

from typing import Annotated

from typer import Argument

import striate
from striate.cli.options import Json
from striate.cli.output import print_json, print_table

DEFAULT_KINDS = ("models", "benchmarks")
TABLE_COLUMNS = {
    "models": ("id", "description", "accuracy", "digits"),
    "benchmarks": ("id", "version", "use", "species", "method"),
    "recipes": ("id", "description"),
    "brainscore": ("family", "path", "reason"),
    "results": ("id", "date", "model", "benchmark", "version", "layer", "score"),
}


def list_catalogue(
    kind: Annotated[
        str | None,
        Argument(
            help="models, benchmarks, recipes, results, or brainscore for how each of Brain-Score's benchmarks is run. "
            "By default, models and benchmarks."
        ),
    ] = None,
    json: Json = False,
) -> None:
    """List models, benchmarks, recipes or stored results."""
    kinds = [kind] if kind else DEFAULT_KINDS
    catalogues = {name: striate.list_catalogue(name) for name in kinds}
    if json:
        print_json([record for records in catalogues.values() for record in records])
        return
    for name, records in catalogues.items():
        columns = TABLE_COLUMNS[name]
        rows = [[record.get(column) for column in columns] for record in records]
        print_table(columns, rows)
