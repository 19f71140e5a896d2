"""The role that owns the data directory: it keeps the record, and knows how each camera stands."""

import time
from collections.abc import Sequence

from prometheus_client import CollectorRegistry

from oddframe.service.access.part import Access
from oddframe.service.alerts.continuity import Continuity
from oddframe.service.alerts.health import Health, Timing
from oddframe.service.alerts.recorder import Recorder
from oddframe.service.alerts.watchdog import Watchdog
from oddframe.service.api.certificates import Certificates
from oddframe.service.api.controls import Controls
from oddframe.service.api.core import Core, Part
from oddframe.service.api.deployments import Deployments
from oddframe.service.api.directory import Directory
from oddframe.service.api.feeds import AlertFeed, ScoreFeed
from oddframe.service.api.metrics import ApiMetrics
from oddframe.service.api.score_intake import ScoreIntake
from oddframe.service.bus.base import Bus
from oddframe.service.config.settings import Settings
from oddframe.service.control import Control
from oddframe.service.evidence.part import Evidence
from oddframe.service.inference.shedding import OVERLOADED
from oddframe.service.notify.part import Notifier
from oddframe.service.review.part import Review
from oddframe.service.roles import Readiness
from oddframe.service.runtime.loop import Loop
from oddframe.service.search.part import Search
from oddframe.service.state.mirror import Mirror
from oddframe.service.state.shelf import Shelf
from oddframe.service.store.alerts import AlertMessage, AlertStore
from oddframe.service.store.cameras import CameraStore
from oddframe.service.store.checkpoints import CheckpointStore
from oddframe.service.store.database import Database
from oddframe.service.store.periods import KEEP_EVERY_S, keep_periods, resume_periods
from oddframe.service.store.scores import ScoreStore
from oddframe.service.wall.part import Wall

PUBLISH_EVERY_S = 2.0
PRUNE_EVERY_S = 60.0
MIRROR_EVERY_S = 1.0

# A take returns as soon as there is something, so this bounds only how long stopping takes.
_TAKE_S = 0.25
_STOP_S = 3.0
_BETWEEN_PRUNES_S = 0.02
_TIMING = Timing()


class ApiRole:
    """Opens the database at once, and raises `UserError` if it cannot be used."""

    def __init__(
        self, settings: Settings, bus: Bus, registry: CollectorRegistry, timing: Timing = _TIMING
    ) -> None:
        self._settings = settings
        self._bus = bus
        self._running = False
        self._database = Database(settings.data_dir)
        resume_periods(self._database)
        self.alerts = AlertStore(self._database)
        self.scores = ScoreStore(self._database)
        cameras = CameraStore(self._database)
        self.directory = Directory(settings, cameras, timing.monotonic)
        self.controls = Controls(cameras, timing.unix)
        self.health = Health(timing, self.directory.fault)
        self.deployments = Deployments(CheckpointStore(self._database), self.directory, self.health)
        self.alert_feed = AlertFeed(self.alerts)
        self.score_feed = ScoreFeed()
        self._intake = ScoreIntake(bus, self.scores, self.score_feed, self.health, registry)
        continuity = Continuity(self._database, self.alerts)
        recorder = Recorder(
            bus, self.alerts, self._spread, registry, self.directory.masks, continuity
        )
        watchdog = Watchdog(
            bus, self.directory, self.health, self.alerts, recorder.record, timing, continuity
        )
        exchange = bus.state_exchange()
        self._mirror = exchange and Mirror(Shelf(settings.data_dir / "state"), exchange)
        registry.register(
            ApiMetrics(self.directory, self.health, self._database, self.alerts.snapshots)
        )

        self.core = core = Core(
            settings,
            bus,
            registry,
            self._database,
            self.directory,
            self.health,
            self.alerts,
            self.scores,
        )
        self.evidence = Evidence(core)
        self.review = Review(core)
        self.search = Search(core)
        self.notify = Notifier(core)
        self.wall = Wall(core)
        self.access = Access(core)
        self.certificates = Certificates(core)
        self._parts: tuple[Part, ...] = (
            self.evidence,
            self.review,
            self.search,
            self.notify,
            self.wall,
            self.access,
            self.certificates,
        )

        self._recording = Loop("record alerts", lambda: recorder.take(_TAKE_S))
        self._announcing = Loop("publish alerts", recorder.announce, PUBLISH_EVERY_S)
        self._publishing = Loop("send the camera list", self._publish_cameras, PUBLISH_EVERY_S)
        self._pruning = Loop("delete old scores", self._prune, PRUNE_EVERY_S)
        self._loops = (
            self._recording,
            self._publishing,
            self._pruning,
            Loop("take scores", lambda: self._intake.take(_TAKE_S)),
            Loop("hear from the workers", watchdog.listen, timing.tick_s),
            Loop("send checkpoints", lambda: self.deployments.send_wanted(bus), timing.tick_s),
            Loop("raise offline alerts", watchdog.check, timing.tick_s),
            Loop("hold back disk space", self._database.reserve.refill, timing.tick_s),
            Loop("note the time", lambda: keep_periods(self._database), KEEP_EVERY_S),
            Loop("store alerts", recorder.check, 2.0, vital=True),
            Loop("keep learned state", self._keep_states, MIRROR_EVERY_S),
            *(loop for part in self._parts for loop in part.loops),
            self._announcing,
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
        problems += [problem for part in self._parts for problem in part.problems()]
        problems.append(self._mirror.problem if self._mirror else "")
        problems += self.deployments.unreadable.values()
        if not self._database.reserve.whole:
            problems.append(f"the disk of {self._settings.data_dir} is full; free some space")
        for camera in self.directory.ids():
            if inference := self.health.condition(camera).inference:
                problems += [d.detail for d in inference.detectors if d.status == "unavailable"]
                problems.append(OVERLOADED if inference.overloaded else "")
        ready = self._running and not self._recording.problem
        return Readiness(ready, tuple(dict.fromkeys(filter(None, problems))))

    def cameras_changed(self) -> None:
        self._publishing.wake()

    def _publish_cameras(self) -> None:
        deployed = {
            camera: self.controls.of(camera).model_copy(update={"deployed": deployment})
            for camera, deployment in self.deployments.all().items()
        }
        controls = {**self.controls.all(), **deployed}
        for id, cues in self.review.real_cues().items():
            controls[id] = controls.get(id, Control()).model_copy(update={"real_cues": cues})
        self._bus.put_controls("api", controls)
        self._bus.put_cameras(self.directory.for_workers())

    def _keep_states(self) -> None:
        if self._mirror:
            self._mirror.sync()

    def _prune(self) -> None:
        while self._running and self._intake.prune(self._settings.score_retention_days):
            self._pruning.beat()
            time.sleep(_BETWEEN_PRUNES_S)

    def _spread(self, news: Sequence[AlertMessage]) -> None:
        for message in news:
            if message.type == "opened":
                self.health.count_alert(message.camera, message.kind)
        self.alert_feed.bell.ring()
        self._announcing.wake()
        for part in self._parts:
            part.hear_alerts()
