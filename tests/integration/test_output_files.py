"""No command overwrites a user's file, and a failed write gives a short error."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import striate
from tests.support.environment import needs_brainscore, needs_data
from tests.support.synthetic_data import make_textures, save_images, simulate_trials

MODEL = "complexcell_mnist"
SIMULATED = "simulated.V1-pls"
USER_CONTENT = "the user's data"


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


COMMAND_BY_OUTPUT = {
    "units.csv": ["score", MODEL, SIMULATED, "--save-units", "units.csv"],
    "units.nc": ["score", MODEL, SIMULATED, "--save-units", "units.nc"],
    "predictions.csv": ["score", MODEL, SIMULATED, "--save-predictions", "predictions.csv"],
    "predictions.nc": ["score", MODEL, SIMULATED, "--save-predictions", "predictions.nc"],
    "filters.csv": ["filters", "cnn2_relu_cifar10", "-o", "filters.csv"],
    **{
        f"a.{extension}": ["plot", "depth", MODEL, "-b", SIMULATED, "-o", f"a.{extension}"]
        for extension in ("png", "svg", "pdf")
    },
    "report.html": ["report", MODEL],
    "striate.bib": ["cite", MODEL, "-o", "."],
    "striate-methods.tex": ["cite", MODEL, "-o", "."],
    "striate-table.csv": ["cite", MODEL, "-o", ".", "--format", "csv"],
    "results.json": ["sweep", MODEL, "-b", SIMULATED, "--folder", "."],
}


@pytest.mark.parametrize("name", COMMAND_BY_OUTPUT)
def test_output_overwrites_only_an_earlier_output(name, cli, working_directory):
    striate.score(MODEL, SIMULATED)
    Path(name).write_text(USER_CONTENT)
    assert "that striate wrote" in cli(*COMMAND_BY_OUTPUT[name], fails=True)
    assert Path(name).read_text() == USER_CONTENT
    Path(name).unlink()
    cli(*COMMAND_BY_OUTPUT[name])
    cli(*COMMAND_BY_OUTPUT[name])


@needs_brainscore
def test_submission_does_not_overwrite_a_users_file(cli, working_directory):
    Path("submission.zip").write_text(USER_CONTENT)
    assert "that striate wrote" in cli("export", MODEL, "-o", "submission.zip", fails=True)


@needs_data
def test_training_log_does_not_overwrite_a_users_file(cli, working_directory):
    Path("run.jsonl").write_text(USER_CONTENT)
    assert "that striate wrote" in cli("train", MODEL, "-o", "run.safetensors", fails=True)


def test_input_is_never_overwritten_even_if_striate_wrote_it(cli, working_directory):
    images = make_textures(40)
    np.save("rates.npy", simulate_trials(images))
    image_names = save_images(images, Path("images"))
    command = ["score", "pixels", "--responses", "rates.npy", "--images", "images", "--region", "V4", "--degrees", 4]
    rows = [f"{name},{index // 2}\n" for index, name in enumerate(image_names)]
    Path("groups.csv").write_text("image,group\n" + "".join(rows))
    assert "one of the input files" in cli(
        *command, "--groups", "groups.csv", "--save-units", working_directory / "groups.csv", fails=True
    )
    cli(*command, "--save-units", "units.csv")
    assert "one of the input files" in cli(
        *command, "--unit-labels", "units.csv", "--save-units", "units.csv", fails=True
    )


def test_full_disk_gives_one_line_and_no_traceback():
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    command = [sys.executable, "-m", "striate", "score", MODEL, SIMULATED]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    process = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size, env=environment)
    assert process.stderr.startswith("Error: Cannot write")
    assert len(process.stderr.splitlines()) == 1
