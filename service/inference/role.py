"""The inference role: clips in; scores, alert events and reports out."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from prometheus_client import CollectorRegistry

from oddframe.models.engine import Engine
from oddframe.service.bus.base import CLIPS_PER_CAMERA, REPORT_EVERY_S, Bus, BusError, CameraClip
from oddframe.service.checkpoints.assigning import with_fallbacks
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import Settings
from oddframe.service.inference.depot import Depot
from oddframe.service.inference.holdings import Holdings, isolated
from oddframe.service.inference.loader import Loader, Models
from oddframe.service.inference.output import Output
from oddframe.service.inference.porter import Porter
from oddframe.service.inference.shedding import INGEST_LAG_WEIGHT, OVERLOADED, Turn, share_of_looks
from oddframe.service.inference.slot import Slot, Timing
from oddframe.service.inference.states import LearnedStates
from oddframe.service.inference.tap import Tap
from oddframe.service.messages import InferenceReport
from oddframe.service.roles import Readiness
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.runtime.loop import Loop
from oddframe.service.search.tap import Sighter
from oddframe.service.state.shelf import Shelf
from oddframe.service.wall.tap import PictureTap

MAX_BATCH = 32
_STOP_TIMEOUT_S = 5.0
_SCORES_NOTHING = "no detector runs on any camera"

log = logging.getLogger(__name__)


class InferenceRole:
    """One thread scores. Loading, saving, reporting and sending each have their own."""

    def __init__(
        self,
        settings: Settings,
        bus: Bus,
        cameras: Callable[[], Sequence[Camera]],
        registry: CollectorRegistry,
        engine: Engine | None = None,
        timing: Timing | None = None,
    ) -> None:
        self._settings = settings
        self._bus = bus
        self._cameras = cameras
        self._engine = engine or Engine(settings.backbone, settings.device)
        self._timing = timing or Timing()
        self._tenure = bus.tenure("inference")
        self._output = Output(bus, registry, self._tenure.is_sure, settings.data_dir / "outbox")
        self._loader = Loader("the backbone", self._load_backbone, self._timing.backbone_retry_s)
        self._models = Models(self._timing.retry_s)
        self._engine.build = self._models.build
        self._depot = Depot(settings.data_dir / "deployed", bus, self._timing.tick_s)
        self._taps: list[Tap] = [tap(bus, self._engine, registry) for tap in (PictureTap, Sighter)]
        self._disk = ThreadPoolExecutor(1, thread_name_prefix="learned-state")
        self._shelf = Shelf(settings.data_dir / "state")
        self._porter = Porter(self._shelf, bus.state_exchange())
        self._holdings = Holdings(
            self._tenure, self._porter, self._disk, self._output, self._new_slot, self._forget
        )
        self._slots = self._holdings.slots
        self._reports: list[InferenceReport] = []
        self._readiness = Readiness(False, ("starting",))
        self._taken_at = 0.0
        self._scorer = Loop(
            "score clips", self._step, stuck_s=self._timing.stuck_s, on_stop=self._release
        )
        self._reporter = Loop(
            "report on cameras", self._report, min(REPORT_EVERY_S, 4 * self._timing.tick_s)
        )

    def start(self) -> None:
        # With no camera yet, the first one to come will most likely have the defaults.
        if not self._cameras() and _on_backbone(self._settings.defaults.detectors):
            self._loader.want()
        self._output.outbox.start()
        self._tenure.start()
        self._porter.start()
        self._depot.start()
        for tap in self._taps:
            tap.start()
        self._scorer.start()
        self._reporter.start()

    def stop(self) -> None:
        self._scorer.stop()
        self._reporter.stop()
        self._loader.stop()
        self._depot.stop()
        self._scorer.join(_STOP_TIMEOUT_S)
        for tap in self._taps:
            tap.stop()
        self._output.outbox.stop()
        self._disk.shutdown()
        self._porter.stop()
        self._tenure.stop()

    def readiness(self) -> Readiness:
        fault = "not running" if self._scorer.stopping else self._scorer.fault
        return Readiness(False, (fault,)) if fault else self._readiness

    def _load_backbone(self) -> None:
        log.info("loading the backbone; `scene` runs meanwhile")
        users = [camera for camera in self._cameras() if "prompts" in camera.detectors]
        self._engine.load_backbone(list({text for camera in users for text in camera.prompts}))

    def _step(self) -> None:
        if self._scorer.stopping:
            return
        self._models.poll()
        self._follow_cameras()
        for slot in self._slots.values():
            self._scorer.beat()
            with isolated(slot):
                slot.tend(self._taken_at)
        self._describe()
        self._taken_at = time.monotonic()
        self._score(self._take())

    def _release(self) -> None:
        self._models.stop()
        self._holdings.release_all()

    def _follow_cameras(self) -> None:
        cameras = self._cameras()
        # A replica loads the backbone before it takes cameras from one that has it.
        needed = any(_on_backbone(each.detectors) for each in cameras)
        if needed:
            self._loader.want()
        self._holdings.follow(cameras, able=not needed or self._engine.backbone is not None)

    def _new_slot(self, camera: Camera, inherited: bool) -> Slot:
        states = LearnedStates(self._shelf, camera, self._disk, self._tenure.is_sure)
        shared = self._engine, self._depot, self._models, states, self._output, self._timing
        return Slot(camera, *shared, inherited=inherited)

    def _forget(self, camera: str) -> None:
        for tap in self._taps:
            tap.forget(camera)

    def _take(self) -> list[tuple[Slot, CameraClip]]:
        """Each camera's next clip. Waits only until the first one comes, or a GPU's deadline."""
        hungry = [name for name, slot in self._slots.items() if not slot.backlog]
        wait_s = self._timing.tick_s if len(hungry) == len(self._slots) else 0
        try:
            behind = [
                item.camera
                for item in self._gather(hungry, wait_s)
                if item.clip.index > self._slots[item.camera].last_index + 1
            ]
            # Under overload the bus would drop a clip before each one taken, and detectors that
            # need context would never score. After a gap, take the whole run while it is there.
            for _ in range(CLIPS_PER_CAMERA - 1 if behind else 0):
                self._into_backlogs(self._bus.take_clips(behind, 0))
        except BusError:
            time.sleep(wait_s)
            for slot in self._slots.values():
                slot.held_since = time.monotonic()
        for camera, count in self._bus.discarded_clips().items():
            if camera in self._slots:
                self._output.discarded.labels(camera).inc(count)
        return [(slot, slot.backlog.popleft()) for slot in self._slots.values() if slot.backlog]

    def _gather(self, hungry: list[str], wait_s: float) -> list[CameraClip]:
        items = self._into_backlogs(self._bus.take_clips(hungry, wait_s))
        if items and (backbone := self._engine.backbone) and backbone.batches:
            deadline = min(item.queued_at for item in items) + self._timing.gather_s
            while len(items) < min(MAX_BATCH, len(hungry)):
                if (left_s := deadline - time.monotonic()) <= 0:
                    break
                rest = [name for name in hungry if not self._slots[name].backlog]
                items += self._into_backlogs(self._bus.take_clips(rest, left_s))
        return items

    def _into_backlogs(self, items: list[CameraClip]) -> list[CameraClip]:
        for item in items:
            self._slots[item.camera].backlog.append(item)
        return items

    def _score(self, work: list[tuple[Slot, CameraClip]]) -> None:
        together, now = [], time.monotonic()
        # Clips that waited for a new owner, or for Redis, say nothing of the load.
        waits_s = [
            now - max(item.queued_at, slot.held_since) + INGEST_LAG_WEIGHT * item.unread_s
            for slot, item in work
        ]
        share = share_of_looks(waits_s, self._timing.shed_after_s)
        for slot, item in work:
            slot.last_index = item.clip.index
            with isolated(slot):
                slot.follow_clock(item)
                item = replace(item, clip=slot.mask(item))
            if slot.watch is None:
                self._output.discarded.labels(item.camera).inc()
            elif slot.suspect:
                self._score_batch([(slot, item, slot.turn(share))])
            else:
                together.append((slot, item, slot.turn(share)))
        for first in range(0, len(together), MAX_BATCH):
            self._score_batch(together[first : first + MAX_BATCH])

    def _score_batch(self, batch: list[tuple[Slot, CameraClip, Turn]]) -> None:
        self._scorer.beat()
        clips = [(slot.watch, item.clip) for slot, item, _ in batch if slot.watch]
        looks, runs = zip(*(turn for _, _, turn in batch), strict=True)
        try:
            results = self._engine.process(clips, looks, runs)
        except Exception as error:
            if len(batch) == 1:
                batch[0][0].fail(error)
                self._output.discarded.labels(batch[0][1].camera).inc()
            else:
                log.warning("a batch failed with %r; scoring its clips one by one", error)
                for one in batch:
                    self._score_batch([one])
            return
        scores = []
        for (slot, item, turn), result in zip(batch, results, strict=True):
            if result.seen and result.seen.embedding is not None:
                slot.allowance.spend()
            unseen = not (turn.look or result.skipped) and slot.needs_backbone
            if (unseen and self._engine.backbone) or not turn.run:
                slot.allowance.note_shed()
                self._output.shed.labels(item.camera).inc()
            with isolated(slot):
                scores += slot.accept(result, item.clip)
        self._output.send_scores(scores)
        self._output.batch_size.observe(len(batch))
        for (_, item, _), result in zip(batch, results, strict=True):
            self._output.scored.labels(item.camera).inc()
            self._output.skipped.labels(item.camera).inc(int(result.skipped))
            self._output.latency.observe(max(0.0, CLOCK.now() - item.captured_at_s))
            for tap in self._taps:
                tap.see(item.camera, result)

    def _describe(self) -> None:
        """Leave what other threads may ask for, so that they never touch a watch."""
        slots = self._slots.values()
        if any(slot.needs_backbone for slot in slots):
            self._loader.want()
        self._depot.want(
            [each for slot in slots for each in slot.missing],
            [each for slot in slots for each in with_fallbacks(slot.camera.deployed)],
        )
        if self._engine.backbone is None and self._engine.failure:
            self._loader.reload(self._engine.failure)
        loading, missing = self._loader.loading, self._loader.problem
        problems = ["the backbone is loading"] if loading else [missing] if missing else []
        problems += [OVERLOADED] if any(slot.allowance.overloaded for slot in slots) else []
        problems += filter(
            None, [self._engine.problem, self._porter.problem, self._output.outbox.problem]
        )
        reports = []
        for slot in slots:
            with isolated(slot):
                reports.append(slot.report(missing))
            problems += slot.problems()
        blind = bool(slots) and not any(slot.scoring for slot in slots)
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
        self._bus.put_reports(reports)


def _on_backbone(detectors: Sequence[str]) -> bool:
    """A checkpoint that needs it says so once it has been read."""
    return "events" in detectors or "prompts" in detectors
