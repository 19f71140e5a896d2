"""Follows the visits of people and vehicles, learns their hours, and finds one at an unusual hour.

A visit is judged once, by the time at which it begins: who stays late is no intruder. It lasts
until its kind has been away for a while, so one who walks in and out of view is one alert.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from oddframe.models.alerting.hours_history import KINDS, SLOT_S, VisitHistory
from oddframe.models.alerting.hours_week import Week, week_of
from oddframe.models.alerting.incidents import OngoingFinding
from oddframe.models.core.schedule import local_time
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.core.types import State
from oddframe.models.perception.things import Thing
from oddframe.models.video.clip import CLIP_S, Span

# Of `KINDS`: how long one counts after it last moved. People sit down, and vehicles park.
_COUNTS_FOR_S = (600.0, 10.0)
_CLOSES_AFTER_S = 60.0
# A visit ends after this long with nobody, by the number of recent alerts. Alert upon alert means
# that the place is in use, as on the first day after a closure.
_ENDS_AFTER_S, _RECENT_S = (900.0, 1800.0, 2 * 3600.0, 4 * 3600.0), 12 * 3600.0
# The hours just past are not judged again until tomorrow, so an older week does no harm.
_REVISE_EVERY_S = 4 * 3600.0
_NOBODY = ("nobody comes", "none comes")


@dataclass(slots=True)
class _Visit:
    """The latest of one kind. `told`: it has raised an alert."""

    seen_s: float = -math.inf
    told: bool = False


@dataclass(frozen=True, slots=True)
class _Alert:
    """`kind` is a place in `KINDS`."""

    kind: int
    reason: str
    since_s: float


class UsualHours:
    """One camera's usual hours. Time for which `follow` is not called does not count as quiet."""

    def __init__(self, state: State | None) -> None:
        self._history = VisitHistory(state)
        self._visits = [_Visit() for _ in KINDS]
        self._alert: _Alert | None = None
        self._alerts_s: list[float] = []
        self._end_s = -math.inf
        self._armed = True
        self._week: tuple[object, Week] | None = None

    def state(self) -> State:
        return self._history.state()

    def follow(
        self,
        things: Sequence[Thing],
        span: Span,
        settings: PipelineSettings,
        *,
        armed: bool,
        ruled: Collection[str] = (),
    ) -> list[OngoingFinding]:
        """Take one clip's things. While it is not `armed` it learns, and finds nothing.

        A visit of a kind in `ruled` has a rule's alert already, and gets no second.
        """
        if settings.epoch_s is None:
            return []
        if span.start_s < self._end_s - CLIP_S:
            self.shift(span.start_s - self._end_s)
        if self._alert and not self._holds(self._alert, span.start_s):
            self._alert = None
        self._end_s, unix_s = span.end_s, settings.epoch_s + span.end_s
        if armed != self._armed:
            # Whoever is there on arming begins a visit, however lately the staff have left.
            self._visits = [_Visit() for _ in KINDS]
            self._armed, self._alert, self._alerts_s = armed, None, []
        present = [kind for kind in range(len(KINDS)) if _visitors(things, kind, span)]
        for kind in present if armed else ():
            if self._has_ended(self._visits[kind], span.end_s):
                self._visits[kind] = _Visit(told=KINDS[kind] in ruled)
                if KINDS[kind] not in ruled and self._is_unusual(kind, unix_s, settings):
                    self._raise(kind, span, f"{local_time(unix_s, settings.timezone):%H:%M}")
            self._visits[kind].seen_s = span.end_s
        if not settings.frozen:
            self._history.add(settings.epoch_s + span.start_s, span.end_s - span.start_s, present)
        if not (alert := self._alert):
            return []
        objects = tuple(thing.named for thing in _visitors(things, alert.kind, span))
        return [
            OngoingFinding(
                KINDS[alert.kind],
                alert.reason,
                alert.since_s,
                boxes=tuple(each.box for each in objects),
                objects=objects,
                entry_delay_s=settings.entry_delay_s,
            )
        ]

    def shift(self, by_s: float) -> None:
        """The clock has stepped. Visits go on, in the new time."""
        self._end_s += by_s
        self._alerts_s = [alert_s + by_s for alert_s in self._alerts_s]
        for visit in self._visits:
            visit.seen_s += by_s
        if self._alert:
            self._alert = replace(self._alert, since_s=self._alert.since_s + by_s)

    def _holds(self, alert: _Alert, now_s: float) -> bool:
        """A clip that was not watched has closed it, and to go on would open a second."""
        unbroken = now_s - self._end_s < CLIP_S / 2
        return unbroken and now_s - self._visits[alert.kind].seen_s < _CLOSES_AFTER_S

    def _has_ended(self, visit: _Visit, now_s: float) -> bool:
        recent = sum(now_s - alert_s < _RECENT_S for alert_s in self._alerts_s)
        return now_s - visit.seen_s > _ENDS_AFTER_S[recent]

    def _raise(self, kind: int, span: Span, at: str) -> None:
        """A driver takes over the alert of the car, and the car in which they leave gets none."""
        people = self._visits[0]
        if kind and people.told and not self._has_ended(people, span.end_s):
            return
        self._visits[kind].told = True
        if not self._alert:
            self._alerts_s = [span.end_s, *self._alerts_s][: len(_ENDS_AFTER_S) - 1]
        reason = f"a {KINDS[kind]} at {at}, when {_NOBODY[kind]} here"
        self._alert = _Alert(kind, reason, self._alert.since_s if self._alert else span.start_s)

    def _is_unusual(self, kind: int, unix_s: float, settings: PipelineSettings) -> bool:
        zone, per_day = settings.timezone, settings.false_alerts_per_day
        key = (zone, per_day, unix_s // _REVISE_EVERY_S)
        if self._week is None or self._week[0] != key:
            self._week = key, week_of(self._history, zone, per_day)
        local = local_time(unix_s, zone)
        slot = (local.hour * 60 + local.minute) * 60 // SLOT_S
        return bool(self._week[1].alerts[kind, local.weekday(), slot])


def _visitors(things: Sequence[Thing], kind: int, span: Span) -> list[Thing]:
    # A car that was parked before a restart may have moved at a time that is yet to come.
    first_s, last_s = span.start_s - _COUNTS_FOR_S[kind], span.end_s + CLIP_S
    return [t for t in things if t.seen.kind == KINDS[kind] and first_s <= _active_s(t) <= last_s]


def _active_s(thing: Thing) -> float:
    """Who walks toward the camera hardly travels. A parked car stirs whenever somebody passes."""
    stirred_s = thing.stirred_s if thing.alive and not thing.fixed else -math.inf
    return max(stirred_s, thing.moved_s if thing.moved else -math.inf)
