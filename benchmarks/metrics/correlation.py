"""Brain-Score's aggregation of per-unit correlations into one score, and its split-half reliability."""

import numpy as np

from striate.benchmarks.metrics.splits import shuffle_splits
from striate.model_zoo.utils.progress import track_progress

MAX_CHUNK_ELEMENTS = 1 << 20  # small enough to stay in the CPU cache
MIN_RELATIVE_HALF_VARIANCE = 1e-13  # of the variance of a half's repeats. Below it, their mean is constant.


def nan_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """Return the mean along `axis`, ignoring NaN. An all-NaN slice gives NaN without NumPy's warning."""
    is_present = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        if is_present.all():
            return values.sum(axis) / values.shape[axis]
        return np.where(is_present, values, 0).sum(axis) / is_present.sum(axis)


def nan_median(values: np.ndarray) -> np.ndarray:
    """Return the median along the last axis, ignoring NaN.

    This is many times faster than `np.nanmedian` on short rows, of which the bootstrap has thousands.
    """
    is_missing = np.isnan(values)
    value_count = values.shape[-1]
    if value_count > 1 and not is_missing.any():
        partitioned = np.partition(values, value_count // 2)
        lower = partitioned[..., : (value_count + 1) // 2].max(-1)
        return (lower + partitioned[..., value_count // 2]) / 2
    sorted_values = np.sort(values)  # NaN sorts last
    present_counts = (~is_missing).sum(-1, keepdims=True)
    middle_indices = np.concatenate([(present_counts - 1) // 2, present_counts // 2], -1)
    return np.take_along_axis(sorted_values, middle_indices, -1).mean(-1)


def correlate_units(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Pearson's r for each unit, over the stimuli for which neither array is NaN.

    Args:
        first: Array of shape (n_stimuli, n_units).
        second: Array of shape (n_stimuli, n_units).

    Returns:
        Array of shape (n_units,). NaN for a unit that is constant in either array.
    """
    is_missing = np.isnan(first) | np.isnan(second)
    has_partial_units = (is_missing.any(0) & ~is_missing.all(0)).any()
    mask = is_missing if has_partial_units else None
    x, is_x_varying = _centre_columns(first, mask)
    y, is_y_varying = _centre_columns(second, mask)
    xy = np.einsum("i...,i...->...", x, y)
    xx = np.einsum("i...,i...->...", x, x)
    yy = np.einsum("i...,i...->...", y, y)
    return xy / np.sqrt(np.where(is_x_varying & is_y_varying, xx * yy, np.nan))


def _centre_columns(values: np.ndarray, is_missing: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Subtract each column's mean, and set the entries that `is_missing` marks to zero.

    Returns:
        The centred array of shape (n_stimuli, n_units), and a mask of shape (n_units,) of the columns that vary.
    """
    if is_missing is None:
        centred = values - values.mean(0)
    else:
        values = np.where(is_missing, np.nan, values)
        centred = np.where(is_missing, 0, values - nan_mean(values, 0))
    return centred, np.fmax.reduce(values) > np.fmin.reduce(values)


def aggregate_correlations(correlations: np.ndarray) -> np.ndarray:
    """Return the mean over splits of the median over units, for an array of shape (…, n_splits, n_units)."""
    return nan_mean(nan_median(correlations), -1)


def compute_standard_error(split_scores: np.ndarray) -> float:
    """Return Brain-Score's `error` of `split_scores`, an array of shape (n_splits,).

    The splits overlap, so this understates the uncertainty. See `bootstrap` for the error that striate reports.
    """
    return float(np.nanstd(split_scores) / np.sqrt(len(split_scores)))


def compute_split_half_reliability(trials: np.ndarray) -> np.ndarray:
    """Return Pearson's r between the means of two halves of the repeats, with the Spearman–Brown correction.

    Args:
        trials: Array of shape (n_stimuli, n_units, n_repeats), with NaN for a missing trial.

    Returns:
        Array of shape (n_splits, n_units), with a row for each split of the repeats.
    """
    stimulus_count, unit_count, repeat_count = trials.shape
    splits = shuffle_splits(repeat_count, 0.5)
    half_masks = np.zeros((2 * len(splits), repeat_count))
    for index, (first_half, second_half) in enumerate(splits):
        half_masks[2 * index, first_half] = 1
        half_masks[2 * index + 1, second_half] = 1

    units_per_chunk = max(1, MAX_CHUNK_ELEMENTS // (stimulus_count * len(half_masks)))
    chunk_correlations = []
    for start in track_progress(range(0, unit_count, units_per_chunk), "Reliability"):
        chunk = trials[:, start : start + units_per_chunk]
        if repeat_count <= len(half_masks) and not np.isnan(chunk).any():
            chunk_correlations.append(_correlate_complete_halves(chunk, half_masks))
            continue
        means = _average_halves(chunk, half_masks).reshape(len(splits), 2, *chunk.shape[:2])
        chunk_correlations.append(np.array([correlate_units(first, second) for first, second in means]))
    correlations = np.concatenate(chunk_correlations, axis=1)
    with np.errstate(divide="ignore"):
        return 2 * correlations / (1 + correlations)


def _correlate_complete_halves(trials: np.ndarray, half_masks: np.ndarray) -> np.ndarray:
    """Return Pearson's r between the halves' means, from the covariance of the repeats, which all splits share.

    Args:
        trials: Array of shape (n_stimuli, n_units, n_repeats), without NaN.
        half_masks: Array of shape (2 · n_splits, n_repeats). The two halves of a split are consecutive rows.

    Returns:
        Array of shape (n_splits, n_units). NaN where a half's mean is constant.
    """
    centred = np.subtract(trials, trials[0], dtype=float)  # makes a constant repeat exactly zero
    centred -= centred.mean(0)
    covariances = centred.transpose(1, 2, 0) @ centred.transpose(1, 0, 2)  # (n_units, n_repeats, n_repeats)
    projected = half_masks @ covariances  # (n_units, 2 · n_splits, n_repeats)
    variances = np.einsum("uhr,hr->hu", projected, half_masks)
    variances[variances <= MIN_RELATIVE_HALF_VARIANCE * np.einsum("urr,hr->hu", covariances, half_masks)] = np.nan
    return np.einsum("usr,sr->su", projected[:, ::2], half_masks[1::2]) / np.sqrt(variances[::2] * variances[1::2])


def _average_halves(trials: np.ndarray, half_masks: np.ndarray) -> np.ndarray:
    """Return the mean of the repeats in each half, ignoring NaN.

    Args:
        trials: Array of shape (n_stimuli, n_units, n_repeats).
        half_masks: Array of shape (n_halves, n_repeats), with 1 for a repeat in the half.

    Returns:
        Array of shape (n_halves, n_stimuli · n_units).
    """
    values = trials.reshape(-1, trials.shape[2]).T
    is_present = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        if is_present.all():
            return half_masks @ values / half_masks.sum(1, keepdims=True)
        return half_masks @ np.nan_to_num(values) / (half_masks @ is_present)
