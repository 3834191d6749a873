"""Statistics that tell an axis of units from an axis of repeats.

Repeats are exchangeable: they have one mean and one variance, and any two correlate equally across the stimuli.
Units are not, and neither are the rows of a smooth volume.
"""

from dataclasses import dataclass

import numpy as np

from striate.benchmarks.metrics.correlation import nan_mean

MAX_REPEATS = 500
MAX_SLICES = 64  # sampled along each axis
MAX_STIMULI = 500
MAX_VALUES_PER_SLICE = 50_000
# Limits on the correlations' standard deviation beyond chance, as a fraction of their mean.
UNIFORM_SPREAD = 0.35
NONUNIFORM_SPREAD = 0.7
UNEQUAL_MEANS = 0.5  # the standard deviation of the slices' means, in standard deviations of a slice
SIGNIFICANCE_LEVEL = 1e-3  # for an axis having its own tuning
REJECTION_LEVEL = 1e-5  # for slices not being exchangeable


@dataclass(frozen=True)
class SliceStatistics:
    """How the slices along one axis compare. The defaults mean that nothing is known.

    Attributes:
        mean_spread: The standard deviation of the slices' means, in standard deviations of a slice.
        equal_means_p: The p-value for all slices having one mean.
        correlation: The mean correlation between two slices.
        correlation_error: The standard error of `correlation`.
        excess_spread: The standard deviation of the correlations, beyond chance.
        uniformity_p: The p-value for all correlations being equal.
        decays: Whether adjacent slices correlate clearly more than distant ones.
    """

    mean_spread: float = 0.0
    equal_means_p: float = 1.0
    correlation: float = 0.0
    correlation_error: float = np.inf
    excess_spread: float = 0.0
    uniformity_p: float = 1.0
    decays: bool = False

    @property
    def is_correlated(self) -> bool:
        """Whether `correlation` exceeds three standard errors."""
        return self.correlation > 3 * self.correlation_error

    @property
    def max_repeat_raw(self) -> float:
        """The highest correlation that a model could reach with one slice, if the slices were repeats."""
        return float(np.sqrt(max(0, self.correlation) + 3 * self.correlation_error))

    @property
    def are_alike(self) -> bool:
        """Whether the slices have equal means, and positive and nearly equal correlations."""
        is_uniform = self.excess_spread < UNIFORM_SPREAD * self.correlation
        return self.is_correlated and is_uniform and self.mean_spread <= UNEQUAL_MEANS

    @property
    def may_be_repeats(self) -> bool:
        """Like `are_alike`, but it also accepts weak correlations that differ only by chance."""
        is_consistent = self.is_correlated and self.uniformity_p > 0.05 and self.mean_spread <= UNEQUAL_MEANS
        return self.are_alike or is_consistent

    @property
    def rule_out_repeats(self) -> bool:
        """Whether the slices' means or their correlations differ greatly and significantly."""
        is_nonuniform = (
            self.excess_spread > NONUNIFORM_SPREAD * self.correlation and self.uniformity_p < REJECTION_LEVEL
        )
        return is_nonuniform or (self.mean_spread > UNEQUAL_MEANS and self.equal_means_p < REJECTION_LEVEL)


def summarize_slices(values: np.ndarray, stimulus_axis: int, axis: int) -> SliceStatistics:
    """Compare the slices of `values` along `axis`, on a sample of a large array."""
    from scipy import special

    if values.shape[axis] > MAX_REPEATS:
        return SliceStatistics(mean_spread=np.inf, equal_means_p=0.0)
    slices = np.moveaxis(values, (axis, stimulus_axis), (0, 1))[:MAX_SLICES]
    stimulus_count = slices.shape[1]
    slices = slices.reshape(len(slices), stimulus_count, -1)[..., : max(1, MAX_VALUES_PER_SLICE // stimulus_count)]
    slices = np.where(np.isfinite(slices), slices, np.nan).astype(float)
    filled_fractions = 1 - np.isnan(slices).mean((1, 2))
    slices = slices[filled_fractions > filled_fractions.max() / 2]  # few images have the last repeats
    if len(slices) < 2:
        return SliceStatistics()
    deviations = (slices - nan_mean(slices, 1)[:, None]).reshape(len(slices), -1)
    value_count = (~np.isnan(deviations)).sum(1).mean()
    deviations = np.nan_to_num(deviations)
    norms = np.linalg.norm(deviations, axis=1)
    if np.count_nonzero(norms) < 2:
        return SliceStatistics()
    directions = deviations[norms > 0] / norms[norms > 0, None]
    first, second = np.triu_indices(len(directions), 1)
    correlations = (directions @ directions.T)[first, second]
    mean_correlation = float(correlations.mean())
    slice_deviation = norms.mean() / np.sqrt(value_count)
    mean_spread = nan_mean(slices.reshape(len(slices), -1), 1).std() / slice_deviation
    # Noise may be shared along the other axes, so only the stimuli count as independent samples.
    chance_variance = (1 - mean_correlation**2) ** 2 / stimulus_count + np.finfo(float).eps
    chi_square = len(correlations) * correlations.var() / chance_variance
    return SliceStatistics(
        mean_spread=mean_spread,
        equal_means_p=special.chdtrc(len(slices) - 1, len(slices) * stimulus_count * mean_spread**2),
        correlation=mean_correlation,
        correlation_error=1 / np.sqrt(value_count * len(correlations)),
        excess_spread=np.sqrt(max(0, correlations.var() - chance_variance)),
        uniformity_p=special.chdtrc(max(1, len(correlations) - 1), chi_square),
        decays=_decays_with_lag(correlations, second - first, value_count),
    )


def _decays_with_lag(correlations: np.ndarray, lags: np.ndarray, value_count: float) -> bool:
    is_distant = lags > max(1, lags.max() // 2)
    if not is_distant.any():
        return False
    adjacent = correlations[lags == 1].mean()
    distant = correlations[is_distant].mean()
    standard_error = (1 - adjacent**2) * np.sqrt((1 / is_distant.sum() + 1 / (lags == 1).sum()) / value_count)
    is_large = distant < 0.6 * adjacent or 1 - distant > 1.25 * (1 - adjacent)
    return bool(is_large and adjacent - distant > 4 * standard_error)


def find_unit_axis(values: np.ndarray, stimulus_axis: int, axes: list[int]) -> int | None:
    """Return which of two `axes` holds units, if the other clearly holds repeats."""
    statistics = {axis: summarize_slices(values, stimulus_axis, axis) for axis in axes}
    tuned_axes = _list_tuned_axes(values, stimulus_axis, axes)
    for unit_axis, repeat_axis in (axes, axes[::-1]):
        units, repeats = statistics[unit_axis], statistics[repeat_axis]
        has_distinct_means = (
            units.mean_spread > max(0.2, 5 * repeats.mean_spread) and units.equal_means_p < REJECTION_LEVEL
        )
        may_be_volume = repeats.decays or (units.decays and not has_distinct_means)
        if may_be_volume or repeats.rule_out_repeats or tuned_axes == [repeat_axis]:
            continue
        # Noise that the units share makes the repeats look tuned too.
        if tuned_axes == [unit_axis] or (repeats.are_alike and (units.rule_out_repeats or has_distinct_means)):
            return unit_axis
    return None


def _list_tuned_axes(values: np.ndarray, stimulus_axis: int, axes: list[int]) -> list[int]:
    """Return those of two `axes` that interact with the stimuli, in an analysis of variance."""
    from scipy import special

    cube = np.moveaxis(values, (stimulus_axis, *axes), (0, 1, 2))[:MAX_STIMULI, :MAX_SLICES, :MAX_SLICES].astype(float)
    cube = _crop_to_complete(nan_mean(cube.reshape(*cube.shape[:3], -1), 3))  # averaged over time
    if min(cube.shape) < 2 or not np.isfinite(cube).all():
        return []
    cube -= cube.mean(0)
    cube -= cube.mean((1, 2), keepdims=True)
    interactions = cube.mean(2, keepdims=True), cube.mean(1, keepdims=True)
    residual_dof = np.prod(np.array(cube.shape) - 1)
    residual_variance = np.square(cube - sum(interactions)).sum() / residual_dof + np.finfo(float).eps * cube.var()
    if residual_variance == 0:
        return []
    tuned_axes = []
    for axis, interaction, size in zip(axes, interactions, cube.shape[1:], strict=True):
        dof = (len(cube) - 1) * (size - 1)
        f_ratio = np.square(interaction).mean() * cube.size / dof / residual_variance
        if special.fdtrc(dof, residual_dof, f_ratio) < SIGNIFICANCE_LEVEL:
            tuned_axes.append(axis)
    return tuned_axes


def _crop_to_complete(cube: np.ndarray) -> np.ndarray:
    """Drop the slices of a 3-D array that are often missing, and fill the remaining gaps with each cell's mean."""
    for axis in (1, 2):
        filled_fractions = np.isfinite(cube).mean((0, 3 - axis))
        cube = cube.compress(filled_fractions >= 0.9 * filled_fractions.max(), axis)
    cube = cube[np.isfinite(cube).mean((1, 2)) > 0.8]
    return np.where(np.isnan(cube), nan_mean(cube, 0), cube) if len(cube) else cube
