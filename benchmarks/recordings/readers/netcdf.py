"""Responses from NetCDF files and xarray objects, such as Brain-Score's assemblies."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.axes import get_axis_role, infer_axes, reorder_axes
from striate.benchmarks.recordings.column_aliases import contains_word, match_names, normalize_name
from striate.benchmarks.recordings.columns import Columns
from striate.benchmarks.recordings.join import find_key_column, join_rows
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.limits import check_array_size
from striate.benchmarks.recordings.readers.array import AXIS_BY_ROLE, check_real_numbers
from striate.benchmarks.recordings.readers.container import check_unsupported
from striate.benchmarks.recordings.readers.variables import MAX_EAGER_BYTES, Array, LazyArray, UnsupportedVariable
from striate.benchmarks.recordings.response_table import ResponseTable
from striate.benchmarks.recordings.roles import RoleAssignments
from striate.benchmarks.recordings.row_roles import list_session_choices
from striate.benchmarks.recordings.time_bins import TimeBins, convert_to_ms
from striate.benchmarks.recordings.validation.dissimilarities import check_not_dissimilarities
from striate.benchmarks.recordings.validation.missing_values import mask_markers
from striate.model_zoo.utils.errors import wrap_errors

if TYPE_CHECKING:
    import xarray

NETCDF_SUFFIXES = (".nc", ".nc4")
SPATIAL_DIMENSIONS = ("x", "y", "z")


def open_netcdf(path: Path, images: KeyIndex, roles: RoleAssignments) -> "xarray.Dataset":
    """Open a file without the variables that cannot be read. Large variables are read only if they are used."""
    import xarray

    with wrap_errors(f"Cannot read {path} as NetCDF"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the encodings of variables that may not be used
        dataset = xarray.open_dataset(path, decode_times=False, decode_timedelta=False)
    unsupported = {}
    with dataset:
        for name, variable in dataset.variables.items():
            try:
                if variable.nbytes <= MAX_EAGER_BYTES:
                    variable.load()
            except (OSError, RuntimeError, TypeError, ValueError) as error:  # a missing filter, or damage
                problem = f"cannot be read ({error})"
                is_text = variable.dtype.kind in "OSU"
                unsupported[str(name)] = UnsupportedVariable(problem, "", variable.shape, is_text, not is_text)
    dataset = dataset.drop_vars(list(unsupported))
    vectors = {str(name): variable.values for name, variable in dataset.variables.items() if variable.ndim == 1}
    are_rows_named = any((images.find(values) >= 0).all() for values in vectors.values() if values.dtype.kind in "OSU")
    check_unsupported(unsupported, list(map(str, dataset.data_vars)), len(images), are_rows_named, roles)
    roles.record_unused(unsupported)
    return dataset


def list_data_variables(dataset: "xarray.Dataset") -> dict[str, Array]:
    """Describe the data variables of `dataset` without reading them."""
    return {
        str(name): LazyArray(variable.shape, variable.dtype, variable.to_numpy)
        for name, variable in dataset.data_vars.items()
    }


def get_data_array(dataset: "xarray.Dataset", name: str, excluded_names: list[str]) -> "xarray.DataArray":
    """Return the variable `name`, with the others as its coordinates."""
    dataset = dataset.drop_vars(excluded_names)
    return dataset.set_coords([other for other in dataset.data_vars if other != name])[name]


def load_values(array: "xarray.DataArray") -> np.ndarray:
    """Load `array` into memory, after checking its size, and check that it is real-valued."""
    check_array_size(array.nbytes, f"'{array.name}'")
    with wrap_errors(f"Cannot read the variable '{array.name}'"):
        values = array.values
    check_real_numbers(values)
    return values


def read_data_array(array: "xarray.DataArray", images: KeyIndex, roles: RoleAssignments) -> ResponseTable:
    """Read responses whose dimensions have names."""
    values = load_values(array)
    dimensions = list(map(str, array.dims))
    named_roles = _assign_dimensions(array, images, roles)
    fixed_roles = {axis: role for axis, role in named_roles.items() if array.shape[axis] > 1}
    row_count = next((array.shape[axis] for axis, role in fixed_roles.items() if role == "stimuli"), len(images))
    check_not_dissimilarities(values, row_count)
    axes, axis_choices = infer_axes(mask_markers(values, roles), {"stimuli": row_count}, fixed_roles, roles)
    for axis, role in named_roles.items():
        if axes[axis] is None and (role not in axes or role == "units"):
            axes[axis] = role
    for dimension, size, axis_role in zip(dimensions, array.shape, axes, strict=True):
        roles.descriptions[f"the dimension {dimension} ({size})"] = (
            f"counts {axis_role}" if axis_role else "is not used"
        )

    def collect_columns(role: str) -> Columns:
        return get_coordinates(array, [name for name, axis in zip(dimensions, axes, strict=True) if axis == role])

    values = reorder_axes(values, axes)
    bins = _read_bins(array, collect_columns("time") or get_coordinates(array, []), roles)
    row_columns = collect_columns("stimuli")
    unit_columns = collect_columns("units") if "units" in axes else {}
    for name in collect_columns("repeats") if "repeats" in axes else ():
        roles.mark_applied([name], "repeat")
    return ResponseTable(
        values=values,
        image_indices=join_rows(row_columns, len(values), images, roles),
        row_columns=row_columns,
        unit_columns=unit_columns,
        bins=bins if bins.starts is not None or values.shape[3] > 1 else None,
        axis_choices=axis_choices,
    )


def get_coordinates(array: "xarray.DataArray", dimensions: list[str]) -> Columns:
    """Return the coordinates that vary only along `dimensions`, flattened over them. With none, return the scalars."""
    sizes = {dimension: array.shape[array.dims.index(dimension)] for dimension in dimensions}
    columns: Columns = {}
    for name, coordinate in array.coords.variables.items():
        varying = [str(dimension) for dimension, size in coordinate.sizes.items() if size > 1 or dimension in sizes]
        if not set(varying) <= set(dimensions) or bool(varying) != bool(dimensions):
            continue
        level_names = list(getattr(array.indexes.get(name), "names", [])) if name in dimensions else []
        if len(level_names) > 1:  # a MultiIndex
            index = array.indexes[name]
            levels = {str(level): index.get_level_values(level).to_numpy() for level in level_names}
        elif not dimensions and isinstance(coordinate.values.item(), tuple):  # a time bin that was squeezed away
            edges = coordinate.values.item() if get_axis_role(str(name)) == "time" else ()
            levels = dict(zip(("time_bin_start", "time_bin_end"), np.array(edges)[:, None], strict=False))
        else:
            ordered = [dimension for dimension in dimensions if dimension in varying]
            levels = {str(name): coordinate.transpose(*ordered, ...).values}
        shape = [size if dimension in varying else 1 for dimension, size in sizes.items()]
        for level, values in levels.items():
            columns[level] = np.broadcast_to(values.reshape(shape), list(sizes.values())).ravel()
    if sum(size > 1 for size in sizes.values()) > 1:  # a dimension without a coordinate still tells units apart
        for dimension, indices in zip(sizes, np.indices(list(sizes.values())), strict=True):
            columns.setdefault(dimension, indices.ravel())
    return columns


def _assign_dimensions(array: "xarray.DataArray", images: KeyIndex, roles: RoleAssignments) -> dict[int, str]:
    """Return the roles that the user, the dimensions' names and their coordinates give to the axes."""
    named_roles = {}
    for axis, dimension in enumerate(map(str, array.dims)):
        user_role = roles.get_user_role(dimension)
        role = AXIS_BY_ROLE.get(user_role or "") or get_axis_role(dimension)
        if user_role in AXIS_BY_ROLE:
            roles.mark_applied([dimension], str(user_role))
        elif normalize_name(dimension) in (*aliases.LABEL, *SPATIAL_DIMENSIONS):
            role = "units"
        elif contains_word(dimension, aliases.SESSION_WORDS) and array.shape[axis] > 1 and not roles.options.axes:
            problem = f"The same unit ids occur at each position of the dimension '{dimension}'."
            raise roles.make_ambiguity_error(problem, list_session_choices(dimension))
        if role:
            named_roles[axis] = role
    if "stimuli" not in named_roles.values():
        for axis, dimension in enumerate(map(str, array.dims)):
            is_open = axis not in named_roles and array.shape[axis] > 1
            has_keys = is_open and find_key_column(get_coordinates(array, [dimension]), images, roles) is not None
            if has_keys or normalize_name(dimension) == "trial":
                return named_roles | {axis: "stimuli"}
    return named_roles


def _read_bins(array: "xarray.DataArray", columns: Columns, roles: RoleAssignments) -> TimeBins:
    start_names = roles.filter_by_role(columns, "time") or match_names(columns, aliases.TIME)
    roles.mark_applied(start_names[:1], "time")
    edges: list[np.ndarray | None] = []
    for names in (start_names, match_names(columns, aliases.TIME_END)):
        attributes = array.coords[names[0]].attrs if names and names[0] in array.coords else {}
        unit = attributes.get("units") or attributes.get("unit")
        edges.append(convert_to_ms(columns[names[0]], names[0], roles.options, unit) if names else None)
    return TimeBins(*edges)
