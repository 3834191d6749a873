"""The tuning properties of curves with closed-form answers."""

import numpy as np
import pytest

from striate.benchmarks.tuning import properties
from striate.benchmarks.tuning.curves import ORIENTATIONS

COSINE_CURVES = 1 + 0.6 * np.cos(2 * np.radians(ORIENTATIONS[None] - 30))


def test_circular_variance_of_a_cosine():
    assert properties.compute_circular_variance(COSINE_CURVES, ORIENTATIONS) == pytest.approx(0.7)


def test_orthogonal_preferred_ratio_of_a_cosine():
    assert properties.compute_orthogonal_preferred_ratio(COSINE_CURVES) == pytest.approx(0.4 / 1.6)


def test_size_properties_of_a_suppressed_curve():
    values = properties.compute_size_properties(np.array([[1, 9.6, 10, 7, 6.1, 6]]), np.arange(1.0, 7))
    actual = {name: value.item() for name, value in values.items()}
    expected = {"surround_suppression_index": 0.4, "grating_summation_field": 2, "surround_diameter": 5}
    assert actual == pytest.approx(expected)
