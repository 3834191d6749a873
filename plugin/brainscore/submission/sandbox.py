"""Execution of a plugin in a subprocess, inside a temporary copy of Brain-Score."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from striate.brainscore.environment import OPENCV_FIX, find_brainscore_directory
from striate.brainscore.submission import validation_script
from striate.brainscore.submission.validation_script import ValidationJob, ValidationReport
from striate.model_zoo.utils.errors import ResourceUnavailableError, StriateError

TIMEOUT_SECONDS = 3600
STDERR_TAIL_LENGTH = 2000


@dataclass(frozen=True)
class Sandbox:
    """A temporary directory that holds a copy of Brain-Score without its models."""

    directory: Path

    @property
    def package_directory(self) -> Path:
        """The copy of the `brainscore_vision` package."""
        return self.directory / "brainscore_vision"

    @property
    def image_paths(self) -> list[Path]:
        """The images that Brain-Score's generic tests read, and that its wheel lacks."""
        resource_directory = self.package_directory / "model_helpers/generic_plugin_tests_resources"
        return [resource_directory / name for name in ("rgb1.jpg", "rgb2.jpg", "rgb3.png")]

    def run_validation(self, job: ValidationJob, extra_variables: dict[str, str] | None = None) -> ValidationReport:
        """Run `validation_script.py` on `job`, with `extra_variables` added to its environment.

        Raises:
            StriateError: If the plugin fails a check, crashes or times out.
        """
        job_json = json.dumps({**job, "image_paths": [str(path) for path in self.image_paths]})
        (self.directory / validation_script.JOB_FILE).write_text(job_json, encoding="utf-8")
        variables = {
            "RESULTCACHING_HOME": str(self.directory / "RESULTCACHING_HOME"),
            "BRAINSCORE_HOME": str(self.directory / "BRAINSCORE_HOME"),
            "BS_INSTALL_DEPENDENCIES": "no",
            "RESULTCACHING_DISABLE": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        # A script's directory is first on its import path, so the copy of Brain-Score shadows the installed one.
        script_path = shutil.copy(validation_script.__file__, self.directory)
        try:
            process = subprocess.run(
                [sys.executable, script_path],
                cwd=self.directory,
                env=os.environ | variables | (extra_variables or {}),
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise StriateError(
                f"The plugin's checks timed out after {TIMEOUT_SECONDS} s. Check whether it waits for a download."
            ) from None

        report_path = self.directory / validation_script.REPORT_FILE
        if not report_path.exists():
            stderr_tail = process.stderr[-STDERR_TAIL_LENGTH:]
            raise StriateError(f"The plugin's process exited with status {process.returncode}:\n{stderr_tail}")
        report: ValidationReport = json.loads(report_path.read_text(encoding="utf-8"))
        if report.get("needs_opencv"):
            raise ResourceUnavailableError(OPENCV_FIX)
        if "failure" in report:
            raise StriateError(report["failure"])
        return report


@contextlib.contextmanager
def create_sandbox() -> Iterator[Sandbox]:
    """Yield a new `Sandbox`, and delete it on exit."""
    installed_directory = find_brainscore_directory()

    def list_model_plugins(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(parent) == installed_directory / "models" and name != "__init__.py"]

    with tempfile.TemporaryDirectory(prefix="striate-check-") as directory:
        sandbox = Sandbox(Path(directory))
        shutil.copytree(installed_directory, sandbox.package_directory, ignore=list_model_plugins)
        sandbox.image_paths[0].parent.mkdir(exist_ok=True)
        noise_images = np.random.default_rng(0).integers(256, size=(3, 30, 40, 3), dtype=np.uint8)
        for path, pixels in zip(sandbox.image_paths, noise_images, strict=True):
            Image.fromarray(pixels).resize((280, 250), Image.Resampling.BICUBIC).save(path)
        yield sandbox
