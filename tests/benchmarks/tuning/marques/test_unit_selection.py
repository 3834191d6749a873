"""The selection of units, and the cropped forward pass that records them."""

from unittest import mock

import numpy as np
import pytest
import timm
import torch
from torch import nn

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.receptive_field_crop import build_cropped_forward, crop_maps
from striate.benchmarks.tuning.marques import unit_selection
from striate.benchmarks.tuning.marques.stimuli import SIZE_GRATINGS
from striate.benchmarks.tuning.marques.unit_selection import CentredUnitRecorder
from striate.model_zoo.layers.v1_cells import FLAGSHIP_SEEDS, V1Cells
from striate.model_zoo.layers.v1_population import Population
from striate.model_zoo.preprocessing import Preprocessing
from tests.support.gabor_cells import create_source


class SubtractSpatialMean(nn.Module):
    def forward(self, maps):
        return maps - maps.mean((2, 3), keepdim=True)


@pytest.mark.parametrize(
    ("model_name", "layer_name"), [("resnet18", "layer1.1"), ("convnext_atto", "stem"), ("vgg11", "features.4")]
)
def test_cropped_forward_matches_the_full_forward_pass(model_name, layer_name):
    torch.manual_seed(0)
    runner = ModelRunner(striate.Model(timm.create_model(model_name), striate.Preprocessing(224)))
    layer = runner.get_layer(layer_name)
    background = torch.full((1, 3, 224, 224), 0.1)
    inputs = background.repeat(5, 1, 1, 1)
    for image, top in zip(inputs, (0, 37, 100, 120, 203), strict=True):
        image[:, top : top + 21, 90:131] = torch.randn(3, 21, 41)
    full_outputs = []
    with runner.capture_activations([layer], lambda _, maps: full_outputs.append(maps.clone())) as forward:
        forward(inputs)
    with runner.inference_context():
        cropped_forward = build_cropped_forward(runner, layer, background, inputs[1:3])
        for window in np.array([[[0, 9], [20, 31]], [[25, 40], [22, 30]], [[50, 56], [0, 56]]]):
            for image, maps in zip(inputs, full_outputs[0], strict=True):
                actual = cropped_forward(image[None], window)[0]
                torch.testing.assert_close(actual, crop_maps(maps, window), atol=1e-4, rtol=1e-4)


def test_global_operation_receives_the_full_map(small_model):
    small_model.module.insert(2, SubtractSpatialMean())
    runner = ModelRunner(small_model)
    inputs = torch.zeros(2, 3, 48, 48)
    inputs[..., :9, :9] = 3
    window = np.array([[18, 22], [18, 22]])
    with runner.inference_context():
        cropped_forward = build_cropped_forward(runner, runner.get_layer("3"), torch.zeros(1, 3, 48, 48), inputs)
        torch.testing.assert_close(cropped_forward(inputs, window), crop_maps(runner.forward(inputs), window))


def test_module_with_a_window_method_computes_only_the_window():
    runner = ModelRunner(striate.Model(nn.Sequential(V1Cells(), nn.Conv2d(204, 2, 3, padding=1)), Preprocessing(48)))
    inputs = torch.zeros(2, 3, 48, 48)
    inputs[..., 5:20, 9:30] = torch.randn(2, 3, 15, 21, generator=torch.Generator().manual_seed(0))
    window = np.array([[5, 7], [4, 8]])
    with runner.inference_context():
        expected = crop_maps(runner.forward(inputs), window)
        cropped_forward = build_cropped_forward(runner, runner.get_layer("1"), torch.zeros(1, 3, 48, 48), inputs)
        with mock.patch.object(V1Cells, "forward", side_effect=AssertionError("The entire layer was computed.")):
            torch.testing.assert_close(cropped_forward(inputs, window), expected, atol=1e-3, rtol=1e-4)


def test_subclass_that_changes_only_forward_is_not_cropped():
    class DoubledCells(V1Cells):
        def forward(self, images):
            return 2 * super().forward(images)

    runner = ModelRunner(striate.Model(nn.Sequential(DoubledCells()), Preprocessing(32)))
    inputs = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    with runner.inference_context():
        assert build_cropped_forward(runner, runner.get_layer("0"), torch.zeros(1, 3, 32, 32), inputs) is None


@pytest.mark.slow
def test_cells_with_surrounds_are_selected_as_from_the_entire_layer():
    preprocessing = Preprocessing(112)
    cells = Population(FLAGSHIP_SEEDS[:4], preprocessing.mean, preprocessing.std)
    source = create_source(striate.Model(nn.Sequential(cells), preprocessing, 4))
    gratings = SIZE_GRATINGS[::97]
    actual = CentredUnitRecorder(source, "0").record_responses(gratings)
    with mock.patch.object(unit_selection, "build_cropped_forward", return_value=None):
        expected = CentredUnitRecorder(source, "0").record_responses(gratings)
    np.testing.assert_allclose(actual, expected, atol=1e-2, rtol=1e-4)


def test_layer_without_units_on_the_gratings_raises_error():
    corner_only = nn.Sequential(nn.Conv2d(3, 4, 3, 32), nn.ReLU())
    source = create_source(striate.Model(corner_only, striate.Preprocessing(32), 8))
    with pytest.raises(striate.StriateError, match="No unit of 1 has its receptive field"):
        CentredUnitRecorder(source, "1")
