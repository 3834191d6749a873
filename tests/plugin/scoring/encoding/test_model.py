"""An encoding model as a file, as a MODEL, as a module and on the command line."""

import copy
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors
import safetensors.torch
import torch
import xarray as xr
from PIL import Image
from torch import nn

import striate
from striate.model_zoo.sources import requires_code_execution
from tests.plugin.scoring.encoding.conftest import IMAGES, NEW_IMAGES, TRIALS, fit_tiny_model
from tests.support.models import create_tiny_model
from tests.support.recordings import score_tiny_model
from tests.support.synthetic_data import make_textures, save_images, simulate_trials

SCRIPT = """
from pathlib import Path
from tests.support.models import create_tiny_model

Path("script_ran").touch()

def build():
    return create_tiny_model()
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_saved_encoder_keeps_its_predictions_and_geometry(spatial_encoder):
    spatial_encoder.save("v4.safetensors")
    loaded = striate.load_encoding_model("v4.safetensors", create_tiny_model())
    xr.testing.assert_identical(loaded.predict(NEW_IMAGES), spatial_encoder.predict(NEW_IMAGES))
    xr.testing.assert_identical(loaded.held_out, spatial_encoder.held_out)
    xr.testing.assert_identical(loaded.receptive_fields, spatial_encoder.receptive_fields)


def test_other_base_model_is_rejected(spatial_encoder):
    spatial_encoder.save("v4.safetensors")
    other_code = create_tiny_model()
    other_code.module[1] = nn.GELU()
    other_preprocessing = replace(create_tiny_model(), preprocess=striate.Preprocessing(32, (0.5,) * 3))
    cases = [
        (None, "in memory"),
        (create_tiny_model(seed=1), "hash of its weights"),
        (other_code, "preprocessing differs"),
        (other_preprocessing, "preprocessing differs"),
    ]
    for model, message in cases:
        with pytest.raises(striate.StriateError, match=message):
            striate.load_encoding_model("v4.safetensors", model)


def test_damaged_or_newer_file_is_rejected(spatial_encoder):
    path = Path("v4.safetensors")
    spatial_encoder.save(path)
    content = path.read_bytes()
    for damaged, message in [(content[:-1] + bytes([content[-1] ^ 1]), "checksum"), (content[:-9], "damaged")]:
        path.write_bytes(damaged)
        with pytest.raises(striate.StriateError, match=message):
            striate.load_encoding_model(path, create_tiny_model())
    safetensors.torch.save_file({}, path, {"striate_encoding_model": json.dumps({"format_version": 2})})
    with pytest.raises(striate.StriateError, match="(?i)upgrade"):
        striate.load_encoding_model(path)


def test_script_runs_only_if_the_user_names_it():
    Path("net.py").write_text(SCRIPT)
    expected = fit_tiny_model(model="net.py:build", output="v4.safetensors").predict(NEW_IMAGES, degrees=4)
    Path("script_ran").unlink()
    for load in (striate.load_encoding_model, striate.load_model):
        with pytest.raises(striate.StriateError, match="only if you name it"):
            load("v4.safetensors")
    assert not Path("script_ran").exists()
    assert requires_code_execution("net.py:build+v4.safetensors")
    np.testing.assert_array_equal(striate.predict("v4.safetensors", NEW_IMAGES, model="net.py:build"), expected)
    np.testing.assert_array_equal(striate.extract("net.py:build+v4.safetensors", "units", images=NEW_IMAGES), expected)


def test_gradient_matches_finite_differences(spatial_encoder):
    encoder = copy.deepcopy(spatial_encoder).double().train()
    assert not encoder.base.training
    inputs = encoder.preprocess(Image.fromarray(IMAGES[0]))[None].double().requires_grad_()
    assert torch.autograd.gradcheck(encoder, inputs, fast_mode=True)
    with pytest.raises(striate.StriateError, match="requires activations of shape"):
        encoder(torch.zeros(1, 3, 40, 40).double())


def test_encoder_from_inference_mode_is_differentiable():
    model = create_tiny_model()
    with torch.inference_mode():
        fitted = fit_tiny_model(model=model, output="v4.safetensors")
        loaded = striate.load_encoding_model("v4.safetensors", model)
    for encoder in (fitted, loaded):
        inputs = torch.ones(1, 3, 32, 32, requires_grad=True)
        encoder(inputs).sum().backward()
        assert inputs.grad.any()


def test_base_layers_of_an_encoder_can_be_recorded(spatial_encoder):
    actual = striate.extract(spatial_encoder, "base.0", images=NEW_IMAGES)
    np.testing.assert_array_equal(actual, striate.extract(create_tiny_model(), "0", images=NEW_IMAGES))


def test_encoder_is_scored_on_other_data_but_not_on_its_training_data():
    encoder = fit_tiny_model()
    with pytest.raises(striate.StriateError, match="cannot test it"):
        score_tiny_model(TRIALS, IMAGES, None, encoder, metric="ridge")
    images = make_textures(40, seed=2)
    result = score_tiny_model(simulate_trials(images), images, None, encoder, metric="ridge")
    assert result.layer == "units"


def test_commands_fit_and_predict(cli):
    save_images(IMAGES, Path("stimuli"))
    np.save("responses.npy", TRIALS)
    recordings = "--responses responses.npy --images stimuli --region V4 --degrees 4 --field-of-view 5"
    outputs = "-o v4.safetensors --save-units units.csv --save-predictions held_out.nc"
    assert "Median r" in cli(*f"fit cnn2_relu_cifar10 --layer block1.pool --folds 2 {recordings} {outputs}".split())
    assert "60 images × 6 units" in cli(*["predict", "v4.safetensors", "--images", "stimuli", "-o", "predicted.csv"])
    encoder = striate.load_encoding_model("v4.safetensors")
    np.testing.assert_allclose(pd.read_csv("predicted.csv", index_col="image"), encoder.predict("stimuli"), rtol=1e-6)
    np.testing.assert_allclose(pd.read_csv("units.csv")["x"], encoder.receptive_fields["x"])
    np.testing.assert_array_equal(xr.load_dataset("held_out.nc")["predicted"], encoder.held_out["predicted"])
    assert "cannot change" in cli("layers", "v4.safetensors", "--size", 64, fails=True)
