"""Carries clips to the bus, so that no camera waits for it."""

import logging
import threading
from collections import deque

from prometheus_client import Counter

from oddframe.service.bus.base import CLIPS_PER_CAMERA, Bus, BusError, CameraClip

log = logging.getLogger(__name__)


class ClipSender:
    """Keeps a few clips of each camera, drops the oldest, and serves the cameras in turn."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._waiting: dict[str, deque[tuple[CameraClip, Counter]]] = {}
        self._changed = threading.Condition()
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name="ingest-sender", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout_s: float) -> None:
        """Send what is waiting, if the bus takes it in time."""
        with self._changed:
            self._stopped = True
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    def offer(self, item: CameraClip, dropped: Counter) -> None:
        with self._changed:
            queue = self._waiting.setdefault(item.camera, deque())
            if len(queue) == CLIPS_PER_CAMERA:
                queue.popleft()
                dropped.inc()
            queue.append((item, dropped))
            self._changed.notify()

    def forget(self, camera: str) -> None:
        with self._changed:
            self._waiting.pop(camera, None)

    def _run(self) -> None:
        while (taken := self._take()) is not None:
            item, dropped = taken
            try:
                dropped.inc(self._bus.put_clip(item))
            except BusError:
                # The role reports the outage. A clip is soon stale, so it is not sent again.
                dropped.inc()
            except Exception:
                log.exception("camera %s: a clip could not be sent", item.camera)
                dropped.inc()

    def _take(self) -> tuple[CameraClip, Counter] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._stopped)
            if not self._waiting:
                return None
            camera = next(iter(self._waiting))
            queue = self._waiting.pop(camera)
            taken = queue.popleft()
            if queue:
                self._waiting[camera] = queue
            return taken
