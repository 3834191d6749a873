"""The contrast indices recover the parameters of synthetic curves."""

import numpy as np
import pytest
from scipy.optimize import curve_fit

from striate.benchmarks.tuning.physiology import contrast
from striate.benchmarks.tuning.physiology.session import CONTRASTS, MASK_CONTRASTS, TEST_CONTRASTS

CONTRAST_VALUES = np.array(CONTRASTS)


def compute_response(contrasts, max_response, c50, exponent):
    return max_response * contrasts**exponent / (contrasts**exponent + c50**exponent)


def test_fit_recovers_random_parameters_at_any_scale():
    generator = np.random.default_rng(0)
    expected = np.exp(generator.uniform(np.log([1e-6, 0.02, 0.8]), np.log([1e4, 0.8, 4]), (30, 3)))
    fit = contrast.fit_naka_rushton(compute_response(CONTRAST_VALUES, *expected.T[..., None]), CONTRAST_VALUES)
    np.testing.assert_allclose(np.transpose(fit[:3]), expected, rtol=1e-3)
    assert fit.quality == pytest.approx(1)


def test_fit_of_noisy_curve_matches_scipy():
    curve = compute_response(CONTRAST_VALUES, 3, 0.1, 2) + np.random.default_rng(0).uniform(0, 0.4, len(CONTRASTS))
    expected, _ = curve_fit(compute_response, CONTRAST_VALUES, curve, [3, 0.1, 2])
    fit = contrast.fit_naka_rushton(curve[None], CONTRAST_VALUES)
    assert np.ravel(fit[:3]) == pytest.approx(expected, rel=1e-3)
    points = np.array([0, *curve])
    residuals = compute_response(CONTRAST_VALUES, *expected) - curve
    assert fit.quality == pytest.approx(1 - (residuals**2).sum() / ((points - points.mean()) ** 2).sum())


def test_silent_curve_has_no_indices():
    curves = np.zeros((1, len(CONTRASTS)))
    assert np.isnan(contrast.fit_naka_rushton(curves, CONTRAST_VALUES)).all()
    assert np.isnan(contrast.compute_saturation_index(curves, CONTRAST_VALUES)).all()
    assert np.isnan(contrast.compute_suppression(curves + 1, curves)).all()


def test_saturation_index_of_power_laws():
    exponents = np.array([0.5, 1, 2])
    actual = contrast.compute_saturation_index(CONTRAST_VALUES ** exponents[:, None], CONTRAST_VALUES)
    assert actual == pytest.approx(2 / (exponents + 1) - 1, abs=0.02)


@pytest.mark.parametrize("mask_weight", [0, 0.3])
def test_c50_shift_is_independent_of_the_response_to_the_mask(mask_weight):
    tests = np.array(TEST_CONTRASTS)
    masks = np.array(MASK_CONTRASTS)[:, None]
    curves = (tests**2 + mask_weight * masks**2) / (0.1**2 + tests**2 + masks**2)
    fit = contrast.NakaRushtonFit(*np.array([[1], [0.1], [2], [1]]))
    expected = np.log2(np.hypot(0.1, masks[:, 0]) / 0.1)
    assert contrast.compute_c50_shift(curves[None], tests, fit)[0] == pytest.approx(expected, abs=0.01)


def test_c50_shift_is_undefined_if_the_mask_abolishes_the_response():
    curves = np.zeros((1, len(MASK_CONTRASTS), len(TEST_CONTRASTS)))
    curves[0, 0] = compute_response(np.array(TEST_CONTRASTS), 1, 0.1, 1)
    fit = contrast.NakaRushtonFit(*np.array([[1], [0.1], [1], [1]]))
    assert np.isnan(contrast.compute_c50_shift(curves, np.array(TEST_CONTRASTS), fit)[0, 1:]).all()
