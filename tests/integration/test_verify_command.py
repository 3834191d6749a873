"""`verify` recomputes a recorded result, and names what has changed."""

import json
import shutil

import numpy as np
import pytest

import striate
from striate.model_zoo.catalogue import load_model_cards
from striate.model_zoo.checkpoint import load_checkpoint, save_checkpoint
from tests.support.reporting import IMAGES, RELU_MODEL, TRIALS
from tests.support.synthetic_data import simulate_trials


@pytest.fixture
def result_path(cli, tmp_path):
    """The JSON file of a result on model.safetensors and rates.npy in `tmp_path`."""
    checkpoint_path = shutil.copy(load_model_cards()[RELU_MODEL].weights_path, tmp_path / "model.safetensors")
    np.save(tmp_path / "images.npy", IMAGES)
    np.save(tmp_path / "rates.npy", TRIALS)
    flags = ["--responses", tmp_path / "rates.npy", "--images", tmp_path / "images.npy", "--region", "V4"]
    flags += ["--degrees", 4, "--field-of-view", 4, "--layer", "block1.pool", "--metric", "ridge"]
    path = tmp_path / "result.json"
    path.write_text(cli("score", checkpoint_path, *flags, "--json"))
    return path


def test_unchanged_result_is_verified(result_path, cli):
    assert cli("verify", result_path).startswith("Verified")


def test_edited_score_is_detected(result_path):
    (record,) = json.loads(result_path.read_text())
    record["score"] += 0.01
    result_path.write_text(json.dumps([record]))
    (outcome,) = striate.verify(result_path)
    assert not outcome.agrees
    assert "the file was edited" in outcome.differences[-1]


def test_changed_recordings_are_detected(result_path, tmp_path):
    np.save(tmp_path / "rates.npy", simulate_trials(IMAGES, seed=1))
    (outcome,) = striate.verify(result_path)
    assert "recordings differ" in " ".join(outcome.differences)


def test_changed_weights_are_detected(result_path, tmp_path):
    module, metadata = load_checkpoint(tmp_path / "model.safetensors")
    module.block1.conv.bias.data += 1
    save_checkpoint(tmp_path / "model.safetensors", module, metadata)
    (outcome,) = striate.verify(result_path)
    assert "weights differ" in " ".join(outcome.differences)
    assert outcome.recomputed.id != outcome.recorded.id


def test_result_file_cannot_run_code(result_path, tmp_path):
    (tmp_path / "code.py").write_text("raise SystemExit('it ran')")
    (record,) = json.loads(result_path.read_text())
    record["provenance"]["model_source"] = f"{tmp_path}/code.py:build"
    result_path.write_text(json.dumps(record))
    with pytest.raises(striate.StriateError, match="a result file may not request"):
        striate.verify(result_path)
