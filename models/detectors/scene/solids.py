"""Tells a solid thing on its way from whatever else makes flow.

The patch of picture at a moving cell is followed back through the last two seconds, by the fine
detail that the background does not explain. Each test stops another kind of nuisance:

- it is found again in frame after frame: rain, flicker and a jump in the video are not;
- it has come a steady way: leaves and their shadows swing back, and insects dart;
- its detail is its own, and in focus: light, shade and fog only scale the background's, and what
  is at the lens is a blur;
- it is larger than a snowflake.

Fooled by a shadow or a beam with a hard edge that travels steadily, and by a bird.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import ArrayLike, NDArray

from oddframe.models.core.types import Floats

# Lengths are in pixels of the motion's pictures, 320 to the long side.
_HALF = 10
_FRAMES = 21
# The background is the median of this many pictures, this far apart.
_BACKGROUND_PICTURES, _BACKGROUND_EVERY_S = 7, 0.75
# Frames are compared once the thing has had time to move this far, or after this long.
_LEG, _LEG_S = 4.0, 0.35
# A way is long enough after this time and distance: a swing of a branch takes less.
_LONG_S, _LEAST_WAY = 1.35, 8.0
# The distance from start to end, as a share of the way between them.
_STEADY = 0.85
_SWUNG_BACK = 0.6
# Detail as a share of contrast. A blur of two pixels leaves 0.04, and people have 0.08 to 0.2.
_SHARP = 0.07
# In a view that is in focus, this share of the energy of the detail is in its finest part.
_IN_FOCUS, _AROUND = 0.19, (7, 7)
_LEAST_LENGTH = 12


@dataclass(frozen=True, slots=True)
class Demands:
    """How `alike` its sightings must be, and the time and way that suffice for a quick thing."""

    alike: float
    quick_s: float
    quick_way: float


# A runner changes shape from frame to frame, so less is asked of one that has other evidence.
STRICT, LENIENT = Demands(0.45, 0.55, 50.0), Demands(0.38, 0.45, 36.0)


@dataclass(slots=True, eq=False)
class _Frame:
    """`own` is its detail and its difference from the background, with a margin of `_HALF`."""

    time_s: float
    picture: NDArray[np.uint8]
    own: tuple[Floats, Floats] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class _Sighting:
    """The patch, `ago_s` before the present and `away` from where it is by then."""

    ago_s: float
    away: float
    at: NDArray[np.intp]
    detail: Floats
    difference: Floats


class Solids:
    """One camera's last frames. They cost nothing until something is looked for in them."""

    def __init__(self) -> None:
        self._frames: deque[_Frame] = deque(maxlen=_FRAMES)
        self._older: deque[_Frame] = deque(maxlen=_BACKGROUND_PICTURES)
        self._background: _Background | None = None

    def add(self, time_s: float, picture: NDArray[np.uint8]) -> None:
        self._frames.append(_Frame(time_s, picture))
        if not self._older or time_s - self._older[-1].time_s > _BACKGROUND_EVERY_S:
            # A copy, or it would keep its whole clip in memory.
            self._older.append(_Frame(time_s, picture.copy()))
            self._background = None

    def speed_at(self, at: NDArray[np.intp], velocity: Floats, demands: Demands) -> float:
        """The speed of the solid thing at x and y, or 0 if there is none. In pixels a second.

        `velocity` is what the flow says, and only guides the search.
        """
        sightings, path = self._follow(at, velocity, demands.alike), []
        for end in sightings:
            path.append(end)
            if quick := end.ago_s >= demands.quick_s and end.away >= demands.quick_way:
                break
        if not (quick or (end.ago_s >= _LONG_S and end.away >= _LEAST_WAY)):
            return 0.0
        legs = np.linalg.norm(np.diff([each.at for each in path], axis=0), axis=1)
        sharp = _mostly([_sharpness(each) for each in path]) >= _SHARP * self._ground().focus
        if end.away < _STEADY * legs.sum() or not sharp or _length(path) < _LEAST_LENGTH:
            return 0.0
        # A branch in a gale is quick too, but was here a moment before.
        if any(each.away < _SWUNG_BACK * end.away for each in sightings):
            return 0.0
        # As short a stretch as whole pixels can time, since a runner may have only just set off.
        start = next((s for s in path if s.ago_s > _LEG_S and s.away >= 3 * _LEG), end)
        return start.away / start.ago_s

    def _follow(self, at: NDArray[np.intp], velocity: Floats, alike: float) -> Iterator[_Sighting]:
        """From the present back, for as long as the patch is found."""
        now = self._frames[-1]
        yield (last := self._sight(now, at, at))
        pattern = last.detail
        for frame in reversed(self._frames):
            seconds = now.time_s - frame.time_s - last.ago_s
            leg = float(np.linalg.norm(velocity)) * seconds
            if leg < _LEG and seconds < _LEG_S:
                continue
            reach = int(2 + 0.4 * leg)
            corner = np.round(last.at - velocity * seconds).astype(int) - reach
            (left, top), (right, bottom) = corner.clip(0), (corner + 2 * (reach + _HALF)).clip(0)
            window = self._own(frame)[0][top:bottom, left:right]
            if min(window.shape) < 2 * _HALF:
                return
            matches = cv2.matchTemplate(window, pattern, cv2.TM_CCORR_NORMED)
            _, likeness, _, found = cv2.minMaxLoc(matches)
            if likeness < alike:
                return
            earlier = self._sight(frame, np.add(found, (left, top)), at)
            # Limbs swing, and the mean of several sightings is the body.
            pattern = (pattern + earlier.detail) / 2
            velocity = np.asarray((velocity + (last.at - earlier.at) / seconds) / 2, np.float32)
            yield (last := earlier)

    def _sight(self, frame: _Frame, at: NDArray[np.intp], present: NDArray[np.intp]) -> _Sighting:
        x, y = at
        patches = (each[y : y + 2 * _HALF, x : x + 2 * _HALF] for each in self._own(frame))
        ago_s, away = self._frames[-1].time_s - frame.time_s, math.dist(at, present)
        return _Sighting(ago_s, away, at, *patches)

    def _own(self, frame: _Frame) -> tuple[Floats, Floats]:
        if frame.own is None:
            ground, picture = self._ground(), frame.picture.astype(np.float32)
            detail = _detail(picture)
            # How much of the background shows through: none behind a thing, more in a beam.
            through = (cv2.blur(detail * ground.detail, _AROUND) / ground.energy).clip(0, 3)
            own = detail - through * ground.detail
            frame.own = np.pad(own, _HALF), np.pad(picture - ground.picture, _HALF)
        return frame.own

    def _ground(self) -> "_Background":
        if self._background is None:
            frames = self._older if len(self._older) > 2 else self._frames
            self._background = _Background([each.picture for each in frames])
        return self._background


class _Background:
    """The view without what moves in it. `energy` is that of its `detail` round each pixel.

    `focus` is under 1 if the camera itself is soft, and so shows nothing as sharp.
    """

    def __init__(self, pictures: list[NDArray[np.uint8]]) -> None:
        self.picture = _median(pictures).astype(np.float32)
        self.detail = _detail(self.picture)
        self.energy = cv2.blur(self.detail**2, _AROUND) + np.float32(0.5)
        finest, energy = (
            cv2.blur(_finest(self.detail) ** 2, _AROUND)[::4, ::4],
            self.energy[::4, ::4],
        )
        share = np.median((finest / energy)[energy >= np.quantile(energy, 0.9)])
        self.focus = float(np.clip(share / _IN_FOCUS, 0.4, 1) ** 0.75)


def _median(pictures: list[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    """By exchanges, which for so few are many times quicker than sorting each pixel's values."""
    ordered = list(pictures)
    for end in range(len(ordered) - 1, len(ordered) // 2 - 1, -1):
        for place in range(end):
            low, high = ordered[place : place + 2]
            ordered[place : place + 2] = np.minimum(low, high), np.maximum(low, high)
    return ordered[len(ordered) // 2]


def _mostly(values: ArrayLike) -> Floats:
    """What three sightings in four reach. A beam or a streak crosses a real thing now and then."""
    ordered = np.sort(values, axis=0)
    return np.asarray(ordered[len(ordered) // 4], np.float32)


def _detail(picture: MatLike) -> Floats:
    fine, coarse = cv2.GaussianBlur(picture, (3, 3), 0.6), cv2.GaussianBlur(picture, (11, 11), 2.5)
    return np.asarray(fine - coarse, np.float32)


def _finest(detail: Floats) -> Floats:
    return np.asarray(detail - cv2.GaussianBlur(detail, (5, 5), 1.1), np.float32)


def _sharpness(patch: _Sighting) -> float:
    strongest = np.sort(_finest(patch.detail) ** 2, axis=None)[-6 * _HALF :]
    return float(np.sqrt(strongest.mean()) / (np.abs(patch.difference).max() + 5))


def _length(path: list[_Sighting]) -> int:
    """The longest side of whatever stands out from the background all along the path."""
    contrast = _mostly(np.abs([each.difference for each in path]))
    standing = (contrast > contrast.max() / 3).astype(np.uint8)
    if not cv2.erode(standing, np.ones((3, 3), np.uint8)).any():
        return 0
    return int(cv2.connectedComponentsWithStats(standing)[2][1:, 2:4].max(initial=0))
