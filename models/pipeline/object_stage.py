"""The stage of a camera's pipeline that knows what its things are."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from oddframe.models.core.timing import timed
from oddframe.models.core.types import ObjectFrame
from oddframe.models.detectors.base import Score
from oddframe.models.perception.objects import (
    NEAR_AN_ALERT,
    USUAL,
    Detections,
    DetectionSchedule,
    Pace,
    fastest,
    objects_in,
)
from oddframe.models.perception.observation import Observation
from oddframe.models.perception.tracking import ObjectTracker
from oddframe.models.video.clip import CLIP_FRAMES

# A score at this share of its threshold may be the start of an alert.
_NEAR_SHARE = 0.7

# By slot. None if the object detector has failed.
Found = Mapping[int, Detections] | None


def comes_near(score: Score) -> bool:
    return score.value >= _NEAR_SHARE * score.threshold


class ObjectStage:
    """Asks for one camera's frames to be detected, tracks what is found, and tells its scores."""

    def __init__(self) -> None:
        self._schedule, self._tracker = DetectionSchedule(), ObjectTracker()
        self._frames: tuple[ObjectFrame, ...] | None = None
        self._near_alert = False

    def choose(self, seen: Observation, paces: Iterable[Pace] = (), *, allowed: bool) -> list[int]:
        """The clip's slots for the object detector."""
        pace = fastest([*paces, NEAR_AN_ALERT if self._near_alert else USUAL])
        return self._schedule.choose(seen, pace, allowed=allowed)

    @timed("objects")
    def track(self, seen: Observation, found: Found) -> Observation:
        if found is None:
            self._schedule.failed()
        frames = self._tracker.push(seen, found or {})
        self._frames = frames if self._schedule.checked else None
        return replace(seen, objects=self._frames)

    def choose_again(self, opening: Iterable[Score]) -> list[int]:
        """Given the scores that come near to opening an alert: the last slot, if they are about to,
        on something that came in since the detector ran. People are told only once, so its name
        cannot wait. After any such score, the next clip gets a run too."""
        scores = [score for score in opening if not score.learning]
        self._near_alert = bool(scores)
        raised = [each for each in scores if each.value >= each.threshold]
        unnamed = raised and not any(each.objects for each in raised)
        stale = self._frames and not self._frames[-1].detected
        return [CLIP_FRAMES - 1] if unnamed and stale else []

    def correct(self, seen: Observation, found: Found) -> Observation:
        """With what `choose_again` asked for."""
        if not (found and self._frames):
            return seen
        *earlier, last = self._frames
        self._frames = (*earlier, self._tracker.correct(seen, found[CLIP_FRAMES - 1], last.time_s))
        return replace(seen, objects=self._frames)

    def named(self, score: Score) -> Score:
        """A detector that names no objects gets those in its boxes."""
        if self._frames is None:
            return replace(score, unchecked=True)
        if score.objects or not score.boxes:
            return score
        frame = min(self._frames, key=lambda frame: abs(score.span.end_s - frame.time_s))
        # The detector takes people who wrestle for a dog, and finds the car behind them.
        possible = [each for each in frame.objects if each.kind == "person" or not score.of_people]
        return replace(score, objects=tuple(objects_in(score.boxes, possible)))
