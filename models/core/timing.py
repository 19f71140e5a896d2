"""CPU time by stage, for `oddframe bench`. Nothing is counted until `start_timing` is called."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Literal, get_args

# In the order of a frame's path.
Stage = Literal[
    "receiving",
    "decoding",
    "sampling",
    "motion",
    "tamper",
    "objects",
    "cropping",
    "backbone",
    "scene",
    "normal-only checkpoints",
    "other detectors, alerts",
    "evidence video",
]
ALL = "all"


class _ThreadTimer:
    """One thread's CPU time by stage. Only that thread may make it or switch it."""

    def __init__(self) -> None:
        self._stage: Stage | None = None
        self._since_s = time.thread_time()
        self._spent_s: dict[Stage | None, float] = dict.fromkeys((None, *get_args(Stage)), 0.0)
        self._lock = threading.Lock()
        # Elsewhere no thread can read another's clock, and a call counts once it has returned.
        self._clock = None
        if sys.platform == "linux":
            self._clock = time.pthread_getcpuclockid(threading.get_ident())

    def switch(self, stage: Stage | None) -> Stage | None:
        """Returns the stage that it leaves."""
        with self._lock:
            now_s, left = time.thread_time(), self._stage
            self._spent_s[left] += now_s - self._since_s
            self._stage, self._since_s = stage, now_s
        return left

    def read(self) -> dict[Stage | None, float]:
        with self._lock:
            spent_s = dict(self._spent_s)
            if self._clock is not None:
                # The clock of a thread that has ended is gone.
                with suppress(OSError):
                    spent_s[self._stage] += time.clock_gettime(self._clock) - self._since_s
        return spent_s


_started = threading.Event()
_own = threading.local()
_timers: list[_ThreadTimer] = []
_other_processes: list[Callable[[], Mapping[str, float]]] = []


@contextmanager
def timed(stage: Stage) -> Iterator[None]:
    """Counts a block, or a decorated function, for a stage. An inner stage's time is its own."""
    if not _started.is_set():
        yield
        return
    if not hasattr(_own, "timer"):
        _own.timer = _ThreadTimer()
        _timers.append(_own.timer)
    outer = _own.timer.switch(stage)
    try:
        yield
    finally:
        _own.timer.switch(outer)


def start_timing() -> None:
    _started.set()


def is_timing() -> bool:
    return _started.is_set()


def count_also(other_process: Callable[[], Mapping[str, float]]) -> None:
    """It gives that process's `cpu_seconds`."""
    _other_processes.append(other_process)


def cpu_seconds() -> dict[str, float]:
    """What all threads have spent in each stage, running calls included, and in `ALL`."""
    others = [read() for read in _other_processes]
    parts: list[Mapping[Any, float]] = [*others, *(timer.read() for timer in _timers)]
    parts.append({ALL: time.process_time()})
    return {name: sum(part.get(name, 0.0) for part in parts) for name in (*get_args(Stage), ALL)}
