"""Selection of the reader for a file, a directory of files, or an object in memory."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.column_aliases import match_names
from striate.benchmarks.recordings.columns import format_key
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.readers.array import read_array
from striate.benchmarks.recordings.readers.container import CONTAINER_SUFFIXES, Container, read_container
from striate.benchmarks.recordings.readers.netcdf import (
    NETCDF_SUFFIXES,
    get_data_array,
    list_data_variables,
    open_netcdf,
    read_data_array,
)
from striate.benchmarks.recordings.readers.selection import (
    list_candidates,
    list_foreign_variables,
    make_variable_error,
    select_variable,
)
from striate.benchmarks.recordings.readers.source_files import list_directory, name_files
from striate.benchmarks.recordings.readers.spreadsheet import TABLE_SUFFIXES, format_table, list_sheets, read_cells
from striate.benchmarks.recordings.readers.subject_variables import select_session_variables, split_container
from striate.benchmarks.recordings.readers.table import read_cell_table, read_table
from striate.benchmarks.recordings.readers.variables import is_vector
from striate.benchmarks.recordings.regions import select_sources_by_region
from striate.benchmarks.recordings.response_table import ResponseTable
from striate.benchmarks.recordings.roles import RoleAssignments
from striate.model_zoo.utils.errors import StriateError, prefix_errors, wrap_errors

if TYPE_CHECKING:
    import xarray

SUFFIXES = (*CONTAINER_SUFFIXES, *TABLE_SUFFIXES, ".nwb", *NETCDF_SUFFIXES)

SingleSource: TypeAlias = "str | Path | np.ndarray | pd.Series | pd.DataFrame | xarray.DataArray | xarray.Dataset"
Source: TypeAlias = "SingleSource | Sequence[Any] | Mapping[Any, Any]"
# A session's name within its source, its responses, and how they were read.
SessionTable: TypeAlias = tuple[str, ResponseTable, RoleAssignments]


def split_sources(source: Any, images: KeyIndex, parameter: str, suffixes: Sequence[str] = SUFFIXES) -> dict[str, Any]:
    """Return each session's file or object by the session's name. A single one has no name.

    Args:
        source: The value of the option `parameter`.
        images: These tell a dict of images' responses from a dict of sessions.
        parameter: The option's name in errors.
        suffixes: Those of the files to take from a directory.
    """
    if isinstance(source, Mapping) and not hasattr(source, "dims"):
        if not source:
            raise StriateError(f"`{parameter}` is an empty dict.")
        labelled = _convert_labelled_mapping(source, images)
        return {str(name): value for name, value in source.items()} if labelled is None else {"": labelled}
    if isinstance(source, str | Path) and Path(source).expanduser().is_dir():
        source = list_directory(Path(source).expanduser(), suffixes, parameter)
    if not isinstance(source, list | tuple) or not source:
        return {"": source}
    if all(isinstance(item, str | Path) for item in source):
        return name_files([Path(item).expanduser() for item in source], parameter)
    if all(isinstance(item, pd.Series | Mapping) and not hasattr(item, "dims") for item in source):
        return {"": pd.DataFrame(list(source))}
    if any(isinstance(item, str | Path) or _is_labelled_object(item) for item in source):
        return {str(number): item for number, item in enumerate(source, start=1)}
    return {"": source}


def _is_labelled_object(value: object) -> bool:
    """Return whether `value` is a DataFrame, an xarray object or rsatoolbox's `RDMs`."""
    return isinstance(value, pd.DataFrame) or hasattr(value, "dims") or hasattr(value, "pattern_descriptors")


def _convert_labelled_mapping(
    mapping: Mapping[Any, Any], images: KeyIndex
) -> pd.Series | pd.DataFrame | Container | None:
    """Convert a dict that labels one data set, by images or by variables. Return None for a dict of sessions."""
    values = list(mapping.values())
    if any(map(_is_labelled_object, values)):
        return None
    if all(isinstance(key, tuple) for key in mapping):
        return pd.Series(mapping)
    if all(isinstance(value, Mapping | pd.Series) for value in values):
        return pd.DataFrame(dict(mapping))
    if any(isinstance(value, str | Path | Mapping) for value in values):
        return None
    arrays = {format_key(key): np.asarray(value) for key, value in mapping.items()}
    keys = np.array(list(arrays), dtype=object)
    if (images.find(keys) >= 0).sum() > len(images) / 2:
        with wrap_errors("Each image's responses must have the same shape"):
            return Container({"responses": np.stack(list(arrays.values())), "image": keys})
    if all(array.ndim == 1 for array in arrays.values()) and len({len(array) for array in arrays.values()}) == 1:
        is_table = any(array.dtype.kind in "OSU" for array in arrays.values()) or match_names(keys, aliases.STIMULUS)
        return pd.DataFrame(arrays) if is_table else None
    has_labels = any(array.dtype.kind in "OSU" for array in arrays.values()) or match_names(keys, aliases.STIMULUS)
    return Container(dict(arrays)) if has_labels else None


def open_source(source: Any, images: KeyIndex, roles: RoleAssignments, parameter: str) -> Any:
    """Return `source` as a `Container`, a DataFrame, an xarray object, or the path of a table or of an NWB file."""
    if hasattr(source, "pattern_descriptors"):
        raise StriateError(f"`{parameter}` cannot be rsatoolbox's RDMs. Pass it as `rdm`.")
    if isinstance(source, pd.Series):
        return source.to_frame("value" if source.name is None else source.name)
    if isinstance(source, pd.DataFrame | Container) or hasattr(source, "dims"):
        return source
    if isinstance(source, np.ndarray) and source.dtype.names:
        return pd.DataFrame(source)
    if not isinstance(source, str | Path):
        with wrap_errors(f"`{parameter}` is not one numeric array", "Give several sessions as a dict of arrays."):
            return Container({parameter: np.ma.filled(np.ma.asarray(source, float), np.nan)})
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if not path.is_file():
        raise StriateError(f"`{parameter}` names {path}, which does not exist.")
    if suffix not in SUFFIXES:
        raise StriateError(f"`{parameter}` must be a file of type {', '.join(SUFFIXES)}; got {path.name}.")
    if suffix in NETCDF_SUFFIXES:
        return open_netcdf(path, images, roles)
    return read_container(path) if suffix in CONTAINER_SUFFIXES else path


def read_table_cells(path: Path, roles: RoleAssignments) -> pd.DataFrame:
    """Read the cells of a table, from the sheet that `variable` names."""
    cells = read_cells(path, roles.options.variable)
    if roles.options.variable and roles.options.variable in list_sheets(path):
        roles.usage.keywords.add("variable")
    return cells


def iter_response_tables(source: Any, images: KeyIndex, roles: RoleAssignments) -> Iterator[SessionTable]:
    """Read one file or object, which may hold several sessions in separate variables."""
    source = open_source(source, images, roles, "responses")
    if isinstance(source, Container):
        yield from _iter_container_tables(source, images, roles)
    elif isinstance(source, pd.DataFrame):
        yield "", read_table(format_table(source), images, roles), roles
    elif isinstance(source, Path) and source.suffix.lower() == ".nwb":
        from striate.benchmarks.recordings.readers.nwb import read_nwb

        yield "", read_nwb(source, images, roles), roles
    elif isinstance(source, Path):
        yield "", read_cell_table(read_table_cells(source, roles), images, roles), roles
    elif hasattr(source, "data_vars"):
        yield from _iter_dataset_tables(source, images, roles)
    else:
        if roles.options.variable == source.name:
            roles.usage.keywords.add("variable")
        yield "", read_data_array(source, images, roles), roles


def select_table(container: Container, roles: RoleAssignments, titles: tuple[str, ...]) -> str | None:
    """Return the name of the table that holds the data, or None if an array does. `titles` are the data's aliases."""
    variable = roles.options.variable
    tables = [name for name in container.tables if roles.get_user_role(name) != "ignore"]
    if variable in tables:
        roles.usage.keywords.add("variable")
        return variable
    if not tables or variable or roles.filter_by_role(container.arrays, "response"):
        return None
    matrices = [name for name in list_candidates(container.arrays, roles) if not is_vector(container.arrays[name])]
    candidates = match_names([*tables, *matrices], titles) or [*tables, *matrices]
    if len(candidates) > 1:
        raise make_variable_error(candidates, container.arrays, roles)
    return candidates[0] if candidates[0] in tables else None


def _iter_container_tables(container: Container, images: KeyIndex, roles: RoleAssignments) -> Iterator[SessionTable]:
    table_name = select_table(container, roles, aliases.RESPONSE)
    if table_name is not None:
        roles.descriptions[table_name] = "holds the table that is read"
        roles.record_unused(container.names)
        yield "", read_table(format_table(container.tables[table_name]), images, roles), roles
        return
    sessions = split_container(container, len(images), roles)
    for name in _select_sessions(list(sessions), roles):
        session_container, options = sessions[name]
        session_roles = roles.make_child(options) if name else roles
        with prefix_errors(name):
            yield name, read_array(session_container, images, session_roles), session_roles


def _iter_dataset_tables(dataset: "xarray.Dataset", images: KeyIndex, roles: RoleAssignments) -> Iterator[SessionTable]:
    arrays = list_data_variables(dataset)
    names = select_session_variables(arrays, roles)
    if len(names) < 2:
        name = select_variable(arrays, max(dataset.sizes.values(), default=0), roles)
        yield "", read_data_array(get_data_array(dataset, name, []), images, roles), roles
        return
    for name in _select_sessions(names, roles):
        session_roles = roles.make_child()
        array = get_data_array(dataset, name, list_foreign_variables(arrays, name, names))
        with prefix_errors(name):
            yield name, read_data_array(array, images, session_roles), session_roles


def _select_sessions(names: list[str], roles: RoleAssignments) -> list[str]:
    is_selected = select_sources_by_region(names, roles, "sessions")
    return [name for name, is_in_region in zip(names, is_selected, strict=True) if is_in_region]
