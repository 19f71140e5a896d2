"""Keeps one further process of `serve` running for as long as it has cameras."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from oddframe.models.core.timing import is_timing
from oddframe.service.bus.base import Bus, BusError
from oddframe.service.bus.link import Link, Methods, answer_calls
from oddframe.service.bus.linked import pack_cameras
from oddframe.service.bus.messages import IngestReport
from oddframe.service.config.loading import PREFIX
from oddframe.service.config.settings import Settings
from oddframe.service.processes.metrics import Series, Values, lasting, unpack_metrics
from oddframe.service.processes.workers import Cameras
from oddframe.service.runtime.loop import Loop, OutageError
from oddframe.service.runtime.process import DEADLINE_S
from oddframe.service.runtime.roles import Readiness

RESTARTING = "the process that watches it has stopped, and is being started again"

# Loading models holds two for long. Other calls are short, and wait their turn for the rest.
_LINES = 8
_SETTINGS = {"data_dir", "object_model", "hwaccel", "node", "log_level"}
_COMMAND = (sys.executable, "-P", "-m", "oddframe.service.processes.child")
# This many failures in a row are not cured by restarting it alone, so /healthz tells of them.
_MOST_FAILURES = 3
_READ_WAIT_S = 2.0

K = TypeVar("K")

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class SupervisorTiming:
    """A process has hung if it is silent, or has a dead or stuck thread, for `hung_s`.

    Its first answer may take `start_s`. One that runs for `steady_s` has recovered. Until then,
    the pause before each restart doubles, from none up to `longest_pause_s`.
    """

    tick_s: float = 0.25
    hung_s: float = 10.0
    start_s: float = 60.0
    steady_s: float = 60.0
    longest_pause_s: float = 30.0


class _Tally(Generic[K]):
    """Numbers read from a process, on top of what its predecessors left."""

    def __init__(self) -> None:
        self.left: dict[K, float] = {}
        self.latest: dict[K, float] = {}

    def total(self) -> dict[K, float]:
        left, latest = self.left, self.latest
        return left | {key: value + left.get(key, 0.0) for key, value in latest.items()}


class Supervisor:
    """Starts the process, gives it its cameras, and starts it again if it dies or hangs.

    Its successor finds the learned state on the disk and goes on with its open alerts. Events that
    it had not delivered are sent from its outbox by any other process.
    """

    def __init__(
        self,
        name: str,
        settings: Settings,
        bus: Bus,
        cameras: Cameras,
        methods: Methods,
        timing: SupervisorTiming | None = None,
    ) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._name, self._bus, self._cameras = name, bus, cameras
        self._settings = settings.model_dump(mode="json", include=_SETTINGS)
        self._methods = {**methods, "setup": self._setup}
        self._timing = timing = timing or SupervisorTiming()
        self._control = Link(())
        self._sent: object = None
        self._inherited: list[str] = []
        self._roles: dict[str, Readiness] = {}
        self._faults: list[str] = []
        self._was_ready: set[str] = set()
        self._failures = 0
        self._failure = ""
        self._start_at = self._well_at = 0.0
        self._metrics: _Tally[Series] = _Tally()
        self._cpu: _Tally[str] = _Tally()
        self._loop = Loop(
            f"keep {name} running",
            self._step,
            timing.tick_s,
            stuck_s=2 * timing.start_s,
            vital=True,
            on_stop=self._wait,
        )

    def start(self) -> None:
        self._loop.start()

    def stop(self) -> None:
        """Returns at once. The process finishes as `serve` does."""
        self._loop.stop()
        if process := self.process:
            process.terminate()

    def join(self, deadline_s: float) -> None:
        self._loop.join(max(0.0, deadline_s - time.monotonic()))
        if process := self.process:
            process.kill()

    def readiness(self, role: str) -> Readiness:
        """Only the first start holds readiness back: the other processes' cameras are watched."""
        if not self._cameras():
            return Readiness(True)
        absent = self._failure or f"{self._name} is starting"
        state = self._roles.get(role, Readiness(False, (absent,)))
        return Readiness(state.ready or role in self._was_ready, state.problems)

    def metrics(self) -> Values:
        if packed := self._read("metrics"):
            self._metrics.latest = unpack_metrics(packed)
        return self._metrics.total()

    def cpu_seconds(self) -> dict[str, float]:
        self._cpu.latest = self._read("cpu") or self._cpu.latest
        return self._cpu.total()

    def _read(self, method: str) -> Any:
        with suppress(BusError):
            return self._control.call(method, wait_s=_READ_WAIT_S) if self._roles else None

    def _setup(self) -> object:
        return self._settings, pack_cameras(self._cameras()), self._inherited, is_timing()

    def _step(self) -> None:
        if self._loop.stopping:
            return
        if self.process:
            self._follow(self.process)
        cameras = self._cameras()
        if not cameras:
            self._failures, self._failure = 0, ""
        elif self.process is None and not self._loop.stopping:
            if self._failure:
                down = partial(IngestReport, status="offline", detail=RESTARTING)
                self._bus.streams.put_reports([down(camera=each.id) for each in cameras])
            if time.monotonic() >= self._start_at:
                self._spawn()
        if self._failures >= _MOST_FAILURES:
            raise OutageError(f"it has failed {self._failures} times in a row; see the log")
        if self._faults:
            raise OutageError(f"it {self._faults[0]}")

    def _spawn(self) -> None:
        # Ctrl-C reaches every process of the terminal. The child inherits this thread's mask.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        pairs = [socket.socketpair() for _ in range(1 + _LINES)]
        (control, *lines), theirs = zip(*pairs, strict=True)
        self._control, self._sent = Link([control]), None
        self._control.limit_calls(self._timing.start_s)
        for line in lines:
            answer_calls(line, self._methods)
        try:
            self.process = subprocess.Popen(
                [*_COMMAND, *(str(each.fileno()) for each in theirs)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[each.fileno() for each in theirs],
                env={key: value for key, value in os.environ.items() if not key.startswith(PREFIX)},
            )
        finally:
            for each in theirs:
                each.close()
        self._start_at = self._well_at = time.monotonic()
        log.info("%s has started, with the id %d", self._name, self.process.pid)

    def _follow(self, process: "subprocess.Popen[bytes]") -> None:
        cameras = self._cameras()
        packed = None if cameras is self._sent else pack_cameras(cameras)
        try:
            roles, self._faults, hangs = self._control.call("follow", packed)
        except BusError:
            if not self._loop.stopping:
                self._end(process, "does not answer")
            return
        self._control.limit_calls(self._timing.hung_s)
        self._sent, now = cameras, time.monotonic()
        self._roles = {name: Readiness(ok, tuple(why)) for name, (ok, why) in roles.items()}
        self._was_ready |= {name for name, state in self._roles.items() if state.ready}
        if not hangs:
            self._well_at = now
            if now - self._start_at > self._timing.steady_s:
                self._failures = 0
        if now - self._well_at > self._timing.hung_s:
            self._end(process, hangs[0])
        elif not cameras:
            process.terminate()

    def _end(self, process: "subprocess.Popen[bytes]", why: str) -> None:
        # Its sockets close a moment before it can be waited for.
        with suppress(subprocess.TimeoutExpired):
            why = f"has ended with status {process.wait(self._timing.tick_s)}"
        process.kill()
        process.wait()
        self.process, self._roles, self._faults = None, {}, []
        self._control.close()
        self._metrics.left, self._metrics.latest = lasting(self._metrics.total()), {}
        self._cpu.left, self._cpu.latest = self._cpu.total(), {}
        self._inherited = [camera.id for camera in self._cameras()]
        if self._inherited:
            pause_s = min(2 ** min(self._failures, 16) - 1, self._timing.longest_pause_s)
            self._start_at = time.monotonic() + pause_s
            self._failures += 1
            self._failure = f"{self._name} {why}, and is being started again"
            log.error("%s", self._failure)

    def _wait(self) -> None:
        """Linux ends the process together with the thread that started it."""
        if process := self.process:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(DEADLINE_S)
        self._control.close()
