"""The one clock. It follows the system's time, notices its steps, and knows what is really old.

A stamp is a reading of a clock that may have been wrong, so its distance from now is not its age.
The clock therefore keeps the periods in which it ran evenly. A step between two periods takes no
time. The time between two runs of the service cannot be measured, so it counts only once the
service has run for `BELIEVED_AFTER_S` more, and only as far as the clock kept to it meanwhile.
"""

import logging
import math
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate
from threading import Lock

# A smaller correction backwards is absorbed by running `_SLEW` slower.
STEP_S = 5.0
BELIEVED_AFTER_S = 6 * 3600.0
MAX_PERIODS = 256
_SLEW = 0.05
_NOISE_S = 0.25
_REPORTED_S = 3600.0
_REPORTED_DOWNTIME_S = 86_400.0
# A longer one is a clock that began in 1970.
_MAX_DOWNTIME_S = 10 * 365 * 86_400.0
# A clock that starts so far behind was never set.
_UNSET_S = 2 * 365 * 86_400.0
# A run that was killed went on stamping after its periods were last stored.
_UNSTORED_S = 60.0

Range = tuple[float, float]

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ClockPeriod:
    """A stretch in which the clock ran evenly. `restart`: a run began with it."""

    first_s: float
    last_s: float
    restart: bool

    @property
    def length_s(self) -> float:
        return self.last_s - self.first_s

    @property
    def stamps(self) -> Range:
        """Where the stamps that were made in it may lie."""
        return self.first_s - STEP_S, self.last_s + _UNSTORED_S


@dataclass(frozen=True, slots=True)
class Expiry:
    """The stamps that are too old: those before `before_s` or `ahead`, but for the `spared` ones.

    `ahead` are old ranges that a clock stamped before it was set back.
    """

    before_s: float
    spared: tuple[Range, ...] = ()
    ahead: tuple[Range, ...] = ()

    def __contains__(self, stamp_s: float) -> bool:
        old = stamp_s < self.before_s or any(a <= stamp_s < b for a, b in self.ahead)
        return old and not any(a <= stamp_s < b for a, b in self.spared)

    def ranges_us(self) -> Iterator[tuple[int, int]]:
        """The same, for a database: each from its first microsecond to just before its second."""
        spared = sorted(self.spared)
        for low_s, high_s in ((-math.inf, self.before_s), *self.ahead):
            for first_s, last_s in (*spared, (math.inf, math.inf)):
                if low_s < min(first_s, high_s):
                    yield _to_us(low_s), _to_us(min(first_s, high_s))
                low_s = max(low_s, last_s)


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
        self._stored: list[ClockPeriod] = []
        self._earlier: list[ClockPeriod] = []
        self._first_s, self._restart = wall(), True
        self._report = (-math.inf, "")

    def now(self) -> float:
        """It takes no lock: every camera calls it several times a frame, and they would queue."""
        wall_s, ticks_s = self._wall(), self._ticks()
        if abs(wall_s - ticks_s - self._offset_s) > _NOISE_S:
            wall_s, ticks_s = self._follow()
        slow_s, lead_s = ticks_s * (1 - _SLEW), self._lead_s
        # The upper bound undoes what a thread with a reading from before a step has set.
        if not 0 <= slow_s + lead_s - wall_s <= STEP_S + 2 * _NOISE_S:
            self._lead_s = lead_s = wall_s - slow_s
        return slow_s + lead_s

    def utc(self) -> datetime:
        return datetime.fromtimestamp(self.now(), UTC)

    @property
    def problem(self) -> str:
        """Tells of a step, for an hour after it."""
        self.now()
        at_s, text = self._report
        return text if self._ticks() - at_s < _REPORTED_S else ""

    def periods(self) -> list[ClockPeriod]:
        """Oldest first. Store them, and `resume` from them in the next run."""
        self.now()
        with self._lock:
            # Not the wall's reading, which may have stepped since it was checked.
            present = self._period(self._ticks())
            return [*self._stored, *self._earlier, present][-MAX_PERIODS:]

    def resume(self, stored: Sequence[ClockPeriod]) -> None:
        """Also reports a jump between the last run and this one."""
        with self._lock:
            own = [*(each.first_s for each in self._earlier), self._first_s]
            self._stored = [each for each in stored if each.first_s not in own]
            jump_s = own[0] - self._stored[-1].last_s if self._stored else 0.0
        if len(self._stored) < len(stored):
            return
        if jump_s < -STEP_S:
            self._tell(_describe(jump_s))
        elif jump_s > _REPORTED_DOWNTIME_S:
            self._tell(
                f"the system clock is {_in_words(jump_s)} later than when the service last ran; "
                f"nothing expires for that in the first {_in_words(BELIEVED_AFTER_S)}, "
                "so check that it is right"
            )

    def expiry(self, age_s: float) -> Expiry:
        """What is certain to be older than `age_s`."""
        periods = self.periods()
        latest_s, left_s, spared = periods[-1].last_s - age_s, age_s, []
        history = _with_downtime(periods)
        while history and history[-1].length_s < left_s:
            left_s -= history[-1].length_s
            spared.append(history.pop().stamps)
        if not history:
            return Expiry(-math.inf)
        cut_s = history[-1].last_s - left_s
        before_s = min(latest_s, cut_s)
        old = [*(period.stamps for period in history[:-1]), (history[-1].stamps[0], cut_s)]
        ahead = [(max(first_s, before_s), last_s) for first_s, last_s in old if last_s > before_s]
        spared.append((cut_s, history[-1].stamps[1]))
        highest_s = max([before_s, *(last_s for _, last_s in ahead)])
        return Expiry(before_s, tuple(each for each in spared if each[0] < highest_s), tuple(ahead))

    def _period(self, ticks_s: float) -> ClockPeriod:
        return ClockPeriod(
            self._first_s, max(self._first_s, ticks_s + self._offset_s), self._restart
        )

    def _follow(self) -> tuple[float, float]:
        """Takes up a correction, and gives the two readings by which it did."""
        with self._lock:
            # A thread that is paused between its two readings would see a step.
            ticks_s, wall_s = self._ticks(), self._wall()
            while self._ticks() - ticks_s > _NOISE_S:
                ticks_s, wall_s = self._ticks(), self._wall()
            slow_s = ticks_s * (1 - _SLEW)
            even_s = ticks_s + self._offset_s
            # What is left of an earlier correction adds to this one.
            unabsorbed_s = min(max(0.0, slow_s + self._lead_s - even_s), STEP_S)
            size_s = wall_s - even_s - unabsorbed_s
            if stepped := abs(size_s) > STEP_S:
                self._earlier = [*self._earlier, self._period(ticks_s)][-MAX_PERIODS:]
                self._first_s, self._restart = wall_s, False
                self._lead_s = wall_s - slow_s
                self.stepped_s += size_s
                self.steps += 1
            else:
                self._lead_s = max(wall_s, even_s + unabsorbed_s) - slow_s
            self._offset_s = wall_s - ticks_s
        if stepped:
            self._tell(_describe(size_s))
        return wall_s, ticks_s

    def _tell(self, text: str) -> None:
        self._report = (self._ticks(), text)
        log.warning("%s", text)


def _with_downtime(periods: Sequence[ClockPeriod]) -> list[ClockPeriod]:
    """The periods, and as further ones the times between runs that are believed."""
    ran_s = [0.0, *accumulate(period.length_s for period in periods)]
    origins_s = [period.first_s - ran_s[place] for place, period in enumerate(periods)]
    history: list[ClockPeriod] = []
    # The latest time that is believed, and how much of the history led up to it.
    reached_s, reached_at, booted_behind = -math.inf, 0, False
    for place, period in enumerate(periods):
        end = bisect_left(ran_s, ran_s[place] + BELIEVED_AFTER_S, place + 1)
        # Its start, by the earliest of the clocks that ran soon after.
        first_s = min(origins_s[place:end]) + ran_s[place]
        plausible = not place or 0 < first_s - reached_s < _MAX_DOWNTIME_S
        if (period.restart or booted_behind) and end < len(ran_s) and plausible:
            # It may have come before the periods whose clock was behind, so it does not age them.
            history.insert(reached_at, ClockPeriod(reached_s, first_s, restart=False))
        history.append(period)
        # A machine with no clock of its own learns how long it was off by its first step.
        booted_behind = period.restart and period.last_s < reached_s - _UNSET_S
        if period.first_s > reached_s - STEP_S:
            # A clock that was ahead for a moment sets no mark, and one that is behind undoes none.
            floor_s = reached_s - STEP_S if place else period.first_s - STEP_S
            starts_s = (origin_s + ran_s[place] for origin_s in origins_s[place:end])
            first_s = min((each for each in starts_s if each > floor_s), default=period.first_s)
            reached_s, reached_at = max(reached_s, first_s), len(history)
        reached_s += period.length_s
    return history


def _to_us(time_s: float) -> int:
    return round(min(max(time_s * 1e6, -(2.0**62)), 2.0**62))


def _in_words(size_s: float) -> str:
    units = ((86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"))
    unit_s, unit = next((each for each in units if abs(size_s) >= 2 * each[0]), units[-1])
    return f"{abs(size_s) / unit_s:.0f} {unit}"


def _describe(size_s: float) -> str:
    return (
        f"the system clock was set {'forward' if size_s > 0 else 'back'} by "
        f"{_in_words(size_s)}; nothing expires early, but check that it is right"
    )


CLOCK = Clock()
