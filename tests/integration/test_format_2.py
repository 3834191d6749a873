"""What commit cd70208 stored (format version 2) still opens, and keeps its ids."""

import json
import shutil
from dataclasses import replace

import pytest

import striate
from striate.benchmarks.catalogue import load_catalogue
from striate.brainscore.imported_scores import get_imported_scores
from striate.scoring.layer_map import load_layer_map
from striate.scoring.model_handle import ModelHandle
from tests.support.environment import REPOSITORY

FIXTURE_DIRECTORY = REPOSITORY / "tests/data/format_2"
CHECKPOINT = "cells.safetensors"
MEASUREMENTS = [
    json.loads(path.read_bytes()) for path in sorted(FIXTURE_DIRECTORY.glob("cache/results/*/measurements/*.json"))
]
CONTENT_HASHES = json.loads((REPOSITORY / "tests/data/content_hashes.json").read_bytes())


def get_result_id(measurement):
    return measurement["provenance"]["id"]


@pytest.fixture(autouse=True)
def stored_files(tmp_path, monkeypatch):
    shutil.copytree(FIXTURE_DIRECTORY, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STRIATE_CACHE", str(tmp_path / "cache"))


def test_content_hashes_change_only_with_the_version():
    catalogue = load_catalogue()
    for name, pinned in CONTENT_HASHES.items():
        assert replace(catalogue[name], version=pinned["version"]).content_hash == pinned["content_hash"], name


@pytest.mark.parametrize("measurement", MEASUREMENTS, ids=get_result_id)
def test_result_opens_unchanged_and_is_recomputed_with_the_same_score(measurement):
    model = "net.py:build" if measurement["provenance"]["code_sha256"] else None
    (verification,) = striate.verify(get_result_id(measurement), model=model)
    recorded, recomputed = verification.recorded, verification.recomputed
    for name in ("score", "raw", "ceiling", "interval", "layer"):
        assert getattr(recorded, name) == measurement[name]
    assert measurement["details"].items() <= recorded.to_dict()["details"].items()
    assert measurement["provenance"].items() <= recorded.to_dict()["provenance"].items()
    assert recomputed.score == pytest.approx(recorded.score, abs=1e-3)
    is_same_protocol = (recomputed.version, recomputed.statistics_version) == (recorded.version, 1)
    if model is None and is_same_protocol:  # a script's id depends on Python's version
        assert recomputed.id == recorded.id


@pytest.mark.parametrize("measurement", MEASUREMENTS, ids=get_result_id)
def test_result_can_be_cited(measurement):
    assert f"{measurement['score']:.3f}" in striate.cite(get_result_id(measurement), format="markdown").table


def test_exported_json_verifies():
    verifications = striate.verify("results.json")
    assert [verification.recomputed.raw for verification in verifications] == pytest.approx(
        [verification.recorded.raw for verification in verifications], abs=1e-3
    )


def test_layer_map_is_found_by_its_model():
    (expected,) = (json.loads(path.read_bytes()) for path in FIXTURE_DIRECTORY.glob("cache/maps/by-model/*.json"))
    assert {"format_version": 1, **load_layer_map(ModelHandle(CHECKPOINT)).to_dict()} == expected


def test_added_benchmark_keeps_its_results_and_score_arrays():
    (result,) = (result for result in striate.stored(CHECKPOINT) if result.benchmark == "Lab.V4-pls")
    assert result.to_xarray().r.shape == (8,)
    assert "Paired differences" in striate.report(CHECKPOINT, "pixels").read_text()


def test_imported_scores_keep_their_alias():
    assert get_imported_scores(CHECKPOINT).scores == {"V1": 0.35, "FreemanZiemba2013.V1-pls": 0.25}
