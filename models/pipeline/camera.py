"""The one path from clips to scores and incidents, for cameras and for files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddframe.models.alerting.incidents import IncidentChange, tamper_findings
from oddframe.models.core.parallel import each
from oddframe.models.core.settings import RULES, PipelineSettings
from oddframe.models.core.timing import timed
from oddframe.models.core.types import WHOLE, Box, State
from oddframe.models.detectors.base import Score
from oddframe.models.detectors.catalogue import Find, find_detector
from oddframe.models.perception.objects import CLOSELY, USUAL, Pace, ious
from oddframe.models.perception.observation import Observation
from oddframe.models.pipeline.detectors import Budget, DetectorRunner, DetectorSet, score_batch
from oddframe.models.pipeline.networks import Networks
from oddframe.models.pipeline.object_stage import ObjectStage, comes_near
from oddframe.models.pipeline.observer import LeftView, Observer
from oddframe.models.pipeline.rule_stage import RuleStage
from oddframe.models.pipeline.saved_states import (
    FORMER_VIEW_STATE,
    TAMPER_STATE,
    SavedStates,
    packed,
    unpacked,
)
from oddframe.models.video.clip import CLIP_S, Clip
from oddframe.models.video.zones import watched_area

Scores = Mapping[DetectorRunner, list[Score]]

# Regions that overlap less show different things: a calm passer-by says nothing of a fight.
_SAME_PLACE_IOU = 0.25


@dataclass(frozen=True, slots=True)
class Result:
    """What came of one clip: scores with their detector's name, and changes to incidents.

    `skipped`: the backbone was not needed, and did not look. `seen` is what the detectors were
    shown, masks blacked out. A flush has none.
    """

    scores: list[tuple[str, Score]]
    changes: list[IncidentChange]
    skipped: bool = False
    seen: Observation | None = None


class CameraPipeline:
    """One camera's, or one video's, stages and what they remember. Not thread-safe."""

    def __init__(
        self, settings: PipelineSettings, states: Mapping[str, State], find: Find = find_detector
    ) -> None:
        self.settings = settings
        self.saved = SavedStates(states, settings.reset_at_s)
        self.observer = Observer(self.saved)
        self.objects = ObjectStage()
        self.rules = RuleStage(self.saved)
        self.detectors = DetectorSet(settings, self.saved, find)
        self.incidents = self.detectors.alerting.incidents
        self._former_view, _ = self.saved.recall(FORMER_VIEW_STATE, lambda state: state)
        self._last_region: Box | None = None

    @staticmethod
    def process(
        batch: Sequence[tuple["CameraPipeline", Clip]],
        budgets: Sequence[Budget],
        networks: Networks,
    ) -> list[Result]:
        """One clip for each of several cameras, a stage at a time, to fill a GPU or the cores."""
        pipelines = [pipeline for pipeline, _ in batch]
        seen = _observe_batch(batch, budgets, networks)
        scores = score_batch([pipeline.detectors for pipeline in pipelines], seen, budgets)
        stages = [pipeline.objects for pipeline in pipelines]
        opening = map(CameraPipeline._could_open_alert, pipelines, scores)
        slots = list(map(ObjectStage.choose_again, stages, opening))
        seen = list(map(ObjectStage.correct, stages, seen, networks.detect(seen, slots)))
        return list(map(CameraPipeline.update_incidents, pipelines, seen, scores))

    def observe(self, clip: Clip) -> Observation:
        """Perception, which all detectors share, starts with masks, motion and tamper."""
        settings, observer = self.settings, self.observer
        seen = observer.observe(clip, settings, tampered=self.tamper is not None)
        if observer.context_lost:
            self.detectors.drain()
        elif observer.newly_spoiled:
            # They would blame the last clear frames for the spoiled ones.
            self.detectors.drain(lambda spec: spec.looks_ahead)
        returned = observer.left_view is not None and self._change_view(observer.left_view)
        if not (settings.frozen or returned):
            area, turned = watched_area(settings.zones), observer.tamper_status.relearn
            self.detectors.follow_view(area, clip.span.start_s, turned=turned)
        free = not (settings.frozen or observer.doubtful or self.detectors.awaits_masks)
        return replace(
            seen,
            learn=free and not self.incidents.bars_learning(clip.span.start_s),
            alerted=free and self.incidents.is_open,
        )

    def choose_frames(self, seen: Observation, budget: Budget, *, loaded: bool) -> list[int]:
        """For the object detector. Overload slows it for a rule, but never to less than a clip."""
        pace = self.rules.pace(self.settings, seen.clip.span.start_s)
        ruled = pace != USUAL
        if not budget.objects:
            pace = Pace(max(pace.moving_s, CLIP_S), max(pace.still_s, CLIP_S))
        allowed = loaded and self.needs_objects and (budget.objects or ruled)
        paces = [pace, CLOSELY] if self.settings.track_closely else [pace]
        return self.objects.choose(seen, paces, allowed=allowed)

    def select_region(self, seen: Observation) -> Observation:
        return self.observer.select_region(seen) if self.detectors.need_backbone else seen

    def spares_backbone(self, seen: Observation) -> bool:
        """Whether no detector should need this clip's embedding, and it shows nothing new."""
        before, self._last_region = self._last_region, seen.region
        if not (seen.region and self.detectors.spare_backbone(self.settings.thresholds)):
            return False
        if self.incidents.is_open or (seen.region == WHOLE and seen.motion.still):
            return True
        return bool(before and ious(*np.array([[before], [seen.region]])) >= _SAME_PLACE_IOU)

    def update_incidents(self, seen: Observation, scores: Scores) -> Result:
        """Alerting: each source of incidents reports to the one tracker, under its own keys."""
        tamper = tamper_findings(self.observer.tamper_status)
        changes = self.incidents.follow("tamper", tamper, seen.clip.span)
        broken, untimely = self.rules.check(seen, self.settings, tampered=self.tamper is not None)
        changes += self.incidents.follow("rule", broken, seen.clip.span, detector=RULES)
        changes += self.incidents.follow("hours", untimely, seen.clip.span)
        judged, anomalies = self._judge(scores)
        changes += anomalies + self.incidents.overdue(clips=1)
        if seen.shed:
            self.observer.put_off_region(seen)
        if seen.embedding is None:
            skipped = seen.motion.still or seen.embed_later is not None
            return Result(judged, changes, skipped, replace(seen, region=None, embed_later=None))
        return Result(judged, changes, False, seen)

    def flush(self, *, last: bool = False, wait_s: float = 0.0) -> Result:
        """The video has stopped: collect the scores that are owed, and keep what was learned.

        Unless this was the `last` of it, tamper and rules wait for the camera to come back, and
        so does an anomaly that was cut short, for `wait_s`.
        """
        span = self.observer.last_span
        changes = self.incidents.follow("tamper", [], span) if last else []
        judged, anomalies = self._drain()
        self.observer.flush()
        if last:
            self.rules.close()
        for runner in self.detectors.runners:
            if runner.shadow:
                runner.alerting.incidents.close()
        ended = self.incidents.close() if last else self.incidents.interrupt(span.end_s, wait_s)
        return Result(judged, changes + anomalies + ended)

    def shift(self, by_s: float) -> Result:
        """The clock has stepped since the last clip. Open incidents go on, in the new time.

        Returns the scores that were still owed in the old.
        """
        result = Result(*self._drain())
        self.observer.shift(by_s)
        self.rules.shift(by_s)
        self.detectors.shift(by_s)
        return result

    def configure(self, settings: PipelineSettings) -> bool:
        """Take new settings, and leave open incidents open. False if they need a new pipeline."""
        old = self.settings
        if (settings.detectors, settings.shadow) != (old.detectors, old.shadow):
            return False
        if settings.prompts != old.prompts or settings.reset_at_s > self.saved.reset_at_s:
            return False
        self.settings = settings
        self.detectors.configure(settings)
        return True

    def swap(self, settings: PipelineSettings, states: Mapping[str, State]) -> dict[str, State]:
        """Take the detectors of `settings`. Those that stay, and open incidents, notice nothing.

        `states` are for the newcomers. Returns what those that leave have learned.
        """
        settings = replace(
            self.settings,
            detectors=settings.detectors,
            shadow=settings.shadow,
            expendable=settings.expendable,
            thresholds=settings.thresholds,
        )
        self.saved.add(states)
        learned = self.detectors.replace(settings)
        self.settings = settings
        return learned

    @property
    def needs_objects(self) -> bool:
        return self.settings.reads_objects or self.detectors.need_objects

    @property
    def tamper(self) -> str | None:
        """The label of the open tamper incident."""
        return self.incidents.label_of("tamper")

    def states(self) -> dict[str, State]:
        states = {TAMPER_STATE: self.observer.state()} | self.detectors.states()
        states |= self.rules.states()
        if self._former_view:
            states[FORMER_VIEW_STATE] = self.saved.stamped(self._former_view)
        return states

    def _change_view(self, left: LeftView) -> bool:
        """Set aside the view that was left, so that a wrong address costs nothing once put right.

        One is kept, the better learned. Returns whether that one has come back in its place.
        """
        former, address = self._former_view, self.settings.address
        kept = former.values if former else {}
        # A view that has just failed its trial at this address must not bring back another.
        returned = address != left.addresses[-1] and address in kept.get("addresses", ())
        experience = self.detectors.experience()
        if returned or experience >= kept.get("experience", 0.0):
            states = {TAMPER_STATE: left.tamper_state} | self.detectors.states()
            self._former_view = packed(states, addresses=left.addresses, experience=experience)
        if former and returned:
            self.saved.add(unpacked(former))
            self.observer.return_to_view(address)
            for runner in self.detectors.runners:
                runner.recall_view()
        return returned

    def _drain(self) -> tuple[list[tuple[str, Score]], list[IncidentChange]]:
        self.observer.forget_region()
        self.detectors.drain()
        return self._judge(self.detectors.take_scores())

    def _judge(self, scores: Scores) -> tuple[list[tuple[str, Score]], list[IncidentChange]]:
        """Thresholds for all scores, and anomalies from those that are not in shadow."""
        now_s = self.observer.last_span.end_s
        frozen = self.settings.frozen or self.observer.tamper_status.blurred
        named = {runner: self._muted(runner, own) for runner, own in scores.items()}
        live = [item for runner, own in named.items() if not runner.shadow for item in own]
        judged, changes = self.detectors.alerting.push(live, now_s, frozen=frozen)
        held = frozen or self.incidents.bars_learning(now_s)
        for runner, own in named.items():
            if runner.shadow:
                judged += runner.alerting.push(own, now_s, frozen=held)[0]
        return judged, changes

    def _could_open_alert(self, scores: Scores) -> list[Score]:
        live = [] if self.incidents.is_open else [each for each in scores if not each.shadow]
        near = (self._muted(runner, list(filter(comes_near, scores[runner]))) for runner in live)
        return [score for own in near for _, score in own]

    def _muted(self, runner: DetectorRunner, scores: list[Score]) -> list[tuple[str, Score]]:
        """A score of a picture that its detector cannot judge must open no alert."""
        spec, named = runner.spec, []
        waits = self.detectors.awaits_masks and spec.tied_to_zones
        for score in scores:
            muted = score.learning or waits or self.observer.doubts(spec, score.span.start_s)
            named.append((spec.name, self.objects.named(replace(score, learning=muted))))
        return named


def _observe_batch(
    batch: Sequence[tuple[CameraPipeline, Clip]], budgets: Sequence[Budget], networks: Networks
) -> list[Observation]:
    """Masks, motion and tamper; then objects; then the backbone's embedding."""
    loaded = networks.objects is not None

    @timed("other detectors, alerts")
    def observe(places: Sequence[int]) -> list[Observation]:
        pipelines = [batch[place][0] for place in places]
        seen = each(lambda place: batch[place][0].observe(batch[place][1]), places)
        slots = [
            pipeline.choose_frames(own, budgets[place], loaded=loaded)
            for place, pipeline, own in zip(places, pipelines, seen, strict=True)
        ]
        stages = [pipeline.objects for pipeline in pipelines]
        seen = list(map(ObjectStage.track, stages, seen, networks.detect(seen, slots)))
        if not networks.backbone:
            return seen
        seen = list(map(CameraPipeline.select_region, pipelines, seen))
        spared = map(CameraPipeline.spares_backbone, pipelines, seen)
        seen = [networks.put_off(o) if s else o for o, s in zip(seen, spared, strict=True)]
        return networks.embed(seen, [budgets[place].backbone for place in places])

    if networks.batches:
        return observe(range(len(batch)))
    # On a CPU each clip goes all the way, so that no core waits for the others between the stages.
    return each(lambda place: observe([place])[0], range(len(batch)))
