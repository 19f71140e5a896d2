"""From a camera's history to its week: how usual a visit is at each local time, and if it alerts.

Each day of the history says, for each quarter hour, whether somebody came at about that time. The
chance of a visit is the mean of that over the same weekday, drawn toward the mean over the same
kind of day (Monday to Friday, or the weekend), which is drawn toward the mean over all days. Days
count by how much of that time was watched. Until the history says otherwise, the daytime is taken
for busy, so an office that has only been seen closed is no empty place.

One short visit is left out of each mean, since it may have been an intruder. What has come on
three days of the last week is usual at once, however long it was quiet before, and so is the whole
range of times of a cleaner who comes on most days.

A visit alerts where its chance is under a limit. That is the highest at which past visits, each
judged without its own day, would have kept within the false alerts allowed.

Blind to: whoever comes within about an hour of a usual visit. What comes less often than weekly,
and a holiday, are not learned.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from oddframe.models.alerting.hours_history import DAY_SLOTS, KINDS, SLOT_S, VisitHistory
from oddframe.models.core.schedule import local_time
from oddframe.models.core.settings import HOURS_SHARE
from oddframe.models.core.types import State

Grid = NDArray[np.float64]
Flags = NDArray[np.bool_]

NEEDED_DAYS = 3
_HOUR_SLOTS = 4
# A time of day must have been watched on this many days. Short of three, for dropped clips.
_KNOWN_DAYS = 2.7
# A visit counts fully in the slots beside its own, and half as much in each further one. But a lull
# this short, as between two passers-by, counts at least half throughout.
_LULL_SLOTS = 14
# Within 3 hours either way, one visitor is there in at most 8 slots, and comes at most 3 times.
_AROUND, _SHORT_VISIT_SLOTS, _SHORT_VISIT_ARRIVALS = np.ones(6 * _HOUR_SLOTS + 1), 8, 3
# The chance that is assumed at each hour, and how many days each assumption weighs.
_ASSUMED = np.interp(
    (np.arange(DAY_SLOTS) + 0.5) / _HOUR_SLOTS,
    (0, 1, 4, 5, 6, 7, 20, 22, 23, 24),
    (0.04, 0.02, 0.02, 0.05, 0.3, 1, 1, 0.4, 0.12, 0.04),
)
_KIND_DAYS, _WEEKDAY_DAYS = 1.0, 1.5
_RECENT_DAYS, _HABIT_DAYS = 7, 3
# What is left of a visit 75 minutes away.
_WANDERS = 0.5**4
# The chances given to what came on three days, and to the range of a habit that wanders. Against
# the highest limit they reach two slots beyond it, and one.
_HABIT_CHANCE, _RANGE_CHANCE = 0.6, 0.3
# Above this chance it is untrue that nobody comes. A few days cannot show a rate of one a week, so
# the limit also falls with the alerts allowed: a night has time for two or three visits.
_HIGHEST_CHANCE, _VISITS_A_NIGHT = 0.2, 2.5
# Added to a chance before it is held against the limit, so that the alerts are spent on the night.
_DAYTIME_MARGIN = 0.12 * _ASSUMED
_LIMITS = np.append(np.geomspace(1, 0.005, 30), 0)
# Each alert asks for a longer quiet before the next, so a day has few.
_MOST_ALERTS_A_DAY = 3


@dataclass(frozen=True, slots=True)
class Week:
    """`chance`, from 0 to 1, and `alerts` are `(kinds, weekdays, slots)`, from Monday 00:00 local
    time. `known` `(slots,)`: that time of day has been watched for long enough."""

    chance: Grid
    alerts: Flags
    known: Flags


@dataclass(frozen=True, slots=True)
class LearnedHour:
    """The `chance` that somebody comes in this hour, from 0 to 1, and whether a visit alerts in
    all of it, in part of it or never."""

    chance: float
    alerts: Literal["all", "part", "never"]


@dataclass(frozen=True, slots=True)
class LearnedWeek:
    """`people` and `vehicles` are 7 days from Monday, each of 24 local hours.

    An hour is None until that time of day has been watched on three days. `progress` goes from 0
    to 1 over the first three days that are watched.
    """

    progress: float
    watched_days: float
    people: list[list[LearnedHour | None]]
    vehicles: list[list[LearnedHour | None]]


@dataclass(frozen=True, slots=True)
class _LocalDays:
    """The history by local day. Each array ends in `(days, slots)`, and all but `watched` begin
    with the kinds. `near`: somebody came at about that time. `short`: if so, only briefly."""

    numbers: NDArray[np.int64]
    latest: int
    watched: Grid
    near: Grid
    short: Flags
    arrived: Flags


def week_of(history: VisitHistory, zone: str | None, false_alerts_per_day: float) -> Week:
    if not history.days:
        chance = np.ones((len(KINDS), 7, DAY_SLOTS))
        return Week(chance, np.zeros(chance.shape, np.bool_), np.zeros(DAY_SLOTS, np.bool_))
    days = _local_days(history, zone)
    known = days.watched.sum(0) >= _KNOWN_DAYS
    per_day = HOURS_SHARE * false_alerts_per_day
    limits = min(_HIGHEST_CHANCE, per_day / _VISITS_A_NIGHT) * _LIMITS
    # A limit just under a past visit lets about one more through in as many days again.
    allowed = max(per_day * days.watched.sum() / DAY_SLOTS - 1, 0)
    chances, alerts = [], []
    # People come first, and vehicles get what they leave.
    for kind in range(len(KINDS)):
        raised = _past_alerts(days, kind, limits)
        place = int(np.argmax(raised <= allowed))
        allowed -= raised[place]
        chance = _chances(days, kind, np.arange(7)[:, None], np.arange(DAY_SLOTS)[None], None)
        chances.append(chance)
        alerts.append(known & (chance + _DAYTIME_MARGIN < limits[place]))
    return Week(np.array(chances), np.array(alerts), known)


def learned_week(state: State | None, zone: str | None, false_alerts_per_day: float) -> LearnedWeek:
    """A saved state, as the camera's page shows it. Raises `UserError` if it is unfit."""
    history = VisitHistory(state)
    week = week_of(history, zone, false_alerts_per_day)
    days = sum(float(day.watched_s.sum()) for day in history.days.values()) / SLOT_S / DAY_SLOTS

    def hour(kind: int, weekday: int, first: int) -> LearnedHour | None:
        slots = slice(first, first + _HOUR_SLOTS)
        if not week.known[slots].any():
            return None
        alerts = week.alerts[kind, weekday, slots]
        chance = round(float(week.chance[kind, weekday, slots].mean()), 2)
        return LearnedHour(chance, "all" if alerts.all() else "part" if alerts.any() else "never")

    people, vehicles = (
        [[hour(kind, day, first) for first in range(0, DAY_SLOTS, _HOUR_SLOTS)] for day in range(7)]
        for kind in range(len(KINDS))
    )
    return LearnedWeek(round(min(days / NEEDED_DAYS, 1), 6), round(days, 6), people, vehicles)


def _chances(
    days: _LocalDays,
    kind: int,
    weekday: NDArray[Any],
    slot: NDArray[Any],
    without: NDArray[Any] | None,
) -> Grid:
    """For each weekday and slot: as it is today, or on the day numbered `without`, left out."""
    weekdays, asked = _weekday(days.numbers), weekday[..., None]
    near, short = days.near[kind].T[slot], days.short[kind].T[slot]
    watched = np.maximum(days.watched.T[slot], near)
    age = (days.latest if without is None else without[..., None]) - days.numbers
    others = (age != 0) | (without is None)
    alike = others & ((weekdays >= 5) == (asked >= 5))

    def mean(chosen: Flags, assumed: Grid | float, assumed_days: float) -> Grid:
        visits = (near * chosen).sum(-1) - (near * short * chosen).max(-1)
        total = (watched * chosen).sum(-1) + assumed_days
        return np.asarray((visits + assumed * assumed_days) / total)

    chance = np.maximum(mean(others, 1.0, 1e-6), _ASSUMED[slot])
    chance = mean(alike, chance, _KIND_DAYS)
    chance = mean(others & (weekdays == asked), chance, _WEEKDAY_DAYS)
    if len(weekdays) < _HABIT_DAYS:
        return chance
    recent = others & (age >= 0) & (age <= _RECENT_DAYS)
    habit = np.sort(near * recent * alike)[..., -_HABIT_DAYS]
    chance = np.maximum(chance, _HABIT_CHANCE * habit)

    # A short visit on most days, never at quite the same time, may come at any of its times.
    came = recent & short & (near >= _WANDERS)
    often = came.sum(-1) >= _HABIT_DAYS
    for chosen in (recent, recent & alike):
        often = often & ((came & chosen).sum(-1) >= (watched * chosen).sum(-1) / 2)
    return np.asarray(np.maximum(chance, _RANGE_CHANCE * often * (near * came).max(-1)))


def _past_alerts(days: _LocalDays, kind: int, limits: Grid) -> Grid:
    """How many there would have been under each limit. The worst day may have had an intruder."""
    day, slot = np.nonzero(days.arrived[kind])
    chances = _chances(days, kind, _weekday(days.numbers[day]), slot, days.numbers[day])
    counts = np.zeros((len(days.numbers), len(limits)))
    np.add.at(counts, day, (chances + _DAYTIME_MARGIN[slot])[:, None] < limits)
    counts = np.minimum(counts, _MOST_ALERTS_A_DAY)
    return np.asarray(counts.sum(0) - counts.max(0))


def _local_days(history: VisitHistory, zone: str | None) -> _LocalDays:
    """What is near in time is found first, in UTC, where no hour is missing or comes twice."""
    order = sorted(history.days)
    watched = np.concatenate([history.days[day].watched_s for day in order]) / SLOT_S
    present = np.hstack([history.days[day].present for day in order])
    places = np.arange(len(watched))
    since = places - np.maximum.accumulate(np.where(present, places, -np.inf), -1)
    until = np.minimum.accumulate(np.where(present, places, np.inf)[:, ::-1], -1)[:, ::-1] - places
    near = 0.5 ** (np.minimum(since, until) - 1).clip(0)
    near = np.maximum(near, 0.5 * (since + until <= _LULL_SLOTS))
    arrived = np.diff(present * 1, prepend=0) > 0
    slots, arrivals = np.apply_along_axis(np.convolve, -1, [present, arrived], _AROUND, "same")
    short = (slots <= _SHORT_VISIT_SLOTS) & (arrivals <= _SHORT_VISIT_ARRIVALS)

    local = {day: _local_slots(day, zone) for day in order}
    number, slot = np.divmod(np.concatenate(list(local.values())), DAY_SLOTS)
    numbers, row = np.unique(number, return_inverse=True)

    def by_day(values: NDArray[Any]) -> NDArray[Any]:
        grid = np.zeros((*values.shape[:-1], len(numbers), DAY_SLOTS), values.dtype)
        grid[..., row, slot] = values
        return grid

    last = next(reversed(history.days))
    latest = local[last][history.days[last].watched_s.nonzero()[0].max(initial=0)] // DAY_SLOTS
    return _LocalDays(numbers, int(latest), *map(by_day, (watched, near, short, arrived)))


def _local_slots(day: int, zone: str | None) -> NDArray[np.int64]:
    """The slots of a UTC day, counted from 1970 by the wall clock."""

    def ahead(slot: int) -> int:
        offset = local_time(slot * SLOT_S, zone).utcoffset()
        return round(offset.total_seconds() / SLOT_S) if offset else 0

    slots = range(day * DAY_SLOTS, (day + 1) * DAY_SLOTS)
    first, last = ahead(slots[0]), ahead(slots[-1])
    offsets = [first] if first == last else [ahead(slot) for slot in slots]
    return np.arange(slots.start, slots.stop, dtype=np.int64) + np.array(offsets, np.int64)


def _weekday(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """1970 began on a Thursday."""
    return (numbers + 3) % 7
