"""The named things that move in one step, and what is usual for their class on this camera."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import Floats, ObjectClass, TrackedObject
from oddframe.models.detectors.scene.tracks import Movers
from oddframe.models.perception.objects import CLASSES

# A pace is in the thing's own heights a second, which perspective does not change.
PACES = np.geomspace(0.05, 12, 64)
_BANDS = 12
# Seconds of motion with objects checked; seconds that each class has moved at each pace; and for
# each band of the view, the seconds that people have walked there and the sum of their heights.
KIND_SUMS = {"checked": (1,), "paces": (len(CLASSES), len(PACES)), "statures": (_BANDS, 2)}
_MOVING_SHARE = 0.25
# People walk no faster. It stands in for a class's own pace until that has been seen for this long.
_WALKING, _KNOWN_S = 1.0, 10.0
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
    (rows, columns), side, named = movers.grid, max(movers.grid), []
    x, y, followed = (movers.x + 0.5) / columns, (movers.y + 0.5) / rows, movers.trust > 0.5
    for found in objects:
        left, top, right, bottom = found.box
        inside = followed & (left < x) & (x < right) & (top < y) & (y < bottom)
        width, height = (right - left) * columns, (bottom - top) * rows
        if inside.sum() > max(2, _MOVING_SHARE * width * height):
            speed = float(np.sort(movers.speed[inside])[inside.sum() // 2])
            named.append(NamedMover(found, inside, speed, width / side, height / side))
    return named


def count_kinds(
    sums: Mapping[str, NDArray[np.float64]], named: Sequence[NamedMover], seconds: float
) -> None:
    """Add one step to the sums of `KIND_SUMS`."""
    sums["checked"] += seconds
    for each in named:
        found = each.found
        sums["paces"][CLASSES.index(found.kind), np.searchsorted(PACES[:-1], each.pace)] += seconds
        if found.kind == "person":
            sums["statures"][_band(found)] += seconds, seconds * each.height


def _band(found: TrackedObject) -> int:
    return min(int(found.box[3] * _BANDS), _BANDS - 1)


class Kinds:
    """What the sums of `KIND_SUMS` say.

    A camera that has learned without the object detector has not thereby seen no people.
    """

    def __init__(self, sums: Mapping[str, Floats]) -> None:
        seconds, self._statures = sums["paces"], sums["statures"]
        self._seconds = dict(zip(CLASSES, seconds, strict=True))
        self._totals = dict(zip(CLASSES, seconds.sum(1).tolist(), strict=True))
        # A bag goes with its owner.
        self._all_s = sum(self._totals.values()) - self._totals["bag"]
        self._checked = bool(sums["checked"][0] >= _KNOWN_S / 2)

    def knows(self, kind: ObjectClass) -> bool:
        return self._totals[kind] >= _KNOWN_S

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
        return kind in ("bicycle", "vehicle") and self._all_s >= _RARE * (own_s + _PRIOR_S)

    def size_in_people(self, mover: NamedMover) -> float:
        """The side of a square of its area, over the height of the people who walk nearest."""
        nearness = 0.2 ** np.abs(np.arange(_BANDS) - _band(mover.found))
        seconds, heights = nearness @ self._statures
        return float((mover.width * mover.height) ** 0.5 * seconds / (heights + 1e-12))

    def is_unhurried(self, mover: NamedMover) -> bool:
        """It goes no faster than three in four of its class, anywhere in the view."""
        kind = mover.found.kind
        if not self.knows(kind):
            return self._checked and kind == "person" and mover.pace <= _WALKING
        counts = self._seconds[kind].cumsum()
        return bool(mover.pace <= np.interp(0.75 * counts[-1], counts, PACES))
