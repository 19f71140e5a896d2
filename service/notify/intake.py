"""Which events of the alert log a receiver is told of, and when."""

from collections.abc import Callable
from datetime import datetime

from pydantic import ValidationError

from oddframe.service.api.core import Core
from oddframe.service.config.receiver import Receiver
from oddframe.service.notify.mutes import Mutes
from oddframe.service.notify.notice import Step, camera_name, notice_of
from oddframe.service.notify.outbox import MAX_AGE_S, Outbox
from oddframe.service.runtime.clock import Clock
from oddframe.service.store.alerts import AlertMessage
from oddframe.service.store.stored_alert import StoredAlert


class Intake:
    """A receiver is told of an alert once it is neither silenced nor suppressed, if it ever is.

    People hear no more of it. Machines get its updates, and its closing even in a silence:
    what the opening switched on has to be switched off.
    """

    def __init__(
        self,
        core: Core,
        receiver: Receiver,
        outbox: Outbox,
        mutes: Mutes,
        on_drop: Callable[[str], None],
    ) -> None:
        self._core = core
        self._receiver = receiver
        self._outbox = outbox
        self._mutes = mutes
        self._on_drop = on_drop
        self._for_machines = receiver.type != "apprise"

    def fill(self, clock: Clock) -> bool:
        """Returns whether the log may hold more."""
        outbox, now = self._outbox, clock.utc()
        with outbox.lock:
            messages, cursor = self._core.alerts.tail(outbox.cursor)
            for text in messages:
                try:
                    message = AlertMessage.model_validate_json(text)
                except ValidationError:
                    self._on_drop("unreadable")
                    continue
                self._hear(message, now)
                outbox.cursor = message.seq
            outbox.cursor = cursor
            if not messages:
                self._tell_held(now)
            outbox.expire(clock.expiry(MAX_AGE_S))
            outbox.save()
        return bool(messages)

    def _hear(self, message: AlertMessage, now: datetime) -> None:
        receiver, followed = self._receiver, self._outbox.followed
        wanted = receiver.watches(message.camera) and message.kind in receiver.kinds
        if message.type == "opened" and wanted:
            followed[message.id] = (message.camera, None)
        if message.id not in followed:
            return
        told = followed[message.id][1]
        if told is None and not _dismissed(message) and self._audible(message, now):
            # A machine that first hears of an alert at its closing still gets an opening.
            opening = {"state": "open", "end": None}
            self._tell(message.model_copy(update=opening), "opened", now)
            told = message.revision
        if told is not None and self._for_machines:
            if message.type == "closed":
                self._tell(message, "closed", now)
            elif message.revision > told and self._audible(message, now):
                self._tell(message, "updated", now)
        if message.type == "closed":
            del followed[message.id]
            if not self._for_machines:
                self._outbox.forget(message.id)

    def _audible(self, message: AlertMessage, now: datetime) -> bool:
        """An event can be heard of late, after an outage, so the schedule goes by its own time."""
        if self._mutes.covers(message.camera):
            return False
        if message.type == "opened" and self._receiver.on_duty(message.start):
            return True
        # The closing may be further on in the log.
        latest = self._core.alerts.get(message.id) if self._receiver.schedule else None
        return self._receiver.on_duty(min((latest or message).end or now, now))

    def _tell_held(self, now: datetime) -> None:
        """A camera that went offline during a silence sends no event when the silence ends."""
        if not self._receiver.on_duty(now):
            return
        for id, (camera, told) in list(self._outbox.followed.items()):
            if told is not None or self._mutes.covers(camera):
                continue
            alert = self._core.alerts.get(id)
            if alert is None:
                self._outbox.forget(id)
            elif alert.state == "open" and not _dismissed(alert):
                self._tell(alert, "opened", now)

    def _tell(self, alert: StoredAlert, step: Step, now: datetime) -> None:
        name = camera_name(self._core.directory, alert.camera)
        notice = notice_of(alert, step, now, name, self._core.settings.public_url)
        self._outbox.add(notice, now.timestamp())
        self._outbox.followed[alert.id] = (alert.camera, alert.revision)


def _dismissed(alert: StoredAlert) -> bool:
    return bool(alert.suppressed_by) or alert.review == "false_alarm"
