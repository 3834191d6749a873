"""A stored result is superseded when the data behind it changes, and only then."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import striate
from tests.support.models import create_tiny_model
from tests.support.synthetic_data import make_textures, save_images, simulate_trials

IMAGES = make_textures(40)
TRIALS = simulate_trials(IMAGES)
RECORDINGS = {"responses": "sessions", "images": "images", "region": "V4", "degrees": 4}


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_images(IMAGES, Path("images"))
    Path("sessions").mkdir()
    np.save("sessions/monday.npy", TRIALS)
    return create_tiny_model()


def correct_responses():
    np.save("sessions/monday.npy", TRIALS[:, ::-1] * 2)


def add_session():
    np.save("sessions/tuesday.npy", simulate_trials(IMAGES, seed=1))


def correct_image():
    Image.fromarray(255 - IMAGES[0]).save("images/1.png")


def remove_image():
    Path("images/1.png").unlink()


@pytest.mark.parametrize("change_inputs", [correct_responses, add_session, correct_image, remove_image])
def test_change_inside_an_input_directory_supersedes_the_result(model, change_inputs):
    result = striate.score(model, layer="1", **RECORDINGS)
    assert striate.stored(model) == [result]
    change_inputs()
    assert striate.stored(model) == []


def test_unrelated_change_keeps_the_result_from_any_working_directory(model, monkeypatch):
    result = striate.score(model, layer="1", **RECORDINGS)
    Path("images/notes.txt").write_text("shown at 4 degrees")
    Path("sessions/monday.npy").touch()
    monkeypatch.chdir("images")
    assert striate.stored(model) == [result]


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda directory: (directory / "benchmark.json").write_text("{")])
def test_repairing_an_added_benchmark_with_other_data_supersedes_the_result(model, cache, damage):
    striate.add_benchmark("Lab.V4-pls", **RECORDINGS)
    result = striate.score(model, "Lab.V4-pls", "1")
    assert striate.stored(model) == [result]
    damage(cache / "benchmarks/Lab.V4-pls")
    correct_responses()
    striate.add_benchmark("Lab.V4-pls", overwrite=True, **RECORDINGS)
    assert striate.stored(model) == []
