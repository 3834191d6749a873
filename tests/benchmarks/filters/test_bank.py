"""A bank's filters are those that act on the image, in the image's orientation and at its scale."""

import numpy as np
import pytest
import torch
from torch import nn
from torchvision import transforms

import striate
from tests.support.layouts import FunctionModule
from tests.support.models import create_filter_model, make_gabor
from tests.support.stateful_modules import FusingBlock

FILTERS = [np.stack([make_gabor(30, frequency=0.14, phase=90, width=4, size=17)] * 3)] * 2


@pytest.mark.parametrize(("transform", "expected"), [(torch.clone, 30), (lambda images: images.flip(3), 150)])
def test_orientation_is_measured_in_image_coordinates(transform, expected):
    model = create_filter_model(FILTERS)
    model.module.insert(0, FunctionModule(transform))
    assert striate.filters(model)["orientation"][0] == pytest.approx(expected, abs=5)


def test_recorded_frequency_is_per_input_pixel_after_a_crop():
    plain = create_filter_model(FILTERS, nn.ReLU())
    cropping = transforms.Compose([transforms.Resize(55), transforms.CenterCrop(33), plain.preprocess])
    expected = striate.filters(plain, "1")["frequency"][0]
    assert striate.filters(striate.Model(plain.module, cropping), "1")["frequency"][0] == pytest.approx(expected, 0.1)


class MergingFirstLayer(nn.Conv2d):
    def train(self, mode=True):
        if mode != self.training:
            self.weight.data = self.weight.data.mT.contiguous()
        return super().train(mode)


def test_filters_are_read_in_evaluation_mode():
    model = create_filter_model(FILTERS)
    model.module[0].__class__ = MergingFirstLayer
    assert striate.filters(model)["orientation"][0] == pytest.approx(60, abs=5)


def test_first_layer_that_eval_replaces_is_read():
    model = create_filter_model(FILTERS)
    block = FusingBlock()
    block.conv, block.norm = model.module[0], nn.BatchNorm2d(2)
    model.module[0] = block
    assert striate.filters(model)["orientation"][0] == pytest.approx(30, abs=5)


def test_convolution_after_a_fixed_front_end_requires_an_explicit_layer():
    module = nn.Sequential(nn.PixelUnshuffle(2), nn.Conv2d(12, 16, 3))
    model = striate.Model(module, striate.Preprocessing(32), 4)
    with pytest.raises(striate.StriateError, match="do not act on the image itself"):
        striate.score(model, "filters-color")
    assert striate.score(model, "filters-color", "1").details["from"] == "responses"
