"""The objects of a clip, in the last frame of each step of 0.4 s."""

import hashlib
from dataclasses import dataclass
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.detectors.steps import STEP_FRAMES
from oddframe.models.errors import UserError
from oddframe.models.features.observation import Observation
from oddframe.models.normal.objects.blobs import blobs
from oddframe.models.normal.objects.cache import DetectionCache
from oddframe.models.normal.objects.sequences import Picture, cut, own_slots
from oddframe.models.normal.pretrained import fetch
from oddframe.models.video.clip import Clip

if TYPE_CHECKING:
    from oddframe.models.normal.objects.detr import Detr

Source = Literal["detr", "motion"]
DETR = "facebook/detr-resnet-50"
CLASSES = 91
MAX_OBJECTS = 48
_DETR_SIDE, _LEAST_SIDE = 480, 32
_CONFIDENCE, _SAME_OBJECT = 0.5, 0.5
# As a share of the long side. Lower boxes are mostly the feet of walkers, taken for skateboards.
_LEAST_HEIGHT = 0.04
# A camera's clips carry Unix time, and a file's count from its start.
_LIVE_FROM_S = 1e9
_LOADING = Lock()


@dataclass(frozen=True, slots=True, eq=False)
class Objects:
    """`boxes` is `(count, 4)` in shares of the picture, and `classes` `(count, 91)`.

    The probabilities add up to that of there being an object. A blob's are all zero.
    """

    boxes: NDArray[np.float32]
    classes: NDArray[np.float32]


class Finder:
    """DETR, and with it torch, is loaded by `prepare`, or else at the first uncached picture."""

    def __init__(self, source: Source) -> None:
        self._source, self._cache = source, DetectionCache()

    def prepare(self) -> None:
        if self._source == "detr":
            with _LOADING:
                detect(np.zeros((_LEAST_SIDE, _DETR_SIDE, 3), np.uint8))

    def find(self, seen: Observation) -> dict[int, Objects]:
        """By the frame's slot."""
        slots = own_slots(seen.clip)[STEP_FRAMES - 1 :: STEP_FRAMES]
        return {slot: self._find(seen, slot) for slot in slots}

    def _find(self, seen: Observation, slot: int) -> Objects:
        moving = blobs(seen.motion, slot)[:MAX_OBJECTS]
        if self._source == "motion" or not len(moving):
            return Objects(moving, np.zeros((len(moving), CLASSES), np.float32))
        rows = _distinct(self._detect(seen.clip, slot), seen.clip)
        if seen.watched is not None:
            watched = seen.watched.astype(np.uint8) * np.uint8(255)
            rows = rows[[cut([watched], row[:4]).mean() > 127 for row in rows]]
        return Objects(rows[:, :4], rows[:, 4:-1])

    def _detect(self, clip: Clip, slot: int) -> NDArray[np.float32]:
        # A camera never shows a picture twice, and would only wear the disk.
        if clip.span.start_s >= _LIVE_FROM_S:
            content = detect(clip.rgb(slot))
        else:
            frame = clip.frames[slot]
            key = hashlib.sha256(f"{DETR} {frame.shape}".encode() + frame.tobytes()).digest()
            if (cached := self._cache.get(key)) is None:
                self._cache.put(key, cached := detect(clip.rgb(slot)))
            content = cached
        return np.frombuffer(content, "<f2").reshape(-1, 4 + CLASSES + 1).astype(np.float32)


def _distinct(rows: NDArray[np.float32], clip: Clip) -> NDArray[np.float32]:
    """Without specks, and without the second guesses at one object."""
    least = _LEAST_HEIGHT * max(clip.width, clip.height) / clip.height
    rows = rows[rows[:, 3] - rows[:, 1] >= least]
    boxes, classes = np.hstack([rows[:, :2], rows[:, 2:4] - rows[:, :2]]), rows[:, 4:-1]
    kept = cv2.dnn.NMSBoxesBatched(
        boxes.tolist(), classes.max(1).tolist(), classes.argmax(1).tolist(), 0, _SAME_OBJECT
    )
    return rows[list(kept)]


def detect(picture: Picture) -> bytes:
    """Rows of float16, the surest first: as they are cached, so that the cache changes no score."""
    scale = _DETR_SIDE / max(picture.shape[:2])
    height, width = (max(_LEAST_SIDE, round(side * scale)) for side in picture.shape[:2])
    rows = _detr()(np.asarray(cv2.resize(picture, (width, height)), np.uint8))
    confidence = rows[:, 4:-1].max(1)
    surest = np.argsort(-confidence, kind="stable")[:MAX_OBJECTS]
    return np.asarray(rows[surest[confidence[surest] >= _CONFIDENCE]], "<f2").tobytes()


@cache
def _detr() -> "Detr":
    try:
        from oddframe.models.normal.objects.detr import Detr
    except ImportError as error:
        raise UserError(
            f"DETR needs torch ({error}). Serve it from a full install or the GPU image."
        ) from None
    return Detr(fetch(DETR))
