"""Arrangement of rows of responses as images × units × repeats × time bins, by the columns that describe the rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.column_aliases import match_names
from striate.benchmarks.recordings.columns import (
    Columns,
    count_distinct,
    count_occurrences,
    factorize_columns,
    unify_spelling,
)
from striate.benchmarks.recordings.limits import MAX_ARRAY_BYTES
from striate.benchmarks.recordings.response_table import ResponseTable
from striate.benchmarks.recordings.roles import Choice, RoleAssignments, make_role_choice
from striate.benchmarks.recordings.row_roles import RowRoles, assign_row_roles
from striate.benchmarks.recordings.text_cells import parse_floats
from striate.benchmarks.recordings.time_bins import TimeBins, convert_to_ms
from striate.model_zoo.utils.errors import StriateError


@dataclass(frozen=True)
class RowPositions:
    """Where each row of the source lies in `TrialArray.trials`.

    A row may hold several units and repeats, so it belongs to a group of units and to a group of repeats.

    Attributes:
        indices: Each row's image, unit group and repeat group.
        shape: The number of each.
        unit_groups: The group of each unit of `trials`.
    """

    indices: tuple[np.ndarray, np.ndarray, np.ndarray]
    shape: tuple[int, int, int]
    unit_groups: np.ndarray


@dataclass(kw_only=True)
class TrialArray:
    """The responses of one source, in a dense array.

    Attributes:
        image_indices: The sorted indices of the images that have rows.
        trials: Shape (images, units, repeats, time bins), with NaN for a missing response.
        bins: As in `ResponseTable`, like `bins_are_final`, `unit_columns` and `axis_choices`.
        row_columns: Those of the source, without blank trials.
        row_roles: How each of `row_columns` was used.
        row_positions: Where each row went.
    """

    image_indices: np.ndarray
    trials: np.ndarray
    bins: TimeBins | None
    bins_are_final: bool
    unit_columns: Columns
    axis_choices: list[Choice]
    row_columns: Columns
    row_roles: RowRoles
    row_positions: RowPositions

    @property
    def row_image_indices(self) -> np.ndarray:
        """The index of each row's image, among all images."""
        return self.image_indices[self.row_positions.indices[0]]


def pivot_responses(table: ResponseTable, roles: RoleAssignments) -> TrialArray:
    """Arrange the rows of `table` in a dense array. Blank trials are dropped."""
    has_image = table.image_indices >= 0
    if not has_image.any():
        raise StriateError("No row of the responses names an image. Check the column that identifies the images.")
    if not has_image.all():
        roles.remarks.append(f"{(~has_image).sum()} rows of blank trials were left out.")
    columns = {name: column[has_image] for name, column in table.row_columns.items()}
    values = table.values if has_image.all() else table.values[has_image]
    image_indices, row_images = np.unique(table.image_indices[has_image], return_inverse=True)
    row_roles = assign_row_roles(columns, row_images, values, roles)

    unit_keys = {name: unify_spelling(columns[name]) for name in row_roles.unit}
    row_units = factorize_columns(np.zeros(len(values)), *unit_keys.values())
    bins, row_bins = table.bins, np.zeros(len(values), dtype=int)
    if row_roles.time:
        if values.shape[3] > 1:
            problem = "The responses have both a time axis and a time column."
            raise roles.make_role_error(row_roles.time[0], problem, ["ignore"])
        bins, row_bins = _read_bins(columns, [*row_roles.time, *row_roles.time_end], roles)
    cells = factorize_columns(row_images, row_units, row_bins)
    row_repeats = _number_repeats(columns, row_roles, cells, roles)
    trials = _scatter_rows(values, (row_images, row_units, row_repeats, row_bins))

    first_rows = np.unique(row_units, return_index=True)[1]
    units_per_row = values.shape[1]
    unit_groups = np.repeat(np.arange(len(first_rows)), units_per_row)
    group_columns = unit_keys | {name: columns[name] for name in row_roles.unit_properties}
    unit_columns = {name: column[first_rows][unit_groups] for name, column in group_columns.items()}
    unit_columns |= {name: np.tile(column, len(first_rows)) for name, column in table.unit_columns.items()}
    if unit_keys and units_per_row > 1:  # a unit's column may be empty in some sessions
        is_recorded = ~np.isnan(trials).all((0, 2, 3))
        trials, unit_groups = trials[:, is_recorded], unit_groups[is_recorded]
        unit_columns = {name: column[is_recorded] for name, column in unit_columns.items()}
    group_shape = len(image_indices), len(first_rows), int(row_repeats.max()) + 1
    return TrialArray(
        image_indices=image_indices,
        trials=trials,
        bins=bins,
        bins_are_final=table.bins_are_final,
        unit_columns=unit_columns,
        axis_choices=table.axis_choices,
        row_columns=columns,
        row_roles=row_roles,
        row_positions=RowPositions((row_images, row_units, row_repeats), group_shape, unit_groups),
    )


def _scatter_rows(values: np.ndarray, positions: tuple[np.ndarray, ...]) -> np.ndarray:
    """Place each row of `values` at its image, unit, repeat and bin in `positions`."""
    shape = tuple(int(indices.max()) + 1 for indices in positions)
    if np.array_equal(positions[0], np.arange(len(values))) and shape[1:] == (1, 1, 1):
        return values  # already in order, and possibly large
    final_shape = (shape[0], *np.multiply(shape[1:], values.shape[1:]).tolist())
    if 8 * np.prod(final_shape, dtype=float) > MAX_ARRAY_BYTES:
        raise StriateError(
            "As {} images × {} units × {} repeats × {} bins, the responses exceed 16 GiB. ".format(*final_shape)
            + "Give each session in a separate file."
        )
    trials = np.full((*shape, *values.shape[1:]), np.nan)
    trials[positions] = values
    # Each of units, repeats and time may come from the rows, from the array's own axis, or from both.
    return trials.transpose(0, 1, 4, 2, 5, 3, 6).reshape(final_shape)


def _read_bins(columns: Columns, names: list[str], roles: RoleAssignments) -> tuple[TimeBins, np.ndarray]:
    """Return the sorted bins and each row's index among them. `names` holds their starts, and optionally their ends."""
    codes = factorize_columns(*(columns[name] for name in names))
    first_rows = np.unique(codes, return_index=True)[1]
    edges = []
    for name in names:
        times = columns[name][first_rows]
        if times.dtype.kind != "m":
            times = parse_floats(pd.DataFrame({name: times.astype(str)}, index=first_rows + 1))[:, 0]
        edges.append(convert_to_ms(times, name, roles.options))
    order = np.lexsort(edges[::-1])
    return TimeBins(*(times[order] for times in edges)), order.argsort()[codes]


def _number_repeats(columns: Columns, row_roles: RowRoles, cells: np.ndarray, roles: RoleAssignments) -> np.ndarray:
    """Return which repeat each row is, within its cell: its combination of image, unit and time bin."""
    repeats_in_file_order = count_occurrences(cells)
    if not row_roles.repeat:
        return repeats_in_file_order
    counters = {name: _rank_values(columns[name]) for name in row_roles.repeat}
    for name in match_names(counters, aliases.REPEAT)[:1]:
        restarts_in_each_cell = counters[name].max() < 2 * (repeats_in_file_order.max() + 1)
        if restarts_in_each_cell and count_distinct(cells, counters[name]) == len(cells):
            return counters[name]
        _check_rows_are_distinct(name, [cells, *counters.values()], columns, row_roles, roles)
    order = np.lexsort(list(counters.values())[::-1])
    repeats = np.empty(len(cells), dtype=int)
    repeats[order] = count_occurrences(cells[order])
    return repeats


def _check_rows_are_distinct(
    repeat_name: str, keys: list[np.ndarray], columns: Columns, row_roles: RowRoles, roles: RoleAssignments
) -> None:
    """Refuse rows that share their image, unit and repeat number, since a column must tell them apart."""
    row_count = len(keys[0])
    if count_distinct(*keys) == row_count:
        return
    choices = []
    for name in row_roles.trial_properties:
        if count_distinct(columns[name]) <= row_count / 10 and count_distinct(*keys, columns[name]) == row_count:
            choices += [make_role_choice(name, role) for role in ("unit", "session", "repeat", "time")]
    choices.append(make_role_choice(repeat_name, "ignore", "they are all repeats of the same units"))
    problem = f"Some rows have the same image, unit and '{repeat_name}', so another column must tell them apart."
    raise roles.make_ambiguity_error(problem, choices)


def _rank_values(values: np.ndarray) -> np.ndarray:
    """Return each value's rank among the distinct values, which is how Brain-Score's ceiling orders repeats."""
    codes, distinct_values = pd.factorize(values, use_na_sentinel=False)
    sort_keys = distinct_values
    if distinct_values.dtype.kind != "M":
        sort_keys = pd.to_numeric(distinct_values, errors="coerce")
    if pd.isna(sort_keys).any():
        sort_keys = distinct_values.astype(str)
    return np.unique(sort_keys, return_inverse=True)[1][codes]
