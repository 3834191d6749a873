"""Location and import of the installed Brain-Score, and isolation of its side effects."""

import contextlib
import importlib
import importlib.util
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from striate.model_zoo.utils.downloads import is_offline
from striate.model_zoo.utils.errors import ResourceUnavailableError, wrap_errors
from striate.model_zoo.utils.storage import get_cache_path

CONNECTION_TIMEOUT_SECONDS = 3
OPENCV_FIX = (
    "Brain-Score's model helpers need OpenCV, which needs libGL. Install that (Debian, Ubuntu: `apt install libgl1 "
    "libglib2.0-0`), or run `pip install --force-reinstall --no-deps 'opencv-python-headless<4.12'`."
)
NOT_INSTALLED_MESSAGE = (
    "This needs brainscore-vision, which is not installed. It runs on Python 3.11 and 3.12 only, since it holds NumPy "
    "below 2. Install striate under one of those: in a clone, `make brainscore` does so, into .venv-brainscore."
)


def is_installed() -> bool:
    """Return whether Brain-Score is installed, without importing it."""
    return importlib.util.find_spec("brainscore_vision") is not None


def find_brainscore_directory() -> Path:
    """Return the directory of the `brainscore_vision` package, without importing it."""
    package = importlib.util.find_spec("brainscore_vision")
    if package is None:
        raise ResourceUnavailableError(NOT_INSTALLED_MESSAGE)
    return Path(str(package.origin)).parent


@cache
def list_registered_names(kind: str) -> tuple[str, ...]:
    """Return the identifiers of a `kind` of plugin, "model" or "benchmark", by searching the plugins' source."""
    init_paths = sorted(find_brainscore_directory().glob(f"{kind}s/*/__init__.py"))
    pattern = re.compile(rf"""{kind}_registry\[['"]([^'"]+)['"]\]""")
    return tuple(name for path in init_paths for name in pattern.findall(path.read_text(encoding="utf-8")))


def import_brainscore(module_name: str = "brainscore_vision") -> ModuleType:
    """Import a module of Brain-Score, and raise `ResourceUnavailableError` if it or a dependency is missing."""
    if not is_installed():
        raise ResourceUnavailableError(NOT_INSTALLED_MESSAGE)
    with wrap_import_errors():
        return importlib.import_module(module_name)


@contextlib.contextmanager
def isolate_brainscore(name: str) -> Iterator[None]:
    """Isolate a call into Brain-Score's code, and translate its errors.

    Args:
        name: The model or benchmark, for error messages.
    """
    from unittest import mock

    variables = {
        "BS_INSTALL_DEPENDENCIES": "no",  # it would run pip on each plugin's requirements
        "RESULTCACHING_DISABLE": "1",  # it caches activations and tuning by a model's name, whatever its weights
    }
    screen = import_brainscore("brainscore_vision.benchmark_helpers.screen")
    get_cache_path("scratch").mkdir(parents=True, exist_ok=True)
    with (
        wrap_errors(f"{name} failed in Brain-Score's code"),
        wrap_import_errors(name),
        _guard_downloads(name),
        contextlib.redirect_stdout(sys.stderr),  # it prints as it works, and stdout is for results
        mock.patch.dict(os.environ, variables),
        # With its caches disabled, it recreates the stimulus directory on each call, so each job needs its own.
        tempfile.TemporaryDirectory(dir=get_cache_path("scratch")) as stimulus_directory,
        mock.patch.object(screen, "root_path", Path(stimulus_directory)),
    ):
        yield


@contextlib.contextmanager
def wrap_import_errors(name: str = "Brain-Score") -> Iterator[None]:
    """Raise `ResourceUnavailableError` with the fix if `name` cannot import OpenCV or another package."""
    try:
        yield
    except ImportError as error:
        if any(library in f"{error.name} {error}" for library in ("cv2", "libGL", "libgthread", "libglib")):
            raise ResourceUnavailableError(f"{OPENCV_FIX} ({error})") from error
        if not isinstance(error, ModuleNotFoundError):
            raise
        raise ResourceUnavailableError(
            f"{name} needs the Python package {error.name}, which is not installed. striate never installs anything: "
            "install what the plugin's requirements.txt lists, perhaps in an environment of its own."
        ) from error


@contextlib.contextmanager
def _guard_downloads(name: str) -> Iterator[None]:
    """Check the connection before each of Brain-Score's downloads, which would otherwise retry for minutes."""
    from unittest import mock

    import requests

    fetcher_class = import_brainscore("brainscore_core.supported_data_standards.brainio.fetch").BotoFetcher
    native_download = fetcher_class.download_boto

    def download_if_reachable(self: Any) -> None:
        problem = f"{name} needs files from Brain-Score's storage on Amazon S3"
        if is_offline():
            raise ResourceUnavailableError(f"{problem}, and STRIATE_OFFLINE is set.")
        try:
            requests.head(os.environ.get("AWS_ENDPOINT_URL") or self.location, timeout=CONNECTION_TIMEOUT_SECONDS)
        except requests.RequestException as error:
            raise ResourceUnavailableError(
                f"{problem}, which cannot be reached. Connect, or copy ~/.brainio from elsewhere."
            ) from error
        try:
            native_download(self)
        except ResourceUnavailableError:
            raise
        except Exception as error:  # Brain-Score raises a bare Exception
            raise ResourceUnavailableError(
                f"{problem}, which refused them. They may be private: try a public benchmark."
            ) from error

    with mock.patch.object(fetcher_class, "download_boto", download_if_reachable):
        yield
