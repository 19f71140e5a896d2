"""From the object detector's guesses to things of five classes, and when to ask for them."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple, get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.backbones.object_detector import Guesses
from oddframe.models.core.types import Box, Floats, ObjectClass, TrackedObject
from oddframe.models.perception.motion import MOVING_SPEED
from oddframe.models.perception.observation import Observation
from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES, CLIP_S, steps

CLASSES: tuple[ObjectClass, ...] = get_args(ObjectClass)
# COCO's labels, in both their spellings. A model may also use a class's own name.
_LABELS = {
    "vehicle": ("car", "truck", "bus", "train", "motorcycle", "motorbike"),
    "animal": ("bird", "cat", "dog", "horse", "sheep", "cow", "bear"),
    "bag": ("backpack", "handbag", "suitcase"),
}
# DETR gives a traffic cone 0.8 for a person, and a person 0.99. This power puts its probabilities
# on the scale of other detectors'.
_DETR_POWER = 4
_LEAST_CONFIDENCE = 0.2
# Two boxes of a class are one thing if they overlap this much, or the less sure lies so far inside.
_SAME_IOU, _SAME_INSIDE = 0.35, 0.8
SURE = 0.6

# The detector costs as much as the backbone, so a view that never rests gets it every second clip.
# A quiet one saves up runs, and spends them on the first seconds of whatever comes.
_BUSY_EVERY_S, _BURST_EVERY_S, _SAVED_RUNS = 2 * CLIP_S, CLIP_S / 2, 3.0
# In a poor picture it finds a person in one frame of several, so a search takes many.
_SAVED_FOR_SEARCH = 25.0
_UNCHECKED_AFTER_S = 4 * CLIP_S
_MOVING_CELLS = 8
_ROUNDING_S = 0.05


class Pace(NamedTuple):
    """Beyond its usual runs, the detector is due this often while things move, and at any rate.

    `searching`: somebody must be found, so runs that were saved are spent on every step.
    """

    moving_s: float = math.inf
    still_s: float = math.inf
    searching: bool = False


USUAL, CLOSELY, NEAR_AN_ALERT = Pace(), Pace(moving_s=CLIP_S / 4), Pace(still_s=CLIP_S)


def fastest(paces: Iterable[Pace]) -> Pace:
    moving_s, still_s, searching = zip(USUAL, *paces, strict=True)
    return Pace(min(moving_s), min(still_s), any(searching))


class Detections(NamedTuple):
    """One frame's things: `boxes` `(count, 4)`, and `votes` `(count, 5)` for each of `CLASSES`."""

    boxes: Floats
    votes: Floats


@cache
def membership(labels: tuple[str, ...]) -> NDArray[np.bool_]:
    """`(labels, 5)`: which of `CLASSES` each of a model's labels belongs to."""
    return np.array(
        [[label in (kind, *_LABELS.get(kind, ())) for kind in CLASSES] for label in labels]
    )


def detections_of(guesses: Guesses, labels: Sequence[str]) -> Detections:
    """The surest first, without second guesses at one thing."""
    member = membership(tuple(labels))
    if guesses.exclusive:
        votes = (guesses.probabilities @ member.astype(np.float32)) ** _DETR_POWER
    else:
        votes = (guesses.probabilities[..., None] * member).max(1)
    confidence, kinds = votes.max(1), votes.argmax(1)
    usable = (confidence >= _LEAST_CONFIDENCE) & (areas(guesses.boxes) > 0)
    order = np.flatnonzero(usable)[np.argsort(-confidence[usable], kind="stable")]
    boxes, votes, kinds = guesses.boxes[order], votes[order], kinds[order]
    inside = intersections(boxes, boxes) / areas(boxes)[:, None]
    same = (ious(boxes, boxes) > _SAME_IOU) | (
        (inside > _SAME_INSIDE) & (votes.max(1, keepdims=True) < SURE)
    )
    kept: list[int] = []
    for place, kind in enumerate(kinds):
        if not (same[place, kept] & (kinds[kept] == kind)).any():
            kept.append(place)
    return Detections(boxes[kept], votes[kept])


def areas(boxes: Floats) -> Floats:
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).prod(1))


def intersections(a: Floats, b: Floats) -> Floats:
    """`(len(a), len(b))`."""
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    return np.asarray(sides.clip(0).prod(2))


def ious(a: Floats, b: Floats) -> Floats:
    shared = intersections(a, b)
    return np.asarray(shared / (areas(a)[:, None] + areas(b) - shared + 1e-9))


def objects_in(boxes: Sequence[Box], objects: Sequence[TrackedObject]) -> list[TrackedObject]:
    """Those that share half of their own box, or of one of `boxes`, with it."""
    if not (boxes and objects):
        return []
    own, given = np.array([each.box for each in objects], np.float32), np.array(boxes, np.float32)
    shares = intersections(own, given) / (np.minimum(areas(own)[:, None], areas(given)) + 1e-9)
    return [each for each, share in zip(objects, shares.max(1), strict=True) if share >= 0.5]


def cell_sums(values: Floats, boxes: Floats) -> tuple[Floats, Floats]:
    """Of a grid `(rows, columns, channels)` under each box: its sums, and its number of cells."""
    rows, columns = values.shape[:2]
    table = cv2.integral(values, sdepth=cv2.CV_32F).reshape(rows + 1, columns + 1, -1)
    first = np.minimum((boxes[:, :2].clip(0) * (columns, rows)).round(), (columns - 1, rows - 1))
    last = np.maximum((boxes[:, 2:].clip(0, 1) * (columns, rows)).round(), first + 1)
    (left, top), (right, bottom) = first.astype(int).T, last.astype(int).T
    sums = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
    return np.asarray(sums, np.float32), np.asarray((last - first).prod(1), np.float32)


class DetectionSchedule:
    """Chooses the frames of one camera that the detector runs on. A still view gets none.

    Each choice goes by the frames up to that one.
    """

    def __init__(self) -> None:
        self._now_s = self._ran_s = -math.inf
        self._saved, self._moved, self._owed = _SAVED_FOR_SEARCH, True, False

    @property
    def checked(self) -> bool:
        """False once a run has been owed for so long that the tracks say little."""
        return not (self._owed and self._now_s - self._ran_s > _UNCHECKED_AFTER_S)

    def choose(self, seen: Observation, pace: Pace, *, allowed: bool) -> list[int]:
        """The clip's slots to run on."""
        chosen, most = [], _SAVED_FOR_SEARCH if pace.searching else _SAVED_RUNS
        for span, slots in steps(seen.clip.span, seen.clip.context):
            if abs(span.start_s - self._now_s) > _ROUNDING_S:
                self._moved, self._ran_s = True, min(self._ran_s, span.start_s)
            self._now_s = span.end_s
            self._saved = min(self._saved + (span.end_s - span.start_s) / _BUSY_EVERY_S, most)
            moving = np.count_nonzero(seen.motion.speed[slots.start : slots.stop] > MOVING_SPEED)
            self._moved |= bool(moving >= _MOVING_CELLS)
            waited_s = span.end_s - self._ran_s + _ROUNDING_S
            affordable = self._saved > 0.99 and (pace.searching or waited_s >= _BURST_EVERY_S)
            # Counted back from the clip's end, which is when an alert can open.
            ahead_s = (CLIP_FRAMES - slots.stop) / CLIP_FPS
            due = (
                pace.moving_s <= CLIP_S
                and (ahead_s + _ROUNDING_S) % pace.moving_s < 2 * _ROUNDING_S
            )
            self._owed = self._moved and (due or affordable)
            self._owed |= pace.still_s < math.inf and waited_s >= pace.still_s
            if self._owed and allowed:
                chosen.append(slots[-1])
                self._ran_s, self._saved = span.end_s, max(0.0, self._saved - 1)
                self._moved = self._owed = False
        return chosen

    def failed(self) -> None:
        """The runs that were chosen gave nothing."""
        self._ran_s, self._moved, self._owed = -math.inf, True, True
