"""Scores each 0.4 s by its most unusual cue, and learns from the rest.

Delay: none. Blind to: things under about ten pixels of a 320-pixel view, and whatever moves as
usual, where usual, and looks as usual.
"""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from oddframe.models.detectors.base import Score, State
from oddframe.models.detectors.scene.cues import Cues
from oddframe.models.detectors.scene.finding import Finding
from oddframe.models.detectors.scene.habits import (
    COLUMNS,
    MOVED,
    ROWS,
    WATCHED,
    Habits,
    Lesson,
    Usual,
    places,
    shrink,
)
from oddframe.models.detectors.scene.leftovers import Leftovers
from oddframe.models.detectors.scene.lightings import Lightings, light_of
from oddframe.models.detectors.scene.shapes import Shapes
from oddframe.models.detectors.scene.tracks import Movers, Tracks
from oddframe.models.features.motion import cell_means
from oddframe.models.features.observation import Observation
from oddframe.models.incidents import UNUSUAL_MOTION
from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES, Span

THRESHOLD = 0.5
# It has grounds for an alert after this much motion, or this long a view with little or none.
LEARNING_MOTION_S, LEARNING_VIEW_S = 50.0, 12 * 3600.0
_STEP_FRAMES = 4
# A lesson waits this many steps, so that the start of an incident is not learned as normal.
_HELD_STEPS = 25
# A place must lie empty this long for the next movement there to be another visit.
_VISIT_GAP_S = 2.0


class SceneDetector:
    def __init__(self, learned: State | None = None) -> None:
        self._learned = learned or State()

    def encode(self, clips: Sequence[Observation]) -> Sequence[Observation]:
        return clips

    def start(self, state: State | None) -> "SceneScorer":
        return SceneScorer(self._learned if state is None else state)


class SceneScorer:
    def __init__(self, state: State) -> None:
        self.lightings = Lightings(state)
        self._trained = bool(state.values.get("trained"))
        self._held: deque[tuple[Habits, Lesson]] = deque()
        self._context: _Context | None = None

    def push(self, span: Span, features: Observation) -> list[Score]:
        motion, learning = features.motion, self.progress() < 1
        first = features.clip.context
        if self._context is None or self._context.tracks.grid != motion.speed.shape[1:]:
            self._context = _Context(features)
        context, scores = self._context, []
        # Whether this clip may be learned can depend on its last frames, so the one before decides.
        habits = self.lightings.choose(light_of(features.clip, first), may_add=context.learned)
        usual, context.learned = Usual(habits), features.learn
        ground = shrink(cell_means(motion.pictures[first]))
        for part, slots in _steps(span, first):
            seconds = part.end_s - part.start_s
            movers = context.follow(features, slots)
            shapes = Shapes(movers, motion.pictures[slots[-1]])
            findings, levels = context.cues.weigh(movers, shapes, usual, seconds)
            if slots.stop == CLIP_FRAMES:
                context.look_for_leftovers(features, habits, usual)
            best = max(findings + context.left, key=lambda finding: finding.excess)
            lesson = Lesson(
                seconds, movers, context.arrivals(movers, part), levels, ground, shapes.vectors
            )
            if features.learn:
                self._held.append((habits, lesson))
            else:
                self._held.clear()
            scores.append(_score(part, best, not len(movers.y), learning))
        self._learn(keep=0 if learning else _HELD_STEPS)
        return scores

    def flush(self) -> list[Score]:
        self._learn(keep=0)
        self._context = None
        self.lightings.release()
        return []

    def state(self) -> State:
        return State(self.lightings.arrays(), {"trained": self._trained})

    def progress(self) -> float:
        seconds = [habits.sums["seconds"] for habits in self.lightings.habits]
        shares = [max(s[MOVED] / LEARNING_MOTION_S, s[WATCHED] / LEARNING_VIEW_S) for s in seconds]
        return 1.0 if self._trained else float(min(1.0, max(shares, default=0.0)))

    def _learn(self, keep: int) -> None:
        while len(self._held) > keep:
            habits, lesson = self._held.popleft()
            habits.learn(lesson)


class _Context:
    """What holds only within an unbroken run."""

    def __init__(self, seen: Observation) -> None:
        _, rows, columns = seen.motion.speed.shape
        self.tracks = Tracks((rows, columns))
        self.cues = Cues()
        self.learned = False
        self.left: list[Finding] = []
        self._leftovers: Leftovers | None = None
        self._followed_s = seen.clip.span.start_s + float(seen.clip.offsets_s[seen.clip.context])
        self._occupied_s = np.full((ROWS, COLUMNS), -np.inf)

    def follow(self, seen: Observation, slots: range) -> Movers:
        motion = seen.motion
        for slot in slots:
            time_s = seen.clip.span.start_s + float(seen.clip.offsets_s[slot])
            if motion.measured[slot] and time_s > self._followed_s:
                dt_s = float(seen.clip.offsets_s[slot] - seen.clip.offsets_s[slot - 1])
                since_s = time_s - self._followed_s
                self.tracks.advance(motion.velocity[slot], motion.speed[slot], dt_s, since_s)
                self._followed_s = time_s
        return self.tracks.movers()

    def arrivals(self, movers: Movers, span: Span) -> NDArray[np.bool_]:
        at = places(movers.grid, movers.y, movers.x)
        arrived = movers.straight & (span.start_s - self._occupied_s[at] >= _VISIT_GAP_S)
        self._occupied_s[at[0][movers.straight], at[1][movers.straight]] = span.end_s
        return np.asarray(arrived)

    def look_for_leftovers(self, seen: Observation, habits: Habits, usual: Usual) -> None:
        first, middle, last = seen.motion.pictures[[0, CLIP_FRAMES // 2, -1]]
        picture = middle.clip(np.minimum(first, last), np.maximum(first, last)).astype(np.float32)
        if self._leftovers is None:
            self._leftovers = Leftovers(picture)
        seconds = seen.clip.span.end_s - seen.clip.span.start_s
        finding, stayed = self._leftovers.push(picture, seconds, usual, seen.watched)
        self.left = [finding] if finding else []
        if seen.learn:
            habits.sums["stays"][places(self.tracks.grid, *np.nonzero(stayed))] += 1


def _steps(span: Span, first: int) -> Iterator[tuple[Span, range]]:
    """The clip's own frames in fours, each with the part of the span that it covers."""
    start_s = span.start_s
    for slot in range(first, CLIP_FRAMES, _STEP_FRAMES):
        end_s = span.start_s + (slot + _STEP_FRAMES - first) / CLIP_FPS
        if slot + _STEP_FRAMES >= CLIP_FRAMES or end_s >= span.end_s - 1e-4:
            yield Span(start_s, span.end_s), range(slot, CLIP_FRAMES)
            return
        yield Span(start_s, end_s), range(slot, slot + _STEP_FRAMES)
        start_s = end_s


def _score(span: Span, best: Finding, still: bool, learning: bool) -> Score:
    # Until it has grounds, a score stays under the threshold, as it raises no alert.
    value = float(best.excess / (1 + best.excess)) * (THRESHOLD if learning else 1)
    boxes = best.boxes()
    reason = best.reason if boxes or value >= THRESHOLD else ""
    return Score(
        span, value, THRESHOLD, UNUSUAL_MOTION, still and not boxes, learning, boxes, reason
    )
