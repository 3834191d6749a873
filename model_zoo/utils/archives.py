"""Read access to the files in a directory, a zip, an uncompressed tar, or a directory of tars."""

import os
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import numpy as np

from striate.model_zoo.utils.errors import StriateError, wrap_errors

MAX_FILE_BYTES = 1 << 30
# The reader of an .npy file's header, by format version.
NPY_HEADER_READERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


class _ByteRange(NamedTuple):
    """The location of a file's content: a whole file, or a member of a tar."""

    path: Path
    offset: int
    byte_count: int


class FileSource:
    """A directory or archive whose files are read by name, without unpacking it.

    Names are relative paths with forward slashes. A directory's names are not held in memory. Several threads may
    read at once.

    Args:
        path: A directory, a zip, an uncompressed tar, or a directory of such tars.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._zip_file: zipfile.ZipFile | None = None
        self._tar_members: dict[str, _ByteRange] = {}
        if not path.exists():
            raise StriateError(f"{path} does not exist. Pass a directory, a zip or a tar.")
        if path.is_dir():
            # A subdirectory may hold the unpacked tars, whose files would then be listed twice.
            has_subdirectory = any(child.is_dir() and not is_hidden(child.name) for child in path.iterdir())
            if not has_subdirectory:
                for tar_path in sorted(path.glob("[!.]*.tar")):
                    self._index_tar(tar_path)
        elif path.suffix.lower() == ".zip" or not tarfile.is_tarfile(path):
            with wrap_errors(f"{path} is not a directory, a zip or a tar"):
                self._zip_file = zipfile.ZipFile(path)
        else:
            self._index_tar(path)

    def _index_tar(self, tar_path: Path) -> None:
        """Record the byte range of each file in the tar."""
        with (
            wrap_errors(f"Cannot read {tar_path} as an uncompressed tar", "If it is compressed, unpack it."),
            tarfile.open(tar_path, "r:") as tar,
        ):
            for member in iter(tar.next, None):
                if member.isfile():
                    name = str(PurePosixPath(member.name))
                    self._tar_members[name] = _ByteRange(tar_path, member.offset_data, member.size)
                tar.members.clear()  # type: ignore[attr-defined]  # tarfile would cache millions of records

    def iter_names(self) -> Iterator[str]:
        """Yield the name of each file, except hidden files and macOS metadata."""
        return (name for name in self._iter_all_names() if not is_hidden(name))

    def _iter_all_names(self) -> Iterator[str]:
        if self._zip_file:
            yield from self._zip_file.namelist()
        yield from self._tar_members
        for directory, _, file_names in os.walk(self.path, followlinks=True):
            prefix = "".join(f"{part}/" for part in Path(directory).relative_to(self.path).parts)
            for file_name in file_names:
                yield prefix + file_name

    def read(self, name: str) -> bytes:
        """Return the content of the file `name`, which may have at most `MAX_FILE_BYTES`."""
        if self._zip_file:
            with _open_member(self._zip_file, name) as member:
                return member.read()
        byte_range = self._locate_file(name)
        _check_file_size(name, byte_range.byte_count)
        with byte_range.path.open("rb") as file:
            file.seek(byte_range.offset)
            return file.read(byte_range.byte_count)

    def read_array(self, name: str) -> np.ndarray:
        """Return the array in the .npy file `name`. It is memory-mapped, unless it is in a zip."""
        with wrap_errors(f"Cannot read {name} as a NumPy array", "Download or save the file again."):
            if self._zip_file:
                return np.load(_open_member(self._zip_file, name))
            byte_range = self._locate_file(name)
            with byte_range.path.open("rb") as file:
                file.seek(byte_range.offset)
                read_header = NPY_HEADER_READERS[np.lib.format.read_magic(file)]
                shape, is_fortran_order, dtype = read_header(file)
                if dtype.hasobject:
                    raise ValueError("it holds Python objects")
                return np.memmap(byte_range.path, dtype, "r", file.tell(), shape, "F" if is_fortran_order else "C")

    def _locate_file(self, name: str) -> _ByteRange:
        if name in self._tar_members:
            return self._tar_members[name]
        path = self.path / name
        return _ByteRange(path, 0, path.stat().st_size)


def is_hidden(name: str) -> bool:
    """Return whether any component of the relative path `name` is hidden or is macOS metadata."""
    return any(part.startswith((".", "__MACOSX")) and part != "." for part in name.split("/"))


def _open_member(zip_file: zipfile.ZipFile, name: str) -> IO[bytes]:
    """Open the file `name` of `zip_file`, which other threads may be reading."""
    _check_file_size(name, zip_file.getinfo(name).file_size)
    # Early releases of Python 3.12 and 3.13 skip a header's extra field by a relative seek on the shared file.
    with zip_file._lock:  # type: ignore[attr-defined]
        return zip_file.open(name)


def _check_file_size(name: str, byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise StriateError(f"{name} has {byte_count:,} bytes, above the limit of 1 GiB for one file. Remove it.")
