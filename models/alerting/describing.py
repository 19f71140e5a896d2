"""From one clip's scores to descriptors of what raised them."""

import base64
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from oddframe.models.core.types import UNUSUAL, WHOLE, Box, ObjectClass, TrackedObject
from oddframe.models.detectors.base import Score
from oddframe.models.perception.motion import MOVING_SPEED
from oddframe.models.perception.observation import Observation
from oddframe.models.perception.similarity import Descriptor, rolls
from oddframe.models.video.clip import STEP_FRAMES

_MEASURES = ("x", "y", "size", "aspect", "speed", "gait", "across", "down")
_DIGITS = 3
# What goes along with a thing at under this share of its speed is only being passed by it.
_KEEPS_UP = 0.7


def descriptors_of(scores: Iterable[Score], seen: Observation | None) -> list[Descriptor]:
    """Of the scores that can open an alert."""
    raised = [score for score in scores if score.value >= score.threshold and not score.learning]
    boxed = [score for score in raised if score.label == UNUSUAL]
    named = [score for score in raised if score.things is None and score.label != UNUSUAL]
    looked_at = [each for score in named for each in _looked_at(score, seen)]
    return _steadied(raised, seen) + looked_at + (_boxed(boxed, seen) if seen else [])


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
    thing = Descriptor(UNUSUAL, cut=min(left, top, 1 - right, 1 - bottom) <= 0, **rounded)
    return _named(thing, [(score, box)], seen)


def _steadied(scores: Sequence[Score], seen: Observation | None) -> list[Descriptor]:
    """Medians over the clip's steps, since in any one step a passer-by may hide half a thing."""
    tracks: list[list[tuple[Score, Descriptor]]] = []
    latest: list[Descriptor] = []
    for score in (each for each in scores if each.things):
        latest = list(score.things or ())
        for thing in latest:
            free = [t for t in tracks if t[-1][1].cue == thing.cue and t[-1][0] is not score]
            own = min(free, key=partial(_way_to, thing), default=[])
            if not own:
                tracks.append(own)
            own.append((score, thing))
    # What shows for one step is a flicker or a piece, unless it has just come and leads its cue.
    leading = {thing.cue: thing for thing in reversed(latest)}.values()
    return [
        _named(_median([t for _, t in steps]), [(score, _extent(t)) for score, t in steps], seen)
        for steps in tracks
        if len(steps) > 1 or steps[0][1] in leading
    ]


def _way_to(thing: Descriptor, track: Sequence[tuple[Score, Descriptor]]) -> float:
    _, last = track[-1]
    return math.hypot(thing.x - last.x, thing.y - last.y)


def _median(steps: Sequence[Descriptor]) -> Descriptor:
    measures: dict[str, Any] = {
        name: round(median(getattr(step, name) for step in steps), _DIGITS) for name in _MEASURES
    }
    return Descriptor(steps[0].cue, cut=2 * sum(s.cut for s in steps) >= len(steps), **measures)


def _extent(thing: Descriptor) -> Box:
    half = thing.size / 2
    return thing.x - half, thing.y - half, thing.x + half, thing.y + half


def _named(
    thing: Descriptor, places: Sequence[tuple[Score, Box]], seen: Observation | None
) -> Descriptor:
    """With the classes of those of its scores' objects that are where it is, and go where it goes.

    A rider is part of the bicycle, and a bag part of the person who has it.
    """
    if seen is None or seen.objects is None or any(score.unchecked for score, _ in places):
        return thing
    there = {o.track: o for score, box in places for o in score.objects if _overlap(o.box, box)}
    counts = Counter[ObjectClass](o.kind for o in there.values() if _keeps_up(o, thing, seen))
    if counts["person"]:
        del counts["bag"]
    counts["person"] -= counts["bicycle"]
    return replace(thing, classes=tuple(sorted(+counts)))


def _keeps_up(found: TrackedObject, thing: Descriptor, seen: Observation) -> bool:
    """Or a runner would become a bicycle by passing a parked one."""
    # Under its rider, a bicycle's box may be left behind until it is next detected.
    if found.kind == "bicycle" and rolls(thing):
        return True
    path = [
        (frame.time_s, each.box)
        for frame in seen.objects or ()
        for each in frame.objects
        if each.track == found.track
    ]
    heading = np.array([thing.across, thing.down])
    if len(path) < 2 or thing.speed * np.linalg.norm(heading) <= MOVING_SPEED:
        return True
    (from_s, first), (to_s, last) = path[0], path[-1]
    sides = np.array([seen.clip.width, seen.clip.height])
    shift = np.subtract(last, first).reshape(2, 2).mean(0) * sides / sides.max()
    return bool(shift @ heading / (to_s - from_s) >= _KEEPS_UP * thing.speed * (heading @ heading))


def _looked_at(score: Score, seen: Observation | None) -> list[Descriptor]:
    """A still clip's score is only the echo of earlier clips, which have had their descriptors."""
    if seen is None or seen.embedding is None or seen.region is None:
        return []
    left, top, right, bottom = seen.region
    levels = np.round(127 * seen.embedding / (np.abs(seen.embedding).max() + 1e-9))
    thing = Descriptor(
        score.label,
        x=round((left + right) / 2, _DIGITS),
        y=round((top + bottom) / 2, _DIGITS),
        score=round(score.value, _DIGITS),
        look=base64.b64encode(levels.astype(np.int8).tobytes()).decode(),
    )
    return [_named(thing, [(score, WHOLE)], seen)]
