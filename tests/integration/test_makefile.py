"""`make` selects a supported interpreter, among stand-ins on a PATH that has no other."""

import shutil
import subprocess
import sys

import pytest

from tests.support.environment import REPOSITORY

MAKE = shutil.which("make")
pytestmark = pytest.mark.skipif(not MAKE, reason="needs make")

# It reports another version. Its environments have a `pip` that does nothing, and a `striate` that prints the version.
STAND_IN = """#!{executable} -IS
import os, sys
sys.version_info = {version_info}
sys.executable = sys.argv[0]
sys.modules["ensurepip"] = {ensurepip}
if sys.argv[1] == "-c":
    code = sys.argv[2]
    del sys.argv[1:3]
    exec(code)
else:
    directory = sys.argv[3]
    os.makedirs(directory + "/bin")
    open(directory + "/pyvenv.cfg", "w").close()
    os.symlink(sys.executable, directory + "/bin/python")
    for name, command in ("pip", "true"), ("striate", "echo $1 under {version}"):
        with open(directory + "/bin/" + name, "w") as file:
            file.write("#!/bin/sh\\n" + command)
        os.chmod(file.name, 0o755)
"""


@pytest.fixture
def project(tmp_path):
    """Return a directory with the Makefile and its scripts, and a `bin` directory for PATH."""
    directory = tmp_path / "a project"
    (directory / "bin").mkdir(parents=True)
    for name in ("Makefile", "setup.cfg"):
        shutil.copyfile(REPOSITORY / name, directory / name)
    (directory / "scripts").symlink_to(REPOSITORY / "scripts")
    (directory / "bin/touch").symlink_to(shutil.which("touch"))
    return directory


def add_interpreter(project, name, version, has_venv=True):
    text = STAND_IN.format(
        executable=sys._base_executable,
        version=version,
        version_info=tuple(map(int, version.split("."))),
        ensurepip="os" if has_venv else None,
    )
    path = project / "bin" / name
    path.write_text(text)
    path.chmod(0o755)
    return path


def run_make(project, *arguments):
    environment = {"PATH": str(project / "bin")}
    return subprocess.run([MAKE, *arguments], cwd=project, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("versions_by_name", "expected"),
    [
        ({"python3": "3.15", "python3.12": "3.12", "python3.14": "3.14"}, "3.14"),
        ({"python3": "3.10", "python3.11": "3.11"}, "3.11"),
        ({"python3": "3.12", "python3.14": "3.14"}, "3.12"),
        ({"python3.13": "3.13"}, "3.13"),
    ],
)
def test_demo_runs_under_a_supported_interpreter(project, versions_by_name, expected):
    for name, version in versions_by_name.items():
        add_interpreter(project, name, version)
    assert f"demo under {expected}" in run_make(project, "demo").stdout


def test_interpreter_without_venv_module_is_skipped(project):
    add_interpreter(project, "python3", "3.14", has_venv=False)
    add_interpreter(project, "python3.12", "3.12")
    assert "demo under 3.12" in run_make(project, "demo").stdout


@pytest.mark.parametrize(("target", "version", "expected"), [("demo", "3.15", "3.14"), ("brainscore", "3.14", "3.11")])
def test_error_without_supported_interpreter_says_what_to_install(project, target, version, expected):
    add_interpreter(project, "python3", version)
    process = run_make(project, target)
    assert process.returncode
    assert f"uv python install {expected}" in process.stderr
    assert not list(project.glob(".venv*"))


def test_environment_of_unsupported_version_is_reported_and_kept(project):
    unsupported_interpreter = add_interpreter(project, "python3", "3.15")
    add_interpreter(project, "python3.14", "3.14")
    assert "demo under 3.15" in run_make(project, "demo", f"PYTHON={unsupported_interpreter}").stdout
    (project / ".venv/.installed").unlink()  # as after a failed installation
    assert "got 3.15.\nDelete that directory" in run_make(project, "demo").stderr
    assert (project / ".venv/pyvenv.cfg").exists()
