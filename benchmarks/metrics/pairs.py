"""Symmetric matrices stored as arrays of shape (n_pairs,), which hold the upper triangle in row-major order.

A matrix is expanded in bands: matrix[rows, rows.start:] for a slice `rows`. So no square matrix is allocated, and
10,000 stimuli fit in memory.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from striate.benchmarks.metrics.backend import convert_to_tensor

MAX_BAND_ELEMENTS = 2_000_000


class Band(NamedTuple):
    """Consecutive rows of a square matrix, from the column of the first row's diagonal entry on.

    Attributes:
        rows: The indices of the rows.
        pairs: The indices of the entries above the diagonal, in the array of shape (n_pairs,).
        is_upper: Boolean array of shape (n_rows, n_columns), which marks those entries.
    """

    rows: slice
    pairs: slice
    is_upper: Tensor

    def expand(self, pairs: Tensor) -> Tensor:
        """Return this band of `pairs`, an array of shape (n_pairs,), with zeros on and below the diagonal."""
        values = pairs[self.pairs].to(self.is_upper.device)
        return values.new_zeros(self.is_upper.shape).masked_scatter_(self.is_upper, values)


def count_stimuli(pairs: Tensor) -> int:
    """Return n_stimuli for `pairs`, an array of shape (n_pairs,)."""
    return (1 + math.isqrt(1 + 8 * len(pairs))) // 2


def _split_into_bands(stimulus_count: int) -> Iterator[tuple[slice, slice]]:
    """Yield the `rows` and the `pairs` of each `Band`."""
    band_height = max(1, MAX_BAND_ELEMENTS // stimulus_count)
    pair_count = math.comb(stimulus_count, 2)
    for start in range(0, stimulus_count - 1, band_height):
        stop = min(start + band_height, stimulus_count)
        pair_start, pair_stop = (pair_count - math.comb(stimulus_count - row, 2) for row in (start, stop))
        yield slice(start, stop), slice(pair_start, pair_stop)


def iter_bands(stimulus_count: int, device: torch.device) -> Iterator[Band]:
    """Yield the bands that cover a matrix of `stimulus_count` rows, with their masks on `device`."""
    for rows, pairs in _split_into_bands(stimulus_count):
        shape = rows.stop - rows.start, stimulus_count - rows.start
        yield Band(rows, pairs, torch.ones(shape, dtype=torch.bool, device=device).triu_(1))


def extract_upper_triangle(compute_band: Callable[[slice], Tensor], stimulus_count: int, like: Tensor) -> Tensor:
    """Return the upper triangle of a square matrix, as an array of shape (n_pairs,).

    Args:
        compute_band: Returns matrix[rows, rows.start:] for a slice `rows`.
        stimulus_count: The matrix's number of rows.
        like: A tensor with the matrix's dtype and device.
    """
    pairs = like.new_empty(math.comb(stimulus_count, 2))
    for rows, pair_indices in _split_into_bands(stimulus_count):
        # Unlike a boolean index, views need no synchronization with the host.
        upper_rows = [row[index + 1 :] for index, row in enumerate(compute_band(rows))]
        torch.cat(upper_rows, out=pairs[pair_indices])
    return pairs


def select_pairs(pairs: Tensor, stimulus_indices: np.ndarray) -> Tensor:
    """Return the entries of `pairs` whose two stimuli are both selected.

    Args:
        pairs: Array of shape (n_pairs,).
        stimulus_indices: Array of shape (n_selected,), in ascending order.

    Returns:
        Array of shape (n_selected · (n_selected − 1) / 2,).
    """
    indices = convert_to_tensor(stimulus_indices, pairs.device)
    row_offsets = indices * (2 * count_stimuli(pairs) - indices - 3) // 2 - 1  # pair (i, j) is at row_offsets[i] + j

    def compute_index_band(rows: slice) -> Tensor:
        return row_offsets[rows, None] + indices[rows.start :]

    return pairs[extract_upper_triangle(compute_index_band, len(indices), like=row_offsets)]
