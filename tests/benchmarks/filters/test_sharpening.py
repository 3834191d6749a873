"""Sparseness and redundancy, on responses with known values."""

import numpy as np
import pytest
import torch

import striate
from striate.benchmarks.filters.sharpening import compute_sparseness, compute_within_group_correlation
from striate.model_zoo.layers import DivisiveNorm2d
from tests.support.gabor_cells import make_luminance_gabor
from tests.support.models import create_filter_model, create_tiny_model


@pytest.fixture(scope="module")
def images():
    """White noise whose contrast differs between quadrants."""
    generator = np.random.default_rng(0)
    contrasts = np.kron(generator.uniform(0, 1, (8, 2, 2, 1)) ** 3, np.ones((16, 16, 1)))
    return (128 + 127 * contrasts * generator.uniform(-1, 1, (8, 32, 32, 3))).astype(np.uint8)


@pytest.fixture
def rows_by_measure(images):
    weights = [make_luminance_gabor(angle, frequency=0.3) for angle in (0, 45, 90, 135)]
    model = create_filter_model(weights, DivisiveNorm2d(4, 4))
    return {row["measure"]: row for row in striate.sharpening(model, images)}


def test_sparseness_is_zero_for_equal_rates_and_one_for_a_single_active_unit():
    rates = torch.tensor([[2.0, 2, 2, 2], [0, 0, 3, 0]])
    assert compute_sparseness(rates, 1).tolist() == pytest.approx([0, 1])


def test_within_group_correlation_matches_numpy():
    energy = torch.rand(1, 4, 50, generator=torch.Generator().manual_seed(0))
    correlations = np.corrcoef(energy[0])
    expected = (correlations[0, 1] + correlations[2, 3]) / 2
    assert compute_within_group_correlation(energy, 2).item() == pytest.approx(expected, abs=1e-6)


def test_normalization_removes_the_correlation_from_shared_contrast(rows_by_measure):
    row = rows_by_measure["correlation within a group"]
    assert row["squared"] > 0.1
    assert row["normalized"] < 0
    assert row["interval"][1] < 0


def test_single_group_preserves_sparseness_over_channels(rows_by_measure):
    # All channels of one group have the same divisor.
    assert rows_by_measure["sparseness over channels"]["change"] == pytest.approx(0, abs=1e-6)


def test_out_of_memory_error_between_layers_does_not_change_the_result(images):
    weights = [make_luminance_gabor(angle, frequency=0.3) for angle in (0, 45, 90, 135)]
    last_norm = DivisiveNorm2d(4, 2)
    model = create_filter_model(weights, torch.nn.Sequential(DivisiveNorm2d(4, 4), last_norm))
    expected = striate.sharpening(model, images)
    rejected_sizes = []

    def limit_batch_size(_layer, inputs):
        if len(inputs[0]) > 3:
            rejected_sizes.append(len(inputs[0]))
            raise torch.OutOfMemoryError

    last_norm.register_forward_pre_hook(limit_batch_size)
    actual = striate.sharpening(model, images)
    assert rejected_sizes == [8, 4]
    assert len(actual) == 6
    for actual_row, expected_row in zip(actual, expected, strict=True):
        assert actual_row["interval"] == pytest.approx(expected_row["interval"], abs=1e-6)


def test_model_without_normalization_raises_error(images):
    with pytest.raises(striate.StriateError, match="no divisive normalization"):
        striate.sharpening(create_tiny_model(), images)
