"""Scores the sentence "a fallen person": somebody who goes down and stays down.

A fall is suspected when the top of a person drops by much of their height in about a second. They
must then look fallen at once: to the object detector, whose box is wide and low, and to the
backbone. The less the box says, the more the sentence must. It alerts when they have lain still
for two clips, and holds for as long as that place shows them, also after a gap in the video.

Delay: 4 to 7 s. Blind to: a slow collapse, which is how people go to bed; somebody who already lies
there; a fall behind furniture, out of the view, in a crowd, straight under the camera, or at 2 fps.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import Box, Floats, ObjectFrame, TrackedObject
from oddframe.models.detectors.base import Score
from oddframe.models.detectors.descents import Descent, Descents
from oddframe.models.perception.motion import cell_means
from oddframe.models.perception.objects import ious, objects_in
from oddframe.models.perception.observation import Observation
from oddframe.models.video.clip import STEP_FRAMES

FALL_SENTENCE = "a fallen person"

# How far a person's top comes down, in their height: into a chair, in a fall, and to the floor.
_SEATED, _FALLING, _FLOORED = 0.3, 0.4, 0.5
# A box's width over its height: somebody on their feet, who crouches, and who lies.
_UPRIGHT, _CROUCHED, _FLAT = 0.55, 0.9, 1.3
# The likeness that shows a fallen person by itself, and that beside a box that lies flat.
_LIKENESS_ALONE, _LIKENESS_IF_FLAT = 0.45, 0.2
# The flatness of somebody whom the detector has lost, as it seldom does one who sits or stands. It
# is also the most for a box that the picture's edge cuts off, which is wide for anybody at a desk.
_PERHAPS_FLAT = 0.6
# A body sweeps more of the picture than it is tall: it travels, and has a shadow.
_HEIGHT_IN_SWEEP = 0.85
# From the landing: they look fallen by then, or they sat down and lay back later; they stay down
# for this long, the last of it still; and they have come to rest, or it is exercise.
_LOOKS_BY_S, _DOWN_S, _STILL_S, _RESTS_BY_S = 4.0, 4.0, 3.0, 15.0
# Helpers may hide a fallen person. And where no person is found for so long, it may be a coat,
# whose alert would hide all later ones.
_HIDDEN_S, _UNNAMED_S = 30.0, 3600.0
# A body differs from the floor by this share of the view's brightness, over this much of the square
# of its height. All of a body covers about four times as much.
_CONTRAST, _LEAST_BODY = 0.1, 0.04
# Shares of the body's cells: as they were when it lies still, and bare floor when it has gone.
_KEPT, _BARE = 0.65, 0.5
# Shares of the threshold. Between them, a score gets looks from the detector and holds no alert.
_SUSPECTED_SHARES = (0.71, 0.84)
_MOST_FALLS, _REMEMBERED_STEPS, _REMEMBERED_CLIPS = 4, 20, 9


class _Standing(NamedTuple):
    """Somebody before they went down. `track` is None if the detector had not found them."""

    top: float
    height: float
    track: int | None


@dataclass(slots=True, eq=False)
class _Fall:
    """Somebody who went down to `place`. `body` is their latest box there.

    `floors` are views from before that, and `lying` is the view with them down, all as `_shades`.
    `awaits_look`: the clips that should have shown the backbone how they lie were shed.
    """

    stood: _Standing
    drop: float
    place: Box
    landed_s: float
    down_s: float
    floors: Floats
    lying: Floats
    body: TrackedObject | None = None
    likeness: float = 0.0
    flatness: float = 0.0
    still_s: float = 0.0
    hidden_s: float = 0.0
    unnamed_s: float = 0.0
    awaits_look: bool = False
    confirmed: bool = False

    @property
    def evidence(self) -> float:
        """1 or more if they look fallen."""
        needed = _LIKENESS_ALONE + self.flatness * (_LIKENESS_IF_FLAT - _LIKENESS_ALONE)
        return self.likeness / needed

    @property
    def cells(self) -> tuple[slice, slice]:
        left, top, right, bottom = np.multiply(self.place, self.lying.shape[::-1] * 2)
        return slice(int(top), math.ceil(bottom)), slice(int(left), math.ceil(right))

    def goes_on(self, seen: Observation, shades: Floats, measure: Callable[[], float]) -> bool:
        """Take the next clip. False once it is over, or was no fall."""
        looks = [f for f in seen.objects or () if f.detected and f.time_s >= self.landed_s]
        found = [each for f in looks[-1:] for each in f.objects if each.detected_s == f.time_s]
        track = self.body.track if self.body else self.stood.track
        own = next((each for each in found if each.track == track), None)
        there = own if own and _overlap(own.box, self.place) else _person_at(self.place, found, 0.2)
        flatness = self._flatness(there, seen) if there else None
        # Somebody else who stands or kneels there may have come to help.
        theirs = there and (flatness or there.track == track or not self.confirmed)
        down = flatness is not None and bool(theirs)
        if there and down:
            self.body, self.place, self.unnamed_s = there, there.box, 0.0
        elif own := own if track else there:
            up = self._flatness(own, seen) is None and own.detected_s > self.landed_s + 1
            if up and not (self.confirmed and self._compare(shades)[0] >= _KEPT):
                return False
        elif looks and track and not (there or self.body):
            flatness = _PERHAPS_FLAT
        likeness = measure() if seen.region and _overlap(self.place, seen.region) >= 0.3 else 0.0
        if self.confirmed:
            looks_fallen = likeness >= _LIKENESS_ALONE and not there
            return self._holds(seen, shades, found=down or looks_fallen)
        if in_time := self.down_s <= _LOOKS_BY_S + 1:
            self.flatness = max(self.flatness, flatness or 0.0)
        if in_time or self.awaits_look:
            self.likeness, self.awaits_look = max(self.likeness, likeness), seen.shed
        return self._settles(seen, shades)

    def _flatness(self, body: TrackedObject, seen: Observation) -> float | None:
        """How far the box is that of somebody on the floor, 0..1. None if they are not down."""
        left, top, right, bottom = body.box
        shape = (right - left) * seen.clip.width / ((bottom - top) * seen.clip.height + 1e-9)
        lowered = (top - self.stood.top) / self.stood.height
        if shape < _UPRIGHT or lowered < _SEATED:
            return None
        most = _PERHAPS_FLAT if bottom > 0.98 else 1.0
        return min(_ramp(shape, _CROUCHED, _FLAT), _ramp(lowered, _SEATED, _FLOORED), most)

    def _settles(self, seen: Observation, shades: Floats) -> bool:
        # At several moments, or push-ups would look the same at the end of every clip.
        moments = [*map(_shades, seen.motion.pictures[STEP_FRAMES::STEP_FRAMES]), shades]
        still = self.lying is not shades and all(self._compare(m)[0] >= _KEPT for m in moments)
        self.still_s, self.lying = self.still_s + _seconds(seen) if still else 0.0, shades
        is_person = seen.objects is None or self.stood.track is not None or self.body is not None
        fallen = is_person and self.evidence >= 1
        self.confirmed = fallen and self.down_s >= _DOWN_S and self.still_s >= _STILL_S
        until_s = _RESTS_BY_S if fallen or self.awaits_look else _LOOKS_BY_S
        return self.confirmed or self.down_s < until_s

    def _holds(self, seen: Observation, shades: Floats, *, found: bool) -> bool:
        kept, bare = self._compare(shades)
        tracks = [each.track for frame in seen.objects or () for each in frame.objects]
        if not (self.body and self.body.track in tracks):
            self.unnamed_s += _seconds(seen)
        if found:
            self.lying, self.hidden_s = shades, 0.0
        elif kept >= _KEPT:
            # Only where little has changed: daylight is followed, and a passer-by is not.
            self.lying = np.where(abs(shades - self.lying) < _CONTRAST / 2, shades, self.lying)
            self.hidden_s = 0.0
        else:
            self.hidden_s += math.inf if bare >= _BARE else _seconds(seen)
        return self.hidden_s < _HIDDEN_S and self.unnamed_s < _UNNAMED_S

    def _compare(self, shades: Floats) -> tuple[float, float]:
        """The shares of the body's cells that still show it, and that show the floor."""
        at, rows = self.cells, len(shades)
        # Any one of the floors may show them passing, or another light.
        floors = self.floors[:, at[0], at[1]]
        contrast = abs(self.lying[at] - floors).min(0)
        body = contrast > _CONTRAST
        if np.count_nonzero(body) <= _LEAST_BODY * (self.stood.height * rows) ** 2:
            return 0.0, 1.0
        kept = abs(shades[at] - self.lying[at]) < contrast / 2
        bare = abs(shades[at] - floors).min(0) < contrast / 2
        return float(kept[body].mean()), float(bare[body].mean())


class FallScorer:
    """Scores the fall sentence for one camera."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._descents = Descents()
        self._recent: deque[ObjectFrame] = deque(maxlen=_REMEMBERED_STEPS)
        self._views: deque[tuple[float, Floats]] = deque(maxlen=_REMEMBERED_CLIPS)
        self._falls: list[_Fall] = []

    def push(
        self, seen: Observation, likeness: float, measure: Callable[[], float] | None = None
    ) -> Score:
        """`likeness` is the clip's to the sentence, in 0..1, and 0 if it was skipped or shed.

        If the backbone was spared the clip, it is the last one's, and `measure` gets its own.
        """
        self._recent.extend(seen.objects or ())
        self._views.append((seen.clip.span.start_s, _shades(seen.motion.pictures[0])))
        shades = _shades(seen.motion.pictures[-1])
        self._falls = [
            fall
            for fall in self._falls
            if fall.lying.shape == shades.shape
            and (seen.watched is None or seen.watched[fall.cells].any())
        ]
        for fall in self._falls:
            fall.down_s += _seconds(seen)
        for descent in self._descents.push(seen):
            self._suspect(descent, shades, seen.clip.span.end_s)
        measure = measure or (lambda: likeness)
        self._falls = [fall for fall in self._falls if fall.goes_on(seen, shades, measure)]
        self._falls.sort(key=lambda fall: (fall.confirmed, fall.evidence), reverse=True)
        del self._falls[_MOST_FALLS:]
        return self._score(seen, likeness)

    @property
    def suspects(self) -> bool:
        """Somebody is down, or may be."""
        first = self._falls[:1]
        return any(fall.likeness >= _LIKENESS_IF_FLAT or fall.awaits_look for fall in first)

    def flush(self) -> None:
        """Whoever is down is remembered: the next picture shows whether they still are."""
        self._descents = Descents()
        self._recent.clear()
        self._views.clear()
        for fall in self._falls:
            fall.landed_s = -math.inf

    def _suspect(self, descent: Descent, shades: Floats, now_s: float) -> None:
        aspect, drop, landed_s = shades.shape[1] / shades.shape[0], descent.drop, descent.end_s
        stood = self._standing(descent, aspect)
        if (
            drop < _FALLING * stood.height
            or descent.landing[1] < stood.top + _SEATED * stood.height
        ):
            return
        # The last thing to move may be only a foot.
        place = _at_least(descent.landing, stood.height / 2 / aspect, stood.height / 2)
        for fall in (each for each in self._falls if _overlap(place, each.place) >= 0.5):
            # The same fall again, or a limb that settles. But a shadow may have gone down first.
            if fall.confirmed or drop < 0.8 * fall.drop or landed_s <= fall.landed_s:
                return
            if drop < 1.5 * fall.drop and (fall.stood.track is not None or stood.track is None):
                fall.place, fall.landed_s, fall.down_s = place, landed_s, now_s - landed_s
                return
            self._falls.remove(fall)
            break
        views = [
            v for at_s, v in self._views if at_s <= descent.start_s and v.shape == shades.shape
        ]
        floors = np.array(views or [shades])
        self._falls.append(_Fall(stood, drop, place, landed_s, now_s - landed_s, floors, shades))

    def _standing(self, descent: Descent, aspect: float) -> _Standing:
        frames = [frame for frame in self._recent if frame.time_s <= descent.start_s + 0.4]
        # The detector often loses them as they start to fall.
        found = (
            _person_at(descent.swept, frame.objects, least_iou=0.0) for frame in frames[:-6:-1]
        )
        _, top, _, bottom = descent.swept
        if not (person := next(filter(None, found), None)):
            return _Standing(top, _HEIGHT_IN_SWEEP * (bottom - top), None)
        # At their tallest, or to sit on a bed and then lie back would be a long way down.
        own = [each.box for frame in frames for each in frame.objects if each.track == person.track]
        left, upper, right, lower = max(own, key=lambda box: box[3] - box[1])
        width, height = (right - left) * aspect, lower - upper
        if width > height:
            # They already lie, or sit up in bed. To fall, all of them must go down.
            return _Standing((upper + lower) / 2, max(height, width / 2), person.track)
        return _Standing(min(top, person.box[1]), height, person.track)

    def _score(self, seen: Observation, likeness: float) -> Score:
        span, threshold = seen.clip.span, self._threshold
        low, high = (share * threshold for share in _SUSPECTED_SHARES)
        if not self.suspects:
            value = 0.98 * low * math.tanh(likeness / low)
            boxes = (seen.region,) if seen.region else ()
            return Score(span, value, threshold, FALL_SENTENCE, skipped=not boxes, boxes=boxes)
        fall = self._falls[0]
        sureness = math.tanh(fall.evidence / 2)
        if not fall.confirmed:
            value = low + (high - low) * sureness
            return Score(span, value, threshold, FALL_SENTENCE, boxes=(fall.place,))
        down = [each for each in self._falls if each.confirmed]
        return Score(
            span,
            # Far above any threshold that a camera may learn, and enough to give the alert's label.
            0.85 + 0.14 * sureness,
            threshold,
            FALL_SENTENCE,
            boxes=tuple(each.place for each in down),
            reason="a person went down and has not got up",
            objects=tuple(each.body for each in down if each.body),
            of_people=True,
        )


def _shades(picture: NDArray[np.uint8]) -> Floats:
    """Each cell's brightness as a share of the view's, so that exposure does not matter."""
    cells = np.asarray(cell_means(picture), np.float32)
    return np.asarray(cells / (cells.mean() + 1), np.float32)


def _person_at(
    box: Box, objects: Sequence[TrackedObject], least_iou: float
) -> TrackedObject | None:
    people = [each for each in objects_in([box], objects) if each.kind == "person"]
    if not people:
        return None
    overlaps = ious(np.array([box], np.float32), np.array([p.box for p in people], np.float32))[0]
    return people[overlaps.argmax()] if overlaps.max() >= least_iou else None


def _overlap(a: Box, b: Box) -> float:
    """As a share of the smaller."""
    across, down = (max(min(a[n + 2], b[n + 2]) - max(a[n], b[n]), 0) for n in (0, 1))
    return across * down / (min((one[2] - one[0]) * (one[3] - one[1]) for one in (a, b)) + 1e-9)


def _at_least(box: Box, width: float, height: float) -> Box:
    left, top, right, bottom = box
    across, down = max(width - right + left, 0) / 2, max(height - bottom + top, 0) / 2
    return max(left - across, 0), max(top - down, 0), min(right + across, 1), min(bottom + down, 1)


def _ramp(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0.0), 1.0)


def _seconds(seen: Observation) -> float:
    return seen.clip.span.end_s - seen.clip.span.start_s
