"""The role that owns the data directory: it keeps the record, and knows how each camera stands."""

import time

from prometheus_client import CollectorRegistry

from oddframe.service.access.control import AccessControl
from oddframe.service.alerts.health import HealthTracker, WatchdogTiming
from oddframe.service.alerts.recorder import AlertRecorder
from oddframe.service.alerts.review import Review
from oddframe.service.alerts.watchdog import Watchdog
from oddframe.service.api.core import Core
from oddframe.service.api.feeds import AlertFeed, ScoreFeed
from oddframe.service.api.metrics import ApiMetrics
from oddframe.service.bus.base import Bus
from oddframe.service.cameras.certificates import Certificates
from oddframe.service.cameras.deployments import Deployments
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import Settings
from oddframe.service.evidence.privacy import Privacy
from oddframe.service.evidence.service import Evidence
from oddframe.service.history.score_intake import ScoreIntake
from oddframe.service.history.wall import Wall
from oddframe.service.inference.shedding import OVERLOADED
from oddframe.service.notify.notifier import Notifier
from oddframe.service.runtime.loop import Loop
from oddframe.service.runtime.roles import Readiness
from oddframe.service.search.service import Search
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.cameras import CameraStore
from oddframe.service.store.checkpoints import CheckpointStore
from oddframe.service.store.database import Database
from oddframe.service.store.learned_state import StateStore
from oddframe.service.store.periods import KEEP_EVERY_S, keep_periods, resume_periods
from oddframe.service.store.scores import ScoreStore
from oddframe.service.store.state_mirror import StateMirror

PUBLISH_EVERY_S = 2.0
PRUNE_EVERY_S = 60.0
MIRROR_EVERY_S = 1.0

# A take returns as soon as there is something, so this bounds only how long stopping takes.
_TAKE_S = 0.25
_STOP_S = 3.0
_BETWEEN_PRUNES_S = 0.02
_TIMING = WatchdogTiming()


class ApiRole:
    """Builds and runs all that is behind the API. Raises `UserError` if the database is unfit."""

    def __init__(
        self,
        settings: Settings,
        bus: Bus,
        registry: CollectorRegistry,
        timing: WatchdogTiming = _TIMING,
    ) -> None:
        self._settings = settings
        self._bus = bus
        self._running = False
        self._database = database = Database(settings.data_dir)
        resume_periods(database)
        # First, as it may move what the others then read.
        self.directory = cameras = CameraRegistry(settings, CameraStore(database), timing.unix)
        self.alerts = alerts = AlertStore(database)
        self.scores = scores = ScoreStore(database)
        self.health = health = HealthTracker(timing, cameras.fault, cameras.node)
        self.core = Core(settings, bus, database, cameras, health, alerts)
        self.deployments = Deployments(CheckpointStore(database), cameras, health)
        self.certificates = Certificates(CameraStore(database), cameras, bus)
        self.alert_feed = AlertFeed(alerts)
        self.score_feed = ScoreFeed()
        self.privacy = Privacy(alerts, cameras)
        self.evidence = Evidence(settings, bus, registry, database, alerts, scores, cameras)
        self.review = Review(database)
        self.search = Search(settings, bus, registry, database, cameras.search_key)
        self.notify = Notifier(settings, database, alerts, cameras, health, self.privacy, registry)
        self.wall = Wall(settings, bus, database, cameras, health, alerts)
        self.access = AccessControl(database, registry)
        self._intake = ScoreIntake(bus, scores, self.score_feed, health, registry)
        self._recorder = recorder = AlertRecorder(
            bus, alerts, health, registry, cameras.masks, cameras.current_id
        )
        recorder.listeners += [
            self.alert_feed.bell.ring,
            self.evidence.hear_alerts,
            self.notify.hear_alerts,
            self.wall.tiles.hear_alerts,
        ]
        watchdog = Watchdog(bus, cameras.ids, health, alerts, recorder)
        exchange = bus.state_exchange()
        self._mirror = exchange and StateMirror(StateStore(settings.data_dir / "state"), exchange)
        registry.register(ApiMetrics(cameras, health, database, alerts.snapshots))

        publishing = Loop("send the camera list", self._publish_cameras, PUBLISH_EVERY_S)
        cameras.set_real_cues(self.review.real_cues())
        cameras.on_change, cameras.on_move = publishing.wake, self._forget
        self._pruning = Loop("delete old scores", self._prune, PRUNE_EVERY_S)
        parts = (self.evidence, self.search, self.notify, self.wall, self.access)
        self._loops = (
            recorder.recording,
            publishing,
            self._pruning,
            Loop("take scores", lambda: self._intake.take(_TAKE_S)),
            Loop("hear from the workers", watchdog.listen, timing.tick_s),
            Loop("send checkpoints", lambda: self.deployments.send_wanted(bus), timing.tick_s),
            Loop("keep camera certificates", self.certificates.hear_ingest, timing.tick_s),
            Loop("raise offline alerts", watchdog.check, timing.tick_s),
            Loop("hold back disk space", database.reserve.refill, timing.tick_s),
            Loop("note the time", lambda: keep_periods(database), KEEP_EVERY_S),
            recorder.checking,
            Loop("keep learned state", self._keep_states, MIRROR_EVERY_S),
            *(loop for part in parts for loop in part.loops),
            recorder.announcing,
        )

    def start(self) -> None:
        self._running = True
        for loop in self._loops:
            loop.start()

    def stop(self) -> None:
        self._running = False
        deadline = time.monotonic() + _STOP_S
        # The announcer goes last: the others may still record something.
        for loops in (self._loops[:-1], self._loops[-1:]):
            for loop in loops:
                loop.stop()
            for loop in loops:
                loop.join(max(0.1, deadline - time.monotonic()))
        self._database.close()

    def readiness(self) -> Readiness:
        problems = [loop.problem for loop in self._loops]
        problems += [self._intake.problem, *self.directory.problems()]
        problems += [*self.evidence.problems(), *self.search.problems(), *self.notify.problems()]
        problems.append(self._mirror.problem if self._mirror else "")
        problems += self.deployments.unreadable.values()
        if not self._database.reserve.whole:
            problems.append(f"the disk of {self._settings.data_dir} is full; free some space")
        for camera in self.directory.ids():
            if inference := self.health.condition(camera).inference:
                problems += [d.detail for d in inference.detectors if d.status == "unavailable"]
                problems.append(OVERLOADED if inference.overloaded else "")
        ready = self._running and not self._recorder.recording.problem
        return Readiness(ready, tuple(dict.fromkeys(filter(None, problems))))

    def cameras(self) -> list[Camera]:
        return self.directory.for_workers()

    def _publish_cameras(self) -> None:
        # Sent first, so that a database that cannot be read holds back no mask.
        self._bus.put_cameras(self.cameras())
        self.directory.set_real_cues(self.review.real_cues())

    def _forget(self, camera: str) -> None:
        """The rows of this id have moved, so what is held of them in memory is read again."""
        self.access.tokens.reload()
        self.notify.mutes.reload()
        self.wall.forget(camera)
        self.wall.tiles.hear_alerts()

    def _keep_states(self) -> None:
        if self._mirror:
            self._mirror.sync()

    def _prune(self) -> None:
        while self._running and self._intake.prune(self._settings.score_retention_days):
            self._pruning.beat()
            time.sleep(_BETWEEN_PRUNES_S)
