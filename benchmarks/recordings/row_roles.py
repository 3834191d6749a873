"""The role of each column that describes the rows of responses, from its title and from how it varies."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.column_aliases import contains_word, match_names, normalize_name
from striate.benchmarks.recordings.columns import (
    Columns,
    count_distinct,
    counts_up,
    factorize_columns,
    factorize_keys,
    format_sample,
    holds_numbers,
    is_constant_within,
)
from striate.benchmarks.recordings.roles import AmbiguousInputError, Choice, RoleAssignments, make_role_choice

MIN_ROWS_PER_LEVEL = 10  # on average; a column with fewer is a measurement, not a factor
MIN_BALANCED_FRACTION = 0.75  # of the cells, for a column to count as part of the design
MAX_DESIGN_LEVELS = 1000
DATE_PATTERN = re.compile(r"(19|20)\d\d([-/_.]?)[01]\d\2[0-3]\d")


@dataclass
class RowRoles:
    """The names of the row columns, by their use.

    Attributes:
        unit: Together, these identify a unit.
        repeat: These order the repeats of an image.
        time: At most one, with each bin's start. `time_end` has its end.
        unit_properties: Constant for each unit.
        image_properties: Constant for each image, and not used.
        trial_properties: Any others that are not used.
        assumed_counters: Those of `repeat` whose title is unknown. Validation must confirm them.
    """

    unit: list[str] = field(default_factory=list)
    repeat: list[str] = field(default_factory=list)
    time: list[str] = field(default_factory=list)
    time_end: list[str] = field(default_factory=list)
    unit_properties: list[str] = field(default_factory=list)
    image_properties: list[str] = field(default_factory=list)
    trial_properties: list[str] = field(default_factory=list)
    assumed_counters: list[str] = field(default_factory=list)


def assign_row_roles(columns: Columns, row_images: np.ndarray, values: np.ndarray, roles: RoleAssignments) -> RowRoles:
    """Decide how each of `columns` is used. `values` has shape (rows, units, repeats, time bins)."""
    row_roles = RowRoles()
    names_by_role: dict[str | None, list[str]] = {role: [] for role in ("day", None)}
    names_by_role |= {role: getattr(row_roles, role) for role in ("unit", "repeat", "time", "time_end")}
    image_columns = match_names(columns, map(normalize_name, roles.options.image_columns))
    for name in columns:
        role = roles.get_user_role(name) or _get_role_by_title(name)
        if name in image_columns:
            roles.descriptions[name] = "groups or splits the images"
        elif role in ("session", "region", "label"):  # units of different animals or areas are different units
            row_roles.unit.append(name)
        elif role in names_by_role:
            names_by_role[role].append(name)

    def factorize_units() -> np.ndarray:
        return factorize_columns(np.zeros(len(values)), *(columns[name] for name in row_roles.unit))

    for name in names_by_role["day"]:
        _check_units_have_one_session(name, columns[name], factorize_units(), values, roles)
        row_roles.unit.append(name)
    row_units = factorize_units()
    cells = factorize_columns(row_images, row_units)
    _select_time_column(columns, cells, row_roles, roles)
    cells = factorize_columns(cells, *(columns[name] for name in row_roles.time))
    _record_roles(row_roles, roles)
    for name in names_by_role[None]:
        column = columns[name]
        if row_roles.unit and is_constant_within(column, row_units):
            row_roles.unit_properties.append(name)
            continue
        if _refers_to_sessions(name, column):
            _check_units_have_one_session(name, column, row_units, values, roles)
        if is_constant_within(column, row_images):
            _check_split_is_stated(name, column, roles)
            row_roles.image_properties.append(name)
        elif not _is_design_factor(column, cells, row_units):
            row_roles.trial_properties.append(name)
        elif not row_roles.repeat and _is_counter(column, cells):
            row_roles.repeat.append(name)
            row_roles.assumed_counters.append(name)
        else:
            raise make_factor_error(name, column, roles)
    _record_roles(row_roles, roles)
    roles.record_unused(columns)
    return row_roles


def make_factor_error(name: str, column: np.ndarray, roles: RoleAssignments) -> AmbiguousInputError:
    """Return the error for a column of unknown meaning that varies between the rows of one image and unit."""
    roles.descriptions.pop(name, None)
    problem = f"Rows of one image differ in '{name}' ({format_sample(pd.unique(column))}), so they may not be repeats."
    return roles.make_role_error(name, problem, ["repeat", "unit", "time", "session", "ignore"])


def list_session_choices(name: str) -> list[Choice]:
    """List the readings of a column under several of whose values the same unit ids occur."""
    return [
        make_role_choice(name, "repeat", "they are the same units"),
        make_role_choice(name, "unit", "they are different units"),
        make_role_choice(name, "session", "they are different units, and each session is scored separately"),
    ]


def _get_role_by_title(name: str) -> str | None:
    titles_by_role = {
        "unit": (*aliases.UNIT, *aliases.LABEL),
        "repeat": (*aliases.REPEAT, *aliases.TRIAL),
        "time": aliases.TIME,
        "time_end": aliases.TIME_END,
        "day": aliases.SESSION,
    }
    return next((role for role, titles in titles_by_role.items() if normalize_name(name) in titles), None)


def _select_time_column(columns: Columns, cells: np.ndarray, row_roles: RowRoles, roles: RoleAssignments) -> None:
    """Keep at most one column of bin starts and one of bin ends in `row_roles`."""
    max_rows_per_cell = np.bincount(cells).max()
    # Bins recur from image to image, whereas each trial's time in the session does not.
    recurring = [name for name in row_roles.time if count_distinct(columns[name]) <= max_rows_per_cell]
    selected = (roles.filter_by_role(row_roles.time, "time") or recurring)[:1]
    row_roles.trial_properties += [name for name in row_roles.time if name not in selected]
    row_roles.time[:] = selected
    row_roles.time_end[:] = row_roles.time_end[: len(selected)]


def _record_roles(row_roles: RowRoles, roles: RoleAssignments) -> None:
    for role in ("unit", "repeat", "time"):
        for name in getattr(row_roles, role):
            roles.record_role(name, role)
    roles.descriptions |= dict.fromkeys(row_roles.time_end, "gives each time bin's end")
    roles.descriptions |= dict.fromkeys(row_roles.image_properties, "describes the images, and is not used")
    roles.descriptions |= dict.fromkeys(row_roles.trial_properties, "describes the trials, and is not used")


def _refers_to_sessions(name: str, column: np.ndarray) -> bool:
    """Return whether the title or every value of a column, such as `exp2` or a date, names a recording."""
    if count_distinct(column) > len(column) / MIN_ROWS_PER_LEVEL:
        return False
    if contains_word(name, aliases.SESSION_WORDS):
        return True
    words = aliases.SESSION_WORDS | aliases.SUBJECT_WORDS
    levels = factorize_keys(column)[1]
    first_words = {aliases.split_words(level)[0] for level in levels if contains_word(level, words)}
    share_word = len(first_words) == 1 and all(contains_word(level, words) for level in levels)
    return share_word or all(DATE_PATTERN.match(level) for level in levels)


def _check_units_have_one_session(
    name: str, sessions: np.ndarray, row_units: np.ndarray, values: np.ndarray, roles: RoleAssignments
) -> None:
    """Refuse a unit id that occurs in two sessions, where it may be one neuron or two."""
    is_recorded = pd.DataFrame(~np.isnan(values).all((2, 3)))
    is_in_session = is_recorded.groupby([row_units, factorize_columns(sessions)]).any()
    if is_in_session.groupby(level=0).sum().to_numpy().max() > 1:
        problem = f"The same unit ids occur under several values of '{name}' ({format_sample(pd.unique(sessions))})."
        raise roles.make_ambiguity_error(problem, list_session_choices(name))


def _check_split_is_stated(name: str, column: np.ndarray, roles: RoleAssignments) -> None:
    levels = {level.lower() for level in factorize_keys(column)[1]}
    is_split = levels == {"train", "test"} or (normalize_name(name) in aliases.SPLIT and len(levels) == 2)
    if is_split and not roles.options.has_split:
        choices = [({"split": name}, "use it as a fixed split"), make_role_choice(name, "ignore", "cross-validate")]
        raise roles.make_ambiguity_error(f"'{name}' may divide the images into a training and a test set.", choices)


def _is_design_factor(column: np.ndarray, cells: np.ndarray, row_units: np.ndarray) -> bool:
    """Return whether a column varies systematically within `cells`, as a condition does and a lick does not.

    It does if no level recurs in a cell, or if some unit has several levels with a fixed row count in most cells.
    """
    levels = factorize_columns(column)
    if levels.max() >= min(int(np.bincount(cells).max()), MAX_DESIGN_LEVELS) or is_constant_within(levels, cells):
        return False
    rows = pd.DataFrame({"unit": row_units, "level": levels, "cell": cells})
    row_counts = rows.value_counts(sort=False).rename("row_count").reset_index()
    if len(row_counts) == len(rows):
        return True
    modal_cell_counts = row_counts.value_counts(["unit", "level", "row_count"]).groupby(["unit", "level"]).max()
    cell_counts = rows.groupby("unit")["cell"].nunique()
    is_balanced = modal_cell_counts.div(cell_counts, level="unit") >= MIN_BALANCED_FRACTION
    return bool(is_balanced.groupby("unit").sum().max() > 1)


def _is_counter(column: np.ndarray, cells: np.ndarray) -> bool:
    """Return whether a column numbers the rows of each cell from 0 or 1."""
    if not holds_numbers(column) or count_distinct(cells, column) < len(cells):
        return False
    levels = factorize_keys(column)[1]
    return counts_up(np.array(sorted(levels, key=lambda level: (len(level), level))))
