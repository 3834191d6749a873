"""`leaderboard --all` and `check-leaderboard`, on stand-in images."""

import json
from statistics import fmean

import pandas as pd
import pytest

import striate
from striate.benchmarks.behavior.definitions import GEIRHOS_COLUMNS_BY_MEASURE
from striate.benchmarks.catalogue import load_catalogue
from striate.brainscore import leaderboard_check, leaderboard_scores
from tests.support.environment import DATA_DIRECTORY, needs_data
from tests.support.models import create_imagenet_classifier
from tests.support.release_sets import save_stand_in_images

pytestmark = needs_data

EXPORT_PATH = DATA_DIRECTORY / "leaderboard-2024-12/scores.csv"
NAMES = ["Geirhos2021edge-top1", "Geirhos2021eidolonIII-top1"]


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    save_stand_in_images("eidolonIII", directory)
    return directory


@pytest.fixture
def model(monkeypatch):
    """An untrained classifier, with the columns limited to `NAMES`."""
    columns = {name: load_catalogue()[name] for name in NAMES}
    monkeypatch.setattr(leaderboard_scores, "load_catalogue", lambda: columns)
    for module in (leaderboard_scores, leaderboard_check):
        monkeypatch.setattr(module, "GEIRHOS_COLUMNS_BY_MEASURE", {"top1": list(columns.values())})
    monkeypatch.setattr("striate.benchmarks.behavior.categories.are_outputs_selective", lambda *_: True)
    return create_imagenet_classifier()


def test_published_scores_equal_the_export():
    expected = pd.read_csv(EXPORT_PATH, index_col=0).loc["resnet50_tutorial"]
    for measure, columns in GEIRHOS_COLUMNS_BY_MEASURE.items():
        actual = [leaderboard_check.get_published_score(column.id) for column in columns]
        assert actual == [float(expected[column.id]) for column in columns]
        assert len(actual) == 17
        assert fmean(actual) == pytest.approx(float(expected[f"Geirhos2021-{measure}"]), abs=1e-3)


@pytest.mark.slow
def test_all_columns_adds_the_release_sets_and_their_mean(model, image_directory, cli, monkeypatch):
    striate.import_scores(EXPORT_PATH)
    (entry,) = striate.leaderboard(model, all_columns=True, images=image_directory)
    assert [result.benchmark for result in entry.results] == NAMES
    mean = entry.means["Geirhos2021-top1"]
    assert mean.score == pytest.approx(fmean(result.score for result in entry.results))
    expected_error = sum(result.error**2 for result in entry.results) ** 0.5 / 2
    assert mean.interval[1] - mean.score == pytest.approx(1.96 * expected_error, rel=1e-3)
    assert entry.ranks["Geirhos2021-top1"][1] > 100

    monkeypatch.setattr("striate.cli.leaderboard.format_model_name", lambda *_: model)
    output = " ".join(cli("leaderboard", "model", "--all", "--images", image_directory).split())
    assert f"Geirhos2021-top1 (mean of 17) {mean.score:.3f}" in output
    assert "have not been compared with the leaderboard on the real images" in output


@pytest.mark.parametrize("all_columns", [pytest.param(False, marks=pytest.mark.slow), True])
def test_mean_requires_every_set(model, all_columns):
    (entry,) = striate.leaderboard(model, all_columns=all_columns)
    assert [result.benchmark for result in entry.results] == NAMES[:1]
    assert entry.means == {}
    assert ("cannot be downloaded" in entry.skipped.get(NAMES[1], "")) == all_columns


def test_images_requires_all_columns(cli, tmp_path):
    assert "that --all adds" in cli("leaderboard", "pixels", "--images", tmp_path, fails=True)


@pytest.mark.slow
def test_check_fails_unless_every_score_agrees(model, image_directory, cli, monkeypatch):
    monkeypatch.setattr(leaderboard_check, "REFERENCE_MODEL", model)
    assert "2 of 2 scores differ" in cli("check-leaderboard", "--images", image_directory, fails=True)
    scores = {check.benchmark: check.score for check in striate.check_leaderboard(images=image_directory)}
    monkeypatch.setattr(leaderboard_check, "get_published_score", lambda name: round(scores[name], 3))
    rows = json.loads(cli("check-leaderboard", "--images", image_directory, "--json"))
    assert [(row["benchmark"], row["agrees"]) for row in rows] == [(name, True) for name in NAMES]
