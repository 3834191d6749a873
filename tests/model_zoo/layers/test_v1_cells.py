"""The flagships' V1 cells as a layer, at any number of pixels per degree."""

import functools
import math

import pytest
import torch
from torch import nn

import striate
from striate.model_zoo.architectures.retrofit import FrontEndConfig, _build_front_end
from striate.model_zoo.catalogue import resolve_checkpoint_path
from striate.model_zoo.checkpoint import read_checkpoint_content
from striate.model_zoo.layers import V1Cells
from striate.scoring.model_handle import ModelHandle
from tests.support.synthetic_data import make_textures

GREY = {"mean": (0.5,), "std": (0.5,)}
FIELD_OF_VIEW = 2
FREQUENCIES = torch.tensor([0.5, 1, 2, 4, 6, 8, 11])  # in cycles per degree


@functools.cache
def measure_frequency_tuning(image_resolution, layer_resolution):
    """Return the central luminance cells' rates (frequencies, cells), averaged over 4 orientations and 2 phases."""
    size_px = FIELD_OF_VIEW * image_resolution
    degrees = (torch.arange(size_px) - (size_px - 1) / 2) / image_resolution
    gratings = torch.cartesian_prod(FREQUENCIES, math.pi * torch.arange(4) / 4, torch.tensor([0, math.pi / 2]))
    frequency, angle, phase = gratings.T[..., None, None, None]
    images = 0.8 * torch.cos(2 * math.pi * frequency * (degrees * angle.cos() + degrees[:, None] * angle.sin()) + phase)
    rates = V1Cells(layer_resolution, **GREY)(images)
    return rates[:, :192, rates.shape[2] // 2, rates.shape[3] // 2].unflatten(0, (len(FREQUENCIES), -1)).mean(1)


def compute_tuning_errors(image_resolution, layer_resolution):
    """Return each cell's largest difference from its curve at 28 pixels per degree, relative to that curve's peak."""
    expected = measure_frequency_tuning(28, 28)
    errors = (measure_frequency_tuning(image_resolution, layer_resolution) - expected).abs()
    is_representable = FREQUENCIES.le(0.4 * image_resolution)
    return errors[is_representable].amax(0) / expected.amax(0)


@pytest.mark.parametrize("pixels_per_degree", [16, 21, 37, 56])
def test_tuning_in_cycles_per_degree_is_invariant_to_resolution(pixels_per_degree):
    assert compute_tuning_errors(pixels_per_degree, pixels_per_degree).max() < 0.03


def test_wrong_resolution_changes_tuning():
    assert compute_tuning_errors(56, 28).median() > 0.3


def test_frequencies_above_the_cells_range_do_not_alias():
    # Without antialiasing, 25 cycles per degree would appear as 3 at 28 pixels per degree.
    frequencies = torch.tensor([0, 3, 25]).view(3, 1, 1, 1)
    gratings = torch.sin(2 * math.pi * frequencies * torch.arange(224) / 112).expand(3, 1, 224, 224)
    blank_rates, alias_rates, actual = V1Cells(112, **GREY)(gratings)[..., 7, 7]
    assert (actual - blank_rates).abs().max() < 0.01 * (alias_rates - blank_rates).max()


@pytest.mark.parametrize("name", ["resnet50_cortex", "convnext_cortex"])
def test_default_equals_flagship_cells(name):
    _, metadata = read_checkpoint_content(resolve_checkpoint_path(name))
    config = FrontEndConfig(**{key: value for key, value in metadata.arguments.items() if key != "base"})
    flagship_cells = _build_front_end([], 64, config).v1  # without the base network, which needs the model hub
    inputs = metadata.preprocessing.standardize(torch.from_numpy(make_textures(2, 64)))
    assert torch.equal(V1Cells()(inputs), flagship_cells(inputs))


def test_output_has_seven_positions_per_degree():
    cells = V1Cells(8)
    assert cells(torch.zeros(1, 3, 16, 32)).shape == (1, cells.out_channels, 14, 28)
    assert cells.out_channels == 204


@pytest.mark.parametrize("pixels_per_degree", [28, 21])
def test_window_equals_that_region_of_the_full_output(pixels_per_degree):
    images = torch.randn(2, 3, 45, 62, generator=torch.Generator().manual_seed(0))
    cells = V1Cells(pixels_per_degree)
    expected = cells(images)
    height, width = expected.shape[2:]
    for rows, columns in [(slice(0, 2), slice(width - 3, width)), (slice(5, height), slice(7, 8))]:
        actual = cells.striate_forward_window(images, rows, columns)
        torch.testing.assert_close(actual, expected[..., rows, columns], atol=1e-3, rtol=1e-4)


def test_grey_input_equals_its_rgb_copy():
    images = torch.rand(2, 1, 20, 20, generator=torch.Generator().manual_seed(0))
    expected = V1Cells(10, mean=[0.5] * 3, std=[0.5] * 3)(images.repeat(1, 3, 1, 1))
    torch.testing.assert_close(V1Cells(10, **GREY)(images), expected, atol=1e-3, rtol=1e-3)


def test_input_gradients_match_finite_differences():
    images = torch.rand(1, 1, 4, 4, generator=torch.Generator().manual_seed(0)).double().requires_grad_()
    assert torch.autograd.gradcheck(V1Cells(14, **GREY).double(), images, fast_mode=True)


def test_input_gradients_are_finite_on_blank_screen():
    images = torch.zeros(1, 1, 8, 8, requires_grad=True)
    V1Cells(mean=(128 / 255,), std=(0.5,))(images).sum().backward()
    assert images.grad.isfinite().all()


def test_resampled_axes_are_identified():
    model = striate.Model(nn.Sequential(V1Cells(16)), striate.Preprocessing(32))
    assert striate.extract(model, "0", images=make_textures(2)).dims == ("image", "channel", "y", "x")


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"pixels_per_degree": 0}, "must be positive"), ({"mean": [0.5]}, "both have 3"), (GREY, r"\(batch, 1, height")],
)
def test_invalid_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        V1Cells(**settings)(torch.zeros(1, 3, 8, 8))


def test_network_with_the_cells_is_marked_as_tuned():
    model = striate.Model(nn.Sequential(V1Cells()), striate.Preprocessing(16))
    assert "published distributions" in ModelHandle(model).identify().tuned_on["V1 tuning"]
