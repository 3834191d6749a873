"""The `cortex_v2` front end, with its shipped weights."""

import pytest
import torch
from torch import nn

import striate
from striate.model_zoo.architectures.adapted_retrofit import AdaptedRetrofit
from striate.model_zoo.architectures.cortex_decoder import build_cortex_front_end
from striate.model_zoo.training.view_objectives import DECODER_PATH
from tests.support.synthetic_data import make_textures


@pytest.fixture(scope="module")
def front_end():
    """Return the shipped front end, rebuilt for ImageNet's standardization instead of its own."""
    preprocessing = striate.Preprocessing()
    network = build_cortex_front_end(preprocessing.mean, preprocessing.std)
    network.load_state_dict(striate.load_model(DECODER_PATH).front_end.state_dict())
    return network.requires_grad_(False)


def standardize(pixels):
    return striate.Preprocessing().standardize(pixels)


def test_screen_grey_decodes_to_itself(front_end):
    images = standardize(torch.full((1, 32, 32, 3), 128))
    torch.testing.assert_close(front_end(images), images, atol=1e-3, rtol=0)


def test_decoder_explains_most_of_image_variance(front_end):
    images = standardize(torch.from_numpy(make_textures(4, 64)))
    assert (front_end(images) - images).square().mean() < 0.1 * images.var((2, 3)).mean()


def test_base_receives_nothing_but_cell_rates():
    network = AdaptedRetrofit(nn.Sequential(nn.Conv2d(3, 4, 3), nn.Flatten()), size=18)
    images = standardize(torch.from_numpy(make_textures(2, 18)))
    assert not torch.equal(*network(images))
    network.front_end.v1.register_forward_hook(lambda _cells, _inputs, rates: rates[:1].expand_as(rates))
    torch.testing.assert_close(*network(images))
