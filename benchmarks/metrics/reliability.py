"""The reliability of each unit's mean responses, with equal or unequal numbers of repeats. It does not load torch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from striate.benchmarks.metrics.correlation import compute_split_half_reliability, nan_mean
from striate.benchmarks.metrics.splits import SPLIT_COUNT, shuffle_splits

MIN_REPEATED_STIMULI = 5  # fewer give no usable estimate of the noise, or of a repeat's offset
MIN_DEGREES_OF_FREEDOM = 0.5  # for a stimulus to give its own trial variance
MAX_CHUNK_ELEMENTS = 1 << 20
RANK_TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class UnitReliability:
    """The reliability of each unit, computed on first use. It depends on no model, so all scores share it.

    Attributes:
        trials: Array of shape (n_stimuli, n_units, n_repeats), with NaN for a missing trial.
    """

    trials: np.ndarray

    @cached_property
    def is_incomplete(self) -> np.ndarray:
        """Whether each unit's repeats are too unequal for split halves, (n_units,)."""
        return find_incomplete_units(self.trials)

    @cached_property
    def by_split(self) -> np.ndarray:
        """The result of `compute_reliability`, (n_splits, n_units)."""
        if not self.is_incomplete.any():
            return compute_split_half_reliability(self.trials)
        reliabilities = np.empty((SPLIT_COUNT, self.trials.shape[1]))
        reliabilities[:, self.is_incomplete] = compute_variance_reliability(self.trials[:, self.is_incomplete])
        if not self.is_incomplete.all():
            reliabilities[:, ~self.is_incomplete] = compute_split_half_reliability(self.trials[:, ~self.is_incomplete])
        return reliabilities


def compute_reliability(trials: np.ndarray) -> np.ndarray:
    """Return the fraction of the variance of each unit's mean responses that is not trial noise.

    It is Brain-Score's split-half reliability wherever that is defined: for a unit that has every stimulus in both
    halves of every split of the repeats. Other units get `compute_variance_reliability`, as split halves would
    describe only their most repeated stimuli.

    Args:
        trials: Array of shape (n_stimuli, n_units, n_repeats), with NaN for a missing trial.

    Returns:
        Array of shape (n_splits, n_units), with a row for each split of the repeats. NaN for a unit that is constant
        or has too few repeats.
    """
    return UnitReliability(trials).by_split


def find_incomplete_units(trials: np.ndarray) -> np.ndarray:
    """Return whether each unit has a stimulus whose trials all fall in one half, in some split of the repeats.

    Args:
        trials: Array of shape (n_stimuli, n_units, n_repeats), with NaN for a missing trial.

    Returns:
        Boolean array of shape (n_units,).
    """
    is_missing = np.isnan(trials)
    is_incomplete = np.zeros(trials.shape[1], dtype=bool)
    if not is_missing.any():
        return is_incomplete
    is_present = ~is_missing
    for first_half, second_half in shuffle_splits(trials.shape[2], 0.5):
        is_in_first_half = is_present[..., first_half].any(2)
        is_in_second_half = is_present[..., second_half].any(2)
        is_incomplete |= (is_in_first_half != is_in_second_half).any(0)
    return is_incomplete


def compute_variance_reliability(trials: np.ndarray) -> np.ndarray:
    """Return 1 − (noise variance of the means) / (variance of the means) for each unit.

    A stimulus with n trials contributes its trial variance / n to the noise. One that was not repeated is assumed to
    have the mean trial variance of those that were.

    Args:
        trials: Array of shape (n_stimuli, n_units, n_repeats), with NaN for a missing trial.

    Returns:
        Array of shape (n_units,).
    """
    stimulus_count, unit_count, repeat_count = trials.shape
    chunk_size = max(1, MAX_CHUNK_ELEMENTS // (repeat_count * max(stimulus_count, repeat_count)))
    reliabilities = []
    for start in range(0, unit_count, chunk_size):
        unit_trials = trials[:, start : start + chunk_size].swapaxes(0, 1)
        means = nan_mean(unit_trials, 2)
        total_variances = _compute_variance_over_stimuli(means)
        is_varying = np.fmax.reduce(means, axis=1) > np.fmin.reduce(means, axis=1)
        noise_variances = _estimate_noise_of_means(unit_trials - means[..., None])
        reliabilities.append(1 - noise_variances / np.where(is_varying, total_variances, np.nan))
    return np.concatenate(reliabilities)


def _estimate_noise_of_means(deviations: np.ndarray) -> np.ndarray:
    """Return the variance that trial noise adds to each unit's means, as an array of shape (n_units,).

    Each repeat may have its own offset, as runs and days do. Those are fitted by least squares, and count as noise
    only as far as the stimuli differ in which repeats they have. So, as in split halves, a common drift is not noise.

    Args:
        deviations: Array of shape (n_units, n_stimuli, n_repeats). Each trial minus its stimulus's mean, or NaN.
    """
    is_present = ~np.isnan(deviations)
    trial_counts = is_present.sum(2).astype(float)
    trial_counts[trial_counts == 0] = np.nan
    has_offset = is_present.sum(1, keepdims=True) >= MIN_REPEATED_STIMULI
    design = (is_present & has_offset).astype(float)
    mean_design = np.nan_to_num(design / trial_counts[..., None])  # each repeat's weight in a stimulus's mean
    deviations = np.nan_to_num(deviations)

    normal_matrix = design.sum(1)[..., None] * np.eye(design.shape[2]) - design.swapaxes(1, 2) @ mean_design
    covariance = np.linalg.pinv(normal_matrix, RANK_TOLERANCE, hermitian=True)  # of the offsets, per trial variance
    offsets = covariance @ (deviations * design).sum(1)[..., None]  # (n_units, n_repeats, 1)
    mean_offsets = mean_design @ offsets  # (n_units, n_stimuli, 1)
    residuals = (deviations - offsets.swapaxes(1, 2) + mean_offsets) * is_present

    projected = mean_design @ covariance
    leverages = np.einsum("usr,urr->us", design, covariance) - np.einsum("usr,usr->us", projected, design)
    degrees_of_freedom = trial_counts - 1 - leverages
    has_variance = degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM
    trial_variances = np.square(residuals).sum(2) / np.where(has_variance, degrees_of_freedom, np.nan)
    pooled_variances = np.where(has_variance.sum(1) >= MIN_REPEATED_STIMULI, nan_mean(trial_variances, 1), np.nan)
    trial_variances = np.where(has_variance, trial_variances, pooled_variances[:, None])
    trial_noise = nan_mean(trial_variances / trial_counts, 1)

    # The fitted offsets vary by chance too, which must not be counted twice.
    centred_design = mean_design - mean_design.mean(1, keepdims=True)
    chance_variances = np.einsum("usr,usr->u", projected, centred_design) / design.shape[1] * pooled_variances
    offset_noise = np.maximum(mean_offsets.var((1, 2)) - chance_variances, 0)
    return trial_noise + offset_noise


def _compute_variance_over_stimuli(means: np.ndarray) -> np.ndarray:
    """Return the unbiased variance of each row of `means`, of shape (n_units, n_stimuli), ignoring NaN."""
    squares = np.nansum(np.square(means - nan_mean(means, 1)[:, None]), axis=1)
    return squares / np.maximum((~np.isnan(means)).sum(1) - 1, 1)
