"""How much of a camera's recent time was scored, and how old its scores are, on any clock."""

import math
from collections import deque
from dataclasses import dataclass

from oddframe.service.bus.base import CLIP_LIFETIME_S
from oddframe.service.bus.messages import ScoreItem
from oddframe.service.runtime.clock import STEP_S

# A camera that drops to just under the least share is found out after one whole window.
WINDOW_S = 50.0
LEAST_SHARE = 0.7
_RECOVERED_SHARE = 0.8
_GAP_S = 0.25
# No score is later than this but for a backlog, since an older clip is discarded.
_LATEST_S = CLIP_LIFETIME_S + 2
_EVEN_LAG_S = 3.0


@dataclass(frozen=True, slots=True)
class Coverage:
    """How much of the last `measured_s` had no score. The last gap ended `gap_age_s` ago."""

    measured_s: float
    unscored_s: float
    gap_age_s: float

    @property
    def share(self) -> float:
        return 1 - self.unscored_s / self.measured_s

    @property
    def poor(self) -> bool:
        """Time before the first score counts as scored, so an early reconnect weighs little."""
        return self.unscored_s > (1 - LEAST_SHARE) * WINDOW_S

    @property
    def recovered(self) -> bool:
        return self.measured_s >= WINDOW_S and self.share >= _RECOVERED_SHARE


class CoverageMeter:
    """Adds up the video that one camera's scores cover, by when they arrive.

    Only lengths are taken from their stamps, so the machines' clocks may differ or step.
    """

    def __init__(self) -> None:
        self._credits: deque[tuple[float, float]] = deque()
        self._credit_s = 0.0
        self._first_at = math.inf
        self._gap_at = self._end_s = -math.inf
        self._leader = ""

    def add(self, item: ScoreItem, now: float) -> None:
        start_s, end_s = item.start.timestamp(), item.end.timestamp()
        # Another detector may trail the one in front, but that one goes back only with the clock.
        behind_s = STEP_S / 2 if item.detector == self._leader else _LATEST_S
        if end_s < self._end_s - behind_s or start_s > self._end_s + _GAP_S:
            self._gap_at = now if self._leader else -math.inf
            self._end_s = start_s
        if (new_s := end_s - self._end_s) > 0:
            self._end_s, self._leader = end_s, item.detector
            self._first_at = min(self._first_at, now - new_s)
            self._credits.append((now, new_s))
            self._credit_s += new_s
        self._forget(now)

    def read(self, now: float) -> Coverage | None:
        """None until the first score."""
        if (measured_s := min(now - self._first_at, WINDOW_S)) <= 0:
            return None
        self._forget(now)
        unscored_s = max(0.0, measured_s - self._credit_s) if self._credits else measured_s
        return Coverage(measured_s, unscored_s, now - self._gap_at)

    def _forget(self, now: float) -> None:
        while self._credits and self._credits[0][0] <= now - WINDOW_S:
            self._credit_s -= self._credits.popleft()[1]


class ClockSkew:
    """How far the clock that stamps a camera's video is behind this one.

    Old stamps are a backlog or a clock that differs. A backlog's lag shrinks as it is read, and a
    clock's stays even.
    """

    def __init__(self) -> None:
        self.behind_s = 0.0
        self._doubted: tuple[float, float] | None = None

    def age_s(self, lag_s: float, now: float) -> float:
        """The age of a score whose stamp lies `lag_s` behind this clock."""
        if lag_s < self.behind_s:
            self.behind_s = 0.0 if abs(lag_s) < _EVEN_LAG_S else lag_s
        if lag_s - self.behind_s <= _LATEST_S:
            self._doubted = None
        elif self._doubted is None or abs(lag_s - self._doubted[0]) > 2 * _EVEN_LAG_S:
            self._doubted = lag_s, now
        elif now - self._doubted[1] >= _EVEN_LAG_S:
            self.behind_s = 0.0 if abs(lag_s) < _EVEN_LAG_S else lag_s
        return max(0.0, lag_s - self.behind_s)
