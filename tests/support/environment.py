"""Paths, optional dependencies and skip markers for the tests."""

import os
from pathlib import Path

import pytest

from striate.brainscore.environment import import_brainscore, is_installed
from striate.model_zoo.sources import resolve_model
from striate.model_zoo.utils.errors import ResourceUnavailableError

REPOSITORY = Path(__file__).parents[2]
DATA_DIRECTORY = Path(os.environ.get("STRIATE_DATA") or "unset")
needs_data = pytest.mark.skipif(not DATA_DIRECTORY.is_dir(), reason="needs the recordings and MNIST: set STRIATE_DATA")
brainscore = import_brainscore() if is_installed() else None
# conftest.py skips the tests with these two markers where they cannot run.
needs_brainscore = pytest.mark.brainscore
needs_opencv = pytest.mark.brainscore(opencv=True)
needs_cue_conflict = pytest.mark.skipif(
    not (DATA_DIRECTORY / "behavior-geirhos2021/stimuli/style-transfer-preprocessed-512").is_dir(),
    reason="needs the cue-conflict images in STRIATE_DATA",
)


def load_model_or_skip(name):
    """Return the model called `name`, or skip the test if its weights are unavailable."""
    try:
        return resolve_model(name)
    except ResourceUnavailableError:
        pytest.skip(f"{name} needs weights from the model hub")
