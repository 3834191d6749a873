"""The `striate` command. Each subcommand parses its arguments, calls one public function, and prints the result.

The public functions are imported on first use, so that `--help` and `list` start quickly.
"""

import sys
from collections.abc import Callable, Iterable
from typing import Annotated, cast

import typer

import striate
from striate.cli import (
    catalog,
    compare,
    demo,
    doctor,
    encoding,
    export,
    extract,
    filters,
    leaderboard,
    models,
    plot,
    recordings,
    report,
    score,
    train,
    tuning,
)
from striate.cli.family_options import add_family_flags
from striate.cli.flags import format_message, use_flags
from striate.cli.grouped_help import GroupedHelpCommand
from striate.model_zoo.utils.allocator import keep_freed_memory
from striate.model_zoo.utils.errors import StriateError
from striate.store.migrations import move_data_out_of_cache

COMMANDS: dict[str, Callable[..., None]] = {
    "score": score.score,
    "leaderboard": leaderboard.leaderboard,
    "compare": compare.compare,
    "sweep": score.sweep,
    "inspect": recordings.inspect,
    "add-benchmark": recordings.add_benchmark,
    "list": catalog.list_catalogue,
    "layers": models.list_layers,
    "map": models.map_layers,
    "extract": extract.extract,
    "fit": encoding.fit,
    "predict": encoding.predict,
    "train": train.train,
    "retrofit": train.retrofit,
    "reproduce": train.reproduce,
    "filters": filters.analyze_filters,
    "sharpening": filters.measure_sharpening,
    "tuning": tuning.measure_tuning,
    "plot": plot.plot,
    "corrupt": plot.corrupt,
    "report": report.report,
    "cite": report.cite,
    "verify": report.verify,
    "export": export.export,
    "check": export.check,
    "check-leaderboard": leaderboard.check_leaderboard,
    "import-scores": export.import_scores,
    "demo": demo.run_demo,
    "doctor": doctor.diagnose_installation,
}


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"striate {striate.__version__}")
        raise typer.Exit


def _parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Measure how closely a model matches the visual cortex.

    Start with `striate demo`. `striate COMMAND --help` shows a command's options and an example.
    """


def _build_app(active_command: str, names: Iterable[str] = COMMANDS) -> typer.Typer:
    """Register the commands `names`. Only `active_command` gets the families' flags, which are slow to load."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_parse_global_options)
    for name in names:
        app.command(name, cls=GroupedHelpCommand)(add_family_flags(COMMANDS[name], is_active=name == active_command))
    return app


def build_command(name: str) -> GroupedHelpCommand:
    """Return the entry `name` of `COMMANDS` as typer parses it, with the families' flags."""
    return cast(GroupedHelpCommand, typer.main.get_group(_build_app(name, [name])).commands[name])


def _list_flags(command_name: str) -> dict[str, str]:
    """Return the flag of each option of a command, by its Python keyword."""
    parameters = build_command(command_name).params if command_name in COMMANDS else []
    return {str(parameter.name): parameter.opts[0] for parameter in parameters if parameter.opts[0].startswith("--")}


def main() -> None:
    """Run the command in `sys.argv`, and report a user error without a traceback."""
    keep_freed_memory()
    command_name = sys.argv[1] if len(sys.argv) > 1 else ""
    # Listing the flags builds the command again, so it is deferred until a message contains a keyword.
    with use_flags(lambda: _list_flags(command_name)):
        try:
            move_data_out_of_cache()
            app = _build_app(command_name)
            app(prog_name="striate")
        except (StriateError, OSError) as error:
            sys.exit(f"Error: {format_message(str(error))}")
        except MemoryError:
            sys.exit("Error: out of memory. Select one smaller layer with --layer, or use a machine with more memory.")
