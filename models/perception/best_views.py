"""Chooses the one picture by which search will know each thing that a camera sees.

A view is better the larger, surer, less hidden and less cut off it is. Only frames on which the
detector ran count, as a box that follows the flow drifts. A thing is given out when it has gone.
One that stays is given out after half a minute, then ever more seldom while it travels, and once a
day while it rests.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import Box, Cells, FixedObject, ObjectClass, ObjectFrame
from oddframe.models.perception.objects import areas, intersections
from oddframe.models.perception.things import Thing, Things, is_fixed
from oddframe.models.video.clip import Clip, steps
from oddframe.models.video.jpeg import Picture, encode_jpeg, frame_picture

PATH_SIDE = 32
THUMBNAIL_SIDE = 320
# The model sees this picture too, and colours fade at a lower quality.
_QUALITY = 88
# In pixels. Less is a smudge, which resembles anything.
_LEAST_SIDE = 24
_FIRST_WAIT_S, _LONGEST_WAIT_S, _RESTING_S = 30.0, 3600.0, 86400.0
_GONE_S = 4.0
# Each better view costs a JPEG.
_BETTER = 1.1
_EDGE, _CUT_OFF = 0.01, 0.5

Frames = Mapping[float, NDArray[np.uint8]]


@dataclass(frozen=True, slots=True)
class View:
    """`jpeg` shows the `window` of the picture at `time_s`. `box` is in the whole picture's."""

    time_s: float
    kind: ObjectClass
    box: Box
    window: Box
    jpeg: bytes


@dataclass(slots=True)
class Visit:
    """A thing's time in view, the cells that its feet have crossed, and its best view."""

    start_s: float
    end_s: float
    path: Cells = field(default_factory=lambda: np.zeros((PATH_SIDE, PATH_SIDE), bool))
    foot: tuple[int, int] | None = None
    quality: float = 0.0
    view: View | None = None

    def walk(self, box: Box, time_s: float) -> None:
        x, y = (min(int(each * PATH_SIDE), PATH_SIDE - 1) for each in (sum(box[::2]) / 2, box[3]))
        cv2.line(self.path.view(np.uint8), self.foot or (x, y), (x, y), (1,))
        self.foot, self.end_s = (x, y), time_s


def detected_frames(clip: Clip, objects: Sequence[ObjectFrame]) -> Frames:
    """The I420 frames in which something was detected, by time. Copies, so the clip can go."""
    pairs = zip(objects, steps(clip.span, clip.context), strict=False)
    return {
        frame.time_s: clip.frames[slots[-1]].copy()
        for frame, (_, slots) in pairs
        if frame.detected and frame.objects
    }


class BestViews:
    """One camera's."""

    def __init__(self) -> None:
        self._things = Things()
        self._visits: dict[Thing, Visit] = {}
        # When each was last given out, and how long its next visit may grow.
        self._given: dict[Thing, tuple[float, float]] = {}
        self._now_s = -math.inf

    def push(
        self, objects: Sequence[ObjectFrame], frames: Frames, fixed: Sequence[FixedObject] = ()
    ) -> list[tuple[Visit, View]]:
        """Takes a clip's objects and its `detected_frames`. Returns the visits that are over."""
        over = []
        for frame in objects:
            if frame.time_s < self._now_s - _GONE_S:
                over += self.flush()
                self._things, self._given = Things(), {}
            self._now_s = frame.time_s
            for thing in self._things.push(frame, ()):
                if self._is_news(thing) and not is_fixed(thing, fixed):
                    self._follow(thing, frame, frames)
        known = set(self._things)
        self._given = {thing: each for thing, each in self._given.items() if thing in known}
        return over + self._end([each for each in self._visits if self._is_over(each)])

    def flush(self) -> list[tuple[Visit, View]]:
        """The video has stopped."""
        return self._end(list(self._visits))

    def _is_news(self, thing: Thing) -> bool:
        given_s, _ = self._given.get(thing, (-math.inf, 0))
        return thing.moved_s > given_s or self._now_s - given_s >= _RESTING_S

    def _is_over(self, thing: Thing) -> bool:
        visit, (_, wait_s) = self._visits[thing], self._given.get(thing, (0, _FIRST_WAIT_S))
        return self._now_s - visit.end_s > _GONE_S or self._now_s - visit.start_s >= wait_s

    def _follow(self, thing: Thing, frame: ObjectFrame, frames: Frames) -> None:
        seen = thing.seen
        if thing not in self._visits:
            self._visits[thing] = Visit(frame.time_s, frame.time_s)
        visit = self._visits[thing]
        visit.walk(seen.box, frame.time_s)
        if seen.detected_s != frame.time_s or (pixels := frames.get(frame.time_s)) is None:
            return
        quality = _quality(thing, frame, pixels.shape[1], pixels.shape[0] * 2 // 3)
        if quality > _BETTER * visit.quality:
            window, picture = _window(frame_picture(pixels), seen.box)
            jpeg = encode_jpeg(picture, _QUALITY)
            visit.quality = quality
            visit.view = View(seen.detected_s, seen.kind, seen.box, window, jpeg)

    def _end(self, things: Sequence[Thing]) -> list[tuple[Visit, View]]:
        over = []
        for thing in things:
            visit = self._visits.pop(thing)
            if visit.view and (thing.sure or thing.moved or thing.seen.moving):
                _, wait_s = self._given.get(thing, (0, _FIRST_WAIT_S))
                self._given[thing] = self._now_s, min(2 * wait_s, _LONGEST_WAIT_S)
                over.append((visit, visit.view))
        return over


def _quality(thing: Thing, frame: ObjectFrame, width: int, height: int) -> float:
    seen = thing.seen
    left, top, right, bottom = seen.box
    sides = (right - left) * width, (bottom - top) * height
    if max(sides) < _LEAST_SIDE or min(sides) < 2:
        return 0.0
    own = np.array([seen.box], np.float32)
    # What a thing carries or rides does not hide it.
    others = [each.box for each in frame.objects if each.kind == seen.kind and each is not seen]
    covered = intersections(own, np.reshape(others, (-1, 4))).max(initial=0) / areas(own)[0]
    whole = min(left, top, 1 - right, 1 - bottom) > _EDGE
    size = min(math.sqrt(sides[0] * sides[1]), THUMBNAIL_SIDE / 2)
    return float(size * seen.confidence**2 * (1 - 0.8 * covered) * (1 if whole else _CUT_OFF))


def _window(picture: Picture, box: Box) -> tuple[Box, Picture]:
    """The thing with some of its surroundings, in the shape of a screen."""
    size = np.array(picture.shape[1::-1])
    low, high = np.reshape(box, (2, 2)) * size
    tall = max(1.3 * (high - low)[1], 1.3 * (high - low)[0] * 9 / 16, 72)
    sides = np.minimum((tall * 16 / 9, tall), size).astype(int)
    left, top = np.clip((low + high - sides) / 2, 0, size - sides).astype(int).tolist()
    right, bottom = left + int(sides[0]), top + int(sides[1])
    part, scale = picture[top:bottom, left:right], THUMBNAIL_SIDE / sides.max()
    if scale < 1:
        part = cv2.resize(part, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    width, height = size.tolist()
    return (left / width, top / height, right / width, bottom / height), part


def within(box: Box, window: Box) -> Box:
    """A box of the whole picture, in shares of the window."""
    low, high = np.reshape(window, (2, 2))
    shares = (np.reshape(box, (2, 2)) - low) / np.maximum(high - low, 1e-6)
    left, top, right, bottom = shares.clip(0, 1).ravel().round(3).tolist()
    return left, top, right, bottom
