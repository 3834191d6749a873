"""The cache and data directories, atomic writes, file locks, and versioned JSON files."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import platformdirs

from striate.model_zoo.utils.errors import StriateError

Json = dict[str, Any]


def get_cache_path(*parts: str) -> Path:
    """Return a path in the cache directory, whose files can be downloaded or recomputed and may be deleted."""
    directory = os.environ.get("STRIATE_CACHE") or platformdirs.user_cache_dir("striate")
    return Path(directory).expanduser().joinpath(*parts)


def get_data_path(*parts: str) -> Path:
    """Return a path in the data directory, which holds results, layer maps, added benchmarks and imported scores.

    If STRIATE_CACHE is set, it is both the cache directory and the data directory.
    """
    if os.environ.get("STRIATE_CACHE"):
        return get_cache_path(*parts)
    return Path(platformdirs.user_data_dir("striate")).joinpath(*parts)


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block raises no exception.

    Readers see a complete file or none, even if the writer is killed, and concurrent writers need no lock.
    """
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        reason = error.strerror or error
        raise StriateError(f"Cannot write {path}: {reason}. Free disk space, or use another directory.") from error
    finally:
        with contextlib.suppress(OSError):
            temporary_path.unlink()


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    """Write `content` to `path` atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def encode_json(content: Mapping[str, Any], version: int = 1) -> bytes:
    """Return `content` as a JSON file whose `format_version` is `version`."""
    text = json.dumps({"format_version": version, **content}, indent=1, allow_nan=False)
    return f"{text}\n".encode()


def write_json(path: Path, content: Mapping[str, Any], version: int = 1) -> None:
    """Write `content` atomically, with `version` as its `format_version`."""
    write_bytes(path, encode_json(content, version))


@contextlib.contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Exclude other processes while `path` is read, modified and written back."""
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_name(f".{path.name}.lock")):
        yield


def pop_format_version(content: Json, path: Path, max_version: int = 1) -> int:
    """Remove and return the `format_version` of `content`, which was read from `path`.

    Raises:
        StriateError: If it is above `max_version`.
    """
    version = content.pop("format_version")
    if version > max_version:
        raise StriateError(f"{path} has format version {version}, from a newer striate. Upgrade striate to read it.")
    return version


def read_json(path: Path, max_version: int = 1) -> Json:
    """Return the content of a JSON file without its `format_version`, which must not exceed `max_version`."""
    content = json.loads(path.read_bytes())
    pop_format_version(content, path, max_version)
    return content


def read_cache_entry(path: Path) -> Json | None:
    """Return a JSON cache entry, or None if it is absent or unreadable and must be recomputed."""
    try:
        return read_json(path)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
