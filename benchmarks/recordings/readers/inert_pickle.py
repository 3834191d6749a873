"""Plain data and NumPy arrays from a pickle, without importing or calling anything that the file names."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np


class PickledObject:
    """The record of a call that a pickle asks for. The call is not made.

    Attributes:
        qualified_name: The module and the name of the class or function.
        arguments: Those of the call.
        state: What the pickle would have passed to the result's `__setstate__`.
    """

    qualified_name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        """Record `state`."""
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    """An unpickler for which every class and function is a new subclass of `PickledObject`."""

    def find_class(self, module_name: str, name: str) -> type[PickledObject]:
        """Return the stand-in for `name` in `module_name`."""
        return type("PickledObject", (PickledObject,), {"qualified_name": f"{module_name}.{name}"})


def read_pickle(path: Path) -> Any:
    """Return a pickle's content, with a `PickledObject` for each value that is not of a built-in type."""
    with path.open("rb") as file:
        return _InertUnpickler(file).load()


def decode_arrays(value: Any) -> Any:
    """Return `value` with each pickled NumPy array or scalar in it rebuilt from its bytes.

    Raises:
        ValueError: If it holds any other object.
    """
    if isinstance(value, list | tuple):
        return [decode_arrays(item) for item in value]
    if not isinstance(value, PickledObject):
        return value
    package, *_, function = value.qualified_name.split(".")
    if (package, function) == ("numpy", "scalar"):
        dtype, data = value.arguments
        return np.frombuffer(data, _decode_dtype(dtype))[0] if data else ""
    if (package, function) == ("numpy", "_frombuffer"):
        data, dtype, shape, order, *axis_order = value.arguments
        if order == "K":  # a transposed array, with its shape in memory
            return np.frombuffer(data, _decode_dtype(dtype)).reshape(shape).transpose(*axis_order)
    elif (package, function) == ("numpy", "_reconstruct"):
        _, shape, dtype, is_fortran_order, data = value.state
        order = "F" if is_fortran_order else "C"
        if isinstance(data, list):  # an array of Python objects, which are always listed in C order
            return np.array(decode_arrays(data), dtype=object).reshape(shape)
    else:
        raise ValueError(f"it holds a {value.qualified_name}")
    return np.frombuffer(data, _decode_dtype(dtype)).reshape(shape, order=order)


def _decode_dtype(record: PickledObject) -> np.dtype:
    """Return a dtype from its type code and byte order alone. `np.frombuffer` refuses one that holds pointers."""
    return np.dtype(str(record.arguments[0])).newbyteorder(record.state[1])
