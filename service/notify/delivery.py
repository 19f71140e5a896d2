"""The last step of a frame's way: an alert that `alerts/recorder.py` has stored is sent out.

    alert log ──▶ Subscription.enqueue ──▶ outbox ──▶ DeliveryWorker.step ──▶ channel
                  who is told, and when               sends, and tries again  webhook, Apprise, MQTT

Each receiver has its own of all four, so a slow one holds up no other. `notifier.py` builds them.
`escalation.py` adds what nobody has acknowledged to the outboxes.
The channel (`webhook.py`, `apprise_channel.py` or `mqtt.py`) hands the message to the network.
"""

import logging
import random
import time
from collections.abc import Callable
from datetime import datetime
from threading import Lock

from pydantic import BaseModel, Field

from oddframe.service.notify.notification import (
    Notification,
    NotificationChannel,
    PictureLost,
    Unanswered,
    Undelivered,
    trial_picture,
)
from oddframe.service.notify.outages import Batch, batches
from oddframe.service.notify.outbox import QueuedNotification
from oddframe.service.notify.subscription import Subscription
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.runtime.loop import Loop

TICK_S = 0.25
FIRST_PAUSE_S = 0.5
MAX_PAUSE_S = 30.0
MAX_SET_ASIDE_S = 300.0
FAILURES_WITH_PICTURE = 2
TRIAL_WAITS_S = 35.0
# One message can be several requests, and a slow service may use up the timeouts of each.
STUCK_S = 600.0

log = logging.getLogger(__name__)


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
        subscription: Subscription,
        channel: NotificationChannel,
        snapshot: Callable[[str], bytes | None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.name = name = subscription.name
        super().__init__(
            f"notify {name}", self.step, TICK_S, stuck_s=STUCK_S, on_stop=self._close_if_removed
        )
        self.subscription = subscription
        self.outbox = subscription.outbox
        self.delivered = 0
        self.failed = 0
        self.without_picture = 0
        self.last_delivered: datetime | None = None
        self.last_attempt: Attempt | None = None
        self._channel = channel
        self._replacements: list[NotificationChannel] = []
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

    def use(self, channel: NotificationChannel) -> None:
        """The old channel first ends what it is sending, so nothing goes out through both."""
        self._replacements.append(channel)
        self.last_attempt = None
        self.wake()

    def step(self) -> None:
        before = self.trouble
        with self._sending:
            if self.outbox.closed:
                return
            self._replace_channel()
            self._fault = self._channel.tend()
            if batch := self._next():
                self._attempt(batch)
                self.wake()
        if self.trouble and not before:
            log.warning("cannot notify %s: %s", self.name, self.trouble)
        elif before and not self.trouble:
            log.info("can notify %s again", self.name)

    def _replace_channel(self) -> None:
        while self._replacements:
            old, self._channel = self._channel, self._replacements.pop(0)
            old.close()
            self._streak, self._new_at, self._retry_at, self.last_attempt = 0, 0.0, 0.0, None
            with self.outbox.lock:
                for entry in self.outbox.heads():
                    entry.due_at, entry.failures, entry.strikes = 0.0, 0, 0

    def _next(self) -> Batch | None:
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
            ready = batches(due, self.subscription, now)
            if not self._streak:
                return next(ready, None)
            batch = min(ready, key=lambda b: (b[0].failures > 0, b[0].tried_at), default=None)
        return None if batch and batch[0].failures and now < self._retry_at else batch

    def _attempt(self, batch: Batch) -> None:
        notification = self.subscription.join([entry.notification for entry in batch])
        try:
            problem = self._deliver(notification, batch[0])
        except Undelivered as failure:
            self._back_off(batch, failure)
            self._note(notification, str(failure), delivered=False)
            return
        self._streak = 0
        self.last_delivered = self._note(notification, problem, delivered=True).at
        with self.outbox.lock:
            for entry in batch:
                self.outbox.delivered(entry)
            self.outbox.save()
        self.without_picture += bool(problem)
        self.delivered += 1

    def _deliver(self, notification: Notification, entry: QueuedNotification) -> str:
        if not entry.words_only:
            pictured = self._channel.takes_pictures and notification.step != "closed"
            jpeg = self._snapshot(notification.alert) if pictured and notification.alert else None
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

    def _back_off(self, batch: Batch, failure: Undelivered) -> None:
        now = self._clock()
        self.failed += 1
        due_at = now + _pause_s(batch[0].strikes, MAX_SET_ASIDE_S)
        for entry in batch:
            entry.failures += 1
            entry.tried_at = now
            if not self._streak:
                entry.due_at = due_at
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
            self._replace_channel()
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
        if not self.outbox.closed:
            self._channel.close()

    def _close_if_removed(self) -> None:
        """A removal does not wait for a slow receiver, so its thread closes the channel."""
        if self.outbox.closed:
            with self._sending:
                self._channel.close()


def _pause_s(failures: int, longest_s: float) -> float:
    return min(FIRST_PAUSE_S * (1 << min(failures, 20)), longest_s) * random.uniform(0.8, 1.0)
