"""The files that commit cc1708d stored in the cache directory (format 1) are moved, and still open."""

import json
import shutil

import platformdirs
import pytest

import striate
from striate.brainscore.imported_scores import get_imported_scores
from striate.model_zoo.utils.storage import get_data_path
from striate.scoring.layer_map import load_layer_map
from striate.scoring.model_handle import ModelHandle
from striate.store.migrations import migrate_leaderboard, move_data_out_of_cache
from tests.support.environment import REPOSITORY

FIXTURE_DIRECTORY = REPOSITORY / "tests/data/format_1"
CHECKPOINT = "cells.safetensors"
RECORDS = [json.loads(path.read_bytes()) for path in sorted(FIXTURE_DIRECTORY.glob("cache/results/*/*.json"))]


def read_files(directory):
    """Return the content of each file under `directory`, by its relative path."""
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def format_1_installation(tmp_path, monkeypatch):
    """Make tmp_path/cache the system's cache directory, with the files of format 1, and tmp_path/data its data one."""
    shutil.copytree(FIXTURE_DIRECTORY, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STRIATE_CACHE")
    monkeypatch.setattr(platformdirs, "user_cache_dir", lambda _: str(tmp_path / "cache"))
    monkeypatch.setattr(platformdirs, "user_data_dir", lambda _: str(tmp_path / "data"))


def test_persistent_data_survive_clearing_the_cache(tmp_path):
    expected_files = read_files(tmp_path / "cache")
    new_result = striate.score(CHECKPOINT, "filters-orientation", group_size=2)
    shutil.rmtree(tmp_path / "cache")
    assert expected_files.items() <= read_files(tmp_path / "data").items()
    assert new_result in striate.stored(CHECKPOINT)
    assert get_imported_scores(CHECKPOINT).scores == {"V1": 0.35, "FreemanZiemba2013.V1-pls": 0.251}


def test_path_getter_moves_no_files(tmp_path):
    expected_files = read_files(tmp_path)
    assert get_data_path("results") == tmp_path / "data/results"
    assert read_files(tmp_path) == expected_files


def test_command_line_lists_an_added_benchmark_on_its_first_run(cli):
    assert "Lab.V4-pls" in cli("list", "benchmarks", "--json")


def test_second_move_changes_nothing(tmp_path):
    move_data_out_of_cache()
    expected_files = read_files(tmp_path)
    move_data_out_of_cache()
    assert read_files(tmp_path) == expected_files


def test_move_keeps_both_copies_of_a_conflicting_file(tmp_path):
    expected_content = (tmp_path / "cache/leaderboard.json").read_bytes()
    move_data_out_of_cache()
    (tmp_path / "cache/leaderboard.json").write_text("{}")
    move_data_out_of_cache()
    assert (tmp_path / "data/leaderboard.json").read_bytes() == expected_content
    assert (tmp_path / "data/from-cache/leaderboard.json").read_text() == "{}"


def test_nothing_moves_if_one_directory_is_both_cache_and_data(tmp_path, monkeypatch):
    monkeypatch.setenv("STRIATE_CACHE", str(tmp_path / "cache"))
    expected_files = read_files(tmp_path)
    move_data_out_of_cache()
    assert read_files(tmp_path) == expected_files


def test_every_result_opens_by_its_id_and_verifies():
    assert len(RECORDS) == 10
    for record in RECORDS:
        script = "net.py:build" if record["model"].endswith(":build") else None
        (verification,) = striate.verify(record["provenance"]["id"], model=script)
        assert verification.agrees, verification.differences
        actual = verification.recorded
        assert (actual.score, actual.interval, actual.layer) == (record["score"], record["interval"], record["layer"])
        assert set(record["notes"]) <= set(actual.notes)
        assert actual.id in striate.cite(actual.id).table


def test_exported_json_verifies():
    assert all(verification.agrees for verification in striate.verify("results.json"))


def test_layer_map_is_found_by_its_weights():
    (expected,) = (json.loads(path.read_bytes()) for path in FIXTURE_DIRECTORY.glob("cache/maps/*.json"))
    assert {"format_version": 1, **load_layer_map(ModelHandle(CHECKPOINT)).to_dict()} == expected


def test_results_are_found_by_their_model():
    expected_ids = {record["provenance"]["id"] for record in RECORDS if record["model"] == CHECKPOINT}
    assert {result.id for result in striate.stored(CHECKPOINT)} == expected_ids


def test_score_arrays_open():
    (result,) = (result for result in striate.stored(CHECKPOINT) if result.benchmark == "Lab.V4-pls")
    assert result.to_xarray().r.shape == (4,)
    assert "Paired differences" in striate.report(CHECKPOINT, "pixels").read_text()


def test_added_benchmark_gives_the_same_result_again():
    old_results = striate.stored(CHECKPOINT)
    (expected,) = (result for result in old_results if result.benchmark == "Lab.V4-pls")
    actual = striate.score(CHECKPOINT, "Lab.V4-pls")
    assert (actual.id, actual.score) == (expected.id, pytest.approx(expected.score, abs=1e-4))
    assert len(striate.stored(CHECKPOINT)) == len(old_results)


def test_leaderboard_precision_is_inferred_for_each_export_date():
    rows = {
        "a": {"date": "2025-01-01", "scores": {"V1": 0.35}},
        "b": {"date": "2025-01-01", "scores": {"V1": 0.251}},
        "c": {"date": "2026-03-01", "scores": {"V1": 0.35}},
    }
    actual = migrate_leaderboard({"models": rows})["models"]
    assert [row["decimals"]["V1"] for row in actual.values()] == [3, 3, 2]
    assert (actual["c"]["name"], actual["c"]["dates"]) == ("c", {"V1": "2026-03-01"})
