"""Files of named arrays: NumPy, MATLAB and HDF5. Nothing is unpickled."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.column_aliases import match_names, normalize_name
from striate.benchmarks.recordings.columns import Columns
from striate.benchmarks.recordings.readers.hdf5 import HDF5_SUFFIXES, iter_hdf5_variables
from striate.benchmarks.recordings.readers.matlab import iter_matlab_variables
from striate.benchmarks.recordings.readers.numpy_files import iter_numpy_variables
from striate.benchmarks.recordings.readers.variables import Array, UnsupportedVariable, Variable, is_vector
from striate.benchmarks.recordings.roles import RoleAssignments
from striate.model_zoo.utils.errors import wrap_errors

CONTAINER_SUFFIXES = (".npy", ".npz", ".mat", *HDF5_SUFFIXES)
REMARK_TITLES = (
    "note",
    "comment",
    "description",
    "info",
    "readme",
    "author",
    "experimenter",
    "version",
    "title",
    "date",
)
NEEDED_TITLES = frozenset((*aliases.RESPONSE, *aliases.RDM, *aliases.REGION, *aliases.TIME))


@dataclass
class Container:
    """The variables of one file. Those in nested structs and groups have names such as `session/responses`."""

    arrays: dict[str, Array] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    unsupported: dict[str, UnsupportedVariable] = field(default_factory=dict)
    time_units: dict[str, str] = field(default_factory=dict)  # the `units` attributes

    @classmethod
    def from_variables(cls, variables: Iterable[tuple[str, Variable]]) -> "Container":
        """Sort named variables into arrays, tables and unsupported variables."""
        container = cls()
        for name, value in variables:
            if isinstance(value, np.ndarray) and value.dtype.names:  # a record array
                value = _convert_records(value)
            if isinstance(value, UnsupportedVariable):
                container.unsupported[name] = value
            elif isinstance(value, pd.DataFrame):
                container.tables[name] = value
            else:
                container.arrays[name] = value
        return container

    @property
    def names(self) -> list[str]:
        """The names of all variables, including unsupported ones."""
        return [*self.arrays, *self.tables, *self.unsupported]

    def drop(self, names: Collection[str]) -> "Container":
        """Return the container without the variables in `names`."""
        variables: dict[str, Variable] = {**self.arrays, **self.tables, **self.unsupported}
        container = Container.from_variables(item for item in variables.items() if item[0] not in names)
        container.time_units = self.time_units
        return container

    def get_vectors(self) -> Columns:
        """Return each one-dimensional variable, and each column of each table."""
        vectors = {
            name: np.ravel(array)
            for name, array in self.arrays.items()
            if isinstance(array, np.ndarray) and is_vector(array)
        }
        for table_name, table in self.tables.items():
            if not isinstance(table.index, pd.RangeIndex):
                vectors[f"{table_name}/row names"] = table.index.to_numpy()
            vectors |= {f"{table_name}/{name}": column.to_numpy() for name, column in table.items()}
        return vectors


def read_container(path: Path) -> Container:
    """Read every variable of a file. One that cannot be read does not affect the others."""
    suffix = path.suffix.lower()
    with wrap_errors(f"Cannot read {path}", "It must hold plain arrays of numbers or text, not Python objects."):
        if suffix in (".npy", ".npz"):
            return Container.from_variables(iter_numpy_variables(path))
        if suffix == ".mat":
            return Container.from_variables(iter_matlab_variables(path))
        time_units: dict[str, str] = {}
        container = Container.from_variables(iter_hdf5_variables(path, time_units))
        container.time_units = time_units
        return container


def check_unsupported(
    unsupported: Mapping[str, UnsupportedVariable],
    readable_names: Collection[str],
    row_count: int,
    are_rows_named: bool,
    roles: RoleAssignments,
) -> None:
    """Refuse an unreadable variable, unless it can be neither the responses nor a label that they depend on."""
    variable = roles.options.variable
    are_responses_known = variable in readable_names or bool(match_names(readable_names, aliases.RESPONSE))
    for name, value in unsupported.items():
        role, title = roles.get_user_role(name), normalize_name(name)
        fits_rows = value.shape is None or row_count in value.shape
        is_vector_of_rows = value.shape is None or (fits_rows and np.prod(value.shape) == row_count)
        may_hold_names = (
            value.may_hold_names and is_vector_of_rows and not are_rows_named and title not in REMARK_TITLES
        )
        may_hold_responses = value.may_hold_responses and fits_rows and not are_responses_known
        is_named = role is not None or name == variable or title in NEEDED_TITLES
        if title in aliases.RESPONSE and are_responses_known:  # such as `raw/data`
            is_named = role is not None or name == variable
        if role != "ignore" and (is_named or may_hold_names or may_hold_responses or not readable_names):
            fix = value.fix.replace("{name}", name.replace("/", "."))
            problem = f"The variable '{name}' {value.problem}, and the score may depend on it. {fix}".strip()
            raise roles.make_role_error(name, problem, ["ignore"])


def _convert_records(records: np.ndarray) -> pd.DataFrame:
    """Return the scalar fields of a record array as a table."""
    names = [name for name in records.dtype.names or () if records[name].shape == records.shape]
    return pd.DataFrame({name: _decode_text(records[name]).ravel() for name in names})


def _decode_text(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "SO":
        return values
    return np.array([value.decode() if isinstance(value, bytes) else value for value in values.flat], dtype=object)
