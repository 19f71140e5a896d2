"""From one clip's scores to descriptors of what raised them."""

import base64
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any

import numpy as np

from oddframe.models.core.types import UNUSUAL, WHOLE, Box
from oddframe.models.detectors.base import Score
from oddframe.models.perception.motion import MOVING_SPEED
from oddframe.models.perception.observation import Observation
from oddframe.models.perception.similarity import Descriptor
from oddframe.models.video.clip import STEP_FRAMES

_MEASURES = ("x", "y", "size", "aspect", "speed", "gait", "across", "down")
_DIGITS = 3


def descriptors_of(scores: Iterable[Score], seen: Observation | None) -> list[Descriptor]:
    """Of the scores that can open an alert."""
    raised = [score for score in scores if score.value >= score.threshold and not score.learning]
    boxed = [score for score in raised if score.label == UNUSUAL]
    named = [score for score in raised if score.things is None and score.label != UNUSUAL]
    looked_at = [each for score in named for each in _looked_at(score, seen)]
    return _steadied(raised) + looked_at + (_boxed(boxed, seen) if seen else [])


def _boxed(scores: Sequence[Score], seen: Observation) -> list[Descriptor]:
    """Of a normal-only network. Boxes that overlap are one thing, taken at its highest score."""
    things: list[tuple[Box, Score]] = []
    for score in sorted(scores, key=lambda score: -score.value):
        for box in score.boxes or (WHOLE,):
            if not any(_overlap(box, other) for other, _ in things):
                things.append((box, score))
    return [_measured(box, score, seen) for box, score in things]


def _overlap(a: Box, b: Box) -> bool:
    return max(a[0], b[0]) < min(a[2], b[2]) and max(a[1], b[1]) < min(a[3], b[3])


def _measured(box: Box, score: Score, seen: Observation) -> Descriptor:
    """A late score's frames have gone, and the first of this clip stand in for them."""
    (left, top, right, bottom), (rows, columns) = box, seen.motion.speed.shape[1:]
    middle_s = (score.span.start_s + score.span.end_s) / 2 - seen.clip.span.start_s
    inside = seen.motion.velocity[
        np.abs(seen.clip.offsets_s - middle_s).argsort()[:STEP_FRAMES],
        int(top * rows) : math.ceil(bottom * rows),
        int(left * columns) : math.ceil(right * columns),
    ]
    speeds = np.linalg.norm(inside, axis=-1)
    moving = speeds > MOVING_SPEED
    across, down = inside[moving].sum(0) / max(speeds[moving].sum(), MOVING_SPEED)
    measures = {
        "x": (left + right) / 2,
        "y": (top + bottom) / 2,
        "size": math.sqrt((right - left) * (bottom - top)),
        "aspect": (right - left) / (bottom - top),
        "speed": speeds[moving].sum() / max(1, moving.sum()),
        "across": across,
        "down": down,
        "score": score.value,
    }
    rounded: dict[str, Any] = {name: round(float(each), _DIGITS) for name, each in measures.items()}
    return Descriptor(UNUSUAL, cut=min(left, top, 1 - right, 1 - bottom) <= 0, **rounded)


def _steadied(scores: Sequence[Score]) -> list[Descriptor]:
    """Medians over the clip's steps, since in any one step a passer-by may hide half a thing."""
    tracks: dict[tuple[str, int], list[Descriptor]] = defaultdict(list)
    for score in scores:
        ranks = Counter[str]()
        for thing in score.things or ():
            tracks[thing.cue, ranks[thing.cue]].append(thing)
            ranks[thing.cue] += 1
    return [
        Descriptor(
            cue,
            cut=2 * sum(step.cut for step in steps) >= len(steps),
            **{
                name: round(median(getattr(step, name) for step in steps), _DIGITS)
                for name in _MEASURES
            },
        )
        for (cue, rank), steps in tracks.items()
        # A second thing that shows for one step is a piece of the first.
        if rank == 0 or len(steps) > 1
    ]


def _looked_at(score: Score, seen: Observation | None) -> list[Descriptor]:
    """A still clip's score is only the echo of earlier clips, which have had their descriptors."""
    if seen is None or seen.embedding is None or seen.region is None:
        return []
    left, top, right, bottom = seen.region
    levels = np.round(127 * seen.embedding / (np.abs(seen.embedding).max() + 1e-9))
    return [
        Descriptor(
            score.label,
            x=round((left + right) / 2, _DIGITS),
            y=round((top + bottom) / 2, _DIGITS),
            score=round(score.value, _DIGITS),
            look=base64.b64encode(levels.astype(np.int8).tobytes()).decode(),
        )
    ]
