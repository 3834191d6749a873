"""Responses from one array among named variables. Vectors beside it label its axes."""

import numpy as np

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.axes import Axes, get_axis_role, infer_axes, reorder_axes
from striate.benchmarks.recordings.column_aliases import match_names, normalize_name
from striate.benchmarks.recordings.columns import Columns, count_distinct, counts_up, factorize_keys, holds_numbers
from striate.benchmarks.recordings.join import find_key_column, join_rows, match_keys
from striate.benchmarks.recordings.keys import BLANK, KeyIndex
from striate.benchmarks.recordings.readers.container import Container, check_unsupported
from striate.benchmarks.recordings.readers.selection import select_variable
from striate.benchmarks.recordings.readers.variables import (
    Array,
    RaggedArray,
    is_numeric_array,
    load_array,
    split_metadata_columns,
)
from striate.benchmarks.recordings.response_table import ResponseTable
from striate.benchmarks.recordings.roles import Choice, RoleAssignments
from striate.benchmarks.recordings.time_bins import TimeBins, convert_to_ms
from striate.benchmarks.recordings.validation.dissimilarities import check_not_dissimilarities
from striate.benchmarks.recordings.validation.missing_values import mask_markers
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.images import sort_naturally

AXIS_BY_ROLE = {"stimulus": "stimuli", "repeat": "repeats", "time": "time"}
AXIS_BY_ROLE |= dict.fromkeys(("unit", "label", "region", "session"), "units")


def read_array(container: Container, images: KeyIndex, roles: RoleAssignments) -> ResponseTable:
    """Read the array of `container` that holds the responses, with the vectors that label it."""
    all_names = container.names
    container = container.drop(roles.filter_by_role(all_names, "ignore"))
    vectors = container.get_vectors() if len(container.names) > 1 else {}
    _resolve_image_numbers(vectors, images, roles)
    key_name = find_key_column(vectors, images, roles)
    row_count = len(vectors[key_name]) if key_name else len(images)
    check_unsupported(container.unsupported, container.arrays, row_count, key_name is not None, roles)
    name = select_variable(container.arrays, row_count, roles)
    array = container.arrays.pop(name)
    vectors.pop(name, None)
    if isinstance(array, RaggedArray) and is_numeric_array(array):
        values, varying_axes = array.pad()
    else:
        values, varying_axes = load_array(array), []
    check_real_numbers(values)
    check_not_dissimilarities(values, row_count)
    _check_no_key_column(values, row_count, roles)

    lengths = {"stimuli": row_count}
    bins = _read_bins(container, vectors, values.shape, roles)
    if bins and bins.starts is not None:
        lengths["time"] = len(bins.starts)
    for vector_name, vector in vectors.items():
        axis = _get_labelled_axis(vector_name, roles)
        if axis in ("units", "repeats") and len(vector) != row_count and len(vector) in values.shape:
            lengths.setdefault(axis, len(vector))
    fixed_roles = dict.fromkeys(varying_axes, "repeats")  # only their number may differ between the parts of a cell
    session_choices = _list_session_choices(array, row_count)
    axes, axis_choices = infer_axes(mask_markers(values, roles), lengths, fixed_roles, roles, session_choices)
    axis_listing = [axis or "1" for axis in axes]
    roles.descriptions[name] = f"holds responses {values.shape}: {' × '.join(axis_listing)}"
    roles.remarks.append(f"The axes of the responses {values.shape} were read as {', '.join(axis_listing)}.")
    vectors |= _flatten_unit_maps(container, values.shape, axes)
    values = reorder_axes(values, axes)
    if lengths.get("time", values.shape[3]) != values.shape[3]:
        raise StriateError(
            f"The file has {lengths['time']} time bins, but `axes` gives the responses {values.shape[3]}."
        )

    if key_name is None:
        vectors |= _list_possible_keys(container, len(values), roles)
    row_columns, unit_columns = _attach_vectors(vectors, values.shape, roles)
    roles.record_unused(name for name in all_names if name not in row_columns and name not in unit_columns)
    return ResponseTable(
        values=values,
        image_indices=join_rows(row_columns, len(values), images, roles),
        row_columns=row_columns,
        unit_columns=unit_columns,
        bins=bins or (TimeBins() if "time" in axes else None),
        axis_choices=axis_choices,
    )


def check_real_numbers(values: np.ndarray) -> None:
    """Raise a `StriateError` unless `values` has a boolean, integer or float dtype."""
    if not is_numeric_array(values):
        raise StriateError(f"The data must be real numbers; got the type {values.dtype}.")


def _list_session_choices(array: Array, row_count: int) -> list[Choice]:
    """Return the reading of a cell of matrices as sessions, if `array` is one."""
    if not isinstance(array, RaggedArray) or len(array.shape) != 3 or row_count not in array.shape[1:]:
        return []
    part_axes = "stimuli,units" if array.shape[1] == row_count else "units,stimuli"
    return [({"axes": f"sessions,{part_axes}"}, "each part of the cell is a subject or a session")]


def _get_labelled_axis(name: str, roles: RoleAssignments) -> str | None:
    """Return the role of the axis that a vector labels, according to the user or to its name."""
    user_role = roles.get_user_role(name)
    if user_role:
        return AXIS_BY_ROLE.get(user_role)
    return "units" if normalize_name(name) in aliases.LABEL else get_axis_role(name)


def _resolve_image_numbers(vectors: Columns, images: KeyIndex, roles: RoleAssignments) -> None:
    """Replace a list of image names and each row's index into it, among `vectors`, by each row's name."""
    name_lists = [name for name in roles.list_unassigned(vectors) if _is_list_of_images(vectors[name], images)]
    user_choices = roles.filter_by_role(vectors, "stimulus")
    titled = user_choices or match_names(roles.list_unassigned(vectors), aliases.STIMULUS)
    number_names = [name for name in titled if holds_numbers(vectors[name]) and not counts_up(vectors[name])]
    if not name_lists or not number_names:
        return
    list_name, number_name = name_lists[0], number_names[0]
    image_names, numbers = np.array(factorize_keys(vectors[list_name])[1]), vectors[number_name]
    listed = KeyIndex("image", image_names.tolist(), has_names=False)
    order = np.arange(len(listed))
    readings = [listed.find_by_number(numbers, order, first_number) for first_number in (0, 1)]
    if not any((indices >= BLANK).all() for indices in readings):
        return
    if len(numbers) == len(listed):
        if listed.names not in (sorted(listed.names), sort_naturally(listed.names)):
            return  # names in an arbitrary order belong to the rows
        if not user_choices:
            choices: list[Choice] = [
                ({"stimulus_column": list_name}, "it names each row's image"),
                ({"stimulus_column": number_name}, f"it gives each row's index into '{list_name}'"),
            ]
            raise roles.make_ambiguity_error(
                f"'{list_name}' and '{number_name}' put the images in different orders.", choices
            )
    indices = match_keys(number_name, numbers, listed, roles)
    vectors[number_name] = np.where(indices >= 0, image_names[indices], "")
    roles.descriptions[list_name] = f"lists the images that '{number_name}' refers to"
    del vectors[list_name]


def _is_list_of_images(values: np.ndarray, images: KeyIndex) -> bool:
    is_list_of_names = not holds_numbers(values) and count_distinct(values) == len(values)
    return is_list_of_names and bool((images.find(values) >= 0).any())


def _check_no_key_column(values: np.ndarray, row_count: int, roles: RoleAssignments) -> None:
    """Refuse a matrix whose first or last column numbers the images."""
    if roles.options.axes or values.ndim != 2 or len(values) != row_count:
        return
    for position, column in (("first", values[:, 0]), ("last", values[:, -1])):
        if counts_up(np.sort(column)):
            problem = (
                f"The {position} column of the responses holds each of {row_count} consecutive integers once, so it "
                "may number the images. If it does, give it the header 'image', or save it as a variable of that name."
            )
            raise roles.make_ambiguity_error(problem, [({"axes": "stimuli,units"}, "it is a unit like the others")])


def _read_bins(
    container: Container, vectors: Columns, shape: tuple[int, ...], roles: RoleAssignments
) -> TimeBins | None:
    """Read the time bins from their starts, their edges or both ends, and remove those variables from `vectors`."""
    key_lengths = [len(vector) for name, vector in vectors.items() if _get_labelled_axis(name, roles) == "stimuli"]
    arrays = container.arrays

    def read_times(name: str) -> np.ndarray:
        vectors.pop(name, None)
        return convert_to_ms(np.squeeze(load_array(arrays[name])), name, roles.options, container.time_units.get(name))

    for name in roles.filter_by_role(arrays, "time") or match_names(roles.list_unassigned(arrays), aliases.TIME):
        array = arrays[name]
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "uifm" or array.size in key_lengths[:1]:
            continue  # a time for each row is handled with the row columns
        times = np.atleast_1d(read_times(name))
        roles.record_role(name, "time")
        end_names = [other for other in match_names(vectors, aliases.TIME_END) if other in arrays]
        if times.ndim == 2 and 2 in times.shape:
            return TimeBins(*(times.T if times.shape[1] == 2 else times))
        if times.ndim == 1 and (len(times) in shape or len(times) == 1):
            return TimeBins(times, read_times(end_names[0]) if end_names else None)
        if times.ndim == 1 and (len(times) - 1 in shape or len(times) == 2):
            return TimeBins(times[:-1], times[1:])
        raise roles.make_role_error(name, f"'{name}' {times.shape} fits no axis of the responses {shape}.", ["ignore"])
    return None


def _flatten_unit_maps(container: Container, shape: tuple[int, ...], axes: Axes) -> Columns:
    """Return the variables that have one value for each voxel of a volume, such as a region's mask."""
    volume_shape = tuple(size for size, axis in zip(shape, axes, strict=True) if axis == "units" and size > 1)
    maps = {}
    for name, array in container.arrays.items():
        if isinstance(array, np.ndarray) and len(volume_shape) > 1 and np.squeeze(array).shape == volume_shape:
            maps[name] = array.ravel()
    return maps


def _list_possible_keys(container: Container, row_count: int, roles: RoleAssignments) -> Columns:
    """Return the columns of other matrices that have a different value in each row."""
    keys = {}
    for name in roles.list_unassigned(container.arrays):
        for column_name, column in split_metadata_columns(name, container.arrays[name], row_count).items():
            if count_distinct(column) == row_count:
                keys[column_name] = column
    return keys


def _attach_vectors(vectors: Columns, shape: tuple[int, ...], roles: RoleAssignments) -> tuple[Columns, Columns]:
    """Divide `vectors` into those that label the rows and those that label the units of a 4-D `shape`."""
    row_count, unit_count, repeat_count, _ = shape
    row_columns, unit_columns = {}, {}
    for name, vector in vectors.items():
        axis = _get_labelled_axis(name, roles)
        if len(vector) == unit_count and (len(vector) != row_count or axis == "units"):
            unit_columns[name] = vector
        elif len(vector) == row_count:
            row_columns[name] = vector
        elif len(vector) == repeat_count and axis == "repeats":
            roles.record_role(name, "repeat")
        elif axis == "units" or roles.get_user_role(name):
            problem = f"'{name}' has {len(vector)} values, for {row_count} rows and {unit_count} units."
            raise roles.make_role_error(name, problem, ["ignore"])
    return row_columns, unit_columns
