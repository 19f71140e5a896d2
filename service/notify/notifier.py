"""Sets up delivery for each receiver in the config file, and reports how it stands."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from threading import Lock
from typing import Literal

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field

from oddframe.service.alerts.health import HealthTracker
from oddframe.service.alerts.masking import Privacy
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.receiver import AppriseReceiver, MqttReceiver, WebhookReceiver
from oddframe.service.config.settings import Settings
from oddframe.service.notify.delivery import Attempt, DeliveryResult, DeliveryWorker, Subscription
from oddframe.service.notify.mutes import Mutes
from oddframe.service.notify.notification import NotificationChannel, trial_notification
from oddframe.service.notify.outbox import MAX_AGE_S, NotificationOutbox
from oddframe.service.runtime.clock import CLOCK, Clock
from oddframe.service.runtime.errors import Conflict, NotFound
from oddframe.service.runtime.loop import Loop
from oddframe.service.store import audit
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import Database, StoreError
from oddframe.service.store.notifications import retire_others

# Alerts wake the queueing at once. This is how late the end of a silence can be noticed.
ENQUEUE_EVERY_S = 1.0

log = logging.getLogger(__name__)


class ReceiverState(BaseModel):
    """A receiver, and how delivery to it stands."""

    name: str
    type: Literal["webhook", "apprise", "mqtt"]
    target: str = Field(description="The host, or the service's name. Never a secret.")
    cameras: list[str] | None = Field(description="Null for all.")
    kinds: list[str]
    schedule: str | None = Field(description="When it is notified. Null for always.")
    on_duty: bool = Field(description="Whether its schedule lets notifications through now.")
    status: Literal["ok", "failing"]
    problem: str = Field(description="Why the last attempt failed, if it did.")
    waiting: int = Field(description="Notifications in its outbox.")
    delivered: int = Field(description="Since the start of this process, as is `dropped`.")
    dropped: int
    last_delivered: datetime | None
    last_attempt: Attempt | None = Field(description="The latest notification or test.")
    links: bool = Field(description="Whether notifications link to their alert: see `public_url`.")


class Notifier(Collector):
    """Runs a `DeliveryWorker` for each receiver, and one loop that queues for them all."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        alerts: AlertStore,
        cameras: CameraRegistry,
        health: HealthTracker,
        privacy: Privacy,
        registry: CollectorRegistry,
        clock: Clock = CLOCK,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        self.mutes = Mutes(database, clock, monotonic)
        self.workers: dict[str, DeliveryWorker] = {}
        self._database = database
        self._cameras = cameras
        self._clock = clock
        self._url = settings.public_url
        receivers = settings.notifications
        if receivers and not self._url:
            log.warning(
                "notifications have no link to their alert; "
                "set public_url in the config file to the console's address"
            )
        expiry = clock.expiry(MAX_AGE_S)
        # A full disk must not keep the service from starting.
        with suppress(StoreError):
            database.write(lambda db: retire_others(db, receivers, expiry), vital=False)
        for name, receiver in receivers.items():
            outbox = NotificationOutbox(database, name, alerts.last_seq())
            subscription = Subscription(
                receiver, outbox, alerts, self.mutes, cameras.name, self._url
            )
            channel = self._channel(subscription, health, privacy)
            self.workers[name] = DeliveryWorker(
                name, subscription, channel, privacy.snapshot, monotonic
            )
        self._testing = {name: Lock() for name in receivers}
        self._queueing = Loop("queue notifications", self.enqueue, ENQUEUE_EVERY_S)
        self.loops = [self._queueing, *self.workers.values()]
        registry.register(self)

    def _channel(
        self, subscription: Subscription, health: HealthTracker, privacy: Privacy
    ) -> NotificationChannel:
        """A library is imported only if a receiver needs it."""
        receiver = subscription.receiver
        if isinstance(receiver, AppriseReceiver):
            from oddframe.service.notify.apprise_channel import AppriseChannel

            return AppriseChannel(receiver)
        if isinstance(receiver, MqttReceiver):
            from oddframe.service.notify.mqtt import MqttChannel

            return MqttChannel(
                receiver, self._url, self._cameras, health, subscription.outbox.standing, privacy
            )
        from oddframe.service.notify.webhook import WebhookChannel

        assert isinstance(receiver, WebhookReceiver)
        return WebhookChannel(receiver)

    def hear_alerts(self) -> None:
        self._queueing.wake()

    def enqueue(self) -> None:
        self.mutes.save()
        for worker in self.workers.values():
            if worker.subscription.enqueue(self._clock):
                self._queueing.wake()
            if len(worker.outbox):
                worker.wake()

    def test(self, name: str, by: str) -> DeliveryResult:
        if name not in self.workers:
            raise NotFound("there is no such receiver; they are named in the config file")
        # Each test holds one of the server's threads for as long as the receiver takes.
        if not self._testing[name].acquire(blocking=False):
            raise Conflict(f"a test of {name} is under way; wait for its result")
        try:
            self._database.write(lambda db: audit.record(db, by, "receiver.test", name))
            attempt = self.workers[name].trial(trial_notification(self._clock.utc(), self._url))
        finally:
            self._testing[name].release()
        if attempt is None:
            raise Conflict(f"{name} is slow to answer another notification; try again in a minute")
        return DeliveryResult(delivered=attempt.delivered, problem=attempt.problem)

    def problems(self) -> list[str]:
        problems = []
        for name, worker in self.workers.items():
            if worker.trouble:
                problems.append(
                    f"cannot notify {name}; an admin can see why in Settings, under Notifications"
                )
            problems += [
                f"the receiver {name} lists {camera}, which is no camera; check its spelling"
                for camera in worker.subscription.receiver.cameras or ()
                if not self._cameras.find(camera)
            ]
        return problems

    def receivers(self) -> list[ReceiverState]:
        return [self._state(worker) for worker in self.workers.values()]

    def _state(self, worker: DeliveryWorker) -> ReceiverState:
        receiver, problem = worker.subscription.receiver, worker.trouble or worker.problem
        return ReceiverState(
            name=worker.name,
            type=receiver.type,
            target=receiver.target,
            cameras=None if receiver.cameras is None else list(receiver.cameras),
            kinds=list(receiver.kinds),
            schedule=receiver.hours,
            on_duty=receiver.on_duty(self._clock.utc()),
            status="failing" if problem else "ok",
            problem=problem,
            waiting=len(worker.outbox),
            delivered=worker.delivered,
            dropped=worker.outbox.dropped.total(),
            last_delivered=worker.last_delivered,
            last_attempt=worker.last_attempt,
            links=bool(self._url),
        )

    def collect(self) -> Iterator[Metric]:
        name, labels = "oddframe_notifications", ["receiver"]
        delivered = CounterMetricFamily(f"{name}_delivered", "Accepted", labels=labels)
        failed = CounterMetricFamily(f"{name}_failed", "Attempts that failed", labels=labels)
        dropped = CounterMetricFamily(f"{name}_dropped", "Given up", labels=[*labels, "cause"])
        bare = CounterMetricFamily(f"{name}_without_picture", "Accepted in part", labels=labels)
        waiting = GaugeMetricFamily(f"{name}_waiting", "In the outbox", labels=labels)
        failing = GaugeMetricFamily(f"{name}_failing", "1 while it cannot be told", labels=labels)
        for worker in self.workers.values():
            delivered.add_metric([worker.name], worker.delivered)
            failed.add_metric([worker.name], worker.failed)
            bare.add_metric([worker.name], worker.without_picture)
            waiting.add_metric([worker.name], len(worker.outbox))
            failing.add_metric([worker.name], bool(worker.trouble))
            for cause, count in worker.outbox.dropped.items():
                dropped.add_metric([worker.name, cause], count)
        yield from (delivered, failed, dropped, bare, waiting, failing)
