"""Finds things that were put down and stay, against a slow background."""

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import Floats
from oddframe.models.detectors.scene.cues import CueFinding, mild
from oddframe.models.detectors.scene.model import SceneStatistics, places
from oddframe.models.perception.motion import cell_means

STAY_S = 30.0
# By then it has been reported, and is part of the view.
_SETTLED_S, _RESTLESS_S = 2 * STAY_S, 10 * STAY_S
_BACKGROUND_S = 20.0
# In grey levels, for a cell: apart from the background, and unchanged since it came.
_APART, _UNCHANGED = 14.0, 6.0
_LEAST_CELLS, _LARGEST_SHARE = 4, 0.1
# With more of the view changed than this, it is the light that has changed.
_RELIT_SHARE = 0.25


class AbandonedObjects:
    """Finds objects that have been left in the view.

    The background is context, not learning: it starts again after a gap.
    """

    _background: Floats
    _resting: Floats
    # How long each cell has differed from the background, and how long without changing.
    _apart_s: NDArray[np.float64]
    _age_s: NDArray[np.float64]

    def __init__(self, picture: Floats) -> None:
        self._restart(picture)

    def push(
        self,
        picture: Floats,
        seconds: float,
        usual: SceneStatistics,
        watched: NDArray[np.bool_] | None,
    ) -> tuple[CueFinding | None, NDArray[np.bool_]]:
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
        same = np.abs(shade - gain * self._resting) < _UNCHANGED
        # A passer-by hides a thing for a moment, which sets its age back only a little.
        self._age_s = np.maximum(self._age_s + np.where(apart & same, seconds, -seconds), 0)
        self._apart_s = np.maximum(self._apart_s + np.where(apart, seconds, -3 * seconds), 0)
        self._age_s = np.minimum(self._age_s, self._apart_s)
        self._resting = np.where(self._age_s > 0, self._resting, shade / gain)
        share = np.where(self._apart_s > 0, 0, min(1.0, seconds / _BACKGROUND_S))
        finding, stayed, settled = self._judge(seen, gain, usual, watched)
        share[settled], self._age_s[settled], self._apart_s[settled] = 1, 0, 0
        self._background += share[..., None] * (seen / gain[..., None] - self._background)
        return finding, stayed

    def _judge(
        self, seen: Floats, gain: Floats, usual: SceneStatistics, watched: NDArray[np.bool_] | None
    ) -> tuple[CueFinding | None, NDArray[np.bool_], NDArray[np.bool_]]:
        """The finding, the things that have stayed, and all that is background from now on."""
        resting = self._apart_s > STAY_S / 6
        if watched is not None:
            resting &= watched
        best, stayed = None, np.zeros_like(resting)
        settled = self._apart_s >= 2 * _RESTLESS_S
        count, things, extents, _ = cv2.connectedComponentsWithStats(resting.astype(np.uint8))
        for number in range(1, count):
            if not _LEAST_CELLS <= extents[number, 4] <= _LARGEST_SHARE * resting.size:
                continue
            cells = things == number
            around = cv2.dilate(cells.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
            # A person who stands and waits keeps some part moving; a bag does not.
            age_s = float(np.quantile(self._age_s[cells], 0.2))
            if seen[around, 1].sum() < 1.1 * (gain * self._background[..., 1])[around].sum():
                # It has no more edges than were there before: something left, or light fell on it.
                settled |= around
                continue
            at = places((len(cells), cells.shape[1]), *np.nonzero(cells))
            if age_s >= _SETTLED_S or np.median(self._apart_s[cells]) >= _RESTLESS_S:
                settled, stayed = settled | around, stayed | around
            # What nobody could have brought, such as the digits of a clock, was not left there.
            elif usual.nearest_visits[at].max() > 0.5:
                excess = mild(age_s / STAY_S / (1 + float(usual.stays[at].mean())))
                if best is None or excess > best.excess:
                    best = CueFinding(
                        "stay", excess, f"something has stayed here for {age_s:.0f} s", cells
                    )
        return best, stayed, settled

    def _restart(self, picture: Floats) -> None:
        self._background = _summary(picture)
        self._resting = self._background[..., 0].copy()
        self._apart_s, self._age_s = np.zeros((2, *self._resting.shape))


def _summary(picture: Floats) -> Floats:
    """Each cell's brightness over half of black's, and the strength of its edges."""
    edges = np.abs(cv2.Sobel(picture, -1, 1, 0)) + np.abs(cv2.Sobel(picture, -1, 0, 1))
    return np.dstack([np.maximum(cell_means(picture) - 8, 4), cell_means(edges)]).astype(np.float32)
