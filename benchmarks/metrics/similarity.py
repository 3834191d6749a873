"""RDM and CKA: metrics that compare two matrices of shape (n_stimuli, n_stimuli) without fitting.

Both are the cosine between two arrays of shape (n_pairs,), which hold a matrix's upper triangle. See `pairs`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from striate.benchmarks.metrics.backend import MAX_CHUNK_ELEMENTS, sort_values
from striate.benchmarks.metrics.kernel import Kernel
from striate.benchmarks.metrics.pairs import count_stimuli, extract_upper_triangle, iter_bands
from striate.model_zoo.utils.errors import IncompatibleModelError


class SimilaritySteps(NamedTuple):
    """The steps from a kernel to the vector whose cosine with another is the similarity.

    Attributes:
        compute_pairs: Maps a kernel to a tensor of shape (n_pairs,), on the kernel's device.
        transform_pairs: Maps that tensor to the vector, of the same shape. Applied to a subset of its own result, it
            must give the same as for that subset of the original pairs.
        is_correlation: Whether the vectors are centred again in each bootstrap draw of the stimuli.
    """

    compute_pairs: Callable[[Kernel], Tensor]
    transform_pairs: Callable[[Tensor], Tensor]
    is_correlation: bool


def compute_dissimilarities(kernel: Kernel) -> Tensor:
    """Return 1 − Pearson's r between stimuli, as an array of shape (n_pairs,)."""
    correlations = extract_upper_triangle(kernel.compute_correlations, len(kernel), like=kernel.row_sums)
    if kernel.feature_count < 2 or not correlations.sum().isfinite():
        raise IncompatibleModelError(
            "its features are all equal for some stimulus, so the correlation distance is undefined. Use `metric=cka`"
        )
    return correlations.neg_().add_(1)


def compute_inner_products(kernel: Kernel) -> Tensor:
    """Return the inner products between different stimuli, as an array of shape (n_pairs,)."""
    return extract_upper_triangle(kernel.compute_products, len(kernel), like=kernel.row_sums)


def compute_centred_ranks(values: Tensor) -> Tensor:
    """Return the float32 ranks of `values`, an array of shape (n_pairs,), minus their mean.

    Tied values share the mean of their ranks, as in Spearman's correlation.
    """
    sorted_keys, order = sort_values(values)
    mean_rank = (len(values) - 1) / 2
    ranks = values.new_empty(len(values), dtype=torch.float32)
    for start in range(0, len(values), MAX_CHUNK_ELEMENTS):
        indices = order[start : start + MAX_CHUNK_ELEMENTS]
        chunk_ranks = torch.arange(start, start + len(indices), dtype=torch.float64, device=values.device)
        ranks.scatter_(0, indices, chunk_ranks.sub_(mean_rank).float())
    equals_previous = torch.zeros_like(sorted_keys, dtype=torch.bool)
    equals_previous[1:] = sorted_keys[1:] == sorted_keys[:-1]
    tied_ranks = (equals_previous | equals_previous.roll(-1)).nonzero().flatten()
    if len(tied_ranks):
        tied_keys = sorted_keys[tied_ranks]
        _, run_indices, run_lengths = tied_keys.unique_consecutive(return_inverse=True, return_counts=True)
        last_ranks = tied_ranks[run_lengths.cumsum(0) - 1]
        run_ranks = last_ranks - (run_lengths.double() - 1) / 2 - mean_rank
        ranks[order[tied_ranks]] = run_ranks.float()[run_indices]
    return ranks


def apply_u_centring(products: Tensor) -> Tensor:
    """Return a U-centred copy of a Gram matrix's upper triangle `products`, an array of shape (n_pairs,).

    The inner product of two U-centred matrices is proportional to the unbiased HSIC (Székely & Rizzo 2014).
    """
    stimulus_count = count_stimuli(products)
    row_sums = products.new_zeros(stimulus_count, dtype=torch.float64)  # of the symmetric matrix, without its diagonal
    for band in iter_bands(stimulus_count, products.device):
        values = band.expand(products)
        row_sums[band.rows] += values.sum(1)
        row_sums[band.rows.start :] += values.sum(0)
    offsets = (row_sums - row_sums.sum() / (2 * (stimulus_count - 1))) / (stimulus_count - 2)

    def compute_correction(rows: slice) -> Tensor:
        return -offsets[rows, None] - offsets[rows.start :]

    return extract_upper_triangle(compute_correction, stimulus_count, like=offsets).add_(products)


def compute_cosine(first: Tensor, second: Tensor) -> float:
    """Return the cosine between two arrays of shape (n_pairs,), accumulated in float64.

    It is 0 if either array is zero, and NaN if either contains NaN.
    """
    sums = first.new_zeros(3, dtype=torch.float64)
    for first_chunk, second_chunk in zip(
        first.split(MAX_CHUNK_ELEMENTS), second.split(MAX_CHUNK_ELEMENTS), strict=True
    ):
        x = first_chunk.double()
        y = second_chunk.double()
        sums += torch.stack([x @ y, x @ x, y @ y])
    xy, xx, yy = sums.tolist()
    norm_product = math.sqrt(xx * yy)
    return xy / norm_product if norm_product else 0.0


RDM_STEPS = SimilaritySteps(compute_dissimilarities, compute_centred_ranks, is_correlation=True)
CKA_STEPS = SimilaritySteps(compute_inner_products, apply_u_centring, is_correlation=False)
