"""The last step of a frame's way: an alert that `alerts/recorder.py` has stored is sent out.

    alert log ──▶ Subscription.enqueue ──▶ outbox ──▶ DeliveryWorker.step ──▶ channel
                  who is told, and when               sends, and tries again  webhook, Apprise, MQTT

Each receiver has its own of all four, so a slow one holds up no other. `notifier.py` builds them.
The channel (`webhook.py`, `apprise_channel.py` or `mqtt.py`) hands the message to the network.
"""

import logging
import random
import time
from collections.abc import Callable
from datetime import datetime
from threading import Lock

from pydantic import BaseModel, Field, ValidationError

from oddframe.service.config.receiver import Receiver
from oddframe.service.notify.mutes import Mutes
from oddframe.service.notify.notification import (
    Notification,
    NotificationChannel,
    PictureLost,
    Step,
    Unanswered,
    Undelivered,
    notification_of,
    trial_picture,
)
from oddframe.service.notify.outbox import MAX_AGE_S, NotificationOutbox, QueuedNotification
from oddframe.service.runtime.clock import CLOCK, Clock
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.alerts import AlertMessage, AlertStore
from oddframe.service.store.stored_alert import StoredAlert

TICK_S = 0.25
FIRST_PAUSE_S = 0.5
MAX_PAUSE_S = 30.0
MAX_SET_ASIDE_S = 300.0
FAILURES_WITH_PICTURE = 2
TRIAL_WAITS_S = 35.0
# One message can be several requests, and a slow service may use up the timeouts of each.
STUCK_S = 600.0

log = logging.getLogger(__name__)


class Subscription:
    """Decides which events of the alert log one receiver is told of, and queues them.

    It is told of an alert once that is neither silenced nor suppressed, if it ever is. People hear
    no more of it. Machines get its updates, and its closing even in a silence: what the opening
    switched on has to be switched off.
    """

    def __init__(
        self,
        receiver: Receiver,
        outbox: NotificationOutbox,
        alerts: AlertStore,
        mutes: Mutes,
        camera_name: Callable[[str], str],
        public_url: str | None,
    ) -> None:
        self.receiver = receiver
        self.outbox = outbox
        self._alerts = alerts
        self._mutes = mutes
        self._camera_name = camera_name
        self._public_url = public_url
        self._for_machines = receiver.type != "apprise"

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
                self._consider(message, now)
                outbox.cursor = message.seq
            outbox.cursor = cursor
            if not messages:
                self._queue_held(now)
            outbox.expire(clock.expiry(MAX_AGE_S))
            outbox.save()
        return bool(messages)

    def _consider(self, message: AlertMessage, now: datetime) -> None:
        receiver, followed = self.receiver, self.outbox.followed
        wanted = receiver.watches(message.camera) and message.kind in receiver.kinds
        if message.type == "opened" and wanted:
            followed[message.id] = (message.camera, None)
        if message.id not in followed:
            return
        told = followed[message.id][1]
        if told is None and not _dismissed(message) and self._may_notify(message, now):
            # A machine that first hears of an alert at its closing still gets an opening.
            opening = {"state": "open", "end": None}
            self._queue(message.model_copy(update=opening), "opened", now)
            told = message.revision
        if told is not None and self._for_machines:
            if message.type == "closed":
                self._queue(message, "closed", now)
            elif message.revision > told and self._may_notify(message, now):
                self._queue(message, "updated", now)
        if message.type == "closed":
            del followed[message.id]
            if not self._for_machines:
                self.outbox.forget(message.id)

    def _may_notify(self, message: AlertMessage, now: datetime) -> bool:
        """An event can be heard of late, after an outage, so the schedule goes by its own time."""
        if self._mutes.covers(message.camera):
            return False
        if message.type == "opened" and self.receiver.on_duty(message.start):
            return True
        # The closing may be further on in the log.
        latest = self._alerts.get(message.id) if self.receiver.schedule else None
        return self.receiver.on_duty(min((latest or message).end or now, now))

    def _queue_held(self, now: datetime) -> None:
        """A camera that went offline during a silence sends no event when the silence ends."""
        if not self.receiver.on_duty(now):
            return
        for id, (camera, told) in list(self.outbox.followed.items()):
            if told is not None or self._mutes.covers(camera):
                continue
            alert = self._alerts.get(id)
            if alert is None:
                self.outbox.forget(id)
            elif alert.state == "open" and not _dismissed(alert):
                self._queue(alert, "opened", now)

    def _queue(self, alert: StoredAlert, step: Step, now: datetime) -> None:
        name = self._camera_name(alert.camera)
        notification = notification_of(alert, step, now, name, self._public_url)
        self.outbox.add(notification, now.timestamp())
        self.outbox.followed[alert.id] = (alert.camera, alert.revision)

    def holds_back(self, camera: str) -> bool:
        """Whoever mutes a camera wants quiet at once, also from what is queued already."""
        return not self._for_machines and self._mutes.covers(camera)


def _dismissed(alert: StoredAlert) -> bool:
    return bool(alert.suppressed_by) or alert.review == "false_alarm"


class DeliveryResult(BaseModel):
    """The result of sending one notification."""

    delivered: bool
    problem: str = Field(description="Why not; or, if it was delivered, why without its picture.")


class Attempt(DeliveryResult):
    """A receiver's latest result."""

    at: datetime
    test: bool


class DeliveryWorker(Loop):
    """The thread that empties one receiver's outbox.

    A failure does not say whether the receiver is down or dislikes one notification, so both back
    off. While the receiver fails, the pauses grow and the notifications take turns, new ones first.
    One that fails just after another has got through earns a strike, and is set aside for longer
    with each. Only age or overflow ever drops one.
    """

    def __init__(
        self,
        name: str,
        subscription: Subscription,
        channel: NotificationChannel,
        snapshot: Callable[[str], bytes | None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(f"notify {name}", self.step, TICK_S, stuck_s=STUCK_S)
        self.name = name
        self.subscription = subscription
        self.outbox = subscription.outbox
        self.delivered = 0
        self.failed = 0
        self.without_picture = 0
        self.last_delivered: datetime | None = None
        self.last_attempt: Attempt | None = None
        self._channel = channel
        self._snapshot = snapshot
        self._clock = clock
        self._sending = Lock()
        self._streak = 0
        self._new_at = self._retry_at = 0.0
        self._fault = ""

    @property
    def trouble(self) -> str:
        last = self.last_attempt
        return self._fault or (last.problem if last and not last.delivered else "")

    def step(self) -> None:
        before = self.trouble
        with self._sending:
            self._fault = self._channel.tend()
            if entry := self._next():
                self._attempt(entry)
                self.wake()
        if self.trouble and not before:
            log.warning("cannot notify %s: %s", self.name, self.trouble)
        elif before and not self.trouble:
            log.info("can notify %s again", self.name)

    def _next(self) -> QueuedNotification | None:
        now = self._clock()
        if now < self._new_at:
            return None
        with self.outbox.lock:
            due = (
                entry
                for entry in self.outbox.heads()
                if entry.due_at <= now
                and not self.subscription.holds_back(entry.notification.camera)
            )
            if not self._streak:
                return next(due, None)
            entry = min(due, key=lambda entry: (entry.failures > 0, entry.tried_at), default=None)
        return None if entry and entry.failures and now < self._retry_at else entry

    def _attempt(self, entry: QueuedNotification) -> None:
        try:
            problem = self._deliver(entry)
        except Undelivered as failure:
            self._back_off(entry, failure)
            self._note(entry.notification, str(failure), delivered=False)
            return
        self._streak = 0
        self.last_delivered = self._note(entry.notification, problem, delivered=True).at
        self.outbox.delivered(entry)
        self.outbox.save()
        self.without_picture += bool(problem)
        self.delivered += 1

    def _deliver(self, entry: QueuedNotification) -> str:
        notification = entry.notification
        if not entry.words_only:
            pictured = self._channel.takes_pictures and notification.step != "closed"
            jpeg = self._snapshot(notification.alert) if pictured else None
            try:
                return self._send(notification, jpeg)
            except Unanswered:
                # Each further upload could arrive too, and be just as slow.
                entry.words_only = bool(jpeg)
                raise
            except Undelivered as failure:
                # A server that takes only small requests may hang up without saying so.
                if not jpeg or failure.wait_s or entry.failures < FAILURES_WITH_PICTURE:
                    raise
        self._send(notification, None)
        return str(PictureLost())

    def _send(self, notification: Notification, jpeg: bytes | None) -> str:
        """Returns why the picture is missing, if it is."""
        try:
            self._channel.send(notification, jpeg)
        except PictureLost as loss:
            return str(loss)
        except Undelivered:
            raise
        except Exception as error:
            # Its text and traceback could quote the URL.
            raise Undelivered(f"sending failed ({type(error).__name__}); check the URL") from None
        return ""

    def _back_off(self, entry: QueuedNotification, failure: Undelivered) -> None:
        now = self._clock()
        self.failed += 1
        entry.failures += 1
        entry.tried_at = now
        if not self._streak:
            entry.due_at = now + _pause_s(entry.strikes, MAX_SET_ASIDE_S)
            entry.strikes += 1
        self._new_at = now + max(failure.wait_s, FIRST_PAUSE_S if self._streak else 0.0)
        self._retry_at = now + _pause_s(self._streak, MAX_PAUSE_S)
        self._streak += 1

    def _note(self, notification: Notification, problem: str, *, delivered: bool) -> Attempt:
        self.last_attempt = Attempt(
            delivered=delivered, problem=problem, at=CLOCK.utc(), test=notification.step == "test"
        )
        return self.last_attempt

    def trial(self, notification: Notification) -> Attempt | None:
        """Sends at once, past the outbox. Returns None if another message is in the way."""
        if not self._sending.acquire(timeout=TRIAL_WAITS_S):
            return None
        try:
            problem = self._send(
                notification, trial_picture() if self._channel.takes_pictures else None
            )
        except Undelivered as failure:
            self._new_at = max(self._new_at, self._clock() + failure.wait_s)
            return self._note(notification, str(failure), delivered=False)
        else:
            # Whoever has just repaired the receiver should not have to wait for the next retry.
            self._streak, self._new_at, self._retry_at, self._fault = 0, 0.0, 0.0, ""
            return self._note(notification, problem, delivered=True)
        finally:
            self._sending.release()

    def join(self, timeout_s: float) -> None:
        super().join(timeout_s)
        self._channel.close()


def _pause_s(failures: int, longest_s: float) -> float:
    return min(FIRST_PAUSE_S * (1 << min(failures, 20)), longest_s) * random.uniform(0.8, 1.0)
