"""The objects in the last frame of each step of 0.4 s, and their sequences.

A sequence is an object's box, cut from the frames round the one that it was found in. DETR takes
about 0.06 CPU seconds a picture. Blobs of motion cost nothing more.
"""

import hashlib
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.backbones.hub import fetch
from oddframe.models.backbones.object_detector import ObjectDetector
from oddframe.models.backbones.xclip_weights import cache_folder
from oddframe.models.core.settings import DEFAULT_OBJECT_MODEL
from oddframe.models.perception.motion import MOVING_SPEED, Motion
from oddframe.models.perception.observation import Observation
from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES, STEP_FRAMES, Clip

log = logging.getLogger(__name__)

Source = Literal["detr", "motion"]
CLASSES = 91
MAX_OBJECTS = 48
_CONFIDENCE, _SAME_OBJECT = 0.5, 0.5
# As a share of the long side. Lower boxes are mostly the feet of walkers, taken for skateboards.
_LEAST_HEIGHT = 0.04
# A camera's clips carry Unix time, and a file's count from its start.
_LIVE_FROM_S = 1e9
_LOADING = Lock()

_LEAST_CELLS = 6

SIDE, LOOK_AHEAD = 64, 3
LENGTH = 2 * LOOK_AHEAD + 1

Picture = NDArray[np.uint8]

# It names the file. Raise it when the rows change, or anything that decides their values.
CACHE_FORMAT = 2
# Over five hours of video. A picture takes 200 bytes for each object.
MAX_PICTURES = 50_000


@dataclass(frozen=True, slots=True, eq=False)
class FrameObjects:
    """One frame's objects. `boxes` is `(count, 4)` in shares of the picture, and `classes`
    `(count, 91)`.

    The probabilities add up to that of there being an object. A blob's are all zero.
    """

    boxes: NDArray[np.float32]
    classes: NDArray[np.float32]


class ObjectFinder:
    """Finds a clip's objects. DETR loads in `prepare` or at the first new picture."""

    def __init__(self, source: Source) -> None:
        self._source, self._cache = source, DetectionCache()

    def prepare(self) -> None:
        if self._source == "detr":
            with _LOADING:
                _detr()

    def find(self, seen: Observation) -> dict[int, FrameObjects]:
        """By the frame's slot."""
        slots = own_slots(seen.clip)[STEP_FRAMES - 1 :: STEP_FRAMES]
        return {slot: self._find(seen, slot) for slot in slots}

    def _find(self, seen: Observation, slot: int) -> FrameObjects:
        moving = blobs(seen.motion, slot)[:MAX_OBJECTS]
        if self._source == "motion" or not len(moving):
            return FrameObjects(moving, np.zeros((len(moving), CLASSES), np.float32))
        rows = _distinct(self._detect(seen.clip, slot), seen.clip)
        if seen.watched is not None:
            watched = seen.watched.astype(np.uint8) * np.uint8(255)
            rows = rows[[cut([watched], row[:4]).mean() > 127 for row in rows]]
        return FrameObjects(rows[:, :4], rows[:, 4:-1])

    def _detect(self, clip: Clip, slot: int) -> NDArray[np.float32]:
        # A camera never shows a picture twice, and would only wear the disk.
        if clip.span.start_s >= _LIVE_FROM_S:
            content = detect(clip.rgb(slot))
        else:
            frame = clip.frames[slot]
            key = hashlib.sha256(f"{frame.shape}".encode() + frame.tobytes()).digest()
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
    ((boxes, classes, _),) = _detr().detect([picture])
    rows = np.hstack([boxes, classes, 1 - classes.sum(1, keepdims=True)])
    confidence = rows[:, 4:-1].max(1)
    surest = np.argsort(-confidence, kind="stable")[:MAX_OBJECTS]
    return np.asarray(rows[surest[confidence[surest] >= _CONFIDENCE]], "<f2").tobytes()


@cache
def _detr() -> ObjectDetector:
    """Always the default model, whose classes the checkpoints were trained on."""
    return ObjectDetector(str(fetch(DEFAULT_OBJECT_MODEL)), "cpu")


def blobs(motion: Motion, slot: int) -> NDArray[np.float32]:
    """Boxes, `(count, 4)`, the largest first. Things that touch are one."""
    # Two frames, since a leg that stands still in one would cut a walker in half.
    latest = np.flatnonzero(motion.measured[: slot + 1])[-2:]
    moving = np.asarray((motion.speed[latest] > MOVING_SPEED).any(0), np.uint8)
    stats = np.asarray(cv2.connectedComponentsWithStats(moving)[2], np.int32)[1:]
    stats = stats[np.argsort(-stats[:, 4], kind="stable")]
    stats = stats[stats[:, 4] >= _LEAST_CELLS]
    corners = np.hstack([stats[:, :2] - 1, stats[:, :2] + stats[:, 2:4] + 1])
    return np.asarray(corners / np.tile(moving.shape[::-1], 2), np.float32).clip(0, 1)


def own_slots(clip: Clip) -> range:
    """Without the frames that an earlier clip has covered, or that pad a short run."""
    count = max(1, round((clip.span.end_s - clip.span.start_s) * CLIP_FPS))
    return range(clip.context, min(CLIP_FRAMES, clip.context + count))


def cut(pictures: Sequence[Picture], box: NDArray[np.float32]) -> Picture:
    """From RGB pictures and a box in shares of them, to uint8 `(pictures, 64, 64, 3)`."""
    return np.stack([_cut(picture, *box.tolist()) for picture in pictures])


def _cut(picture: Picture, left: float, top: float, right: float, bottom: float) -> Picture:
    part = picture[_pixels(top, bottom, picture.shape[0]), _pixels(left, right, picture.shape[1])]
    how = cv2.INTER_AREA if min(part.shape[:2]) > SIDE else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(part, (SIDE, SIDE), interpolation=how), np.uint8)


def _pixels(start: float, end: float, whole: int) -> slice:
    first = min(round(start * whole), whole - 1)
    return slice(first, max(first + 1, round(end * whole)))


class DetectionCache:
    """DETR's results by each picture's content, shared by processes. The oldest make room.

    It only saves time, so one that cannot be used is reported once and then done without.
    """

    def __init__(self, most: int = MAX_PICTURES) -> None:
        self.path: Path = cache_folder() / f"detections-v{CACHE_FORMAT}.sqlite"
        self._most, self._usable = most, True

    def get(self, key: bytes) -> bytes | None:
        for (objects,) in self._run(("SELECT objects FROM pictures WHERE key = ?", (key,))):
            return bytes(objects)
        return None

    def put(self, key: bytes, objects: bytes) -> None:
        self._run(
            ("INSERT OR IGNORE INTO pictures VALUES (?, ?)", (key, objects)),
            ("DELETE FROM pictures WHERE rowid <= last_insert_rowid() - ?", (self._most,)),
        )

    def _run(self, *statements: tuple[str, tuple[bytes | int, ...]]) -> list[tuple[bytes]]:
        try:
            if self._usable:
                with self._transaction() as database:
                    return [row for each in statements for row in database.execute(*each)]
        except (sqlite3.Error, OSError) as error:
            self._usable = False
            log.warning(
                "Detections are not cached: %s cannot be used (%s). Delete it, or move the folder "
                "with XDG_CACHE_HOME",
                self.path,
                error,
            )
        return []

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS pictures (key BLOB UNIQUE, objects BLOB)")
            yield database
