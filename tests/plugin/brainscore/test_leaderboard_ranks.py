"""The leaderboard's own CSV export, and the ranks of local scores within it."""

import json
from types import SimpleNamespace

import pandas as pd
import pytest

import striate
from striate.benchmarks.catalogue import load_catalogue
from striate.benchmarks.tuning.marques.family import MARQUES_BENCHMARKS
from striate.brainscore.leaderboard_scores import compute_result_rank
from tests.support.environment import DATA_DIRECTORY, needs_data

EXPORT_PATH = DATA_DIRECTORY / "leaderboard-2024-12/scores.csv"
BENCHMARK_ID = "Marques2020_Ringach2002-max_dc"
MODEL_NAME = "cnn2_divnorm_cifar10"

pytestmark = needs_data


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    """A cache with the imported export. Sharing it lets the tests compute the 15 scores once."""
    directory = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("STRIATE_CACHE", str(directory))
        imported_scores = {model.name: model.scores for model in striate.import_scores(EXPORT_PATH)}
    return SimpleNamespace(directory=directory, imported_scores=imported_scores)


@pytest.fixture(autouse=True)
def cache(shared_cache, monkeypatch):
    monkeypatch.setenv("STRIATE_CACHE", str(shared_cache.directory))


@pytest.fixture(autouse=True)
def without_v4_column(monkeypatch):
    """Omit the column that takes longest. test_cowley2026.py covers it."""
    catalogue = load_catalogue()
    del catalogue["Cowley2026.V4-pls"]
    monkeypatch.setattr("striate.brainscore.leaderboard_scores.load_catalogue", lambda: catalogue)


@pytest.fixture(scope="module")
def reference_scores():
    column = pd.read_csv(EXPORT_PATH).drop_duplicates()[BENCHMARK_ID]
    return pd.to_numeric(column, errors="coerce").dropna()


def test_exported_scores_are_imported(shared_cache):
    assert shared_cache.imported_scores["resnet50_tutorial"]["Marques2020_Ringach2002-modulation_ratio"] == 0.585


def test_duplicate_model_names_are_disambiguated(shared_cache):
    assert "alexnet" not in shared_cache.imported_scores
    assert sum(name.startswith("alexnet (") for name in shared_cache.imported_scores) > 1


def test_rank_counts_the_higher_imported_scores(reference_scores):
    actual = compute_result_rank(SimpleNamespace(benchmark=BENCHMARK_ID, model="new", score=0.9))
    assert actual == (1 + sum(reference_scores > 0.9), 1 + len(reference_scores))


def test_command_reports_coverage_layer_and_rank(cli, reference_scores):
    output = cli("leaderboard", MODEL_NAME)
    assert "15 of the site's columns, which numbered 106" in output
    assert "V1 is the layer block" in output
    assert "may choose another" in output
    assert f"of {len(reference_scores) + 1}" in output


def test_json_output_has_a_row_for_each_benchmark(cli):
    rows = json.loads(cli("leaderboard", MODEL_NAME, "--json"))
    assert [row["benchmark"] for row in rows] == [benchmark.id for benchmark in MARQUES_BENCHMARKS]


def test_model_does_not_differ_from_itself():
    (comparison,) = striate.compare(MODEL_NAME, MODEL_NAME, BENCHMARK_ID)
    assert comparison.difference == 0


def test_report_includes_leaderboard_ranks(cli, tmp_path):
    cli("leaderboard", MODEL_NAME)
    page = striate.report(MODEL_NAME, output=tmp_path / "report.html").read_text()
    assert "Among the leaderboard" in page
