"""The raw score of predictions and of pairs, with every stimulus weighted by its count in a bootstrap draw."""

import numpy as np
import torch
from torch import Tensor

from striate.benchmarks.measurement import ScoreArrays
from striate.benchmarks.metrics.backend import compute_nan_median, convert_to_tensor
from striate.benchmarks.metrics.pairs import Band, iter_bands
from striate.benchmarks.metrics.uncertainty import linearize_mean

MIN_RELATIVE_VARIANCE = 1e-10  # below this, a draw's values are constant but for rounding


def score_predictions(
    score_arrays: ScoreArrays, counts: np.ndarray, unit_indices: np.ndarray, device: torch.device
) -> np.ndarray:
    """Return a regression's raw score with the stimuli, the units, and both resampled.

    Args:
        score_arrays: Score arrays of the kind "predictions".
        counts: Array of shape (n_draws, n_stimuli). How often each draw contains each stimulus.
        unit_indices: Array of shape (n_draws, n_units). The units in each draw.
        device: The device for the computation.

    Returns:
        Array of shape (3, n_draws).
    """
    drawn_counts = convert_to_tensor(counts, device)
    weights = torch.cat([torch.ones_like(drawn_counts[:1]), drawn_counts])  # the first row is the sample itself
    drawn_units = convert_to_tensor(unit_indices, device)
    split_medians = []
    for split in np.unique(score_arrays["split"]):
        rows = score_arrays["split"] == split
        predicted, observed, stimulus_indices = (
            convert_to_tensor(score_arrays[name][rows], device) for name in ("predicted", "observed", "stimulus")
        )
        correlations = correlate_weighted(predicted, observed, weights[:, stimulus_indices])  # (1 + n_draws, n_units)
        by_stimuli = correlations[1:]
        by_units = correlations[0].expand_as(by_stimuli).gather(1, drawn_units)  # faster than indexing
        by_both = by_stimuli.gather(1, drawn_units)
        split_medians.append(torch.stack([compute_nan_median(values) for values in (by_stimuli, by_units, by_both)]))
    return torch.stack(split_medians).nanmean(0).cpu().numpy()


def correlate_weighted(predicted: Tensor, observed: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted Pearson's r of each unit in each draw.

    Args:
        predicted: Array of shape (n_test, n_units).
        observed: Array of shape (n_test, n_units).
        weights: Float64 array of shape (n_draws, n_test).

    Returns:
        Array of shape (n_draws, n_units). NaN where a draw's values are constant.
    """
    x = predicted - predicted.mean(0, dtype=torch.float64)
    y = observed - observed.mean(0, dtype=torch.float64)
    weights = weights / weights.sum(1, keepdim=True)
    mean_x, mean_y, xx, yy, xy = (weights @ moment for moment in (x, y, x * x, y * y, x * y))
    variance_product = xx.addcmul(mean_x, mean_x, value=-1).mul_(yy.addcmul(mean_y, mean_y, value=-1))
    is_constant = variance_product <= xx.mul_(yy).mul_(MIN_RELATIVE_VARIANCE)
    covariance = xy.addcmul_(mean_x, mean_y, value=-1)
    return covariance.div_(variance_product.sqrt_()).masked_fill_(is_constant, torch.nan)


def score_pairs(score_arrays: ScoreArrays, counts: np.ndarray, device: torch.device) -> np.ndarray:
    """Return each subject's similarity to the model in each draw.

    The weight of a pair of stimuli is the product of their counts.

    Args:
        score_arrays: Score arrays of the kind "pairs".
        counts: Array of shape (n_draws, n_stimuli). How often each draw contains each stimulus.
        device: The device for the computation.

    Returns:
        Array of shape (n_subjects, n_draws).
    """
    moments = _sum_pair_moments(score_arrays, convert_to_tensor(counts, device).float())
    weight, sum_x, xx, sum_y, yy, xy = moments.cpu().numpy()
    with np.errstate(invalid="ignore", divide="ignore"):
        if score_arrays["centre"]:
            xy = xy - sum_x * sum_y / weight
            xx = xx - sum_x**2 / weight
            yy = yy - sum_y**2 / weight
        similarities = xy / np.sqrt(xx * yy)
    is_defined = np.abs(similarities) < 2  # a draw may contain too few of a subject's pairs, and leave only rounding
    return linearize_mean(np.where(is_defined, similarities, 0), is_defined)


def _sum_pair_moments(score_arrays: ScoreArrays, counts: Tensor) -> Tensor:
    """Return the weighted sums of 1, x, x², y, y² and xy over pairs, for the model x and each subject y.

    Returns:
        Array of shape (6, n_subjects, n_draws).
    """
    model = convert_to_tensor(score_arrays["model"])  # (n_pairs,)
    targets = convert_to_tensor(score_arrays["targets"])  # (n_subjects, n_pairs)
    model_scale = _get_max_magnitude(score_arrays["model"])
    target_scales = [_get_max_magnitude(target) for target in score_arrays["targets"]]
    has_missing_pairs = np.isnan(score_arrays["targets"].sum(1))
    sums = counts.new_zeros(len(targets), 6, len(counts), dtype=torch.float64)
    complete_sums = torch.zeros_like(sums[0, :3])  # of 1, x and x², for the subjects that have every pair
    complete_sums[0] = (counts.double().sum(1).square() - counts.double().square().sum(1)) / 2
    for band in iter_bands(counts.shape[1], counts.device):
        x = band.expand(model).div_(model_scale).float()
        complete_sums[1:] += _sum_band(band, counts, x, x * x)
        for index, target in enumerate(targets):
            y = band.expand(target).div_(target_scales[index]).float()
            if has_missing_pairs[index]:
                is_present = (band.is_upper & ~y.isnan()).float()
                sums[index, :3] += _sum_band(band, counts, is_present, is_present * x, is_present * x * x)
                y.nan_to_num_()
            sums[index, 3:] += _sum_band(band, counts, y, y * y, x * y)
    sums[:, :3] += convert_to_tensor(~has_missing_pairs, counts.device)[:, None, None] * complete_sums
    return sums.transpose(0, 1)


def _get_max_magnitude(values: np.ndarray) -> float:
    return float(np.fmax(np.fmax.reduce(values), -np.fmin.reduce(values)))


def _sum_band(band: Band, counts: Tensor, *moments: Tensor) -> Tensor:
    """Return each draw's weighted sum over one band of each of `moments`.

    Args:
        band: The rows of the square matrices.
        counts: Array of shape (n_draws, n_stimuli).
        *moments: Arrays of shape (n_rows, n_columns), which are zero on and below the diagonal.

    Returns:
        Array of shape (n_moments, n_draws).
    """
    row_sums = counts[:, band.rows.start :] @ torch.cat(moments).T  # (n_draws, n_moments · n_rows)
    weighted_sums = row_sums.view(len(counts), len(moments), -1).mul_(counts[:, None, band.rows])
    return weighted_sums.sum(2, dtype=torch.float64).T
