"""The built wheel is complete, and works outside the checkout."""

import shutil
import subprocess
import sys
import zipfile

import pytest

import striate
from tests.support.environment import REPOSITORY

PACKAGE_DIRECTORIES = {"plugin": "striate", "model_zoo": "striate/model_zoo", "benchmarks": "striate/benchmarks"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    ignore = shutil.ignore_patterns(".*", "build", "*.egg-info", "runs")
    source_directory = shutil.copytree(REPOSITORY, directory / "source", ignore=ignore)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", directory, source_directory]
    subprocess.run(command, check=True, capture_output=True)
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as archive:
        yield archive


def test_wheel_contains_exactly_the_package(wheel):
    names = set(wheel.namelist())
    assert {name.split("/")[0] for name in names} == {"striate", f"striate-{striate.__version__}.dist-info"}
    assert not [name for name in names if "tools" in name or "publishing" in name]
    for directory, prefix in PACKAGE_DIRECTORIES.items():
        paths = [path for path in (REPOSITORY / directory).rglob("*.*") if path.suffix != ".pyc"]
        assert {f"{prefix}/{path.relative_to(REPOSITORY / directory)}" for path in paths} <= names


def test_extracted_wheel_scores_a_model(wheel, tmp_path, python, no_data):
    wheel.extractall(tmp_path)
    program = (
        "import striate.model_zoo as zoo, striate\n"
        "print(zoo.__file__, striate.score('complexcell_mnist', 'simulated.V1-pls').raw)"
    )
    location, raw = python(program, cwd=tmp_path).split()
    assert location.startswith(str(tmp_path))
    assert float(raw) > 0.3
