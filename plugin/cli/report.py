"""The commands that prepare results for publication: `report`, `cite` and `verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import striate
from striate.cli.family_options import FamilyOptions, accept_family_options
from striate.cli.flags import format_message
from striate.cli.options import Device, Overwrite
from striate.model_zoo.utils.errors import make_unknown_name_error

CITATION_PARTS = ("bibtex", "methods", "table")


def report(
    models: Annotated[
        list[str],
        Argument(
            help="Models, of which the first is compared with each other one. Or conditions, each as NAME=MODELS."
        ),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML file to write.")] = Path(
        "report.html"
    ),
    overwrite: Overwrite = False,
) -> None:
    """Write an HTML report of the models' stored results."""
    path = striate.report(*models, output=output, overwrite=overwrite)
    print(f"Saved {path}")


def cite(
    sources: Annotated[
        list[str],
        Argument(help="Models with stored results, result ids or JSON files. Or conditions, each as NAME=MODELS."),
    ],
    benchmarks: Annotated[
        list[str] | None, Option("--benchmark", "-b", help="Include only this benchmark. Repeatable.")
    ] = None,
    layers: Annotated[
        list[str] | None, Option("--layer", help="Also include results that were scored with this --layer. Repeatable.")
    ] = None,
    named_in_advance: Annotated[
        bool,
        Option(
            "--named-in-advance", help="State in the methods paragraph that you chose the layers before any scoring."
        ),
    ] = False,
    compare: Annotated[
        bool, Option("--compare", help="Add the paired difference between the first model and each other one.")
    ] = False,
    format: Annotated[str, Option(help="The table format: latex, markdown or csv.")] = "latex",
    only: Annotated[str | None, Option(metavar="PART", help="Print only one part: bibtex, methods or table.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Write the three parts to this directory.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Generate BibTeX, a methods paragraph and a score table."""
    if only is not None and only not in CITATION_PARTS:
        raise make_unknown_name_error("part", only, CITATION_PARTS)
    citation = striate.cite(
        *sources,
        benchmarks=benchmarks or [],
        layers=layers or [],
        named_in_advance=named_in_advance,
        compare=compare,
        format=format,
    )
    if output:
        print("Saved", *citation.save(output, overwrite))
    elif only:
        print(getattr(citation, only))
    else:
        print(citation)


@accept_family_options()
def verify(
    result: Annotated[str, Argument(help="A file from `striate score --json`, or a stored result's id.")],
    model: Annotated[
        str | None, Option(help="The model, instead of the recorded one. Pass it if that is a FILE.py:FUNCTION.")
    ] = None,
    device: Device = None,
    *,
    options: FamilyOptions,
) -> None:
    """Recompute recorded results, and report any differences."""
    outcomes = striate.verify(result, model=model, device=device, **options)
    for outcome in outcomes:
        recorded = outcome.recorded
        verdict = "Verified" if outcome.agrees else "DIFFERS"
        print(f"{verdict}: {recorded.model} on {recorded.protocol} ({recorded.id})")
        print(f"  recorded {recorded.score:.6f}, recomputed {outcome.recomputed.score:.6f}")
        for difference in outcome.differences:
            print(f"  {format_message(difference)}")
    raise Exit(0 if all(outcome.agrees for outcome in outcomes) else 1)
