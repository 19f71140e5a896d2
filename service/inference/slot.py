"""One camera inside the inference role."""

import logging
import time
from collections import deque
from dataclasses import dataclass, replace

from oddframe.models.detectors.base import State
from oddframe.models.detectors.catalogue import find_detector
from oddframe.models.engine import Engine
from oddframe.models.errors import UserError
from oddframe.models.memory import state_names
from oddframe.models.settings import Polygon, WatchSettings
from oddframe.models.video.clip import Clip
from oddframe.models.watch import Result, Watch
from oddframe.models.zones import black_out
from oddframe.service.bus.base import CLIPS_PER_CAMERA, CameraClip
from oddframe.service.config.camera import Camera, detector_names
from oddframe.service.inference.events import OpenAlerts, score_item
from oddframe.service.inference.output import Output
from oddframe.service.inference.states import LearnedStates
from oddframe.service.messages import Control, DetectorReport, ScoreItem

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Timing:
    """`quiet_s` without a clip ends a camera's run; a clip is due every 1.6 s."""

    tick_s: float = 0.25
    quiet_s: float = 6.0
    save_s: float = 60.0
    retry_s: float = 10.0
    backbone_retry_s: float = 60.0


class Slot:
    """Belongs to the scoring thread. Without a `watch`, `failure` says why."""

    def __init__(
        self, camera: Camera, engine: Engine, states: LearnedStates, output: Output, timing: Timing
    ) -> None:
        self.camera = camera
        self.view = camera.view
        self.watch: Watch | None = None
        self.failure = ""
        # Set by a failure, cleared by a success: until then it must not fail others' batches.
        self.suspect = False
        self.backlog: deque[CameraClip] = deque(maxlen=CLIPS_PER_CAMERA)
        self.last_index = -1
        self.alerts = OpenAlerts(camera.id)
        self.states = states
        self._engine = engine
        self._output = output
        self._timing = timing
        self._ingest_masks: tuple[Polygon, ...] = ()
        self._carried: dict[str, State] = {}
        self._broken: dict[str, str] = {}
        self._rejected: set[str] = set()
        self._quiet_at: float | None = None
        self._save_at = time.monotonic() + timing.save_s
        self._retry_at = 0.0

    def change(self, camera: Camera) -> None:
        """New settings for the same view. What was learned carries over, even on a full disk."""
        before, self.camera = self.camera, camera
        if camera.detectors != before.detectors:
            self.release()
        if camera.watch_settings() != before.watch_settings():
            self._configure()
            self._retry_at = 0.0

    def mask(self, item: CameraClip) -> Clip:
        """Ingest hears of a change of masks at another moment; until both have, all apply."""
        if item.masks != self._ingest_masks:
            self._ingest_masks = item.masks
            self._configure()
        return black_out(item.clip, self._settings().zones.masks)

    def tend(self, taken_at: float) -> None:
        """Start, flush or save when due. The bus was last asked for clips at `taken_at`."""
        now = time.monotonic()
        if self.watch and self._broken and now >= self._retry_at:
            if self._find_broken() == self._broken:
                self._retry_at = now + self._timing.retry_s
            else:
                self.release()
        if self.watch is None:
            if now >= self._retry_at:
                self._start()
            return
        if self._quiet_at is not None and taken_at >= self._quiet_at and not self.backlog:
            self._flush(self.watch)
        if now >= self._save_at:
            self._save_at = now + self._timing.save_s
            self._save(self.watch)

    def accept(self, result: Result, clip: Clip | None) -> list[ScoreItem]:
        """Sends a result's alert events, and returns its scores."""
        if clip is not None:
            self._quiet_at = time.monotonic() + self._timing.quiet_s
            self.suspect = False
        for change in result.changes:
            self._output.send_events(self.alerts.apply(change, clip))
        return [score_item(self.camera.id, name, score) for name, score in result.scores]

    def release(self) -> None:
        if self.watch is not None:
            self._flush(self.watch, last=True)
            self._carried |= self._save(self.watch, last=True)
            self.watch = None

    def fail(self, error: Exception) -> None:
        """Drop the watch, whose memory cannot be trusted now, and start again from disk later."""
        expected = isinstance(error, UserError)
        failure = str(error) if expected else f"scoring failed with {error!r}; see the log"
        if failure != self.failure:
            log.error(
                "camera %s: %s", self.camera.id, failure, exc_info=None if expected else error
            )
        self.watch, self.failure, self.suspect = None, failure, True
        self._retry_at = time.monotonic() + self._timing.retry_s
        self._output.send_events(self.alerts.close_all())

    def detectors(self, backbone_problem: str) -> tuple[DetectorReport, ...]:
        if self.watch is None:
            names = detector_names(self.camera.detectors)
            return tuple(_unavailable(name, self.failure) for name in names)
        return tuple(_unavailable(*each) for each in self._broken.items()) + tuple(
            _unavailable(each.name, backbone_problem)
            if each.status == "loading" and backbone_problem
            else DetectorReport(
                name=each.name,
                status=each.status,
                progress=each.progress,
                detail=each.detail or self.states.problem(each.name),
            )
            for each in self.watch.status()
        )

    def problems(self) -> list[str]:
        problems = filter(None, [self.failure, *self._broken.values(), *self.states.problems()])
        return [f"camera {self.camera.id}: {problem}" for problem in problems]

    def _settings(self) -> WatchSettings:
        return self.camera.under(Control(masks=self._ingest_masks)).watch_settings()

    def _configure(self) -> None:
        if self.watch is not None:
            settings = replace(self._settings(), detectors=self.watch.settings.detectors)
            if not self.watch.configure(settings):
                self.release()

    def _start(self) -> None:
        """A checkpoint that is missing or damaged must not take the other detectors with it."""
        broken, self._broken = self._find_broken(), {}
        named = zip(detector_names(self.camera.detectors), self.camera.detectors, strict=True)
        usable = {name: detector for name, detector in named if name not in broken}
        if not usable:
            raise UserError(" ".join(broken.values()))
        for problem in broken.values():
            log.error("camera %s runs without one of its detectors: %s", self.camera.id, problem)
        settings = replace(self._settings(), detectors=tuple(usable.values()))
        states = self.states.load(name for name in state_names(usable) if name not in self._carried)
        self.watch = self._engine.watch(settings, states | self._carried)
        self._broken = broken
        self._carried, self._rejected, self.failure = {}, set(), ""
        self._protect_rejected(self.watch)

    def _find_broken(self) -> dict[str, str]:
        broken = {}
        for detector in self.camera.detectors:
            try:
                find_detector(detector, self.camera.prompts)
            except UserError as error:
                broken[detector_names([detector])[0]] = str(error)
        return broken

    def _flush(self, watch: Watch, *, last: bool = False) -> None:
        self._quiet_at = None
        self._output.send_scores(self.accept(watch.flush(last=last), None))
        self._output.send_events(
            self.alerts.close_all("tamper" if watch.tampering.problem else None)
        )

    def _save(self, watch: Watch, *, last: bool = False) -> dict[str, State]:
        self._protect_rejected(watch)
        states = watch.states()
        self.states.save(states, last=last)
        return states

    def _protect_rejected(self, watch: Watch) -> None:
        # Backbone detectors join late, so more may come; each is about the file as it was then.
        for name in watch.rejected_states.keys() - self._rejected:
            self.states.protect(name, watch.rejected_states[name])
            self._rejected.add(name)


def _unavailable(name: str, detail: str) -> DetectorReport:
    return DetectorReport(name=name, status="unavailable", progress=0.0, detail=detail)
