"""Learns what one camera's ordinary activity looks like to a detector that reads the backbone.

Two things are learned. A busy view scores a little all the time, and all its clips are doubted in
proportion. And some clips score high for a moment and come to nothing: a clip that is like three
of those, from separate moments, is doubted more. A fight is unlike them.

It never learns from an alert, or from the clips just before one, and the doubt has a limit. So
ordinary activity that alerts every time is not learned: that takes a verdict or an ignore zone.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import Floats, State
from oddframe.models.perception.observation import Observation

# In log odds. It takes a clip from 0.8 to under a half, and leaves one of 0.95 over 0.8.
MOST_DOUBT = 1.5
# For each unit of a view's mean score, which is 0.02 on most cameras and 0.2 in a jostling crowd.
_BUSY_DOUBT, _MOST_BUSY_DOUBT = 3.0, 0.6
# A new camera counts as this many calm clips. The mean is of about ten minutes of motion.
_PRIOR_CLIPS, _MEAN_CLIPS = 10, 400
# Cosines. A fight lies under the first from what its camera saw before; a repeat, over the second.
_UNLIKE, _ALIKE = 0.72, 0.87
_WITNESSES, _REMEMBERED = 3, 64
# A clip that scores less could never help to raise an alert.
_NEAR_MISS = 0.2
# A clip waits this long for an alert to follow it, and near misses lie at least this far apart.
_WAIT_CLIPS, _APART_CLIPS = 10, 5


class _Waiting(NamedTuple):
    """A clip that is not learned yet. `embedding` is None if it was skipped."""

    embedding: Floats | None
    value: float
    near_miss: bool


class UsualActivity:
    """One detector's memory of one camera. The names of its saved arrays start with `key`."""

    def __init__(self, state: State | None, key: str = "usual") -> None:
        self._names, arrays = (f"{key}.near_misses", f"{key}.mean"), state.arrays if state else {}
        known = arrays.get(self._names[0], np.zeros((0, 0)))
        mean = arrays.get(self._names[1], np.zeros(2))
        if known.ndim != 2 or mean.shape != (2,) or mean.min() < 0:
            raise UserError(f"The saved `{key}` is not what a camera learns.")
        self._near_misses = known[-_REMEMBERED:].astype(np.float16)
        self._mean, self._clips = map(float, mean)
        self._waiting: deque[_Waiting] = deque(maxlen=_WAIT_CLIPS)

    def doubt(self, seen: Observation) -> float:
        """What to take from the clip's log odds."""
        doubt = min(_BUSY_DOUBT * self._mean, _MOST_BUSY_DOUBT)
        count, width = self._near_misses.shape
        if seen.embedding is not None and count >= _WITNESSES and width == len(seen.embedding):
            cosine = np.sort(self._near_misses @ seen.embedding)[-_WITNESSES]
            doubt = float(np.interp(cosine, (_UNLIKE, _ALIKE), (doubt, MOST_DOUBT)))
        return doubt

    def learn(self, seen: Observation, value: float, *, alerts: bool) -> None:
        """`value` is the clip's own score. `alerts`: the detector's has reached its threshold."""
        if alerts or not seen.learn:
            self.flush()
            return
        if len(self._waiting) == _WAIT_CLIPS:
            self._take(self._waiting.popleft())
        apart = not any(each.near_miss for each in list(self._waiting)[1 - _APART_CLIPS :])
        self._waiting.append(_Waiting(seen.embedding, value, apart and value >= _NEAR_MISS))

    def flush(self) -> None:
        """Nobody knows what would have followed the clips that wait."""
        self._waiting.clear()

    def state(self) -> State:
        arrays = (self._near_misses, np.array([self._mean, self._clips]))
        return State(dict(zip(self._names, arrays, strict=True)) if self._clips else {})

    def _take(self, clip: _Waiting) -> None:
        if clip.embedding is None:
            return
        self._clips = min(self._clips + 1, _MEAN_CLIPS)
        self._mean += (clip.value - self._mean) / (self._clips + _PRIOR_CLIPS)
        if clip.near_miss:
            row = clip.embedding.astype(np.float16)
            # Another backbone's vectors may be of another length.
            kept = [self._near_misses] if self._near_misses.shape[1] == len(row) else []
            self._near_misses = np.vstack([*kept, row])[-_REMEMBERED:]
