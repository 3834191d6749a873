"""`extract` names each dimension by its measured role. All axes of these layers have length 8, unless split."""

import json
from unittest import mock

import h5py
import numpy as np
import pytest
import xarray
from torch import nn

import striate
from striate.benchmarks.activations import model_runner
from tests.support.layouts import PREPROCESSING, REARRANGEMENTS, create_cube_model
from tests.support.synthetic_data import make_textures

IMAGES = make_textures(3)


@pytest.mark.parametrize(
    ("rearrangement", "expected"),
    [
        ("mirrored map", "channel y x"),
        ("rotated map", "channel x y"),
        ("einsum", "x channel y"),
        ("NumPy", "y x channel"),
        ("tokens", "token channel"),
        ("channels before tokens", "channel token"),
        ("heads", "channel1 token channel2"),
        ("windows in the batch", "token1 token2 channel"),
    ],
)
def test_names_follow_the_layout(rearrangement, expected):
    activations = striate.extract(create_cube_model(REARRANGEMENTS[rearrangement]), "1", images=IMAGES)
    assert activations.dims == ("image", *expected.split())


def test_flattened_map_has_no_role():
    assert striate.extract(create_cube_model(nn.Flatten()), "1", images=IMAGES).dims == ("image", "axis1")


def test_pooling_equals_mean_over_named_dimensions():
    model = create_cube_model(REARRANGEMENTS["einsum"])
    pooled = striate.extract(model, "1", images=IMAGES, pool="mean")
    assert pooled.dims == ("image", "channel")
    np.testing.assert_allclose(pooled, striate.extract(model, "1", images=IMAGES).mean(["y", "x"]), atol=1e-5)


def test_several_layers_have_prefixed_names(tmp_path):
    model = create_cube_model(REARRANGEMENTS["tokens"])
    dataset = striate.extract(model, ["0", "1"], images=IMAGES)
    assert dataset["0"].dims == ("image", "0_channel", "0_y", "0_x")
    assert dataset["1"].dims == ("image", "1_token", "1_channel")
    path = striate.extract(model, ["0", "1"], images=IMAGES, output=tmp_path / "activations.nc")
    assert xarray.load_dataset(path).equals(dataset)


def read_dimensions(path):
    if path.suffix == ".npy":
        return json.loads(path.with_suffix(".images.json").read_text())["dimensions"]
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return [axis.label for axis in file["1"].dims]
    return list(xarray.load_dataset(path)["1"].dims)


@pytest.mark.parametrize("suffix", [".nc", ".h5", ".npy"])
def test_file_has_dimension_names(suffix, tmp_path):
    model = create_cube_model(REARRANGEMENTS["einsum"])
    path = striate.extract(model, ["1"], images=IMAGES, output=tmp_path / f"activations{suffix}")
    assert read_dimensions(path) == ["image", "x", "channel", "y"]


def test_layer_named_like_a_dimension_is_extracted():
    network = nn.Sequential()
    network.add_module("y", nn.Conv2d(3, 8, 4, 4))
    activations = striate.extract(striate.Model(network, PREPROCESSING), "y", images=IMAGES)
    assert activations.dims == ("image", "y_channel", "y_y", "y_x")


def test_failed_probe_gives_numbered_dimensions():
    with mock.patch.object(model_runner, "track_layouts", side_effect=RuntimeError("unsupported operator")):
        activations = striate.extract(create_cube_model(), "0", images=IMAGES)
    assert activations.dims == ("image", "axis1", "axis2", "axis3")
