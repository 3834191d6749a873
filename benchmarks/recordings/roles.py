"""The role of each column, variable and axis of a source, and the error for a source with several readings."""

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TypeAlias

from striate.benchmarks.recordings.options import ReadOptions
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error

ROLE_DESCRIPTIONS = {
    "stimulus": "identifies each row's image",
    "response": "holds responses",
    "unit": "identifies the units",
    "repeat": "counts repeats of an image",
    "time": "gives each time bin's start",
    "session": "identifies sessions or subjects, which are scored separately",
    "region": "gives each unit's region",
    "label": "groups the units, and each group gets its own score",
    "ignore": "is ignored",
}
MAX_LISTED_ROLES = 30

# Keyword arguments that select one reading, and a description of that reading.
Choice: TypeAlias = tuple[Mapping[str, object], str]


class AmbiguousInputError(StriateError):
    """The input has more than one valid reading.

    Attributes:
        choices: For each reading, the keyword arguments that select it.
    """

    def __init__(self, problem: str, choices: Sequence[Choice], descriptions: Mapping[str, str] | None = None) -> None:
        """Build a message from `problem`, the `choices` that resolve it, and the roles in `descriptions`."""
        self.choices = [dict(options) for options, _ in choices]
        formatted_choices = [_format_options(options) for options in self.choices]
        width = max(map(len, formatted_choices))
        lines = [f"{problem} Pass one of these options:"]
        for formatted_choice, (_, meaning) in zip(formatted_choices, choices, strict=True):
            lines.append(f"  {formatted_choice:{width}}  {meaning}")
        if descriptions:
            lines.append("Roles assigned so far:")
            lines += [f"  {name}: {role}" for name, role in list(descriptions.items())[:MAX_LISTED_ROLES]]
        super().__init__("\n".join(lines))

    def __reduce__(self) -> tuple[type, tuple[str]]:
        """Pickle as a plain `StriateError`, because the constructor does not take the message."""
        return StriateError, (str(self),)


def _format_options(options: Mapping[str, object]) -> str:
    arguments = []
    for keyword, value in options.items():
        values = [f"{name}={role}" for name, role in value.items()] if isinstance(value, Mapping) else [str(value)]
        arguments += [f"`{keyword}={shlex.quote(text)}`" for text in values]
    return " ".join(arguments)


def make_role_choice(name: str, role: str, meaning: str | None = None) -> Choice:
    """Return the choice that gives `role` to the column or variable `name`."""
    return {"role": {name: role}}, meaning or f"it {ROLE_DESCRIPTIONS[role]}"


@dataclass(frozen=True)
class AssumedUnits:
    """An axis that was read as units, although its values do not rule out one unit's repeats.

    Attributes:
        unit_axes: The `axes` option for this reading.
        repeat_axes: The `axes` option for the other.
        max_repeat_raw: A raw score above this does rule out repeats.
    """

    unit_axes: str
    repeat_axes: str
    max_repeat_raw: float


@dataclass
class OptionUsage:
    """What the options have matched, over all sources of one benchmark."""

    keywords: set[str] = field(default_factory=set)
    role_patterns: set[str] = field(default_factory=set)
    markers: set[float] = field(default_factory=set)
    names: set[str] = field(default_factory=set)  # every column and variable that was looked up


@dataclass
class RoleAssignments:
    """The state of reading one source.

    Attributes:
        options: The user's options.
        usage: Shared between all sources.
        descriptions: The role of each column, variable and axis, as `striate inspect` prints it.
        remarks: Notes for the user about this reading.
        assumes_image_order: Responses were matched to images by an order that the user did not state.
        assumed_units: Set if an axis was read as units, but could hold one unit's repeats.
    """

    options: ReadOptions
    usage: OptionUsage = field(default_factory=OptionUsage)
    descriptions: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    assumes_image_order: bool = False
    assumed_units: AssumedUnits | None = None
    _user_roles: dict[str, str | None] = field(default_factory=dict)
    _applied_names: set[str] = field(default_factory=set)

    def make_child(self, options: ReadOptions | None = None) -> "RoleAssignments":
        """Return empty assignments for another source or session, with the same `usage`."""
        return RoleAssignments(options or self.options, self.usage)

    def restrict_to(self, allowed_roles: Collection[str]) -> "RoleAssignments":
        """Return empty assignments for a side input, which only the user's `allowed_roles` can apply to."""
        user_roles = {pattern: role for pattern, role in self.options.roles.items() if role in allowed_roles}
        return self.make_child(replace(self.options, roles=user_roles))

    @cached_property
    def _patterns_by_text(self) -> dict[str, str]:
        return {pattern.casefold(): pattern for pattern in self.options.roles}

    @cached_property
    def _glob_patterns(self) -> dict[str, str]:
        return {text: pattern for text, pattern in self._patterns_by_text.items() if set(text) & set("*?[")}

    def get_user_role(self, name: str) -> str | None:
        """Return the role that the user gave to `name`. An exact name takes precedence over a glob pattern."""
        if name not in self._user_roles:
            patterns = self._match_patterns(name)
            self.usage.names.add(name)
            self.usage.role_patterns.update(patterns)
            self._user_roles[name] = self.options.roles[patterns[0]] if patterns else None
        return self._user_roles[name]

    def exempt_from_patterns(self, name: str) -> None:
        """Keep the user's patterns from matching `name`, a column that a reader adds and the source does not have."""
        self._user_roles.setdefault(name, None)

    def _match_patterns(self, name: str) -> list[str]:
        spellings = (name.casefold(), name.rpartition("/")[2].casefold())
        exact_matches = [self._patterns_by_text[text] for text in spellings if text in self._patterns_by_text]
        if exact_matches:
            return exact_matches
        glob_matches = []
        for text, pattern in self._glob_patterns.items():
            if any(fnmatchcase(spelling, text) for spelling in spellings):
                glob_matches.append(pattern)
        return glob_matches

    def filter_by_role(self, names: Iterable[str], role: str) -> list[str]:
        """Return those of `names` to which the user assigned `role`."""
        return [name for name in names if self.get_user_role(name) == role]

    def list_unassigned(self, names: Iterable[str]) -> list[str]:
        """Return those of `names` to which the user gave no role."""
        return [name for name in names if self.get_user_role(name) is None]

    def record_role(self, name: str, role: str) -> None:
        """Record that `name` is used in `role`, a key of `ROLE_DESCRIPTIONS`."""
        self.descriptions[name] = ROLE_DESCRIPTIONS[role]
        self.mark_applied([name], role)

    def mark_applied(self, names: Iterable[str], role: str) -> None:
        """Record that `names` are used in `role`, without listing each in `descriptions`."""
        self._applied_names.update(self.filter_by_role(names, role))

    def record_unused(self, names: Iterable[str]) -> None:
        """Describe those of `names` that have no description yet."""
        for name in names:
            is_ignored = self.get_user_role(name) == "ignore"
            self.descriptions.setdefault(name, ROLE_DESCRIPTIONS["ignore"] if is_ignored else "is not used")

    def check_roles_applied(self) -> None:
        """Raise a `StriateError` if `role` matches a name that could not be used in that role."""
        for name, role in self._user_roles.items():
            if role not in (None, "ignore") and name not in self._applied_names:
                raise StriateError(
                    f"`role` assigns '{role}' to '{name}', which cannot be used in that role here. "
                    "Name only what has that role, or use 'ignore'."
                )

    def make_ambiguity_error(self, problem: str, choices: Sequence[Choice]) -> AmbiguousInputError:
        """Return the error for `problem`, listing `choices` and the roles assigned so far."""
        return AmbiguousInputError(problem, choices, self.descriptions)

    def make_role_error(self, name: str, problem: str, roles: Sequence[str]) -> AmbiguousInputError:
        """Return the error that asks which of `roles` the column or variable `name` has."""
        return self.make_ambiguity_error(problem, [make_role_choice(name, role) for role in roles])


def check_options_used(options: ReadOptions, usage: OptionUsage) -> None:
    """Raise a `StriateError` for an option that selected nothing in any source."""
    for pattern in options.roles:
        if pattern not in usage.role_patterns:
            raise make_unknown_name_error("column or variable", pattern, sorted(usage.names))
    for marker in (*options.missing.markers, *options.missing.trial_markers):
        if marker not in usage.markers:
            raise StriateError(f"`missing` names {marker:g}, which marks no response. Correct it, or leave it out.")
    requirements = {
        "variable": "a source with several variables, sheets, columns or tables, one of which has that name",
        "count_from": "numbers that identify the images",
        "image_order": "named images, and an input that does not name them",
        "region_labels": "a column, a variable or names that give the regions",
        "onset_column": "an NWB file",
        "axes": "an array, or a table with a column for each unit or repeat",
    }
    defaults = {"image_order": "natural", "region_labels": ("all",)}
    for keyword, requirement in requirements.items():
        value = getattr(options, keyword)
        if value not in (None, (), defaults.get(keyword)) and keyword not in usage.keywords:
            raise StriateError(f"`{keyword}` selects nothing: it requires {requirement}. Correct it, or leave it out.")


def parse_roles(roles: str | Sequence[str] | Mapping[str, str] | None) -> dict[str, str]:
    """Parse the `role` option: NAME=ROLE, a list of those, or a mapping."""
    if not isinstance(roles, Mapping):
        entries = [roles] if isinstance(roles, str) else roles or []
        for entry in entries:
            if "=" not in entry:
                raise StriateError(f"`role` must have the form NAME=ROLE, as in pupil=ignore; got '{entry}'.")
        roles = dict(entry.rsplit("=", 1) for entry in entries)
    for role in roles.values():
        if role.strip().lower() not in ROLE_DESCRIPTIONS:
            raise make_unknown_name_error(
                "role", role, ROLE_DESCRIPTIONS, f"The roles are {', '.join(ROLE_DESCRIPTIONS)}."
            )
    return {str(name).strip(): role.strip().lower() for name, role in roles.items()}
