"""The inference role's side of search: a sighting of each active clip, and sentences' vectors."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry, Counter

from oddframe.models.detectors.base import Box
from oddframe.models.engine import Engine
from oddframe.models.features.region import WHOLE
from oddframe.models.video.clip import CLIP_FRAMES, Span
from oddframe.models.watch import Result
from oddframe.service.bus.base import Bus
from oddframe.service.runtime.loop import Loop
from oddframe.service.search.reader import Reader
from oddframe.service.search.sighting import TRAY, UNWANTED, Sighting, quantised

MAX_WAITING = 128
THUMBNAIL_SIDE = 320
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 65, cv2.IMWRITE_JPEG_OPTIMIZE, 1)
_TICK_S = 0.05
_STOP_S = 1.0
# The first sentence loads the text model.
_READ_S = 600.0


@dataclass(frozen=True, slots=True, eq=False)
class Glimpse:
    """`frame` is one I420 frame, masks blacked out."""

    camera: str
    span: Span
    backbone: str
    embedding: NDArray[np.float32]
    alarm: float
    box: Box
    frame: NDArray[np.uint8]

    def sighting(self) -> Sighting:
        picture = cv2.cvtColor(self.frame, cv2.COLOR_YUV2BGR_I420)
        shrink = min(1.0, THUMBNAIL_SIDE / max(picture.shape))
        size = [max(1, round(side * shrink)) for side in picture.shape[1::-1]]
        picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
        vector, scale = quantised(self.embedding)
        return Sighting(
            camera=self.camera,
            start_us=round(self.span.start_s * 1e6),
            end_us=round(self.span.end_s * 1e6),
            backbone=self.backbone,
            vector=vector,
            scale=scale,
            alarm=max(-1.0, self.alarm),
            box=self.box,
            thumbnail=cv2.imencode(".jpg", picture, _JPEG)[1].tobytes(),
        )


class Sighter:
    """Sentences have a thread to themselves: one takes as long as hundreds of thumbnails."""

    def __init__(self, bus: Bus, engine: Engine, registry: CollectorRegistry) -> None:
        self._bus = bus
        self._engine = engine
        self._waiting: deque[Glimpse] = deque(maxlen=MAX_WAITING)
        self._dropped = Counter(
            "oddframe_search_clips_unsent",
            "Clips that search lacks because they did not reach the API",
            registry=registry,
        )
        self._sender = Loop("send clips to search", self._send, _TICK_S)
        self._reader = Loop("read searches", Reader(bus, engine).answer, _TICK_S, stuck_s=_READ_S)

    def start(self) -> None:
        self._sender.start()
        self._reader.start()

    def stop(self) -> None:
        self._reader.stop()
        self._sender.stop()
        self._sender.join(_STOP_S)

    def see(self, camera: str, result: Result) -> None:
        seen, backbone = result.seen, self._engine.backbone
        if seen is None or seen.embedding is None or seen.region is None or backbone is None:
            return
        # The routine look at a still view shows the same thing all night.
        if seen.motion.still and seen.region == WHOLE and not result.changes:
            return
        leads = [each.value - each.threshold for _, each in result.scores if not each.learning]
        # A view would keep all sixteen frames alive.
        frame = seen.clip.frames[CLIP_FRAMES // 2].copy()
        span, alarm = seen.clip.span, max(leads, default=-1.0)
        self._dropped.inc(int(len(self._waiting) == MAX_WAITING))
        self._waiting.append(
            Glimpse(camera, span, backbone.fingerprint, seen.embedding, alarm, seen.region, frame)
        )

    def forget(self, camera: str) -> None:
        """What was seen of it is still sent."""

    def _send(self) -> None:
        glimpses = [self._waiting.popleft() for _ in range(len(self._waiting))]
        lost = len(glimpses)
        try:
            if glimpses and not self._bus.is_posted(UNWANTED):
                parcels = [each.sighting().model_dump_json().encode() for each in glimpses]
                lost = self._bus.put_parcels(TRAY, parcels)
            else:
                lost = 0
        finally:
            self._dropped.inc(lost)
