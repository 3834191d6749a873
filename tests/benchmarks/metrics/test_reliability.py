"""Reliability with equal and unequal repeat counts, against simulations with a known signal."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from striate.benchmarks.metrics.correlation import compute_split_half_reliability, correlate_units, nan_mean
from striate.benchmarks.metrics.reliability import compute_reliability, compute_variance_reliability
from striate.benchmarks.metrics.splits import shuffle_splits

STIMULUS_COUNT, UNIT_COUNT, REPEAT_COUNT = 300, 60, 12
REPEATS = np.arange(REPEAT_COUNT)
STIMULI = np.arange(STIMULUS_COUNT)[:, None, None]
UNIFORM_NOISE = np.random.default_rng(0).random((STIMULUS_COUNT, UNIT_COUNT, REPEAT_COUNT))
# Whether each (stimulus, unit, repeat) was recorded.
DESIGNS = {
    "few repeated": (STIMULI < 30) | (REPEATS < 1),
    "two repeats and many": (STIMULI < 30) | (REPEATS < 2),
    "graded counts": STIMULI % REPEAT_COUNT >= REPEATS,
    "one often repeated": (STIMULI < 1) | (REPEATS < 2),
    "two blocks": (STIMULI < 150) == (REPEATS < 3),
    "scattered": (UNIFORM_NOISE < 0.15) | (STIMULI % REPEAT_COUNT == REPEATS),
}


def simulate_trials(is_recorded, offset_std=0.0, is_poisson=False):
    """Return trials, and the median r² between the noise-free responses and the recorded means."""
    generator = np.random.default_rng(1)
    signal = generator.gamma(3, 0.6, (STIMULUS_COUNT, UNIT_COUNT, 1))
    trials = (
        generator.poisson(signal, UNIFORM_NOISE.shape)
        if is_poisson
        else generator.normal(signal, 1, UNIFORM_NOISE.shape)
    )
    trials = np.where(is_recorded, trials + offset_std * generator.normal(size=(UNIT_COUNT, REPEAT_COUNT)), np.nan)
    means = nan_mean(trials, 2)
    correlations = [np.corrcoef(signal[:, unit, 0], means[:, unit])[0, 1] for unit in range(UNIT_COUNT)]
    return trials, np.median(np.square(correlations))


@pytest.mark.parametrize("is_poisson", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_reliability_equals_variance_explained_by_true_signal(design, is_poisson):
    trials, expected = simulate_trials(DESIGNS[design], is_poisson=is_poisson)
    assert np.median(compute_reliability(trials)) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("design", ["few repeated", "two repeats and many", "graded counts", "scattered"])
def test_repeat_offsets_count_as_noise_only_where_they_shift_means(design):
    trials, expected = simulate_trials(DESIGNS[design], offset_std=2)
    assert np.median(compute_reliability(trials)) == pytest.approx(expected, abs=0.04)


@given(st.integers(2, 8), st.integers(0, 100))
def test_variance_reliability_of_equal_repeats_is_cronbachs_alpha(repeat_count, seed):
    generator = np.random.default_rng(seed)
    trials = generator.normal(size=(30, 3, 1)) + generator.normal(REPEATS[:repeat_count], 1, (30, 3, repeat_count))
    alpha = repeat_count / (repeat_count - 1) * (1 - trials.var(0).sum(1) / trials.sum(2).var(0))
    np.testing.assert_allclose(compute_variance_reliability(trials), alpha, atol=1e-9)


def test_split_halves_are_kept_where_every_stimulus_is_in_both():
    trials, _ = simulate_trials(REPEATS < 7 + STIMULI % 6)
    np.testing.assert_array_equal(compute_reliability(trials), compute_split_half_reliability(trials))


def test_reliability_of_a_unit_does_not_depend_on_the_others():
    is_recorded = DESIGNS["few repeated"] | (np.arange(UNIT_COUNT)[:, None] % 2 == 0)
    trials, _ = simulate_trials(is_recorded)
    expected = np.hstack([compute_reliability(trials[:, [unit]]) for unit in range(4)])
    np.testing.assert_allclose(compute_reliability(trials)[:, :4], expected)


def test_constant_and_unrepeated_units_have_no_reliability():
    trials, _ = simulate_trials(DESIGNS["few repeated"])
    trials[:, 0] *= 0
    trials[:, 1, 1:] = np.nan
    trials[:, 2] = np.nan
    assert np.isnan(compute_reliability(trials)).all(0).tolist() == [True] * 3 + [False] * (UNIT_COUNT - 3)


def test_split_half_reliability_of_complete_trials_matches_correlation_of_means():
    generator = np.random.default_rng(0)
    trials = generator.poisson(generator.uniform(1, 9, (30, 6, 1)), (30, 6, 4)).astype(float)
    trials[:, 0] = 0.1  # a constant unit
    trials[:, 1, 1] = 20 - trials[:, 1, 0]  # two repeats with a constant mean
    halves = [(trials[..., first].mean(2), trials[..., second].mean(2)) for first, second in shuffle_splits(4, 0.5)]
    correlations = np.array([correlate_units(*pair) for pair in halves])
    assert 0 < np.isnan(correlations[:, 1]).sum() < 10
    np.testing.assert_allclose(compute_split_half_reliability(trials), 2 * correlations / (1 + correlations))
