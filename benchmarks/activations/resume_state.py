"""The scratch files of a pass over many images. They outlive an interrupted run, so that the next run resumes."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from striate.model_zoo.utils.storage import get_cache_path, read_cache_entry, write_json

SAVE_INTERVAL_SECONDS = 120  # a shorter pass is cheap to repeat, and writing its buffers can add a tenth to its time
RETENTION_SECONDS = 3 * 24 * 3600  # for the files of an interrupted run
STATE_FILE_NAME = "state.json"


class ResumeState:
    """The buffer files of one pass, and how many images they hold.

    Attributes:
        directory: The directory of the files.
        resumed_image_count: The number of images that an earlier run saved.
        feature_counts: The width of each layer that an earlier run saved, in the order of the buffer files.
    """

    def __init__(self, directory: Path, exit_stack: contextlib.ExitStack, is_persistent: bool) -> None:
        """Load the saved progress, if its buffer files are intact.

        Args:
            directory: The directory of the files.
            exit_stack: Closes the buffer files at the end of the pass.
            is_persistent: Whether progress is saved. Otherwise, the buffer files are anonymous temporary files.
        """
        self.directory = directory
        self.resumed_image_count = 0
        self.feature_counts: dict[str, int] = {}
        self._exit_stack = exit_stack
        self._is_persistent = is_persistent
        self._last_save_time = time.monotonic()
        saved_state = read_cache_entry(directory / STATE_FILE_NAME) if is_persistent else None
        if saved_state and self._has_intact_files(saved_state["bytes"]):
            self.resumed_image_count = saved_state["done"]
            self.feature_counts = saved_state["widths"]

    def _get_buffer_path(self, index: int) -> Path:
        return self.directory / f"{index}.bin"

    def _has_intact_files(self, byte_counts: list[int]) -> bool:
        for index, byte_count in enumerate(byte_counts):
            path = self._get_buffer_path(index)
            if not path.is_file() or path.stat().st_size < byte_count:
                return False
        return True

    def open_buffer_file(self, index: int) -> IO[bytes]:
        """Open the file of the buffer at `index` for reading and writing, with any resumed rows in it."""
        if not self._is_persistent:  # the operating system deletes this file however the process ends
            return self._exit_stack.enter_context(tempfile.TemporaryFile(dir=self.directory))
        mode = "r+b" if self.resumed_image_count else "w+b"
        return self._exit_stack.enter_context(self._get_buffer_path(index).open(mode))

    @property
    def is_save_due(self) -> bool:
        """Whether progress is persistent, and was last saved at least `SAVE_INTERVAL_SECONDS` ago."""
        return self._is_persistent and time.monotonic() >= self._last_save_time + SAVE_INTERVAL_SECONDS

    def save_progress(self, image_count: int, feature_counts: Mapping[str, int]) -> None:
        """Record that the buffer files hold `image_count` images. The caller must have flushed them."""
        byte_counts = [self._get_buffer_path(index).stat().st_size for index in range(len(feature_counts))]
        state = {"done": image_count, "widths": feature_counts, "bytes": byte_counts}
        write_json(self.directory / STATE_FILE_NAME, state)
        self._last_save_time = time.monotonic()


@contextlib.contextmanager
def open_resume_state(resume_key: str | None) -> Iterator[ResumeState]:
    """Yield the state of the pass `resume_key`, and delete its files on exit unless the run was interrupted.

    The state is not persistent if `resume_key` is None, or if another process holds its lock.
    """
    import filelock

    scratch_directory = get_cache_path("scratch")
    scratch_directory.mkdir(parents=True, exist_ok=True)
    _remove_expired_passes(scratch_directory)
    pass_directory = scratch_directory / f"pass-{resume_key}"
    with contextlib.ExitStack() as exit_stack:
        is_persistent = False
        if resume_key:
            with contextlib.suppress(OSError):  # another process holds the lock, or the file system has no locks
                pass_directory.mkdir(exist_ok=True)
                exit_stack.enter_context(filelock.FileLock(pass_directory / "lock", timeout=0))
                is_persistent = True
        is_interrupted = False
        try:
            yield ResumeState(pass_directory if is_persistent else scratch_directory, exit_stack, is_persistent)
        except (KeyboardInterrupt, SystemExit):
            is_interrupted = True
            raise
        finally:
            if is_persistent and not is_interrupted:
                shutil.rmtree(pass_directory, ignore_errors=True)


def _remove_expired_passes(scratch_directory: Path) -> None:
    for directory in scratch_directory.glob("pass-*"):
        with contextlib.suppress(OSError):
            if time.time() - directory.stat().st_mtime > RETENTION_SECONDS:
                shutil.rmtree(directory)
