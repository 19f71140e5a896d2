"""Learns what one camera's ordinary activity looks like to the backbone.

It remembers clips that scored high for a moment and came to nothing. A clip that is like three of
them, from separate moments, is doubted. A fight is unlike them, and is not doubted at all.

It never learns from an alert, or from the clips just before one, and the doubt has a limit. So
ordinary activity that alerts every time is not learned: that takes a verdict or an ignore zone.
"""

from collections import deque

import numpy as np

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import Floats, State
from oddframe.models.perception.observation import Observation

# In log odds. It takes a clip from 0.8 to under a half, and leaves one of 0.95 over 0.8.
MOST_DOUBT = 1.5
# Cosines. A fight lies under the first from what its camera saw before; a repeat, over the second.
_UNLIKE, _ALIKE = 0.72, 0.87
_WITNESSES, _REMEMBERED = 3, 64
# A clip that scores less could never help to raise an alert.
_SUSPECT = 0.2
# A clip waits this long for an alert to follow it, and the next is taken no sooner than this.
_WAIT_CLIPS, _APART_CLIPS = 10, 5


class UsualActivity:
    """One detector's memory of one camera. It is saved as the array `key`."""

    def __init__(self, state: State | None, key: str = "usual") -> None:
        self._key = key
        known = state.arrays.get(key, np.zeros((0, 0))) if state else np.zeros((0, 0))
        if known.ndim != 2:
            raise UserError(f"The saved `{key}` has the shape {known.shape}, and is not a table.")
        self._known = known[-_REMEMBERED:].astype(np.float32)
        self._waiting: deque[Floats | None] = deque(maxlen=_WAIT_CLIPS)

    def doubt(self, seen: Observation) -> float:
        """What to take from the clip's log odds."""
        count, width = self._known.shape
        if seen.embedding is None or count < _WITNESSES or width != len(seen.embedding):
            return 0.0
        cosine = np.sort(self._known @ seen.embedding)[-_WITNESSES]
        return float(np.interp(cosine, (_UNLIKE, _ALIKE), (0, MOST_DOUBT)))

    def learn(self, seen: Observation, value: float, *, alerts: bool) -> None:
        """`value` is the clip's own score. `alerts`: the detector's has reached its threshold."""
        if alerts or seen.alerted or not seen.learn:
            self.flush()
            return
        if len(self._waiting) == _WAIT_CLIPS and (due := self._waiting.popleft()) is not None:
            # As it is saved, so that a restart changes no score.
            row = due.astype(np.float16).astype(np.float32)
            same = self._known.shape[1] == len(row)
            self._known = np.vstack([self._known, row] if same else [row])[-_REMEMBERED:]
        apart = all(each is None for each in list(self._waiting)[1 - _APART_CLIPS :])
        self._waiting.append(seen.embedding if apart and value >= _SUSPECT else None)

    def flush(self) -> None:
        """Nobody knows what would have followed the clips that wait."""
        self._waiting.clear()

    def state(self) -> State:
        return State({self._key: self._known.astype(np.float16)} if len(self._known) else {})
