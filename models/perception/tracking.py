"""Follows the things that the object detector has named, between its runs, by the optical flow.

A box moves with the flow inside it. While two things overlap, that flow may be the other's, so each
keeps its last velocity. At the detector's next run, boxes are matched by place, size and colour,
and a track's class is the vote of all its matches. A frame's tracks never depend on a later frame.

Blind to: what the detector misses. Two people who look alike may swap tracks as they cross, and a
box does not grow or shrink between runs.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import Floats, ObjectFrame, TrackedObject
from oddframe.models.perception.motion import MOVING_SPEED
from oddframe.models.perception.objects import (
    CLASSES,
    SURE,
    Detections,
    areas,
    cell_sums,
    intersections,
)
from oddframe.models.perception.observation import Observation
from oddframe.models.video.clip import CLIP_FPS, Clip, steps

# Twice what DETR finds in one picture.
MAX_TRACKS = 200
# Under `SURE`, only something that moves starts a track, and only from this confidence.
_SURE_IF_MOVING = 0.25
# A thing moves if this share of its box does. Less is an arm, or somebody behind it.
_MOVING_SHARE = 0.2
_OVERLAPPED_SHARE = 0.15
_WATCHED_SHARE = 0.3
# A track that was missed can be matched for this many more runs or this long, whichever is later.
_MOST_MISSES, _LOST_S = 1, 3.0
# A thing that was missed where nothing has moved is still there, unless it was never sure.
_FADE, _FADED = 0.8, 0.35
# Across a longer gap in the video, nothing is followed.
_LONGEST_GAP_S = 10.0
_MOST_COST = 1.0


@dataclass(slots=True, eq=False)
class _Track:
    """`velocity` is in shares of the picture a second. `disturbed`: something has moved in its box
    since it was last detected."""

    number: int
    box: Floats
    velocity: Floats
    votes: Floats
    colours: Floats
    confidence: float
    detected_s: float
    misses: int = 0
    disturbed: bool = False

    @property
    def shown(self) -> bool:
        return not self.misses or (not self.disturbed and self.confidence >= _FADED)

    def seen(self) -> TrackedObject:
        left, top, right, bottom = self.box.clip(0, 1).tolist()
        kind, box = CLASSES[self.votes.argmax()], (left, top, right, bottom)
        return TrackedObject(self.number, kind, self.confidence, box, self.detected_s)


class ObjectTracker:
    """One camera's tracks."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._numbers = count(1)
        self._followed_s = 0.0
        self._moving: Floats | None = None

    def push(self, seen: Observation, found: Mapping[int, Detections]) -> tuple[ObjectFrame, ...]:
        """The last frame of each of the clip's steps. `found` is by slot."""
        clip, frames = seen.clip, []
        if not -1 / CLIP_FPS - 1 < clip.span.start_s - self._followed_s < _LONGEST_GAP_S:
            self._tracks, self._moving = [], None
        for span, slots in steps(clip.span, clip.context):
            for slot in slots:
                self._follow(seen, slot)
            # A slow camera repeats its frames, and each repeat stands for its own moment.
            time_s = max(span.start_s, span.end_s - 1 / CLIP_FPS)
            if slots[-1] in found:
                self._match(seen, slots[-1], found[slots[-1]], time_s)
            objects = tuple(track.seen() for track in self._tracks if track.shown)
            frames.append(ObjectFrame(time_s, objects, slots[-1] in found))
        return tuple(frames)

    def _follow(self, seen: Observation, slot: int) -> None:
        time_s = seen.clip.span.start_s + float(seen.clip.offsets_s[slot])
        seconds, self._followed_s = time_s - self._followed_s, time_s
        motion, tracks = seen.motion, self._tracks
        if measured := motion.measured[slot]:
            self._moving = (motion.speed[slot] > MOVING_SPEED).astype(np.float32)
        if not tracks or not 0 < seconds < 1:
            return
        boxes = np.array([track.box for track in tracks])
        velocity = np.array([track.velocity for track in tracks])
        if measured:
            ahead = boxes + np.tile(velocity, 2) * seconds
            velocity = self._velocities(ahead, velocity, motion.velocity[slot])
        boxes = boxes + np.tile(velocity, 2) * seconds
        for track, box, own in zip(tracks, boxes, velocity, strict=True):
            track.box, track.velocity = box, own
        in_view = areas(boxes.clip(0, 1)) > 0.3 * areas(boxes)
        self._tracks = [track for track, kept in zip(tracks, in_view, strict=True) if kept]

    def _velocities(self, boxes: Floats, before: Floats, flow: Floats) -> Floats:
        assert self._moving is not None
        rows, columns = self._moving.shape
        sums, cells = cell_sums(np.dstack([flow * self._moving[..., None], self._moving]), boxes)
        moves = sums[:, 2] >= _MOVING_SHARE * cells
        mean = sums[:, :2] / np.maximum(sums[:, 2:], 1) * max(rows, columns) / (columns, rows)
        under = intersections(boxes, boxes) / (areas(boxes)[:, None] + 1e-9)
        np.fill_diagonal(under, 0)
        others = [track.shown and track.velocity.any() for track in self._tracks]
        # What moves along with it, as a rider does with a bicycle, does not mislead.
        apart = np.linalg.norm(before[:, None] - before, axis=2)
        unlike = apart > 0.5 * np.linalg.norm(before, axis=1)
        crossed = ((under > _OVERLAPPED_SHARE) & unlike)[:, others].any(1)
        for track, disturbed in zip(self._tracks, moves, strict=True):
            track.disturbed |= bool(disturbed)
        own = np.where(before.any(1, keepdims=True), (before + mean) / 2, mean)
        # A thing does not stop dead: its flow is lost behind a post, or for a repeated frame.
        slowed = np.where(np.abs(before).max(1, keepdims=True) > MOVING_SPEED, 0.7 * before, 0)
        return np.where(crossed[:, None], before, np.where(moves[:, None], own, slowed))

    def _match(self, seen: Observation, slot: int, found: Detections, time_s: float) -> None:
        boxes, votes = found
        if seen.watched is not None:
            sums, cells = cell_sums(seen.watched.astype(np.float32), boxes)
            boxes, votes = (each[sums[:, 0] >= _WATCHED_SHARE * cells] for each in found)
        colours = _colours(seen.clip, slot, boxes)
        tracks, free = self._tracks, set(range(len(boxes)))
        for track in tracks:
            track.misses += 1
        costs = self._costs(boxes, votes, colours, time_s, seen.clip.width / seen.clip.height)
        for at in np.argsort(costs, axis=None, kind="stable")[: (costs < _MOST_COST).sum()]:
            track, place = tracks[at // len(boxes)], int(at % len(boxes))
            if track.misses and place in free:
                free.remove(place)
                track.box, track.votes = boxes[place], 0.8 * track.votes + votes[place]
                track.colours = 0.7 * track.colours + 0.3 * colours[place]
                track.confidence = (track.confidence + float(votes[place].max())) / 2
                track.detected_s, track.misses, track.disturbed = time_s, 0, False
        for track in tracks:
            track.confidence *= _FADE if track.misses else 1
        self._tracks = [
            track
            for track in tracks
            if track.shown or track.misses <= _MOST_MISSES or time_s - track.detected_s < _LOST_S
        ]
        moving = np.zeros((1, 1), np.float32) if self._moving is None else self._moving
        sums, cells = cell_sums(moving, boxes)
        least = np.where(sums[:, 0] >= _MOVING_SHARE * cells, _SURE_IF_MOVING, SURE)
        for place in sorted(free):
            confidence, still = float(votes[place].max()), np.zeros(2, np.float32)
            if confidence >= least[place] and len(self._tracks) < MAX_TRACKS:
                seen_as = boxes[place], still, votes[place], colours[place]
                self._tracks.append(_Track(next(self._numbers), *seen_as, confidence, time_s))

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
        unseen_s = np.array([(time_s - each.detected_s) * each.disturbed for each in tracks])
        reach = own_size * (0.8 + 0.5 * np.minimum(unseen_s, 4))
        distance = np.linalg.norm(offset, axis=2) / reach[:, None]
        growth = np.abs(np.log(size / own_size[:, None]))
        unlike = 1 - np.sqrt([track.colours for track in tracks]) @ np.sqrt(colours).T
        own_votes = np.array([track.votes / track.votes.max() for track in tracks])
        other_class = 1 - own_votes[:, votes.argmax(1)]
        return np.asarray(distance + 0.5 * growth + 1.5 * unlike + 0.8 * other_class, np.float32)


def _colours(clip: Clip, slot: int, boxes: Floats) -> Floats:
    """Histograms of the middle of each box's upper and lower half, which add up to 1."""
    picture, found = clip.rgb(slot), np.zeros((len(boxes), 2, 64), np.float32)
    for own, (left, top, right, bottom) in zip(found, boxes, strict=True):
        x = (left + (right - left) * np.linspace(0.3, 0.7, 8)) * (clip.width - 1)
        y = (top + (bottom - top) * np.linspace(0.15, 0.9, 24)) * (clip.height - 1)
        for half, rows in zip(own, np.split(y.astype(int), 2), strict=True):
            half[:] = _histogram(picture[rows[:, None], x.astype(int)])
    return found.reshape(len(boxes), 128) / 2


def _histogram(pixels: NDArray[np.uint8]) -> Floats:
    counts = cv2.calcHist([pixels], [0, 1, 2], None, [4] * 3, [0, 256] * 3).ravel()
    return np.asarray(counts / counts.sum(), np.float32)
