"""What cameras have learned: on this worker's disk, and on its way to and from the API."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Lock

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State
from oddframe.service.bus.base import StateExchange
from oddframe.service.config.camera import Camera
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.learned_state import StateMirror, StateStore

SYNC_EVERY_S = 1.0
# Past this a camera starts with what is here, and changes over when a better copy comes.
_FETCH_WAIT_S = 3.0
_STOP_S = 1.0

log = logging.getLogger(__name__)


class LearnedStates:
    """Reads and writes one camera's learned state: a file for each, in the camera's folder.

    Nothing is saved that was learned while `is_sure` was false, as the camera may have moved on.
    `disk` has one thread: writes stay off the scoring path, and a read follows earlier writes.
    """

    def __init__(
        self, store: StateStore, camera: Camera, disk: Executor, is_sure: Callable[[str], bool]
    ) -> None:
        self._camera = camera.id
        self._store = store
        self._folder = store.root / camera.key
        self._is_sure = is_sure
        self._clips = 0
        self._doubtful = False
        # Each state's age, less the clips counted here.
        self._born: dict[str, int] = {}
        self._disk = disk
        self._writing: Future[None] | None = None
        self._protected: dict[str, str] = {}
        self._write_problem = ""

    def load(self, detectors: Iterable[str]) -> dict[str, State]:
        return self._disk.submit(self._read, list(detectors)).result()

    def count_clip(self) -> None:
        self._clips += 1
        self._doubtful = not self._is_sure(self._camera)

    def outdated(self) -> bool:
        """Whether a copy that has learned more has reached the disk since the loading."""
        return any(
            self._store.last_age(self._name(detector)) > born + self._clips
            for detector, born in self._born.items()
            if detector not in self._protected
        )

    def save(self, states: Mapping[str, State], *, last: bool = False) -> None:
        """On a disk that is still busy with the previous save, only the `last` one queues up."""
        # Stopping while Redis is down must not lose what was learned under the lease.
        if not (self._is_sure(self._camera) or (last and not self._doubtful)):
            return
        if last or self._writing is None or self._writing.done():
            self._writing = self._disk.submit(self._write, states, self._clips)

    def protect(self, detector: str, why: str) -> None:
        """Never write this detector's file while it is there."""
        path = self._path(detector)
        if detector not in self._protected and path.exists():
            problem = (
                f"{detector} started afresh and is not being saved: {why.rstrip('.')}. "
                f"Saving resumes once {path} is deleted"
            )
            self._protected[detector] = problem
            self._store.protected.add(self._name(detector))
            log.error("camera %s: %s", self._camera, problem)

    def problem(self, detector: str) -> str:
        return self._protected.get(detector, "")

    def problems(self) -> list[str]:
        return [problem for problem in (*self._protected.values(), self._write_problem) if problem]

    def _path(self, detector: str) -> Path:
        return self._folder / f"{detector}.safetensors"

    def _name(self, detector: str) -> str:
        return f"{self._folder.name}/{detector}.safetensors"

    def _read(self, detectors: list[str]) -> dict[str, State]:
        states = {}
        for detector in detectors:
            name, age = self._name(detector), 0
            if detector not in self._protected:
                self._store.protected.discard(name)
            if self._store.age(name) != -1:
                try:
                    states[detector], age = self._store.read(name)
                except UserError as error:
                    self.protect(detector, str(error))
            self._born[detector] = age - self._clips
        return states

    def _write(self, states: Mapping[str, State], clips: int) -> None:
        try:
            for detector, state in states.items():
                if detector in self._protected and self._path(detector).exists():
                    continue
                self._protected.pop(detector, None)
                self._store.protected.discard(name := self._name(detector))
                if state.arrays or state.values:
                    self._store.write(name, state, self._born.get(detector, 0) + clips)
                    if self._store.age(name) is None:
                        self.protect(detector, "its file has been damaged")
        except Exception as error:
            cause = error.strerror if isinstance(error, OSError) else repr(error)
            problem = f"what it has learned cannot be saved in {self._folder} ({cause})"
            if problem != self._write_problem:
                log.error("camera %s: %s; scoring goes on", self._camera, problem)
            self._write_problem = problem
        else:
            self._write_problem = ""


class StateSync:
    """Fetches a camera's learned state before its first clip, and sends it on before letting go.

    It works beside the scoring. With no `exchange` there is nothing to carry, and nobody waits.
    """

    def __init__(self, root: Path, exchange: StateExchange | None) -> None:
        self._store = StateStore(root)
        self._disk = ThreadPoolExecutor(1, thread_name_prefix="learned-state")
        self._mirror = exchange and StateMirror(self._store, exchange)
        self._lock = Lock()
        self._owned: dict[str, str] = {}
        self._start_by: dict[str, float] = {}
        self._after_sending: deque[Callable[[], None]] = deque()
        self._loop = Loop("exchange learned state", self._step, SYNC_EVERY_S)

    @property
    def problem(self) -> str:
        return self._mirror.problem if self._mirror else ""

    def start(self) -> None:
        if self._mirror:
            self._loop.start()

    def stop(self) -> None:
        """Finishes the writes, and sends them."""
        self._disk.shutdown()
        self._loop.stop()
        self._loop.join(_STOP_S)

    def of(self, camera: Camera, is_sure: Callable[[str], bool]) -> LearnedStates:
        return LearnedStates(self._store, camera, self._disk, is_sure)

    def has_fetched(self, camera: Camera) -> bool:
        """Asking starts the fetching, which goes on until `forget`."""
        folder = camera.key
        with self._lock:
            if self._mirror and folder not in self._owned:
                self._owned[folder] = camera.id
                self._start_by[folder] = time.monotonic() + _FETCH_WAIT_S
                self._loop.wake()
            return time.monotonic() >= self._start_by.get(folder, 0.0)

    def forget(self, camera: str) -> None:
        with self._lock:
            for folder in [folder for folder, id in self._owned.items() if id == camera]:
                del self._owned[folder]
                self._start_by.pop(folder, None)

    def after_sending(self, step: Callable[[], None]) -> None:
        """Calls `step`, on another thread, once all that has been saved is written and sent."""
        self._disk.submit(partial(self._queue, step) if self._mirror else step)

    def _queue(self, step: Callable[[], None]) -> None:
        self._after_sending.append(step)
        self._loop.wake()

    def _step(self) -> None:
        assert self._mirror
        due = len(self._after_sending)
        try:
            with self._lock:
                owned = dict(self._owned)
            awaited = self._mirror.sync(owned)
            with self._lock:
                for folder in owned.keys() - awaited:
                    self._start_by.pop(folder, None)
        finally:
            for _ in range(due):
                self._after_sending.popleft()()
