"""Sets up delivery for each receiver, also while the service runs, and reports how it stands."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import Lock, RLock
from typing import Any

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from oddframe.service.alerts.arming import ArmingControl
from oddframe.service.alerts.health import HealthTracker
from oddframe.service.alerts.masking import Privacy
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.receiver import AppriseReceiver, MqttReceiver, WebhookReceiver
from oddframe.service.config.settings import Settings
from oddframe.service.notify.delivery import DeliveryResult, DeliveryWorker
from oddframe.service.notify.escalation import Subscriptions, follow_up, hand_over
from oddframe.service.notify.links import Links
from oddframe.service.notify.morning import queue_report
from oddframe.service.notify.mutes import Mutes
from oddframe.service.notify.notification import NotificationChannel, trial_notification
from oddframe.service.notify.outbox import MAX_AGE_S, NotificationOutbox
from oddframe.service.notify.receivers import NO_SUCH_RECEIVER, ReceiverRegistry
from oddframe.service.notify.state import ReceiverState, given_fields, running_fields
from oddframe.service.notify.subscription import Subscription
from oddframe.service.runtime.clock import CLOCK, Clock
from oddframe.service.runtime.errors import Conflict, NotFound
from oddframe.service.runtime.loop import Loop
from oddframe.service.store import audit
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import Database, StoreError
from oddframe.service.store.notifications import retire_others

# Alerts wake the queueing at once. This is how late a repeat, or the end of a silence, can be.
ENQUEUE_EVERY_S = 1.0
REPORTS_EVERY_S = 5.0
_GOODBYE_S = 2.0

log = logging.getLogger(__name__)


class Notifier(Loop, Collector):
    """The loop that queues for all receivers. It starts and stops a `DeliveryWorker` for each."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        alerts: AlertStore,
        cameras: CameraRegistry,
        health: HealthTracker,
        privacy: Privacy,
        arming: ArmingControl,
        registry: CollectorRegistry,
        clock: Clock = CLOCK,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__("queue notifications", self.enqueue, ENQUEUE_EVERY_S)
        # A thread of their own, so that no alert waits while a report is worked out.
        self.loops = [self, Loop("queue morning reports", self.queue_reports, REPORTS_EVERY_S)]
        self.mutes = Mutes(database, clock, monotonic)
        self.links = Links(database, alerts, settings.public_url, clock)
        self.registry = ReceiverRegistry(settings, database)
        # Replaced whole, so that readers need no lock.
        self.workers: dict[str, DeliveryWorker] = {}
        self._database = database
        self._alerts = alerts
        self._cameras = cameras
        self._health = health
        self._privacy = privacy
        self._arming = arming
        self._clock = clock
        self._monotonic = monotonic
        self._url = settings.public_url
        self._lock = RLock()
        self._started = False
        self._testing: dict[str, Lock] = {}
        names, expiry = self.registry.names(), clock.expiry(MAX_AGE_S)
        if names and not self._url:
            log.warning(
                "notifications have no link to their alert; "
                "set public_url in the config file to the console's address"
            )
        # A full disk must not keep the service from starting.
        with suppress(StoreError):
            database.write(lambda db: retire_others(db, names, expiry), vital=False)
        for name in self.registry.usable:
            self._set_up(name)
        registry.register(self)

    def start(self) -> None:
        with self._lock:
            self._started = True
            super().start()
            for worker in self.workers.values():
                worker.start()

    def stop(self) -> None:
        self._started = False
        super().stop()
        for worker in self.workers.values():
            worker.stop()

    def join(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        super().join(timeout_s)
        for worker in self.workers.values():
            worker.join(max(0.1, deadline - time.monotonic()))

    def add(self, name: str, values: dict[str, Any], by: str) -> ReceiverState:
        with self._lock:
            self.registry.add(name, values, by)
            self._set_up(name)
            return self._state(name)

    def change(self, name: str, change: dict[str, Any], by: str) -> ReceiverState:
        with self._lock:
            self.registry.change(name, change, by)
            if name in self.registry.usable:
                self._set_up(name)
            return self._state(name)

    def remove(self, name: str, by: str) -> None:
        """What waits for it is dropped."""
        with self._lock:
            self.registry.check_removal(name)
            if name in self.registry.configured or name not in self.workers:
                return self.registry.remove(name, by)
            worker = self.workers[name]
            hand_over(worker.subscription, self._subscriptions(), self._alerts, self._clock.utc())
            with worker.outbox.lock:
                self.registry.remove(name, by)
                worker.outbox.closed = True
            self.workers = {key: each for key, each in self.workers.items() if key != name}
            del self._testing[name]
        worker.stop()
        worker.join(_GOODBYE_S)

    def _set_up(self, name: str) -> None:
        receiver = self.registry.usable[name]
        if worker := self.workers.get(name):
            if worker.subscription.receiver is not receiver:
                worker.subscription.receiver = receiver
                worker.use(self._channel(worker.subscription))
            return
        outbox = NotificationOutbox(self._database, name, self._alerts.last_seq())
        shared = self._alerts, self.mutes, self._cameras, self.links
        subscription = Subscription(name, receiver, outbox, *shared)
        worker = DeliveryWorker(
            subscription, self._channel(subscription), self._privacy.snapshot, self._monotonic
        )
        self._testing[name] = Lock()
        self.workers = self.workers | {name: worker}
        if self._started:
            worker.start()

    def _channel(self, subscription: Subscription) -> NotificationChannel:
        """A library is imported only if a receiver needs it."""
        receiver = subscription.receiver
        if isinstance(receiver, AppriseReceiver):
            from oddframe.service.notify.apprise_channel import AppriseChannel

            return AppriseChannel(receiver)
        if isinstance(receiver, MqttReceiver):
            from oddframe.service.notify.mqtt import MqttChannel

            return MqttChannel(
                receiver,
                self._url,
                self._cameras,
                self._health,
                subscription.outbox.standing,
                self._privacy,
                subscription.name,
                self._arming,
            )
        from oddframe.service.notify.webhook import WebhookChannel

        assert isinstance(receiver, WebhookReceiver)
        return WebhookChannel(receiver)

    def hear_alerts(self) -> None:
        self.wake()

    def enqueue(self) -> None:
        self.mutes.save()
        with self._lock:
            subscriptions = self._subscriptions()
            for subscription in subscriptions.values():
                if subscription.enqueue(self._clock):
                    self.wake()
            follow_up(subscriptions, self._alerts, self._clock.utc())
        for worker in self.workers.values():
            if len(worker.outbox):
                worker.wake()

    def queue_reports(self) -> None:
        for subscription in self._subscriptions().values():
            queue_report(subscription, self._database, self._clock.utc(), self._url)

    def _subscriptions(self) -> Subscriptions:
        return {name: worker.subscription for name, worker in self.workers.items()}

    def test(self, name: str, by: str) -> DeliveryResult:
        with self._lock:
            if name in self.registry.faults:
                return DeliveryResult(delivered=False, problem=self.registry.faults[name])
            if name not in self.workers:
                raise NotFound(NO_SUCH_RECEIVER)
            worker, testing = self.workers[name], self._testing[name]
        # Each test holds one of the server's threads for as long as the receiver takes.
        if not testing.acquire(blocking=False):
            raise Conflict(f"a test of {name} is under way; wait for its result")
        try:
            self._database.write(lambda db: audit.record(db, by, "receiver.test", name))
            attempt = worker.trial(trial_notification(self._clock.utc(), self._url))
        finally:
            testing.release()
        if attempt is None:
            raise Conflict(f"{name} is slow to answer another notification; try again in a minute")
        return DeliveryResult(delivered=attempt.delivered, problem=attempt.problem)

    def problems(self) -> list[str]:
        problems = [worker.problem for worker in self.workers.values() if worker.problem]
        problems += [
            f"cannot notify {name}; an admin can see why in Settings, under Notifications"
            for name, worker in self.workers.items()
            if worker.trouble
        ]
        return problems + [text for name in self.registry.names() for text in self._warnings(name)]

    def _warnings(self, name: str) -> list[str]:
        warnings = self.registry.warnings(name)
        if receiver := self.registry.usable.get(name):
            entries = filter(None, map(self._cameras.find, self._cameras.ids()))
            misspelt = receiver.misspelt({entry.id: entry.camera for entry in entries})
            warnings += [
                f"lists {n}, which is no {lack}; check its spelling" for n, lack in misspelt
            ]
        return [f"the receiver {name} {warning}" for warning in warnings]

    def receivers(self) -> list[ReceiverState]:
        with self._lock:
            return [self._state(name) for name in self.registry.names()]

    def _state(self, name: str) -> ReceiverState:
        registry, worker = self.registry, self.workers.get(name)
        fields = given_fields(None if name in registry.configured else registry.added[name])
        problem = (worker.trouble or worker.problem) if worker else registry.faults.get(name, "")
        return ReceiverState(
            **fields | (running_fields(worker, self._clock.utc()) if worker else {}),
            name=name,
            status="failing" if problem else "ok",
            problem=problem,
            warnings=self._warnings(name),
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
