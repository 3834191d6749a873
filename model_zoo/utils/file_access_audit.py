"""Recording of the data files that user code reads."""

import contextlib
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

SYSTEM_DIRECTORIES = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/")

# One set of paths for each active `record_opened_files` block. Only the innermost one records.
_recording_stack: list[set[Path]] = []


@contextlib.contextmanager
def record_opened_files() -> Iterator[set[Path]]:
    """Yield a set that collects the data files that the block reads, excluding installed packages and their caches."""
    _install_audit_hook()
    opened_paths: set[Path] = set()
    _recording_stack.append(opened_paths)
    try:
        yield opened_paths
    finally:
        _recording_stack.pop()


@cache
def _install_audit_hook() -> None:
    """Install the audit hook once, because Python cannot remove one. It does nothing while no block is recording."""
    excluded_prefixes = (sys.prefix, sys.base_prefix, *SYSTEM_DIRECTORIES, str(Path.home() / ".cache"))

    def record_open_event(event: str, arguments: tuple[object, ...]) -> None:
        if not _recording_stack or event != "open":
            return
        file, mode = arguments[:2]
        if isinstance(file, str | Path) and "r" in str(mode or ""):
            path = os.path.realpath(file)
            if not path.startswith(excluded_prefixes) and not path.endswith((".py", ".pyc")):
                _recording_stack[-1].add(Path(path))

    sys.addaudithook(record_open_event)
