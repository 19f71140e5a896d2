"""One camera inside the inference role."""

import logging
import time
from collections import deque
from dataclasses import dataclass

from oddframe.models.detectors.base import State
from oddframe.models.detectors.catalogue import Entry, find_detector
from oddframe.models.engine import Engine
from oddframe.models.errors import UserError
from oddframe.models.glimpses import glimpses_of
from oddframe.models.memory import TAMPER_STATE, state_names
from oddframe.models.settings import Polygon, WatchSettings
from oddframe.models.video.clip import CLIP_S, Clip
from oddframe.models.watch import Result, Watch
from oddframe.models.zones import black_out
from oddframe.service.bus.base import CLIPS_PER_CAMERA, CameraClip
from oddframe.service.checkpoints.assigning import with_fallbacks
from oddframe.service.config.camera import Camera, detector_names
from oddframe.service.control import Control
from oddframe.service.inference.depot import Depot
from oddframe.service.inference.events import OpenAlerts, score_item
from oddframe.service.inference.lineup import Lineup
from oddframe.service.inference.loader import Models
from oddframe.service.inference.output import Output
from oddframe.service.inference.reports import explained, stopped, watching
from oddframe.service.inference.shedding import Allowance, Runs, Turn
from oddframe.service.inference.states import LearnedStates
from oddframe.service.messages import Assignment, InferenceReport, ScoreItem

# A clip that is this much later than its arrival explains follows a step of the clock.
_STEP_S = 10.0

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Timing:
    """`quiet_s` without a clip ends a camera's run; a clip is due every 1.6 s.

    Clips that wait longer than `shed_after_s` are overload. A GPU waits `gather_s` to fill a batch.
    Scoring that gets nowhere for `stuck_s` is stuck.
    """

    tick_s: float = 0.25
    quiet_s: float = 6.0
    save_s: float = 60.0
    retry_s: float = 10.0
    backbone_retry_s: float = 60.0
    shed_after_s: float = 1.6
    gather_s: float = 0.05
    stuck_s: float = 30.0


class Slot:
    """Belongs to the scoring thread. Without a `watch`, `failure` says why."""

    def __init__(
        self,
        camera: Camera,
        engine: Engine,
        depot: Depot,
        models: Models,
        states: LearnedStates,
        output: Output,
        timing: Timing,
        *,
        inherited: bool = False,
    ) -> None:
        self.camera = camera
        self.view = camera.view
        self.watch: Watch | None = None
        self.failure = ""
        # Set by a failure, cleared by a success: until then it must not fail others' batches.
        self.suspect = False
        self.backlog: deque[CameraClip] = deque(maxlen=CLIPS_PER_CAMERA)
        self.last_index = -1
        self.alerts = OpenAlerts(camera.id, inherited=inherited, wait_s=2.5 * timing.quiet_s)
        self.held_since = time.monotonic()
        self.allowance = Allowance(camera.id)
        self._runs = Runs(camera.id)
        self.states = states
        self._engine = engine
        self._depot = depot
        self._models = models
        self._output = output
        self._timing = timing
        self._ingest_masks: tuple[Polygon, ...] = ()
        self._carried: dict[str, State] = {}
        self._lineup: Lineup | None = None
        self._lined_up_for: object = None
        self._failed: dict[str, str] = {}
        self._rejected: set[str] = set()
        self._quiet_at: float | None = None
        self._save_at = time.monotonic() + timing.save_s
        self._retry_at = 0.0
        self._last_clip: tuple[float, float] | None = None

    @property
    def needs_backbone(self) -> bool:
        waits = self._lineup is not None and self._lineup.waits_for_backbone
        return waits or (self.watch is not None and self.watch.needs_backbone)

    @property
    def scoring(self) -> bool:
        """Whether a detector that can alert would score the next clip."""
        slots = self.watch.slots if self.watch and not self.suspect else []
        return any(each.scorer and not each.shadow for each in slots)

    @property
    def missing(self) -> list[Assignment]:
        return self._lineup.missing if self._lineup else []

    def turn(self, share: float) -> Turn:
        """What the next clip may have. `run` is false only if that spares some detector."""
        costly = self.watch is not None and any(each.entry.costly for each in self.watch.slots)
        return Turn(self.allowance.earn(share), not costly or self._runs.take(share))

    def change(self, camera: Camera) -> None:
        """New settings for the same view. What was learned carries over, even on a full disk."""
        before, self.camera = self.camera, camera
        if _cast(camera) != _cast(before):
            self._retry_at = 0.0
            if self.watch is not None:
                self._swap(self.watch)
        if camera.watch_settings() != before.watch_settings():
            self._configure()
            self._retry_at = 0.0

    def mask(self, item: CameraClip) -> Clip:
        """Ingest hears of a change of masks at another moment; until both have, all apply."""
        if item.masks != self._ingest_masks:
            self._ingest_masks = item.masks
            self._configure()
        return black_out(item.clip, self._settings().zones.masks)

    def follow_clock(self, item: CameraClip) -> None:
        """By the clips themselves, as the clock that steps is ingest's."""
        last, self._last_clip = self._last_clip, (item.clip.span.end_s, item.queued_at)
        if last and self.watch:
            gap_s = item.clip.span.start_s - last[0]
            step_s = gap_s - max(0.0, item.queued_at - last[1] - CLIP_S)
            if gap_s < -CLIP_S or step_s > _STEP_S:
                self._output.send_scores(self.accept(self.watch.shift(step_s), None))

    def tend(self, taken_at: float) -> None:
        """Start, flush or save when due. The bus was last asked for clips at `taken_at`."""
        self._output.send_events(self.alerts.overdue())
        now = time.monotonic()
        unsettled = self._lineup is not None and bool(self._lineup.absent)
        # A checkpoint gives its place back while the backbone that it needs is gone.
        unsettled |= bool(self.camera.deployed) and self._lined_up_for != self._supplies()
        due = now >= self._retry_at or (unsettled and self._lined_up_for != self._supplies())
        if self.watch is None:
            if due:
                self._start()
            return
        if (unsettled and due) or self.watch.failures():
            self._swap(self.watch)
        if self.watch is None:
            return
        self._engine.complete(self.watch)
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
            self.states.count_clip()
        shadow = detector_names(self.watch.settings.shadow) if self.watch else []
        live = [score for name, score in result.scores if name not in shadow]
        glimpses = glimpses_of(live, result.seen)
        view = self.camera.view_key
        self._output.send_events(self.alerts.take(result.changes, clip, glimpses, view))
        return [
            score_item(self.camera.id, name, score, name in shadow) for name, score in result.scores
        ]

    def release(self, *, to_heir: bool = False) -> None:
        """Open alerts are closed, unless another replica is about to go on with them."""
        if self.watch is not None:
            if not to_heir:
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

    def report(self, backbone_problem: str) -> InferenceReport:
        backbone, absent = self._engine.backbone, self._lineup.absent if self._lineup else []
        if self.watch is None:
            wanted = self._lineup or self.camera
            seated = stopped(wanted.detectors, wanted.shadow, self.failure)
        else:
            seated = watching(self.watch, self.states.problem, overloaded=self.allowance.overloaded)
        return InferenceReport(
            camera=self.camera.id,
            detectors=explained(absent + seated, backbone_problem),
            open_alerts=tuple(self.alerts.ids()),
            tamper=self.watch.tampering.problem if self.watch else None,
            backbone=backbone.fingerprint if backbone else None,
            deployed=self.camera.deployed,
            wanted=tuple(each.digest for each in self.missing),
            overloaded=self.allowance.overloaded,
        )

    def problems(self) -> list[str]:
        problems = filter(None, [self.failure, *_refusals(self._lineup), *self.states.problems()])
        return [f"camera {self.camera.id}: {problem}" for problem in problems]

    def _settings(self) -> WatchSettings:
        settings = self.camera.under(Control(masks=self._ingest_masks)).watch_settings()
        return self._lineup.applied_to(settings) if self._lineup else settings

    def _configure(self) -> None:
        if self.watch is not None and not self.watch.configure(self._settings()):
            self.release()
            self._retry_at = 0.0

    def _start(self) -> None:
        if not (names := detector_names(self._line_up(()))):
            return
        states = self.states.load(name for name in state_names(names) if name not in self._carried)
        self.watch = self._engine.watch(self._settings(), states | self._carried, self._find)
        self._carried, self._rejected, self.failure = {}, set(), ""
        self._protect_rejected(self.watch)

    def _swap(self, watch: Watch) -> None:
        """Between two clips, so that the old detector scores one and the new detector the next."""
        self._failed |= watch.failures()
        running = watch.settings.detectors + watch.settings.shadow
        try:
            sources = self._line_up(running)
        except UserError:
            self.release()
            raise
        if not sources:
            self.release()
            return
        new = detector_names([each for each in sources if each not in running])
        self._protect_rejected(watch)
        states = self.states.load(name for name in state_names(new) if name != TAMPER_STATE)
        if learned := watch.swap(self._settings(), states):
            self.states.save(learned, last=True)
        self._engine.complete(watch)

    def _line_up(self, running: tuple[str, ...]) -> tuple[str, ...]:
        """A checkpoint that is missing or damaged must not take the other detectors with it.

        Empty while all that could alert are loading.
        """
        camera, told = self.camera, _refusals(self._lineup)
        # One that failed gets another chance once it has been taken away and given again.
        given = {str(self._depot.folder(each)) for each in with_fallbacks(camera.deployed)}
        given |= set(camera.shadow)
        failed = {s: why for s, why in self._failed.items() if s in given or s in camera.detectors}
        # Nothing can take away a live one of the config, so it gets its chance at the next retry.
        self._failed = {source: why for source, why in failed.items() if source in given}
        self._lined_up_for = self._supplies()
        self._retry_at = time.monotonic() + self._timing.retry_s
        loaded, backbone = self._lineup.entries if self._lineup else {}, self._engine.backbone
        lineup = Lineup(camera, self._depot, self._models, loaded, backbone, running, failed)
        self._lineup = lineup
        if not lineup.detectors:
            if not _refusals(lineup):
                return ()
            raise UserError(" ".join(each.detail for each in lineup.absent))
        for problem in _refusals(lineup):
            if problem not in told:
                log.error("camera %s runs without one of its detectors: %s", camera.id, problem)
        return lineup.detectors + lineup.shadow

    def _find(self, source: str, prompts: tuple[str, ...]) -> Entry:
        assert self._lineup
        return self._lineup.entries.get(source) or find_detector(source, prompts)

    def _supplies(self) -> object:
        return self._depot.news, self._models.news, self._engine.backbone is not None

    def _flush(self, watch: Watch, *, last: bool = False) -> None:
        self._quiet_at = None
        self._output.send_scores(self.accept(watch.flush(last=last), None))
        self._output.send_events(
            self.alerts.close_all("tamper" if watch.tampering.problem else None, last=last)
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


def _cast(camera: Camera) -> object:
    return camera.detectors, camera.shadow, camera.deployed


def _refusals(lineup: Lineup | None) -> list[str]:
    return [each.detail for each in lineup.absent if each.status == "unavailable"] if lineup else []
