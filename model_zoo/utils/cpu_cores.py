"""The CPU cores that this process may use."""

import os


def count_available_cores() -> int:
    """Return the number of cores in this process's affinity mask, which reflects a scheduler's allocation."""
    if hasattr(os, "sched_getaffinity"):  # only on Linux
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
