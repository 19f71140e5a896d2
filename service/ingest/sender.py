"""Carries clips to the bus, so that no camera waits for it."""

import threading
from collections import deque
from contextlib import suppress

from prometheus_client import Counter

from oddframe.service.bus.base import CLIPS_PER_CAMERA, Bus, BusError, CameraClip
from oddframe.service.runtime.loop import Loop


class ClipSender:
    """Keeps a few clips of each camera, drops the oldest, and serves the cameras in turn."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._waiting: dict[str, deque[tuple[CameraClip, Counter]]] = {}
        self._lock = threading.Lock()
        self._loop = Loop("send clips", self._send, None)

    def start(self) -> None:
        self._loop.start()

    def stop(self, timeout_s: float) -> None:
        """Send what is waiting, if the bus takes it in time."""
        self._loop.stop()
        self._loop.join(timeout_s)

    def offer(self, item: CameraClip, dropped: Counter) -> None:
        with self._lock:
            queue = self._waiting.setdefault(item.camera, deque())
            if len(queue) == CLIPS_PER_CAMERA:
                queue.popleft()
                dropped.inc()
            queue.append((item, dropped))
        self._loop.wake()

    def forget(self, camera: str) -> None:
        with self._lock:
            self._waiting.pop(camera, None)

    def _send(self) -> None:
        while (taken := self._take()) is not None:
            self._loop.beat()
            (item, dropped), lost = taken, 1
            try:
                # The role reports the outage. A clip is soon stale, so it is not sent again.
                with suppress(BusError):
                    lost = self._bus.put_clip(item)
            finally:
                dropped.inc(lost)

    def _take(self) -> tuple[CameraClip, Counter] | None:
        with self._lock:
            if not self._waiting:
                return None
            camera = next(iter(self._waiting))
            queue = self._waiting.pop(camera)
            taken = queue.popleft()
            if queue:
                self._waiting[camera] = queue
            return taken
