"""The datasets of an HDF5 file."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from striate.benchmarks.recordings.columns import format_key
from striate.benchmarks.recordings.limits import check_array_size
from striate.benchmarks.recordings.readers.variables import MAX_EAGER_BYTES, LazyArray, UnsupportedVariable, Variable
from striate.model_zoo.utils.errors import wrap_errors

if TYPE_CHECKING:
    import h5py

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
FILL_ATTRIBUTES = ("_FillValue", "missing_value")


def iter_hdf5_variables(path: Path, time_units: dict[str, str]) -> Iterator[tuple[str, Variable]]:
    """Yield each dataset with its path, and add its `units` attribute, if any, to `time_units`."""
    import h5py

    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        for name in names:
            dataset = file[name]
            if not isinstance(dataset, h5py.Dataset) or dataset.shape is None:
                continue
            variable: Variable
            try:
                for attribute in {"unit", "units"} & dataset.attrs.keys():
                    time_units[name] = format_key(np.ravel(dataset.attrs[attribute])[0])
                if dataset.nbytes > MAX_EAGER_BYTES and dataset.dtype.kind in "buif":
                    variable = LazyArray(dataset.shape, dataset.dtype, partial(_load_dataset, path, name))
                else:
                    variable = read_dataset(dataset)
            except (OSError, TypeError, ValueError, KeyError, IndexError) as error:  # a missing filter, or damage
                problem = f"cannot be read ({error})"
                variable = UnsupportedVariable(problem, "", dataset.shape, may_hold_names=True, may_hold_responses=True)
            yield name, variable


def _load_dataset(path: Path, name: str) -> np.ndarray:
    import h5py

    with wrap_errors(f"Cannot read '{name}' in {path}"), h5py.File(path) as file:
        return read_dataset(file[name])


def read_dataset(dataset: "h5py.Dataset") -> np.ndarray:
    """Return the values of `dataset`, with text decoded and with NaN for its declared fill value."""
    import h5py

    check_array_size(dataset.nbytes, f"'{dataset.name}'")
    if h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset.asstr("utf-8")[()], dtype=str)
    if dataset.dtype.kind == "O":
        raise TypeError("it holds references or arrays of varying length")
    values = np.asarray(dataset)
    for attribute in FILL_ATTRIBUTES:
        if attribute in dataset.attrs and values.dtype.kind in "uif":
            fill_values = np.asarray(dataset.attrs[attribute]).astype(values.dtype)
            values = np.where(np.isin(values, fill_values), np.nan, values)
    return values
