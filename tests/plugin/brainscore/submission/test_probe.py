"""The comparison of a probe image's activations."""

import numpy as np
import pytest

from striate.brainscore.submission.probe import compute_sketch, verify_activations

ACTIVATIONS = np.random.default_rng(0).normal(size=(1, 8, 20, 20)).clip(0)
REFERENCE = {"tolerance": 0.01, "sketches": {"conv": compute_sketch(ACTIVATIONS).tolist()}}


def test_sketch_distance_estimates_euclidean_distance():
    differences = np.random.default_rng(1).exponential(size=(200, 1000))
    ratios = [np.linalg.norm(compute_sketch(difference)) / np.linalg.norm(difference) for difference in differences]
    assert 0.4 < min(ratios) < max(ratios) < 1.8


@pytest.mark.parametrize(
    "activations",
    [np.roll(ACTIVATIONS, 1, -1), ACTIVATIONS[:, ::-1], 1.02 * ACTIVATIONS, ACTIVATIONS[..., 1:], np.nan * ACTIVATIONS],
    ids=["shifted", "permuted", "scaled", "cropped", "nan"],
)
def test_other_activations_are_rejected_and_rounding_is_not(activations):
    verify_activations({"conv": ACTIVATIONS.astype(np.float16)}, REFERENCE)
    with pytest.raises(ValueError, match="activations at conv differ"):
        verify_activations({"conv": activations}, REFERENCE)
