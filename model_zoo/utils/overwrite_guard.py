"""Output files that replace an existing file only if striate wrote it and nobody has changed it since."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.hashing import hash_file, hash_json
from striate.model_zoo.utils.storage import get_data_path, read_cache_entry, write_atomically, write_json

# Hashing a larger file would take longer than producing it on a GPU, so its size and timestamp identify it.
MAX_HASHED_BYTES = 256 << 20


@dataclass(frozen=True)
class OutputFile:
    """A destination that the user named. `reserve_output` creates one.

    Attributes:
        path: The destination.
        kind: What the file holds, such as "figure". A file of another kind is never replaced implicitly.
        overwrite: Replace an existing file, whatever it holds.
    """

    path: Path
    kind: str
    overwrite: bool = False

    def check(self) -> None:
        """Raise a `StriateError` if writing to `path` could lose data."""
        if not self.path.exists():
            return
        if not self.path.is_file():
            raise StriateError(f"{self.path} is not a regular file. Choose another name for the {self.kind}.")
        is_empty = self.path.stat().st_size == 0
        if self.overwrite or is_empty:
            return
        record = read_cache_entry(self._get_record_path())
        if record == self._build_record():
            return
        if record is not None and record.get("kind") == self.kind:
            problem = f"has changed since it was written. It is no longer the {self.kind} that striate wrote"
        else:
            problem = f"exists, and is not on record as a {self.kind} that striate wrote"
        raise StriateError(f"{self.path} {problem}. Choose another name, or pass `overwrite=True` to replace it.")

    @contextlib.contextmanager
    def write(self) -> Iterator[Path]:
        """Yield a temporary path that atomically replaces `path`, and record the fingerprint of the new file."""
        with write_atomically(self.path) as temporary_path:
            yield temporary_path
            self.check()  # the user may have edited the file during a long computation
        with contextlib.suppress(StriateError):  # without a record, the next write asks for `overwrite`
            write_json(self._get_record_path(), self._build_record())

    def write_bytes(self, content: bytes | memoryview) -> None:
        """Replace the file's content with `content`."""
        with self.write() as temporary_path:
            temporary_path.write_bytes(content)

    def _get_record_path(self) -> Path:
        return get_data_path("outputs", f"{hash_json(str(self.path.resolve()))}.json")

    def _build_record(self) -> dict[str, str]:
        status = self.path.stat()
        if status.st_size > MAX_HASHED_BYTES:
            return {"kind": self.kind, "fingerprint": hash_json(status.st_size, status.st_mtime_ns)}
        return {"kind": self.kind, "fingerprint": hash_file(self.path)}


def reserve_output(
    path: str | Path, kind: str, *, overwrite: bool = False, inputs: Iterable[object] = ()
) -> OutputFile:
    """Check that `path` can be written without losing data, before any work is spent on its content.

    Args:
        path: The destination.
        kind: What the file will hold, such as "figure".
        overwrite: Replace an existing file, whatever it holds. An input is never replaced.
        inputs: The command's arguments. Those that are paths, or lists of paths, count as its input files.
    """
    output = OutputFile(Path(path).expanduser(), kind, overwrite)
    if any(_is_same_file(argument, output.path) for argument in inputs):
        raise StriateError(f"{path} is one of the input files. Choose another name for the {kind}.")
    output.check()
    return output


def _is_same_file(argument: object, path: Path) -> bool:
    """Return whether `argument`, or any element of it, is a path of the file at `path`."""
    if isinstance(argument, list | tuple):
        return any(_is_same_file(element, path) for element in argument)
    if not isinstance(argument, str | os.PathLike):
        return False
    try:
        return path.samefile(Path(argument).expanduser())
    except (OSError, ValueError, RuntimeError):  # one of the two does not exist, or `argument` is not a path
        return False
