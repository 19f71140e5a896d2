"""Scores each 0.4 s by the error maps of the windows that end in it. Delay: none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from oddframe.models.checkpoints.checkpoint import Checkpoint
from oddframe.models.detectors.base import Box, Score, State
from oddframe.models.detectors.steps import steps
from oddframe.models.errors import UserError
from oddframe.models.features.observation import Observation
from oddframe.models.normal.gauge import Gauge
from oddframe.models.normal.graph import Floats, Graph
from oddframe.models.normal.maps import judge
from oddframe.models.normal.options import Measure
from oddframe.models.normal.pace import Pace
from oddframe.models.normal.view import View
from oddframe.models.parallel import each
from oddframe.models.video.clip import CLIP_MAX_SIDE, Span

MEMORY = "memory"
Memory = Literal["none", "context", "learned"]
_SMOOTHED_STEPS = 2
_Side = Annotated[int, Field(ge=1, le=CLIP_MAX_SIDE)]


class Settings(BaseModel):
    """A graph with a `memory` takes it after the window, and gives it back after the map.

    As `context` it is forgotten at a gap. As `learned` it is kept, but only from usual windows.
    """

    model_config = ConfigDict(extra="forbid")

    view: View
    size: tuple[_Side, _Side]
    measure: Measure
    memory: Memory = "none"


@dataclass(frozen=True, slots=True, eq=False)
class Planes:
    seen: Observation
    frames: NDArray[Any]


class WindowDetector:
    def __init__(self, weights: State) -> None:
        self.settings = Settings.model_validate(weights.values["settings"])
        self.graph, self.scale = Graph(weights), weights.values["scale"]
        self.first_memory = None if self.settings.memory == "none" else weights.arrays[MEMORY]

    def encode(self, clips: Sequence[Observation]) -> Sequence[Planes]:
        view, size = self.settings.view, self.settings.size
        return each(lambda seen: Planes(seen, view.read(seen, size)), clips)

    def start(self, state: State | None) -> "WindowScorer":
        return WindowScorer(self, state)


class WindowScorer:
    def __init__(self, detector: WindowDetector, state: State | None) -> None:
        self._detector, self._settings = detector, detector.settings
        self._gauge = Gauge(detector.scale, state, _SMOOTHED_STEPS)
        self._earlier: list[NDArray[Any]] = []
        self._pace, self._stumbles = Pace(), list[bool]()
        self._verdict: tuple[float, list[Box]] = 0.0, []
        self._memory = first = detector.first_memory
        if state and first is not None and MEMORY in state.arrays:
            self._memory = state.arrays[MEMORY]
            if (self._memory.shape, self._memory.dtype) != (first.shape, first.dtype):
                raise UserError("The learned state is another network's.")

    def push(self, span: Span, features: Planes) -> list[Score]:
        view, seen = self._settings.view, features.seen
        frames, first = [*self._earlier, *features.frames], seen.clip.context
        self._stumbles = self._stumbles[len(self._stumbles) - len(self._earlier) :]
        self._stumbles += self._pace.stumbles(seen.clip)
        scores = []
        for part, slots in steps(span, first):
            before = self._memory
            if ends := self._ends([len(self._earlier) + slot - first for slot in slots]):
                errors = np.mean([self._errors(window(frames, e, view.frames)) for e in ends], 0)
                self._verdict = judge(errors, seen.watched, view.region, self._settings.measure)
            scores.append(score := self._gauge.score(part, *self._verdict, learn=seen.learn))
            usual = seen.learn and score.value < score.threshold
            if self._settings.memory == "learned" and not usual:
                self._memory = before
        self._earlier = [frame.copy() for frame in frames[max(0, len(frames) + 1 - view.frames) :]]
        return scores

    def flush(self) -> list[Score]:
        self._earlier, self._pace, self._verdict = [], Pace(), (0.0, [])
        self._gauge.flush()
        if self._settings.memory == "context":
            self._memory = self._detector.first_memory
        return []

    def state(self) -> State:
        kept = self._memory if self._settings.memory == "learned" else None
        return State({} if kept is None else {MEMORY: kept}, self._gauge.values())

    def progress(self) -> float:
        return self._gauge.progress()

    def _ends(self, places: list[int]) -> list[int]:
        """Which of a step's frames end a window that is scored."""
        length = self._settings.view.frames
        ends = places[:: -self._settings.view.hop][::-1]
        # Mirrored frames turn every walker round, so they serve only where nothing else can.
        ends = [end for end in ends if end + 1 >= length] or ends[-1:]
        even = [end for end in ends if not any(self._stumbles[max(0, end + 1 - length) : end + 1])]
        return [] if self._pace.spare(not even) else even or ends

    def _errors(self, frames: Floats) -> Floats:
        if self._memory is None:
            (errors,) = self._detector.graph(frames[None])
        else:
            errors, self._memory = self._detector.graph(frames[None], self._memory)
        return np.asarray(errors[0])


def window(frames: Sequence[NDArray[Any]], end: int, length: int) -> Floats:
    return np.stack([frames[place] for place in window_places(end, length)], dtype=np.float32)


def window_places(end: int, length: int) -> NDArray[np.intp]:
    """The frames up to `end`. Those before the first are mirrored, which keeps things moving."""
    return np.pad(np.arange(end + 1), (max(0, length - end - 1), 0), "reflect")[-length:]


def detector(checkpoint: Checkpoint) -> WindowDetector:
    return WindowDetector(checkpoint.weights)
