"""One `offline` alert for each spell in which a camera is blind, or often unwatched."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from oddframe.service.alerts.coverage import WINDOW_S
from oddframe.service.alerts.health import CameraCondition, WatchdogTiming, unwatched
from oddframe.service.bus.messages import Alert, AlertEvent
from oddframe.service.runtime.clock import STEP_S
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.window import Window

PARTLY = "camera partly unwatched"
# An alert opens as the share falls, so it is told again each time that has fallen this much more.
_WORSE_BY = 0.15
# A camera that was partly unwatched, and has been offline for this long, is not merely flapping.
_DEAD_AFTER_S = 30.0


@dataclass(slots=True)
class _Outage:
    """One camera's outage. `began_at` is monotonic, and unknown if it began before a restart."""

    began_at: float | None
    told_share: float = 0.0
    blind_s: float = 0.0
    steady_s: float = 0.0
    down_s: float = 0.0
    alert: Alert | None = None
    close_after_s: float = 0.0


def closing(alert: Alert, end: datetime, note: str = "") -> AlertEvent:
    changes = {
        "state": "closed",
        "revision": alert.revision + 1,
        "end": max(end, alert.start),
        "reason": "; ".join(filter(None, (alert.reason, note))),
    }
    return AlertEvent(type="closed", alert=alert.model_copy(update=changes))


class OfflineAlerts:
    """Opens and closes offline alerts, so that a flapping camera is neither missed nor a storm.

    Its short outages add up until they are worth an alert, and each recent alert lengthens the
    steady time needed to close the next. Both the open alerts and their history are the record's,
    so a restart changes nothing. Gaps too short to make it offline show in its scored share, and
    an alert for that stays open until the share has recovered.
    """

    def __init__(
        self,
        store: AlertStore,
        record: Callable[[Sequence[AlertEvent]], None],
        timing: WatchdogTiming,
    ) -> None:
        self._store = store
        self._record = record
        self._timing = timing
        self._closed_at: dict[str, float] = {}
        self._spells = {
            alert.camera: _Outage(None, alert=alert, close_after_s=self._patience_s(alert))
            for alert in store.open()
            if alert.kind == "offline"
        }

    def cameras(self) -> list[str]:
        """Those with an open alert."""
        return [camera for camera, spell in self._spells.items() if spell.alert]

    def check(self, conditions: Mapping[str, CameraCondition], elapsed_s: float) -> None:
        """If the record fails, nothing is noted as done, and the next check tries again."""
        ticks = self._timing.monotonic()
        self._closed_at = {id: at for id, at in self._closed_at.items() if ticks - at < WINDOW_S}
        for camera, condition in conditions.items():
            if camera in self._spells:
                continue
            if condition.status == "offline":
                self._spells[camera] = _Outage(ticks)
            elif condition.coverage and self._is_patchy(camera, condition):
                self._spells[camera] = _Outage(ticks - condition.coverage.unscored_s)

        events = []
        for camera, spell in list(self._spells.items()):
            if camera in conditions:
                events += self._follow(camera, spell, conditions[camera], elapsed_s)
            elif spell.alert:
                events.append(self._closing(spell, spell.alert, 0.0, "the camera was removed"))
            else:
                del self._spells[camera]

        patience_s = {e.alert.id: self._patience_s(e.alert) for e in events if e.type == "opened"}
        self._record(events)
        for alert in (event.alert for event in events):
            if alert.state == "open":
                spell = self._spells[alert.camera]
                spell.alert, spell.steady_s = alert, 0.0
                spell.told_share = conditions[alert.camera].scored_share or 0.0
                spell.close_after_s = patience_s.get(alert.id, spell.close_after_s)
            else:
                del self._spells[alert.camera]
                self._closed_at[alert.camera] = ticks

    def _follow(
        self, camera: str, spell: _Outage, condition: CameraCondition, elapsed_s: float
    ) -> list[AlertEvent]:
        alert, status, coverage = spell.alert, condition.status, condition.coverage
        spell.steady_s = spell.steady_s + elapsed_s if status == "online" else 0.0
        spell.blind_s += elapsed_s if status == "offline" else 0.0
        spell.down_s = spell.down_s + elapsed_s if status == "offline" else 0.0
        if alert and alert.label == PARTLY and spell.down_s >= _DEAD_AFTER_S:
            # People are told only of openings, and the next check makes one.
            return [self._closing(spell, alert, spell.down_s, "then it went offline")]
        if alert is None:
            start = self._start(spell) or self._ago(0.0)
            if status == "offline" and spell.blind_s >= self._timing.blind_before_alert_s:
                # Viewers read alerts too, so the reason names no address.
                return [_opening(camera, start, "camera offline", condition.plain_detail)]
            if self._is_patchy(camera, condition):
                return [_opening(camera, start, PARTLY, _why_patchy(condition))]
            if spell.steady_s >= self._timing.blind_forgotten_s:
                del self._spells[camera]
            return []
        if alert.label == PARTLY and not (coverage and coverage.recovered):
            spell.steady_s = 0.0
            if coverage and coverage.share <= spell.told_share - _WORSE_BY:
                changes = {"revision": alert.revision + 1, "reason": _why_patchy(condition)}
                return [AlertEvent(type="updated", alert=alert.model_copy(update=changes))]
        elif coverage and coverage.poor:
            spell.steady_s = min(spell.steady_s, coverage.gap_age_s)
        if spell.steady_s >= spell.close_after_s:
            return [self._closing(spell, alert, spell.steady_s)]
        return []

    def _is_patchy(self, camera: str, condition: CameraCondition) -> bool:
        """An outage whose alert has closed still weighs on the share, so it takes a later gap."""
        coverage = condition.coverage
        if coverage is None or not coverage.poor or condition.status == "offline":
            return False
        closed_s = self._timing.monotonic() - self._closed_at.get(camera, -math.inf)
        return coverage.share == 0 or coverage.gap_age_s < min(closed_s, WINDOW_S)

    def _closing(self, spell: _Outage, alert: Alert, ago_s: float, note: str = "") -> AlertEvent:
        """If the clock has stepped meanwhile, the start moves with it, so the length is true."""
        if (start := self._start(spell)) and abs((start - alert.start).total_seconds()) > STEP_S:
            alert = alert.model_copy(update={"start": start})
        return closing(alert, self._ago(ago_s), note)

    def _start(self, spell: _Outage) -> datetime | None:
        began_at = spell.began_at
        return None if began_at is None else self._ago(self._timing.monotonic() - began_at)

    def _ago(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(self._timing.unix() - seconds, UTC)

    def _patience_s(self, alert: Alert) -> float:
        steps = self._timing.steady_before_close_s
        since = alert.start - timedelta(seconds=self._timing.flap_memory_s)
        earlier, _ = self._store.page(
            Window(len(steps), until=alert.start), alert.camera, "offline"
        )
        recent = sum((each.end or each.start) >= since for each in earlier)
        return steps[min(recent, len(steps) - 1)]


def _why_patchy(condition: CameraCondition) -> str:
    assert condition.coverage
    overloaded = condition.inference and condition.inference.overloaded
    remedy = "the server is overloaded" if overloaded else "check its network and the server's load"
    cause = condition.plain_detail if condition.status == "offline" else remedy
    return f"{unwatched(condition.coverage)}; {cause}"


def _opening(camera: str, start: datetime, label: str, reason: str) -> AlertEvent:
    alert = Alert(
        id=uuid4().hex,
        camera=camera,
        kind="offline",
        state="open",
        revision=0,
        start=start,
        label=label,
        reason=reason,
    )
    return AlertEvent(type="opened", alert=alert)
