"""Scores each 0.4 s by the oddest object in its last frame. Delay: the three frames after it.

A clip's last step therefore leaves with the next clip. Blind to what DETR does not find, to
what is lower than 4% of the picture's long side, and to everything while nothing moves.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel, ConfigDict

from oddframe.models.core.types import Box, State
from oddframe.models.detectors.base import Score
from oddframe.models.detectors.normal.calibration import (
    MAX_BOXES,
    FrameLossTracker,
    ScoreCalibrator,
)
from oddframe.models.detectors.normal.finder import (
    LENGTH,
    LOOK_AHEAD,
    FrameObjects,
    ObjectFinder,
    Picture,
    Source,
    cut,
    own_slots,
)
from oddframe.models.detectors.normal.graph import CheckpointGraph
from oddframe.models.perception.observation import Observation
from oddframe.models.video.clip import STEP_FRAMES, Span, steps

_SMOOTHED_STEPS = 3
# An error of 1 lies about this many standard deviations above that of the training objects.
_DEVIATIONS = 2
# Besides the oddest object, those with this share of its error get a box.
_BOX_SHARE = 0.8
Judgement = tuple[float, list[Box]]


class ObjectSettings(BaseModel):
    """What a checkpoint tells this runner."""

    model_config = ConfigDict(extra="forbid")

    objects: Source


@dataclass(frozen=True, slots=True, eq=False)
class ClipObjects:
    """A clip, and its objects by the frame's slot."""

    seen: Observation
    objects: dict[int, FrameObjects]


@dataclass(frozen=True, slots=True, eq=False)
class _PendingStep:
    """A step that waits for its look-ahead. `centre` counts the frames since the last gap."""

    span: Span
    centre: int
    objects: FrameObjects | None
    learn: bool


class ObjectDetector:
    """Runs a checkpoint's graph on the sequence of each object. Checkpoints store its `name`."""

    name = "objects"

    def __init__(self, weights: State) -> None:
        self._finder = ObjectFinder(
            ObjectSettings.model_validate(weights.values["settings"]).objects
        )
        self._graph, fitted = CheckpointGraph(weights), weights.values["scale"]
        # The footage that set the scale may have had no object, and then every object would alert.
        self.scale = {**fitted, "level": max(fitted["level"], 1.0)}

    def prepare(self) -> None:
        self._finder.prepare()

    def encode(self, clips: Sequence[Observation]) -> Sequence[ClipObjects]:
        return [ClipObjects(seen, self._finder.find(seen)) for seen in clips]

    def start(self, state: State | None) -> "ObjectScorer":
        return ObjectScorer(self, state)

    def judge(self, pictures: Sequence[Picture], objects: FrameObjects) -> Judgement:
        """One object a call, so that its error depends on no other."""
        errors = np.array(
            [
                self._graph(cut(pictures, box)[None], classes[None])[0].sum()
                for box, classes in zip(objects.boxes, objects.classes, strict=True)
            ]
        )
        errors = np.logaddexp(0, errors) / _DEVIATIONS
        worst = float(errors.max(initial=0))
        oddest = [n for n in np.argsort(-errors)[:MAX_BOXES] if errors[n] >= _BOX_SHARE * worst]
        return worst, [tuple(objects.boxes[number].tolist()) for number in oddest]


class ObjectScorer:
    """Scores one camera's objects."""

    def __init__(self, detector: ObjectDetector, state: State | None) -> None:
        self._detector = detector
        self._calibrator = ScoreCalibrator(detector.scale, state, _SMOOTHED_STEPS)
        self._pictures: deque[Picture] = deque(maxlen=LENGTH)
        self._waiting: deque[_PendingStep] = deque()
        self._losses, self._skips = FrameLossTracker(), deque[bool](maxlen=LENGTH - 1)
        self._count = 0
        self._latest: Judgement = 0.0, []

    def push(self, span: Span, features: ClipObjects) -> list[Score]:
        seen, scores = features.seen, []
        for part, slots in steps(span, seen.clip.context):
            slot = slots[0] + STEP_FRAMES - 1
            centre = self._count + slot - seen.clip.context
            self._waiting.append(_PendingStep(part, centre, features.objects.get(slot), seen.learn))
        for slot, skipped in zip(own_slots(seen.clip), self._losses.skips(seen.clip), strict=False):
            self._skips.append(skipped)
            self._pictures.append(seen.clip.rgb(slot))
            while self._waiting and self._waiting[0].centre + LOOK_AHEAD <= self._count:
                step = self._waiting.popleft()
                if step.objects and not self._losses.spare(any(self._skips)):
                    self._latest = self._detector.judge(list(self._pictures), step.objects)
                scores.append(self._score(step))
            self._count += 1
        return scores

    def flush(self) -> list[Score]:
        """Steps whose look-ahead never came keep the last verdict, which saw most of them.

        Frames made up in its place, mirrored or repeated, are just what the tasks take for odd.
        """
        scores = [self._score(replace(step, learn=False)) for step in self._waiting]
        self._waiting.clear()
        self._pictures.clear()
        self._calibrator.flush()
        self._skips.clear()
        self._count, self._latest, self._losses = 0, (0.0, []), FrameLossTracker()
        return scores

    def state(self) -> State:
        return State({}, self._calibrator.values())

    def progress(self) -> float:
        return self._calibrator.progress()

    def _score(self, step: _PendingStep) -> Score:
        error, boxes = self._latest
        if not boxes:
            self._calibrator.flush()
        # An empty view says nothing of how odd its objects usually are.
        return self._calibrator.score(step.span, error, boxes, learn=step.learn and bool(boxes))
