"""Acts on what is missing from the workers' reports: offline cameras, and orphaned alerts."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from oddframe.service.alerts.health import WINDOW_S, CameraCondition, HealthTracker, unwatched
from oddframe.service.alerts.recorder import AlertRecorder
from oddframe.service.bus.base import Bus
from oddframe.service.bus.messages import Alert, AlertEvent, CameraStatus, InferenceReport
from oddframe.service.runtime.clock import STEP_S
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.window import Window

_ORPHANED = "closed because its inference worker stopped, so the true end is unknown"
_REMOVED, _THEN_OFFLINE = "the camera was removed", "then it went offline"
# A machine that slept, or a process that was paused, saw nothing in that time.
_MAX_STEP_S = 2.0
PARTLY = "camera partly unwatched"
# The subject of the offline alert of a camera that is scored, but whose rules cannot run.
RULES = "rules"
_LABELS = {"": "camera offline", RULES: "rules not running"}
# An alert opens as the share falls, so it is told again each time that has fallen this much more.
_WORSE_BY = 0.15
# A camera that was partly unwatched, and has been offline for this long, is not merely flapping.
_DEAD_AFTER_S = 30.0


class Watchdog:
    """Raises offline alerts, and closes the alerts that a dead worker left open.

    `listen` and `check` run in separate threads, so a bus that hangs delays no alert.
    """

    def __init__(
        self,
        bus: Bus,
        camera_ids: Callable[[], Collection[str]],
        health: HealthTracker,
        store: AlertStore,
        recorder: AlertRecorder,
    ) -> None:
        self._bus = bus
        self._camera_ids = camera_ids
        self._health = health
        self._store = store
        self._recorder = recorder
        self._timing = health.timing
        self._offline = OfflineAlerts(store, recorder, health)
        self._rules = OfflineAlerts(store, recorder, health, RULES)
        self._moved: set[str] = set()
        # By alert: since when no worker has listed it, and the doubt, which closes it at 1.
        self._unclaimed: dict[str, tuple[datetime, float]] = {}
        self._listened_at = self._checked_at = self._timing.monotonic()

    def listen(self) -> None:
        try:
            reports = self._bus.streams.reports()
        except Exception:
            # Behind a broken bus an alert's worker may be well, and holding the real ending.
            self._unclaimed.clear()
            raise
        now = self._timing.monotonic()
        elapsed_s, self._listened_at = min(now - self._listened_at, _MAX_STEP_S), now
        self._health.hear_reports(reports)
        self.close_orphans([r for r in reports if isinstance(r, InferenceReport)], elapsed_s)

    def check(self) -> None:
        now = self._timing.monotonic()
        elapsed_s, self._checked_at = min(now - self._checked_at, _MAX_STEP_S), now
        # Left out of one check, as a removed camera is, even if another has its id already.
        moved = self._moved.copy()
        cameras = [id for id in self._camera_ids() if id not in moved]
        conditions = self._health.settle(cameras)
        self._offline.check({id: _of_video(each) for id, each in conditions.items()}, elapsed_s)
        self._rules.check({id: _of_rules(each) for id, each in conditions.items()}, elapsed_s)
        self._moved -= moved

    def forget(self, camera: str) -> None:
        """The id has lost its history, so any outage under it is a removed camera's."""
        self._moved.add(camera)

    def close_orphans(self, reports: Sequence[InferenceReport], elapsed_s: float) -> None:
        """A live worker lists each of its alerts in every report, until the closing is stored."""
        timing, continuity = self._timing, self._recorder.continuity
        now = datetime.fromtimestamp(timing.unix(), UTC)
        claimed = {alert_id for report in reports for alert_id in report.open_alerts}
        reported = {report.camera for report in reports}
        unclaimed, events = {}, []
        with continuity.lock:
            for alert in self._store.open():
                own = alert.traits.raised_by == "api"
                if own or alert.id in claimed or continuity.is_continued(alert.id, claimed):
                    continue
                since, doubt = self._unclaimed.get(alert.id, (now, 0.0))
                # Silence is weaker evidence than a report that leaves the alert out.
                limit_s = timing.unclaimed_s if alert.camera in reported else timing.unreported_s
                doubt += elapsed_s / limit_s
                unclaimed[alert.id] = (since, doubt)
                if doubt >= 1:
                    moved = alert.model_copy(update={"start": continuity.start_for(alert, since)})
                    events.append(_closed_event(moved, since, _ORPHANED))
            self._unclaimed = unclaimed
            self._recorder.record(events)


def is_back(alert: Alert) -> bool:
    """Whether it is an offline alert that closed because the camera is well again."""
    closed = (alert.kind, alert.state) == ("offline", "closed")
    return closed and not alert.reason.endswith((_REMOVED, _THEN_OFFLINE))


def _of_video(condition: CameraCondition) -> CameraCondition:
    return replace(condition, status="online") if condition.status == "degraded" else condition


def _of_rules(condition: CameraCondition) -> CameraCondition:
    """As if its rules were a camera. Without video nothing is known of them."""
    status: CameraStatus = "offline" if condition.status == "degraded" else "connecting"
    if condition.scored and condition.inference and not condition.inference.rules_problem:
        status = "online"
    return replace(condition, status=status, coverage=None)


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


def _closed_event(alert: Alert, end: datetime, note: str = "") -> AlertEvent:
    changes = {
        "state": "closed",
        "revision": alert.revision + 1,
        "end": max(end, alert.start),
        "reason": "; ".join(filter(None, (alert.reason, note))),
    }
    return AlertEvent(type="closed", alert=alert.model_copy(update=changes))


class OfflineAlerts:
    """Keeps one `offline` alert of `subject` each time that a camera is blind, or often unwatched.

    A flapping camera must be neither missed nor a storm: its short outages add up, and each recent
    alert lengthens the steady time needed to close the next. The open alerts and their history are
    the record's, so a restart changes nothing. Gaps too short to make it offline show in its scored
    share, and an alert for that stays open until the share has recovered.
    """

    def __init__(
        self, store: AlertStore, recorder: AlertRecorder, health: HealthTracker, subject: str = ""
    ) -> None:
        self._subject = subject
        self._store = store
        self._recorder = recorder
        self._timing = health.timing
        self._closed_at: dict[str, float] = {}
        self._outages = {
            alert.camera: _Outage(None, alert=alert, close_after_s=self._close_after_s(alert))
            for alert in store.open()
            if (alert.kind, alert.subject) == ("offline", subject)
        }
        for camera in () if subject else self._outages:
            health.restart(camera, "offline")

    def check(self, conditions: Mapping[str, CameraCondition], elapsed_s: float) -> None:
        """If the record fails, nothing is noted as done, and the next check tries again."""
        ticks = self._timing.monotonic()
        self._closed_at = {id: at for id, at in self._closed_at.items() if ticks - at < WINDOW_S}
        for camera, condition in conditions.items():
            if camera in self._outages:
                continue
            if condition.status == "offline":
                self._outages[camera] = _Outage(ticks)
            elif condition.coverage and self._is_patchy(camera, condition):
                self._outages[camera] = _Outage(ticks - condition.coverage.unscored_s)

        events = []
        for camera, outage in list(self._outages.items()):
            if camera in conditions:
                events += self._follow(camera, outage, conditions[camera], elapsed_s)
            elif outage.alert:
                events.append(self._closing(outage, outage.alert, 0.0, _REMOVED))
            else:
                del self._outages[camera]

        close_after_s = {
            e.alert.id: self._close_after_s(e.alert) for e in events if e.type == "opened"
        }
        self._recorder.record(events)
        for alert in (event.alert for event in events):
            if alert.state == "open":
                outage = self._outages[alert.camera]
                outage.alert, outage.steady_s = alert, 0.0
                outage.told_share = conditions[alert.camera].scored_share or 0.0
                outage.close_after_s = close_after_s.get(alert.id, outage.close_after_s)
            else:
                del self._outages[alert.camera]
                self._closed_at[alert.camera] = ticks

    def _follow(
        self, camera: str, outage: _Outage, condition: CameraCondition, elapsed_s: float
    ) -> list[AlertEvent]:
        alert, status, coverage = outage.alert, condition.status, condition.coverage
        outage.steady_s = outage.steady_s + elapsed_s if status == "online" else 0.0
        outage.blind_s += elapsed_s if status == "offline" else 0.0
        outage.down_s = outage.down_s + elapsed_s if status == "offline" else 0.0
        if alert and alert.label == PARTLY and outage.down_s >= _DEAD_AFTER_S:
            # People are told only of openings, and the next check makes one.
            return [self._closing(outage, alert, outage.down_s, _THEN_OFFLINE)]
        if alert is None:
            start = self._start(outage) or self._ago(0.0)
            if status == "offline" and outage.blind_s >= self._timing.blind_before_alert_s:
                # Viewers read alerts too, so the reason names no address.
                label, reason = _LABELS[self._subject], condition.plain_detail
                return [_opened_event(camera, start, label, reason, self._subject)]
            if self._is_patchy(camera, condition):
                return [_opened_event(camera, start, PARTLY, _why_patchy(condition))]
            if outage.steady_s >= self._timing.blind_forgotten_s:
                del self._outages[camera]
            return []
        if alert.label == PARTLY and not (coverage and coverage.recovered):
            outage.steady_s = 0.0
            if coverage and coverage.share <= outage.told_share - _WORSE_BY:
                changes = {"revision": alert.revision + 1, "reason": _why_patchy(condition)}
                return [AlertEvent(type="updated", alert=alert.model_copy(update=changes))]
        elif coverage and coverage.poor:
            outage.steady_s = min(outage.steady_s, coverage.gap_age_s)
        if outage.steady_s >= outage.close_after_s:
            return [self._closing(outage, alert, outage.steady_s)]
        return []

    def _is_patchy(self, camera: str, condition: CameraCondition) -> bool:
        """An outage whose alert has closed still weighs on the share, so it takes a later gap."""
        coverage = condition.coverage
        if coverage is None or not coverage.poor or condition.status == "offline":
            return False
        closed_s = self._timing.monotonic() - self._closed_at.get(camera, -math.inf)
        return coverage.share == 0 or coverage.gap_age_s < min(closed_s, WINDOW_S)

    def _closing(self, outage: _Outage, alert: Alert, ago_s: float, note: str = "") -> AlertEvent:
        """If the clock has stepped meanwhile, the start moves with it, so the length is true."""
        if (start := self._start(outage)) and abs((start - alert.start).total_seconds()) > STEP_S:
            alert = alert.model_copy(update={"start": start})
        return _closed_event(alert, self._ago(ago_s), note)

    def _start(self, outage: _Outage) -> datetime | None:
        began_at = outage.began_at
        return None if began_at is None else self._ago(self._timing.monotonic() - began_at)

    def _ago(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(self._timing.unix() - seconds, UTC)

    def _close_after_s(self, alert: Alert) -> float:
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


def _opened_event(
    camera: str, start: datetime, label: str, reason: str, subject: str = ""
) -> AlertEvent:
    alert = Alert(
        id=uuid4().hex,
        camera=camera,
        kind="offline",
        state="open",
        revision=0,
        start=start,
        label=label,
        reason=reason,
        subject=subject,
    )
    return AlertEvent(type="opened", alert=alert)
