"""Surround normalization against its equation, and after calibration."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from striate.model_zoo.layers import SurroundNorm2d


@given(st.sampled_from([1, 2, 4]), st.booleans())
def test_output_matches_equation(group_size, is_global):
    torch.manual_seed(group_size)
    widths = [0.7, 3.0, 1.5, 9.0][: 4 // group_size]
    drive = torch.randn(2, 4, 3, 5)
    layer = SurroundNorm2d(4, group_size, None if is_global else widths, exponent=0.7, sigma=0.5)
    layer.typical.uniform_(0.5, 2)
    actual = layer(drive)
    rows, columns = torch.meshgrid(torch.arange(3), torch.arange(5), indexing="ij")
    for channel, row, column in itertools.product(range(4), range(3), range(5)):
        group_index = channel // group_size
        group = slice(group_index * group_size, (group_index + 1) * group_size)
        squared_distance = (rows - row) ** 2 + (columns - column) ** 2
        weights = torch.ones(3, 5) if is_global else torch.exp(-squared_distance / (2 * widths[group_index] ** 2))
        energy = (drive[:, group] ** 2 / layer.typical[group, None, None]).mean(1)
        pool = (energy * weights).sum((1, 2)) / weights.sum()
        expected = drive[:, channel, row, column] * (1.25 / (0.25 + pool)) ** 0.35
        torch.testing.assert_close(actual[:, channel, row, column], expected)


@pytest.fixture
def drive():
    torch.manual_seed(0)
    return torch.randn(2, 4, 40, 40) * torch.tensor([3.0, 3, 4, 5])[:, None, None]


@pytest.fixture
def layer(drive):
    calibrated_layer = SurroundNorm2d(4, 2, [20, 30])
    calibrated_layer.calibrate(drive)
    return calibrated_layer


def test_calibrated_layer_preserves_typical_input(layer, drive):
    torch.testing.assert_close(layer(drive), drive, rtol=0.03, atol=0)


def test_export_preserves_output(layer, drive):
    torch.testing.assert_close(torch.export.export(layer, (drive,)).module()(drive), layer(drive))


def test_half_precision_does_not_overflow(layer, drive):
    torch.testing.assert_close(layer((500 * drive).half()).float(), layer(500 * drive), rtol=0.01, atol=0.01)


def test_gradients_match_finite_differences(layer, drive):
    assert torch.autograd.gradcheck(layer.double(), drive[:, :, :2, :3].double().requires_grad_())
