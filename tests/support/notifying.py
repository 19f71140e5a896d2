"""A notifier with no threads, with the clocks in hand, that sends to a list."""

from unittest.mock import patch

from prometheus_client import CollectorRegistry

from oddframe.service.alerts.entry_delay import EntryDelays
from oddframe.service.alerts.health import HealthTracker, WatchdogTiming
from oddframe.service.alerts.masking import Privacy
from oddframe.service.alerts.review import Review
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.receiver import AppriseReceiver, WebhookReceiver
from oddframe.service.config.settings import Settings
from oddframe.service.notify.notification import NotificationChannel, Undelivered
from oddframe.service.notify.notifier import Notifier
from oddframe.service.runtime.clock import Clock
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.cameras import CameraStore
from support.api import NOON, event
from support.receivers import SECRET

AFTERNOON = {"timezone": "UTC", "schedule": [{"from": "13:00", "to": "14:00"}]}
HOUR_S = 3600


def machine(**fields):
    return WebhookReceiver(webhook="http://127.0.0.1/", secret=SECRET, **fields)


def person(**fields):
    return AppriseReceiver(apprise="json://127.0.0.1/", **fields)


class Site(NotificationChannel):
    """It is its own receivers' channel."""

    def __init__(self, database):
        self.database, self.alerts = database, AlertStore(database)
        self.now_s = NOON.timestamp()
        self.error_s = 0.0
        self.wall = Clock(lambda: self.now_s + self.error_s, self.clock)
        self.got, self.attempts = [], 0
        self.cameras, self.review = {}, Review(database)
        self.accepts = lambda notification: True

    def start(self, **receivers):
        settings = Settings(
            notifications=receivers, cameras=self.cameras, public_url="https://cams.example"
        )
        self.directory = cameras = CameraRegistry(settings, CameraStore(self.database), self.clock)
        self.delays = EntryDelays(self.alerts, self.review, cameras, self.wall)
        shared = (
            self.alerts,
            cameras,
            HealthTracker(WatchdogTiming(), cameras.fault),
            Privacy(self.alerts, cameras),
            None,
        )
        self.registry = CollectorRegistry()
        with patch.object(Notifier, "_channel", return_value=self):
            self.notifier = Notifier(
                settings, self.database, *shared, self.registry, self.wall, self.clock
            )

    def clock(self):
        return self.now_s

    def send(self, notification, jpeg):
        self.attempts += 1
        if not self.accepts(notification):
            raise Undelivered("refused")
        self.got.append(notification)

    def record(self, *events):
        self.alerts.record(events)
        self.notifier.enqueue()

    def run(self, name, steps=20, step_s=0.0):
        before = len(self.got)
        for _ in range(steps):
            self.notifier.enqueue()
            self.notifier.workers[name].step()
            self.now_s += step_s
        return [f"{notification.alert} {notification.step}" for notification in self.got[before:]]

    def play(self, seconds, step_s=1):
        """Lets the time pass. Returns each message as "SECOND RECEIVER ALERT STEP"."""
        told = []
        for _ in range(0, seconds, step_s):
            self.delays.settle()
            self.notifier.enqueue()
            for name, worker in self.notifier.workers.items():
                while True:
                    before = len(self.got)
                    self.sending_to = name
                    worker.step()
                    if len(self.got) == before:
                        break
                    second, sent = self.now_s - NOON.timestamp(), self.got[-1]
                    told.append(f"{second:.0f} {name} {sent.alert or 'several'} {sent.step}")
            self.now_s += step_s
        return told

    def restart(self, off_s=0.0, step_s=0.0, **receivers):
        periods = self.wall.periods()
        self.now_s += off_s
        self.error_s += step_s
        self.wall = Clock(lambda: self.now_s + self.error_s, self.clock)
        self.wall.resume(periods)
        self.start(**receivers)

    def wait(self, seconds):
        self.now_s += seconds
        self.notifier.enqueue()

    def minutes_muted(self):
        now_s = self.now_s + self.error_s
        mutes = self.notifier.mutes.listed()
        assert self.notifier.mutes.covers("yard") == bool(mutes)
        return [round((mute.until.timestamp() - now_s) / 60) for mute in mutes]

    def suppress(self, id, cause):
        update = "UPDATE alerts SET suppressed_by = ? WHERE id = ?"
        self.database.write(lambda db: db.execute(update, [cause, id]))


def life(id, **fields):
    return [event(id, n, closed=n == 2, **fields) for n in range(3)]
