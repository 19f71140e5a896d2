"""Weekly hours in a time zone, and whether a camera is armed. All times are Unix seconds."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

DAY_MINUTES = 24 * 60
WEEK_MINUTES = 7 * DAY_MINUTES
# A worker's time may be this far behind the API's. Further back, the clock has been set back.
_BEHIND_S = 60.0


def local_time(unix_s: float, zone: str | None) -> datetime:
    """Without a zone, in the machine's."""
    return datetime.fromtimestamp(unix_s, UTC).astimezone(ZoneInfo(zone) if zone else None)


@dataclass(frozen=True, slots=True)
class Schedule:
    """`periods` are each a start, in minutes from Monday 00:00, and a length in minutes.

    The wall clock decides, so a night is an hour shorter or longer when the clocks move.
    """

    periods: tuple[tuple[int, int], ...]
    zone: str | None = None

    @property
    def constant(self) -> bool:
        """It covers the whole week, or none of it."""
        ends = (start + length for start, length in self.periods)
        return all(map(self._covers_minute, ends))

    def covers(self, unix_s: float) -> bool:
        local = local_time(unix_s, self.zone)
        return self._covers_minute(local.weekday() * DAY_MINUTES + local.hour * 60 + local.minute)

    def next_change(self, unix_s: float) -> float | None:
        """The first moment after this one at which `covers` differs."""
        return None if self.constant else _next_change(self, int(unix_s // 60))

    def _covers_minute(self, minute: int) -> bool:
        return any((minute - start) % WEEK_MINUTES < length for start, length in self.periods)


@lru_cache(maxsize=4096)
def _next_change(schedule: Schedule, minute: int) -> float | None:
    """From edge to edge of the periods, but never past a quarter hour, when the clocks may move."""
    edges = {edge for start, length in schedule.periods for edge in (start, start + length)}
    covered, last = schedule.covers(60 * minute), minute + 3 * WEEK_MINUTES
    while minute < last:
        minute += min((edge - minute - 1) % 15 + 1 for edge in (0, *edges))
        if schedule.covers(60 * minute) != covered:
            return 60.0 * minute
    return None


@dataclass(frozen=True, slots=True)
class ByHand:
    """Somebody armed or disarmed a camera at `at_s`. Arming takes effect `delay_s` later."""

    armed: bool
    at_s: float
    delay_s: float = 0.0


@dataclass(frozen=True, slots=True)
class Arming:
    """A camera is armed by its schedule, or always if it has none.

    What was set by hand holds until the schedule's next change.
    """

    schedule: Schedule | None = None
    by_hand: ByHand | None = None

    @property
    def by_hand_until_s(self) -> float | None:
        """None if nothing was set by hand, or if it has no end."""
        if not (self.schedule and self.by_hand):
            return None
        return self.schedule.next_change(self.by_hand.at_s)

    def by_hand_at(self, unix_s: float) -> ByHand | None:
        """It holds before `at_s` too: a worker's clock may be behind the API's."""
        until_s = self.by_hand_until_s
        return self.by_hand if until_s is None or unix_s < until_s else None

    def armed_at(self, unix_s: float) -> bool:
        if hand := self.by_hand_at(unix_s):
            leaving = hand.delay_s and -_BEHIND_S <= unix_s - hand.at_s < hand.delay_s
            return hand.armed and not leaving
        return self.schedule is None or self.schedule.covers(unix_s)
