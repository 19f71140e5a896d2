"""What `serve` asks of the C allocator and of the kernel, before it starts any thread."""

import ctypes
import os
import platform
import sys
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Under a 360p clip's 5.5 MB, and over the arrays that are made of one.
_OWN_PAGES_FROM_BYTES = 4_000_000
_DESCRIPTORS = 8192


def return_large_blocks() -> None:
    """glibc would keep the most that a burst ever needed. Fresh pages cost 5 ms a clip."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _OWN_PAGES_FROM_BYTES)
        # Fixing one threshold fixes the other, by default so low that every array costs a call.
        libc.mallopt(_M_TRIM_THRESHOLD, 4 * _OWN_PAGES_FROM_BYTES)


def let_threads_finish() -> None:
    """A thread that wakes would displace one that holds the GIL, and then both would wait for it.

    Linux's batch policy ends that, with the same share of the CPU. A sandbox may refuse it.
    """
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def allow_descriptors() -> int:
    """Raises the usual limit of 1,024 open files as far as is allowed, and returns it."""
    if sys.platform == "win32":
        return _DESCRIPTORS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return max(soft, wanted)
