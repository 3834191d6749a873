"""Reading the members of an archive from several threads."""

import struct
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

from striate.model_zoo.utils.archives import FileSource

TIMESTAMP_FIELD = struct.pack("<HHBI", 0x5455, 5, 1, 0)  # the `zip` command writes this extra field


def seek_as_in_early_python_3_12(self, offset, whence=0):
    """Seek relative to the position of the shared file, after letting other threads move it."""
    time.sleep(0.001)
    with self._lock:
        self._file.seek(offset, whence)
        self._pos = self._file.tell()
    return self._pos


def test_threads_read_the_members_of_a_zip_intact(tmp_path, monkeypatch):
    contents = {f"{index}.png": bytes([index]) * 100 for index in range(32)}
    with zipfile.ZipFile(tmp_path / "images.zip", "w") as archive:
        for name, content in contents.items():
            member = zipfile.ZipInfo(name)
            member.extra = TIMESTAMP_FIELD
            archive.writestr(member, content)
    monkeypatch.setattr(zipfile._SharedFile, "seek", seek_as_in_early_python_3_12)
    source = FileSource(tmp_path / "images.zip")
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(source.read, contents)) == list(contents.values())
