"""Null distributions of noise ceilings. Dividing by a ceiling that is near zero would turn noise into a high score."""

import numpy as np

from striate.benchmarks.measurement import Note
from striate.benchmarks.metrics.correlation import correlate_units, nan_mean, nan_median
from striate.benchmarks.metrics.reliability import compute_variance_reliability
from striate.benchmarks.metrics.splits import shuffle_splits

MIN_CEILING_Z_SCORE = 3  # in standard deviations of the ceiling under pure noise
SPLIT_HALF_SHUFFLE_COUNT = 100
MAX_SAMPLED_UNITS = 500
MAX_SAMPLED_STIMULI = 2000
VARIANCE_SHUFFLE_COUNT = 30
MIN_SAMPLED_UNITS = 50
MAX_SAMPLED_TRIALS = 1_000_000


def estimate_split_half_null_std(trials: np.ndarray, unit_indices: np.ndarray) -> float:
    """Return the standard deviation of the split-half ceiling if the halves were unrelated.

    All units get the same shuffle, so that noise which they share is not taken for independent evidence. Using one
    split of the repeats, and a sample of a large recording, can only overstate the result.

    Args:
        trials: Array of shape (n_stimuli, n_units, n_repeats).
        unit_indices: Array of shape (n_selected,). The units over which the ceiling is computed.
    """
    generator = np.random.default_rng(0)
    stimulus_indices = generator.permutation(len(trials))[:MAX_SAMPLED_STIMULI]
    unit_indices = generator.permutation(unit_indices)[:MAX_SAMPLED_UNITS]
    sample = trials[np.ix_(stimulus_indices, unit_indices)]
    first_half, second_half = shuffle_splits(trials.shape[-1], 0.5)[0]
    first = nan_mean(sample[..., first_half], -1)
    second = nan_mean(sample[..., second_half], -1)
    is_usable = ~np.isnan(correlate_units(first, second))
    if not is_usable.any():
        return np.inf
    first = _normalize_columns(first[:, is_usable])
    second = _normalize_columns(second[:, is_usable])
    correlations = []
    for _ in range(SPLIT_HALF_SHUFFLE_COUNT):
        correlations.append(np.einsum("su,su->u", first, generator.permutation(second)))
    medians = nan_median(np.array(correlations))  # (n_shuffles,)
    return 2 * float(medians.std())  # near zero, the Spearman–Brown correction doubles r


def _normalize_columns(values: np.ndarray) -> np.ndarray:
    centred = np.nan_to_num(values - nan_mean(values, 0))
    return centred / np.linalg.norm(centred, axis=0)


def estimate_variance_null_std(trials: np.ndarray, unit_indices: np.ndarray) -> float:
    """Return the standard deviation of the median `compute_variance_reliability` if the repeats were unrelated.

    Each repeat is shuffled among the stimuli that have it, which keeps the repeat counts. See
    `estimate_split_half_null_std` for the arguments.
    """
    generator = np.random.default_rng(0)
    unit_count = max(MIN_SAMPLED_UNITS, MAX_SAMPLED_TRIALS // trials[:, 0].size)
    sample = trials[:, generator.permutation(unit_indices)[:unit_count]]
    has_repeat = (~np.isnan(sample)).any(1)  # (n_stimuli, n_repeats)
    rows_by_repeat = [np.flatnonzero(column) for column in has_repeat.T]
    ceilings = []
    for _ in range(VARIANCE_SHUFFLE_COUNT):
        for repeat, rows in enumerate(rows_by_repeat):
            sample[rows, :, repeat] = sample[generator.permutation(rows), :, repeat]
        ceilings.append(nan_median(compute_variance_reliability(sample)))
    return float(np.std(ceilings))


def describe_unreliable_ceiling(ceiling: float) -> Note:
    """Return the note for a score that is left unnormalized because `ceiling` is not significant."""
    return Note(
        f"The noise ceiling, {ceiling:.3f}, is not clearly above zero: the responses are not reliable. "
        "The score is the raw value."
    )


def compute_explained_variance(raw: float, ceiling: float | None) -> float:
    """Return Brain-Score's r² / ceiling, but with the sign of r. Without a ceiling, return `raw`."""
    return raw if ceiling is None else raw * abs(raw) / ceiling
