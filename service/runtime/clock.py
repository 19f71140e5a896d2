"""The one clock. It follows the system's time, notices its steps, and knows what is really old.

A stamp is a reading of a clock that may have been wrong, so its distance from now is not its age.
The clock therefore keeps the periods in which it ran evenly. A step between two periods takes no
time. The time between two runs of the service cannot be measured, so it counts only once the
clock has run evenly for `BELIEVED_AFTER_S`.
"""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from threading import Lock

# A smaller correction backwards is absorbed by running `_SLEW` slower.
STEP_S = 5.0
BELIEVED_AFTER_S = 6 * 3600.0
MAX_PERIODS = 256
_SLEW = 0.05
_REPORTED_S = 3600.0

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Period:
    """The clock ran evenly from one reading to another. `restart`: a run began with it."""

    first_s: float
    last_s: float
    restart: bool


@dataclass(frozen=True, slots=True)
class Expiry:
    """The stamps that are too old: those before `before_s`, but for the `spared` ranges."""

    before_s: float
    spared: tuple[tuple[float, float], ...] = ()

    def __contains__(self, stamp_s: float) -> bool:
        return stamp_s < self.before_s and not any(a <= stamp_s <= b for a, b in self.spared)


class Clock:
    """Unix time that goes back only in a step, which it follows at once.

    `steps` counts them. `stepped_s` is their sum, so `now() - stepped_s` runs evenly.
    """

    def __init__(
        self, wall: Callable[[], float] = time.time, ticks: Callable[[], float] = time.monotonic
    ) -> None:
        self.steps = 0
        self.stepped_s = 0.0
        self._wall, self._ticks = wall, ticks
        self._lock = Lock()
        self._lead_s = -math.inf
        self._offset_s = wall() - ticks()
        self._earlier: list[Period] = []
        self._first_s, self._restart = wall(), True
        self._last_step = (-math.inf, 0.0)

    def now(self) -> float:
        """It takes no lock: every camera calls it several times a frame, and they would queue."""
        wall_s, ticks_s = self._wall(), self._ticks()
        if abs(wall_s - ticks_s - self._offset_s) > STEP_S:
            self._notice_step()
        slow_s = ticks_s * (1 - _SLEW)
        if not 0 <= slow_s + self._lead_s - wall_s <= STEP_S:
            self._lead_s = wall_s - slow_s
        return slow_s + self._lead_s

    def utc(self) -> datetime:
        return datetime.fromtimestamp(self.now(), UTC)

    @property
    def problem(self) -> str:
        """Tells of a step, for an hour after it."""
        self.now()
        at_s, size_s = self._last_step
        return _describe(size_s) if self._ticks() - at_s < _REPORTED_S else ""

    def periods(self) -> list[Period]:
        """Oldest first. Store them, and `resume` from them in the next run."""
        now_s = self.now()
        with self._lock:
            return [*self._earlier, Period(self._first_s, now_s, self._restart)][-MAX_PERIODS:]

    def resume(self, stored: Sequence[Period]) -> None:
        with self._lock:
            self._earlier = [*stored, *self._earlier]

    def expiry(self, age_s: float) -> Expiry:
        """What is certain to be older than `age_s`."""
        periods = _joined(self.periods())
        latest_s, left_s, spared = periods[-1].last_s - age_s, age_s, []
        for period in reversed(periods):
            if period.last_s - period.first_s >= left_s:
                return Expiry(min(latest_s, period.last_s - left_s), tuple(spared))
            left_s -= period.last_s - period.first_s
            if period.first_s - STEP_S < latest_s:
                spared.append((period.first_s - STEP_S, period.last_s + STEP_S))
        return Expiry(-math.inf)

    def _notice_step(self) -> None:
        with self._lock:
            # Read again: a thread that was paused between its two readings saw no step.
            ticks_s, wall_s = self._ticks(), self._wall()
            size_s = wall_s - ticks_s - self._offset_s
            if abs(size_s) <= STEP_S or self._ticks() - ticks_s > 1:
                return
            ended = Period(self._first_s, wall_s - size_s, self._restart)
            self._earlier = [*self._earlier, ended][-MAX_PERIODS:]
            self._first_s, self._restart = wall_s, False
            self._offset_s += size_s
            self._last_step = (ticks_s, size_s)
            self.stepped_s += size_s
            self.steps += 1
        log.warning("%s", _describe(size_s))


def _joined(periods: Sequence[Period]) -> list[Period]:
    """Once the clock is believed, each period reaches back over the downtime before it."""
    joined, later_s = list(periods), 0.0
    for place in reversed(range(len(periods))):
        period = periods[place]
        later_s += period.last_s - period.first_s
        if period.restart and later_s >= BELIEVED_AFTER_S:
            stopped_s = periods[place - 1].last_s if place else -math.inf
            joined[place] = replace(period, first_s=min(period.first_s, stopped_s))
    return joined


def _describe(size_s: float) -> str:
    units = ((86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"))
    unit_s, unit = next(each for each in units if abs(size_s) >= 2 * each[0])
    return (
        f"the system clock was set {'forward' if size_s > 0 else 'back'} by "
        f"{abs(size_s) / unit_s:.0f} {unit}; nothing expires early, but check that it is right"
    )


CLOCK = Clock()
