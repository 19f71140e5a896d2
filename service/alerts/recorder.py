"""An alert event's way from the bus into the record, and on to those who listen."""

import logging
import time
from collections.abc import Callable, Sequence

from prometheus_client import CollectorRegistry, Counter

from oddframe.models.core.types import Polygon
from oddframe.service.alerts.continuity import Continuity
from oddframe.service.alerts.health import HealthTracker
from oddframe.service.alerts.masking import masked_snapshot
from oddframe.service.bus.base import Bus
from oddframe.service.bus.messages import Alert, AlertEvent
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.alerts import AlertMessage, AlertStore
from oddframe.service.store.database import StoreError
from oddframe.service.store.window import from_us, to_us

# A take returns as soon as there is something, so this bounds only how long stopping takes.
_TAKE_S = 0.25
_REPEAT_S = 2.0
# Whatever could not be stored is tried again well within this time.
_FAILING_S = 10.0

log = logging.getLogger(__name__)


class AlertRecorder:
    """Records every alert event, from the workers and from the API's own watchdog.

    The `listeners` (notifications, videos, the wall, WebSockets) are called as soon as there is
    news on the disk, whatever the bus then does. They must not wait, and read the news from the
    store's log. `current_id` gives the id of the camera that had an id and a key.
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

    def record(self, events: Sequence[AlertEvent]) -> None:
        if not events:
            return
        try:
            news = self._store.record(events)
        except StoreError as error:
            self._failure = time.monotonic(), str(error)
            raise
        self._failure = None
        for each in news:
            if each.type == "opened":
                self._health.count_alert(each.camera, each.kind)
            level = logging.DEBUG if each.type == "updated" else logging.INFO
            log.log(level, "%s: %s alert %s: %s", each.camera, each.kind, each.type, each.label)
        if news:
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
