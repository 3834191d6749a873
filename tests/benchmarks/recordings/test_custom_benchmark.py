"""Scores on a user's own recordings."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import striate
from striate.benchmarks.metrics.splits import shuffle_splits
from tests.support.models import create_tiny_model
from tests.support.recordings import IMAGE_NAMES, IMAGES, MEANS, TRIALS, UNIT_NAMES, make_long_table, score_tiny_model
from tests.support.synthetic_data import make_textures, simulate_trials


def test_missing_repeats_and_silent_units_are_excluded_and_counted():
    trials = TRIALS.copy()
    trials[::2, :, 2] = np.nan  # missing repeats
    trials[:, 1] = 4.0  # a silent unit
    trials[3, 2] = np.nan  # a unit without one stimulus
    trials[7] = np.nan  # a stimulus without responses
    result = score_tiny_model(trials, axes="stimuli,units,repeats")
    expected = {"stimuli without responses": 1, "units with missing stimuli": 1, "silent units": 1}
    assert result.details["left_out"] == expected
    assert result.details["units"] == 4
    assert result.raw > 0.5
    assert 0.5 < result.ceiling < 1


def test_single_unit_without_repeats_has_no_ceiling():
    result = score_tiny_model(MEANS[:, 0])
    assert result.ceiling is None
    assert result.score == result.raw > 0.3


def test_reliability_is_estimated_on_training_stimuli_only():
    trials = np.concatenate([TRIALS, np.random.default_rng(0).normal(size=(40, 1, 4))], axis=1)
    test_rows = shuffle_splits(40)[0].test
    trials[test_rows, -1] = 100 * np.arange(len(test_rows))[:, None]  # reliable only where the first split tests it
    correlations = score_tiny_model(trials, min_reliability=0.6, missing="none").to_xarray()["r_per_split"].values
    assert np.isnan(correlations[0, -1])
    assert not np.isnan(correlations[0, :-1]).any()
    assert not np.isnan(correlations[1:, -1]).all()


@pytest.fixture
def score_arguments(tmp_path, image_directory):
    """The command that scores a long table, a.csv, whose units are labelled by animal."""
    table = make_long_table(TRIALS, image=IMAGE_NAMES, unit=UNIT_NAMES, repeat=range(4))
    table.assign(Animal=np.where(table["unit"] < "u3", "=Ann", "Bo")).to_csv(tmp_path / "a.csv", index=False)
    inputs = ["--responses", tmp_path / "a.csv", "--images", image_directory]
    return ["score", "complexcell_mnist", *inputs, "--region", "v4", "--degrees", "2"]


def test_saved_predictions_reproduce_reported_scores(score_arguments, tmp_path, cli):
    outputs = ["--save-units", tmp_path / "u.csv", "--save-predictions", tmp_path / "p.nc"]
    (record,) = json.loads(cli(*score_arguments, "--json", *outputs))
    splits = xr.load_dataset(tmp_path / "p.nc").groupby("test_split")
    correlations = np.array([xr.corr(split["predicted"], split["observed"], "presentation") for _, split in splits])
    np.testing.assert_allclose(pd.read_csv(tmp_path / "u.csv")["r"], correlations.mean(0))
    assert record["raw"] == pytest.approx(np.median(correlations, axis=1).mean())
    expected_raw = np.median(correlations[:, 3:], axis=1).mean()
    assert record["details"]["by_label"]["animal"]["Bo"]["raw"] == pytest.approx(expected_raw)


def test_saved_unit_labels_escape_spreadsheet_formulas(score_arguments, tmp_path, cli):
    cli(*score_arguments, "--save-units", tmp_path / "u.csv")
    assert pd.read_csv(tmp_path / "u.csv")["animal"][0] == "'=Ann"


def test_score_command_prints_unit_label_scores(score_arguments, cli):
    assert "Bo " in cli(*score_arguments)


def test_save_units_does_not_overwrite_input(score_arguments, tmp_path, cli):
    assert "one of the input files" in cli(*score_arguments, "--save-units", tmp_path / "a.csv", fails=True)


@pytest.mark.parametrize("metric", ["pls", "rdm"])
def test_nested_selection_finds_generating_layer(metric):
    images = make_textures(120)
    result = score_tiny_model(simulate_trials(images, 60, noise=0.1, depth=4), images, layer=None, metric=metric)
    assert result.layer == "3"
    assert list(result.details["layer_scores"]) == ["1", "3"]


def test_any_region_uses_nested_selection():
    images = make_textures(90)
    responses = simulate_trials(images, 60, noise=0.1, depth=4)
    expected = score_tiny_model(responses, images, layer=None, region="VISp").raw
    striate.add_benchmark("Lab.VISp", responses, images, region="VISp", degrees=4)
    result = striate.score(create_tiny_model(), "Lab.VISp")
    assert (result.layer, result.layer_choice, result.raw) == ("3", "nested", pytest.approx(expected))


class RandomProjections(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.projections = torch.nn.ModuleList(torch.nn.Linear(192, 30) for _ in range(12))

    def forward(self, images):
        return [projection(images.flatten(1)) for projection in self.projections]


def test_nested_selection_has_no_selection_bias():
    """On pure noise the best of many layers scores above chance. The nested score must not."""
    torch.manual_seed(0)
    model = striate.Model(RandomProjections(), striate.Preprocessing(8), 4)
    rng = np.random.default_rng(0)
    images = rng.integers(0, 255, (100, 8, 8, 3), dtype=np.uint8)
    results = [score_tiny_model(rng.normal(size=100), images, None, model, metric="ridge") for _ in range(12)]
    assert abs(np.mean([result.raw for result in results])) < 0.08
    assert np.mean([max(result.details["layer_scores"].values()) for result in results]) > 0.15


def test_all_metrics_share_one_forward_pass():
    model = create_tiny_model()
    batch_sizes = []
    model.module[0].register_forward_hook(lambda _, inputs, __: batch_sizes.append(len(inputs[0])))
    metrics = ["pls", "ridge", "ridgecv", "rdm", "cka"]
    results = score_tiny_model(TRIALS, IMAGES, model=model, metric=metrics)
    assert [result.benchmark for result in results] == [f"recordings.V4-{metric}" for metric in metrics]
    assert sum(batch_sizes) == 40 + 8  # eight probe images find the layers
