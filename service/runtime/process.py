"""The `serve` process itself: what it asks of the system as it starts, and how it ends.

It ends in order after one signal, and at once after a second or a deadline. The allocator and
the scheduler are set before any thread starts.
"""

import ctypes
import gc
import logging
import os
import platform
import signal
import sys
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Timer
from types import FrameType
from typing import NoReturn

from oddframe.service.runtime.loop import Loop

# Docker kills a container 10 s after SIGTERM.
DEADLINE_S = 9.0

log = logging.getLogger(__name__)

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# Most is allocated under the GIL or in a pool, so threads seldom wait for an arena.
_ARENAS = 2
_TRIM_EVERY_S = 20.0
# Under a 360p clip's 5.5 MB, and over the arrays that are made of one.
_OWN_PAGES_FROM_BYTES = 4_000_000
_DESCRIPTORS = 8192
_PR_SET_PDEATHSIG = 1

# Above the objects of one round of reports from the most cameras, which die without a collection.
_YOUNG_OBJECTS = 50_000
# Each send to a client gives up the GIL, and waits this long for a busy thread to give it back.
_SWITCH_S = 0.0005


class Shutdown:
    """The handler of SIGINT and SIGTERM. A `quiet` one does not log that it is stopping."""

    def __init__(self, *, quiet: bool = False) -> None:
        self._level = logging.DEBUG if quiet else logging.INFO
        # Unlike an Event, a SimpleQueue is safe to use in a signal handler.
        self._signals: SimpleQueue[int] = SimpleQueue()
        self._asked = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)

    def wait(self, timeout_s: float) -> bool:
        """True once the process should stop; the deadline then starts to run."""
        try:
            self._signals.get(timeout=timeout_s)
        except Empty:
            return False
        log.log(self._level, "stopping")
        deadline = Timer(DEADLINE_S, self._overdue)
        deadline.daemon = True
        deadline.start()
        return True

    def exit(self, status: int = 0) -> NoReturn:
        """Python's own exit would wait for a download, or crash a thread inside native code."""
        logging.shutdown()
        sys.stdout.flush()
        os._exit(status)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._asked and number == signal.SIGINT:
            os._exit(128 + number)
        self._asked = True
        self._signals.put(number)

    def _overdue(self) -> None:
        log.error("still not stopped after %.0f s; giving up", DEADLINE_S)
        self.exit(1)


def return_memory() -> None:
    """glibc would keep the most that a burst ever needed. Fresh pages cost 5 ms a clip."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _OWN_PAGES_FROM_BYTES)
        # Fixing one threshold fixes the other, by default so low that every array costs a call.
        libc.mallopt(_M_TRIM_THRESHOLD, 4 * _OWN_PAGES_FROM_BYTES)
        # By default there are eight for each core, and each grows to its own peak.
        libc.mallopt(_M_ARENA_MAX, _ARENAS)
        # By itself it gives back only the end of an arena, not the holes.
        Loop("give back free memory", lambda: libc.malloc_trim(0), _TRIM_EVERY_S).start()


def end_with_parent() -> None:
    """Linux then kills this process, even a hung one, when the thread that started it ends."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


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


def favour_latency() -> None:
    """Python's settings for a process that runs the API alone, where pauses delay alerts.

    Call once the imports are done: a full collection that walks them stops all for 150 ms.
    Not for a process that decodes video, where garbage that lingers can hold frames.
    """
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    sys.setswitchinterval(_SWITCH_S)
