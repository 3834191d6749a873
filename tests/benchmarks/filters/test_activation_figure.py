"""The activation figure shows each response at its position in the image."""

import numpy as np
from PIL import Image
from torch import nn
from torchvision import transforms

import striate
from tests.support.layouts import REARRANGEMENTS, create_cube_model
from tests.support.synthetic_data import make_textures

IMAGE = Image.fromarray(make_textures(1, 64)[0])


def get_drawn_maps(figure):
    return [np.asarray(panel.images[0].get_array()) for panel in figure.axes[1:] if panel.images]


def test_tokens_are_drawn_as_the_map_that_they_came_from():
    model = create_cube_model(REARRANGEMENTS["shuffled tokens"])
    actual, expected = (get_drawn_maps(striate.plot("activations", model, image=IMAGE, layer=name)) for name in "10")
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_cropped_and_uncropped_maps_are_aligned_before_subtraction():
    module, preprocessing = nn.Sequential(nn.Identity()), striate.Preprocessing(64, (0, 0, 0), (1, 1, 1))
    cropping = transforms.Compose([transforms.CenterCrop(32), transforms.ToTensor()])
    models = striate.Model(module, preprocessing), striate.Model(module, cropping)
    _, cropped, difference = get_drawn_maps(striate.plot("activations", *models, image=IMAGE, layer="0"))
    assert difference.std() < 0.15 * cropped.std()
