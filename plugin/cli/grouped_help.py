"""Plain-text help that groups a command's options by topic. The command-line reference shows the same entries."""

from pathlib import Path
from typing import Any, NamedTuple

from typer.core import TyperCommand
from typing_extensions import override

from striate.cli.examples import EXAMPLES

MIN_GROUPED_OPTIONS = 15  # a shorter list is easier to read without headings


class HelpEntry(NamedTuple):
    """The help of one argument or option.

    Attributes:
        keyword: The name of its Python parameter.
        syntax: How it is written, such as `-o, --output FILE`.
        description: Its help text, and its default.
    """

    keyword: str
    syntax: str
    description: str


class GroupedHelpCommand(TyperCommand):
    """A command whose help has a section for each `rich_help_panel`, which typer ignores in plain text."""

    def group_entries(self) -> dict[str, list[HelpEntry]]:
        """Return the help entries under each heading, in the order of display."""
        is_grouped = len(self.params) >= MIN_GROUPED_OPTIONS
        entries_by_heading: dict[str, list[HelpEntry]] = {"Arguments": [], "Options": []}
        for parameter in self.params:
            topic = getattr(parameter, "rich_help_panel", None) if is_grouped else None
            heading = "Arguments" if _is_argument(parameter) else topic or "Options"
            entry = HelpEntry(str(parameter.name), _format_syntax(parameter), _format_description(parameter))
            entries_by_heading.setdefault(heading, []).append(entry)
        return {heading: entries for heading, entries in entries_by_heading.items() if entries}

    @override
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [parameter for parameter in self.params if _is_argument(parameter)]
        required_options = [parameter for parameter in self.params if parameter.required and parameter not in arguments]
        pieces = [_format_syntax(parameter).split(", ")[-1] for parameter in arguments + required_options]
        return [*pieces, "[OPTIONS]"] if len(pieces) < len(self.params) else pieces

    @override
    def format_options(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Example"):
            formatter.write(f"  {EXAMPLES[str(self.name)]}\n")  # not wrapped, so that it can be copied
        for heading, entries in self.group_entries().items():
            with formatter.section(heading):
                formatter.write_dl([(entry.syntax, entry.description) for entry in entries])


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _format_syntax(parameter: Any) -> str:
    """Return an argument as in `[BENCHMARKS...]`, or an option as in `-o, --output FILE`."""
    if _is_argument(parameter):
        name = parameter.name.upper() + ("..." if parameter.nargs == -1 else "")
        return name if parameter.required else f"[{name}]"
    flags = ", ".join(sorted(parameter.opts, key=len))
    if parameter.is_flag:
        return flags
    long_name = flags.rpartition("--")[2]
    return f"{flags} {parameter.metavar or long_name.upper()}"


def _format_description(parameter: Any) -> str:
    """Return the help text of `parameter`, followed by its default or by whether it is required."""
    default = parameter.default
    if parameter.required and not _is_argument(parameter):
        return f"{parameter.help} Required."
    if isinstance(default, str | int | float | Path) and not isinstance(default, bool):
        return f"{parameter.help} By default, {default}."
    return str(parameter.help)
