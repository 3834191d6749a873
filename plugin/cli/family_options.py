"""Flags that are generated from the options that the benchmark families declare."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeAlias

import typer

from striate.model_zoo.utils.errors import StriateError

if TYPE_CHECKING:
    from striate.benchmarks.base import Option

Command: TypeAlias = Callable[..., None]
FamilyOptions: TypeAlias = dict[str, Any]  # the parsed value of each family option that the user passed

# The recordings family has too many options for one heading.
SUBTOPICS = {
    "Your own recordings": ("responses", "rdm", "images", "region", "degrees", "offset", "species"),
    "Recordings: time windows": ("window", "baseline", "bins", "by_time", "onset_column"),
    "Recordings: file layout": (
        "axes",
        "variable",
        "stimulus_column",
        "role",
        "image_order",
        "count_from",
        "missing",
        "rdm_type",
    ),
    "Recordings: units and splits": ("region_labels", "unit_labels", "min_reliability", "split", "groups", "twins"),
    "Recordings: fMRI": ("mask", "volumes"),
    "Recordings: image decoding": ("white", "background", "exif_rotation", "image_shape"),
}


class _OptionFilter(NamedTuple):
    """The arguments of `accept_family_options`."""

    family: str | None
    names: Collection[str]


_OPTION_FILTERS: dict[Command, _OptionFilter] = {}


def accept_family_options(family: str | None = None, names: Collection[str] = ()) -> Callable[[Command], Command]:
    """Return a decorator for a command that receives the families' options in its parameter `options`.

    Args:
        family: The family whose options become flags. By default, all families.
        names: The options that become flags. By default, all options.
    """

    def register_command(command: Command) -> Command:
        _OPTION_FILTERS[command] = _OptionFilter(family, names)
        return command

    return register_command


def add_family_flags(command: Command, is_active: bool) -> Command:
    """Return `command` with the signature that typer needs: one parameter for each family option.

    Args:
        command: The command. It is returned unchanged unless `accept_family_options` decorates it.
        is_active: Whether the command is about to run. If not, no flags are added and no family is imported.
    """
    if command not in _OPTION_FILTERS:
        return command
    options = _list_options(_OPTION_FILTERS[command]) if is_active else []

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        parsed_options = {}
        for option in options:
            values = arguments.pop(option.name)
            if values is not None:
                parsed_options[option.name] = _parse_values(option, values)
        command(**arguments, options=parsed_options)

    parameters = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "options"]
    parameters += [_build_parameter(option) for option in sorted(options, key=_get_topic_rank)]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _list_options(option_filter: _OptionFilter) -> "list[Option]":
    from striate.benchmarks.catalogue import FAMILIES

    families = [FAMILIES[option_filter.family]] if option_filter.family else FAMILIES
    options_by_name = {option.name: option for family in families for option in family.options}
    return [
        option for name, option in options_by_name.items() if not option_filter.names or name in option_filter.names
    ]


def _get_topic(option_name: str) -> str:
    """Return the heading of an option in the help: its entry in `SUBTOPICS`, or else the families that declare it."""
    from striate.benchmarks.catalogue import FAMILIES

    for topic, option_names in SUBTOPICS.items():
        if option_name in option_names:
            return topic
    family_names = [family.name for family in FAMILIES if any(option.name == option_name for option in family.options)]
    return f"Options of {' and '.join(family_names)} benchmarks"


def _get_topic_rank(option: "Option") -> int:
    """Return the sort key that lists `SUBTOPICS` in order, before the other families' options."""
    topic = _get_topic(option.name)
    return [*SUBTOPICS, topic].index(topic)


def _format_flag(option: "Option") -> str:
    return f"--{option.name.replace('_', '-')}"


def _build_parameter(option: "Option") -> inspect.Parameter:
    """Return the keyword-only parameter from which typer creates the flag of `option`."""
    annotation: object
    topic = _get_topic(option.name)
    if option.value_type is bool:
        annotation = Annotated[bool | None, typer.Option(_format_flag(option), help=option.help, rich_help_panel=topic)]
    else:
        # A list, because typer silently keeps only the last value of a repeated scalar flag.
        flag = typer.Option(metavar=option.metavar, help=option.help, rich_help_panel=topic)
        annotation = Annotated[list[option.value_type] | None, flag]  # type: ignore[name-defined]
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _parse_values(option: "Option", values: Any) -> object:
    """Convert the values that typer collected for a flag into the value of its Python keyword."""
    if option.value_type is bool:
        return values
    flag = _format_flag(option)
    if len(values) > 1:
        if not option.repeatable:
            raise StriateError(f"{flag} was given {len(values)} times, and takes one value. Give it once.")
        return values
    (value,) = values
    if "," not in option.metavar:
        return value
    try:
        return [float(part) for part in value.replace(":", ",").split(",")]
    except ValueError:
        raise StriateError(f"{flag} takes two numbers as {option.metavar}; got '{value}'.") from None
