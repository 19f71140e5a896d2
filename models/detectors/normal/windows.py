"""Scores each 0.4 s by the error maps of the windows that end in it. Delay: none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from oddframe.models.core.errors import UserError
from oddframe.models.core.parallel import each
from oddframe.models.core.types import Box, Floats, State
from oddframe.models.detectors.base import Score
from oddframe.models.detectors.normal.calibration import (
    MAX_BOXES,
    FrameLossTracker,
    ScoreCalibrator,
)
from oddframe.models.detectors.normal.graph import CheckpointGraph
from oddframe.models.detectors.normal.options import Measure
from oddframe.models.detectors.normal.planes import InputView
from oddframe.models.perception.observation import Observation
from oddframe.models.video.clip import CLIP_MAX_SIDE, Span, steps

MEMORY = "memory"
Memory = Literal["none", "context", "learned"]
_SMOOTHED_STEPS = 2
_Side = Annotated[int, Field(ge=1, le=CLIP_MAX_SIDE)]

# A box holds what is this share of the way from the map's median to its peak.
_BOX_SHARE = 0.6


class WindowSettings(BaseModel):
    """What a checkpoint tells this runner. A graph with a `memory` takes it after the window, and
    gives it back after the map.

    As `context` it is forgotten at a gap. As `learned` it is kept, but only from usual windows.
    """

    model_config = ConfigDict(extra="forbid")

    view: InputView
    size: tuple[_Side, _Side]
    measure: Measure
    memory: Memory = "none"


@dataclass(frozen=True, slots=True, eq=False)
class ClipPlanes:
    """A clip, and its own frames as the network reads them."""

    seen: Observation
    frames: NDArray[Any]


class WindowDetector:
    """Runs a checkpoint's graph on windows of frames. Checkpoints store its `name`."""

    name = "windows"

    def __init__(self, weights: State) -> None:
        self.settings = WindowSettings.model_validate(weights.values["settings"])
        self.graph, self.scale = CheckpointGraph(weights), weights.values["scale"]
        self.first_memory = None if self.settings.memory == "none" else weights.arrays[MEMORY]

    def encode(self, clips: Sequence[Observation]) -> Sequence[ClipPlanes]:
        view, size = self.settings.view, self.settings.size
        return each(lambda seen: ClipPlanes(seen, view.read(seen, size)), clips)

    def start(self, state: State | None) -> "WindowScorer":
        return WindowScorer(self, state)


class WindowScorer:
    """Scores one camera's windows."""

    def __init__(self, detector: WindowDetector, state: State | None) -> None:
        self._detector, self._settings = detector, detector.settings
        self._calibrator = ScoreCalibrator(detector.scale, state, _SMOOTHED_STEPS)
        self._earlier: list[NDArray[Any]] = []
        self._losses, self._skips = FrameLossTracker(), list[bool]()
        self._verdict: tuple[float, list[Box]] = 0.0, []
        self._memory = first = detector.first_memory
        if state and first is not None and MEMORY in state.arrays:
            self._memory = state.arrays[MEMORY]
            if (self._memory.shape, self._memory.dtype) != (first.shape, first.dtype):
                raise UserError("The learned state is another network's.")

    def push(self, span: Span, features: ClipPlanes) -> list[Score]:
        view, seen = self._settings.view, features.seen
        frames, first = [*self._earlier, *features.frames], seen.clip.context
        self._skips = self._skips[len(self._skips) - len(self._earlier) :]
        self._skips += self._losses.skips(seen.clip)
        scores = []
        for part, slots in steps(span, first):
            before = self._memory
            if ends := self._ends([len(self._earlier) + slot - first for slot in slots]):
                errors = np.mean([self._errors(window(frames, e, view.frames)) for e in ends], 0)
                self._verdict = judge(errors, seen.watched, view.region, self._settings.measure)
            scores.append(score := self._calibrator.score(part, *self._verdict, learn=seen.learn))
            usual = seen.learn and score.value < score.threshold
            if self._settings.memory == "learned" and not usual:
                self._memory = before
        self._earlier = [frame.copy() for frame in frames[max(0, len(frames) + 1 - view.frames) :]]
        return scores

    def flush(self) -> list[Score]:
        self._earlier, self._losses, self._verdict = [], FrameLossTracker(), (0.0, [])
        self._calibrator.flush()
        if self._settings.memory == "context":
            self._memory = self._detector.first_memory
        return []

    def state(self) -> State:
        kept = self._memory if self._settings.memory == "learned" else None
        return State({} if kept is None else {MEMORY: kept}, self._calibrator.values())

    def progress(self) -> float:
        return self._calibrator.progress()

    def _ends(self, places: list[int]) -> list[int]:
        """Which of a step's frames end a window that is scored."""
        length = self._settings.view.frames
        ends = places[:: -self._settings.view.hop][::-1]
        # Mirrored frames turn every walker round, so they serve only where nothing else can.
        ends = [end for end in ends if end + 1 >= length] or ends[-1:]
        even = [end for end in ends if not any(self._skips[max(0, end + 1 - length) : end + 1])]
        return [] if self._losses.spare(not even) else even or ends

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


def judge(
    errors: Floats, watched: NDArray[np.bool_] | None, region: float, measure: Measure
) -> tuple[float, list[Box]]:
    """`errors` is `(h, w)` over the whole picture, at any resolution, and never negative.

    PSNR falls as the mean squared error rises, so for `psnr` that mean stands in for it.
    """
    height, width = errors.shape
    if watched is not None:
        # The edge of a mask is as new to the network as its inside.
        barred = cv2.dilate(np.float32(1) - watched, np.ones((5, 5), np.uint8))
        errors = errors * (cv2.resize(barred, (width, height), interpolation=cv2.INTER_AREA) == 0)
    side = round(region * max(width, height)) | 1
    regions = np.asarray(cv2.blur(errors, (side, side), borderType=cv2.BORDER_CONSTANT), np.float32)
    return float(errors.mean() if measure is Measure.PSNR else regions.max()), _boxes(regions)


def _boxes(regions: Floats) -> list[Box]:
    low, high = float(np.median(regions)), float(regions.max())
    above = (regions > low + _BOX_SHARE * (high - low)).astype(np.uint8)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(above)
    peaks = np.zeros(count, np.float32)
    np.maximum.at(peaks, np.asarray(labels, np.intp)[above > 0], regions[above > 0])
    height, width = regions.shape
    return [
        (x / width, y / height, (x + across) / width, (y + down) / height)
        for x, y, across, down, _ in stats[1 + np.argsort(-peaks[1:])[:MAX_BOXES]].tolist()
    ]
