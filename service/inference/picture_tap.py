"""Inference's side of live pictures: it keeps each camera's last frame, and sends it on demand."""

import time
from dataclasses import dataclass, field
from threading import Lock

import numpy as np
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry, Counter

from oddframe.models.pipeline.camera import Result
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.clip import CLIP_MAX_SIDE
from oddframe.models.video.jpeg import encode_jpeg, frame_picture
from oddframe.service.bus.base import Bus
from oddframe.service.bus.requests import PictureAnswer, PictureRequest, PictureSize
from oddframe.service.runtime.loop import Loop

_LISTEN_EVERY_S = 0.2
_SIDES: dict[PictureSize, int] = {"small": 320, "large": CLIP_MAX_SIDE}
_QUALITY = 80
# An offline camera has no new frame, so its last is posted again before it expires.
_REPEAT_S = PictureRequest.answer_lifetime_s / 2
# Nothing says that a camera has left a config file, so this is what frees its frame.
_KEPT_S = 7 * 86400.0


@dataclass(frozen=True, slots=True, eq=False)
class _Frame:
    """A camera's last frame, in I420, and when it was last sent in each size."""

    pixels: NDArray[np.uint8]
    captured_s: float
    kept_at: float = field(default_factory=time.monotonic)
    posted_at: dict[PictureSize, float] = field(default_factory=dict)


class PictureTap:
    """Answers requests for live pictures from each camera's last frame.

    A camera that nobody looks at costs one frame's copy a clip, and no encoding.
    """

    def __init__(self, bus: Bus, engine: Engine, registry: CollectorRegistry) -> None:
        self._requests = bus.requests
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
        """Answer what is wanted and has not just been sent."""
        requests, now = self._requests.asked(PictureRequest) or [], time.monotonic()
        void_until_s = {each.camera: each.void_until_s for each in requests if each.void_until_s}
        with self._lock:
            self._frames = {
                camera: frame
                for camera, frame in self._frames.items()
                if now - frame.kept_at < _KEPT_S and frame.captured_s >= void_until_s.get(camera, 0)
            }
        for request in requests:
            frame, size = self._frames.get(request.camera), request.size
            if frame and size and now - frame.posted_at.get(size, -np.inf) >= _REPEAT_S:
                jpeg = encode_jpeg(frame_picture(frame.pixels, _SIDES[size]), _QUALITY)
                self._made.inc()
                self._requests.answer(request, PictureAnswer(frame.captured_s, jpeg).pack())
                frame.posted_at[size] = now
