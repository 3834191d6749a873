"""The probe records a layer's central units, in any layout and with or without cropping."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.response_source import TorchResponseSource
from striate.benchmarks.tuning.gratings import convert_contrast_to_image
from striate.benchmarks.tuning.probe import CentralUnitProbe
from striate.model_zoo.layers import DivisiveNorm2d
from tests.support.gabor_cells import CELL_CYCLES_PER_DEGREE, create_source, make_cell_filters
from tests.support.layouts import REARRANGEMENTS, create_cube_model
from tests.support.models import create_filter_model
from tests.support.synthetic_data import make_textures

IMAGE_LOADERS = [partial(Image.fromarray, image) for image in make_textures(3)]


@dataclass(frozen=True)
class BlackBox:
    source: TorchResponseSource
    degrees = 4
    runner = None

    def record(self, image_loaders, layers, callback):
        self.source.record(image_loaders, layers, callback)


def record_central_units(model, layer):
    return CentralUnitProbe(TorchResponseSource(ModelRunner(model), 4), layer).record_responses(IMAGE_LOADERS)


def record_contrast_series(layer):
    """Return one unit's responses to its preferred grating, by contrast, and to a plaid of two half contrasts."""
    model = create_filter_model(make_cell_filters(), DivisiveNorm2d(4, 4, sigma=3))
    probe = CentralUnitProbe(create_source(model), layer)
    preferred = probe.display.render_wave(0, CELL_CYCLES_PER_DEGREE, 90)
    orthogonal = probe.display.render_wave(90, CELL_CYCLES_PER_DEGREE, 90)
    waves = {contrast: contrast * preferred for contrast in (0.02, 0.04, 0.5, 1)}
    waves["plaid"] = 0.5 * (preferred + orthogonal)
    responses = probe.record_responses([partial(convert_contrast_to_image, wave) for wave in waves.values()])
    return dict(zip(waves, responses[:, 0], strict=True))


@pytest.mark.parametrize(
    "name", ["einsum", "channels before tokens", "shuffled tokens", "windows in the batch", "padded tokens", "NumPy"]
)
def test_central_units_do_not_depend_on_the_layout(name):
    model = create_cube_model(REARRANGEMENTS[name])
    expected = striate.extract(model, "0", images=make_textures(3)).values[:, :, 4, 4]
    np.testing.assert_allclose(record_central_units(model, "1"), expected, atol=1e-5)


def test_layer_without_a_grid_raises_error():
    model = create_cube_model(lambda maps: maps.flatten(2).mT @ maps.flatten(2))
    with pytest.raises(striate.StriateError, match="no central units"):
        record_central_units(model, "1")


@pytest.mark.parametrize("channel_axis", [1, 3])
def test_axes_of_a_black_box_are_inferred(channel_axis):
    model = create_cube_model(lambda maps: torch.movedim(maps, 1, channel_axis))
    probe = CentralUnitProbe(BlackBox(TorchResponseSource(ModelRunner(model), 4)), "1")
    np.testing.assert_allclose(probe.record_responses(IMAGE_LOADERS), record_central_units(model, "0"), atol=1e-5)


def test_cropping_to_the_receptive_field_preserves_responses():
    model = create_filter_model(make_cell_filters(), nn.ReLU(), nn.MaxPool2d(2), size=96)
    probe = CentralUnitProbe(create_source(model), "2")
    image_loaders = [probe.display.create_grating_loader(20, 8, phase) for phase in (0, 120, 240)]
    actual = probe.record_responses(image_loaders)
    assert probe.crop.start > 30
    probe.crop = None
    assert actual == pytest.approx(probe.record_responses(image_loaders), abs=1e-4)


def test_normalized_unit_shows_saturation_and_cross_orientation_suppression():
    responses = record_contrast_series("1")
    assert responses[0.04] > 2.5 * responses[0.02]
    assert responses[1] < 1.2 * responses[0.5]
    assert responses["plaid"] < 0.6 * responses[0.5]


def test_linear_unit_shows_no_saturation_or_suppression():
    responses = record_contrast_series("0")
    assert responses[1] == pytest.approx(2 * responses[0.5], rel=0.02)
    assert responses["plaid"] == pytest.approx(responses[0.5], rel=0.02)


def test_preprocessed_inputs_are_split_after_an_out_of_memory_error():
    model = create_filter_model(make_cell_filters(), DivisiveNorm2d(4, 4, sigma=3))
    source = create_source(model)
    probe = CentralUnitProbe(source, source.runner.candidate_layers[-1])
    assert probe.crop is not None
    expected = probe.record_responses(IMAGE_LOADERS)

    def limit_batch_size(_module, inputs):
        if len(inputs[0]) > 1:
            raise torch.OutOfMemoryError("CUDA out of memory")

    with model.module.register_forward_pre_hook(limit_batch_size):
        assert probe.record_responses(IMAGE_LOADERS) == pytest.approx(expected, rel=1e-4, abs=1e-6)
