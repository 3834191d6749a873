"""Conversion of a side input, such as `split` or `unit_labels`, into labelled columns, whatever its type."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from striate.benchmarks.recordings.column_aliases import match_names
from striate.benchmarks.recordings.columns import Columns, count_distinct, format_key
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.readers.container import CONTAINER_SUFFIXES, read_container
from striate.benchmarks.recordings.readers.netcdf import NETCDF_SUFFIXES, get_coordinates
from striate.benchmarks.recordings.readers.spreadsheet import (
    TABLE_SUFFIXES,
    apply_default_header,
    apply_header,
    drop_summary_rows,
    get_columns,
    read_cells,
)
from striate.benchmarks.recordings.readers.variables import split_metadata_columns
from striate.benchmarks.recordings.text_cells import is_number
from striate.model_zoo.utils.errors import StriateError, wrap_errors

if TYPE_CHECKING:
    import xarray

SideInput: TypeAlias = (
    "str | Path | Sequence[Any] | Mapping[Any, Any] | np.ndarray | pd.Series | pd.DataFrame"
    " | xarray.DataArray | xarray.Dataset"
)

SIDE_INPUT_SUFFIXES = (".json", *NETCDF_SUFFIXES, *CONTAINER_SUFFIXES, *TABLE_SUFFIXES)
UNTITLED_INDEX = "column 1"
UNTITLED_VALUES = "label"


def read_side_input(source: SideInput, index: KeyIndex, parameter: str) -> Columns:
    """Return `source` as columns. Its keys, such as a dict's or an index's, become a column too.

    Args:
        source: A path, a sequence, a dict, a pandas object or an xarray object.
        index: The images or units that it describes, which tell a dict by keys from a dict by columns.
        parameter: Its name in errors.
    """
    columns = read_columns(source, index, parameter)
    if len(columns) == 1 and match_names(columns, index.key_titles):
        raise StriateError(f"`{parameter}` must have a column of values beside the {index.kind}s' names; got none.")
    return columns


def read_columns(source: SideInput, index: KeyIndex, parameter: str) -> Columns:
    """Return `source` as columns of equal length, as `read_side_input` does, but allow a column of keys alone."""
    with wrap_errors(f"Cannot read `{parameter}`", f"Give a table, or one value for each {index.kind}."):
        if isinstance(source, str | Path):
            columns = _read_file(Path(source).expanduser(), index)
        else:
            columns = _convert_object(source, index)
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) != 1 or 0 in lengths.values():
        listing = ", ".join(f"{length} for '{name}'" for name, length in lengths.items()) or "no values"
        raise StriateError(f"`{parameter}` must have one value for each {index.kind} in every column; got {listing}.")
    return columns


def _read_file(path: Path, index: KeyIndex) -> Columns:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return _convert_object(json.loads(path.read_bytes()), index)
    if suffix in NETCDF_SUFFIXES:
        import xarray

        return _convert_object(xarray.load_dataset(path), index)
    if suffix in CONTAINER_SUFFIXES:
        container = read_container(path)
        for name, variable in container.unsupported.items():
            raise StriateError(
                f"The variable '{name}' in {path} {variable.problem}. {variable.fix}".replace("{name}", name)
            )
        columns = container.get_vectors()
        for name, array in container.arrays.items():
            columns |= split_metadata_columns(name, array, max(array.shape, default=0))
        return columns
    cells = read_cells(path)
    table = apply_header(cells) if _has_header(cells, index) else apply_default_header(cells)
    return get_columns(drop_summary_rows(table, lambda label: index.find(np.array([label]))[0] >= 0))


def _has_header(cells: pd.DataFrame, index: KeyIndex) -> bool:
    """Return whether the first row is a header. A row of data names an entry, or has values that recur below it."""
    values = cells.to_numpy()
    first_row = values[0]
    if first_row[0] == "":
        return True
    words = np.array([cell for cell in first_row if not is_number(cell)], dtype=object)
    if (index.find(words) >= 0).any():
        return False
    is_recurring = (values[1:] == first_row).any(0)
    is_data_like = is_recurring | np.array([is_number(cell) for cell in first_row])
    is_repeated_header = len(first_row) > 1 and (values[1:] == first_row).all(1).sum() == 1  # concatenated exports
    has_extra_row = len(values) == len(index) + 1
    return bool(not is_data_like.all() or has_extra_row or is_repeated_header)


def _convert_object(source: Any, index: KeyIndex) -> Columns:
    if hasattr(source, "dims"):
        return _convert_xarray(source)
    if isinstance(source, Mapping):
        return _convert_mapping(source, index)
    if isinstance(source, pd.Series):
        source = source.to_frame(UNTITLED_VALUES if source.name is None else source.name)
    if isinstance(source, Sequence) and len(source) and isinstance(source[0], Mapping):
        source = pd.DataFrame(source)
    if isinstance(source, pd.DataFrame):
        return _convert_data_frame(source)
    values = np.asarray(source)
    if values.dtype.names:
        return {name: values[name] for name in values.dtype.names}
    if values.ndim and values.size == max(values.shape):
        return {UNTITLED_VALUES: values.ravel()}
    if values.ndim != 2:
        raise ValueError(f"its shape is {values.shape}")
    return {f"column {number}": column for number, column in enumerate(values.T, start=1)}


def _convert_data_frame(table: pd.DataFrame) -> Columns:
    columns = {}
    if any(table.index.names) or not table.index.equals(pd.RangeIndex(len(table))):
        for level, name in enumerate(table.index.names):
            title = f"column {level + 1}" if name is None else str(name)
            columns[title] = table.index.get_level_values(level).to_numpy()
    return columns | {str(name).strip(): column.to_numpy() for name, column in table.items()}


def _convert_xarray(source: Any) -> Columns:
    arrays = dict(source.data_vars) if hasattr(source, "data_vars") else {source.name or UNTITLED_VALUES: source}
    columns: Columns = {}
    for name, array in arrays.items():
        array = array.squeeze(drop=True)
        if array.ndim != 1:
            raise ValueError(f"'{name}' has the shape {array.shape}")
        coordinates = get_coordinates(array, [str(array.dims[0])])
        if array.dims[0] in coordinates and len(coordinates) == 1:  # the dimension's own coordinate is its key
            coordinates = {UNTITLED_INDEX: coordinates[str(array.dims[0])]}
        columns |= coordinates | {str(name): array.values}
    return columns


def _convert_mapping(mapping: Mapping[Any, Any], index: KeyIndex) -> Columns:
    """Convert {key: value}, {key: {column: value}}, {value: [keys]}, {column: [values]} or {column: {key: value}}."""
    keys = np.array([format_key(key) for key in mapping], dtype=object)
    values = [value.to_series() if hasattr(value, "dims") else value for value in mapping.values()]
    values = [sorted(value) if isinstance(value, set | frozenset) else value for value in values]
    are_labelled = [isinstance(value, Mapping | pd.Series) for value in values]
    if not any(are_labelled) and all(np.ndim(value) == 0 for value in values):
        return {UNTITLED_INDEX: keys, UNTITLED_VALUES: np.array(values, dtype=object)}
    if all(are_labelled) and (index.find(keys) >= 0).mean() > 0.5:
        return _convert_data_frame(pd.DataFrame(values, index=keys))
    if any(are_labelled):
        return _convert_labelled_columns(dict(zip(keys, values, strict=True)))
    lists = [np.ravel(value) for value in values]
    members = np.concatenate([entries.astype(object) for entries in lists])
    if len(lists) > 1 and _are_member_lists(lists, members, index):
        return {UNTITLED_INDEX: members, UNTITLED_VALUES: np.repeat(keys, list(map(len, lists)))}
    return dict(zip(keys, lists, strict=True))


def _convert_labelled_columns(columns: dict[str, Any]) -> Columns:
    """Align columns that are dicts or Series on their keys."""
    series = {name: pd.Series(values) for name, values in columns.items()}
    have_keys = {not column.index.equals(pd.RangeIndex(len(column))) for column in series.values()}
    has_plain_list = not all(isinstance(values, Mapping | pd.Series) for values in columns.values())
    if has_plain_list and True in have_keys:
        raise ValueError("some columns have keys and others have none")
    return _convert_data_frame(pd.DataFrame(series))


def _are_member_lists(lists: list[np.ndarray], members: np.ndarray, index: KeyIndex) -> bool:
    """Return whether `lists`, whose concatenation is `members`, partition the entries instead of being columns."""
    if count_distinct(members) < len(members):
        return False
    return len(members) == len(index) or all((index.find(entries) >= 0).any() for entries in lists if len(entries))
