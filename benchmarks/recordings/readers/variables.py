"""The kinds of variable that a file of named arrays may hold."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from striate.benchmarks.recordings.columns import Columns
from striate.benchmarks.recordings.limits import check_array_size
from striate.model_zoo.utils.errors import StriateError

MAX_EAGER_BYTES = 32 << 20  # a larger array is read only if it is used
MAX_METADATA_COLUMNS = 20


@dataclass(frozen=True)
class UnsupportedVariable:
    """A variable that cannot be read.

    Attributes:
        problem: Completes the sentence "The variable ...".
        fix: What the user can do about it. `{name}` stands for the variable.
        shape: None if it is unknown.
        may_hold_names: Whether its type is one for text.
        may_hold_responses: Whether its type is one for numeric arrays.
    """

    problem: str
    fix: str = ""
    shape: tuple[int, ...] | None = None
    may_hold_names: bool = False
    may_hold_responses: bool = False


@dataclass(frozen=True)
class LazyArray:
    """A large array that is read only if it is used."""

    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]


@dataclass(frozen=True)
class RaggedArray:
    """A MATLAB cell, or a field of a struct array, whose parts are arrays that may differ in size."""

    cells: np.ndarray  # of objects
    dtype: np.dtype = field(default_factory=lambda: np.dtype(float))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of the cell, followed by that of its largest part."""
        rank = max(np.ndim(part) for part in self.cells.flat)
        part_shapes = [np.shape(part) for part in self.cells.flat if np.ndim(part) == rank]
        return (*self.cells.shape, *np.max(part_shapes, axis=0).tolist())

    def pad(self) -> tuple[np.ndarray, list[int]]:
        """Return a dense array with NaN where a part is short, and the axes along which the parts differ."""
        parts = self._restore_axes()
        part_shapes = np.array([part.shape for part in parts if part.size])
        varying_axes = np.flatnonzero(part_shapes.min(0) != part_shapes.max(0))
        if len(varying_axes) > 1:
            raise StriateError(
                "The arrays in a cell may differ only in their number of repeats; these differ along several axes. "
                "If they are sessions, begin `axes` with 'sessions'."
            )
        check_array_size(8 * math.prod(self.shape), "A padded cell")
        values = np.full((self.cells.size, *part_shapes.max(0)), np.nan)
        for destination, part in zip(values, parts, strict=True):
            if part.size:
                destination[tuple(map(slice, part.shape))] = part
        return values.reshape(self.shape), (self.cells.ndim + varying_axes).tolist()

    def _restore_axes(self) -> list[np.ndarray]:
        """Return the parts with the axes of length 1 that MATLAB's readers squeeze away."""
        parts = [np.asarray(part, dtype=float) for part in self.cells.flat]
        rank = max(part.ndim for part in parts)
        full_shapes = np.array([part.shape for part in parts if part.ndim == rank])
        varies = full_shapes.min(0) != full_shapes.max(0)
        for index, part in enumerate(parts):
            if part.ndim == rank or not part.size:
                continue
            axes = [axis for axis in range(rank) if tuple(np.delete(full_shapes[0], axis)) == part.shape]
            axes = [axis for axis in axes if varies[axis]] or axes
            if len(axes) != 1:
                raise StriateError(
                    f"The arrays in a cell must have the same axes; got {part.shape} and {full_shapes[0].tolist()}."
                )
            parts[index] = np.expand_dims(part, axes[0])
        return parts


Array: TypeAlias = np.ndarray | RaggedArray | LazyArray
Variable: TypeAlias = Array | pd.DataFrame | UnsupportedVariable


def load_array(array: Array) -> np.ndarray:
    """Return `array` as a NumPy array, loading it if it is lazy and padding it if it is ragged."""
    if isinstance(array, RaggedArray):
        return array.pad()[0]
    return array.load() if isinstance(array, LazyArray) else array


def is_numeric_array(array: Array) -> bool:
    """Return whether `array` has a boolean, integer or float dtype."""
    return array.dtype.kind in "buif"


def is_vector(array: Array) -> bool:
    """Return whether `array` has exactly one axis that is longer than 1, as (n,) and (n, 1) do."""
    return isinstance(array, np.ndarray) and array.size == max(array.shape, default=0) > 1


def split_metadata_columns(name: str, array: Array, row_count: int) -> Columns:
    """Return the columns of a narrow matrix with `row_count` rows that could be keys: text, or many integers."""
    if not isinstance(array, np.ndarray) or array.ndim != 2 or row_count not in array.shape:
        return {}
    columns = array.T if len(array) == row_count else array
    if not 1 < len(columns) <= MAX_METADATA_COLUMNS:
        return {}
    keys = {}
    for index, column in enumerate(columns):
        if column.dtype.kind in "US" or (is_numeric_array(column) and (column == np.round(column)).all()):
            keys[f"{name}[{index}]"] = column
    return keys
