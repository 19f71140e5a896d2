"""How far the clock had been stepped when it made a time stamp."""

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
