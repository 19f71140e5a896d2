"""What one cue makes of one moment."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.detectors.base import Box

CUES = ("speed", "crowd", "looks", "way", "place", "stay")
_MOST_BOXES = 4


@dataclass(frozen=True, slots=True, eq=False)
class Finding:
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
