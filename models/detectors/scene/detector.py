"""Scores each 0.4 s by its most unusual cue, and learns from the rest.

Delay: a thing must have been on its way for 0.6 s if it is fast, and 1.4 s if it is slow. Blind to:
things under twelve pixels of a 320-pixel view, and whatever moves as usual, where usual, and looks
as usual.
"""

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import UNUSUAL_MOTION, State
from oddframe.models.detectors.base import DetectorSpec, Score, ThresholdBounds
from oddframe.models.detectors.scene.abandoned import AbandonedObjects, LeftByOwner
from oddframe.models.detectors.scene.checks import Checks
from oddframe.models.detectors.scene.cues import LEAST_EXCESS, CueFinding, Cues, things
from oddframe.models.detectors.scene.kinds import Moment, named_movers
from oddframe.models.detectors.scene.model import (
    COLUMNS,
    LEARNING_MOTION_S,
    MOVED,
    ROWS,
    WATCHED,
    Lightings,
    PendingUpdate,
    SceneModel,
    SceneStatistics,
    light_of,
    places,
    shrink,
)
from oddframe.models.detectors.scene.tracks import Movers, Shapes, Tracks
from oddframe.models.perception.motion import cell_means
from oddframe.models.perception.observation import Observation
from oddframe.models.video.clip import CLIP_FRAMES, Span, steps

THRESHOLD = 0.5
# It has grounds for an alert after enough motion, or this long a view with little or none.
LEARNING_VIEW_S = 12 * 3600.0
# An update waits this many steps, so that the start of an incident is not learned as normal.
_HELD_STEPS = 25
# What has raised more than this many alerts for the same cue, in about a day, is usual after all.
_RECURRING, _INCIDENT_STEPS = 5.0, 75
# These compare edges, which a blur takes away.
_SHARP_CUES = ("looks", "stay")
# A place must lie empty this long for the next movement there to be another visit.
_VISIT_GAP_S = 2.0
# A picture that stands for less than this may be a slow shutter or a stall, not stillness.
_REPEAT_S = 1.0

SCENE_SPEC = DetectorSpec(
    name="scene",
    identity="scene",
    build=lambda backbone: SceneDetector(),
    inputs={"frames", "motion", "objects"},
    threshold=THRESHOLD,
    bounds=ThresholdBounds(floor=0.8, ceiling=0.6),
    shed="never",
    tied_to_view=True,
    tied_to_zones=True,
    stage="scene",
)


class SceneDetector:
    """The `scene` detector. It has no weights but what a checkpoint has `learned` of one view."""

    def __init__(self, learned: State | None = None) -> None:
        self._learned = learned or State()

    def encode(self, clips: Sequence[Observation]) -> Sequence[Observation]:
        return clips

    def start(self, state: State | None) -> "SceneScorer":
        return SceneScorer(self._learned if state is None else state)


class SceneScorer:
    """Scores one camera by what it has learned of its view.

    `training`: the footage is known to be normal, and all of it is learned at once."""

    def __init__(self, state: State, *, training: bool = False) -> None:
        self.lightings = Lightings(state)
        self._trained, self._training = bool(state.values.get("trained")), training
        self._held: deque[tuple[SceneModel, PendingUpdate]] = deque()
        self._incident: deque[tuple[SceneModel, PendingUpdate]] = deque(maxlen=_INCIDENT_STEPS)
        self._context: _SceneContext | None = None

    def push(self, span: Span, features: Observation) -> list[Score]:
        motion, learning = features.motion, self._training or self.progress() < 1
        first = features.clip.context
        if self._context is None or self._context.tracks.grid != motion.speed.shape[1:]:
            self._context = _SceneContext(features)
        context, scores = self._context, []
        # Not under an alert: a lasting change that is never learned would hide all later ones.
        if not features.alerted:
            for each in self.lightings.models:
                each.unlearn(features.real_cues)
        # Whether this clip may be learned can depend on its last frames, so the one before decides.
        model = self.lightings.choose(light_of(features.clip, first), may_add=context.learned)
        usual, context.learned = SceneStatistics(model), features.learn
        unalerted = (
            SceneStatistics(model.unalerted)
            if model.unalerted and model.alert_cues - {"stay"}
            else None
        )
        ground = shrink(cell_means(motion.pictures[first]))
        for step, (part, slots) in enumerate(steps(span, first)):
            seconds = part.end_s - part.start_s
            movers = context.follow(features, slots)
            shapes = Shapes(movers, motion.pictures[slots[-1]])
            readings, levels = context.cues.weigh(movers, shapes, usual, seconds)
            objects = features.objects[step] if features.objects else None
            named = named_movers(objects.objects if objects else (), movers)
            if learning:
                findings = [each.finding for each in readings.values()]
            else:
                ratio = usual.times_usual(movers)
                moment = Moment(seconds, movers, ratio, objects, named, usual.kinds)
                findings = context.checks.check(readings, moment)
            if slots.stop == CLIP_FRAMES:
                context.find_abandoned(features, model, usual)
            findings += context.left
            if features.blurred:
                findings = [each for each in findings if each.cue not in _SHARP_CUES]
            # A bag that its owner has left is news on any camera, however little it has learned.
            owned = [f for f in findings if isinstance(f, LeftByOwner) and f.excess >= LEAST_EXCESS]
            mute = learning and (self._training or not owned)
            findings = [*owned] if learning and not mute else findings
            best = max(findings, key=lambda finding: finding.excess)
            alarm = best.cue if best.excess >= 1 and not mute else None
            arrived, counted = context.arrivals(movers, part), named if objects else None
            update = PendingUpdate(
                seconds, movers, arrived, levels, ground, shapes.vectors, counted, alarm
            )
            update = update.under_alert([alarm]) if features.alerted else update
            # Rain that was learned as the usual speed would hide a runner for hours.
            if not context.checks.spurious:
                self._held.append((model, update))
            if unalerted:
                others, _ = context.unalerted_cues.weigh(movers, shapes, unalerted, seconds)
                self._mark_relearned([cue for cue in others if others[cue].finding.excess >= 1])
            scores.append(_score(part, best, findings, movers, mute))
        if features.learn:
            self._review_incident(features.real_cues)
            self._learn(keep=0 if learning else _HELD_STEPS)
        else:
            self._set_aside(features.alerted)
        return scores

    def flush(self) -> list[Score]:
        if any(update.alarm for _, update in self._held):
            self._set_aside(alerted=True)
        self._learn(keep=0)
        self._context = None
        self.lightings.release()
        return []

    def state(self) -> State:
        return State(self.lightings.arrays(), {"trained": self._trained, **self.lightings.values()})

    def progress(self) -> float:
        seconds = [model.sums["seconds"] for model in self.lightings.models]
        shares = [max(s[MOVED] / LEARNING_MOTION_S, s[WATCHED] / LEARNING_VIEW_S) for s in seconds]
        return 1.0 if self._trained else float(min(1.0, max(shares, default=0.0)))

    def _learn(self, keep: int) -> None:
        while len(self._held) > keep:
            model, update = self._held.popleft()
            model.learn(update)

    def _mark_relearned(self, cues: list[str]) -> None:
        """What is quiet only since its alerts were learned must be unlearned along with them."""
        if cues:
            self._held = deque((model, each.under_alert(cues)) for model, each in self._held)

    def _set_aside(self, alerted: bool) -> None:
        if alerted:
            self._incident.extend(item for item in self._held if len(item[1].movers.y))
        self._held.clear()

    def _review_incident(self, real_cues: frozenset[str]) -> None:
        """Once it is over. Else a road or a door that was quiet at first would alert for ever."""
        alarms = [(model, update.alarm) for model, update in self._incident if update.alarm]
        real = any(cue in real_cues for _, cue in alarms)
        if alarms and not real and alarms[0][0].count_alert(alarms[0][1]) > _RECURRING:
            for model, update in self._incident:
                model.learn(update.under_alert([update.alarm]))
        self._incident.clear()


def _score(
    span: Span, best: CueFinding, findings: Sequence[CueFinding], movers: Movers, learning: bool
) -> Score:
    # Until it has grounds, a score stays under the threshold, as it raises no alert.
    value = float(best.excess / (1 + best.excess)) * (THRESHOLD if learning else 1)
    boxes = best.boxes()
    reason = best.reason if boxes or value >= THRESHOLD else ""
    skipped = not len(movers.y) and not boxes
    # Not only the best: something else may be going on behind it.
    unusual = [each for each in findings if each.excess >= max(LEAST_EXCESS, min(1, best.excess))]
    found = () if learning else tuple(thing for each in unusual for thing in things(each, movers))
    return Score(
        span,
        value,
        THRESHOLD,
        UNUSUAL_MOTION,
        skipped,
        learning,
        boxes,
        reason,
        found,
        best.objects,
    )


class _SceneContext:
    """One camera's tracks, cues and background since its last gap."""

    def __init__(self, seen: Observation) -> None:
        _, rows, columns = seen.motion.speed.shape
        self.tracks = Tracks((rows, columns))
        self.cues, self.unalerted_cues = Cues(), Cues()
        self.checks = Checks()
        self.learned = False
        self.left: list[CueFinding] = []
        self._abandoned: AbandonedObjects | None = None
        self._picture: NDArray[np.uint8] | None = None
        self._followed_s = self._changed_s = _time_s(seen, seen.clip.context)
        self._occupied_s = np.full((ROWS, COLUMNS), -np.inf)

    def follow(self, seen: Observation, slots: range) -> Movers:
        """Cameras repeat frames under new timestamps, so flow is timed from the last new one."""
        motion = seen.motion
        for slot in slots:
            time_s, moves = _time_s(seen, slot), bool(motion.speed[slot].any())
            before, self._picture = self._picture, motion.pictures[slot]
            dt_s = time_s - self._changed_s
            held = slot > 0 and seen.clip.asleep
            repeat = not moves and before is not None and (held or _same(before, self._picture))
            if dt_s <= 0 or (repeat and dt_s < _REPEAT_S):
                continue
            self.checks.solids.add(time_s, self._picture)
            if motion.measured[slot]:
                share = np.float32((time_s - _time_s(seen, slot - 1)) / dt_s)
                velocity, speed = share * motion.velocity[slot], share * motion.speed[slot]
                self.tracks.advance(velocity, speed, dt_s, time_s - self._followed_s)
                self._followed_s = time_s
            self._changed_s = time_s
        return self.tracks.movers()

    def arrivals(self, movers: Movers, span: Span) -> NDArray[np.bool_]:
        at = places(movers.grid, movers.y, movers.x)
        arrived = movers.straight & (span.start_s - self._occupied_s[at] >= _VISIT_GAP_S)
        self._occupied_s[at[0][movers.straight], at[1][movers.straight]] = span.end_s
        return np.asarray(arrived)

    def find_abandoned(self, seen: Observation, model: SceneModel, usual: SceneStatistics) -> None:
        first, middle, last = seen.motion.pictures[[0, CLIP_FRAMES // 2, -1]]
        picture = middle.clip(np.minimum(first, last), np.maximum(first, last)).astype(np.float32)
        if self._abandoned is None:
            self._abandoned = AbandonedObjects(picture)
        seconds = seen.clip.span.end_s - seen.clip.span.start_s
        finding, stayed = self._abandoned.push(picture, seconds, usual, seen.watched, seen.objects)
        self.left = [finding] if finding else []
        # A stay ends under the alert that it raised, and is counted all the same.
        if (seen.learn or seen.alerted) and stayed.any():
            at = places(self.tracks.grid, *np.nonzero(stayed))
            if not (seen.alerted and "stay" in seen.real_cues):
                model.count_stay(at, alerted=seen.alerted)


def _time_s(seen: Observation, slot: int) -> float:
    return seen.clip.span.start_s + float(seen.clip.offsets_s[slot])


def _same(before: NDArray[np.uint8], now: NDArray[np.uint8]) -> bool:
    """But for what a codec adds."""
    return bool(np.count_nonzero(cell_means(cv2.absdiff(before, now)) > 4) < 5)
