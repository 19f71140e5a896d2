"""One camera inside the inference role."""

import logging
import math
import time
from collections import deque
from dataclasses import dataclass, replace

from oddframe.models.alerting.describing import descriptors_of
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.core.types import Polygon, State
from oddframe.models.detectors.base import DetectorSpec
from oddframe.models.detectors.catalogue import find_detector
from oddframe.models.pipeline.camera import CameraPipeline, Result
from oddframe.models.pipeline.engine import Engine
from oddframe.models.pipeline.rule_stage import blind_rule
from oddframe.models.pipeline.saved_states import TAMPER_STATE, state_names
from oddframe.models.video.clip import CLIP_S, Clip
from oddframe.models.video.zones import black_out
from oddframe.service.bus.base import CLIPS_PER_CAMERA, CameraClip
from oddframe.service.bus.messages import DetectorReport, InferenceReport, ScoreItem
from oddframe.service.config.camera import Camera, detector_names, with_fallbacks
from oddframe.service.inference.detectors import (
    WAITS_FOR_BACKBONE,
    ResolvedDetectors,
    absent_report,
    resolve_detectors,
    running_report,
)
from oddframe.service.inference.events import AlertEventBuilder, Sink, score_item
from oddframe.service.inference.loader import CheckpointCache, ModelLoaders
from oddframe.service.inference.shedding import OBJECTS_SHED, LoadShedder
from oddframe.service.inference.states import LearnedStates

# A clip that is this much later than its arrival explains follows a step of the clock.
_STEP_S = 10.0
# An anomaly waits this many times `quiet_s` for its video, as while ingest replicas hand over.
_ANOMALY_WAITS = 2.5

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class InferenceTiming:
    """The inference role's delays. `quiet_s` without a clip ends a camera's run.

    Clips that wait longer than `shed_after_s` are overload. A GPU waits `gather_s` to fill a batch.
    Scoring that gets nowhere for `stuck_s` is stuck. The role is ready without an object detector
    that is still loading after `objects_wait_s`.
    """

    tick_s: float = 0.25
    quiet_s: float = 6.0
    save_s: float = 60.0
    retry_s: float = 10.0
    backbone_retry_s: float = 60.0
    objects_wait_s: float = 300.0
    shed_after_s: float = 1.6
    gather_s: float = 0.05
    stuck_s: float = 30.0


class CameraWorker:
    """Keeps one camera's pipeline running: starts, changes, saves and reports on it.

    It belongs to the scoring thread. Without a `pipeline`, `failure` says why.
    """

    def __init__(
        self,
        camera: Camera,
        engine: Engine,
        cache: CheckpointCache,
        loaders: ModelLoaders,
        states: LearnedStates,
        output: Sink,
        timing: InferenceTiming,
        *,
        inherited: bool = False,
    ) -> None:
        self.camera, self.states = camera, states
        self._engine, self._cache, self._loaders = engine, cache, loaders
        self._output, self._timing = output, timing
        self.pipeline: CameraPipeline | None = None
        self.resolved = ResolvedDetectors()
        self.failure = ""
        # Set by a failure, cleared by a success: until then it must not fail others' batches.
        self.suspect = False
        self.backlog: deque[CameraClip] = deque(maxlen=CLIPS_PER_CAMERA)
        self.last_index = -1
        self.held_since = time.monotonic()
        self.shedder = LoadShedder(camera.id)
        self._alerts = AlertEventBuilder(camera.id, camera.key, inherited=inherited)
        self._ingest_masks: tuple[Polygon, ...] = ()
        self._carried: dict[str, State] = {}
        self._resolved_for: object = None
        self._failed: dict[str, str] = {}
        self._quiet_at: float | None = None
        self._save_at = time.monotonic() + timing.save_s
        self._retry_at = 0.0
        self._last_clip: tuple[float, float] | None = None

    @property
    def specs(self) -> list[DetectorSpec]:
        return [runner.spec for runner in self.pipeline.detectors.runners] if self.pipeline else []

    @property
    def needs_backbone(self) -> bool:
        return self.resolved.waits_for_backbone or any(spec.needs_backbone for spec in self.specs)

    @property
    def needs_objects(self) -> bool:
        return bool(self.pipeline and self.pipeline.needs_objects)

    @property
    def scoring(self) -> bool:
        """Whether a detector that can alert would score the next clip."""
        runners = self.pipeline.detectors.runners if self.pipeline and not self.suspect else []
        return any(runner.scorer and not runner.shadow for runner in runners)

    @property
    def worth(self) -> int:
        """Under overload, a camera with an open alert is kept longest, then one with rules."""
        return 2 * bool(self._alerts.ids()) + bool(self.camera.rules)

    def receive(self, item: CameraClip) -> Clip:
        """The clip with every mask black, once the pipeline has caught up with its clock."""
        self.last_index = item.clip.index
        self._follow_clock(item)
        # Ingest hears of a change of masks at another moment. Until both have, all apply.
        if item.masks != self._ingest_masks:
            self._ingest_masks = item.masks
            self._configure()
        return black_out(item.clip, self._masks())

    def publish(self, result: Result, clip: Clip | None = None) -> list[ScoreItem]:
        """Sends a result's alert events, and returns its scores, to be sent with the batch's."""
        assert self.pipeline
        if clip is not None:
            self._quiet_at = time.monotonic() + self._timing.quiet_s
            self.suspect = False
            self.states.count_clip()
        shadow = detector_names(self.pipeline.settings.shadow)
        live = [(name, score) for name, score in result.scores if name not in shadow]
        descriptors = descriptors_of([score for _, score in live], result.seen)
        objects = (result.seen and result.seen.objects) or ()
        view = self.camera.view_key + self.pipeline.observer.view_epoch
        events = self._alerts.take(result.changes, clip, descriptors, view, objects, live)
        self._output.send_events(events)
        overloaded = self.shedder.overloaded
        return [
            score_item(self.camera.id, name, score, name in shadow, overloaded=overloaded)
            for name, score in result.scores
        ]

    def change(self, camera: Camera) -> None:
        """New settings. What was learned carries over, even on a full disk."""
        before, self.camera = self.camera, camera
        if _wanted(camera) != _wanted(before):
            self._retry_at = 0.0
            if self.pipeline:
                self._swap(self.pipeline)
        if camera.pipeline_settings() != before.pipeline_settings():
            self._configure()
            self._retry_at = 0.0

    def maintain(self, taken_at: float) -> None:
        """Start, swap, flush or save when due. The bus was last asked for clips at `taken_at`."""
        now, news = time.monotonic(), self._resolved_for != self._supplies()
        # A checkpoint gives its place back while the backbone that it needs is gone.
        unsettled = bool(self.resolved.absent) or (bool(self.camera.deployed) and news)
        due = now >= self._retry_at or (unsettled and news)
        if self.pipeline is None:
            if due:
                self._start()
            return
        if overdue := self.pipeline.incidents.overdue():
            self.publish(Result([], overdue))
        if (unsettled and due) or self.pipeline.detectors.failures():
            self._swap(self.pipeline)
        if self.pipeline is None:
            return
        self._engine.start_detectors(self.pipeline, self._engine.backbone)
        if self._quiet_at is not None and taken_at >= self._quiet_at and not self.backlog:
            self._flush(self.pipeline, wait_s=_ANOMALY_WAITS * self._timing.quiet_s)
        if now >= self._save_at:
            self._save_at = now + self._timing.save_s
            self._save(self.pipeline)

    def skip(self, gap_s: float) -> None:
        """Recordings have a gap: does at once what `maintain` would have done in that time."""
        if self.pipeline and gap_s >= self._timing.quiet_s:
            waits = gap_s < (1 + _ANOMALY_WAITS) * self._timing.quiet_s
            self._flush(self.pipeline, wait_s=math.inf if waits else 0.0)

    def save(self) -> None:
        if self.pipeline:
            self._save(self.pipeline, last=True)

    def release(self, *, handing_over: bool = False) -> None:
        """Open alerts are closed, unless another replica is about to go on with them."""
        if self.pipeline:
            if not handing_over:
                self._flush(self.pipeline, last=True)
            self._carried |= self._save(self.pipeline, last=True)
            self.pipeline = None

    def fail(self, error: Exception) -> None:
        """Drop the pipeline, whose memory cannot be trusted, and start again from disk later."""
        expected = isinstance(error, UserError)
        failure = str(error) if expected else f"scoring failed with {error!r}; see the log"
        if failure != self.failure:
            log.error(
                "camera %s: %s", self.camera.id, failure, exc_info=None if expected else error
            )
        self.pipeline, self.failure, self.suspect = None, failure, True
        self._retry_at = time.monotonic() + self._timing.retry_s
        self._output.send_events(self._alerts.close_all())

    def report(
        self, backbone_problem: str, object_problem: str, *, objects_loading: bool, unwatched: bool
    ) -> InferenceReport:
        """Detectors that wait for a backbone which cannot be had are unavailable.

        Those that read objects run without them, and say so.
        """
        backbone = self._engine.backbone
        failed = {"status": "unavailable", "detail": backbone_problem}
        return InferenceReport(
            camera=self.camera.id,
            detectors=tuple(
                each.model_copy(update=failed)
                if backbone_problem and each.detail == WAITS_FOR_BACKBONE
                else each
                for each in self.resolved.absent + self._detector_reports(object_problem)
            ),
            open_alerts=tuple(self._alerts.ids()),
            tamper=self.pipeline.tamper if self.pipeline else None,
            backbone=backbone.fingerprint if backbone else None,
            deployed=self.camera.deployed,
            overloaded=self.shedder.overloaded,
            unwatched=unwatched,
            rules_problem=self._rules_problem(object_problem, loading=objects_loading),
            rules_loading=objects_loading,
        )

    def problems(self) -> list[str]:
        problems = filter(None, [self.failure, *self.resolved.refusals, *self.states.problems()])
        return [f"camera {self.camera.id}: {problem}" for problem in problems]

    def _rules_problem(self, object_problem: str, *, loading: bool) -> str:
        if not self.camera.rules:
            return ""
        if self.pipeline is None:
            return self.failure or "its detectors are loading"
        if loading:
            return "the object detector is loading"
        if (detector := self._engine.object_detector) is None:
            return object_problem or "objects are turned off; take `object_model: none` out"
        return blind_rule(self.pipeline.settings, tuple(detector.labels))

    def _detector_reports(self, object_problem: str) -> list[DetectorReport]:
        if self.pipeline is None:
            wanted = self.camera if self._resolved_for is None else self.resolved
            return [
                absent_report(source, source in wanted.shadow, "unavailable", self.failure)
                for source in wanted.detectors + wanted.shadow
            ]
        return [
            running_report(
                runner,
                self.states.problem(runner.spec.name),
                object_problem or (OBJECTS_SHED if self.shedder.sheds_objects else ""),
                frozen=self.pipeline.settings.frozen,
                overloaded=self.shedder.overloaded,
            )
            for runner in self.pipeline.detectors.runners
        ]

    def _follow_clock(self, item: CameraClip) -> None:
        """By the clips themselves, as the clock that steps is ingest's."""
        last, self._last_clip = self._last_clip, (item.clip.span.end_s, item.queued_at)
        if last and self.pipeline:
            gap_s = item.clip.span.start_s - last[0]
            step_s = gap_s - max(0.0, item.queued_at - last[1] - CLIP_S)
            if gap_s < -CLIP_S or step_s > _STEP_S:
                self._output.send_scores(self.publish(self.pipeline.shift(step_s)))

    def _masks(self) -> tuple[Polygon, ...]:
        return tuple(dict.fromkeys(self.camera.privacy_masks + self._ingest_masks))

    def _settings(self) -> PipelineSettings:
        settings, resolved = self.camera.pipeline_settings(), self.resolved
        return replace(
            settings,
            detectors=resolved.detectors,
            shadow=resolved.shadow,
            expendable=resolved.deployed,
            zones=replace(settings.zones, masks=self._masks()),
        )

    def _configure(self) -> None:
        if self.pipeline and not self.pipeline.configure(self._settings()):
            self.release()
            self._retry_at = 0.0

    def _start(self) -> None:
        if not (names := detector_names(self._resolve(()))):
            return
        states = self.states.load(name for name in state_names(names) if name not in self._carried)
        self.pipeline = self._engine.pipeline(self._settings(), states | self._carried, self._find)
        self._carried, self.failure = {}, ""
        self._protect_rejected(self.pipeline)

    def _swap(self, pipeline: CameraPipeline) -> None:
        """Between two clips, so that the old detector scores one and the new detector the next."""
        self._failed |= pipeline.detectors.failures()
        running = pipeline.settings.detectors + pipeline.settings.shadow
        try:
            sources = self._resolve(running)
        except UserError:
            self.release()
            raise
        if not sources:
            self.release()
            return
        new = detector_names([each for each in sources if each not in running])
        self._protect_rejected(pipeline)
        states = self.states.load(name for name in state_names(new) if name != TAMPER_STATE)
        if learned := pipeline.swap(self._settings(), states):
            self.states.save(learned, last=True)
        self._engine.start_detectors(pipeline, self._engine.backbone)

    def _resolve(self, running: tuple[str, ...]) -> tuple[str, ...]:
        """The detectors to run. Empty while all that could alert are loading."""
        camera, before = self.camera, self.resolved
        # One that failed gets another chance once it has been taken away and given again.
        given = {str(self._cache.folder(each)) for each in with_fallbacks(camera.deployed)}
        given |= set(camera.shadow)
        failed = {s: why for s, why in self._failed.items() if s in given or s in camera.detectors}
        # Nothing can take away a live one of the config, so it gets its chance at the next retry.
        self._failed = {source: why for source, why in failed.items() if source in given}
        self._resolved_for = self._supplies()
        self._retry_at = time.monotonic() + self._timing.retry_s
        self.resolved = resolved = resolve_detectors(
            camera, self._cache, self._loaders, self._engine.backbone, before.specs, running, failed
        )
        if not resolved.detectors:
            if not resolved.refusals:
                return ()
            raise UserError(" ".join(each.detail for each in resolved.absent))
        for problem in resolved.refusals:
            if problem not in before.refusals:
                log.error("camera %s runs without one of its detectors: %s", camera.id, problem)
        return resolved.detectors + resolved.shadow

    def _find(self, source: str, prompts: tuple[str, ...]) -> DetectorSpec:
        return self.resolved.specs.get(source) or find_detector(source, prompts)

    def _supplies(self) -> object:
        return self._cache.news, self._loaders.news, self._engine.backbone is not None

    def _flush(self, pipeline: CameraPipeline, *, last: bool = False, wait_s: float = 0.0) -> None:
        self._quiet_at = None
        result = pipeline.flush(last=last, wait_s=wait_s)
        self._output.send_scores(self.publish(result))
        self._output.send_events(self._alerts.close_all(keep=pipeline.incidents.keys()))

    def _save(self, pipeline: CameraPipeline, *, last: bool = False) -> dict[str, State]:
        self._protect_rejected(pipeline)
        states = pipeline.states()
        self.states.save(states, last=last)
        return states

    def _protect_rejected(self, pipeline: CameraPipeline) -> None:
        # Backbone detectors start late, so more may come; each is about the file as it was then.
        while pipeline.saved.rejected:
            self.states.protect(*pipeline.saved.rejected.popitem())


def _wanted(camera: Camera) -> object:
    return camera.detectors, camera.shadow, camera.deployed
