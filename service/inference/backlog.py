"""The clips that inference has taken from the bus, and has not scored yet."""

import time
from collections.abc import Collection, Mapping

from oddframe.service.bus.base import CLIPS_PER_CAMERA, BusError, CameraClip, Streams
from oddframe.service.inference.worker import CameraWorker, InferenceTiming

MAX_BATCH = 32


class Backlogs:
    """Fills the workers' backlogs, at a cost that follows the clips and not the cameras."""

    def __init__(
        self, streams: Streams, workers: Mapping[str, CameraWorker], timing: InferenceTiming
    ) -> None:
        self._streams, self._workers, self._timing = streams, workers, timing
        self._empty: set[str] = set()
        self._filled: dict[str, CameraWorker] = {}

    def follow(self) -> None:
        """Call whenever the workers may have changed."""
        self._filled = {name: each for name, each in self._workers.items() if each.backlog}
        self._empty = self._workers.keys() - self._filled.keys()

    def take(self, *, gather: bool) -> list[tuple[CameraWorker, CameraClip]]:
        """Each camera's next clip. Waits only until the first one comes, or to `gather` a batch."""
        wait_s = 0 if self._filled else self._timing.tick_s
        try:
            items = self._fill(self._empty, wait_s)
            if items and gather:
                self._gather(items)
            behind = [
                item.camera
                for item in items
                if item.clip.index > self._workers[item.camera].last_index + 1
            ]
            # Under overload the bus would drop a clip before each one taken, and detectors that
            # need context would never score. After a gap, take the whole run while it is there.
            for _ in range(CLIPS_PER_CAMERA - 1 if behind else 0):
                self._fill(behind, 0)
        except BusError:
            time.sleep(wait_s)
            for worker in self._workers.values():
                worker.held_since = time.monotonic()
        work = [(worker, worker.backlog.popleft()) for worker in self._filled.values()]
        self._empty.update(item.camera for worker, item in work if not worker.backlog)
        self._filled = {item.camera: worker for worker, item in work if worker.backlog}
        return work

    def _gather(self, items: list[CameraClip]) -> None:
        deadline = min(item.queued_at for item in items) + self._timing.gather_s
        while self._empty and len(items) < MAX_BATCH and (now := time.monotonic()) < deadline:
            items += self._fill(self._empty, deadline - now)

    def _fill(self, cameras: Collection[str], wait_s: float) -> list[CameraClip]:
        items = self._streams.take_clips(cameras, wait_s)
        for item in items:
            self._filled[item.camera] = worker = self._workers[item.camera]
            self._empty.discard(item.camera)
            worker.backlog.append(item)
        return items
