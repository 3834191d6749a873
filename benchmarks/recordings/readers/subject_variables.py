"""Splitting of a file that holds several subjects or sessions: in separate variables, in a cell, or along an axis."""

from dataclasses import replace

import numpy as np

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.axes import SESSION_AXIS_ALIASES, assign_to_axes
from striate.benchmarks.recordings.column_aliases import match_names, normalize_name
from striate.benchmarks.recordings.columns import count_distinct, format_key
from striate.benchmarks.recordings.options import ReadOptions
from striate.benchmarks.recordings.readers.container import Container
from striate.benchmarks.recordings.readers.selection import (
    find_user_variables,
    group_similar_names,
    list_candidates,
    list_foreign_variables,
    make_variable_error,
    refers_to_subjects,
    select_variable,
)
from striate.benchmarks.recordings.readers.variables import Array, RaggedArray, is_numeric_array, is_vector, load_array
from striate.benchmarks.recordings.roles import RoleAssignments
from striate.model_zoo.utils.errors import StriateError


def select_session_variables(arrays: dict[str, Array], roles: RoleAssignments) -> list[str]:
    """Return the variables that each hold one session's responses, or an empty list if the choice is still open."""
    user_variables = find_user_variables(list(arrays), roles)
    if user_variables:
        return user_variables
    matrices = [name for name in list_candidates(arrays, roles) if not is_vector(arrays[name])]
    titled = match_names(matrices, aliases.RESPONSE)
    groups = group_similar_names(titled or matrices)
    if len(groups) != 1 or len(groups[0]) < 2:
        return []
    if not all(map(refers_to_subjects, groups[0])):
        raise make_variable_error(groups[0], arrays, roles)
    return groups[0]


def split_container(
    container: Container, image_count: int, roles: RoleAssignments
) -> dict[str, tuple[Container, ReadOptions]]:
    """Return each session's variables and the options to read them with, by its name. A single one has no name."""
    selected = select_session_variables(container.arrays, roles)
    if len(selected) > 1:
        return {
            name: (
                container.drop(list_foreign_variables(container.names, name, selected)),
                replace(roles.options, variable=name),
            )
            for name in selected
        }
    if selected:
        similar_groups = group_similar_names(container.arrays)
        siblings = next(group for group in similar_groups if selected[0] in group)
        foreign_names = list_foreign_variables(container.names, selected[0], siblings)
        roles.record_unused(foreign_names)
        container = container.drop(foreign_names)
    return _split_along_axis(container, image_count, roles) or {"": (container, roles.options)}


def _split_along_axis(
    container: Container, image_count: int, roles: RoleAssignments
) -> dict[str, tuple[Container, ReadOptions]]:
    """Split on the axis that `axes` calls sessions, or on a cell whose parts are evidently sessions."""
    axis_names = roles.options.axes.split(",") if roles.options.axes else []
    is_session_axis = [normalize_name(name) in SESSION_AXIS_ALIASES for name in axis_names]
    options = roles.options
    if any(is_session_axis):
        name = select_variable(container.arrays, image_count, roles)
        axes = assign_to_axes(axis_names, container.arrays[name].shape)
        if axes is None or sum(is_session_axis) > 1:
            raise StriateError(
                f"`axes` must name each axis of {container.arrays[name].shape} once; got '{options.axes}'."
            )
        session_axis_name = axis_names.pop(is_session_axis.index(True))
        axis, options = axes.index(session_axis_name), replace(options, axes=",".join(axis_names))
    else:
        candidates = find_user_variables(list(container.arrays), roles) or list_candidates(container.arrays, roles)
        candidates = match_names(candidates, aliases.RESPONSE) or candidates
        cells = [name for name in candidates if _holds_sessions(name, container, image_count)]
        if len(cells) != 1 or axis_names:
            return {}
        name, axis = cells[0], 0
    array = container.arrays[name]
    parts = _get_parts(array, axis)
    labels = {other: values for other, values in container.get_vectors().items() if len(values) == len(parts)}
    shared = container.drop([name, *labels])
    sessions = {}
    for index, session_name in enumerate(_name_sessions(labels, len(parts))):
        arrays = shared.arrays | {name: parts[index]}
        for other, value in shared.arrays.items():
            if isinstance(value, RaggedArray) and value.cells.shape == (len(parts),):
                arrays[other] = value.cells[index]
        for other in match_names(labels, aliases.REGION):  # one region for the whole session
            if count_distinct(labels[other]) > 1:
                session_name += f" {format_key(labels[other][index])}"
        sessions[session_name] = replace(shared, arrays=arrays), replace(options, variable=name)
    return sessions


def _holds_sessions(name: str, container: Container, image_count: int) -> bool:
    """Return whether the parts of the cell `name` are whole recordings, rather than images, units or repeats."""
    array = container.arrays[name]
    if not isinstance(array, RaggedArray) or array.cells.ndim != 1 or len(array.shape) < 3:
        return False
    part_count = len(array.cells)
    if part_count == image_count:
        return False
    for other, value in container.arrays.items():
        if value.shape[:1] != (part_count,):
            continue
        if isinstance(value, RaggedArray) and not is_numeric_array(value):  # each part has its own image names
            return True
        if isinstance(value, np.ndarray) and refers_to_subjects(other) and count_distinct(value.ravel()) == part_count:
            return True
    return refers_to_subjects(name) and image_count in array.shape[1:]


def _get_parts(array: Array, axis: int) -> list[np.ndarray]:
    if isinstance(array, RaggedArray) and array.cells.ndim == 1 and axis == 0:
        return list(array.cells)
    return list(np.moveaxis(load_array(array), axis, 0))


def _name_sessions(labels: dict[str, np.ndarray], session_count: int) -> list[str]:
    for name in match_names(labels, (*aliases.SUBJECT, *aliases.SESSION, *aliases.GENERIC_KEY)):
        if count_distinct(labels[name]) == session_count:
            return [format_key(value) for value in labels[name]]
    return [str(number) for number in range(1, session_count + 1)]
