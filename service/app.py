"""One `serve` process: its roles and routes, built, started and stopped in order."""

import logging
import os
import shlex
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, ProcessCollector

from oddframe.models.core.errors import UserError
from oddframe.service.access.control import AccessControl
from oddframe.service.alerts.arming import ArmingControl
from oddframe.service.alerts.entry_delay import EntryDelays
from oddframe.service.alerts.health import HealthTracker, WatchdogTiming
from oddframe.service.alerts.masking import Privacy
from oddframe.service.alerts.recorder import AlertRecorder
from oddframe.service.alerts.review import Review
from oddframe.service.alerts.watchdog import Watchdog
from oddframe.service.api.access_routes import access_routes, session_routes
from oddframe.service.api.alert_routes import alert_routes
from oddframe.service.api.application import HttpApp
from oddframe.service.api.arming_routes import arming_routes
from oddframe.service.api.authenticator import SHORT_TOKEN_CHARS, Authenticator
from oddframe.service.api.camera_routes import camera_routes, certificate_routes
from oddframe.service.api.checkpoint_routes import checkpoint_routes
from oddframe.service.api.discovery_routes import discovery_routes
from oddframe.service.api.evidence_routes import evidence_routes
from oddframe.service.api.import_routes import import_routes
from oddframe.service.api.link_routes import link_routes
from oddframe.service.api.listener import listen, local_url, serving
from oddframe.service.api.notification_routes import notification_routes
from oddframe.service.api.process_routes import ApiMetrics, process_routes
from oddframe.service.api.reference import reference_routes
from oddframe.service.api.report_routes import report_routes
from oddframe.service.api.review_feed import ReviewFeed
from oddframe.service.api.review_routes import review_routes
from oddframe.service.api.search_routes import search_routes
from oddframe.service.api.sockets import AlertFeed, ScoreFeed, Sockets
from oddframe.service.api.wall_routes import wall_routes
from oddframe.service.backup.upgrade import back_up_before_migration
from oddframe.service.bus.base import Bus
from oddframe.service.bus.camera_list import CameraListCache
from oddframe.service.bus.leases import WorkerId
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.cameras.certificates import Certificates
from oddframe.service.cameras.deployments import Deployments
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.camera import Camera
from oddframe.service.config.data_dir import claim_data_dir, unwritable
from oddframe.service.config.log_secrets import LogSecrets
from oddframe.service.config.settings import Settings, redis_secrets
from oddframe.service.config.tokens import Tokens, admin_token_file, load_tokens, read_secret
from oddframe.service.evidence.service import Evidence
from oddframe.service.history.score_intake import ScoreIntake
from oddframe.service.history.wall import Wall
from oddframe.service.inference.shedding import OVERLOADED
from oddframe.service.notify.notifier import Notifier
from oddframe.service.processes.metrics import SummedRegistry
from oddframe.service.processes.workers import Cameras, Workers
from oddframe.service.runtime.logs import configure_logging
from oddframe.service.runtime.loop import Loop
from oddframe.service.runtime.process import Shutdown
from oddframe.service.runtime.roles import Readiness, ReportsReadiness, Role
from oddframe.service.search.service import Search
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.cameras import CameraStore
from oddframe.service.store.checkpoints import CheckpointStore
from oddframe.service.store.database import Database
from oddframe.service.store.fixed_objects import FixedObjectStore
from oddframe.service.store.learned_state import StateMirror, StateStore
from oddframe.service.store.replays import close_interrupted
from oddframe.service.store.retention import KEEP_EVERY_S, keep_periods, resume_periods
from oddframe.service.store.scores import ScoreStore
from oddframe.service.web.routes import web_routes

if TYPE_CHECKING:
    from oddframe.service.processes.spread import SpreadWorkers

PUBLISH_EVERY_S = 2.0
PRUNE_EVERY_S = 60.0
MIRROR_EVERY_S = 1.0

# A take returns as soon as there is something, so this bounds only how long stopping takes.
_TAKE_S = 0.25
# A transaction costs as much as dozens of scores.
_GATHER_SCORES_S = 0.2
_STOP_S = 3.0
_BETWEEN_PRUNES_S = 0.02
_TIMING = WatchdogTiming()

log = logging.getLogger(__name__)


def run(settings: Settings, shutdown: Shutdown, *, demo: bool) -> None:
    """Returns once everything has stopped. `demo`: the user has named no camera and no file."""
    with ExitStack() as stack:
        listener = stack.enter_context(listen(settings.host, settings.port))
        name = stack.enter_context(claim_data_dir(settings))
        try:
            tokens = load_tokens(settings)
        except OSError as error:
            raise unwritable(settings, error) from None

        bus, bus_secrets = _bus(settings, tokens, WorkerId(name, settings.node))
        stack.callback(bus.close)
        secrets = LogSecrets(
            [tokens.admin, tokens.metrics, *bus_secrets], settings.cameras.values()
        )
        configure_logging(settings.log_level, secrets)

        registry = SummedRegistry()
        ProcessCollector(registry=registry)
        api = ApiRole(settings, bus, registry) if settings.runs("api") else None
        demo = demo and settings.role == "all" and api is not None and api.directory.start_demo()
        cache = CameraListCache(settings, bus, tokens.admin, api.cameras if api else None)
        secrets.cameras = cache.cameras
        workers = _workers(settings, bus, cache.cameras, registry, api)
        records: dict[str, Role] = {"bus": cache} | ({"api": api} if api else {})
        roles: dict[str, ReportsReadiness] = {**records, **workers.roles}
        app = create_app(tokens, registry, roles, api, lambda: (c.id for c in cache.cameras()))

        # The stack stops them in reverse: the cameras first, and the record last, so that the
        # alerts which inference closes on its way out are still stored and sent, and get videos.
        for role in records.values():
            role.start()
            stack.callback(role.stop)
        server = stack.enter_context(serving(app, listener, registry))
        _greet(settings, tokens, local_url(listener), demo)
        workers.start()
        stack.callback(workers.stop)
        while not shutdown.wait(1.0):
            if not server.is_alive():
                raise UserError("the HTTP server stopped; the log above says why")


def _bus(settings: Settings, tokens: Tokens, worker: WorkerId) -> tuple[Bus, list[str]]:
    """The bus, and its secrets."""
    if settings.redis is None:
        return MemoryBus(), []

    from oddframe.service.bus.redis import RedisBus

    url = settings.redis.get_secret_value()
    password = read_secret(settings.redis_password_file) if settings.redis_password_file else None
    bus = RedisBus(url, tokens.admin, password, worker=worker)
    return bus, [*redis_secrets(url), password or ""]


def _workers(
    settings: Settings, bus: Bus, cameras: Cameras, registry: SummedRegistry, api: "ApiRole | None"
) -> "Workers | SpreadWorkers":
    owing = api.evidence.videos.owing_cameras if api else None
    if settings.redis or owing is None:
        return Workers(settings, bus, cameras, registry, owing)

    from oddframe.service.processes.spread import SpreadWorkers

    return SpreadWorkers(settings, bus, cameras, registry, owing)


def _greet(settings: Settings, tokens: Tokens, url: str, demo: bool) -> None:
    log.info("oddframe (role %s) is listening on %s", settings.role, url)
    if len(tokens.admin) < SHORT_TOKEN_CHARS:
        log.warning("the token is short enough to guess; use %d characters", SHORT_TOKEN_CHARS)
    if not settings.runs("api"):
        return
    if file := admin_token_file(settings):
        log.info("the API's token is in %s", file.absolute())
        token = f"$(cat {shlex.quote(str(file.absolute()))})"
    else:
        token = "$ODDFRAME_TOKEN" if os.environ.get("ODDFRAME_TOKEN") else "YOUR_TOKEN"
    log.info("the console is at %s/; sign in with the token", url)
    route = "alerts" if demo else "cameras"
    log.info('try: curl -H "Authorization: Bearer %s" %s/api/v1/%s', token, url, route)
    if settings.role == "all" and not settings.cameras and not demo:
        log.info("the config has no cameras; only those added through the API run")
    if demo:
        log.info("no camera given, so a generated one runs; expect an alert within two minutes")


class ApiRole:
    """The role that owns the data directory. Raises `UserError` if the database is unfit."""

    def __init__(
        self,
        settings: Settings,
        bus: Bus,
        registry: CollectorRegistry,
        timing: WatchdogTiming = _TIMING,
    ) -> None:
        self.settings = settings
        self._running = False
        self.bus = bus
        back_up_before_migration(settings.data_dir)
        self.database = database = Database(settings.data_dir)
        resume_periods(database)
        close_interrupted(database)
        # First, as it may move what the others then read.
        self.directory = cameras = CameraRegistry(settings, CameraStore(database), timing.unix)
        self.alerts = alerts = AlertStore(database)
        self.scores = scores = ScoreStore(database)
        self.health = health = HealthTracker(timing, cameras.fault, cameras.node)
        self.deployments = Deployments(
            CheckpointStore(database),
            cameras,
            health.inference,
            lambda id: health.condition(id).inference,
        )
        self.certificates = Certificates(CameraStore(database), cameras, bus)
        self.alert_feed = AlertFeed(alerts)
        self.score_feed = ScoreFeed()
        self.privacy = Privacy(alerts, cameras)
        self.evidence = Evidence(settings, bus, registry, database, alerts, scores, cameras)
        self.review = Review(database)
        self.fixed_objects = FixedObjectStore(database)
        self.arming = arming = ArmingControl(cameras, database, registry, timing.unix)
        self.search = Search(settings, bus, registry, database, cameras)
        self.notify = Notifier(
            settings, database, alerts, cameras, health, self.privacy, arming, registry
        )
        self.review_feed = ReviewFeed(self.review)
        self.review.listeners.append(self.notify.hear_alerts)
        entry_delays = EntryDelays(alerts, self.review, cameras)
        arming.listeners.append(entry_delays.wake)
        self.wall = Wall(settings, bus, database, cameras, health, arming)
        self.access = AccessControl(database, registry)
        self._intake = ScoreIntake(bus, scores, self.score_feed.put, health, registry)
        self._recorder = recorder = AlertRecorder(
            bus, alerts, health, registry, cameras.masks, cameras.current_id
        )
        recorder.listeners += [
            self.alert_feed.signal.notify,
            self.notify.hear_alerts,
            self.wall.hear_alerts,
        ]
        self._watchdog = watchdog = Watchdog(bus, cameras.ids, health, alerts, recorder)
        exchange = bus.state_exchange()
        self.states = StateStore(settings.data_dir / "state")
        self._mirror = exchange and StateMirror(self.states, exchange)
        registry.register(ApiMetrics(cameras, health, database, alerts.snapshots))

        publishing = Loop("send the camera list", self._publish_cameras, PUBLISH_EVERY_S)
        self._follow_verdicts()
        cameras.on_change, cameras.on_move = publishing.wake, self._forget
        self._pruning = Loop("delete old scores", self._prune, PRUNE_EVERY_S)
        parts = (self.evidence, self.search, self.notify, self.wall, self.access)
        self._loops = (
            recorder.recording,
            publishing,
            self._pruning,
            Loop("take scores", lambda: self._intake.take(_TAKE_S), _GATHER_SCORES_S),
            Loop("hear from the workers", watchdog.listen, timing.tick_s),
            Loop("send checkpoints", lambda: self.deployments.send_wanted(bus), timing.tick_s),
            Loop("keep camera certificates", self.certificates.hear_ingest, timing.tick_s),
            Loop("raise offline alerts", watchdog.check, timing.tick_s),
            Loop("follow the arming schedules", arming.follow_schedules, timing.tick_s),
            Loop("see what triggers an alarm", arming.read_alerts, timing.tick_s),
            entry_delays,
            Loop("give up on old alerts", self.review.lapse, PRUNE_EVERY_S),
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
        self.database.close()

    def readiness(self) -> Readiness:
        problems = [loop.problem for loop in self._loops]
        problems += [self._intake.problem, *self.directory.problems()]
        problems += [*self.evidence.problems(), *self.search.problems(), *self.notify.problems()]
        problems.append(self._mirror.problem if self._mirror else "")
        problems += self.deployments.unreadable.values()
        if not self.database.reserve.whole:
            problems.append(f"the disk of {self.settings.data_dir} is full; free some space")
        for camera in self.directory.ids():
            condition = self.health.condition(camera)
            if condition.status == "degraded":
                problems.append(f"camera {camera}: {condition.detail}")
            if inference := condition.inference:
                problems += [d.detail for d in inference.detectors if d.status == "unavailable"]
                problems.append(OVERLOADED if inference.overloaded else "")
        ready = self._running and not self._recorder.recording.problem
        return Readiness(ready, tuple(dict.fromkeys(filter(None, problems))))

    def cameras(self) -> list[Camera]:
        return self.directory.for_workers()

    def _publish_cameras(self) -> None:
        # Sent first, so that a database that cannot be read holds back no mask.
        self.bus.put_cameras(self.cameras())
        self._follow_verdicts()

    def _follow_verdicts(self) -> None:
        self.directory.set_real_cues(self.review.real_cues())
        self.directory.set_fixed_objects(self.fixed_objects.by_camera())

    def _forget(self, camera: str) -> None:
        """The rows of this id have moved, so what is held of them in memory is read again."""
        self.access.tokens.reload()
        self.notify.mutes.reload()
        self._watchdog.forget(camera)
        self.wall.forget(camera)
        self.wall.hear_alerts()

    def _keep_states(self) -> None:
        if self._mirror:
            self._mirror.sync()

    def _prune(self) -> None:
        while self._running and self._intake.prune(self.settings.score_retention_days):
            self._pruning.beat()
            time.sleep(_BETWEEN_PRUNES_S)


def create_app(
    tokens: Tokens,
    registry: CollectorRegistry,
    roles: Mapping[str, ReportsReadiness],
    api: ApiRole | None,
    worked_on: Callable[[], Iterable[str]] = tuple,
) -> HttpApp:
    """Without the API role there are only /healthz, /readyz and /metrics.

    `worked_on` gives the ids of the cameras that this process's workers know.
    """
    if api is None:
        authenticator = Authenticator(tokens, registry)
        app = HttpApp(authenticator, ())
        app.include_router(process_routes(authenticator, registry, roles, worked_on))
        return app

    cameras, alerts, access, database = api.directory, api.alerts, api.access, api.database
    sessions = access.open_sessions(tokens.admin)
    authenticator = Authenticator(tokens, registry, access.tokens, sessions)
    app = HttpApp(authenticator, api.settings.frame_origins)
    app.include_router(
        process_routes(authenticator, registry, roles, lambda: (*worked_on(), *cameras.ids()))
    )
    app.include_api(session_routes(authenticator, sessions), bearer=False)
    app.include_api(
        camera_routes(
            cameras, api.health, api.deployments, api.scores, api.wall, api.fixed_objects, access
        ),
        discovery_routes(cameras, api.health, access),
        import_routes(cameras, api.health, access),
        arming_routes(api.arming, cameras),
        certificate_routes(cameras, api.certificates, access),
        checkpoint_routes(api.deployments, access),
        alert_routes(alerts, api.privacy),
        evidence_routes(
            alerts, api.evidence, cameras, database, api.review, api.privacy, api.settings.timezone
        ),
        review_routes(api.review, alerts),
        search_routes(api.search.searcher, cameras, alerts),
        report_routes(database, cameras, api.health.timing.unix),
        notification_routes(api.notify, cameras),
        wall_routes(
            api.wall, cameras, api.scores, api.states, database, access, api.health.timing.unix
        ),
        access_routes(access.tokens, database, cameras),
    )
    feeds = api.alert_feed, api.review_feed, api.score_feed
    app.include_api(Sockets(registry, feeds, api.wall.live).router, bearer=False)
    app.include_router(link_routes(api.notify, api.review, cameras))
    app.include_router(reference_routes(app))
    app.include_router(web_routes())
    return app
