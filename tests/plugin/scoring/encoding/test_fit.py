"""`fit_encoding_model`, against scikit-learn, the metrics and planted receptive fields."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Ridge, RidgeCV
from torch import nn

import striate
from striate.benchmarks.activations import buffers
from striate.benchmarks.metrics.alpha_search import ALPHAS
from tests.plugin.scoring.encoding.conftest import IMAGES, NEW_IMAGES, TRIALS, fit_tiny_model
from tests.support.models import create_tiny_model
from tests.support.recordings import make_long_table, score_tiny_model
from tests.support.synthetic_data import simulate_trials

ESTIMATORS = {"pls": PLSRegression(25, scale=False), "ridge": Ridge(1), "ridgecv": RidgeCV(ALPHAS.numpy())}


def compute_features(images, depth):
    model = create_tiny_model()
    inputs = torch.stack([model.preprocess(Image.fromarray(image)) for image in images])
    with torch.no_grad():
        return model.module[:depth](inputs).flatten(1).double().numpy()


@pytest.mark.parametrize(
    ("readout", "depth", "unit_count"),
    [("pls", 2, 6), ("pls", 2, 70), ("ridge", 2, 6), ("ridge", 6, 6), ("ridgecv", 2, 6), ("ridgecv", 6, 6)],
)
def test_predictions_match_scikit_learn(readout, depth, unit_count):
    trials = 5 + simulate_trials(IMAGES, unit_count)
    encoder = fit_tiny_model(readout, str(depth - 1), responses=trials)
    features = compute_features(IMAGES, depth)
    responses = trials.mean(2)
    estimator = ESTIMATORS[readout]
    expected = estimator.fit(features, responses).predict(compute_features(NEW_IMAGES, depth))
    np.testing.assert_allclose(encoder.predict(NEW_IMAGES), expected, atol=2e-4)

    held_out = encoder.held_out
    np.testing.assert_allclose(held_out["observed"], responses, rtol=1e-6)
    folds = held_out["fold"].values[:, 0]
    assert np.bincount(folds).tolist() == [20, 20, 20]
    for fold in range(3):
        is_test = folds == fold
        expected = estimator.fit(features[~is_test], responses[~is_test]).predict(features[is_test])
        np.testing.assert_allclose(held_out["predicted"][is_test], expected, atol=2e-4)


@pytest.mark.parametrize("readout", ["pls", "ridgecv", "spatial"])
def test_fixed_split_gives_the_predictions_of_the_metric(readout):
    table = make_long_table(TRIALS, image=np.arange(1, 61), unit=list("abcdef"), repeat=range(4))
    table["set"] = np.where(table["image"] > 50, "test", "train")
    options = {"split": "set", "axes": None, "count_from": 1}
    result = score_tiny_model(table, IMAGES, metric=readout, **options)
    assert result.benchmark.endswith(f"-{readout}")
    encoder = fit_tiny_model(readout, responses=table, **options)
    expected = result.evidence()["predicted"]
    np.testing.assert_allclose(encoder.predict(IMAGES[50:]), expected, atol=2e-4)
    np.testing.assert_allclose(encoder.held_out["predicted"], expected, atol=2e-4)


def test_sessions_are_fitted_to_their_own_images():
    tables = []
    for session, rows in {"early": slice(0, 40), "late": slice(25, 60)}.items():
        table = make_long_table(TRIALS[rows], image=np.arange(1, 61)[rows], unit=list("abcdef"), repeat=range(4))
        tables.append(table.assign(session=session))
    encoder = fit_tiny_model("ridge", responses=pd.concat(tables), axes=None, count_from=1, role="session=session")
    estimator = Ridge(1).fit(compute_features(IMAGES[25:], 2), TRIALS[25:].mean(2))
    expected = estimator.predict(compute_features(NEW_IMAGES, 2))[:, 1]
    np.testing.assert_allclose(encoder.predict(NEW_IMAGES)[:, 7], expected, atol=2e-4)
    assert encoder.metadata.units[7] == "late/b"
    assert encoder.held_out["predicted"].count("image").values.tolist() == [40] * 6 + [35] * 6


@pytest.mark.parametrize("readout", ["ridgecv", pytest.param("spatial", marks=pytest.mark.slow)])
def test_default_layer_is_the_one_that_drives_the_responses(readout):
    images = np.random.default_rng(0).integers(0, 256, (150, 8, 8, 3), dtype=np.uint8)
    network = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(3, 2, 1), nn.Flatten(), nn.Linear(32, 25))
    network[1].weight.data[:, 0] = 0  # later layers lack the red channel
    responses = images[:, :4, :4, :1, None].mean((1, 2)) + np.random.default_rng(1).normal(size=(150, 3, 2))
    model = striate.Model(network, striate.Preprocessing(8), 4)
    encoder = fit_tiny_model(readout, None, model, responses, images)
    assert encoder.metadata.layer.name == "0"
    assert encoder.held_out["r"].min() > 0.8


class PatchTokens(nn.Module):
    """Patch tokens in column-major order, after a class token."""

    def __init__(self):
        super().__init__()
        self.embed = nn.AvgPool2d(4)
        self.cls_token = nn.Parameter(torch.ones(1, 1, 3))

    def forward(self, images):
        tokens = self.embed(images).mT.flatten(2).mT
        return torch.cat([self.cls_token.expand(len(images), -1, -1), tokens], dim=1)


@pytest.mark.parametrize(
    "module", [PatchTokens(), nn.Sequential(nn.ZeroPad2d((8, 0, 0, 8)), nn.AvgPool2d(4))], ids=["tokens", "padded"]
)
def test_planted_receptive_fields_are_recovered_in_degrees(module):
    coarse = np.random.default_rng(0).integers(0, 256, (200, 8, 8, 3), dtype=np.uint8)
    images = coarse.repeat(3, axis=1).repeat(3, axis=2)  # 6° wide, so 4 pixels per degree
    pixel_degrees = (np.arange(24) - 11.5) / 4
    x, y = np.meshgrid(pixel_degrees + 1, -pixel_degrees)
    centres = [(-0.7, 1.5), (2.5, -1.0), (0.5, -1.8)]
    fields = np.stack([np.exp(-((x - x0) ** 2 + (y - y0) ** 2) / 2 / 0.7**2) for x0, y0 in centres])
    responses = np.einsum("nyxu,uyx->nu", images, fields)[..., None]
    model = striate.Model(nn.Sequential(module), striate.Preprocessing(32), 8)
    encoder = fit_tiny_model("spatial", "0", model, responses, images, degrees=6, offset=(1, 0), folds=2)
    receptive_fields = encoder.receptive_fields
    np.testing.assert_allclose(np.stack([receptive_fields["x"], receptive_fields["y"]], 1), centres, atol=0.35)
    np.testing.assert_allclose(receptive_fields["size"], 0.7, atol=0.35)
    assert encoder.held_out["r"].min() > 0.85


def test_disk_buffers_give_the_same_spatial_fit(spatial_encoder, monkeypatch):
    monkeypatch.setattr(buffers, "MAX_MEMORY_BYTES", 0)
    encoder = fit_tiny_model("spatial", degrees=3, offset=(0.4, -0.2))
    np.testing.assert_allclose(encoder.held_out["predicted"], spatial_encoder.held_out["predicted"], atol=1e-5)


def test_encoder_does_not_share_or_change_the_users_module():
    model = create_tiny_model()
    encoder = fit_tiny_model(model=model)
    expected = encoder.predict(NEW_IMAGES)
    assert all(parameter.requires_grad for parameter in model.module.parameters())
    model.module[0].weight.data.zero_()
    np.testing.assert_array_equal(encoder.predict(NEW_IMAGES), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"readout": "rdm"}, "Unknown readout"),
        ({"folds": 1}, "`folds` must be"),
        ({"folds": 30}, "Use fewer `folds`"),
        ({"readout": "spatial", "layer": "5"}, "no grid of positions"),
        ({"output": "encoder.pt"}, "must end in .safetensors"),
        ({"min_reliability": 0.9999}, "Lower `min_reliability`"),
    ],
)
def test_invalid_option_raises(options, message):
    with pytest.raises(striate.StriateError, match=message):
        fit_tiny_model(**options)


def test_benchmark_without_units_raises():
    with pytest.raises(striate.StriateError, match="no single-unit responses"):
        striate.fit_encoding_model("pixels", "Kriegeskorte2008public.IT-rdm")
