"""Variances of an estimate, their sum, and the intervals and p-values that follow from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from striate.benchmarks.metrics.correlation import nan_mean

Z_95 = 1.959964
SIGNIFICANCE_LEVEL = 0.05
MIN_P_VALUE = 1e-30  # the lower bound of the root search for a p-value


@dataclass(frozen=True)
class Uncertainty:
    """The sampling variance of an estimate. Those from independent sources are added with `+`.

    The variance between subjects gets its own quantile of Student's t (Banerjee 1961). Pooling its degrees of freedom
    with the rest, as Satterthwaite's formula does, gives 95% intervals that cover only 82% with two subjects.

    Attributes:
        variance: The squared standard error, without the variance between subjects.
        satterthwaite_sum: Σ variance² / degrees of freedom, over its components that come from a small sample.
        subject_variance: The variance between subjects, divided by their number.
        subject_count: That number, or 0 where subjects are not sampled.
    """

    variance: float = 0.0
    satterthwaite_sum: float = 0.0
    subject_variance: float = 0.0
    subject_count: int = 0

    @classmethod
    def from_sample(cls, values: Sequence[float] | np.ndarray) -> "Uncertainty":
        """Return the uncertainty of the mean of independent `values`. A single value gives none."""
        sample_size = len(values)
        if sample_size < 2:
            return cls()
        variance = float(np.var(values, ddof=1)) / sample_size
        return cls(variance, variance**2 / (sample_size - 1))

    def __add__(self, other: "Uncertainty") -> "Uncertainty":
        """Return the uncertainty of the sum of two independent estimates."""
        return Uncertainty(
            self.variance + other.variance,
            self.satterthwaite_sum + other.satterthwaite_sum,
            self.subject_variance + other.subject_variance,
            max(self.subject_count, other.subject_count),
        )

    @property
    def error(self) -> float:
        """The standard error, from all sources."""
        return math.sqrt(self.variance + self.subject_variance)

    def compute_interval(self, estimate: float) -> tuple[float, float]:
        """Return the 95% CI around `estimate`."""
        half_width = Z_95 * self.error  # the usual case avoids SciPy's import time
        if self.satterthwaite_sum or self.subject_variance:
            half_width = self._compute_half_width(SIGNIFICANCE_LEVEL)
        return estimate - half_width, estimate + half_width

    def compute_p_value(self, estimate: float) -> float:
        """Return the two-sided p-value of `estimate` against zero: the level at which the interval just reaches it."""
        from scipy import optimize, special

        if not self.error or not estimate:
            return float(estimate == 0)
        if not self.subject_variance:
            return float(2 * special.stdtr(self._degrees_of_freedom, -abs(estimate) / self.error))

        def compute_margin(log_level: float) -> float:
            return self._compute_half_width(math.exp(log_level)) - abs(estimate)

        if compute_margin(math.log(MIN_P_VALUE)) <= 0:
            return MIN_P_VALUE
        return math.exp(optimize.brentq(compute_margin, math.log(MIN_P_VALUE), 0, maxiter=500))

    @property
    def _degrees_of_freedom(self) -> float:
        return self.variance**2 / self.satterthwaite_sum if self.satterthwaite_sum else math.inf

    def _compute_half_width(self, level: float) -> float:
        from scipy import special

        if level >= 1:
            return 0.0
        squared_width = special.stdtrit(self._degrees_of_freedom, level / 2) ** 2 * self.variance
        if self.subject_variance:
            squared_width += special.stdtrit(self.subject_count - 1, level / 2) ** 2 * self.subject_variance
        return math.sqrt(squared_width)


def linearize_mean(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return a value for each subject whose plain mean is Σ `sums` / Σ `counts`, and varies as that ratio does.

    Args:
        sums: Array of shape (n_subjects, …). The total of each subject's scores.
        counts: Array of the same shape. The number of those scores, which may be 0.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = sums.sum(0) / counts.sum(0)
        return mean + (sums - counts * mean) / counts.mean(0)


def add_subject_variance(fixed_variance: float, values: np.ndarray, replicates: np.ndarray) -> Uncertainty:
    """Return the uncertainty of a mean over subjects, when both they and the stimuli are sampled.

    The variance between subjects and the bootstrap variance over stimuli each contain the subject × stimulus
    interaction, so it is subtracted once. The former is computed exactly, and brings its degrees of freedom:
    bootstrap draws of 4 subjects would understate it by a quarter, and ignore how little 4 values say about it.

    Args:
        fixed_variance: The variance if the subjects were fixed, which is a lower bound of the result.
        values: Array of shape (n_subjects,). Each subject's score.
        replicates: Array of shape (n_subjects, n_draws). Those scores under each bootstrap draw of the stimuli.
    """
    subject_count = len(values)
    subject_variance = Uncertainty.from_sample(values).variance
    mean_replicates = nan_mean(replicates, 0)
    residual_variances = np.nanvar(replicates - mean_replicates, axis=1, ddof=1)
    interaction_variance = float(residual_variances.mean()) / (subject_count - 1)
    shared_variance = float(np.nanvar(mean_replicates, ddof=1)) - interaction_variance
    variance = max(shared_variance, fixed_variance - subject_variance, 0)
    return Uncertainty(variance, subject_variance=subject_variance, subject_count=subject_count)
