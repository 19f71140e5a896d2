"""The paths of an alert's things, from which the console draws boxes over its video."""

from collections import deque
from collections.abc import Iterable, Sequence

from oddframe.models.alerting.incidents import HOLD_SHARE, Incident
from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.models.core.types import Box, ObjectFrame
from oddframe.models.detectors.base import Score
from oddframe.models.video.clip import CLIP_S
from oddframe.service.bus.messages import MAX_TRACK_POINTS, TrackPoint

# A minute of steps. A fall or a left bag is known long after it began.
_HISTORY_FRAMES = 150
# A video starts 5 s before its alert, and then back to a keyframe.
_BEFORE_S = 10.0
# An open alert's video grows by 10 s at a time, and its boxes must be there first.
_SEND_AFTER_CLIPS = 3


class ObjectHistory:
    """One camera's latest tracks. `fresh` are the frames of its last clip."""

    def __init__(self) -> None:
        self.frames: deque[ObjectFrame] = deque(maxlen=_HISTORY_FRAMES)
        self.fresh: Sequence[ObjectFrame] = ()

    def add(self, frames: Sequence[ObjectFrame]) -> None:
        if frames and self.frames and frames[0].time_s < self.frames[-1].time_s:
            # The clock was set back.
            self.frames.clear()
        self.frames += frames
        self.fresh = frames


class AlertPath:
    """Collects one alert's points, up to `MAX_TRACK_POINTS`, until they are taken to be sent.

    A track that the alert names is followed from before the alert until it closes. While it has
    named none, the leading detector's own boxes stand in, with negative numbers.
    """

    def __init__(self) -> None:
        self._tracks: set[int] = set()
        self._unsent: list[TrackPoint] = []
        self._room = MAX_TRACK_POINTS
        self._clips_waited = 0

    @property
    def due(self) -> bool:
        return self._clips_waited >= _SEND_AFTER_CLIPS

    def follow(
        self, incident: Incident, history: ObjectHistory, scores: Sequence[tuple[str, Score]]
    ) -> None:
        """Take one clip, whose frames are in `history` already."""
        scored = ALERT_KINDS[incident.kind].scored
        own = [(name, score) for name, score in scores if scored and not score.learning]
        raised = [each for _, s in own if s.value >= s.threshold for each in s.objects]
        new = {each.track for each in (*incident.objects, *raised)} - self._tracks
        points = _points(history.fresh, self._tracks)
        if new:
            since_s = incident.start_s - _BEFORE_S
            points += _points((each for each in history.frames if each.time_s >= since_s), new)
            self._tracks |= new
        elif not self._tracks:
            points = [
                p for name, score in own if name == incident.detector for p in _unnamed(score)
            ]
        self._unsent += points[: self._room]
        self._room = max(0, self._room - len(points))
        self._clips_waited += bool(self._unsent)

    def take(self) -> tuple[TrackPoint, ...]:
        points, self._unsent, self._clips_waited = tuple(self._unsent), [], 0
        return points


def rounded(box: Box) -> Box:
    """Inside the picture, and to less than a pixel of a clip."""
    left, top, right, bottom = (round(min(1.0, max(0.0, float(edge))), 3) for edge in box)
    return left, top, right, bottom


def _points(frames: Iterable[ObjectFrame], tracks: set[int]) -> list[TrackPoint]:
    return [
        TrackPoint(round(1000 * frame.time_s), each.track, each.kind, rounded(each.box))
        for frame in frames
        for each in frame.objects
        if each.track in tracks
    ]


def _unnamed(score: Score) -> list[TrackPoint]:
    """The box of a whole clip is the backbone's crop, which follows nothing."""
    span = score.span
    if score.value < HOLD_SHARE * score.threshold or span.end_s - span.start_s > CLIP_S / 2:
        return []
    middle_ms = round(500 * (span.start_s + span.end_s))
    return [TrackPoint(middle_ms, -n, None, rounded(box)) for n, box in enumerate(score.boxes, 1)]
