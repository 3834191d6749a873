"""Reading of layers during a forward pass."""

import numpy as np

import striate
from tests.support.models import create_tiny_model
from tests.support.synthetic_data import make_textures


def test_layer_is_read_before_in_place_relu_modifies_it():
    dataset = striate.extract(create_tiny_model(), ["0", "1"], images=make_textures(3))
    assert dataset["0"].min() < 0
    assert np.array_equal(dataset["0"].values.clip(0), dataset["1"].values)
