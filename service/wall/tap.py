"""Inference's side of live pictures: it keeps each camera's last frame, and sends it on demand."""

import time
from dataclasses import dataclass, field
from threading import Lock

import numpy as np
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry, Counter

from oddframe.models.engine import Engine
from oddframe.models.watch import Result
from oddframe.service.bus.base import Bus
from oddframe.service.runtime.loop import Loop
from oddframe.service.wall.drawing import to_jpeg
from oddframe.service.wall.wire import DEMAND_KEY, Demand, Size, Still, picture_key

_LISTEN_EVERY_S = 0.2
_LIFETIME_S = 20.0
# An offline camera has no new frame, so its last is posted again before it expires.
_REPEAT_S = _LIFETIME_S / 2
# Nothing says that a camera has left a config file, so this is what frees its frame.
_KEPT_S = 7 * 86400.0


@dataclass(frozen=True, slots=True, eq=False)
class _Frame:
    pixels: NDArray[np.uint8]
    captured_s: float
    kept_at: float = field(default_factory=time.monotonic)
    posted_at: dict[Size, float] = field(default_factory=dict)


class PictureTap:
    """A camera that nobody looks at costs one frame's copy a clip, and no encoding."""

    def __init__(self, bus: Bus, engine: Engine, registry: CollectorRegistry) -> None:
        self._bus = bus
        self._lock = Lock()
        self._frames: dict[str, _Frame] = {}
        self._made = Counter("oddframe_pictures", "Live pictures encoded", registry=registry)
        self._loop = Loop("send live pictures", self.serve, _LISTEN_EVERY_S)

    def start(self) -> None:
        self._loop.start()

    def stop(self) -> None:
        self._loop.stop()

    def see(self, camera: str, result: Result) -> None:
        if result.seen is not None:
            clip = result.seen.clip
            # A view would keep all sixteen frames alive.
            frame = _Frame(clip.frames[-1].copy(), clip.span.start_s + float(clip.offsets_s[-1]))
            with self._lock:
                self._frames[camera] = frame

    def forget(self, camera: str) -> None:
        with self._lock:
            self._frames.pop(camera, None)

    def serve(self) -> None:
        """Post what is wanted and has not just been posted."""
        [posted], now = self._bus.read([DEMAND_KEY]), time.monotonic()
        demand = Demand.model_validate_json(posted or "{}")
        with self._lock:
            self._frames = {
                camera: frame
                for camera, frame in self._frames.items()
                if now - frame.kept_at < _KEPT_S and frame.captured_s >= demand.void.get(camera, 0)
            }
        for camera, size in demand.wanted:
            frame = self._frames.get(camera)
            if frame and now - frame.posted_at.get(size, -np.inf) >= _REPEAT_S:
                still = Still(frame.captured_s, to_jpeg(frame.pixels, size))
                self._made.inc()
                self._bus.post(picture_key(camera, size), still.pack(), _LIFETIME_S)
                frame.posted_at[size] = now
