"""The one kind of long-running thread: it repeats a step, and the health check reads it."""

import logging
import math
import time
from collections.abc import Callable
from threading import Event, Thread

RETRY_S = 0.5
STUCK_S = 60.0

log = logging.getLogger(__name__)


class OutageError(Exception):
    """Something outside the process cannot be used just now. The message is fit to show."""


class Loop:
    """A thread that repeats one step, and outlives its failures.

    `job` completes "cannot ...". `problem` says why the last step failed. A step that takes over
    `stuck_s` is stuck. A `pause_s` of None waits for `wake`. A `vital` loop is also unhealthy
    while it fails for an outage. `on_stop` runs on the thread, after the last step.
    """

    def __init__(
        self,
        job: str,
        step: Callable[[], None],
        pause_s: float | None = 0.0,
        *,
        stuck_s: float = STUCK_S,
        vital: bool = False,
        on_stop: Callable[[], None] | None = None,
    ) -> None:
        self.problem = ""
        self.pause_s = pause_s
        self.stopping = False
        self._job = job
        self._step = step
        self._stuck_s = stuck_s
        self._vital = vital
        self._on_stop = on_stop
        self._broken = False
        self._stepping_since = math.inf
        self._wake = Event()
        self._thread = Thread(target=self._run, name=job, daemon=True)

    @property
    def fault(self) -> str:
        """Why the process is unhealthy: a fault of the thread, or a vital job that fails."""
        return self.thread_fault or (self.problem if self._vital and self in _running else "")

    @property
    def thread_fault(self) -> str:
        """The faults that a restart may mend."""
        return self.hang or (self.problem if self._broken and self in _running else "")

    @property
    def hang(self) -> str:
        """Why it takes no more steps, though it should."""
        if self not in _running:
            return ""
        if not self._thread.is_alive():
            return f"cannot {self._job}: its thread has died; restart the service"
        if time.monotonic() - self._stepping_since > self._stuck_s:
            return f"cannot {self._job}: it has been stuck for over {self._stuck_s:g} s"
        return ""

    def start(self) -> None:
        self._thread.start()
        _running.add(self)

    def wake(self) -> None:
        self._wake.set()

    def beat(self) -> None:
        """For a step that rightly takes long: it is getting on, so it is not stuck."""
        self._stepping_since = time.monotonic()

    def stop(self) -> None:
        """One more step begins after this call, so that what was waiting is dealt with."""
        _running.discard(self)
        self.stopping = True
        self._wake.set()

    def join(self, timeout_s: float) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    def _run(self) -> None:
        last = False
        while not last:
            self._wake.clear()
            last = self.stopping
            self._try(self._step)
            if not self.stopping:
                self._wake.wait(RETRY_S if self.problem else self.pause_s)
        if self._on_stop:
            self._try(self._on_stop)

    def _try(self, step: Callable[[], None]) -> None:
        self.beat()
        try:
            step()
        except Exception as error:
            # A restart mends no file that cannot be used. The error's own text may name a camera.
            cause = error.strerror if isinstance(error, OSError) else None
            broken = not (cause or isinstance(error, OutageError))
            problem = f"cannot {self._job}: {'see the log' if broken else cause or error}"
            if not self.problem or (broken and not self._broken):
                log.warning("%s", problem, exc_info=not isinstance(error, OutageError))
            self.problem, self._broken = problem, broken
        else:
            if self.problem:
                log.info("can %s again", self._job)
            self.problem, self._broken = "", False
        self._stepping_since = math.inf


# Starting a loop is what supervises it, so no role can forget one.
_running: set[Loop] = set()


def loop_hangs() -> list[str]:
    return sorted(filter(None, (loop.hang for loop in _running.copy())))


def loop_faults(*, outages: bool = True) -> list[str]:
    """What is wrong with this process's threads. Empty if it is healthy."""
    faults = (loop.fault if outages else loop.thread_fault for loop in _running.copy())
    return sorted(filter(None, faults))
