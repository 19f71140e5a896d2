"""`scene`: motion that is faster than usual for its part of the view.

Perspective mostly follows the picture's rows, so each row learns its usual speed. A frame's
excess is the mean of its few fastest cells over the usual speed of their rows, and the score
compares a trailing mean of that with the highest excess that is common on this camera.

Delay: none. Blind to: whatever is unusual at a usual speed.
"""

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.detectors.base import Box, Score, State
from oddframe.models.errors import UserError
from oddframe.models.features.motion import MOVING_SPEED
from oddframe.models.features.observation import Observation
from oddframe.models.incidents import UNUSUAL_MOTION
from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES, Span

LEARNING_S = 50.0
_MEMORY_S = 6 * 3600.0
_STEP_FRAMES, _WINDOW_FRAMES, _TOP_CELLS = 4, 8, 6
_HELD_STEPS = 50
_LEAST_LIMIT, _MARGIN = 2.0, 1.5
_EXCESS_BINS = np.geomspace(0.25, 32, 128)


class SceneDetector:
    def __init__(self, learned: State | None = None) -> None:
        self._learned = learned

    def encode(self, clips: Sequence[Observation]) -> Sequence[Observation]:
        return clips

    def start(self, state: State | None) -> "SceneScorer":
        return SceneScorer(state or self._learned)


class SceneScorer:
    def __init__(self, state: State | None) -> None:
        self._sums = np.zeros((2, 0))
        self._excesses = np.zeros(len(_EXCESS_BINS))
        self._learned_s = 0.0
        self._recent: deque[float] = deque(maxlen=_WINDOW_FRAMES)
        self._held: deque[tuple[NDArray[np.float32], float, float]] = deque()
        if state is not None:
            if set(state.arrays) != {"sums", "excesses"} or "learned_s" not in state.values:
                raise UserError("this is not what `scene` learns")
            self._sums, self._excesses = (
                state.arrays["sums"].copy(),
                state.arrays["excesses"].copy(),
            )
            self._learned_s = float(state.values["learned_s"])

    def push(self, span: Span, features: Observation) -> list[Score]:
        motion, first = features.motion, features.clip.context
        if not self._sums.size:
            self._sums = np.zeros((2, motion.speed.shape[1] // 2))
        # The rows stay those that it began with, so what was learned outlasts a change of shape.
        half = (motion.speed.shape[2] // 2, self._sums.shape[1])
        scores: list[Score] = []
        for step in range(0, CLIP_FRAMES - first, _STEP_FRAMES):
            start_s = span.start_s + step / CLIP_FPS
            if start_s >= span.end_s - 1e-4 and scores:
                break
            last = step + first + _STEP_FRAMES >= CLIP_FRAMES
            end_s = span.start_s + (step + _STEP_FRAMES) / CLIP_FPS
            slots = range(first + step, min(first + step + _STEP_FRAMES, CLIP_FRAMES))
            speeds = [
                np.linalg.norm(
                    cv2.resize(motion.velocity[i], half, interpolation=cv2.INTER_AREA), axis=2
                )
                for i in slots
                if motion.measured[i]
            ]
            part = Span(start_s, span.end_s if last else min(end_s, span.end_s))
            scores.append(self._step(part, speeds, features.motion.still))
        return scores

    def flush(self) -> list[Score]:
        self._recent.clear()
        while self._held:
            self._learn(*self._held.popleft())
        return []

    def state(self) -> State:
        arrays = {"sums": self._sums.copy(), "excesses": self._excesses.copy()}
        return State(arrays, {"learned_s": self._learned_s})

    def progress(self) -> float:
        return min(1.0, self._learned_s / LEARNING_S)

    def _step(self, span: Span, speeds: list[NDArray[np.float32]], still: bool) -> Score:
        usual, limit, learning = self._usual_speeds(), self._limit(), self.progress() < 1
        boxes: tuple[Box, ...] = ()
        for speed in speeds:
            ratios = speed / usual[:, None]
            self._recent.append(float(np.sort(ratios, axis=None)[-_TOP_CELLS:].mean()))
            boxes = _boxes(ratios > limit)
        excess = float(np.mean(self._recent)) if self._recent else 0.0
        if excess >= limit and not learning:
            self._held.clear()
        elif speeds and not still:
            self._held.append((np.stack(speeds), excess, span.end_s - span.start_s))
        # A lesson waits, so that the start of an incident is not learned as normal.
        while len(self._held) > (0 if learning else _HELD_STEPS):
            self._learn(*self._held.popleft())
        reason = f"{excess:.1f}× faster than usual here" if excess >= limit else ""
        # Until it has grounds, a score stays under the threshold, as it raises no alert.
        value = excess / (excess + limit) * (0.5 if learning else 1)
        return Score(span, value, 0.5, UNUSUAL_MOTION, still, learning, boxes, reason)

    def _usual_speeds(self) -> NDArray[np.float64]:
        sums = np.asarray(cv2.GaussianBlur(self._sums, (9, 1), 1.5), np.float64)
        # A row where little has moved leans on the whole view.
        weighted, weights = sums + 0.05 * sums.mean(1, keepdims=True)
        return np.asarray((weighted + 1e-4) / (weights + 1e-3))

    def _limit(self) -> float:
        counts = self._excesses.cumsum()
        common = _EXCESS_BINS[np.searchsorted(counts, 0.99 * counts[-1])]
        return max(_LEAST_LIMIT, _MARGIN * float(common))

    def _learn(self, speeds: NDArray[np.float32], excess: float, seconds: float) -> None:
        moving = speeds * (speeds > MOVING_SPEED)
        keep = 1 - seconds / _MEMORY_S
        self._sums = keep * self._sums + [(moving**2).sum((0, 2)), moving.sum((0, 2))]
        self._excesses *= keep
        if self._learned_s > LEARNING_S / 10:
            self._excesses[np.searchsorted(_EXCESS_BINS[:-1], excess)] += 1
        self._learned_s += seconds


def _boxes(cells: NDArray[np.bool_]) -> tuple[Box, ...]:
    rows, columns = cells.shape
    parts = cv2.connectedComponentsWithStats(cells.astype(np.uint8))[2][1:].tolist()
    largest = sorted(parts, key=lambda part: -part[4])[:4]
    return tuple(
        (x / columns, y / rows, (x + w) / columns, (y + h) / rows) for x, y, w, h, _ in largest
    )
