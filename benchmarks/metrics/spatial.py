"""The spatial readout: ridge regression on a layer's channels, pooled under Gaussian masks.

Each unit is fitted under every mask, at the penalty of lowest generalized cross-validation (GCV) error. Its prediction
is a weighted mean over its best masks. Only the training stimuli enter any of these choices.

n_masks counts the masks, n_channels the layer's values at one position, and n_selected the masks that a unit keeps.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from striate.benchmarks.metrics.backend import CPU, convert_to_tensor
from striate.benchmarks.metrics.splits import Split
from striate.model_zoo.sources.encoding.readouts import MaskWeights
from striate.model_zoo.utils.errors import IncompatibleModelError
from striate.model_zoo.utils.progress import track_progress

# These constants were selected on Cowley2023public.V4-pls alone.
# For each scale, the masks' standard deviation as a fraction of the map's side, and their number along that side.
MASK_SCALES = ((0.06, 9), (0.12, 7), (0.24, 4), (0.48, 1))
MASK_COUNT = sum(count**2 for _, count in MASK_SCALES)
SELECTED_MASK_COUNT = 20
SHARE_DECAY = (
    8  # a mask's share falls by a factor of e for each 1/8 of the best mask's explained variance that it loses
)
MIN_EXPLAINED_VARIANCE = 0.05  # the scale of that decay for a unit that no mask explains
RELATIVE_ALPHAS = torch.logspace(-2, 3, 21)  # in units of n_train times the mean variance of the scaled channels
MIN_RELATIVE_STD = 1e-3  # added to each channel's standard deviation, in units of that of all channels

UNITS_PER_CHUNK = 1024


@dataclass(frozen=True)
class PooledMaps:
    """A layer's channels under each mask. They are read one mask at a time, so they need not fit in memory.

    Attributes:
        iter_masks: Yields an array of shape (n_recorded_stimuli, n_channels) for each mask, on any device.
        channel_count: n_channels.
        rows: The indices of the selected stimuli among the recorded ones, (n_stimuli,).
        device: The device to which each mask's channels are copied.
    """

    iter_masks: Callable[[], Iterator[Tensor]]
    channel_count: int
    rows: np.ndarray
    device: torch.device = CPU

    def __iter__(self) -> Iterator[Tensor]:
        """Yield a new array of shape (n_stimuli, n_channels) for each mask."""
        rows = convert_to_tensor(self.rows, self.device)
        return (channels.to(self.device).index_select(0, rows) for channels in self.iter_masks())

    def to(self, device: torch.device) -> "PooledMaps":
        """Return the maps that are read on `device`."""
        return replace(self, device=device)

    def subset(self, rows: np.ndarray) -> "PooledMaps":
        """Return the maps of the stimuli at the indices `rows`."""
        return replace(self, rows=self.rows[rows])


class SpatialFit(NamedTuple):
    """The spatial readout of one training set.

    Attributes:
        weights: The map from the pooled channels to the responses.
        shares: Array of shape (n_masks, n_units). Each mask's share of each unit's prediction; they sum to 1.
        explained_variance: Array of shape (n_units,). 1 − GCV error / variance, averaged over the masks by share.
    """

    weights: MaskWeights
    shares: Tensor
    explained_variance: Tensor


def build_masks(row_count: int, column_count: int) -> Tensor:
    """Return the Gaussian masks of a grid, as an array of shape (n_masks, n_rows, n_columns). Each sums to 1."""
    masks = []
    for std, centre_count in MASK_SCALES:
        centres = _compute_cell_centres(centre_count)[:, None]
        row_profiles = torch.softmax(-(((_compute_cell_centres(row_count) - centres) / std) ** 2) / 2, dim=1)
        column_profiles = torch.softmax(-(((_compute_cell_centres(column_count) - centres) / std) ** 2) / 2, dim=1)
        masks.append(torch.einsum("iy,jx->ijyx", row_profiles, column_profiles).flatten(0, 1))
    all_masks = torch.cat(masks)
    # Subnormal numbers would slow down every product with the masks.
    return all_masks.masked_fill_(all_masks < torch.finfo(torch.float32).eps ** 2, 0)


def _compute_cell_centres(cell_count: int) -> Tensor:
    return (torch.arange(cell_count) + 0.5) / cell_count


def cross_validate_spatial(
    maps: PooledMaps, responses: Tensor, splits: Sequence[Split], fitted_mask: Tensor
) -> tuple[list[Tensor], list[float]]:
    """Fit each split's training stimuli, and predict its test stimuli.

    Args:
        maps: The layer's pooled channels.
        responses: Array of shape (n_stimuli, n_units).
        splits: The training and test indices of each split.
        fitted_mask: Boolean array of shape (n_splits, n_units). The units that enter each split's training score.

    Returns:
        For each split, the predictions of shape (n_test, n_units), and the median `explained_variance`.
    """
    predictions = []
    training_scores = []
    for split, unit_mask in zip(track_progress(splits, "Spatial readout"), fitted_mask, strict=True):
        fit = fit_spatial(maps, responses, split.train)
        predictions.append(fit.weights(maps.subset(split.test)).double())
        training_scores.append(float(fit.explained_variance[unit_mask].median()))
    return predictions, training_scores


def fit_spatial(maps: PooledMaps, responses: Tensor, train_indices: np.ndarray) -> SpatialFit:
    """Fit `responses`, an array of shape (n_stimuli, n_units), on the stimuli at `train_indices`.

    Raises:
        IncompatibleModelError: If an activation is not finite, or if none varies.
    """
    targets, response_means, response_stds = _standardize_responses(responses, train_indices)
    unit_count = targets.shape[1]
    # Each unit keeps its best masks so far, so that memory does not grow with n_masks.
    errors = targets.new_full((SELECTED_MASK_COUNT, unit_count), torch.inf)
    mask_indices = torch.zeros_like(errors, dtype=torch.long)
    weights = targets.new_zeros(SELECTED_MASK_COUNT, unit_count, maps.channel_count)
    channel_means = targets.new_zeros(MASK_COUNT, maps.channel_count)
    progress = track_progress(range(MASK_COUNT), "Masks")
    for mask_index, channels in zip(progress, maps.subset(train_indices), strict=True):
        channel_means[mask_index] = _centre_channels(channels)
        if not channels.any():
            continue
        mask_errors, mask_weights = _fit_ridge_by_gcv(channels, targets)
        worst_errors, worst_slots = errors.max(0)
        unit_indices = (mask_errors < worst_errors).nonzero().flatten()
        slots = worst_slots[unit_indices]
        errors[slots, unit_indices] = mask_errors[unit_indices]
        mask_indices[slots, unit_indices] = mask_index
        weights[slots, unit_indices] = mask_weights.T[unit_indices]
    if errors.isinf().all():
        raise IncompatibleModelError(
            "its activations are the same for every stimulus. Choose another `layer`, or check the stimulus size"
        )

    best_explained_variance = (1 - errors.amin(0)).clamp_min(MIN_EXPLAINED_VARIANCE)
    slot_shares = torch.softmax(-SHARE_DECAY * errors / best_explained_variance, dim=0)  # (n_selected, n_units)
    weights *= (slot_shares * response_stds)[..., None]
    shares = targets.new_zeros(MASK_COUNT, unit_count).scatter_add_(0, mask_indices, slot_shares)
    explained_variance = 1 - (slot_shares * errors).nansum(0)
    order = mask_indices.flatten().argsort(stable=True)
    mask_weights_module = MaskWeights(
        channel_means=channel_means,
        weights=weights.flatten(0, 1)[order],
        unit_indices=order % unit_count,
        row_counts=mask_indices.flatten().bincount(minlength=MASK_COUNT),
        bias=response_means,
    )
    return SpatialFit(mask_weights_module, shares, explained_variance)


def _standardize_responses(responses: Tensor, train_indices: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
    """Return the float32 z-scores of shape (n_train, n_units), with each unit's mean and standard deviation."""
    unit_count = responses.shape[1]
    targets = responses.new_empty(len(train_indices), unit_count, dtype=torch.float32)
    means = targets.new_empty(unit_count)
    stds = targets.new_empty(unit_count)
    for start in range(0, unit_count, UNITS_PER_CHUNK):
        units = slice(start, start + UNITS_PER_CHUNK)
        chunk = responses[:, units][train_indices]
        chunk_stds, chunk_means = torch.std_mean(chunk, dim=0, correction=0)
        targets[:, units] = chunk.sub_(chunk_means).div_(chunk_stds).nan_to_num_(0, 0, 0)  # a unit may be constant
        means[units] = chunk_means
        stds[units] = chunk_stds
    return targets, means, stds


def _centre_channels(channels: Tensor) -> Tensor:
    """Subtract the column means from `channels`, of shape (n_train, n_channels), in place, and return them."""
    first_row = channels[0].clone()
    channels -= first_row  # makes a constant channel exactly zero, which subtracting a rounded mean would not
    offsets = channels.mean(0)
    if not offsets.isfinite().all():
        raise IncompatibleModelError(
            "its activations are not all finite (NaN or infinity). Check the weights and preprocessing"
        )
    channels -= offsets
    return first_row + offsets


def _fit_ridge_by_gcv(channels: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Fit each unit at its best penalty.

    Each channel is divided by the square root of its standard deviation, halfway to z-scoring it.

    Args:
        channels: The centred predictors, (n_train, n_channels).
        targets: The z-scored responses, (n_train, n_units).

    Returns:
        Each unit's GCV error, (n_units,), and the weights of `channels`, (n_channels, n_units).
    """
    train_count, channel_count = channels.shape
    stds = channels.double().square().mean(0).sqrt()
    scales = (stds + MIN_RELATIVE_STD * stds.square().mean().sqrt()).rsqrt()
    scales = (scales / (stds * scales).square().mean().sqrt()).float()
    predictors = channels * scales
    alphas = train_count * RELATIVE_ALPHAS.to(channels.device)[:, None]  # (n_alphas, 1)

    is_primal = channel_count < train_count
    products = predictors.T @ predictors if is_primal else predictors @ predictors.T
    eigenvalues, eigenvectors = _decompose(products)
    if is_primal:
        rotated_targets = eigenvectors.T @ (predictors.T @ targets)  # (n_basis, n_units)
        explained_factors = (eigenvalues + 2 * alphas) / (eigenvalues + alphas).square()
        squared_errors = train_count - explained_factors @ rotated_targets.square()  # (n_alphas, n_units)
        weight_basis = eigenvectors
    else:
        rotated_targets = eigenvectors.T @ targets
        squared_errors = (alphas / (eigenvalues + alphas)).square() @ rotated_targets.square()
        weight_basis = predictors.T @ eigenvectors
    degrees_of_freedom = 1 + (eigenvalues / (eigenvalues + alphas)).sum(1, keepdim=True)  # with the intercept
    gcv_errors = train_count * squared_errors / (train_count - degrees_of_freedom).square()
    errors, alpha_indices = gcv_errors.min(0)
    weights = weight_basis @ (rotated_targets / (eigenvalues[:, None] + alphas[alpha_indices, 0]))
    return errors, weights.mul_(scales[:, None])


def _decompose(products: Tensor) -> tuple[Tensor, Tensor]:
    """Return the float32 eigenvalues and eigenvectors of the positive semi-definite matrix `products`."""
    try:
        eigenvalues, eigenvectors = torch.linalg.eigh(products)
    except torch.linalg.LinAlgError:  # in float32, LAPACK can fail to converge with many repeated eigenvalues
        eigenvalues, eigenvectors = torch.linalg.eigh(products.double())
    return eigenvalues.float().clamp_min(0), eigenvectors.float()
