"""What one cue makes of one moment, and descriptors of the things that it points at."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import Box
from oddframe.models.detectors.scene.tracks import DIRECTIONS, Movers
from oddframe.models.perception.similarity import Descriptor

CUES = ("speed", "crowd", "looks", "way", "place", "stay")
_MOST_BOXES = 4
# Below this excess, a score of a third, nothing is described: that is most of any busy day.
LEAST_EXCESS = 0.5
_MOST_THINGS = 4
# Cells whose speeds are within this factor belong to one body.
_TOGETHER = 1.35

Cells = NDArray[np.bool_]


@dataclass(frozen=True, slots=True, eq=False)
class CueFinding:
    """One cue's verdict on one moment.

    `excess` is 1 at the limit of what is usual. `cells` marks where, on the motion grid.
    """

    cue: str
    excess: float
    reason: str
    cells: NDArray[np.bool_]

    def boxes(self) -> tuple[Box, ...]:
        rows, columns = self.cells.shape
        joined = cv2.dilate(self.cells.astype(np.uint8), np.ones((3, 3), np.uint8))
        parts = cv2.connectedComponentsWithStats(joined)[2][1:].tolist()
        parts.sort(key=lambda part: -part[4])
        return tuple(
            (x / columns, y / rows, (x + w) / columns, (y + h) / rows)
            for x, y, w, h, area in parts[:_MOST_BOXES]
            if 4 * area >= parts[0][4]
        )


def mild(share_of_limit: float) -> float:
    """The excess of a cue that counts instead of measuring: steep below its limit, gentle above.

    A new habit, such as a path that has just been opened, then soon falls under the camera's rising
    threshold and is learned, well before that threshold hides a runner.
    """
    return share_of_limit**4 if share_of_limit < 1 else share_of_limit


def things(finding: CueFinding, movers: Movers) -> list[Descriptor]:
    """The largest first. Specks beside something four times their size are left out."""
    joined = cv2.dilate(finding.cells.astype(np.uint8), np.ones((3, 3), np.uint8))
    _, parts, extents, _ = cv2.connectedComponentsWithStats(joined)
    areas = extents[1:, 4]
    found = [
        _describe(finding.cue, _body((parts == part + 1) & finding.cells, movers), movers)
        for part in np.argsort(-areas)[:_MOST_THINGS]
        if 4 * areas[part] >= areas.max()
    ]
    return sorted(found, key=lambda thing: -thing.size)


def _body(core: Cells, movers: Movers) -> Cells:
    """A cue marks only a thing's most unusual cells. The rest are those that move with them."""
    inside = core[movers.y, movers.x]
    if not inside.any():
        return core
    speed, way = np.median(movers.speed[inside]), np.bincount(movers.direction[inside]).argmax()
    along = (movers.speed < speed * _TOGETHER) & (movers.speed > speed / _TOGETHER)
    along &= (movers.direction - way + 1) % DIRECTIONS <= 2
    cells = core.astype(np.uint8)
    cells[movers.y[along], movers.x[along]] = 1
    parts = cv2.connectedComponents(cells)[1]
    return np.isin(parts, parts[core])


def _describe(cue: str, body: Cells, movers: Movers) -> Descriptor:
    (rows, columns), (y, x) = body.shape, np.nonzero(body)
    inside = body[movers.y, movers.x]
    speed = gait = across = down = 0.0
    if inside.any():
        angles = movers.direction[inside] * (2 * np.pi / DIRECTIONS)
        across, down = float(np.cos(angles).mean()), float(np.sin(angles).mean())
        speed, gait = float(np.median(movers.speed[inside])), float(np.median(movers.gait[inside]))
    return Descriptor(
        cue,
        x=float(x.mean() + 0.5) / columns,
        y=float(y.mean() + 0.5) / rows,
        size=float(np.sqrt(body.mean())),
        aspect=float((x.std() + 0.3) / (y.std() + 0.3)),
        speed=speed,
        gait=gait,
        across=across,
        down=down,
        cut=bool(body[[0, -1]].any() or body[:, [0, -1]].any()),
    )
