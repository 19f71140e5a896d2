"""Takes the clock's steps out of time stamps, so that a video can run across one."""

from functools import lru_cache

from oddframe.service.evidence.orders import MAX_ORDERS
from oddframe.service.runtime.clock import CLOCK, STEP_S


def stepped_s(stamp_s: float) -> float:
    """How far the clock had been stepped when it gave this reading. Subtract it for even time."""
    total_s = CLOCK.stepped_s
    if abs(stamp_s - CLOCK.now()) <= STEP_S:
        return total_s
    # Counted back from the present, because the oldest periods are forgotten.
    periods, total_s, found = CLOCK.periods(), CLOCK.stepped_s, []
    for place, period in reversed(list(enumerate(periods))):
        # A frame's stamp can be a little older than the step that it follows.
        found.append((max(period.first_s - STEP_S - stamp_s, stamp_s - period.last_s, 0), total_s))
        if place and not period.restart:
            total_s -= period.first_s - periods[place - 1].last_s
    return min(found, key=lambda each: each[0])[1]


class Steps:
    """`stepped_s` with a memory: after a step back, the clock gives the same readings again."""

    def __init__(self) -> None:
        self.before = lru_cache(4 * MAX_ORDERS)(stepped_s)

    def as_before(self, stamp_s: float, first_s: float) -> float:
        """What a stamp would be if the clock had not been stepped since the reading `first_s`."""
        return stamp_s + (self.before(first_s) - self.before(stamp_s))

    def now_as_before(self, first_s: float) -> float:
        now_s = CLOCK.now()
        return now_s + (self.before(first_s) - stepped_s(now_s))
