"""The responses of the front ends' fixed stages to gratings."""

import numpy as np
import pytest
import torch

from striate.model_zoo.architectures.front_ends import LuminanceCells, Optics

CELL_INDEX = 8  # the first orientation at a period of 9 pixels


def make_grating(period, phase=0.0, angle=0.0):
    y, x = torch.meshgrid(torch.arange(64.0), torch.arange(64.0), indexing="ij")
    grating = torch.cos(2 * torch.pi * (x * np.cos(angle) + y * np.sin(angle)) / period + phase)
    return grating.expand(1, 3, -1, -1)


def measure_rates(images, complex_cells=True):
    return LuminanceCells(complex_cells)(images)[:, CELL_INDEX, 8, 8]


@pytest.fixture
def drifting_grating():
    return torch.cat([make_grating(9, phase) for phase in np.arange(8) * np.pi / 4])


def test_complex_cell_is_phase_invariant(drifting_grating):
    rates = measure_rates(drifting_grating)
    assert rates.min() > 0.97 * rates.max()


def test_simple_cell_is_phase_selective(drifting_grating):
    rates = measure_rates(drifting_grating, complex_cells=False)
    assert (rates < 0.05 * rates.max()).sum() >= 3


def test_complex_cell_is_orientation_selective():
    assert measure_rates(make_grating(9, angle=np.pi / 2)) < 0.2 * measure_rates(make_grating(9))


def test_rate_grows_as_square_root_of_contrast():
    expected = measure_rates(make_grating(9)).item() / 2
    assert measure_rates(make_grating(9) / 4).item() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(("frequency", "expected_gain"), [(0.1, 1), (0.35, 0.5), (0.5, 0)])
def test_optics_halve_amplitude_at_cutoff(frequency, expected_gain):
    actual_gain = Optics(0.35)(make_grating(1 / frequency))[0, 0, 32, 20].item()
    assert actual_gain == pytest.approx(expected_gain, abs=0.1)
