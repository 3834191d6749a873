"""Extraction of activations into files."""

import json

import h5py
import numpy as np
import pytest
import torch
import xarray
from PIL import Image

import striate
from tests.support.models import create_tiny_model
from tests.support.synthetic_data import make_textures, save_images

MODEL = "cnn2_relu_cifar10"
LAYER = "block1.pool"
IMAGE_COUNT = 300  # more than one batch


@pytest.fixture(scope="module")
def images():
    return make_textures(IMAGE_COUNT)


@pytest.fixture(scope="module")
def expected_activations(images):
    preprocess = striate.preprocessing(MODEL)
    inputs = torch.stack([preprocess(Image.fromarray(image)) for image in images])
    return striate.load_model(MODEL).block1(inputs).detach()


def read_activation_file(path):
    """Return the activations of `LAYER` and the image names."""
    if path.suffix == ".npy":
        return np.load(path), json.loads(path.with_suffix(".images.json").read_text())["images"]
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return file[LAYER][:], file["image"].asstr()[:]
    dataset = xarray.load_dataset(path)
    return dataset[LAYER].values, dataset["image"].values


@pytest.mark.parametrize("suffix", [".nc", ".h5", ".npy"])
def test_file_holds_activations_and_image_names(suffix, images, expected_activations, tmp_path, cli):
    output_path = tmp_path / f"activations{suffix}"
    expected_names = save_images(images, tmp_path / "images")
    for _ in range(2):  # the second run may replace the output of the first
        cli("extract", MODEL, "--layer", LAYER, "--images", tmp_path / "images", "-o", output_path)
    actual_activations, actual_names = read_activation_file(output_path)
    np.testing.assert_allclose(actual_activations, expected_activations, atol=1e-4)
    assert list(actual_names) == expected_names


def test_unrelated_file_is_not_overwritten(tmp_path):
    path = tmp_path / "responses.npy"
    np.save(path, np.arange(3))
    with pytest.raises(striate.StriateError, match="responses.npy"):
        striate.extract(create_tiny_model(), "1", images=make_textures(2), output=path)
    assert np.load(path).tolist() == [0, 1, 2]
