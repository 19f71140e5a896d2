"""Finds things that have just gone down in the picture, with no model.

Downward flow says where to look. It cannot say how far a body went: it loses plain clothes at the
speed of a fall. The upper edge of what changes from frame to frame does, as it follows the head.
"""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import Box, Cells
from oddframe.models.perception.motion import CELL, cell_means
from oddframe.models.perception.observation import Observation
from oddframe.models.video.clip import CLIP_FRAMES

# The head takes about a second to the floor, and two or more when someone lies down on purpose.
DESCENT_S = 1.25
# In long sides per second, and in a cell's grey levels.
_SINKING, _CHANGED = 0.04, 5
# Fewer are a hand or a speck: a figure that a detector can find sweeps several times as many.
_LEAST_CELLS, _LEAST_CHANGED = 40, 6
_MOST_DESCENTS = 4
# In heights per second. Nothing falls faster: the edge has jumped from one part to another.
_FREE_FALL = 1.5


@dataclass(frozen=True, slots=True, eq=False)
class Descent:
    """The top of something in `swept` went down by `drop`, a share of the picture's height.

    It ended in `landing`.
    """

    start_s: float
    end_s: float
    drop: float
    swept: Box
    landing: Box


class Descents:
    """Remembers one camera's last two clips, so that a descent may span them."""

    def __init__(self) -> None:
        self._frames: deque[tuple[float, NDArray[np.uint8]]] = deque(maxlen=2 * CLIP_FRAMES)
        self._sank: Cells | None = None

    def push(self, seen: Observation) -> list[Descent]:
        """The largest first. One descent may be found again in the next clip."""
        clip, motion = seen.clip, seen.motion
        sinking = np.asarray(
            (motion.velocity[np.flatnonzero(motion.moving)][..., 1] > _SINKING).any(0)
        )
        if self._sank is None or self._sank.shape != sinking.shape:
            self._frames.clear()
            self._sank = sinking
        for offset_s, picture in zip(clip.offsets_s.tolist(), motion.pictures, strict=True):
            if not self._frames or clip.span.start_s + offset_s > self._frames[-1][0] + 1e-3:
                self._frames.append((clip.span.start_s + offset_s, picture))
        both, self._sank = (sinking | self._sank).astype(np.uint8), sinking
        if motion.still:
            return []
        joined = cv2.morphologyEx(both, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
        _, parts, extents, _ = cv2.connectedComponentsWithStats(joined)
        largest = 1 + np.argsort(-extents[1:, 4])[:_MOST_DESCENTS]
        found = (self._follow(parts == n) for n in largest if extents[n, 4] >= _LEAST_CELLS)
        return [descent for descent in found if descent]

    def _follow(self, part: Cells) -> Descent | None:
        rows, columns = part.shape
        x, y, width, height = cv2.boundingRect(part.astype(np.uint8))
        within = cv2.dilate(part[y : y + height, x : x + width].astype(np.uint8), np.ones((5, 5)))
        at = np.s_[CELL * y : CELL * (y + height), CELL * x : CELL * (x + width)]
        frames = list(self._frames)
        moves = []
        for (_, before), (time_s, now) in pairwise(frames):
            changed = (cell_means(cv2.absdiff(before[at], now[at])) > _CHANGED) * within
            changed = cv2.medianBlur(changed, 3)
            if cv2.countNonZero(changed) >= _LEAST_CHANGED:
                moves.append((time_s, changed))
        if len(moves) < 2:
            return None
        times_s = np.array([time_s for time_s, _ in moves])
        tops = np.array([cv2.boundingRect(changed)[1] for _, changed in moves])
        # Over a pause, it is no likelier that the same part moves on.
        most = _FREE_FALL * height * np.median(np.diff([time_s for time_s, _ in frames]))
        levels = np.diff(tops, prepend=tops[0]).clip(-most, most).cumsum()
        apart_s = times_s[:, None] - times_s
        drops = np.minimum(levels[:, None] - levels, tops[:, None] - tops)
        drops *= (apart_s > 0) & (apart_s < DESCENT_S)
        last, first = divmod(int(drops.argmax()), len(moves))
        if drops[last, first] <= 0:
            return None
        left, top, across, down = cv2.boundingRect(np.max([m[1] for m in moves[last:][:3]], 0))
        left, top = left + x, top + y
        return Descent(
            start_s=float(times_s[first]),
            end_s=float(times_s[last]),
            drop=float(drops[last, first]) / rows,
            swept=(x / columns, y / rows, (x + width) / columns, (y + height) / rows),
            landing=(left / columns, top / rows, (left + across) / columns, (top + down) / rows),
        )
