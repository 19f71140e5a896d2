"""Decides which events of the alert log one receiver is told of, and queues them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from oddframe.service.alerts.watchdog import is_back
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.receiver import MqttReceiver, Receiver
from oddframe.service.notify.links import Links
from oddframe.service.notify.mutes import Mutes
from oddframe.service.notify.notification import Notification, Step, joined, notification_of
from oddframe.service.notify.outbox import MAX_AGE_S, FollowUp, NotificationOutbox
from oddframe.service.runtime.clock import Clock
from oddframe.service.store.alerts import AlertMessage, AlertStore
from oddframe.service.store.stored_alert import StoredAlert


@dataclass(eq=False)
class Subscription:
    """One receiver's side of the alert log. `receiver` may be replaced at any time.

    It is told of an alert once that passes its filters and is neither held, silenced nor
    suppressed, if it ever is. People hear no more of it, unless a camera comes back. Machines get
    its updates, and its closing even in a silence: what the opening switched on has to be switched
    off.
    """

    name: str
    receiver: Receiver
    outbox: NotificationOutbox
    _alerts: AlertStore
    _mutes: Mutes
    _cameras: CameraRegistry
    _links: Links

    @property
    def for_people(self) -> bool:
        return self.receiver.type == "apprise"

    def enqueue(self, clock: Clock) -> bool:
        """Returns whether the log may hold more."""
        outbox, now = self.outbox, clock.utc()
        with outbox.lock:
            messages, cursor = self._alerts.tail(outbox.cursor)
            for text in messages:
                try:
                    message = AlertMessage.model_validate_json(text)
                except ValidationError:
                    outbox.count_drop("unreadable")
                    continue
                self._consider(message, message.type, now)
                outbox.cursor = message.seq
            outbox.cursor = cursor
            if not messages:
                self._queue_delayed(now)
                self._queue_silenced(now)
            outbox.expire(clock.expiry(MAX_AGE_S))
            outbox.save()
        return bool(messages)

    def watches(self, camera: str) -> bool:
        return self.receiver.watches(camera, self._cameras.group(camera))

    def watched(self) -> set[str]:
        return set(filter(self.watches, self._cameras.ids()))

    def wants(self, alert: StoredAlert) -> bool:
        """A label or an object can come with an update, so this is asked again each time."""
        objects = None if alert.unchecked else [each.kind for each in alert.objects]
        dismissed = alert.suppressed_by or alert.called_off or alert.review == "false_alarm"
        wanted = self.receiver.wants(alert.kind, alert.label, objects)
        return wanted and self.watches(alert.camera) and not dismissed

    def is_muted(self, camera: str) -> bool:
        return self._mutes.covers(camera)

    def holds_back(self, camera: str) -> bool:
        """Whoever mutes a camera wants quiet at once, also from what is queued already."""
        return self.for_people and self.is_muted(camera)

    def remind(self, alert: StoredAlert, step: Step, now: datetime, **more: Any) -> None:
        """Queues a repeat or an escalation. Hold the outbox's lock."""
        self.outbox.add(self._notification(alert, step, now, more), now.timestamp())
        if step == "escalated" and alert.state == "open":
            self.outbox.followed[alert.id] = (alert.camera, alert.revision)

    def join(self, notifications: Sequence[Notification]) -> Notification:
        if len(notifications) == 1:
            return notifications[0]
        alerts = {each.data.get("number", 0): each.alert for each in notifications}
        linked = all(each.data.get("acknowledge_url") for each in notifications)
        link = self._links.url(self.name, alerts) if linked else None
        return joined(notifications, self._links.public_url, link)

    def _consider(self, alert: StoredAlert, step: Step, now: datetime) -> None:
        outbox, receiver = self.outbox, self.receiver
        chosen = self.watches(alert.camera) and alert.kind in receiver.kinds
        if step == "opened" and chosen and not receiver.escalations_only:
            if alert.held:
                outbox.delayed.append(alert.id)
                return
            outbox.followed.setdefault(alert.id, (alert.camera, None))
        if alert.id not in outbox.followed:
            return
        told = outbox.followed[alert.id][1]
        if told is None and self.wants(alert) and self._may_notify(alert, step, now):
            # A machine that first hears of an alert at its closing still gets an opening.
            self._queue(alert.model_copy(update={"state": "open", "end": None}), "opened", now)
            told = alert.revision
        news = told is not None and alert.revision > told and not self.for_people
        if step == "closed":
            self._close(alert, now, told=told is not None)
        elif news and self._may_notify(alert, step, now):
            self._queue(alert, "updated", now)

    def _close(self, alert: StoredAlert, now: datetime, *, told: bool) -> None:
        good_news = is_back(alert) and self._may_notify(alert, "closed", now)
        if told and (good_news or not self.for_people):
            self._queue(alert, "closed", now)
            del self.outbox.followed[alert.id]
        else:
            self.outbox.forget(alert.id)

    def _may_notify(self, alert: StoredAlert, step: Step, now: datetime) -> bool:
        """An event can be heard of late, after an outage, so the schedule goes by its own time."""
        if self.is_muted(alert.camera):
            return False
        if step == "opened" and self.receiver.on_duty(alert.start):
            return True
        # The closing may be further on in the log.
        latest = self._alerts.get(alert.id) if self.receiver.schedule else None
        return self.receiver.on_duty(min((latest or alert).end or now, now))

    def _queue_delayed(self, now: datetime) -> None:
        """After its entry delay an alert is taken as new, even if it has closed meanwhile."""
        for id in list(self.outbox.delayed):
            alert = self._alerts.get(id)
            if alert and alert.held:
                continue
            self.outbox.delayed.remove(id)
            if alert and not alert.called_off:
                self._consider(alert, "opened", now)
                if alert.state == "closed":
                    self._consider(alert, "closed", now)

    def _queue_silenced(self, now: datetime) -> None:
        """A camera that went offline during a silence sends no event when the silence ends."""
        if not self.receiver.on_duty(now):
            return
        for id, (camera, told) in list(self.outbox.followed.items()):
            if told is not None or self.is_muted(camera):
                continue
            alert = self._alerts.get(id)
            if alert is None:
                self.outbox.forget(id)
            elif alert.state == "open" and self.wants(alert):
                self._queue(alert, "opened", now)

    def _queue(self, alert: StoredAlert, step: Step, now: datetime) -> None:
        self.outbox.add(self._notification(alert, step, now, {}), now.timestamp())
        self.outbox.followed[alert.id] = (alert.camera, alert.revision)
        if step == "opened" and self.receiver.acknowledge_within_s:
            self.outbox.follow_up(alert.id, FollowUp(now.timestamp()))

    def _notification(
        self, alert: StoredAlert, step: Step, now: datetime, more: dict[str, Any]
    ) -> Notification:
        receiver, links = self.receiver, self._links
        # Anybody on a broker could use the link, so it goes there only if answers are expected.
        unasked = isinstance(receiver, MqttReceiver) and not (
            receiver.commands or receiver.acknowledge_within_s or step == "escalated"
        )
        linked = alert.awaiting and not unasked
        link = links.url(self.name, {alert.number: alert.id}) if linked else None
        name = self._cameras.name(alert.camera)
        return notification_of(
            alert, step, now, name, links.public_url, acknowledge_url=link, **more
        )
