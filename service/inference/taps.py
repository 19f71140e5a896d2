"""What inference gives the API besides scores and alerts: live pictures, and vectors for search.

A tap sees each result on the scoring thread, so it must not wait. Its own threads do the work.
"""

import time
from collections import deque
from dataclasses import dataclass, field
from threading import Lock

import numpy as np
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry, Counter

from oddframe.models.backbones.backbone import Backbone
from oddframe.models.backbones.xclip_weights import DIMENSIONS
from oddframe.models.core.types import WHOLE, Box, TrackedObject
from oddframe.models.detectors.prompts import ORDINARY
from oddframe.models.pipeline.camera import Result
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.clip import CLIP_FRAMES, CLIP_MAX_SIDE, Span
from oddframe.models.video.jpeg import encode_jpeg, frame_picture
from oddframe.service.bus.base import REPORT_EVERY_S, REPORT_LIFETIME_S, Bus
from oddframe.service.bus.messages import SEARCH_CLIPS, UNWANTED, LiveObject, SearchClip, quantised
from oddframe.service.bus.requests import (
    SENTENCE_BACKBONE,
    PictureAnswer,
    PictureRequest,
    PictureSize,
    SentenceRequest,
)
from oddframe.service.config.camera import Camera
from oddframe.service.inference.paths import rounded
from oddframe.service.runtime.loop import Loop

_LISTEN_EVERY_S = 0.2
_SIDES: dict[PictureSize, int] = {"small": 320, "large": CLIP_MAX_SIDE}
_PICTURE_QUALITY = 80
# An offline camera has no new frame, so its last is posted again before it expires.
_REPEAT_S = PictureRequest.answer_lifetime_s / 2
# Nothing says that a camera has left a config file, so this is what frees its frame.
_KEPT_S = 7 * 86400.0

MAX_WAITING = 128
THUMBNAIL_SIDE = 320
_THUMBNAIL_QUALITY = 65
_SENTENCES_AT_ONCE = 32
_STOP_S = 1.0
# The first sentence loads the text model.
_READ_S = 600.0


@dataclass(frozen=True, slots=True, eq=False)
class _Frame:
    """A camera's last frame, in I420, its things, and when it was last sent in each size."""

    pixels: NDArray[np.uint8]
    captured_s: float
    objects: tuple[TrackedObject, ...] | None
    kept_at: float = field(default_factory=time.monotonic)
    posted_at: dict[PictureSize, float] = field(default_factory=dict)

    def answer(self, size: PictureSize) -> PictureAnswer:
        jpeg = encode_jpeg(frame_picture(self.pixels, _SIDES[size]), _PICTURE_QUALITY)
        objects = tuple(
            LiveObject(
                kind=each.kind,
                track=each.track,
                confidence=round(each.confidence, 2),
                box=rounded(each.box),
            )
            for each in self.objects or ()
        )
        return PictureAnswer(self.captured_s, jpeg, None if self.objects is None else objects)


class PictureTap:
    """Answers requests for live pictures from each camera's last frame.

    A camera that nobody looks at costs one frame's copy a clip, and no encoding.
    """

    def __init__(self, bus: Bus, registry: CollectorRegistry) -> None:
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
            clip, tracked = result.seen.clip, result.seen.objects
            captured_s = clip.span.start_s + float(clip.offsets_s[-1])
            # A view would keep all sixteen frames alive.
            frame = _Frame(
                clip.frames[-1].copy(), captured_s, tracked[-1].objects if tracked else None
            )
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
                self._made.inc()
                self._requests.answer(request, frame.answer(size).pack())
                frame.posted_at[size] = now


@dataclass(frozen=True, slots=True, eq=False)
class SearchableClip:
    """A clip that search is to keep. `frame` is one of its I420 frames, masked."""

    camera: Camera
    span: Span
    backbone: str
    embedding: NDArray[np.float32]
    alarm: float
    box: Box
    frame: NDArray[np.uint8]

    def search_clip(self) -> SearchClip:
        picture = frame_picture(self.frame, THUMBNAIL_SIDE)
        vector, scale = quantised(self.embedding)
        return SearchClip(
            camera=self.camera.id,
            camera_key=self.camera.key,
            start_us=round(self.span.start_s * 1e6),
            end_us=round(self.span.end_s * 1e6),
            backbone=self.backbone,
            vector=vector,
            scale=scale,
            alarm=max(-1.0, self.alarm),
            box=self.box,
            thumbnail=encode_jpeg(picture, _THUMBNAIL_QUALITY, optimize=True),
        )


def searchable(camera: Camera, result: Result, backbone: Backbone | None) -> SearchableClip | None:
    seen = result.seen
    if seen is None or seen.embedding is None or seen.region is None or backbone is None:
        return None
    # The routine backbone run on a still view shows the same thing all night.
    if seen.motion.still and seen.region == WHOLE and not result.changes:
        return None
    leads = [each.value - each.threshold for _, each in result.scores if not each.learning]
    # A view would keep all sixteen frames alive.
    frame = seen.clip.frames[CLIP_FRAMES // 2].copy()
    span, alarm = seen.clip.span, max(leads, default=-1.0)
    return SearchableClip(
        camera, span, backbone.fingerprint, seen.embedding, alarm, seen.region, frame
    )


class SentenceEncoder:
    """Answers the API's sentences with their vectors.

    As in `prompts`, a clip counts by how much more it is like the sentence than like everyday
    scenes. Here that is their mean and not the nearest of them. It ranks as well, and it folds
    into the sentence's vector, so that a search is one product for each clip.
    """

    def __init__(self, bus: Bus, engine: Engine) -> None:
        self._requests = bus.requests
        self._engine = engine
        self._announce_at = 0.0

    def answer(self) -> None:
        backbone = self._engine.backbone
        # Only X-CLIP has this width, and I3D reads no sentences.
        if backbone is None or backbone.dimensions != DIMENSIONS:
            return
        name = backbone.fingerprint
        if time.monotonic() >= self._announce_at:
            self._requests.post(SENTENCE_BACKBONE, name.encode(), REPORT_LIFETIME_S)
            self._announce_at = time.monotonic() + REPORT_EVERY_S
        waiting = self._requests.unanswered(SentenceRequest)
        if asked := [each for each in waiting if each.backbone == name][:_SENTENCES_AT_ONCE]:
            # One call for all: most of its time goes to reading the weights.
            vectors = backbone.embed_sentences([*(each.sentence for each in asked), *ORDINARY])
            leads = vectors[: len(asked)] - vectors[len(asked) :].mean(0)
            for request, lead in zip(asked, leads.astype("<f4"), strict=True):
                self._requests.answer(request, lead.tobytes())


class SearchTap:
    """Sends each active clip to search, and answers its sentences.

    Sentences have a thread to themselves: one takes as long as hundreds of thumbnails.
    """

    def __init__(self, bus: Bus, engine: Engine, registry: CollectorRegistry) -> None:
        self._bus = bus
        self._engine = engine
        self._waiting: deque[SearchableClip] = deque(maxlen=MAX_WAITING)
        self._dropped = Counter(
            "oddframe_search_clips_unsent",
            "Clips that search lacks because they did not reach the API",
            registry=registry,
        )
        self._sender = Loop("send clips to search", self._send, None)
        encoder = SentenceEncoder(bus, engine)
        self._reader = Loop("read searches", encoder.answer, _LISTEN_EVERY_S, stuck_s=_READ_S)

    def start(self) -> None:
        self._sender.start()
        self._reader.start()

    def stop(self) -> None:
        self._reader.stop()
        self._sender.stop()
        self._sender.join(_STOP_S)

    def see(self, camera: Camera, result: Result) -> None:
        if clip := searchable(camera, result, self._engine.backbone):
            self._dropped.inc(int(len(self._waiting) == MAX_WAITING))
            self._waiting.append(clip)
            self._sender.wake()

    def _send(self) -> None:
        clips = [self._waiting.popleft() for _ in range(len(self._waiting))]
        lost = len(clips)
        try:
            if clips and not self._bus.requests.is_posted(UNWANTED):
                parcels = [each.search_clip().model_dump_json().encode() for each in clips]
                lost = self._bus.streams.put_parcels(SEARCH_CLIPS, parcels)
            else:
                lost = 0
        finally:
            self._dropped.inc(lost)
