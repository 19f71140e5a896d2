"""The second stage of a camera's pipeline: its detectors, which may come and go as it runs."""

import hashlib
import logging
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from oddframe.models.alerting.peaks import PeakHistogram
from oddframe.models.alerting.thresholds import ScoreJudge, Thresholds
from oddframe.models.core.errors import UserError, cause_of
from oddframe.models.core.parallel import each
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.core.timing import timed
from oddframe.models.core.types import State
from oddframe.models.detectors.base import Detector, DetectorSpec, Score, Scorer
from oddframe.models.detectors.catalogue import Find
from oddframe.models.perception.observation import Observation
from oddframe.models.pipeline.saved_states import SavedStates, tail_state
from oddframe.models.video.zones import WHOLE_AREA

# A worker may start on an old list of cameras. A mask that it lacks must not wipe what was learned.
_MASKS_ARRIVE_S = 120.0
# A view that was watched for this long is no mistyped address, and outranks any earlier one.
_ESTABLISHED_S = 3600.0

log = logging.getLogger(__name__)


class Budget(NamedTuple):
    """Whether a clip may have the backbone, the detectors shed in runs, and the object detector."""

    backbone: bool = True
    runs: bool = True
    objects: bool = True


class DetectorRunner:
    """Runs one detector on one camera. Idle until its model is loaded.

    `alerting` is the camera's or, in `shadow`, one of its own that nobody hears. `area` is the part
    of the picture that it has learned. `failed`: its `problem` came as it ran, not as it was built.
    `spares`: it can score the next clip without an embedding.
    """

    def __init__(self, spec: DetectorSpec, saved: SavedStates, alerting: ScoreJudge) -> None:
        self.spec, self._saved, self.alerting = spec, saved, alerting
        self.shadow = self.expendable = self.failed = self.spares = False
        self.detector: Detector[Any] | None = None
        self.scorer: Scorer[Any] | None = None
        self.problem = ""
        self.pending: list[Score] = []
        self.area = WHOLE_AREA
        # Changes with the checkpoint or the prompts.
        self.fingerprint = hashlib.sha256(ascii(spec.identity).encode()).hexdigest()

    @property
    def progress(self) -> float:
        return self.scorer.progress() if self.scorer else 0.0

    @property
    def status(self) -> Literal["loading", "learning", "running", "unavailable"]:
        if self.scorer is None:
            return "unavailable" if self.problem else "loading"
        return "learning" if self.progress < 1 else "running"

    def start(self, detector: Detector[Any]) -> None:
        with self._guarded():
            self.scorer, area = self._saved.recall(self.spec.name, detector.start, self.spec.origin)
            self.detector, self.problem = detector, ""
            self.area = int(area, 16) if area else WHOLE_AREA

    def stop(self) -> None:
        self.drain()
        self.detector = self.scorer = None

    def score(self, seen: Observation, budget: Budget) -> None:
        """Touches nothing but this runner, so that any number run side by side."""
        self.spares = False
        if self.spec.shed == "in runs" and not budget.runs:
            self.drain()
            return
        lacks_input = self.spec.needs_backbone and seen.shed and not self.spec.follows_shed_clips
        if lacks_input or not (self.detector and self.scorer):
            return
        # One in shadow does not learn under the alert that it would have opened either.
        if self.shadow and self.alerting.incidents.bars_learning(seen.clip.span.start_s):
            seen = replace(seen, learn=False, alerted=seen.learn or seen.alerted)
        with self._guarded(), timed(self.spec.stage):
            (features,) = self.detector.encode([seen])
            self.pending += self.scorer.push(seen.clip.span, features)
            self.spares = bool(self.pending and self.pending[-1].spare_clips)

    def drain(self) -> None:
        """Collect the scores that it still owes, and have it forget its context."""
        self.spares = False
        if self.scorer:
            with self._guarded():
                self.pending += self.scorer.flush()

    def forget_view(self) -> None:
        """Start from nothing: a checkpoint knows the old view too."""
        self.alerting.thresholds.forget(self.spec.name)
        if self.spec.tied_to_view:
            self.drain()
            self.scorer = self.detector.start(State()) if self.detector else None

    def recall_view(self) -> None:
        """Go on from the saved states, which are those of a view that has come back."""
        name = self.spec.name
        tail, _ = self._saved.recall(tail_state(name), PeakHistogram, self.fingerprint)
        self.alerting.thresholds.add(name, self.spec.bounds, tail)
        self.drain()
        if self.spec.tied_to_view and self.detector:
            self.start(self.detector)

    def states(self) -> dict[str, State]:
        spec, stamped = self.spec, self._saved.stamped
        tail = self.alerting.thresholds.tail(spec.name).state()
        states = {tail_state(spec.name): stamped(tail, self.fingerprint)}
        state = self.scorer and self.scorer.state()
        # Having forgotten everything is worth saving, or the old view would come back.
        if state and (state.arrays or state.values or spec.tied_to_view):
            states[spec.name] = stamped(state, spec.origin, f"{self.area:x}")
        return states

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """A detector that the camera can do without stops alone. Any other fails the camera."""
        try:
            yield
        except Exception as error:
            if self.spec.shed == "never" and not self.expendable:
                raise
            expected = isinstance(error, UserError)
            self.problem = f"{self.spec.name} has stopped: {error if expected else cause_of(error)}"
            log.info("%s", self.problem, exc_info=not expected)
            self.detector = self.scorer = None
            self.failed = True


class DetectorSet:
    """One camera's detectors. `alerting` judges all that are not in shadow.

    `awaits_masks`: more is watched than was learned, which may be only for lack of a mask.
    """

    def __init__(self, settings: PipelineSettings, saved: SavedStates, find: Find) -> None:
        self._saved, self._find = saved, find
        self._by_source: dict[str, DetectorRunner] = {}
        self.alerting = _alerting(settings)
        self.awaits_masks = self._configured = False
        self._began_s: float | None = None
        self.replace(settings)

    @property
    def runners(self) -> list[DetectorRunner]:
        return list(self._by_source.values())

    @property
    def need_backbone(self) -> bool:
        return any(runner.spec.needs_backbone for runner in self.runners)

    @property
    def need_objects(self) -> bool:
        return any("objects" in runner.spec.inputs for runner in self.runners)

    def spare_backbone(self, fixed: Container[str]) -> bool:
        """Whether none needs the next embedding. One with a `fixed` threshold cannot tell."""
        readers = [one for one in self.runners if one.spec.needs_backbone and one.scorer]
        return bool(readers) and all(one.spares and one.spec.name not in fixed for one in readers)

    def take_scores(self) -> dict[DetectorRunner, list[Score]]:
        scores = {runner: runner.pending for runner in self.runners}
        for runner in scores:
            runner.pending = []
        return scores

    def drain(self, which: Callable[[DetectorSpec], bool] = lambda spec: True) -> None:
        for runner in self.runners:
            if which(runner.spec):
                runner.drain()

    def follow_view(self, area: int, now_s: float, *, turned: bool) -> None:
        """Start afresh where the view is new: all that moves in an unknown part is unusual."""
        self._began_s = now_s if self._began_s is None else self._began_s
        wider = [one for one in self.runners if one.spec.tied_to_zones and area & ~one.area]
        early = now_s < self._began_s + _MASKS_ARRIVE_S and not self._configured and not turned
        self.awaits_masks = early and any(not runner.shadow for runner in wider)
        if self.awaits_masks:
            return
        for runner in self.runners:
            if early and runner in wider:
                continue
            if turned or runner in wider:
                runner.forget_view()
            runner.area = area

    def shift(self, by_s: float) -> None:
        for alerting in {self.alerting, *(runner.alerting for runner in self.runners)}:
            alerting.incidents.shift(by_s)
        self._began_s = None if self._began_s is None else self._began_s + by_s

    def replace(self, settings: PipelineSettings) -> dict[str, State]:
        """Returns what those that leave have learned. A `UserError` has changed nothing."""
        old, sources = self._by_source, settings.detectors + settings.shadow
        specs = [
            old[source].spec if source in old else self._find(source, settings.prompts)
            for source in sources
        ]
        names = [spec.name for spec in specs]
        if len(set(names)) < len(names):
            raise UserError(f"Two of the detectors {', '.join(names)} share a name. Rename one.")

        learned: dict[str, State] = {}
        for runner in (runner for source, runner in old.items() if source not in sources):
            runner.drain()
            learned |= runner.states()
            runner.alerting.thresholds.remove(runner.spec.name)

        self._by_source = {}
        for source, spec in zip(sources, specs, strict=True):
            shadow = source in settings.shadow
            runner = old.get(source) or DetectorRunner(spec, self._saved, self.alerting)
            self._by_source[source] = runner
            runner.expendable = shadow or source in settings.expendable
            if source not in old:
                tail, _ = self._saved.recall(
                    tail_state(spec.name), PeakHistogram, runner.fingerprint
                )
            elif runner.shadow != shadow:
                tail = runner.alerting.thresholds.remove(spec.name)
            else:
                continue
            runner.shadow = shadow
            runner.alerting = _alerting(settings) if shadow else self.alerting
            runner.alerting.thresholds.add(spec.name, spec.bounds, tail)
        self._set_thresholds(settings)
        return learned

    def configure(self, settings: PipelineSettings) -> None:
        self._configured = True
        self._set_thresholds(settings)

    def states(self) -> dict[str, State]:
        return {name: state for one in self.runners for name, state in one.states().items()}

    def experience(self) -> float:
        """Ranks views by what has been learned of them: seconds of scores, then progress."""
        seen_s = [one.alerting.thresholds.tail(one.spec.name).seen_s for one in self.runners]
        progress = [one.progress for one in self.runners if one.spec.tied_to_view]
        return min(max(seen_s, default=0.0), _ESTABLISHED_S) + min(progress, default=0.0)

    def failures(self) -> dict[str, str]:
        """Why each detector that has stopped alone did so, by its name in the settings."""
        return {
            source: runner.problem
            for source, runner in self._by_source.items()
            if runner.problem and (runner.expendable or runner.failed)
        }

    def _set_thresholds(self, settings: PipelineSettings) -> None:
        """One in shadow gets the share of false alerts that a live one has, but takes from none."""
        per_day = settings.detector_alerts_per_day
        live = {runner.spec.name for runner in self.runners if not runner.shadow}
        fixed = {name: value for name, value in settings.thresholds.items() if name in live}
        self.alerting.thresholds.configure(per_day, fixed)
        for runner in self.runners:
            runner.alerting.real_cues = settings.real_cues
            if runner.shadow:
                share = per_day / max(1, len(settings.detectors))
                runner.alerting.thresholds.configure(share, settings.thresholds)


def score_batch(
    cameras: Sequence[DetectorSet], clips: Sequence[Observation], budgets: Sequence[Budget]
) -> list[dict[DetectorRunner, list[Score]]]:
    """Each camera's scores. Small computations stay on this thread, as they hold the GIL."""
    parallel = []
    for camera, seen, budget in zip(cameras, clips, budgets, strict=True):
        for runner in camera.runners:
            if runner.spec.parallel:
                parallel.append((runner, seen, budget))
            else:
                runner.score(seen, budget)
    each(lambda work: DetectorRunner.score(*work), parallel)
    return [camera.take_scores() for camera in cameras]


def _alerting(settings: PipelineSettings) -> ScoreJudge:
    return ScoreJudge(Thresholds(settings.detector_alerts_per_day, settings.thresholds))
