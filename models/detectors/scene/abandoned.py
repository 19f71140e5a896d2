"""Finds things that were put down and left, against a slow background.

A thing is what differs from the background, has edges, and does not change. It is not left while
it is a person, an animal or a vehicle, nor while somebody stays beside it. One whose owner was seen
to go is reported soon, and on any camera. One that nobody was seen to bring takes longer, and must
lie where the camera has learned that things come.

Blind to: a thing much plainer than the ground, one beside somebody who only happens to wait there,
and one that was left before a gap in the video.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import Box, Cells, Floats, ObjectFrame, TrackedObject
from oddframe.models.detectors.scene.cues import CueFinding, mild
from oddframe.models.detectors.scene.model import SceneStatistics, places
from oddframe.models.perception.motion import cell_means
from oddframe.models.perception.objects import objects_in

# How long a thing lies alone: once its owner has gone, and if it had none.
LEFT_S, STAY_S = 12.0, 30.0
# By then it has been reported, and is part of the view.
_SETTLED_S, _RESTLESS_S = 2 * STAY_S, 10 * STAY_S
_BACKGROUND_S = 20.0
# In grey levels, for a cell: apart from the background, and unchanged since it came.
_APART, _UNCHANGED = 14.0, 6.0
_LEAST_CELLS, _LARGEST_SHARE = 8, 0.1
# With fewer edges than this many times the ground's, something has gone, or light fell on it. A
# plain bag on paving adds none, so its owner must speak for it.
_EDGES, _EDGES_IF_OWNED = 1.1, 0.95
# With more of the view changed than this, it is the light that has changed.
_RELIT_SHARE = 0.25
# In a person's heights, from their box: what they can have put down, and what they still mind.
_ARM, _REACH = 0.5, 0.8
# It is put on the ground or on a seat. What people leave on tables is seldom news.
_PUT_BELOW = 0.35
# The longer side of what they carry: from a handbag to a suitcase.
_CARRIED = (0.12, 0.55)
# In cells. A smaller figure is found too seldom for its absence to mean that it has gone.
_LEAST_OWNER = 12
# In its own height: what stays goes less far than this in a clip. A walker goes three times as far.
_STAYS_WITHIN = 0.4
# The owner's shadow and legs have cleared from the picture after this long.
_CLEAR_S = 3.0
# The ground under something that has gone shows clearly after this long.
_UNCOVERS_S = 3.0


class LeftByOwner(CueFinding):
    """Its owner was seen to go, so it needs nothing that the camera must learn."""


class AbandonedObjects:
    """Finds objects that have been left in the view.

    The background is context, not learning: it starts again after a gap.
    """

    _background: Floats
    _resting: Floats
    # How long each cell has differed from the background, how long without changing, how long with
    # nobody beside it, and how much longer its background is unknown, as something stood there.
    _apart_s: NDArray[np.float64]
    _age_s: NDArray[np.float64]
    _alone_s: NDArray[np.float64]
    _unknown_s: NDArray[np.float64]
    # The height, in cells, of the person who last stayed within an arm's length of it, or 0.
    _owner: NDArray[np.float64]

    def __init__(self, picture: Floats) -> None:
        self._before: Sequence[TrackedObject] = ()
        self._restart(picture)

    def push(
        self,
        picture: Floats,
        seconds: float,
        usual: SceneStatistics,
        watched: Cells | None,
        frames: Sequence[ObjectFrame] | None = None,
    ) -> tuple[CueFinding | None, Cells]:
        """Takes a clip's luma, less passers-by. Also gives the cells of what is there for good."""
        seen = _summary(picture)
        shade = seen[..., 0]
        # Matching each neighbourhood's brightness leaves only what is smaller than a neighbourhood.
        gains = np.clip(64 * shade / self._background[..., 0], 1, 255).astype(np.uint8)
        gain = cv2.medianBlur(gains, 21) / np.float32(64)
        apart = np.abs(shade - gain * self._background[..., 0]) > _APART
        if apart.mean() > _RELIT_SHARE or not 0.6 < gain.mean() < 1.7:
            self._restart(picture)
            return None, np.zeros_like(apart)
        objects = frames[-1].objects if frames else ()
        minded = self._mind(objects, seconds)
        apart &= self._unknown_s <= 0
        same = np.abs(shade - gain * self._resting) < _UNCHANGED
        # A passer-by hides a thing for a moment, which sets its age back only a little.
        self._age_s = np.maximum(self._age_s + np.where(apart & same, seconds, -seconds), 0)
        self._apart_s = np.maximum(self._apart_s + np.where(apart, seconds, -3 * seconds), 0)
        # What is minded never settles, however long its owner sits.
        self._apart_s[minded] = np.minimum(self._apart_s[minded], STAY_S)
        self._age_s = np.minimum(self._age_s, self._apart_s)
        # But somebody whom the detector misses shifts now and then, and must never count up.
        alone_s = self._alone_s + np.where(apart & same, seconds, -3 * seconds)
        self._alone_s = np.where(minded, 0, alone_s.clip(0, self._age_s))
        self._owner[self._apart_s == 0] = 0
        self._resting = np.where(self._age_s > 0, self._resting, shade / gain)
        share = np.where(self._apart_s > 0, 0, min(1.0, seconds / _BACKGROUND_S))
        left, stayed, settled = self._judge(seen, gain, usual, watched, objects)
        settled |= self._unknown_s > 0
        share[settled], self._age_s[settled], self._apart_s[settled] = 1, 0, 0
        self._background += share[..., None] * (seen / gain[..., None] - self._background)
        return left, stayed

    def _mind(self, objects: Sequence[TrackedObject], seconds: float) -> Cells:
        """Note who and what stays where it is. Returns the cells that somebody minds."""
        minded, unknown = np.zeros(self._owner.shape, bool), self._unknown_s > 0
        self._unknown_s -= seconds
        others = [each for each in objects if each.kind != "bag"]
        for found in others:
            stays = _stays(found, self._before, aspect=len(minded[0]) / len(minded))
            under = self._around(found.box, 0.1)
            if stays and found.kind != "person":
                self._unknown_s[under] = _UNCOVERS_S
                continue
            self._unknown_s[under][unknown[under]] = _UNCOVERS_S
            if stays:
                minded[self._around(found.box, _REACH)] = True
                height = (found.box[3] - found.box[1]) * len(minded)
                down, across = self._around(found.box, _ARM)
                low = int(found.box[3] * len(minded) - _PUT_BELOW * height)
                self._owner[low : down.stop, across] = height if height >= _LEAST_OWNER else 0
        self._before = others
        return minded

    def _around(self, box: Box, heights: float) -> tuple[slice, slice]:
        rows, columns = self._owner.shape
        left, top, right, bottom = np.multiply(box, (columns, rows) * 2)
        across = heights * (bottom - top)
        # The ground is seen at a slant, so a step along it is shorter up the picture than across.
        down = across / 2
        return (
            slice(max(int(top - down), 0), math.ceil(bottom + down)),
            slice(max(int(left - across), 0), math.ceil(right + across)),
        )

    def _judge(
        self,
        seen: Floats,
        gain: Floats,
        usual: SceneStatistics,
        watched: Cells | None,
        objects: Sequence[TrackedObject],
    ) -> tuple[CueFinding | None, Cells, Cells]:
        """The finding, the things that have stayed, and all that is background from now on."""
        resting = self._apart_s > STAY_S / 6
        if watched is not None:
            resting &= watched
        found, stayed = [], np.zeros_like(resting)
        settled = self._apart_s >= 2 * _RESTLESS_S
        count, things, extents, _ = cv2.connectedComponentsWithStats(resting.astype(np.uint8))
        for number in range(1, count):
            if not _LEAST_CELLS <= extents[number, 4] <= _LARGEST_SHARE * resting.size:
                continue
            cells = things == number
            around = cv2.dilate(cells.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
            # A person who waits keeps some part moving; a bag does not.
            alone_s = float(np.quantile(self._alone_s[cells], 0.2))
            if np.median(self._apart_s[cells]) >= _RESTLESS_S or alone_s >= _SETTLED_S:
                settled, stayed = settled | around, stayed | around
            if alone_s < _CLEAR_S or settled[cells].all():
                continue
            size = extents[number, 2:4].max() / (float(np.median(self._owner[cells])) + 1e-9)
            owned = bool(_CARRIED[0] <= size <= _CARRIED[1])
            edges = (gain * self._background[..., 1])[around].sum()
            if seen[around, 1].sum() < (_EDGES_IF_OWNED if owned else _EDGES) * edges:
                settled |= around
            elif left := _left(cells, alone_s, usual, objects, owned=owned):
                found.append(left)
        return max(found, key=lambda left: left.excess, default=None), stayed, settled

    def _restart(self, picture: Floats) -> None:
        self._background = _summary(picture)
        self._resting = self._background[..., 0].copy()
        grid = self._resting.shape
        self._apart_s, self._age_s, self._alone_s, self._owner = np.zeros((4, *grid))
        # For one clip, so that whatever is found in it is not taken for the ground.
        self._unknown_s = np.full(grid, 1e-3)


def _left(
    cells: Cells,
    alone_s: float,
    usual: SceneStatistics,
    objects: Sequence[TrackedObject],
    *,
    owned: bool,
) -> CueFinding | None:
    rows, columns = cells.shape
    x, y, width, height = cv2.boundingRect(cells.astype(np.uint8))
    box = (x / columns, y / rows, (x + width) / columns, (y + height) / rows)
    bags = tuple(each for each in objects_in([box], objects) if each.kind == "bag")
    at = places((rows, columns), *np.nonzero(cells))
    # What nobody could have brought, such as the digits of a clock, was not left there.
    if not owned and usual.nearest_visits[at].max() <= 0.5:
        return None
    name = "a bag" if bags else "something"
    reason = f"{name} has stayed here for {alone_s:.0f} s"
    if owned:
        reason = f"somebody left {name} here and went away {alone_s:.0f} s ago"
    limit_s = (LEFT_S if owned else STAY_S) * (1 + float(usual.stays[at].mean()))
    finding = LeftByOwner if owned else CueFinding
    return finding("stay", mild(alone_s / limit_s), reason, cells, bags)


def _stays(found: TrackedObject, before: Sequence[TrackedObject], aspect: float) -> bool:
    earlier = next((each.box for each in before if each.track == found.track), None)
    if earlier is None:
        return False
    left, _, right, bottom = np.subtract(found.box, earlier)
    gone = math.hypot(aspect * (left + right) / 2, bottom)
    return gone < _STAYS_WITHIN * (found.box[3] - found.box[1])


def _summary(picture: Floats) -> Floats:
    """Each cell's brightness over half of black's, and the strength of its edges."""
    edges = np.abs(cv2.Sobel(picture, -1, 1, 0)) + np.abs(cv2.Sobel(picture, -1, 0, 1))
    return np.dstack([np.maximum(cell_means(picture) - 8, 4), cell_means(edges)]).astype(np.float32)
