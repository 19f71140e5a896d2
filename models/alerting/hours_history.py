"""What one camera has seen of its last weeks: when it watched, and when somebody was there."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import ObjectClass, State

KINDS: tuple[ObjectClass, ...] = ("person", "vehicle")
# Every time zone is a whole number of quarter hours from UTC.
SLOT_S, DAY_SLOTS = 900, 96
# With a fortnight's closure among them, most of these days are still working days.
KEPT_DAYS = 42
# There is no local time outside the years 1 to 9999.
_FIRST_DAY, _LAST_DAY = -719_000, 2_932_000


@dataclass(frozen=True, slots=True)
class Day:
    """One UTC day: the seconds watched in each slot, and `present` `(kinds, slots)`."""

    watched_s: NDArray[np.float64]
    present: NDArray[np.bool_]


class VisitHistory:
    """`days` go by their number since 1970, in the order in which they were last written.

    The one written longest ago is dropped first, and not the earliest. So neither a long outage
    nor a clock that was wrong by years costs what has been learned.
    """

    def __init__(self, state: State | None) -> None:
        self.days: dict[int, Day] = {}
        if state is None:
            return
        days, watched_s, present = _checked(state)
        for number, seconds, there in zip(days.tolist(), watched_s, present, strict=True):
            self.days[number] = Day(seconds.astype(np.float64), there.astype(np.bool_))

    def add(self, unix_s: float, seconds: float, present: list[int]) -> None:
        """`present` are places in `KINDS`."""
        number, slot = divmod(int(unix_s // SLOT_S), DAY_SLOTS)
        if number in self.days:
            day = self.days.pop(number)
        else:
            day = Day(np.zeros(DAY_SLOTS), np.zeros((len(KINDS), DAY_SLOTS), np.bool_))
        self.days[number] = day
        if len(self.days) > KEPT_DAYS:
            del self.days[next(iter(self.days))]
        # A clock that steps back goes through a slot twice.
        day.watched_s[slot] = min(day.watched_s[slot] + seconds, SLOT_S)
        for kind in present:
            day.present[kind, slot] = True

    def state(self) -> State:
        watched_s = np.array([day.watched_s for day in self.days.values()], np.float32)
        present = np.array([day.present for day in self.days.values()], np.uint8)
        return State(
            {
                "days": np.array(list(self.days), np.int64),
                "watched_s": watched_s.reshape(-1, DAY_SLOTS),
                "present": present.reshape(-1, len(KINDS), DAY_SLOTS),
            }
        )


def _checked(state: State) -> list[NDArray[Any]]:
    arrays = [np.asarray(state.arrays.get(name, 0)) for name in ("days", "watched_s", "present")]
    days, watched_s, _ = arrays
    count = min(days.size, KEPT_DAYS)
    shapes = [(count,), (count, DAY_SLOTS), (count, len(KINDS), DAY_SLOTS)]
    if not (
        [array.shape for array in arrays] == shapes
        and days.dtype == np.int64
        and ((days >= _FIRST_DAY) & (days <= _LAST_DAY)).all()
        and ((watched_s >= 0) & (watched_s <= SLOT_S)).all()
    ):
        raise UserError("The saved usual hours are damaged. Restore them from a backup.")
    return arrays
