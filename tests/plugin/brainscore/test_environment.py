"""Calls into Brain-Score install nothing, fail early without data, and share no files."""

import os
import platform
import socket
import subprocess
import time
from pathlib import Path

import pytest

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.brainscore.environment import isolate_brainscore
from striate.model_zoo.utils.errors import ResourceUnavailableError
from tests.support.brainscore_objects import make_reference_assemblies
from tests.support.environment import needs_opencv
from tests.support.models import create_imagenet_classifier

pytestmark = [needs_opencv, pytest.mark.filterwarnings("ignore")]


def test_unreachable_storage_fails_without_retries(monkeypatch):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed_socket.getsockname()[1]}")
        monkeypatch.setenv("STRIATE_OFFLINE", "0")
        monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("the download was retried"))
        with pytest.raises(ResourceUnavailableError, match="Amazon S3, which cannot be reached"):
            striate.score("pixels", "FreemanZiemba2013public.V1-pls")


def test_loading_plugin_installs_no_requirements(monkeypatch):
    platform.processor()  # importing h5py calls this, and the first call runs `uname`
    monkeypatch.setenv("BS_INSTALL_DEPENDENCIES", "yes")
    monkeypatch.setattr(subprocess, "run", lambda *command, **_: pytest.fail(f"unexpected subprocess {command}"))
    with pytest.raises(ResourceUnavailableError, match="needs the Python package .* never installs"):
        striate.score("brainscore:CORnet-S", "simulated.V1-pls")
    assert os.environ["BS_INSTALL_DEPENDENCIES"] == "yes"


def test_missing_behavioural_data_fail_before_layer_search(monkeypatch):
    monkeypatch.setattr(ModelRunner, "iter_batches", lambda *_: pytest.fail("the model was run"))
    with pytest.raises(ResourceUnavailableError, match="STRIATE_OFFLINE"):
        striate.score(create_imagenet_classifier(), "brainscore.Geirhos2021sketch-error_consistency")


def test_each_context_has_separate_stimulus_directory(trials, image_paths):
    from brainscore_vision.benchmark_helpers.screen import place_on_screen

    _, assembly = make_reference_assemblies(trials, image_paths, "shared")
    with isolate_brainscore("The first job"):
        first_path = Path(place_on_screen(assembly.stimulus_set, 8, 4).get_stimulus("00000"))
        modification_time = first_path.stat().st_mtime_ns
        with isolate_brainscore("The second job"):
            assert Path(place_on_screen(assembly.stimulus_set, 8, 4).get_stimulus("00000")) != first_path
        assert first_path.stat().st_mtime_ns == modification_time
