"""The invariances of the similarity measures, and the calibration of the permutation test."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from striate.benchmarks.filters.bank import compute_bank_from_weights
from striate.benchmarks.filters.group_similarity import SIMILARITY_MEASURES, compute_group_contrast
from striate.benchmarks.filters.selectivity import FilterSelectivity
from tests.support.gabor_cells import FILTER_ORIENTATIONS, make_colour_filter
from tests.support.models import make_gabor


def measure_gabor_selectivity(scales, phases, colour_axes):
    weights = []
    for angle, scale, phase, axis in zip(FILTER_ORIENTATIONS[::3], scales, phases, colour_axes, strict=True):
        weights.append(scale * make_colour_filter(make_gabor(angle, 0.25, phase), axis))
    return FilterSelectivity(compute_bank_from_weights(np.stack(weights)))


@given(st.integers(0, 1000))
def test_similarity_is_invariant_to_sign_scale_and_phase(seed):
    generator = np.random.default_rng(seed)
    scales = generator.choice([-1, 1], 6) * 10 ** generator.uniform(-4, 4, 6)
    colour_axes = stats.special_ortho_group(3, seed=seed).rvs(6)[:, 0]
    original = measure_gabor_selectivity(np.ones(6), np.zeros(6), colour_axes)
    transformed = measure_gabor_selectivity(scales, generator.uniform(0, 360, 6), colour_axes)
    for compute_similarity in SIMILARITY_MEASURES.values():
        np.testing.assert_allclose(compute_similarity(transformed), compute_similarity(original), atol=0.03)


@pytest.mark.parametrize("measure", ["orientation", "kind", "colour"])
def test_p_values_are_uniform_under_the_null_hypothesis(measure):
    generator = np.random.default_rng(0)
    bank = compute_bank_from_weights(generator.normal(size=(32, 3, 7, 7)))
    similarity = SIMILARITY_MEASURES[measure](FilterSelectivity(bank))
    p_values = []
    for seed in range(300):
        order = generator.permutation(32)
        p_values.append(compute_group_contrast(similarity[np.ix_(order, order)], 8, 200, seed).p_value)
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
