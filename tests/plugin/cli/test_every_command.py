"""Every command runs in the default environment, which has no Brain-Score."""

import json
from pathlib import Path

import numpy as np
import pytest

from striate.brainscore.environment import is_installed
from striate.cli import COMMANDS
from tests.support.environment import needs_data
from tests.support.synthetic_data import make_textures, save_images, simulate_trials

MODEL = "complexcell_mnist"
BENCHMARK = "simulated.V1-pls"
RECORDINGS = "--responses responses.npy --images stimuli --region V4 --degrees 4"
# A command line, and text that its output must contain.
SMOKE_TESTS = {
    "score": (f"{MODEL} {BENCHMARK}", BENCHMARK),
    "compare": (f"{MODEL} untrained {BENCHMARK} --layer-a cells --layer-b cells", "A − B"),
    "inspect": (RECORDINGS, "40"),
    "add-benchmark": (f"Lab.V4-pls {RECORDINGS}", "Added Lab.V4-pls"),
    "list": ("", MODEL),
    "doctor": ("", "Everything that striate requires"),
    "layers": (MODEL, "cells"),
    "extract": (f"{MODEL} --layer cells --images stimuli -o cells.nc", "cells.nc"),
    "filters": ("cnn2_relu_cifar10", "cycles per pixel"),
    "sharpening": ("cnn2_divnorm_cifar10 --images stimuli", "normalized"),
    "tuning": ("cnn2_divnorm_cifar10 --layer block1.divnorm --experiment contrast", "saturation_index"),
    "plot": ("filters cnn2_relu_cifar10", "filters.png"),
    "corrupt": ("stimuli -o corrupted --size 32 --corruptions fog --severities 1", "40 images"),
    "report": (MODEL, "report.html"),
    "cite": (MODEL, "@misc{striate"),
    "verify": (MODEL, "Verified"),
    "import-scores": ("leaderboard.csv", "2 models"),
    "train": ("cnn2_relu_cifar10 --data classes --set epochs=1 --set batch_size=4", "validation_accuracy"),
}
NEEDS_STORED_RESULT = ("report", "cite", "verify")
NEEDS_BRAINSCORE = {"export": f"{MODEL} -o submission.zip", "check": "submission.zip"}
# Too slow to run twice. Other tests without the `brainscore` mark run these.
TESTED_ELSEWHERE = ("fit", "predict", "leaderboard", "check-leaderboard", "sweep", "retrofit", "reproduce", "demo")


@pytest.fixture(autouse=True)
def sample_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = make_textures(40)
    save_images(images, Path("stimuli"))
    save_images(images[:5], Path("classes/cat"))
    save_images(images[5:10], Path("classes/dog"))
    np.save("responses.npy", simulate_trials(images))
    Path("leaderboard.csv").write_text("Model,V1\nfirst,0.2\nsecond,0.3\n")


def test_every_command_has_a_smoke_test():
    assert {*SMOKE_TESTS, *NEEDS_BRAINSCORE, *TESTED_ELSEWHERE, "map"} == set(COMMANDS)


@pytest.mark.parametrize("command", SMOKE_TESTS)
def test_command_succeeds(cli, command):
    if command in NEEDS_STORED_RESULT:
        cli("score", MODEL, BENCHMARK)
    arguments, expected_text = SMOKE_TESTS[command]
    assert expected_text in cli(command, *arguments.split())


@needs_data
def test_map_interpolates_v2(cli):
    layer_map = json.loads(cli("map", MODEL, "--field-of-view", 8, "--json"))
    assert list(layer_map["regions"]) == ["V1", "V2", "V4", "IT"]
    assert layer_map["regions"]["V2"]["interpolated"]


@pytest.mark.skipif(is_installed(), reason="Brain-Score is installed")
@pytest.mark.parametrize("command_line", [*map(" ".join, NEEDS_BRAINSCORE.items()), f"map {MODEL} --on brainscore"])
def test_command_that_needs_brainscore_names_it(cli, command_line):
    assert "brainscore-vision" in cli(*command_line.split(), fails=True)
