"""From the bus into the record, and from the record to the public channel."""

import logging
import time
from collections.abc import Callable, Sequence

from prometheus_client import CollectorRegistry, Counter

from oddframe.models.settings import Polygon
from oddframe.service.alerts.continuity import Continuity
from oddframe.service.alerts.masking import masked_snapshot
from oddframe.service.bus.base import Bus
from oddframe.service.messages import Alert, AlertEvent
from oddframe.service.store.alerts import AlertMessage, AlertStore
from oddframe.service.store.database import StoreError
from oddframe.service.store.window import from_us, to_us

# Whatever could not be stored is tried again well within this time.
_FAILING_S = 10.0

log = logging.getLogger(__name__)


class Recorder:
    """`on_news` hears of events as soon as they are on the disk, whatever the bus then does."""

    def __init__(
        self,
        bus: Bus,
        store: AlertStore,
        on_news: Callable[[Sequence[AlertMessage]], None],
        registry: CollectorRegistry,
        masks: Callable[[str], Sequence[Polygon]] = lambda camera: (),
        continuity: Continuity | None = None,
    ) -> None:
        self._continuity = continuity
        self._masks = masks
        self._bus = bus
        self._store = store
        self._on_news = on_news
        self._failure: tuple[float, str] | None = None
        self._announced_seq = store.last_seq()
        self._invalid = Counter(
            "oddframe_alert_events_invalid",
            "Alert events dropped because they could not be stored as they were",
            registry=registry,
        )

    def take(self, timeout_s: float) -> None:
        """Events are acknowledged only once recorded: after any failure they come again."""
        if events := self._bus.take_events(timeout_s):
            self._record_in_turn([checked for event in events if (checked := self._checked(event))])
            self._bus.commit_events(events)

    def _record_in_turn(self, events: Sequence[AlertEvent]) -> None:
        """Whether an event joins another alert depends on all that came before it."""
        plain: list[AlertEvent] = []
        for event in events:
            if self._continuity and (event.continues or event.late):
                self.record(plain)
                plain = []
                with self._continuity.lock:
                    if joined := self._continuity.joined(event):
                        self.record([joined])
            else:
                plain.append(event)
        self.record(plain)

    def record(self, events: Sequence[AlertEvent]) -> None:
        if not events:
            return
        try:
            news = self._store.record(events)
        except StoreError as error:
            self._failure = time.monotonic(), str(error)
            raise
        self._failure = None
        if not news:
            return
        self._on_news(news)
        for each in news:
            level = logging.DEBUG if each.type == "updated" else logging.INFO
            log.log(level, "%s: %s alert %s: %s", each.camera, each.kind, each.type, each.label)

    def check(self) -> None:
        """Raises `StoreError` while alerts cannot be stored, even if none has come to show it."""
        if (failure := self._failure) and time.monotonic() - failure[0] < _FAILING_S:
            raise StoreError(failure[1])
        self._store.record([])

    def announce(self) -> None:
        """Publish the log from where this left off, so that an outage of the bus skips nothing."""
        while messages := self._store.tail(self._announced_seq)[0]:
            for message in messages:
                self._bus.announce(message)
                self._announced_seq = AlertMessage.model_validate_json(message).seq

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
        alert = alert.model_copy(update={"start": start, "end": end})
        jpeg = event.snapshot_jpeg
        if jpeg and (masks := self._masks(alert.camera)):
            jpeg = masked_snapshot(jpeg, masks)
        return event.model_copy(update={"alert": alert, "snapshot_jpeg": jpeg})
