"""How cameras and groups are armed, and arming them by hand.

Whether a camera is armed follows from the time alone: see `models/core/schedule.py`. The workers
work it out for themselves, so nothing here has to run for a schedule to be kept.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from threading import Lock
from typing import Any, Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field

from oddframe.models.core.schedule import ByHand
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.camera import MAX_DELAY_S, Camera
from oddframe.service.store.cameras import ArmingRecord, AuditRow
from oddframe.service.store.database import Database
from oddframe.service.store.intrusions import recent_intrusions
from oddframe.service.store.stored_alert import StoredAlert

Action = Literal["arm", "disarm", "schedule"]
# From the least pressing. A group has the most pressing state of its cameras.
ArmingState = Literal["disarmed", "armed", "partly_armed", "exit_delay", "entry_delay", "triggered"]
Sees = Callable[[str], bool]

# An intruder is soon out of view, and a siren has to go on for longer than that.
TRIGGERED_S = 120.0
# No token can have this name.
SCHEDULE = "(schedule)"

log = logging.getLogger(__name__)


class ArmingStatus(BaseModel):
    """How one camera, or several together, are armed."""

    state: ArmingState = Field(
        description="`exit_delay`: armed by hand, with effect from `until`. `entry_delay`: an "
        "alert is held back until `until`. `triggered`: an `hours` alert, or one of a "
        "`when: armed` rule, is open or closed under two minutes ago; disarming, acknowledging or "
        "a false-alarm verdict ends that. Several cameras have the latest of these three that any "
        "has, and are otherwise `partly_armed` if they differ."
    )
    by: str | None = Field(description="Who set it by hand. Null while the schedule decides.")
    since: datetime | None = Field(description="When it was set by hand.")
    until: datetime | None = Field(
        description="The end of an exit or entry delay, or else when the schedule next arms or "
        "disarms it. Null if it stays so until somebody changes it."
    )


class CameraArming(ArmingStatus):
    """One camera's arming."""

    id: str
    group: str | None
    scheduled: bool = Field(description="It has a schedule that arms and disarms it.")
    uses_arming: bool = Field(description="It has usual hours, or a rule with `when: armed`.")


class GroupArming(ArmingStatus):
    """One group's arming."""

    name: str
    cameras: list[str]


class ArmingView(BaseModel):
    """The arming of the cameras that the caller sees. One whose settings cannot run is left out."""

    now: datetime = Field(description="The server's time.")
    site: ArmingStatus
    groups: list[GroupArming]
    cameras: list[CameraArming]


class ArmingControl(Collector):
    """Arms and disarms by hand, audits every change, and knows which alerts trigger a camera.

    The `listeners` are called after each change, and must not wait.
    """

    def __init__(
        self,
        cameras: CameraRegistry,
        database: Database,
        registry: CollectorRegistry,
        unix: Callable[[], float],
    ) -> None:
        self.listeners: list[Callable[[], None]] = []
        self.ignored = Counter(
            "oddframe_arming_commands_ignored",
            "Commands over MQTT that were not obeyed",
            ["cause"],
            registry=registry,
        )
        self._cameras = cameras
        self._database = database
        self._unix = unix
        self._lock = Lock()
        self._alerts: dict[str, list[StoredAlert]] = {}
        self.read_alerts()
        registry.register(self)

    def chosen(self, sees: Sees, group: str | None = None) -> list[str]:
        return [each.id for each, _ in self._each(sees) if group in (None, each.group)]

    def command(
        self, who: str, action: Action, ids: Iterable[str], delay_s: float | None = None
    ) -> None:
        """`delay_s` replaces the cameras' own exit delays."""
        with self._lock:
            now_s, records = self._unix(), {}
            for camera, record in self._each(set(ids).__contains__):
                hand = None if action == "schedule" else ByHand(False, now_s)
                if action == "arm":
                    asked_s = camera.exit_delay_s if delay_s is None else delay_s
                    # Arming twice must not open a gap, nor lengthen one.
                    hand = ByHand(True, now_s, min(asked_s, _exit_left_s(camera, now_s)))
                record = record.but(by_hand=hand, lapsed_at_s=None, who=who, set_at_s=now_s)
                armed = record.arming(camera).armed_at(now_s)
                records[camera.id] = record.noting(armed or action == "arm", now_s)
            self._save(records, [(who, f"arming.{action}", id, id) for id in records])

    def follow_schedules(self) -> None:
        """Audits what the schedules have changed, and retires what was set by hand before that."""
        with self._lock:
            now_s, records, audited = self._unix(), {}, []
            for camera, before in self._each(lambda id: True):
                hand = camera.arming.by_hand_at(now_s)
                armed = hand.armed if hand else camera.arming.armed_at(now_s)
                # Or an edit of the schedule, or a clock set back, could bring it into force again.
                if camera.by_hand and not hand:
                    records[camera.id] = before.but(lapsed_at_s=now_s).noting(armed, now_s)
                elif armed != before.was_armed:
                    records[camera.id] = before.noting(armed, now_s)
                if before.was_armed not in (None, armed):
                    action = "arming.arm" if armed else "arming.disarm"
                    audited.append((SCHEDULE, action, camera.id, camera.id))
            self._save(records, audited)

    def read_alerts(self) -> None:
        now_s, by_camera = self._unix(), defaultdict(list)
        known = [alert.number for alerts in self._alerts.values() for alert in alerts]
        since_s = now_s - MAX_DELAY_S - TRIGGERED_S
        for alert in recent_intrusions(self._database, since_s, known):
            if now_s < _quiet_at_s(alert):
                by_camera[alert.camera].append(alert)
        self._alerts = dict(by_camera)

    def view(self, sees: Sees) -> ArmingView:
        now_s, by_group = self._unix(), defaultdict(list)
        cameras = [self._status(camera, record, now_s) for camera, record in self._each(sees)]
        for each in cameras:
            if each.group:
                by_group[each.group].append(each)
        groups = [
            GroupArming(name=name, cameras=[each.id for each in members], **_together(members))
            for name, members in sorted(by_group.items())
        ]
        now, site = datetime.fromtimestamp(now_s, UTC), ArmingStatus(**_together(cameras))
        return ArmingView(now=now, site=site, groups=groups, cameras=cameras)

    def collect(self) -> Iterator[Metric]:
        armed = GaugeMetricFamily("oddframe_camera_armed", "1 while armed", labels=["camera"])
        triggered = GaugeMetricFamily(
            "oddframe_camera_triggered", "1 while its alarm is triggered", labels=["camera"]
        )
        for each in self.view(lambda id: True).cameras:
            armed.add_metric([each.id], each.state not in ("disarmed", "exit_delay"))
            triggered.add_metric([each.id], each.state == "triggered")
        yield from (armed, triggered)

    def _each(self, sees: Sees) -> Iterator[tuple[Camera, ArmingRecord]]:
        for entry in map(self._cameras.find, filter(sees, self._cameras.live_ids())):
            if entry and entry.camera:
                yield entry.camera, entry.record.arming

    def _save(self, records: dict[str, ArmingRecord], audited: Sequence[AuditRow]) -> None:
        if not records:
            return
        self._cameras.set_arming(records, audited)
        for who, action, camera, _ in audited:
            log.info("%s: %s by %s", camera, action, who)
        for listener in self.listeners:
            listener()

    def _status(self, camera: Camera, record: ArmingRecord, now_s: float) -> CameraArming:
        arming = camera.arming
        hand, armed, schedule = arming.by_hand_at(now_s), arming.armed_at(now_s), arming.schedule
        state: ArmingState = "armed" if armed else "disarmed"
        until_s = change_s = schedule.next_change(now_s) if schedule else None
        if schedule and change_s and schedule.covers(change_s) == armed:
            until_s = schedule.next_change(change_s)
        due_s = [
            _due_s(alert)
            for alert in self._alerts.get(camera.id, ())
            if _triggers(camera, alert) and now_s < _quiet_at_s(alert)
            if not record.disarmed_between(camera, alert.start.timestamp(), now_s)
        ]
        if hand and hand.armed and not armed:
            state, until_s = "exit_delay", min(hand.at_s + hand.delay_s, change_s or math.inf)
        elif due_s and min(due_s) > now_s:
            state, until_s = "entry_delay", min(due_s)
        elif due_s:
            state = "triggered"
        rules = camera.rules.values()
        return CameraArming(
            id=camera.id,
            group=camera.group,
            scheduled=change_s is not None,
            uses_arming=camera.usual_hours or any(rule.when == "armed" for rule in rules),
            state=state,
            by=record.who if hand else None,
            since=datetime.fromtimestamp(hand.at_s, UTC) if hand else None,
            until=datetime.fromtimestamp(until_s, UTC) if until_s else None,
        )


def _exit_left_s(camera: Camera, now_s: float) -> float:
    if camera.arming.armed_at(now_s):
        return 0.0
    hand = camera.arming.by_hand_at(now_s)
    return hand.at_s + hand.delay_s - now_s if hand and hand.armed else math.inf


def _triggers(camera: Camera, alert: StoredAlert) -> bool:
    """A rule that holds at all hours, such as one for a blocked door, is no burglar alarm."""
    rule = camera.rules.get(alert.subject)
    guards = alert.kind != "rule" or (rule is not None and rule.when == "armed")
    return guards and not (alert.acknowledged or alert.called_off or alert.review == "false_alarm")


def _due_s(alert: StoredAlert) -> float:
    return alert.entry_until.timestamp() if alert.entry_until else -math.inf


def _quiet_at_s(alert: StoredAlert) -> float:
    return max(alert.end.timestamp(), _due_s(alert)) + TRIGGERED_S if alert.end else math.inf


def _together(cameras: Sequence[CameraArming]) -> dict[str, Any]:
    """`by` and `since` are those of the latest change by hand."""
    states = {each.state for each in cameras}
    if states == {"armed", "disarmed"}:
        states.add("partly_armed")
    state = max(states, key=get_args(ArmingState).index, default="disarmed")
    deciding = [each for each in cameras if state in (each.state, "partly_armed")]
    ends = [each.until for each in deciding if each.until]
    since, by = max(((e.since, e.by) for e in deciding if e.since), default=(None, None))
    until = (max if state == "exit_delay" else min)(ends, default=None)
    return {"state": state, "by": by, "since": since, "until": until}
