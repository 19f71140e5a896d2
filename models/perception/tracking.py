"""Follows the things that the object detector has named, between its runs, by the optical flow.

A box moves with the flow inside it. While two things overlap, that flow may be the other's, so each
keeps its last velocity. At the detector's next run, boxes are matched by place, size and colour,
and a track's class is the vote of all its matches. A frame's tracks never depend on a later frame.

Blind to: what the detector misses. Two people who look alike may swap tracks as they cross, and a
box does not grow or shrink between runs.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress, count

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import Cells, Floats, ObjectFrame, TrackedObject
from oddframe.models.perception.background import Background
from oddframe.models.perception.motion import MOVING_SPEED
from oddframe.models.perception.objects import (
    CLASSES,
    Detections,
    areas,
    cell_sums,
    intersections,
)
from oddframe.models.perception.observation import Observation
from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES, Clip, steps

# Twice what DETR finds in one picture.
MAX_TRACKS = 200
# A track starts from this confidence, or from less if the thing moves and overlaps no other of its
# class. It is shown while its confidence stays at the lesser.
_STARTS, _SHOWN, _SECOND_GUESS_SHARE = 0.85, 0.45, 0.2
# A thing moves if this share of its box does. Less is an arm, or somebody behind it.
_MOVING_SHARE = 0.3
# Flow falls short on a body with limbs, even when faster cells count for more.
_FLOW_GAINS = np.array([1.1 if kind in ("person", "animal") else 1 for kind in CLASSES])
_OVERLAPPED_SHARE = 0.15
_WATCHED_SHARE = 0.3
# A track that was missed can be matched for this many more runs or this long, whichever is later.
_MOST_MISSES, _LOST_S = 1, 3.0
# What a miss leaves of its confidence. Where nothing has moved, a sure thing is still there.
_FADE = 0.65
# Across a longer gap in the video, nothing is followed.
_LONGEST_GAP_S = 10.0
# A pair costs its distance, in reaches, plus these for each difference. Past the most it is none.
_GROWTH_COST, _COLOUR_COST, _CLASS_COST, _DOUBT_COST, _MOST_COST = 0.5, 2.5, 0.8, 0.6, 1.3
# Within this time a box that changes its size has mostly caught a swinging arm or leg.
_SAME_SIZE_S = 0.5
_BOTH_CORNERS = np.array([0, 1, 0, 1])


@dataclass(slots=True, eq=False)
class _Track:
    """`velocity` is in shares of the picture a second. `disturbed`: something has moved in its box
    since it was last detected. One that is `new` has had no flow yet, so it may not be at rest.
    It is `stirring` if there was flow in the box where it was found.
    """

    number: int
    box: Floats
    velocity: Floats
    votes: Floats
    colours: Floats
    confidence: float
    detected_s: float
    misses: int = 0
    disturbed: bool = False
    new: bool = True
    stirring: bool = False
    came: bool = False

    @property
    def shown(self) -> bool:
        return self.confidence >= _SHOWN and not (self.misses and self.disturbed)

    def found(self, box: Floats, votes: Floats, colours: Floats, time_s: float) -> None:
        if time_s - self.detected_s < _SAME_SIZE_S:
            shrinking = (box[2:] - box[:2] - self.box[2:] + self.box[:2]) / 3
            box = box + np.concatenate([shrinking, -shrinking])
        self.box, self.votes = box, 0.8 * self.votes + votes
        self.colours = 0.7 * self.colours + 0.3 * colours
        self.confidence = (self.confidence + float(votes.max())) / 2
        self.detected_s, self.misses, self.disturbed = time_s, 0, False

    def seen(self) -> TrackedObject:
        left, top, right, bottom = self.box.clip(0, 1).tolist()
        kind, box = CLASSES[self.votes.argmax()], (left, top, right, bottom)
        moving = bool(self.velocity.any()) or self.stirring
        return TrackedObject(
            self.number, kind, self.confidence, box, self.detected_s, moving, self.came
        )


class ObjectTracker:
    """One camera's tracks."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._numbers = count(1)
        self._followed_s = 0.0
        self._speed: Floats | None = None
        self._background = Background()

    def push(self, seen: Observation, found: Mapping[int, Detections]) -> tuple[ObjectFrame, ...]:
        """The last frame of each of the clip's steps. `found` is by slot."""
        clip, frames = seen.clip, []
        if abs(clip.span.start_s - self._followed_s) > _LONGEST_GAP_S:
            self._tracks, self._speed = [], None
        if seen.watched is not None and self._tracks:
            watched = _are_watched(np.array([track.box for track in self._tracks]), seen.watched)
            self._tracks = list(compress(self._tracks, watched))
        self._background.add(seen.motion.pictures[0], clip.span.start_s)
        for span, slots in steps(clip.span, clip.context):
            for slot in slots:
                self._follow(seen, slot)
            # A slow camera repeats its frames, and each repeat stands for its own moment.
            time_s = max(span.start_s, span.end_s - 1 / CLIP_FPS)
            if slots[-1] in found:
                self._match(seen, slots[-1], found[slots[-1]], time_s)
            frames.append(ObjectFrame(time_s, self._shown(), slots[-1] in found))
        return tuple(frames)

    def correct(self, seen: Observation, found: Detections, time_s: float) -> ObjectFrame:
        """The last frame that was pushed again, with what the detector has since found in it."""
        self._match(seen, CLIP_FRAMES - 1, found, time_s)
        return ObjectFrame(time_s, self._shown(), True)

    def _shown(self) -> tuple[TrackedObject, ...]:
        return tuple(track.seen() for track in self._tracks if track.shown)

    def _follow(self, seen: Observation, slot: int) -> None:
        time_s = seen.clip.span.start_s + float(seen.clip.offsets_s[slot])
        seconds, self._followed_s = time_s - self._followed_s, time_s
        motion, tracks = seen.motion, self._tracks
        if measured := motion.measured[slot]:
            self._speed = motion.speed[slot]
        if not tracks or not 0 < seconds < 1:
            return
        velocity = np.array([track.velocity for track in tracks])
        if not (velocity.any() or motion.moving[slot]):
            for track in tracks if measured else ():
                track.new = track.stirring = False
            return
        boxes = np.array([track.box for track in tracks])
        if measured:
            ahead = boxes + velocity[:, _BOTH_CORNERS] * seconds
            velocity = self._velocities(ahead, velocity, motion.velocity[slot], motion.speed[slot])
        boxes = boxes + velocity[:, _BOTH_CORNERS] * seconds
        for track, box, own in zip(tracks, boxes, velocity, strict=True):
            track.box, track.velocity = box, own
        in_view = areas(boxes.clip(0, 1)) > 0.3 * areas(boxes)
        self._tracks = list(compress(tracks, in_view))

    def _velocities(self, boxes: Floats, before: Floats, flow: Floats, speed: Floats) -> Floats:
        sides = np.array(speed.shape[::-1])
        moving = (speed > MOVING_SPEED).astype(np.float32)
        weighted = cv2.merge([flow[..., 0] * speed, flow[..., 1] * speed, speed, moving])
        sums, cells = cell_sums(np.asarray(weighted), boxes)
        moves = sums[:, 3] >= _MOVING_SHARE * cells
        gains = _FLOW_GAINS[[track.votes.argmax() for track in self._tracks], None]
        mean = gains * sums[:, :2] / np.maximum(sums[:, 2:3], 1e-6) * sides.max() / sides
        under = intersections(boxes, boxes) / (areas(boxes)[:, None] + 1e-9)
        np.fill_diagonal(under, 0)
        going = np.asarray(before.any(1, keepdims=True))
        others = going[:, 0] & [track.shown for track in self._tracks]
        # What moves along with it, as a rider does with a bicycle, does not mislead.
        apart = np.linalg.norm(before[:, None] - before, axis=2)
        unlike = apart > 0.5 * np.linalg.norm(before, axis=1)
        # A thing at rest would never get back its stillness, so for it any overlap counts.
        least = _OVERLAPPED_SHARE * going
        crossed = ((under > least) & unlike)[:, others].any(1)
        crossed &= [not track.new for track in self._tracks]
        for track, disturbed in zip(self._tracks, moves, strict=True):
            track.disturbed |= bool(disturbed)
            track.new = track.stirring = False
        own = np.where(going, (before + mean) / 2, mean)
        # A thing does not stop dead: its flow is lost behind a post, or for a repeated frame.
        slowed = np.where(np.abs(before).max(1, keepdims=True) > MOVING_SPEED, 0.7 * before, 0)
        return np.where(crossed[:, None], before, np.where(moves[:, None], own, slowed))

    def _match(self, seen: Observation, slot: int, found: Detections, time_s: float) -> None:
        # It is large, and the roles that track nothing import this module too.
        from scipy.optimize import linear_sum_assignment

        boxes, votes = found
        if seen.watched is not None:
            boxes, votes = (each[_are_watched(found.boxes, seen.watched)] for each in found)
        colours = _colours(seen.clip, slot, boxes)
        tracks, free = self._tracks, set(range(len(boxes)))
        costs = self._costs(boxes, votes, colours, time_s, seen.clip.width / seen.clip.height)
        matches = dict(zip(*linear_sum_assignment(np.minimum(costs, _MOST_COST)), strict=True))
        for row, track in enumerate(tracks):
            if row in matches and costs[row, (place := matches[row])] < _MOST_COST:
                track.found(boxes[place], votes[place], colours[place], time_s)
                free.remove(place)
            else:
                track.misses, track.confidence = track.misses + 1, _FADE * track.confidence
        self._tracks = [
            track
            for track in tracks
            if track.shown or track.misses <= _MOST_MISSES or time_s - track.detected_s < _LOST_S
        ]
        for place in sorted(free):
            if self._starts_track(boxes[place : place + 1], votes[place]):
                own = boxes[place], np.zeros(2, np.float32), votes[place], colours[place]
                track = _Track(next(self._numbers), *own, float(own[2].max()), time_s)
                track.stirring = self._moves(boxes[place : place + 1])
                self._tracks.append(track)
        self._note_arrivals(seen, slot, time_s)

    def _note_arrivals(self, seen: Observation, slot: int, time_s: float) -> None:
        detected = [each for each in self._tracks if each.detected_s == time_s and not each.came]
        if not detected:
            return
        stirred = np.asarray(seen.motion.speed[: slot + 1].max(0) > MOVING_SPEED, np.float32)
        sums, cells = cell_sums(stirred, np.array([each.box for each in detected]))
        for track in compress(detected, sums[:, 0] >= _MOVING_SHARE * cells):
            track.came = self._background.lacks(track.box.clip(0, 1), seen.motion.pictures[slot])

    def _starts_track(self, box: Floats, votes: Floats) -> bool:
        """`box` is `(1, 4)`."""
        if len(self._tracks) >= MAX_TRACKS or votes.max() < _SHOWN:
            return False
        if votes.max() >= _STARTS:
            return True
        alike = [each.box for each in self._tracks if each.votes.argmax() == votes.argmax()]
        shared = intersections(box, np.reshape(alike, (-1, 4)))
        return self._moves(box) and not (shared > _SECOND_GUESS_SHARE * areas(box)).any()

    def _moves(self, box: Floats) -> bool:
        if self._speed is None:
            return False
        sums, cells = cell_sums(np.asarray(self._speed > MOVING_SPEED, np.float32), box)
        return bool(sums.item() >= _MOVING_SHARE * cells.item())

    def _costs(
        self, boxes: Floats, votes: Floats, colours: Floats, time_s: float, aspect: float
    ) -> Floats:
        """`(tracks, boxes)`. A track that has moved unseen for longer may be further off."""
        tracks = self._tracks
        if not (tracks and len(boxes)):
            return np.zeros((len(tracks), len(boxes)), np.float32)
        scale = np.array([aspect, 1, aspect, 1], np.float32)
        own, new = np.array([track.box for track in tracks]) * scale, boxes * scale
        own_size, size = ((each[:, 2:] - each[:, :2]).max(1) for each in (own, new))
        offset = (own[:, None, :2] + own[:, None, 2:] - new[:, :2] - new[:, 2:]) / 2
        # Negative once the clock has been set back.
        unseen_s = np.array([(time_s - each.detected_s) * each.disturbed for each in tracks])
        reach = own_size * (0.8 + 0.5 * unseen_s.clip(0, 4))
        distance = np.linalg.norm(offset, axis=2) / reach[:, None]
        growth = np.abs(np.log(size / own_size[:, None]))
        unlike = 1 - np.sqrt([track.colours for track in tracks]) @ np.sqrt(colours).T
        own_votes = np.array([track.votes / track.votes.max() for track in tracks])
        other_class = 1 - own_votes[:, votes.argmax(1)]
        differences = _GROWTH_COST * growth + _COLOUR_COST * unlike + _CLASS_COST * other_class
        return np.asarray(distance + differences + _DOUBT_COST * (1 - votes.max(1)), np.float32)


def _are_watched(boxes: Floats, watched: Cells) -> NDArray[np.bool_]:
    sums, cells = cell_sums(watched.astype(np.float32), boxes)
    return sums[:, 0] >= _WATCHED_SHARE * cells


def _colours(clip: Clip, slot: int, boxes: Floats) -> Floats:
    """Histograms of the middle of each box's upper and lower half, which add up to 1."""
    picture, found = clip.rgb(slot), np.zeros((len(boxes), 2, 64), np.float32)
    for own, (left, top, right, bottom) in zip(found, boxes, strict=True):
        x = (left + (right - left) * np.linspace(0.3, 0.7, 8)) * (clip.width - 1)
        y = (top + (bottom - top) * np.linspace(0.15, 0.9, 24)) * (clip.height - 1)
        for half, rows in zip(own, np.split(y.astype(int), 2), strict=True):
            half[:] = _histogram(picture[rows[:, None], x.astype(int)])
    return np.asarray(found.reshape(len(boxes), 128) / 2, np.float32)


def _histogram(pixels: NDArray[np.uint8]) -> Floats:
    counts = cv2.calcHist([pixels], [0, 1, 2], None, [4] * 3, [0, 256] * 3).ravel()
    return np.asarray(counts / counts.sum(), np.float32)
