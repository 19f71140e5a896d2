"""Joins tracks into things that last, and says which of them are sure to be there.

A track ends when the detector misses it twice, and some are of a post or a shadow. A thing outlasts
its tracks: one that is hidden for a moment, or a parked car that is lost in the dark, is the same
thing when it is found again.

The detector is often fairly sure of a person in a heap of motorbikes, but seldom of one that also
walks. So what has come or travelled needs little confidence, and what has not needs nearly all.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from oddframe.models.core.types import Box, FixedObject, ObjectFrame, TrackedObject
from oddframe.models.perception.objects import ious
from oddframe.models.perception.tracking import MAX_TRACKS

MAX_THINGS = 2 * MAX_TRACKS
# The confidence that makes a thing sure: at one look, and if it travels, stirs or is still.
_SURE_AT_ONCE = 0.985
_SURE_TRAVELLING, _SURE_STIRRING, _SURE_STILL, _SURE_PARKED = 0.7, 0.9, 0.97, 0.9
_LOOKS = 3
# In its own sizes. Boxes jitter by less, and swing by more only at one edge.
_TRAVEL = 0.3
# A thing that has not travelled for this long is at rest.
REST_S = 5.0
# How long one that is not seen counts as hidden, and how long the place of one at rest is known.
_HIDDEN_S, _HIDDEN_STANDING_S, _HIDDEN_PARKED_S, _REMEMBERED_S = 4.0, 15.0, 60.0, 86400.0
_SAME_PLACE_IOU, _VERY_PLACE_IOU = 0.4, 0.7
_REACH = 0.8


@dataclass(slots=True, eq=False)
class Thing:
    """`seen` is its latest sighting, at `seen_s`. It came at `since_s`, to `origin`.

    It last travelled at `moved_s`, to `place`. `looks` counts its detections, and `stirs` those
    at which the flow was carrying it.
    """

    number: int
    seen: TrackedObject
    since_s: float
    moved: bool = False
    moved_s: float = 0.0
    seen_s: float = 0.0
    origin: Box = (0.0, 0.0, 0.0, 0.0)
    place: Box = (0.0, 0.0, 0.0, 0.0)
    sure: bool = False
    looks: int = 0
    stirs: int = 0
    stirred_s: float = -math.inf

    @property
    def at_rest(self) -> bool:
        """When it was last seen. A box that the flow has carried off is not."""
        settled = not self.moved or self.seen_s - self.moved_s >= REST_S
        return settled and _travel(self.place, self.seen.box) < _TRAVEL

    @property
    def alive(self) -> bool:
        return self.seen.kind in ("person", "animal")

    @property
    def fixed(self) -> bool:
        return not (self.moved or (self.alive and self.stirs >= self.looks / 2))

    @property
    def undecided(self) -> bool:
        """Another look may make it sure."""
        return not self.sure and self.looks < _LOOKS

    @property
    def named(self) -> TrackedObject:
        return replace(self.seen, fixed=self.fixed)

    def is_there(self, now_s: float) -> bool:
        at_rest_s = _HIDDEN_STANDING_S if self.alive else _HIDDEN_PARKED_S
        return now_s - self.seen_s <= (at_rest_s if self.at_rest and self.sure else _HIDDEN_S)

    def see(self, seen: TrackedObject, time_s: float) -> None:
        detected = not self.looks or seen.detected_s != self.seen.detected_s
        self.seen, self.seen_s = seen, time_s
        if seen.moving:
            self.stirred_s = time_s
        if not detected:
            return
        self.looks, self.stirs = self.looks + 1, self.stirs + seen.moving
        # Without flow, the track has only jumped to a neighbour, or the box to another part.
        travelled = time_s - self.stirred_s < REST_S and _travel(self.place, seen.box) >= _TRAVEL
        # A parked car stirs, and looks otherwise, whenever somebody walks in front of it.
        if travelled or (seen.came and self.alive and not (self.moved or self.sure)):
            self.moved, self.moved_s, self.place = True, time_s, seen.box
        self.sure |= seen.confidence >= self._confidence_needed()

    def _confidence_needed(self) -> float:
        if self.moved:
            return _SURE_TRAVELLING if self.looks > 1 else _SURE_STIRRING
        if self.seen.moving and self.alive:
            return _SURE_STIRRING if self.stirs > 1 else _SURE_STILL
        if self.looks < _LOOKS:
            return _SURE_AT_ONCE
        return _SURE_STILL if self.alive else _SURE_PARKED


class Things:
    """One camera's things. `saved` is what `resting` gave."""

    def __init__(self, saved: Sequence[dict[str, Any]] = ()) -> None:
        self._things = [_restored(each) for each in saved]
        self._numbers = count(1 + max((each.number for each in self._things), default=0))

    def __iter__(self) -> Iterator[Thing]:
        return iter(self._things)

    def push(self, frame: ObjectFrame, fixed: Sequence[FixedObject]) -> list[Thing]:
        """Those in this frame, sure or not, but for the `fixed`."""
        now_s, tracks = frame.time_s, {each.track for each in frame.objects}
        self._things = [each for each in self._things if _is_remembered(each, now_s)]
        by_track = {each.seen.track: each for each in self._things}
        found = []
        for seen in frame.objects:
            thing = by_track.get(seen.track)
            if thing is None:
                lost = [each for each in self._things if each.seen.track not in tracks]
                thing = _same_thing(seen, lost, now_s) or self._add(seen, now_s)
            thing.see(seen, now_s)
            found.append(thing)
        return [each for each in found if not is_fixed(each, fixed)]

    def shift(self, by_s: float) -> None:
        for each in self._things:
            each.since_s, each.moved_s = each.since_s + by_s, each.moved_s + by_s
            each.seen_s, each.stirred_s = each.seen_s + by_s, each.stirred_s + by_s

    def resting(self) -> list[dict[str, Any]]:
        """What is worth knowing after a restart, as JSON can hold it."""
        return [
            {"kind": each.seen.kind, "box": each.seen.box} | {k: getattr(each, k) for k in _SAVED}
            for each in self._things
            if each.sure and each.at_rest
        ]

    def _add(self, seen: TrackedObject, now_s: float) -> Thing:
        if len(self._things) >= MAX_THINGS:
            self._things.remove(min(self._things, key=lambda each: each.seen_s))
        self._things.append(
            Thing(next(self._numbers), seen, now_s, origin=seen.box, place=seen.box)
        )
        return self._things[-1]


_SAVED = ("number", "since_s", "moved", "moved_s", "seen_s")


def _restored(saved: dict[str, Any]) -> Thing:
    left, top, right, bottom = map(float, saved["box"])
    # No live track has a negative number.
    seen = TrackedObject(-saved["number"], saved["kind"], 1.0, (left, top, right, bottom), math.nan)
    own = {key: saved[key] for key in _SAVED}
    return Thing(seen=seen, place=seen.box, sure=True, looks=_LOOKS, **own)


def is_fixed(thing: Thing, fixed: Sequence[FixedObject]) -> bool:
    """A passer-by can carry a poster's track off and bring it back, so that it has `moved`.

    Nobody fills a poster's place for long, but the next car does fill a parked one's.
    """
    boxes = [each.box for each in fixed if each.kind == thing.seen.kind]
    if not boxes:
        return False
    if thing.moved and not thing.alive and max(_overlaps(thing.origin, boxes)) < _SAME_PLACE_IOU:
        return False
    least = _VERY_PLACE_IOU if thing.moved else _SAME_PLACE_IOU
    return max(_overlaps(thing.seen.box, boxes)) >= least


def _is_remembered(thing: Thing, now_s: float) -> bool:
    kept_s = _REMEMBERED_S if thing.sure and thing.at_rest else _HIDDEN_S
    return now_s - thing.seen_s <= kept_s


def _same_thing(seen: TrackedObject, lost: Sequence[Thing], now_s: float) -> Thing | None:
    """The one that stood in this place, or else the nearest that has only just been lost."""
    alike = [each for each in lost if each.seen.kind == seen.kind]
    if not alike:
        return None
    overlaps = _overlaps(seen.box, [each.seen.box for each in alike])
    for overlap, thing in sorted(zip(overlaps, alike, strict=True), key=lambda pair: -pair[0]):
        # What walks into a place that has long been empty is not what stood there.
        if overlap >= _SAME_PLACE_IOU and (thing.is_there(now_s) or not seen.moving):
            return thing
    recent = [each for each in alike if now_s - each.seen_s <= _HIDDEN_S and not each.at_rest]
    nearest = min(recent, key=lambda each: _travel(each.seen.box, seen.box), default=None)
    return nearest if nearest and _travel(nearest.seen.box, seen.box) <= _REACH else None


def _overlaps(box: Box, others: Sequence[Box]) -> list[float]:
    return list(ious(np.array([box], np.float32), np.array(others, np.float32))[0].tolist())


def _travel(before: Box, now: Box) -> float:
    """How far both opposite edges have gone the same way, in the smaller box's long side."""
    left, top, right, bottom = (b - a for a, b in zip(before, now, strict=True))
    x = min(abs(left), abs(right)) * (left * right > 0)
    y = min(abs(top), abs(bottom)) * (top * bottom > 0)
    size = min(max(box[2] - box[0], box[3] - box[1]) for box in (before, now))
    return math.hypot(x, y) / max(size, 1e-6)
