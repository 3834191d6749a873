"""One exported zoo model, shared by the submission tests."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

import striate
from striate.brainscore.environment import find_brainscore_directory


@dataclass(frozen=True)
class Export:
    """A submission, and the paths that its export added to or removed from the installed Brain-Score."""

    submission: object
    changed_installed_paths: set[Path]


def list_installed_paths():
    return {path for path in find_brainscore_directory().rglob("*") if "__pycache__" not in path.parts}


@pytest.fixture(scope="session")
def zoo_export(tmp_path_factory):
    paths_before = list_installed_paths()
    submission = striate.export("cnn2_divnorm_cifar10", tmp_path_factory.mktemp("export") / "model.zip", local_map=True)
    return Export(submission, paths_before ^ list_installed_paths())


@pytest.fixture
def submission(zoo_export):
    return zoo_export.submission


@pytest.fixture
def zip_members(submission):
    """The content of each member of the submission's zip, by its name."""
    with zipfile.ZipFile(submission.path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def write_members(tmp_path):
    """A function that writes a mapping like `zip_members` to a new zip, and returns its path."""

    def write_zip(members):
        path = tmp_path / "modified.zip"
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return path

    return write_zip
