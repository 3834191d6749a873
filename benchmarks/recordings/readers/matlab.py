"""The variables of a .mat file: arrays, cells, structs and sparse matrices, and with mat-io also MATLAB's objects."""

import importlib.util
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from striate.benchmarks.recordings.columns import format_key
from striate.benchmarks.recordings.limits import MAX_ARRAY_BYTES
from striate.benchmarks.recordings.readers.variables import RaggedArray, UnsupportedVariable, Variable

# The classes of object that could hold responses or names, and the MATLAB statement that makes each readable.
CONVERSIONS = {
    "string": "{name} = cellstr({name});",
    "categorical": "{name} = cellstr({name});",
    "table": "writetable({name}, 'responses.csv', 'WriteRowNames', true)",
    "timetable": "writetimetable({name}, 'responses.csv')",
}
OBJECT_MARKER = 0xDD000000  # the first uint32 of a reference to an object


def iter_matlab_variables(path: Path) -> Iterator[tuple[str, Variable]]:
    """Yield each variable with its name. The fields of a struct have names such as `data/responses`."""
    import h5py

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about objects, which `UnsupportedVariable` reports
        top_level = list(_iter_version_73(path) if h5py.is_hdf5(path) else _iter_version_5(path))
        variables = [item for name, value in top_level for item in _decode_objects(path, name, value).items()]
    yield from variables


def _decode_objects(path: Path, name: str, value: object) -> dict[str, Variable]:
    """Flatten one top-level variable. The objects in it, at any depth, are read with mat-io if that is installed."""
    variables = dict(_flatten_variable(name, value))
    unsupported = [key for key, item in variables.items() if isinstance(item, UnsupportedVariable) and item.fix]
    if not unsupported or not importlib.util.find_spec("matio"):
        return variables
    import matio

    try:
        decoded = dict(_flatten_variable(name, matio.load_from_mat(path, variable_names=[name])[name]))
    except Exception:  # whatever the parser raises for a class that it lacks
        return variables
    return variables | {key: decoded[key] for key in unsupported if key in decoded}


def _describe_object(class_name: str) -> UnsupportedVariable:
    fix = ""
    if class_name in CONVERSIONS:
        statement = CONVERSIONS[class_name]
        fix = f'Convert it in MATLAB with "{statement}", or use Python 3.13 or later, where mat-io reads it.'
    return UnsupportedVariable(
        f"is a MATLAB {class_name}, which cannot be read here",
        fix,
        may_hold_names=class_name in CONVERSIONS,
        may_hold_responses=class_name.startswith(("table", "timetable", "cell", "sparse")),
    )


def _iter_version_5(path: Path) -> Iterator[tuple[str, object]]:
    from scipy.io import matlab

    with path.open("rb") as file:
        streams = matlab.varmats_from_mat(file)
    for name, stream in streams:
        try:
            content = matlab.loadmat(stream, simplify_cells=True)
            if isinstance(content.get(name), np.ndarray) and content[name].ndim == 3:
                content[name] = content[name].reshape(matlab.whosmat(stream)[0][1])
        except Exception:  # whatever the parser raises for a class that it lacks
            yield name, _describe_object("object")
            continue
        for key, value in content.items():
            if isinstance(value, matlab.MatlabOpaque) and "s0" in (value.dtype.names or ()):
                key = format_key(value["s0"].item())  # before SciPy 1.18, an object's name is inside it
            if not key.startswith("__"):
                yield key, value


def _iter_version_73(path: Path) -> Iterator[tuple[str, object]]:
    import h5py
    from pymatreader import read_mat

    with h5py.File(path) as file:
        for name, item in file.items():
            if name.startswith("#"):
                continue
            try:
                value = None if "MATLAB_object_decode" in item.attrs else read_mat(path, variable_names=[name])[name]
                yield name, _restore_structure(value, item)
            except Exception:  # whatever the parser raises for a class that it lacks
                yield name, _describe_object(format_key(item.attrs.get("MATLAB_class", "object")))


def _restore_structure(value: object, item: Any) -> object:
    """Restore what pymatreader loses from the HDF5 `item`: shapes, and the classes of objects."""
    if "MATLAB_object_decode" in item.attrs:
        return _describe_object(format_key(item.attrs["MATLAB_class"]))
    if isinstance(value, dict):
        return {key: _restore_structure(field, item[key]) if key in item else field for key, field in value.items()}
    if isinstance(value, np.ndarray) and value.ndim == 3:
        return value.reshape(item.shape[::-1])
    if isinstance(value, list) and item.dtype == object:  # a flat list, in column-major order
        return _make_object_array(value).reshape(item.shape).T.squeeze()
    return value


def _make_object_array(values: Sequence[object]) -> np.ndarray:
    cells = np.empty(len(values), dtype=object)
    for index, value in enumerate(values):
        cells[index] = value
    return cells


def _flatten_variable(name: str, value: Any) -> Iterator[tuple[str, Variable]]:
    """Yield `value`, or each field of it if it is a struct."""
    fields = _get_struct_fields(value)
    if fields is None:
        yield name, _convert_value(value)
        return
    for key, field in fields.items():
        yield from _flatten_variable(f"{name}/{key}", field)


def _get_struct_fields(value: Any) -> Mapping[str, object] | None:
    """Return the fields of a struct, with a cell for each field of a struct array. Return None for other values."""
    from scipy.io import matlab

    if isinstance(value, Mapping):
        return value
    if isinstance(value, matlab.mat_struct):
        return {key: getattr(value, key) for key in value._fieldnames}
    if isinstance(value, list):
        value = _make_object_array(value)
    if not isinstance(value, np.ndarray) or isinstance(value, matlab.MatlabOpaque) or not value.size:
        return None
    if value.dtype.names:  # as mat-io returns a struct
        return {key: value[key].item() if value.size == 1 else value[key] for key in value.dtype.names}
    if value.dtype != object or not all(isinstance(part, Mapping | matlab.mat_struct) for part in value.flat):
        return None
    elements = [_get_struct_fields(part) or {} for part in value.flat]
    return {
        key: _make_object_array([element.get(key, []) for element in elements]).reshape(value.shape)
        for key in elements[0]
    }


def _convert_value(value: Any) -> Variable:
    from scipy import sparse
    from scipy.io import matlab

    if isinstance(value, UnsupportedVariable | pd.DataFrame):
        return value
    if isinstance(value, matlab.MatlabOpaque):
        class_field = "s2" if "s2" in (value.dtype.names or ()) else "_Class"
        return _describe_object(format_key(value[class_field].item()))
    if value is None:  # as pymatreader returns a string in a cell
        return _describe_object("string")
    if sparse.issparse(value):
        is_too_large = 8 * math.prod(value.shape) > MAX_ARRAY_BYTES
        return _describe_object("sparse matrix of over 16 GiB") if is_too_large else value.toarray()
    array = _make_object_array(value) if isinstance(value, list) else np.asarray(value)
    if array.ndim != 4 or array.shape.count(1) > 1:  # X × Y × 1 × trials keeps its shape, which marks it as a volume
        array = np.squeeze(array)
    if array.dtype == np.uint32 and array.ndim == 1 and array.size and array[0] == OBJECT_MARKER:
        return _describe_object("categorical")  # in a cell, where its class is not known
    if array.dtype.kind == "T":  # NumPy's variable-length strings, from mat-io
        return np.array(array.tolist(), dtype=str)
    return _convert_cell(array) if array.dtype == object else array


def _convert_cell(cells: np.ndarray) -> Variable:
    """Convert a cell of scalars to an array, and a cell of arrays to a `RaggedArray`."""
    mixed = _describe_object("cell of mixed contents")
    readable_types = (np.ndarray, np.generic, list, str, int, float, type(None), UnsupportedVariable)
    if not all(isinstance(part, readable_types) for part in cells.flat):
        return mixed
    parts = []
    for part in cells.flat:
        converted = np.array([]) if isinstance(part, list) and not part else _convert_value(part)
        if not isinstance(converted, np.ndarray):
            return converted if isinstance(converted, UnsupportedVariable) else mixed
        parts.append(converted)
    filled = [part for part in parts if part.size]
    are_scalars = all(part.ndim == 0 for part in filled)
    if filled and all(part.dtype.kind in "buif" for part in filled):
        if are_scalars:
            return np.array([float(part) if part.size else np.nan for part in parts]).reshape(cells.shape)
        return RaggedArray(_make_object_array(parts).reshape(cells.shape))
    is_text = [
        part.dtype.kind == "U" or (part.ndim == 0 and part != part) for part in filled
    ]  # NaN: undefined category
    if not filled or not all(is_text):
        return mixed
    if are_scalars:
        return np.array([str(part) if part.size else "" for part in parts]).reshape(cells.shape)
    return RaggedArray(_make_object_array(parts).reshape(cells.shape), np.dtype(str))
