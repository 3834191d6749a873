"""Tuning of glibc's allocator. Only striate's own processes apply it: a program that imports it is unaffected."""

import ctypes
import sys

# Parameters of mallopt, from malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_MMAP_MAX = -4

NEVER_TRIM = -1
TRIM_THRESHOLD_BYTES = 256 << 20
MMAP_THRESHOLD_BYTES = 32 << 20  # glibc's upper limit


def keep_freed_memory(training: bool = False) -> None:
    """Keep freed memory in the process, on Linux.

    By default glibc returns each batch's memory to the system, and the page faults cost a fifth of a forward pass.

    Args:
        training: Keep blocks of every size, because training allocates the same large blocks at each step.
    """
    if sys.platform != "linux":
        return
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt is None:
        return
    mallopt(M_TRIM_THRESHOLD, NEVER_TRIM if training else TRIM_THRESHOLD_BYTES)
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
    if training:
        mallopt(M_MMAP_MAX, 0)
