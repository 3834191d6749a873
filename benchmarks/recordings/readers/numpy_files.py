"""The arrays in .npy and .npz files."""

import math
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from striate.benchmarks.recordings.limits import check_array_size
from striate.benchmarks.recordings.readers.variables import MAX_EAGER_BYTES, LazyArray, UnsupportedVariable, Variable
from striate.model_zoo.utils.archives import NPY_HEADER_READERS
from striate.model_zoo.utils.errors import wrap_errors

PICKLE_FIX = "Save plain arrays of numbers or text, not Python objects: for text, use {name}.astype(str)."


def iter_numpy_variables(path: Path) -> Iterator[tuple[str, Variable]]:
    """Yield each array with its name. The array of a .npy file is called `array`."""
    if path.suffix.lower() == ".npy":
        yield "array", np.load(path, mmap_mode="r")
        return
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                yield member.removesuffix(".npy"), _read_member(archive, member, path)


def _read_member(archive: zipfile.ZipFile, member: str, path: Path) -> Variable:
    with archive.open(member) as file:
        shape, _, dtype = NPY_HEADER_READERS[np.lib.format.read_magic(file)](file)
    if dtype.hasobject:
        return UnsupportedVariable("is pickled", PICKLE_FIX, shape, may_hold_names=True, may_hold_responses=True)
    byte_count = math.prod(shape) * dtype.itemsize
    if byte_count > MAX_EAGER_BYTES and dtype.kind in "buif":
        return LazyArray(shape, dtype, partial(_load_member, path, member, byte_count))
    check_array_size(byte_count, f"'{member}' in {path}")
    with archive.open(member) as file:
        return np.lib.format.read_array(file)


def _load_member(path: Path, member: str, byte_count: int) -> np.ndarray:
    check_array_size(byte_count, f"'{member}' in {path}")
    with wrap_errors(f"Cannot read '{member}' in {path}"), np.load(path) as arrays:
        return arrays[member]
