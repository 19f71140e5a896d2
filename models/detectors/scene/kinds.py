"""The named things that move in one step, and what is usual for their class on this camera."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import Floats, ObjectClass, ObjectFrame, TrackedObject
from oddframe.models.detectors.scene.tracks import Movers
from oddframe.models.perception.objects import CLASSES

# A pace is in the thing's own heights a second, so it is alike near and far. Not for what comes
# towards the camera, which is why it is learned for each of several bands across the view.
_PACES, _BANDS = np.geomspace(0.05, 8, 32), 12
# Seconds of motion with objects checked; seconds that each class has moved at each pace; and the
# seconds that people have walked, with the sum of their heights.
KIND_SUMS = {
    "checked": (1,),
    "paces": (len(CLASSES), _BANDS, len(_PACES)),
    "statures": (_BANDS, 2),
}
# A person whom the picture's edge cuts off is at least this many times as tall as wide.
_SLENDER = 2.5
_MOVING_SHARE = 0.25
# A class is known once it has moved for this long. Of so much motion, half must have been checked.
_KNOWN_S, _ENOUGH_S = 10.0, 600.0
# The pace of 1.4 m/s, and how many seconds of evidence such a guess is worth.
_WALKING, _LEAN_S = 0.8, 20.0
# A class is rare once this much more has been seen of others. Its own count starts from 6 s.
_RARE, _PRIOR_S = 50.0, 6.0
_MOSTLY = 0.8


@dataclass(frozen=True, slots=True, eq=False)
class NamedMover:
    """A tracked object that moves. `inside` marks its movers, and `speed` is their median.

    Lengths are in long sides of the view.
    """

    found: TrackedObject
    inside: NDArray[np.bool_]
    speed: float
    width: float
    height: float

    @property
    def pace(self) -> float:
        return self.speed / self.height


def named_movers(objects: Sequence[TrackedObject], movers: Movers) -> list[NamedMover]:
    (rows, columns), named = movers.grid, []
    x, y, followed = (movers.x + 0.5) / columns, (movers.y + 0.5) / rows, movers.trust > 0.5
    for found in objects:
        left, top, right, bottom = found.box
        inside = followed & (left < x) & (x < right) & (top < y) & (y < bottom)
        cells = (right - left) * columns * (bottom - top) * rows
        if inside.sum() > max(2, _MOVING_SHARE * cells):
            speed = float(np.sort(movers.speed[inside])[inside.sum() // 2])
            named.append(NamedMover(found, inside, speed, *_size(found, movers.grid)))
    return named


def _size(found: TrackedObject, grid: tuple[int, int]) -> tuple[float, float]:
    left, top, right, bottom = found.box
    width, height = (right - left) * grid[1] / max(grid), (bottom - top) * grid[0] / max(grid)
    cut = found.kind == "person" and min(top, 1 - bottom) < 0.01
    return width, max(height, _SLENDER * width) if cut else height


def count_kinds(
    sums: Mapping[str, NDArray[np.float64]], named: Sequence[NamedMover], seconds: float
) -> None:
    """Add one step to the sums of `KIND_SUMS`."""
    sums["checked"] += seconds
    for each in named:
        found = each.found
        pace = np.searchsorted(_PACES[:-1], each.pace)
        sums["paces"][CLASSES.index(found.kind), _band(found), pace] += seconds
        if found.kind == "person":
            sums["statures"][_band(found)] += seconds, seconds * each.height


class Kinds:
    """What the sums of `KIND_SUMS` say.

    A camera that has learned without the object detector has not thereby seen no people.
    """

    def __init__(self, sums: Mapping[str, Floats], moved_s: float) -> None:
        seconds, self._statures = sums["paces"], sums["statures"]
        self._seconds = dict(zip(CLASSES, seconds, strict=True))
        self._totals = dict(zip(CLASSES, seconds.sum((1, 2)).tolist(), strict=True))
        # A bag goes with its owner.
        self._all_s = sum(self._totals.values()) - self._totals["bag"]
        self._checked = bool(2 * sums["checked"][0] > min(moved_s, _ENOUGH_S))

    def knows(self, kind: ObjectClass) -> bool:
        return self._checked and self._totals[kind] >= _KNOWN_S

    @property
    def knows_nothing(self) -> bool:
        """All the motion that was checked and learned was nameless, as that of a tree is."""
        return self._checked and not any(map(self.knows, CLASSES))

    @property
    def mostly_people(self) -> bool:
        return self.knows("person") and self._totals["person"] > _MOSTLY * self._all_s

    def is_rare(self, kind: ObjectClass) -> bool:
        """Wheels among walkers. Where there are cars, a bicycle is at home."""
        own_s = sum(self._totals[each] for each in {kind, "vehicle"})
        wheeled = kind in ("bicycle", "vehicle")
        return self._checked and wheeled and self._all_s >= _RARE * (own_s + _PRIOR_S)

    def size_in_people(self, mover: NamedMover) -> float:
        """The side of a square of its area, over the height of the people who walk nearest."""
        seconds, heights = _nearness(mover.found) @ self._statures
        return float((mover.width * mover.height) ** 0.5 * seconds / (heights + 1e-12))

    def times_usual(self, found: TrackedObject, pace: float) -> float:
        """Its pace over the median of its class, about as far away. Infinite if that is unknown."""
        kind = found.kind
        if not (self._checked if kind == "person" else self.knows(kind)):
            return math.inf
        seconds = self._seconds[kind]
        usual = _median(seconds.sum(0), _WALKING if kind == "person" else None)
        return pace / _median(_nearness(found) @ seconds, usual)


def _median(seconds: NDArray[Any], prior: float | None) -> float:
    """Of the paces. With few seconds it leans on `prior`: those few may have stood about."""
    counts = seconds.cumsum()
    own = float(np.interp(counts[-1] / 2, counts, _PACES))
    return own if prior is None else own + (prior - own) * _LEAN_S / (_LEAN_S + float(counts[-1]))


@dataclass(frozen=True, slots=True, eq=False)
class Moment:
    """One step: what moves in it, what that is called, and each mover's speed over the usual.

    `objects` is None if they are unchecked.
    """

    seconds: float
    movers: Movers
    ratio: Floats
    objects: ObjectFrame | None
    named: Sequence[NamedMover]
    kinds: Kinds

    def paces(self, mover: int, speed: float) -> list[tuple[TrackedObject, float]]:
        """What a thing of this speed may be, each with the pace that it would then have.

        A person's box need only be near: boxes lag, and a neighbour is about as far away.
        """
        grid, movers = self.movers.grid, self.movers
        x, y = (movers.x[mover] + 0.5) / grid[1], (movers.y[mover] + 0.5) / grid[0]
        found = [n.found for n in self.named if n.inside[mover] and n.found.kind != "person"]
        for each in self.objects.objects if self.objects else ():
            left, top, right, bottom = each.box
            near = abs(2 * x - left - right) < 2.5 * (right - left)
            if each.kind == "person" and near and abs(2 * y - top - bottom) < 1.3 * (bottom - top):
                found.append(each)
        return [(each, speed / _size(each, grid)[1]) for each in found]


def _band(found: TrackedObject) -> int:
    return min(int(found.box[3] * _BANDS), _BANDS - 1)


def _nearness(found: TrackedObject) -> NDArray[np.float64]:
    """Weights for the bands. One that has seen nothing goes by the nearest that have."""
    return np.asarray(0.2 ** np.abs(np.arange(_BANDS) - _band(found)))
