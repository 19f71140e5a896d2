"""A clip's way from the bus, where `ingest/reader.py` put it, to scores and alert events.

Starting, stopping and reporting come first. From `_step` on, this file is in the clip's order:

    take      `Backlogs` takes each camera's next clip from the bus
    batch     `_batches` masks the clips, and shares out the costly work
    score     `_score` runs each camera's pipeline, which is `models/pipeline/camera.py`
    send      `_send` puts the scores on the bus, and the alert events in the outbox

Next, `alerts/recorder.py` takes the alert events from the bus.
"""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from prometheus_client import CollectorRegistry

from oddframe.models.core.settings import NO_OBJECT_MODEL, NO_SEARCH_MODEL
from oddframe.models.core.timing import timed
from oddframe.models.detectors.catalogue import built_in_with
from oddframe.models.pipeline.camera import Result
from oddframe.models.pipeline.detectors import Budget
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.clip import Clip
from oddframe.service.bus.base import REPORT_EVERY_S, Bus, CameraClip
from oddframe.service.bus.messages import InferenceReport
from oddframe.service.config.camera import Camera, with_fallbacks
from oddframe.service.config.settings import Settings
from oddframe.service.inference.backlog import MAX_BATCH, Backlogs
from oddframe.service.inference.capacity import CameraShedder
from oddframe.service.inference.events import Output
from oddframe.service.inference.loader import CheckpointCache, Loader, ModelLoaders
from oddframe.service.inference.owned import OwnedCameras, isolated
from oddframe.service.inference.shedding import (
    INGEST_LAG_WEIGHT,
    OBJECTS_SHED,
    OVERLOADED,
    UNWATCHED,
    share_served,
)
from oddframe.service.inference.states import StateSync
from oddframe.service.inference.taps import PictureTap, SearchTap
from oddframe.service.inference.things import ThingIndexer, ThingTap
from oddframe.service.inference.worker import CameraWorker, InferenceTiming
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.runtime.loop import Loop
from oddframe.service.runtime.roles import Readiness

_REVIEW_TICKS = 2
_STOP_TIMEOUT_S = 5.0
_SCORES_NOTHING = "no detector runs on any camera"
_OBJECTS_LOADING = "the object detector is loading; until then, alerts go out unchecked"

log = logging.getLogger(__name__)


class _Job(NamedTuple):
    """A clip that is ready for its camera's pipeline."""

    worker: CameraWorker
    clip: Clip
    budget: Budget
    captured_at_s: float


class InferenceRole:
    """Scores the clips of the cameras that this replica owns.

    One thread scores. Loading, saving, reporting and sending each have their own.
    """

    def __init__(
        self,
        settings: Settings,
        bus: Bus,
        cameras: Callable[[], Sequence[Camera]],
        registry: CollectorRegistry,
        engine: Engine | None = None,
        timing: InferenceTiming | None = None,
    ) -> None:
        self._settings, self._streams, self._cameras = settings, bus.streams, cameras
        self._engine = engine or Engine(settings.backbone, settings.device, settings.object_model)
        self._timing = timing or InferenceTiming()
        self._leases = bus.leases("inference")
        self._output = Output(bus, registry, self._leases.is_sure, settings.data_dir / "outbox")
        self._backbone = Loader("the backbone", self._load_backbone, self._timing.backbone_retry_s)
        self._objects = Loader(
            "the object detector", self._load_object_detector, self._timing.backbone_retry_s
        )
        self._loaders = ModelLoaders(self._timing.retry_s)
        self._engine.build = self._loaders.build
        self._cache = CheckpointCache(settings.data_dir / "deployed", bus, self._timing.tick_s)
        self._pictures = PictureTap(bus, registry)
        self._search = SearchTap(bus, self._engine, registry)
        self._things = ThingTap(bus, registry)
        indexes = self._engine.holds_networks and settings.search_model != NO_SEARCH_MODEL
        indexer = bus, settings.search_model, self._things.dropped, self._timing.backbone_retry_s
        self._indexers = [ThingIndexer(*indexer)] if indexes else []
        self._taps: list[PictureTap | SearchTap | ThingTap | ThingIndexer]
        self._taps = [self._pictures, self._search, self._things, *self._indexers]
        self._states = StateSync(settings.data_dir / "state", bus.state_exchange())
        self._owned = OwnedCameras(
            self._leases, self._states, self._output, self._new_worker, self._pictures.forget
        )
        self._workers = self._owned.workers
        self._reports: list[InferenceReport] = []
        self._readiness = Readiness(False, ("starting",))
        self._backlogs = Backlogs(bus.streams, self._workers, self._timing)
        self._capacity = CameraShedder()
        self._listed: Sequence[Camera] = ()
        self._taken_at = self._objects_due_at = self._review_at = 0.0
        self._scorer = Loop(
            "score clips", self._step, stuck_s=self._timing.stuck_s, on_stop=self._release
        )
        self._reporter = Loop(
            "report on cameras", self._report, min(REPORT_EVERY_S, 4 * self._timing.tick_s)
        )

    def start(self) -> None:
        # With no camera yet, the first one to come will most likely have the defaults.
        defaults = set(self._settings.defaults.detectors)
        if not self._cameras() and built_in_with("embedding") & defaults:
            self._backbone.want()
        self._want_objects(not self._cameras() and bool(built_in_with("objects") & defaults))
        for part in (self._output.outbox, self._leases, self._states, self._cache, *self._taps):
            part.start()
        self._scorer.start()
        self._reporter.start()

    def stop(self) -> None:
        for loop in (self._scorer, self._reporter, self._backbone, self._objects, self._cache):
            loop.stop()
        self._scorer.join(_STOP_TIMEOUT_S)
        for part in (*self._taps, self._output.outbox, self._states, self._leases):
            part.stop()

    def readiness(self) -> Readiness:
        fault = "not running" if self._scorer.stopping else self._scorer.fault
        return Readiness(False, (fault,)) if fault else self._readiness

    @property
    def unwatched(self) -> Collection[str]:
        """The cameras that this process's ingest is to stop reading."""
        return self._capacity.unwatched

    def _follow_cameras(self) -> None:
        cameras = self._listed = self._cameras()
        # A replica loads the backbone before it takes cameras from one that has it. A checkpoint
        # that needs it says so only once it has been read.
        needed = any(built_in_with("embedding") & {*each.detectors} for each in cameras)
        if needed:
            self._backbone.want()
        self._want_objects(any(map(_reads_objects, cameras)))
        able = (not needed or self._engine.backbone is not None) and not self._awaits_objects
        self._owned.follow(cameras, able=able)

    def _want_objects(self, needed: bool) -> None:
        if needed and self._settings.object_model != NO_OBJECT_MODEL:
            self._objects.want()
            self._objects_due_at = self._objects_due_at or (
                time.monotonic() + self._timing.objects_wait_s
            )

    @property
    def _awaits_objects(self) -> bool:
        """Cameras can do without them, so only the first try is waited for, and not for ever."""
        return self._objects.loading and time.monotonic() < self._objects_due_at

    def _new_worker(self, camera: Camera, inherited: bool) -> CameraWorker:
        states = self._states.of(camera, self._leases.is_sure)
        shared = self._engine, self._cache, self._loaders, states, self._output, self._timing
        return CameraWorker(camera, *shared, inherited=inherited)

    def _load_backbone(self) -> None:
        log.info("loading the backbone; `scene` runs meanwhile")
        users = [each for each in self._cameras() if built_in_with("prompts") & {*each.detectors}]
        self._engine.load_backbone(list({text for camera in users for text in camera.prompts}))

    def _load_object_detector(self) -> None:
        log.info(_OBJECTS_LOADING)
        self._engine.load_object_detector()

    def _object_problem(self) -> str:
        """Why alerts go out unchecked. Also has the detector loaded, or loaded again."""
        needed = any(worker.needs_objects for worker in self._workers.values())
        self._want_objects(needed)
        if self._engine.object_detector is None and self._engine.object_failure:
            self._objects.reload(self._engine.object_failure)
        return (
            _OBJECTS_LOADING if self._objects.loading else self._objects.problem if needed else ""
        )

    def _release(self) -> None:
        self._loaders.stop()
        self._owned.release_all()

    def _describe(self) -> None:
        """Leave what other threads may ask for, so that they never touch a pipeline."""
        workers = self._workers.values()
        if any(worker.needs_backbone for worker in workers):
            self._backbone.want()
        self._cache.want(
            [each for worker in workers for each in worker.resolved.missing],
            [each for worker in workers for each in with_fallbacks(worker.camera.deployed)],
        )
        if self._engine.backbone is None and self._engine.failure:
            self._backbone.reload(self._engine.failure)
        loading, missing = self._backbone.loading, self._backbone.problem
        problems = ["the backbone is loading"] if loading else [missing] if missing else []
        unchecked = self._object_problem()
        loading |= self._awaits_objects
        problems += [unchecked] if unchecked else []
        problems += [OVERLOADED] if any(worker.shedder.overloaded for worker in workers) else []
        problems += [OBJECTS_SHED] if any(each.shedder.sheds_objects for each in workers) else []
        problems += filter(
            None, [self._engine.problem, self._states.problem, self._output.outbox.problem]
        )
        problems += [each.problem for each in self._indexers if each.problem]
        reports = []
        for name, worker in self._workers.items():
            flags = {"objects_loading": self._awaits_objects, "unwatched": name in self.unwatched}
            with isolated(worker):
                reports.append(worker.report(missing, unchecked, **flags))
            problems += worker.problems()
        problems += [f"camera {name}: {UNWATCHED}" for name in self.unwatched]
        blind = bool(workers) and not any(worker.scoring for worker in workers)
        problems += [_SCORES_NOTHING] if blind else []
        self._reports, self._readiness = reports, Readiness(not (loading or blind), tuple(problems))

    def _report(self) -> None:
        # The API takes silence for blindness, and would take the last reports for health.
        if self._scorer.stopping or self._scorer.fault:
            return
        reports, undelivered = [], self._output.outbox.undelivered()
        for report in self._reports:
            alerts = sorted({*report.open_alerts, *undelivered.get(report.camera, ())})
            reports.append(report.model_copy(update={"open_alerts": tuple(alerts)}))
        self._streams.put_reports(reports)

    @timed("other detectors, alerts")
    def _step(self) -> None:
        if self._scorer.stopping:
            return
        if time.monotonic() >= self._review_at or self._cameras() is not self._listed:
            self._review()
        self._taken_at = time.monotonic()
        backbone = self._engine.backbone
        work = self._backlogs.take(gather=bool(backbone and backbone.batches))
        for camera, count in self._streams.discarded_clips().items():
            if camera in self._workers:
                self._output.discarded.labels(camera).inc(count)
        for batch in self._batches(work):
            self._score(batch)
        # One whose clip has ended its pipeline needs another before its next clip.
        self._maintain(worker for worker, _ in work if worker.pipeline is None)

    def _review(self) -> None:
        """All that visits every camera. It goes by the clock, as passes grow with the cameras."""
        self._loaders.poll()
        self._follow_cameras()
        self._backlogs.follow()
        self._maintain(self._workers.values())
        if self._backbone.loading or self._objects.loading:
            self._capacity.excuse(time.monotonic())
        self._capacity.review(time.monotonic(), self._workers, lambda id: self._workers[id].worth)
        self._describe()
        self._review_at = time.monotonic() + _REVIEW_TICKS * self._timing.tick_s

    def _maintain(self, workers: Iterable[CameraWorker]) -> None:
        for worker in workers:
            self._scorer.beat()
            with isolated(worker):
                worker.maintain(self._taken_at)

    def _batches(self, work: list[tuple[CameraWorker, CameraClip]]) -> list[list[_Job]]:
        """A camera that has lately failed gets a batch of its own."""
        alone, together, now = [], [], time.monotonic()
        # Clips that waited for a new owner, or for Redis, say nothing of the load.
        waits_s = [
            now - max(item.queued_at, worker.held_since) + INGEST_LAG_WEIGHT * item.unread_s
            for worker, item in work
        ]
        share = share_served(waits_s, self._timing.shed_after_s)
        for (worker, item), wait_s in zip(work, waits_s, strict=True):
            # With Redis, ingest is elsewhere, and another replica may have room.
            if not self._settings.redis:
                self._capacity.hear(item.camera, wait_s - self._timing.shed_after_s)
            with isolated(worker):
                clip = worker.receive(item)
            if worker.pipeline is None:
                self._output.discarded.labels(item.camera).inc()
                continue
            job = _Job(worker, clip, worker.shedder.budget(share, worker.specs), item.captured_at_s)
            if worker.suspect:
                alone.append([job])
            else:
                together.append(job)
        return alone + [together[at : at + MAX_BATCH] for at in range(0, len(together), MAX_BATCH)]

    def _score(self, batch: list[_Job]) -> None:
        """Runs the pipelines. A batch that fails is split, so that one camera fails alone."""
        self._scorer.beat()
        clips = [(job.worker.pipeline, job.clip) for job in batch if job.worker.pipeline]
        try:
            results = self._engine.process(clips, [job.budget for job in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0].worker.fail(error)
                self._output.discarded.labels(batch[0].worker.camera.id).inc()
                return
            log.warning("a batch failed with %r; scoring its clips one by one", error)
            for job in batch:
                self._score([job])
        else:
            self._send(batch, results)

    def _send(self, batch: list[_Job], results: Sequence[Result]) -> None:
        """The end of inference: `alerts/recorder.py` takes each alert event from the bus."""
        scores = []
        for (worker, clip, budget, _), result in zip(batch, results, strict=True):
            wanted_backbone = worker.needs_backbone and self._engine.backbone is not None
            wanted_objects = worker.needs_objects and self._engine.object_detector is not None
            if worker.shedder.settle(
                budget, result, wanted_backbone=wanted_backbone, wanted_objects=wanted_objects
            ):
                self._output.shed.labels(worker.camera.id).inc()
            if worker.needs_objects and result.seen and result.seen.objects is None:
                self._output.unchecked.labels(worker.camera.id).inc()
            with isolated(worker):
                scores += worker.publish(result, clip)
        self._output.send_scores(scores)
        self._output.batch_size.observe(len(batch))
        for job, result in zip(batch, results, strict=True):
            camera = job.worker.camera.id
            self._output.scored.labels(camera).inc()
            self._output.skipped.labels(camera).inc(int(result.skipped))
            self._output.latency.observe(max(0.0, CLOCK.now() - job.captured_at_s))
            self._pictures.see(camera, result)
            self._search.see(job.worker.camera, result)
            self._things.see(job.worker.camera, result)


def _reads_objects(camera: Camera) -> bool:
    return bool(
        camera.rules or camera.usual_hours or built_in_with("objects") & {*camera.detectors}
    )
