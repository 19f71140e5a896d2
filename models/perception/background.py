"""What a view looked like a little while ago, to tell what has come from what was always there."""

from collections import deque

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import Floats

Picture = NDArray[np.uint8]

_EVERY_S, _KEPT = 6.0, 3
# Correlations, which other light leaves as they are. Under the first, a patch shows something else.
# Under the second, so does the whole view, as when the lights come on, and nothing can be said.
_SAME_PATCH, _SAME_VIEW = 0.6, 0.7
# In pixels, for a camera that shakes.
_SLACK = 2


class Background:
    """A few of one camera's recent pictures."""

    def __init__(self) -> None:
        self._pictures: deque[Picture] = deque(maxlen=_KEPT)
        self._added_s = -np.inf

    def add(self, picture: Picture, time_s: float) -> None:
        if self._pictures and self._pictures[0].shape != picture.shape:
            self._pictures.clear()
        if abs(time_s - self._added_s) >= _EVERY_S:
            self._pictures.append(picture.copy())
            self._added_s = time_s

    def lacks(self, box: Floats, picture: Picture) -> bool:
        """Whether what the box holds is missing from most of them."""
        left, top, right, bottom = np.round(box * np.tile(picture.shape[::-1], 2)).astype(int)
        patch = picture[top:bottom, left:right]
        if min(patch.shape) < 2 * _SLACK:
            return False
        rows, columns = (
            slice(max(0, top - _SLACK), bottom + _SLACK),
            slice(max(0, left - _SLACK), right + _SLACK),
        )
        missing = [
            _likeness(old[rows, columns], patch) < _SAME_PATCH
            and _likeness(old[::4, ::4], picture[::4, ::4]) >= _SAME_VIEW
            for old in self._pictures
        ]
        return 2 * sum(missing) > len(missing)


def _likeness(area: Picture, patch: Picture) -> float:
    return float(cv2.matchTemplate(area, patch, cv2.TM_CCOEFF_NORMED).max())
