"""The commands that exchange files with brain-score.org: `export`, `check` and `import-scores`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import striate
from striate.cli.flags import format_message
from striate.cli.options import FieldOfView, Json, Overwrite, Size, Weights, format_model_name
from striate.cli.output import print_json
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.progress import log_status

if TYPE_CHECKING:
    from striate.brainscore.submission.exporter import Submission


def export(
    model: Annotated[str, Argument(help="The MODEL to submit. With --as-plugin, it may also be a neural benchmark.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The zip file to write. By default, NAME.zip.")
    ] = None,
    name: Annotated[str | None, Option(help="The name on the leaderboard: letters, digits and underscores.")] = None,
    local_map: Annotated[
        bool,
        Option(
            "--local-map",
            help="Submit the layers that `striate map` selected, instead of leaving the search to the site.",
        ),
    ] = False,
    weights_url: Annotated[
        str | None, Option(help="Where the site can download the weights, if they exceed the zip's size limit.")
    ] = None,
    as_plugin: Annotated[
        Path | None, Option(metavar="DIR", help="Write DIR/models/NAME for a pull request, instead of a zip.")
    ] = None,
    citation: Annotated[
        Path | None, Option(metavar="FILE", help="A file with the one BibTeX entry that the site should show.")
    ] = None,
    weights: Weights = None,
    size: Size = None,
    field_of_view: FieldOfView = None,
    overwrite: Overwrite = False,
) -> None:
    """Build and validate a submission for brain-score.org."""
    submission = striate.export(
        format_model_name(model, weights, size),
        output,
        as_plugin=as_plugin,
        name=name,
        weights_url=weights_url,
        local_map=local_map,
        citation=citation,
        field_of_view=field_of_view,
        overwrite=overwrite,
    )
    _print_submission(f"Wrote {submission.path}, as {submission.identifier}.", submission)


def check(file: Annotated[Path, Argument(help="A submission zip. Its code will run with your rights.")]) -> None:
    """Validate a submission zip. This runs the code inside it."""
    log_status(f"This will run the code inside {file}, with your rights. Press Ctrl-C now if you do not trust it.")
    submission = striate.check(file)
    _print_submission(f"{file} holds {submission.identifier}.", submission)


def _print_submission(headline: str, submission: "Submission") -> None:
    lines = [headline, *submission.notes, "", "Passed:"]
    lines += [f"  ✓ {description}" for description in submission.checks]
    if submission.steps:
        lines += ["", "Next:"]
        lines += [f"  {index}. {step}" for index, step in enumerate(submission.steps, 1)]
    print(format_message("\n".join(lines)))


def import_scores(
    file: Annotated[Path, Argument(help="The leaderboard.csv that the site exports.")],
    date: Annotated[
        str | None, Option(metavar="YYYY-MM-DD", help="The export date, if the file does not contain it.")
    ] = None,
    aliases: Annotated[
        list[str] | None,
        Option(
            "--alias",
            metavar="MODEL=NAME",
            help="A model's name on the leaderboard, if `striate export` gives it another. Repeatable.",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Import scores from brain-score.org. `report` and `cite` show them."""
    imported_models = striate.import_scores(file, date=date, aliases=_parse_aliases(aliases or []))
    if json:
        print_json([asdict(model) for model in imported_models])
        return
    score_count = sum(len(model.scores) for model in imported_models)
    most_complete_model = max(imported_models, key=lambda model: len(model.scores))
    print(f"Read {score_count:,} scores of {len(imported_models):,} models.")
    print(format_message(most_complete_model.note))


def _parse_aliases(assignments: list[str]) -> dict[str, str]:
    aliases = {}
    for assignment in assignments:
        model, separator, name = assignment.rpartition("=")
        if not separator:
            raise StriateError(f"--alias takes MODEL=NAME; got '{assignment}'.")
        aliases[model] = name
    return aliases
