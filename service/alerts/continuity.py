"""One incident is one alert, however many replicas see it in turn."""

import math
import time
from collections.abc import Collection
from datetime import datetime, timedelta
from threading import RLock

from oddframe.models.alerting.incidents import HOLD_SHARE, QUIET_S
from oddframe.service.bus.messages import Alert, AlertEvent
from oddframe.service.runtime.steps import stepped_s
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.continuations import Continuation
from oddframe.service.store.window import to_us

# The lull that one owner would have bridged. After a longer one the next owner's alert is another.
_SAME_INCIDENT = timedelta(seconds=QUIET_S)
# A report that lists a new alert may follow its opening by this much.
_UNREPORTED_S = 15.0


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
        return Continuation(alert.id, twin, None) if twin else None

    def _had_ended(self, earlier: Alert, later: Alert) -> bool:
        """Whether its scores had fallen, and so long ago that one owner would have closed it."""
        if not later.traits.scored:
            return False
        fell_us = self._links.fell_at_us(later.camera, earlier.start, later.start, HOLD_SHARE)
        return fell_us is not None and fell_us <= to_us(later.start - _SAME_INCIDENT)
