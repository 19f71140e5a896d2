"""The fourth step of a frame's way: an alert event goes from the bus into the database.

Events come from `inference/role.py`. `take` reads them, `_checked` validates each and masks its
snapshot, `Continuity` joins it to an alert that another worker left open, and `record` stores it.
The next step is `notify/delivery.py`, which `record` wakes and which reads the stored alert log.
"""

import logging
import math
import time
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta
from threading import RLock

from prometheus_client import CollectorRegistry, Counter

from oddframe.models.alerting.incidents import HOLD_SHARE, QUIET_S
from oddframe.models.core.types import Polygon
from oddframe.service.alerts.health import HealthTracker
from oddframe.service.alerts.masking import masked_snapshot
from oddframe.service.bus.base import Bus
from oddframe.service.bus.messages import Alert, AlertEvent
from oddframe.service.runtime.loop import Loop
from oddframe.service.runtime.steps import stepped_s
from oddframe.service.store.alerts import AlertMessage, AlertStore, Continuation
from oddframe.service.store.database import StoreError
from oddframe.service.store.window import from_us, to_us

# A take returns as soon as there is something, so this bounds only how long stopping takes.
_TAKE_S = 0.25
_REPEAT_S = 2.0
# Whatever could not be stored is tried again well within this time.
_FAILING_S = 10.0
# The lull that one owner would have bridged. After a longer one the next owner's alert is another.
_SAME_INCIDENT = timedelta(seconds=QUIET_S)
# A report that lists a new alert may follow its opening by this much.
_UNREPORTED_S = 15.0

log = logging.getLogger(__name__)


class AlertRecorder:
    """Records every alert event, from the workers and from the API's own watchdog.

    The `listeners` (notifications, videos, the wall, WebSockets) are called as soon as an event is
    on the disk, whatever the bus then does. They must not wait, and read it from the alert log.
    `current_id` gives the id of the camera that had an id and a key.
    """

    def __init__(
        self,
        bus: Bus,
        store: AlertStore,
        health: HealthTracker,
        registry: CollectorRegistry,
        masks: Callable[[str], Sequence[Polygon]] = lambda camera: (),
        current_id: Callable[[str, str], str] = lambda camera, key: camera,
    ) -> None:
        self.continuity = Continuity(store)
        self.recording = Loop("record alerts", lambda: self.take(_TAKE_S))
        self.checking = Loop("store alerts", self.check, _REPEAT_S, vital=True)
        self.announcing = Loop("publish alerts", self.announce, _REPEAT_S)
        self.listeners: list[Callable[[], None]] = [self.announcing.wake]
        self._bus = bus
        self._store = store
        self._health = health
        self._masks = masks
        self._current_id = current_id
        self._failure: tuple[float, str] | None = None
        self._announced_seq = store.last_seq()
        self._invalid = Counter(
            "oddframe_alert_events_invalid",
            "Alert events dropped because they could not be stored as they were",
            registry=registry,
        )

    def take(self, timeout_s: float) -> None:
        """Events are acknowledged only once recorded: after any failure they come again."""
        if not (events := self._bus.streams.take_events(timeout_s)):
            return
        plain: list[AlertEvent] = []
        for event in filter(None, map(self._checked, events)):
            if not (event.continues or event.late):
                plain.append(event)
                continue
            # Whether an event joins another alert depends on all that came before it.
            self.record(plain)
            plain = []
            with self.continuity.lock:
                if joined := self.continuity.joined(event):
                    self.record([joined])
        self.record(plain)
        self._bus.streams.commit_events(events)

    def _checked(self, event: AlertEvent) -> AlertEvent | None:
        """An event that can never be stored must not hold up those behind it."""
        try:
            alert = Alert.model_validate_json(event.alert.model_dump_json())
            start = from_us(to_us(alert.start))
            end = alert.end and from_us(to_us(alert.end))
        except (ValueError, TypeError, OverflowError) as error:
            self._invalid.inc()
            log.error("dropped the alert event %a: %s", event.key, error)
            return None
        camera = self._current_id(alert.camera, event.camera_key)
        alert = alert.model_copy(update={"camera": camera, "start": start, "end": end})
        jpeg = event.snapshot_jpeg
        if jpeg and (masks := self._masks(camera)):
            jpeg = masked_snapshot(jpeg, masks)
        return event.model_copy(update={"alert": alert, "snapshot_jpeg": jpeg})

    def record(self, events: Sequence[AlertEvent]) -> None:
        """Stores the events in one transaction, and wakes the listeners."""
        if not events:
            return
        try:
            stored = self._store.record(events)
        except StoreError as error:
            self._failure = time.monotonic(), str(error)
            raise
        self._failure = None
        for each in stored:
            if each.type == "opened":
                self._health.count_alert(each.camera, each.kind)
            level = logging.DEBUG if each.type == "updated" else logging.INFO
            log.log(level, "%s: %s alert %s: %s", each.camera, each.kind, each.type, each.label)
        if stored:
            for listener in self.listeners:
                listener()

    def announce(self) -> None:
        """Publish the log from where this left off, so that an outage of the bus skips nothing."""
        while messages := self._store.tail(self._announced_seq)[0]:
            for message in messages:
                self._bus.streams.announce(message)
                self._announced_seq = AlertMessage.model_validate_json(message).seq

    def check(self) -> None:
        """Raises `StoreError` while alerts cannot be stored, even if none has come to show it."""
        if (failure := self._failure) and time.monotonic() - failure[0] < _FAILING_S:
            raise StoreError(failure[1])
        self._store.record([])


class Continuity:
    """Joins what a camera's new owner raises to the alert of the same key that the last left open.

    Only the record knows for certain whether the first is still open. A worker that took up a
    closed alert would hide a new incident in it. Hold `lock` from deciding until recording.
    """

    def __init__(self, store: AlertStore) -> None:
        self.lock = RLock()
        self._store = store
        self._links = store.continuations
        self._joined_at: dict[str, float] = {}

    def joined(self, event: AlertEvent) -> AlertEvent | None:
        """The event as the record should take it, or None if it would only repeat an alert."""
        alert = event.alert
        link = self._links.get(alert.id)
        if link is None and self._store.get(alert.id) is None and (link := self._link(event)):
            self._links.add(link)
        if event.late and self._is_superseded(link or Continuation(alert.id, alert.id, 0)):
            return None
        if link is None:
            return event
        if link.first_revision is None or (earlier := self._store.get(link.alert)) is None:
            return None
        leads = alert.peak is None or alert.peak >= (earlier.peak or -math.inf)
        start = self.start_for(earlier, alert.end) if alert.end else earlier.start
        merged = {name: getattr(alert if leads else earlier, name) for name in Alert.model_fields}
        merged |= {
            "id": earlier.id,
            "start": start,
            "state": alert.state,
            "end": alert.end and max(alert.end, start),
            "revision": link.first_revision + alert.revision,
            "detectors": tuple(dict.fromkeys(earlier.detectors + alert.detectors)),
        }
        return AlertEvent(
            type="closed" if alert.state == "closed" else "updated",
            alert=Alert(**merged),
            snapshot_jpeg=event.snapshot_jpeg if leads else None,
            signature=event.signature and event.signature.model_copy(update={"whole": False}),
            points=event.points,
        )

    def start_for(self, alert: Alert, end: datetime) -> datetime:
        """Its start by the clock that gave `end`, so that a step between the two takes no time."""
        # Its worker may have moved the stored start already, to a time that the clock never showed.
        first = self._links.first_start(alert.id) or alert.start
        step_s = stepped_s(end.timestamp()) - stepped_s(first.timestamp())
        return first + timedelta(seconds=step_s) if step_s else alert.start

    def is_continued(self, alert_id: str, claimed: Collection[str]) -> bool:
        """Whether a worker goes on with this alert under one of the `claimed` ids."""
        if time.monotonic() - self._joined_at.get(alert_id, -math.inf) < _UNREPORTED_S:
            return True
        return any(link.first_revision and link.id in claimed for link in self._links.of(alert_id))

    def _is_superseded(self, link: Continuation) -> bool:
        """Whether a later owner has taken the alert up. An earlier one must not close it then."""
        own = link.first_revision or 0
        return any((other.first_revision or 0) > own for other in self._links.of(link.alert))

    def _link(self, event: AlertEvent) -> Continuation | None:
        alert = event.alert
        same = [each for each in self._store.open() if each.incident_key == alert.incident_key]
        same = [each for each in same if event.continues and not self._had_ended(each, alert)]
        if same and not event.late:
            earlier, now = max(same, key=lambda each: each.start), time.monotonic()
            recent = {id: at for id, at in self._joined_at.items() if now - at < _UNREPORTED_S}
            self._joined_at = recent | {earlier.id: now}
            return Continuation(alert.id, earlier.id, earlier.revision + 1)
        # Another owner may have raised an alert for this incident while the sender was cut off.
        twin = next((each.id for each in same if each.start <= alert.start), None)
        if twin is None and event.left_at:
            twin = self._links.raised_since(alert, event.left_at + _SAME_INCIDENT)
            # A worker that lags leaves an alert later than its video shows, so the scores decide.
            if twin and (later := self._store.get(twin)) and self._had_ended(alert, later):
                twin = None
        return Continuation(alert.id, twin, None) if twin else None

    def _had_ended(self, earlier: Alert, later: Alert) -> bool:
        """Whether its scores had fallen, and so long ago that one owner would have closed it."""
        if not later.traits.scored:
            return False
        fell_us = self._links.fell_at_us(later.camera, earlier.start, later.start, HOLD_SHARE)
        return fell_us is not None and fell_us <= to_us(later.start - _SAME_INCIDENT)
