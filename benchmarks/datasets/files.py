"""Location, completeness checks and hashes of the files of a downloaded data set."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeAlias

from striate.model_zoo.utils.errors import ResourceUnavailableError, StriateError, wrap_errors
from striate.model_zoo.utils.hashing import hash_file, hash_json
from striate.model_zoo.utils.images import ImageFile
from striate.model_zoo.utils.progress import track_progress
from striate.model_zoo.utils.storage import get_cache_path, read_cache_entry, write_json

DatasetArgument: TypeAlias = str | Path | Sequence[str | Path]

MAX_SEARCH_DEPTH = 3
MAX_LISTED_FILES = 20
DOWNLOAD_FIX = "Download it again (docs/datasets.md)."
END_MARKERS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # the last bytes of a JPEG and of a PNG


class DatasetDirectories:
    """The directories that the user named, and their subdirectories down to `MAX_SEARCH_DEPTH`.

    Attributes:
        paths: The named directories, in order of precedence.
    """

    def __init__(self, dataset: DatasetArgument) -> None:
        names = [dataset] if isinstance(dataset, str | os.PathLike) else dataset
        self.paths = [Path(os.path.normpath(Path(name).expanduser().absolute())) for name in names]
        if not self.paths:
            raise StriateError("`dataset` must name at least one directory; got an empty list.")
        for path in self.paths:
            if not path.is_dir():
                raise ResourceUnavailableError(
                    f"`dataset` must be a directory; got {path}. Check the path, and extract any archive first."
                )
        self._search_roots = {path: _list_search_roots(path) for path in self.paths}

    def find_path(self, relative_path: str) -> Path | None:
        """Return the match of `relative_path` in the first named directory that has one, or None.

        Raises:
            StriateError: If that directory has several matches, which may differ in content.
        """
        for directory, roots in self._search_roots.items():
            candidates = [root / relative_path for root in roots]
            if directory.name == PurePosixPath(relative_path).parts[0]:
                candidates.append(directory.parent / relative_path)
            matches = {path.resolve(): path for path in candidates if os.path.exists(path)}  # noqa: PTH110
            if len(matches) > 1:
                first, second, *_ = matches.values()
                raise StriateError(
                    f"{directory} holds {relative_path} more than once: {first} and {second}. Give `dataset` once for "
                    "each subdirectory to use; the first that holds a file takes precedence."
                )
            if matches:
                return next(iter(matches.values()))
        return None

    def resolve_path(self, relative_path: str) -> Path:
        """Return the result of `find_path`, or else the path at which the error for a missing file reports it."""
        if path := self.find_path(relative_path):
            return path
        directory = self.paths[0]
        is_inside = directory.name == PurePosixPath(relative_path).parts[0]
        return (directory.parent if is_inside else directory) / relative_path


def _list_search_roots(directory: Path) -> list[Path]:
    """Return `directory` and its subdirectories, except for hidden ones and macOS's archive metadata."""
    roots = []
    for root, subdirectories, _ in os.walk(directory, followlinks=True):
        roots.append(Path(root))
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith((".", "__MACOSX")))
        if len(roots[-1].parts) - len(directory.parts) == MAX_SEARCH_DEPTH:
            subdirectories.clear()
    return roots


def has_content(path: Path) -> bool:
    """Return whether `path` is a file of at least one byte."""
    return path.is_file() and path.stat().st_size > 0


def require_files(dataset_name: str, paths: Iterable[Path], hint: str = "") -> None:
    """Raise `ResourceUnavailableError` with a list of those of `paths` that are missing or empty."""
    missing_paths = [path for path in paths if not has_content(path)]
    if missing_paths:
        raise ResourceUnavailableError(
            f"The download of {dataset_name} is incomplete. Missing or empty:\n{_format_paths(missing_paths)}\n"
            f"docs/datasets.md lists the downloads. Repeat `dataset` for files in another directory. {hint}".strip()
        )


def _format_paths(paths: Sequence[Path]) -> str:
    lines = [f"  {path}" for path in paths[:MAX_LISTED_FILES]]
    if len(paths) > MAX_LISTED_FILES:
        lines.append(f"  and {len(paths) - MAX_LISTED_FILES:,} more, up to {paths[-1]}")
    return "\n".join(lines)


def wrap_read_errors(path: Path) -> AbstractContextManager[None]:
    """Convert a parser's exception into an error that names `path`."""
    return wrap_errors(f"Cannot read {path}", f"The file may be truncated. {DOWNLOAD_FIX}")


def require_shape(path: Path, name: str, actual: Sequence[int], expected: Sequence[int]) -> None:
    """Raise `StriateError` unless the array `name` in the file at `path` has the `expected` shape."""
    if tuple(actual) != tuple(expected):
        raise StriateError(
            f"{name} in {path} must have the shape {tuple(expected)}, to match the other files; got {tuple(actual)}. "
            f"One of the files is truncated or from another release. {DOWNLOAD_FIX}"
        )


def memoize_on_disk(name: str, paths: Sequence[Path], compute: Callable[[], Any]) -> Any:
    """Return the JSON value `compute()`, cached until the size or a timestamp of one of `paths` changes.

    Args:
        name: Identifies the computation. It must change whenever the computation's result does.
        paths: The files that `compute` reads.
        compute: Computes the value.
    """
    statuses = []
    for path in paths:
        status = path.stat()
        statuses.append((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    cache_path = get_cache_path("dataset-files", f"{hash_json(name, statuses)}.json")
    entry = read_cache_entry(cache_path)
    if entry is None or "value" not in entry:
        entry = {"value": compute()}
        write_json(cache_path, entry)
    return entry["value"]


def hash_large_files(paths: Sequence[Path]) -> str:
    """Return a hash of the content of `paths`. Unchanged files are read only once."""

    def compute_hash() -> str:
        digests = []
        for path in track_progress(paths, "Hashing recordings"):
            with wrap_read_errors(path):
                digests.append(hash_file(path))
        return hash_json(digests)

    return memoize_on_disk("content hash", paths, compute_hash)


class ImageSummary(NamedTuple):
    """The hash of the content of a sequence of image files, and their distinct [width, height] in pixels."""

    content_hash: str
    sizes: list[list[int]]


def inspect_images(paths: Sequence[Path]) -> ImageSummary:
    """Summarize the image files at `paths`, or raise an error that lists those that are truncated or unreadable."""
    return ImageSummary(*memoize_on_disk("image summary", paths, lambda: _read_image_summary(paths)))


def _read_image_summary(paths: Sequence[Path]) -> ImageSummary:
    digests = []
    sizes = set()
    damaged_paths = []
    for path in track_progress(paths, "Checking images"):
        with wrap_read_errors(path):
            content = path.read_bytes()
        digests.append(hashlib.sha256(content).hexdigest())
        image_file = ImageFile(str(path), content.__bytes__)
        try:
            # Decoding every image would take minutes, and a file that ends with its format's marker is not truncated.
            image = image_file.read_header() if content.endswith(END_MARKERS) else image_file.decode()
        except StriateError:
            damaged_paths.append(path)
        else:
            sizes.add(image.size)
    if damaged_paths:
        raise ResourceUnavailableError(
            f"These images are truncated or unreadable:\n{_format_paths(damaged_paths)}\nDownload them again."
        )
    return ImageSummary(hash_json(digests), [list(size) for size in sorted(sizes)])
