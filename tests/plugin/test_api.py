"""The keywords with which `score`, `compare` and `map` select models, benchmarks and outputs."""

import json

import pandas as pd
import pytest

import striate
from striate.benchmarks.catalogue import load_catalogue
from tests.support.environment import needs_data
from tests.support.models import create_tiny_model

MODEL = "complexcell_mnist"
BENCHMARK = "simulated.V1-pls"
COLOUR_BENCHMARK = "filters-color"  # it does not apply to a model of greyscale images


@pytest.fixture
def small_catalogue(monkeypatch):
    """Limit `all_benchmarks` to an applicable, an inapplicable and a layer selection benchmark."""
    catalogue = load_catalogue()
    names = BENCHMARK, COLOUR_BENCHMARK, "CoenCagli2015public.V1-pls"
    monkeypatch.setattr("striate.api.load_catalogue", lambda: {name: catalogue[name] for name in names})


def test_all_benchmarks_skips_inapplicable_and_selection_benchmarks(small_catalogue, capsys):
    results = striate.score(MODEL, all_benchmarks=True)
    assert [result.benchmark for result in results] == [BENCHMARK]
    assert f"Skipped {COLOUR_BENCHMARK}" in capsys.readouterr().err


def test_all_flag_matches_all_benchmarks(small_catalogue, cli):
    actual = json.loads(cli("score", MODEL, "--all", "--json"))
    assert actual == [result.to_dict() for result in striate.score(MODEL, all_benchmarks=True)]


def test_all_benchmarks_does_not_skip_a_named_benchmark(small_catalogue):
    with pytest.raises(striate.StriateError, match="grey"):
        striate.score(MODEL, COLOUR_BENCHMARK, all_benchmarks=True)


def test_all_benchmarks_rejects_an_unknown_option():
    with pytest.raises(striate.StriateError, match="Unknown option 'limt'. Nearest: limit"):
        striate.score(MODEL, all_benchmarks=True, limt=5)


def test_pixel_baseline_is_appended():
    actual = striate.score(MODEL, BENCHMARK, pixel_baseline=True)
    assert actual == striate.score([MODEL, "pixels"], BENCHMARK)


def test_pixels_are_not_their_own_baseline():
    assert len(striate.score("pixels", BENCHMARK, pixel_baseline=True)) == 1


@needs_data
def test_save_units_writes_the_model_and_not_its_control(tmp_path):
    result, _ = striate.score(MODEL, BENCHMARK, control=True, save_units=tmp_path / "units.csv")
    assert pd.read_csv(tmp_path / "units.csv").r.to_numpy() == pytest.approx(result.to_xarray().r.values)


def test_save_units_rejects_several_results(tmp_path):
    with pytest.raises(striate.StriateError, match="`save_units` requires one model.*got 2"):
        striate.score([MODEL, "pixels"], BENCHMARK, save_units=tmp_path / "units.csv")


def test_units_and_predictions_need_different_files(tmp_path):
    with pytest.raises(striate.StriateError, match="must be different files"):
        striate.score(MODEL, BENCHMARK, save_units=tmp_path / "a.csv", save_predictions=tmp_path / "a.csv")


def test_empty_model_list_is_rejected():
    with pytest.raises(striate.StriateError, match="At least one model"):
        striate.score([], BENCHMARK)


def test_compare_with_untrained_uses_consecutive_seeds():
    models = [create_tiny_model(seed) for seed in range(2)]
    (difference,) = striate.compare(models, "untrained", BENCHMARK, layer_a="1", layer_b="1", seed=5)
    controls = [
        striate.score(model, BENCHMARK, "1", untrained=True, seed=seed)
        for model, seed in zip(models, (5, 6), strict=True)
    ]
    assert difference.ids[2:] == [control.id for control in controls]
