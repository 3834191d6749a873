"""Variances, confidence intervals and p-values, against SciPy and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from striate.benchmarks.metrics.uncertainty import Uncertainty, add_subject_variance, linearize_mean


def bootstrap_means(scores, draw_count=4000):
    """Return each subject's mean of (n_subjects, n_stimuli) `scores` in each draw, as (n_subjects, n_draws)."""
    indices = np.random.default_rng(0).integers(scores.shape[1], size=(draw_count, scores.shape[1]))
    return scores[:, indices].mean(2)


@pytest.mark.parametrize("subject_count", [2, 4, 30])
def test_subjects_without_stimulus_noise_give_students_test(subject_count):
    values = np.random.default_rng(0).normal(0.5, size=subject_count)
    uncertainty = add_subject_variance(0, values, np.tile(values[:, None], 10))
    expected = stats.ttest_1samp(values, 0)
    assert uncertainty.compute_interval(values.mean()) == pytest.approx(tuple(expected.confidence_interval()))
    assert uncertainty.compute_p_value(values.mean()) == pytest.approx(expected.pvalue)


def test_variance_of_a_crossed_design_equals_the_anova_estimate():
    generator = np.random.default_rng(0)
    scores = generator.normal(size=(6, 1)) / 4 + generator.normal(size=200) + 3 * generator.normal(size=(6, 200))
    replicates = bootstrap_means(scores)
    residuals = scores - scores.mean(0) - scores.mean(1, keepdims=True) + scores.mean()
    residual_mean_square = np.square(residuals).sum() / (5 * 199)
    expected = scores.mean(1).var(ddof=1) / 6 + scores.mean(0).var(ddof=1) / 200 - residual_mean_square / scores.size
    actual = add_subject_variance(replicates.mean(0).var(), scores.mean(1), replicates)
    assert actual.error**2 == pytest.approx(expected, rel=0.05)


def test_sampling_subjects_never_reduces_the_variance():
    scores = np.random.default_rng(0).normal(size=(3, 50))
    scores -= scores.mean(1, keepdims=True)
    replicates = bootstrap_means(scores)
    fixed_variance = replicates.mean(0).var()
    assert add_subject_variance(fixed_variance, scores.mean(1), replicates).error ** 2 == pytest.approx(fixed_variance)


@given(st.floats(0.01, 10), st.floats(0, 10), st.integers(2, 300))
def test_p_value_is_five_percent_at_the_end_of_the_interval(variance, subject_variance, subject_count):
    uncertainty = Uncertainty(variance, 0, subject_variance, subject_count) + Uncertainty.from_sample([0, 1, 3])
    assert uncertainty.compute_p_value(uncertainty.compute_interval(0)[1]) == pytest.approx(0.05)


def test_linearized_values_average_to_the_pooled_mean():
    assert linearize_mean(np.array([1.0, 6, 0]), np.array([1, 3, 0])).mean() == pytest.approx(7 / 4)
