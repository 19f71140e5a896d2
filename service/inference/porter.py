"""Brings a camera's learned state before its first clip, and sends it on before letting go."""

import time
from collections import deque
from collections.abc import Callable
from threading import Lock

from oddframe.service.bus.base import StateExchange
from oddframe.service.config.camera import Camera
from oddframe.service.runtime.loop import Loop
from oddframe.service.state.mirror import Mirror
from oddframe.service.state.shelf import Shelf, folder_name

SYNC_EVERY_S = 1.0
# Past this a camera starts with what is here, and changes over when a better copy comes.
_PATIENCE_S = 3.0
_STOP_S = 1.0


class Porter:
    """Works beside the scoring. With no `exchange` there is nothing to carry, and nobody waits."""

    def __init__(self, shelf: Shelf, exchange: StateExchange | None) -> None:
        self._mirror = exchange and Mirror(shelf, exchange)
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
        """Sends what is on the disk by now."""
        self._loop.stop()
        self._loop.join(_STOP_S)

    def has_brought(self, camera: Camera) -> bool:
        """Asking starts the fetching, which goes on until `forget`."""
        folder = folder_name(camera)
        with self._lock:
            if self._mirror and folder not in self._owned:
                self._owned[folder] = camera.id
                self._start_by[folder] = time.monotonic() + _PATIENCE_S
                self._loop.wake()
            return time.monotonic() >= self._start_by.get(folder, 0.0)

    def forget(self, camera: str) -> None:
        with self._lock:
            for folder in [folder for folder, id in self._owned.items() if id == camera]:
                del self._owned[folder]
                self._start_by.pop(folder, None)

    def after_sending(self, step: Callable[[], None]) -> None:
        if self._mirror:
            self._after_sending.append(step)
            self._loop.wake()
        else:
            step()

    def _step(self) -> None:
        assert self._mirror
        due = len(self._after_sending)
        try:
            self._sync(self._mirror)
        finally:
            for _ in range(due):
                self._after_sending.popleft()()

    def _sync(self, mirror: Mirror) -> None:
        with self._lock:
            owned = dict(self._owned)
        awaited = mirror.sync(owned)
        with self._lock:
            for folder in owned.keys() - awaited:
                self._start_by.pop(folder, None)
