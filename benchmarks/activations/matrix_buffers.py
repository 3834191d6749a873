"""Matrices that are written by rows and read by columns: in host memory, on disk or on an accelerator."""

from collections.abc import Iterator
from typing import IO

import torch
from torch import Tensor

FLOAT_BYTES = torch.float32.itemsize
MAX_FLUSH_BYTES = 1 << 28  # of one copy from the device


class MemoryBuffer:
    """A float32 matrix of shape (n_images, n_features) in memory. Its file holds the flushed rows, in row-major order.

    Args:
        row_count: n_images.
        feature_count: n_features.
        chunk_width: The number of columns that are read together.
        file: The backing file.
        filled_row_count: The number of rows that `file` already holds, from an interrupted run.
    """

    def __init__(
        self, row_count: int, feature_count: int, chunk_width: int, file: IO[bytes], filled_row_count: int
    ) -> None:
        self._chunk_width = chunk_width
        self.filled_row_count = filled_row_count
        self._flushed_row_count = filled_row_count
        self._values = torch.empty(row_count, feature_count)
        self._file = file
        file.readinto(self._values[:filled_row_count].numpy().reshape(-1).data)  # type: ignore[attr-defined]

    def append(self, batch: Tensor) -> None:
        """Store the (n_batch_images, n_features) `batch`, which is on the host, as the next rows."""
        self._values[self.filled_row_count : self.filled_row_count + len(batch)] = batch
        self.filled_row_count += len(batch)

    def flush(self) -> None:
        """Write the new rows to the file."""
        new_rows = self._values[self._flushed_row_count : self.filled_row_count]
        self._file.write(new_rows.numpy().reshape(-1).data)
        self._file.flush()
        self._flushed_row_count = self.filled_row_count

    def iter_column_chunks(self) -> Iterator[Tensor]:
        """Yield arrays of shape (n_images, at most `chunk_width`)."""
        return iter(self._values.split(self._chunk_width, dim=1))


class DiskBuffer:
    """The counterpart of `MemoryBuffer` on disk. Each chunk of columns is contiguous, so reading is sequential."""

    def __init__(
        self, row_count: int, feature_count: int, chunk_width: int, file: IO[bytes], filled_row_count: int
    ) -> None:
        """Take the same arguments as `MemoryBuffer`."""
        self._chunk_width = chunk_width
        self.filled_row_count = filled_row_count
        self._row_count = row_count
        self._feature_count = feature_count
        self._file = file

    def append(self, batch: Tensor) -> None:
        """Store the (n_batch_images, n_features) `batch`, which is on the host, as the next rows."""
        for index, chunk in enumerate(batch.split(self._chunk_width, dim=1)):
            chunk_offset = index * self._chunk_width * self._row_count
            row_offset = self.filled_row_count * chunk.shape[1]
            self._file.seek(FLOAT_BYTES * (chunk_offset + row_offset))
            self._file.write(chunk.contiguous().numpy().data)
        self.filled_row_count += len(batch)

    def flush(self) -> None:
        """Write the new rows to the file."""
        self._file.flush()

    def iter_column_chunks(self) -> Iterator[Tensor]:
        """Yield arrays of shape (n_images, at most `chunk_width`)."""
        self._file.seek(0)
        for start in range(0, self._feature_count, self._chunk_width):
            chunk = torch.empty(self._row_count, min(self._chunk_width, self._feature_count - start))
            self._file.readinto(chunk.numpy().data)  # type: ignore[attr-defined]
            yield chunk


class DeviceBuffer:
    """The counterpart of `MemoryBuffer` on an accelerator.

    Args:
        values: The uninitialized (n_images, n_features) matrix on the device.
        chunk_width: The number of columns that are read together.
        host_buffer: It provides the rows of an interrupted run, and receives the flushed ones. The file's layout thus
            does not depend on whether a run has free device memory.
    """

    def __init__(self, values: Tensor, chunk_width: int, host_buffer: MemoryBuffer | DiskBuffer) -> None:
        self._values = values
        self._chunk_width = chunk_width
        self._host_buffer = host_buffer
        self.filled_row_count = host_buffer.filled_row_count
        if self.filled_row_count:
            for chunk, saved_chunk in zip(self.iter_column_chunks(), host_buffer.iter_column_chunks(), strict=True):
                chunk[: self.filled_row_count] = saved_chunk[: self.filled_row_count]

    def append(self, batch: Tensor) -> None:
        """Store the (n_batch_images, n_features) `batch`, which is on the device, as the next rows."""
        self._values[self.filled_row_count : self.filled_row_count + len(batch)] = batch
        self.filled_row_count += len(batch)

    def flush(self) -> None:
        """Write the new rows to the file."""
        new_rows = self._values[self._host_buffer.filled_row_count : self.filled_row_count]
        for rows in new_rows.split(max(1, MAX_FLUSH_BYTES // self._values[0].nbytes)):
            self._host_buffer.append(rows.cpu())
        self._host_buffer.flush()

    def iter_column_chunks(self) -> Iterator[Tensor]:
        """Yield views of shape (n_images, at most `chunk_width`), on the device."""
        return iter(self._values.split(self._chunk_width, dim=1))
