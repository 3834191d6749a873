"""The role of each axis of an array of responses: stimuli, units, repeats or time."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.axis_statistics import find_unit_axis, summarize_slices
from striate.benchmarks.recordings.column_aliases import normalize_name
from striate.benchmarks.recordings.roles import AssumedUnits, Choice, RoleAssignments
from striate.model_zoo.utils.errors import StriateError

AXES = ("stimuli", "units", "repeats", "time")
AXIS_ALIASES = {
    "stimuli": ("presentation", *aliases.STIMULUS),
    "units": aliases.UNIT,
    "repeats": (*aliases.REPEAT, "trial"),
    "time": aliases.TIME,
}
SESSION_AXIS_ALIASES = ("session", "subject")

Axes: TypeAlias = list[str | None]  # a role for each axis; None for an axis of length 1
AxisReading: TypeAlias = dict[int, str]  # the role of each axis that is longer than 1


def get_axis_role(name: str) -> str | None:
    """Return the role that a dimension's or a variable's name implies."""
    return next((role for role, names in AXIS_ALIASES.items() if normalize_name(name) in names), None)


def assign_to_axes(names: Sequence[str | None], shape: tuple[int, ...]) -> Axes | None:
    """Return a name for each axis of `shape`, or None if the count is wrong. Axes of length 1 may be left out."""
    if len(names) == len(shape):
        return list(names)
    if len(names) != sum(size > 1 for size in shape):
        return None
    remaining_names = iter(names)
    return [next(remaining_names) if size > 1 else None for size in shape]


def parse_axes(text: str, shape: tuple[int, ...]) -> Axes:
    """Parse the `axes` option. Only `units` may occur more than once, as for the three axes of a volume."""
    names = [get_axis_role(name) for name in text.split(",")]
    axes = assign_to_axes(names, shape)
    has_duplicates = any(names.count(role) > 1 for role in AXES if role != "units")
    if axes is None or None in names or has_duplicates or "stimuli" not in names:
        raise StriateError(
            f"`axes` must name the axes of the responses {shape} in order, from {', '.join(AXES)} and sessions; got "
            f"'{text}'. For example, pass `axes={','.join(AXES[: len(shape)])}`."
        )
    return axes


def infer_axes(
    values: np.ndarray,
    lengths: Mapping[str, int],
    fixed_roles: Mapping[int, str],
    roles: RoleAssignments,
    other_choices: Sequence[Choice] = (),
) -> tuple[Axes, list[Choice]]:
    """Determine the role of each axis of `values`.

    Args:
        values: The responses, as stored.
        lengths: The length of the roles for which the images or other variables give one. It includes "stimuli".
        fixed_roles: The roles that the source itself gives to some axes.
        roles: The state of this reading.
        other_choices: Further readings to offer, which only the caller knows.

    Returns:
        The roles, and the options that select each reading that fits the shape.
    """
    shape = values.shape
    if roles.options.axes:
        roles.usage.keywords.add("axes")
        return parse_axes(roles.options.axes, shape), []
    readings = _list_readings(shape, lengths, fixed_roles)
    volume_readings = _list_volume_readings(shape, lengths, fixed_roles)
    if not readings and not volume_readings:
        raise StriateError(
            f"There are {lengths['stimuli']} images, but the responses have shape {shape}. One axis must count the "
            "images, unless a vector beside the responses names them. `axes` names each axis."
        )
    choices = [*_list_choices(shape, [*readings, *volume_readings]), *other_choices]
    has_time = "time" in (*lengths, *fixed_roles.values()) or bool(roles.options.window or roles.options.by_time)
    readings = [reading for reading in readings if ("time" in reading.values()) == has_time] or readings
    # In X × Y × 1 × trials, the axis of length 1 implies a slice of a volume, whose rows can pass for repeats.
    is_single_slice = len(shape) == 4 and 1 in shape[:3]
    if len(readings) > 1 and not (is_single_slice and volume_readings):
        readings = _filter_by_values(values, readings, roles)
    if len(readings) != 1:
        raise roles.make_ambiguity_error(f"The axes of the responses {shape} can be read in several ways.", choices)
    return [readings[0].get(axis) for axis in range(len(shape))], choices


def reorder_axes(values: np.ndarray, axes: Axes) -> np.ndarray:
    """Return `values` as floats of shape (stimuli, units, repeats, time bins). Several unit axes are flattened."""
    groups = [[axis for axis, role in enumerate(axes) if role == expected] for expected in (*AXES, None)]
    shape = [math.prod(values.shape[axis] for axis in group) for group in groups[: len(AXES)]]
    return np.asarray(values, dtype=float).transpose(list(itertools.chain(*groups))).reshape(shape)


def _list_readings(
    shape: tuple[int, ...], lengths: Mapping[str, int], fixed_roles: Mapping[int, str]
) -> list[AxisReading]:
    """List the assignments of roles that fit `lengths` and `fixed_roles`."""
    free_axes = [axis for axis, size in enumerate(shape) if size > 1 and axis not in fixed_roles]
    free_roles = [role for role in AXES if role not in fixed_roles.values()]
    required_roles = {"stimuli", *(role for role, length in lengths.items() if length in shape and length > 1)}
    readings = []
    for permutation in itertools.permutations(free_roles, len(free_axes)):
        reading = dict(sorted([*zip(free_axes, permutation, strict=True), *fixed_roles.items()]))
        lengths_fit = all(shape[axis] == lengths.get(role, shape[axis]) for axis, role in reading.items())
        if lengths_fit and required_roles <= set(reading.values()):
            readings.append(reading)
    return readings


def _list_volume_readings(
    shape: tuple[int, ...], lengths: Mapping[str, int], fixed_roles: Mapping[int, str]
) -> list[AxisReading]:
    """List the readings in which every axis but that of the stimuli is spatial."""
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    readings = []
    for stimulus_axis in long_axes:
        is_possible = fixed_roles.get(stimulus_axis, "stimuli") == "stimuli"
        if len(long_axes) > 2 and shape[stimulus_axis] == lengths["stimuli"] and is_possible:
            readings.append({axis: "stimuli" if axis == stimulus_axis else "units" for axis in long_axes})
    return readings


def _list_choices(shape: tuple[int, ...], readings: list[AxisReading]) -> list[Choice]:
    choices: list[Choice] = []
    for reading in sorted(readings, key=lambda reading: "time" in reading.values()):
        if "units" in reading.values() or len(reading) == 2:
            sizes = [f"{shape[axis]} {'time bins' if role == 'time' else role}" for axis, role in reading.items()]
            choices.append(({"axes": ",".join(reading.values())}, " × ".join(sizes)))
    return choices


def _filter_by_values(values: np.ndarray, readings: list[AxisReading], roles: RoleAssignments) -> list[AxisReading]:
    """Drop the readings that the values rule out. The values can only tell units from repeats."""
    uncertain_axes = [axis for axis in readings[0] if len({reading[axis] for reading in readings}) > 1]
    if any(reading[axis] in ("stimuli", "time") for reading in readings for axis in uncertain_axes):
        return readings
    (stimulus_axis,) = (axis for axis, role in readings[0].items() if role == "stimuli")
    if len(uncertain_axes) > 1:
        unit_axis = find_unit_axis(values, stimulus_axis, uncertain_axes)
        return readings if unit_axis is None else [reading for reading in readings if reading[unit_axis] == "units"]
    as_units, as_repeats = sorted(readings, key=lambda reading: "units" not in reading.values())
    axis_texts = ",".join(as_units.values()), ",".join(as_repeats.values())
    return [as_units] if can_assume_units(values, stimulus_axis, uncertain_axes[0], axis_texts, roles) else readings


def can_assume_units(
    values: np.ndarray, stimulus_axis: int, axis: int, axis_texts: tuple[str, str], roles: RoleAssignments
) -> bool:
    """Return False if `axis` may hold one unit's repeats, and not several units.

    Where the values show neither, `axis_texts` (the `axes` values of the two readings) are recorded in `roles`, so
    that the model's scores under both can be compared.
    """
    statistics = summarize_slices(values, stimulus_axis, axis)
    if statistics.may_be_repeats:
        return False
    if not statistics.rule_out_repeats:
        roles.assumed_units = AssumedUnits(*axis_texts, statistics.max_repeat_raw)
        roles.remarks.append(
            f"The {values.shape[axis]} series of responses were read as units, and not as one unit's repeats."
        )
    return True
