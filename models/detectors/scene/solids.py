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

from collections import deque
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
# Detail as a share of contrast. A blur of two pixels leaves 0.04, and people have 0.07 to 0.2.
_SHARP = 0.07
_LEAST_LENGTH = 12


@dataclass(frozen=True, slots=True)
class Demands:
    """How `alike` its sightings must be, and the time and way that suffice for a quick thing."""

    alike: float
    quick_s: float
    quick_way: float

    def is_quick(self, seconds: float, way: float) -> bool:
        return seconds >= self.quick_s and way >= self.quick_way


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
    """The patch, `ago_s` before the present."""

    ago_s: float
    at: NDArray[np.intp]
    detail: Floats
    difference: Floats


class Solids:
    """One camera's last frames. They cost nothing until something is looked for in them."""

    def __init__(self) -> None:
        self._frames: deque[_Frame] = deque(maxlen=_FRAMES)
        self._older: deque[_Frame] = deque(maxlen=_BACKGROUND_PICTURES)
        self._background: tuple[Floats, Floats, Floats] | None = None

    def add(self, time_s: float, picture: NDArray[np.uint8]) -> None:
        self._frames.append(_Frame(time_s, picture))
        if not self._older or time_s - self._older[-1].time_s > _BACKGROUND_EVERY_S:
            self._older.append(self._frames[-1])
            self._background = None

    def speed_at(self, at: NDArray[np.intp], velocity: Floats, demands: Demands) -> float:
        """The speed of the solid thing at x and y, or 0 if there is none. In pixels a second.

        `velocity` is what the flow says, and only guides the search.
        """
        path = self._follow(at, velocity, demands)
        steps = np.diff([each.at for each in path], axis=0)
        way, end = float(np.linalg.norm(at - path[-1].at)), path[-1]
        if not (demands.is_quick(end.ago_s, way) or (end.ago_s >= _LONG_S and way >= _LEAST_WAY)):
            return 0.0
        if way < _STEADY * np.linalg.norm(steps, axis=1).sum():
            return 0.0
        if _mostly([_sharpness(each) for each in path]) < _SHARP or _length(path) < _LEAST_LENGTH:
            return 0.0
        # As short a stretch as whole pixels can time, since a runner may have only just set off.
        far = (s for s in path if s.ago_s > _LEG_S and np.linalg.norm(at - s.at) >= 3 * _LEG)
        start = next(far, end)
        return float(np.linalg.norm(at - start.at)) / start.ago_s

    def _follow(self, at: NDArray[np.intp], velocity: Floats, demands: Demands) -> list[_Sighting]:
        now = self._frames[-1]
        path = [self._sight(now, at)]
        pattern = path[0].detail
        for frame in reversed(self._frames):
            last, ago_s = path[-1], now.time_s - frame.time_s
            leg = velocity * (ago_s - last.ago_s)
            if np.linalg.norm(leg) < _LEG and ago_s - last.ago_s < _LEG_S:
                continue
            reach = int(2 + 0.4 * np.linalg.norm(leg))
            corner = np.round(last.at - leg).astype(int) - reach
            (left, top), (right, bottom) = corner.clip(0), (corner + 2 * (reach + _HALF)).clip(0)
            window = self._own(frame)[0][top:bottom, left:right]
            if min(window.shape) < 2 * _HALF:
                break
            matches = cv2.matchTemplate(window, pattern, cv2.TM_CCORR_NORMED)
            _, likeness, _, found = cv2.minMaxLoc(matches)
            if likeness < demands.alike:
                break
            path.append(self._sight(frame, np.add(found, (left, top))))
            # Limbs swing, and the mean of several sightings is the body.
            pattern = (pattern + path[-1].detail) / 2
            velocity = (velocity + (last.at - path[-1].at) / (ago_s - last.ago_s)) / 2
            if demands.is_quick(ago_s, float(np.linalg.norm(at - path[-1].at))):
                break
        return path

    def _sight(self, frame: _Frame, at: NDArray[np.intp]) -> _Sighting:
        x, y = at
        patches = (each[y : y + 2 * _HALF, x : x + 2 * _HALF] for each in self._own(frame))
        return _Sighting(self._frames[-1].time_s - frame.time_s, at, *patches)

    def _own(self, frame: _Frame) -> tuple[Floats, Floats]:
        if frame.own is None:
            ground, known, energy = self._background = self._background or self._find_background()
            picture = frame.picture.astype(np.float32)
            detail = _detail(picture)
            # How much of the background shows through: none behind a thing, more in a beam.
            through = (cv2.blur(detail * known, (7, 7)) / energy).clip(0, 3)
            frame.own = np.pad(detail - through * known, _HALF), np.pad(picture - ground, _HALF)
        return frame.own

    def _find_background(self) -> tuple[Floats, Floats, Floats]:
        """Its brightness, its detail, and the strength of that detail round each pixel."""
        frames = self._older if len(self._older) > 2 else self._frames
        ground = np.median([each.picture for each in frames], axis=0).astype(np.float32)
        detail = _detail(ground)
        return ground, detail, np.asarray(cv2.blur(detail**2, (7, 7)) + 0.5, np.float32)


def _mostly(values: ArrayLike) -> Floats:
    """What three sightings in four reach. A beam or a streak crosses a real thing now and then."""
    ordered = np.sort(values, axis=0)
    return np.asarray(ordered[len(ordered) // 4], np.float32)


def _detail(picture: MatLike) -> Floats:
    fine, coarse = cv2.GaussianBlur(picture, (3, 3), 0.6), cv2.GaussianBlur(picture, (11, 11), 2.5)
    return np.asarray(fine - coarse, np.float32)


def _sharpness(patch: _Sighting) -> float:
    finest = patch.detail - cv2.GaussianBlur(patch.detail, (5, 5), 1.1)
    strongest = np.sort(finest**2, axis=None)[-6 * _HALF :]
    return float(np.sqrt(strongest.mean()) / (np.abs(patch.difference).max() + 5))


def _length(path: list[_Sighting]) -> int:
    """The longest side of whatever stands out from the background all along the path."""
    contrast = _mostly(np.abs([each.difference for each in path]))
    standing = (contrast > contrast.max() / 3).astype(np.uint8)
    if not cv2.erode(standing, np.ones((3, 3), np.uint8)).any():
        return 0
    return int(cv2.connectedComponentsWithStats(standing)[2][1:, 2:4].max(initial=0))
