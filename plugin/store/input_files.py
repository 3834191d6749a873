"""Detection of changes in the files and directories that a result was computed from."""

import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from striate.model_zoo.utils.hashing import hash_file, hash_json
from striate.model_zoo.utils.storage import Json

MAX_HASHED_BYTES = 1 << 30  # a larger file is identified by its size and timestamps
MAX_LISTED_FILES = 200_000  # per directory tree; ImageNet-C has millions, which take minutes to list


def find_paths(argument: object) -> list[str]:
    """Return the real paths of the existing files and directories that an option's value names."""
    values = argument if isinstance(argument, list) else [argument]
    # os.path, because pathlib raises for text that is too long to be a file name.
    paths = [os.path.realpath(os.path.expanduser(value)) for value in values if isinstance(value, str)]  # noqa: PTH111
    return [path for path in paths if os.path.exists(path)]  # noqa: PTH110


def fingerprint_inputs(arguments: Json) -> dict[str, str]:
    """Return the fingerprint of each file and directory that `arguments` name, by its real path."""
    fingerprints = {}
    for argument in arguments.values():
        for path in find_paths(argument):
            fingerprints[path] = _compute_fingerprint(Path(path))
    return fingerprints


def have_inputs_changed(fingerprints: Mapping[str, str]) -> bool:
    """Return whether any path differs from its fingerprint. A path that was moved away does not count."""
    existing_paths = {Path(path): fingerprint for path, fingerprint in fingerprints.items() if Path(path).exists()}
    return any(_compute_fingerprint(path) != fingerprint for path, fingerprint in existing_paths.items())


def _compute_fingerprint(path: Path) -> str:
    """Hash a file's content, or the sizes and timestamps of a large file or of a directory's files."""
    if not path.is_dir():
        if path.is_file() and path.stat().st_size <= MAX_HASHED_BYTES:
            return hash_file(path)
        return hash_json(_get_file_status(str(path)))
    file_paths = itertools.islice(_iter_files(path), MAX_LISTED_FILES)
    return hash_json([(file_path, _get_file_status(file_path)) for file_path in file_paths])


def _iter_files(root: Path) -> Iterator[str]:
    for directory, subdirectories, file_names in os.walk(root, followlinks=True):
        subdirectories.sort()
        for file_name in sorted(file_names):
            yield f"{directory}{os.sep}{file_name}"


def _get_file_status(path: str) -> tuple[int, ...]:
    """Return the size in bytes, and the modification and change times in ns."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each of many files doubles the time)
    except OSError:  # a dangling link
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
