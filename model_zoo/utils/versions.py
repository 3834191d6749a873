"""The versions of the packages that a score depends on, and the hash of a package's source code."""

import contextlib
import importlib.metadata
import importlib.util
import os
import sys
from functools import cache
from pathlib import Path

from striate.model_zoo.utils.hashing import hash_file, hash_json

RECORDED_PACKAGES = ("striate", "torch", "torchvision", "timm", "numpy", "scipy", "pillow")
OPTIONAL_PACKAGES = ("brainscore-vision", "transformers")


@cache
def get_package_versions() -> dict[str, str]:
    """Return the versions of `RECORDED_PACKAGES`, of the installed `OPTIONAL_PACKAGES`, and of Python (MAJOR.MINOR)."""
    versions = {name: importlib.metadata.version(name) for name in RECORDED_PACKAGES}
    for name in OPTIONAL_PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    versions["python"] = f"{sys.version_info.major}.{sys.version_info.minor}"
    return versions


def hash_defining_package(plugin: object) -> str:
    """Hash the package that defines `plugin`, which is a family, a model source or a function.

    A plugin in `__main__`, as in a notebook, has no package. Its hash is random, so its results are never reused.
    """
    package = plugin.__module__.partition(".")[0]
    if package == "__main__":
        return os.urandom(32).hex()
    return hash_package(package)


@cache
def hash_package(name: str) -> str:
    """Hash the source files of the package or single module `name`, without importing it."""
    spec = importlib.util.find_spec(name)
    assert spec is not None, name
    source_paths: list[Path] = []
    for directory in spec.submodule_search_locations or ():
        source_paths += Path(directory).rglob("*.py")
    if not source_paths:
        source_paths = [Path(str(spec.origin))]
    file_hashes = [hash_file(path) for path in source_paths if path.is_file()]
    return hash_json(sorted(file_hashes))
