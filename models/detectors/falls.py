"""Scores the sentence "a fallen person": somebody who goes down and stays down.

A fall is suspected when the top of a person drops by much of their height in about a second. It
alerts once they have been down for 4 s, lie still, and look fallen: to the object detector, whose
box is then wide and low, or to the backbone. The less the box says, the more the sentence must.
It holds for as long as that part of the picture shows them, also after a gap in the video.

Delay: 4 to 6 s. Blind to: a slow collapse, which is how people go to bed; somebody who already lies
there; a fall behind furniture, out of the view, in a crowd, or straight under the camera.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from oddframe.models.core.types import Box, Floats, ObjectFrame, TrackedObject
from oddframe.models.detectors.base import Score
from oddframe.models.detectors.descents import Descent, Descents
from oddframe.models.perception.motion import cell_means
from oddframe.models.perception.objects import ious, objects_in
from oddframe.models.perception.observation import Observation

FALL_SENTENCE = "a fallen person"

STAY_S = 4.0
# Of their height. Sitting down is about a quarter, and a fall a half or more.
_LEAST_DROP = 0.4
# A body sweeps more of the picture than it is tall: it travels, and has a shadow.
_HEIGHT_IN_SWEEP = 0.85
# The likeness that shows a fallen person by itself, and that beside a box that lies flat.
_LIKENESS_ALONE, _LIKENESS_IF_FLAT = 0.45, 0.15
# A box's width over its height: somebody on their feet, who crouches, and who lies.
_UPRIGHT, _CROUCHED, _FLAT = 0.55, 0.9, 1.3
# How far its top has come down, in their height: in a chair, bent over, and on the floor.
_SEATED, _BENT, _FLOORED = 0.3, 0.35, 0.5
_SAME_PLACE_IOU = 0.2
# A suspicion lapses; helpers may hide a fallen person; and with no person ever found there, what
# lies still for so long may be a coat, whose alert would hide all later ones.
_SUSPECTED_S, _HIDDEN_S, _UNNAMED_S = 10.0, 30.0, 1800.0
# A body differs from the floor by this share of the view's brightness, in this much of its box.
_CONTRAST, _LEAST_BODY = 0.1, 0.15
# Shares of the body's cells: as they were when it lies still, and bare floor when it has gone.
_KEPT, _BARE = 0.65, 0.5
# Shares of the threshold. Between them, a score gets looks from the detector and holds no alert.
_SUSPECTED_SHARES = (0.71, 0.84)
_MOST_FALLS, _REMEMBERED_STEPS = 4, 20


@dataclass(slots=True, eq=False)
class _Fall:
    """Somebody of `height`, whose `top` went down to `place`. `body` is their latest box there.

    `floor` is the view before that, and `lying` the view with them down, both as `_shades`.
    """

    top: float
    height: float
    track: int | None
    place: Box
    landed_s: float
    down_s: float
    floor: Floats
    lying: Floats
    body: TrackedObject | None = None
    likeness: float = 0.0
    flatness: float = 0.0
    hidden_s: float = 0.0
    unnamed_s: float = 0.0
    confirmed: bool = False

    @property
    def evidence(self) -> float:
        """1 or more if they look fallen."""
        return self.likeness / np.interp(
            self.flatness, (0, 1), (_LIKENESS_ALONE, _LIKENESS_IF_FLAT)
        )

    def goes_on(self, seen: Observation, shades: Floats, likeness: float) -> bool:
        """Take the next clip."""
        seconds = seen.clip.span.end_s - seen.clip.span.start_s
        body = _person_at(self.place, seen.objects[-1]) if seen.objects else None
        fresh = body is not None and body.detected_s >= max(self.landed_s, seen.clip.span.start_s)
        upright = False
        if body and fresh:
            left, top, right, bottom = body.box
            shape = (right - left) * seen.clip.width / ((bottom - top) * seen.clip.height + 1e-9)
            lowered = (top - self.top) / self.height
            upright = shape < _UPRIGHT or lowered < _SEATED
            # Another person who stands there may have come to help.
            if upright and self.track in (None, body.track) and body.detected_s > self.landed_s + 1:
                return False
            if not upright:
                self.body, self.place, self.unnamed_s = body, body.box, 0.0
                self.flatness = min(_ramp(shape, _CROUCHED, _FLAT), _ramp(lowered, _BENT, _FLOORED))
        if not (seen.region and _covered(self.place, seen.region) >= 0.3) or upright:
            likeness = 0.0
        kept, bare = self._compare(shades)
        if not self.confirmed:
            self.likeness, self.lying = max(self.likeness, likeness), shades
            is_person = seen.objects is None or self.track is not None or self.body is not None
            stays = self.down_s >= STAY_S and kept >= _KEPT and not upright
            self.confirmed = is_person and stays and self.evidence >= 1
            return self.confirmed or (self.down_s < _SUSPECTED_S and bare < _BARE + 0.3)
        if not (body and self.body and body.track == self.body.track):
            self.unnamed_s += seconds
        if (fresh and not upright) or likeness >= _LIKENESS_ALONE:
            self.lying, self.hidden_s = shades, 0.0
        elif kept >= _KEPT:
            # Only where little has changed: daylight is followed, and a passer-by is not.
            self.lying = np.where(abs(shades - self.lying) < _CONTRAST / 2, shades, self.lying)
            self.hidden_s = 0.0
        else:
            self.hidden_s += math.inf if bare >= _BARE else seconds
        return self.hidden_s < _HIDDEN_S and self.unnamed_s < _UNNAMED_S

    def _compare(self, shades: Floats) -> tuple[float, float]:
        """The shares of the body's cells that still show it, and that show the floor."""
        rows, columns = shades.shape
        left, top, right, bottom = np.multiply(self.place, (columns, rows) * 2)
        at = np.s_[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
        contrast = abs(self.lying[at] - self.floor[at])
        body = contrast > _CONTRAST
        if np.count_nonzero(body) <= _LEAST_BODY * body.size:
            return 0.0, 1.0
        kept, bare = (
            abs(shades[at] - each[at]) < contrast / 2 for each in (self.lying, self.floor)
        )
        return float(kept[body].mean()), float(bare[body].mean())


class FallScorer:
    """Scores the fall sentence for one camera."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._descents = Descents()
        self._recent: deque[ObjectFrame] = deque(maxlen=_REMEMBERED_STEPS)
        self._falls: list[_Fall] = []

    def push(self, seen: Observation, likeness: float) -> Score:
        """`likeness` is the clip's own to the sentence, in 0..1, and 0 if it was skipped."""
        span, descents = seen.clip.span, self._descents.push(seen)
        self._recent.extend(seen.objects or ())
        if descents or self._falls:
            shades = _shades(seen.motion.pictures[-1])
            self._falls = [fall for fall in self._falls if fall.floor.shape == shades.shape]
            for fall in self._falls:
                fall.down_s += span.end_s - span.start_s
            for descent in descents:
                self._suspect(descent, shades, span.end_s)
            self._falls = [fall for fall in self._falls if fall.goes_on(seen, shades, likeness)]
            self._falls.sort(key=lambda fall: (fall.confirmed, fall.evidence), reverse=True)
            del self._falls[_MOST_FALLS:]
        return self._score(seen, likeness)

    def flush(self) -> None:
        """Whoever is down is remembered: the next picture shows whether they still are."""
        self._descents = Descents()
        self._recent.clear()
        for fall in self._falls:
            fall.landed_s = -math.inf

    def _suspect(self, descent: Descent, shades: Floats, now_s: float) -> None:
        aspect = shades.shape[1] / shades.shape[0]
        top, height, track = self._before(descent, aspect)
        if descent.drop < _LEAST_DROP * height or descent.landing[1] < top + _SEATED * height:
            return
        place, landed_s, down_s = descent.landing, descent.end_s, now_s - descent.end_s
        for fall in self._falls:
            if max(_covered(place, fall.place), _covered(fall.place, place)) >= 0.5:
                if not fall.confirmed and landed_s > fall.landed_s:
                    fall.place, fall.landed_s, fall.down_s = place, landed_s, down_s
                return
        floor = _shades(descent.before)
        self._falls.append(_Fall(top, height, track, place, landed_s, down_s, floor, shades))

    def _before(self, descent: Descent, aspect: float) -> tuple[float, float, int | None]:
        """The top, the height and the track of whoever went down."""
        frames = [frame for frame in self._recent if frame.time_s <= descent.start_s + 0.4]
        # The detector often loses them as they start to fall.
        found = (_person_at(descent.swept, frame, least_iou=0.0) for frame in frames[:-6:-1])
        _, top, _, bottom = descent.swept
        if not (person := next(filter(None, found), None)):
            return top, _HEIGHT_IN_SWEEP * (bottom - top), None
        # At their tallest, or to sit on a bed and then lie back would be a long way down.
        own = [each.box for frame in frames for each in frame.objects if each.track == person.track]
        left, upper, right, lower = max(own, key=lambda box: box[3] - box[1])
        width, height = (right - left) * aspect, lower - upper
        if width > height:
            # They already lie, or sit up in bed. To fall, all of them must go down.
            return (upper + lower) / 2, max(height, width / 2), person.track
        return min(top, person.box[1]), height, person.track

    def _score(self, seen: Observation, likeness: float) -> Score:
        span, threshold = seen.clip.span, self._threshold
        low, high = (share * threshold for share in _SUSPECTED_SHARES)
        if not self._falls or self._falls[0].likeness < _LIKENESS_IF_FLAT:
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
        )


def _shades(picture: np.typing.NDArray[np.uint8]) -> Floats:
    """Each cell's brightness as a share of the view's, so that exposure does not matter."""
    cells = np.asarray(cell_means(picture), np.float32)
    return np.asarray(cells / (cells.mean() + 1), np.float32)


def _person_at(
    box: Box, frame: ObjectFrame, least_iou: float = _SAME_PLACE_IOU
) -> TrackedObject | None:
    people = [each for each in objects_in([box], frame.objects) if each.kind == "person"]
    if not people:
        return None
    overlaps = ious(np.array([box], np.float32), np.array([p.box for p in people], np.float32))[0]
    return people[overlaps.argmax()] if overlaps.max() >= least_iou else None


def _covered(box: Box, by: Box) -> float:
    across, down = (min(box[n + 2], by[n + 2]) - max(box[n], by[n]) for n in (0, 1))
    return max(across, 0) * max(down, 0) / ((box[2] - box[0]) * (box[3] - box[1]) + 1e-9)


def _ramp(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0.0), 1.0)
