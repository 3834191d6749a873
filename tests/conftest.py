"""Isolation from the user's caches and the network, and the fixtures that all tests share."""

import importlib.util
import os
import subprocess
import sys
import tempfile

import pytest
from hypothesis import settings

# Set before Brain-Score is imported, so that no test reads or writes a user's own caches, or downloads recordings.
_temporary_directory = tempfile.TemporaryDirectory(prefix="striate-tests-")
for name in ("STRIATE_CACHE", "RESULTCACHING_HOME", "BRAINSCORE_HOME", "BRAINIO_HOME"):
    os.environ[name] = f"{_temporary_directory.name}/{name.lower()}"
os.environ.update(STRIATE_OFFLINE="1", BS_INSTALL_DEPENDENCIES="no", MPLBACKEND="agg")

# A test that waits longer for the model hub is stuck, and some HTTP clients overflow on a timeout of weeks.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores
    os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("brainscore"):
        if not importlib.util.find_spec("brainscore_vision"):
            pytest.skip("needs Brain-Score, and so Python 3.11 or 3.12: `make test-brainscore` runs it")
        if mark.kwargs.get("opencv"):
            pytest.importorskip("cv2", reason="needs Brain-Score's model helpers, and so libGL", exc_type=ImportError)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Give each test an empty STRIATE_CACHE directory."""
    directory = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("STRIATE_CACHE", str(directory))
    return directory


@pytest.fixture
def no_data(monkeypatch):
    """Hide the local copies of the data sets."""
    monkeypatch.delenv("STRIATE_DATA", raising=False)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Return a function that runs the command line in this process, and returns stdout, or the error if `fails`."""
    from striate.cli import main

    def run(*arguments, fails=False):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["striate", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        assert bool(exit_info.value.code) == fails, f"{exit_info.value.code}\n{output.err}"
        return f"{exit_info.value.code}\n{output.err}" if fails else output.out

    return run


@pytest.fixture
def python():
    """Return a function that runs code in a new interpreter, and returns its stdout."""

    def run(code, **options):
        process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run
