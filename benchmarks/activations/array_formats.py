"""Writers that fill a .nc, .h5 or .npy file with float32 arrays, one batch of rows at a time."""

import contextlib
import io
import math
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from striate.model_zoo.utils.errors import StriateError

WriteRows = Callable[[str, slice, Tensor], None]  # takes an array's name, a range of its rows and their values
WriteArray = Callable[[str, slice, np.ndarray], None]


@dataclass(frozen=True)
class ArraySpec:
    """The structure and metadata of an activation file.

    Attributes:
        shapes: Each array's shape by its name, with the images first.
        dimensions: Each array's dimension names, starting with "image".
        image_names: The name of each row.
        attributes: The file's metadata.
    """

    shapes: dict[str, tuple[int, ...]]
    dimensions: dict[str, tuple[str, ...]]
    image_names: Sequence[str]
    attributes: dict[str, str]

    @property
    def byte_count(self) -> int:
        """The total size of the arrays."""
        return sum(math.prod(shape) for shape in self.shapes.values()) * torch.float32.itemsize


@contextlib.contextmanager
def open_writer(path: Path, spec: ArraySpec, destination: Path) -> Iterator[WriteRows]:
    """Create the file `path` in the format of its suffix, and yield the function that fills it.

    A failure to write raises a `StriateError` that names `destination`, the path that the user knows.
    """
    free_bytes = shutil.disk_usage(path.parent).free
    if spec.byte_count > free_bytes:
        raise StriateError(
            f"Cannot write {destination}: the activations take {spec.byte_count / 1e6:,.1f} MB, and its disk has "
            f"{free_bytes / 1e6:,.1f} MB free. Free some space, save to another disk, or use `pool=mean`."
        )
    with contextlib.ExitStack() as stack:
        stack.push(partial(_release_space, path))
        with _report_write_errors(destination):
            write_array = stack.enter_context(WRITERS_BY_SUFFIX[path.suffix.lower()](path, spec))

        def write_rows(name: str, rows: slice, activations: Tensor) -> None:
            values = activations.to("cpu", torch.float32).contiguous().numpy()
            with _report_write_errors(destination):
                write_array(name, rows, values)

        yield write_rows
        with _report_write_errors(destination):
            stack.close()


@contextlib.contextmanager
def _report_write_errors(destination: Path) -> Iterator[None]:
    """Convert a write failure into a `StriateError` that names `destination`."""
    try:
        yield
    except (OSError, RuntimeError) as error:  # NetCDF raises the latter, and does not say why
        reason = getattr(error, "strerror", None) or f"{error}, probably because the disk is full"
        message = f"Cannot write {destination}: {reason}. Free some space, or save to another disk."
        raise StriateError(message) from error


def _release_space(path: Path, error_type: type[BaseException] | None, *_: object) -> None:
    """Empty a failed file: NetCDF keeps one open if it cannot close it, so deleting it would free no space."""
    if error_type is not None:
        with contextlib.suppress(OSError):
            os.truncate(path, 0)


@contextlib.contextmanager
def _close_on_exit(file: Any) -> Iterator[Any]:
    """Close `file` on exit. A failure to do so does not replace an earlier error."""
    try:
        yield file
    except BaseException:
        with contextlib.suppress(OSError, RuntimeError):
            file.close()
        raise
    file.close()


class _DeferredErrorFile(io.FileIO):
    """A file that defers its first write error, and buffers all later writes in memory.

    HDF5 crashes the process if a write fails while it closes a file, so it must never see a failure.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.error: OSError | None = None
        self._unwritten_chunks: list[tuple[int, bytes]] = []  # each with its offset

    @override
    def write(self, data: Any) -> int:
        remaining = memoryview(data).cast("B")
        byte_count = len(remaining)
        with self._defer_error():
            while remaining and self.error is None:
                remaining = remaining[super().write(remaining) :]
        if remaining:
            self._unwritten_chunks.append((self.tell(), bytes(remaining)))
        return byte_count

    @override
    def readinto(self, buffer: Any) -> int:
        destination = memoryview(buffer).cast("B")
        start = self.tell()
        read_count = super().readinto(destination) or 0
        # HDF5 reads beyond the end of the file and expects zeros, where h5py would leave the buffer uninitialized.
        destination[read_count:] = bytes(len(destination) - read_count)
        for offset, chunk in self._unwritten_chunks:
            first = max(start, offset)
            last = min(start + len(destination), offset + len(chunk))
            if first < last:
                destination[first - start : last - start] = chunk[first - offset : last - offset]
        return len(destination)

    @override
    def truncate(self, size: int | None = None) -> int:
        with self._defer_error():
            return super().truncate(size)
        return 0

    @contextlib.contextmanager
    def _defer_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = self.error or error

    def raise_deferred_error(self) -> None:
        if self.error is not None:
            raise self.error


@contextlib.contextmanager
def _open_hdf5_writer(path: Path, spec: ArraySpec) -> Iterator[WriteArray]:
    import h5py

    def write_array(name: str, rows: slice, values: np.ndarray) -> None:
        datasets[name][rows] = values
        raw_file.raise_deferred_error()

    with _DeferredErrorFile(path) as raw_file, _close_on_exit(h5py.File(raw_file, "w")) as file:
        file.attrs.update(spec.attributes)
        file.create_dataset("image", data=list(spec.image_names), dtype=h5py.string_dtype())
        datasets = {name: file.create_dataset(name, shape, "f4") for name, shape in spec.shapes.items()}
        for name, dataset in datasets.items():
            for axis, dimension in zip(dataset.dims, spec.dimensions[name], strict=True):
                axis.label = dimension
        yield write_array
    raw_file.raise_deferred_error()


@contextlib.contextmanager
def _open_netcdf_writer(path: Path, spec: ArraySpec) -> Iterator[WriteArray]:
    import netCDF4

    def write_array(name: str, rows: slice, values: np.ndarray) -> None:
        variables[name][rows] = values

    with _close_on_exit(netCDF4.Dataset(path, "w")) as file:
        file.setncatts(spec.attributes)
        file.createDimension("image", len(spec.image_names))
        file.createVariable("image", str, ("image",))[:] = np.array(spec.image_names, dtype=object)
        variables = {}
        for name, shape in spec.shapes.items():
            dimensions = spec.dimensions[name]
            for dimension, length in zip(dimensions[1:], shape[1:], strict=True):
                file.createDimension(dimension, length)
            variables[name] = file.createVariable(name, "f4", dimensions, fill_value=False)
        yield write_array


@contextlib.contextmanager
def _open_npy_writer(path: Path, spec: ArraySpec) -> Iterator[WriteArray]:
    def write_array(_name: str, _rows: slice, values: np.ndarray) -> None:
        file.write(values.data)  # the rows arrive in order

    (shape,) = spec.shapes.values()
    with _close_on_exit(path.open("wb")) as file:
        header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        yield write_array


WRITERS_BY_SUFFIX = {".nc": _open_netcdf_writer, ".h5": _open_hdf5_writer, ".npy": _open_npy_writer}
