"""Inner products between stimuli, which are all that a linear metric needs from a layer."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from striate.benchmarks.metrics.backend import CPU, get_float64_device, run_with_host_fallback
from striate.model_zoo.utils.devices import use_full_precision
from striate.model_zoo.utils.errors import IncompatibleModelError
from striate.model_zoo.utils.progress import track_progress

COLUMNS_PER_CHUNK = 4096
# Up to this many multiplications (about one second) a CPU computes a Gram matrix in float64. Beyond it each chunk's
# product is float32, the precision of the activations themselves, and only the running sum is float64.
MAX_FLOAT64_MULTIPLICATIONS = 5e10
MIN_BLOCK_ROWS = 160
MAX_BLOCK_ROWS = 1024
TARGET_BLOCK_COUNT = 8
# An accelerator gets larger blocks and merged chunks, because a small product does not repay its launch.
DEVICE_BLOCK_ROWS = 2048
MAX_MERGED_ELEMENTS = 1 << 26

Value = TypeVar("Value")


@dataclass
class Kernel:
    """The linear kernel K = X·Xᵀ, where X is a layer's activations minus their column means μ.

    It holds X if there are fewer than half as many varying features as stimuli, and otherwise K, because that form is
    then the faster one. All tensors are float64, on one device.

    Attributes:
        centred_features: X, an array of shape (n_stimuli, n_varying_features), or None if `gram` is set.
        gram: K, an array of shape (n_stimuli, n_stimuli), or None if `centred_features` is set.
        varying_feature_count: The number of features that differ between stimuli.
        row_sums: Array of shape (n_stimuli,). The sum of each stimulus's uncentred features.
        mean_products: Array of shape (n_stimuli,). x·μ + μ·μ / 2 for each row x of X, which undoes the centring.
        feature_count: The number of features, including the constant ones.
        product_dtype: The precision in which `compute_products` multiplies X. `matrix` always uses float64.
    """

    centred_features: Tensor | None
    gram: Tensor | None
    varying_feature_count: int
    row_sums: Tensor
    mean_products: Tensor
    feature_count: int
    product_dtype: torch.dtype = torch.float64
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def memoize(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return `compute()`, cached under `key`, so that other subjects and regions reuse a factorization."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    @property
    def device(self) -> torch.device:
        """The device of all tensors."""
        return self.row_sums.device

    def to(self, device: torch.device) -> "Kernel":
        """Return the kernel on `device`. A copy is cached, and so are its factorizations."""
        if device == self.device:
            return self

        def copy_to_device() -> Kernel:
            tensors = {name: getattr(self, name) for name in ("centred_features", "gram", "row_sums", "mean_products")}
            return replace(self, **{name: tensor.to(device) for name, tensor in tensors.items() if tensor is not None})

        return self.memoize(device, copy_to_device)

    def __len__(self) -> int:
        """Return n_stimuli."""
        return len(self.row_sums)

    def __matmul__(self, vectors: Tensor) -> Tensor:
        """Return K·vectors, for `vectors` of shape (n_stimuli, n_vectors)."""
        if self.centred_features is None:
            return self.matrix() @ vectors
        return self.centred_features @ (self.centred_features.T @ vectors)

    def matrix(self) -> Tensor:
        """Return K, an array of shape (n_stimuli, n_stimuli)."""
        if self.gram is None:
            assert self.centred_features is not None
            return self.centred_features @ self.centred_features.T
        return self.gram

    def compute_products(self, rows: slice) -> Tensor:
        """Return K[rows, rows.start:], an array of shape (n_rows, n_stimuli − rows.start)."""
        if self.gram is None:
            return (self._product_features[rows] @ self._product_features[rows.start :].T).double()
        return self.gram[rows, rows.start :]

    @cached_property
    def _product_features(self) -> Tensor:
        assert self.centred_features is not None
        return self.centred_features.to(self.product_dtype)

    def compute_correlations(self, rows: slice) -> Tensor:
        """Return Pearson's r over the uncentred features, for the same pairs of stimuli as `compute_products`."""
        columns = slice(rows.start, None)
        # (x + μ)·(y + μ) = x·y + (x·μ + μ·μ/2) + (y·μ + μ·μ/2), and the last two terms are `mean_products`.
        products = self.compute_products(rows) + self.mean_products[columns]
        products.add_(self.mean_products[rows, None])
        products.addr_(self.row_sums[rows], self.row_sums[columns], alpha=-1 / self.feature_count)
        products.mul_(self._inverse_row_norms[columns])
        return products.mul_(self._inverse_row_norms[rows, None])

    @cached_property
    def _inverse_row_norms(self) -> Tensor:
        """1 / norm of each stimulus's features after subtracting their own mean, of shape (n_stimuli,)."""
        diagonal = self.matrix().diagonal() if self.centred_features is None else self.centred_features.square().sum(1)
        return (diagonal + 2 * self.mean_products - self.row_sums.square() / self.feature_count).rsqrt()

    def centre_units(self) -> "Kernel":
        """Return the kernel of the same features with μ = 0. This changes only `compute_correlations`."""
        return replace(self, row_sums=self.row_sums - self.row_sums.mean(), mean_products=0 * self.mean_products)

    def subset(self, rows: np.ndarray) -> "Kernel":
        """Return the kernel of the stimuli at the indices `rows`. It keeps μ, on which no metric depends."""
        if np.array_equal(rows, np.arange(len(self))):
            return self
        return run_with_host_fallback(lambda device: self.to(device)._select_rows(rows), self.device)

    def _select_rows(self, rows: np.ndarray) -> "Kernel":
        indices = torch.tensor(rows, device=self.device)
        kernel = Kernel(
            None if self.centred_features is None else self.centred_features[indices],
            None if self.gram is None else self.gram[indices[:, None], indices],
            self.varying_feature_count,
            self.row_sums[indices],
            self.mean_products[indices],
            self.feature_count,
            self.product_dtype,
        )
        return _convert_to_faster_form(kernel)


def _convert_to_faster_form(kernel: Kernel) -> Kernel:
    """Replace the features of `kernel` by their Gram matrix, unless they number under half of the stimuli."""
    if kernel.centred_features is None or 2 * kernel.varying_feature_count < len(kernel):
        return kernel
    # Float64 at any size: K is singular here, and float32's rounding would be comparable to a small ridge penalty.
    gram = kernel.row_sums.new_zeros(len(kernel), len(kernel))
    _add_lower_blocks(gram, kernel.centred_features)
    _fill_upper_blocks(gram)
    return Kernel(None, gram, kernel.varying_feature_count, kernel.row_sums, kernel.mean_products, kernel.feature_count)


def compute_kernel(features: Tensor, dtype: torch.dtype | None = None) -> Kernel:
    """Return the kernel of `features`, an array of shape (n_stimuli, n_features), on their device.

    See `accumulate_kernel` for `dtype`.
    """
    stimulus_count, feature_count = features.shape
    chunks = features.split(COLUMNS_PER_CHUNK, dim=1)
    return run_with_host_fallback(
        partial(accumulate_kernel, chunks, stimulus_count, feature_count, dtype), features.device
    )


@use_full_precision()
def accumulate_kernel(
    chunks: Iterable[Tensor],
    stimulus_count: int,
    feature_count: int,
    dtype: torch.dtype | None = None,
    device: torch.device = CPU,
) -> Kernel:
    """Return the kernel of a feature matrix that is read in chunks of columns.

    Args:
        chunks: Arrays of shape (n_stimuli, `COLUMNS_PER_CHUNK`), on any device. The last may be narrower.
        stimulus_count: n_stimuli.
        feature_count: The total number of columns.
        dtype: The precision of the products. By default float64, except that the CPU and MPS use float32 beyond
            `MAX_FLOAT64_MULTIPLICATIONS`.
        device: The device of the products and of the result. MPS has no float64, so it computes only float32
            products, and the CPU holds their sum.

    Raises:
        IncompatibleModelError: If a feature is not finite, or if no feature varies.
    """
    kernel_device = get_float64_device(device)
    is_accelerated = kernel_device.type != "cpu"
    if dtype is None:
        is_small = stimulus_count**2 * feature_count <= MAX_FLOAT64_MULTIPLICATIONS
        dtype = torch.float64 if is_small or is_accelerated else torch.float32
    if dtype == torch.float64:
        device = kernel_device
    row_sums = torch.zeros(stimulus_count, dtype=torch.float64, device=kernel_device)
    mean_products = torch.zeros_like(row_sums)
    gram: Tensor | None = None
    pending_chunks: list[Tensor] = []  # kept until there are as many varying features as stimuli
    varying_count = 0
    chunk_starts = track_progress(range(0, feature_count, COLUMNS_PER_CHUNK), "Gram matrix")
    device_chunks = (chunk.to(device) for _, chunk in zip(chunk_starts, chunks, strict=True))
    for chunk in _merge_chunks(device_chunks, stimulus_count) if is_accelerated else device_chunks:
        centred, means, is_varying = _centre_chunk(chunk, dtype)
        sums = (centred @ torch.stack([torch.ones_like(means), means], dim=1)).to(kernel_device)  # (n_stimuli, 2)
        means = means.to(kernel_device).double()
        row_sums += sums[:, 0].double() + means.sum()
        mean_products += sums[:, 1].double() + means.square().sum() / 2
        if not is_varying.all():
            centred = centred[:, is_varying]
        varying_count += centred.shape[1]
        pending_chunks.append(centred)
        if varying_count >= stimulus_count:
            if gram is None:
                gram = row_sums.new_zeros(stimulus_count, stimulus_count)
            while pending_chunks:
                _add_lower_blocks(gram, pending_chunks.pop())
    if not varying_count:
        raise IncompatibleModelError(
            "its activations are the same for every stimulus. Choose another `layer`, or check the stimulus size"
        )
    if gram is None:
        features = torch.cat(pending_chunks, dim=1).to(kernel_device).double()
        kernel = Kernel(features, None, varying_count, row_sums, mean_products, feature_count, dtype)
        return _convert_to_faster_form(kernel)
    _fill_upper_blocks(gram)
    return Kernel(None, gram, varying_count, row_sums, mean_products, feature_count)


def _merge_chunks(chunks: Iterator[Tensor], stimulus_count: int) -> Iterator[Tensor]:
    """Concatenate consecutive `chunks` of columns, up to `MAX_MERGED_ELEMENTS`."""
    chunk_count = max(1, MAX_MERGED_ELEMENTS // (stimulus_count * COLUMNS_PER_CHUNK))
    while group := list(itertools.islice(chunks, chunk_count)):
        yield torch.cat(group, dim=1)


def _centre_chunk(chunk: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """Subtract the column means from a copy of `chunk`, an array of shape (n_stimuli, n_columns).

    Returns:
        The centred copy, the means of shape (n_columns,), and a mask of shape (n_columns,) of the columns that vary.
    """
    centred = chunk.to(dtype, copy=True)
    first_row = centred[0].clone()
    centred -= first_row  # makes a constant feature exactly zero, which subtracting a rounded mean would not
    offsets = centred.mean(0)
    if not offsets.isfinite().all():
        raise IncompatibleModelError(
            "its activations are not all finite (NaN or infinity). Check the weights and preprocessing"
        )
    centred -= offsets
    is_varying = offsets != 0
    if not is_varying.all():
        is_varying[~is_varying] = centred[:, ~is_varying].any(0)
    return centred, first_row + offsets, is_varying


def _split_into_blocks(gram: Tensor) -> list[slice]:
    block_size = DEVICE_BLOCK_ROWS
    if gram.device.type == "cpu":
        block_size = min(MAX_BLOCK_ROWS, max(MIN_BLOCK_ROWS, math.ceil(len(gram) / TARGET_BLOCK_COUNT)))
    return [slice(start, start + block_size) for start in range(0, len(gram), block_size)]


def _add_lower_blocks(gram: Tensor, features: Tensor) -> None:
    """Add features·featuresᵀ to the blocks on and below the diagonal of `gram`, which is about half of the work.

    Args:
        gram: Array of shape (n_stimuli, n_stimuli), modified in place.
        features: Array of shape (n_stimuli, n_columns).
    """
    if not features.shape[1]:
        return
    blocks = _split_into_blocks(gram)
    feature_blocks = [features[rows] for rows in blocks]
    # oneDNN uses AVX-512 on every processor that has it, whereas the default BLAS does so only on Intel's.
    if features.dtype == torch.float32 and features.device == CPU and torch.backends.mkldnn.is_available():
        feature_blocks = [block.to_mkldnn() for block in feature_blocks]
    for row_index, rows in enumerate(blocks):
        for column_index, columns in enumerate(blocks[: row_index + 1]):
            product = functional.linear(feature_blocks[row_index], feature_blocks[column_index])
            gram[rows, columns].add_(product.to_dense().to(gram.device))


def _fill_upper_blocks(gram: Tensor) -> None:
    """Make `gram` symmetric in place, by copying the blocks below its diagonal."""
    blocks = _split_into_blocks(gram)
    for index, rows in enumerate(blocks):
        for columns in blocks[:index]:
            gram[columns, rows] = gram[rows, columns].T
