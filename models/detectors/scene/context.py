"""What `scene` keeps only within an unbroken run of clips."""

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.detectors.scene.cues import Cues
from oddframe.models.detectors.scene.finding import Finding
from oddframe.models.detectors.scene.habits import COLUMNS, ROWS, Habits, Usual, places
from oddframe.models.detectors.scene.leftovers import Leftovers
from oddframe.models.detectors.scene.tracks import Movers, Tracks
from oddframe.models.features.motion import cell_means
from oddframe.models.features.observation import Observation
from oddframe.models.video.clip import CLIP_FRAMES, Span

# A place must lie empty this long for the next movement there to be another visit.
_VISIT_GAP_S = 2.0
# A picture that stands for less than this may be a slow shutter or a stall, not stillness.
_REPEAT_S = 1.0


class Context:
    """One camera's tracks, cues and background since its last gap."""

    def __init__(self, seen: Observation) -> None:
        _, rows, columns = seen.motion.speed.shape
        self.tracks = Tracks((rows, columns))
        self.cues, self.unalerted_cues = Cues(), Cues()
        self.learned = False
        self.left: list[Finding] = []
        self._leftovers: Leftovers | None = None
        self._picture: NDArray[np.uint8] | None = None
        self._followed_s = self._changed_s = _time_s(seen, seen.clip.context)
        self._occupied_s = np.full((ROWS, COLUMNS), -np.inf)

    def follow(self, seen: Observation, slots: range) -> Movers:
        """Cameras repeat frames under new timestamps, so flow is timed from the last new one."""
        motion = seen.motion
        for slot in slots:
            time_s, moves = _time_s(seen, slot), bool(motion.speed[slot].any())
            before, self._picture = self._picture, motion.pictures[slot]
            dt_s = time_s - self._changed_s
            repeat = not moves and before is not None and _same(before, self._picture)
            if dt_s <= 0 or (repeat and dt_s < _REPEAT_S):
                continue
            if motion.measured[slot]:
                share = np.float32((time_s - _time_s(seen, slot - 1)) / dt_s)
                velocity, speed = share * motion.velocity[slot], share * motion.speed[slot]
                self.tracks.advance(velocity, speed, dt_s, time_s - self._followed_s)
                self._followed_s = time_s
            self._changed_s = time_s
        return self.tracks.movers()

    def arrivals(self, movers: Movers, span: Span) -> NDArray[np.bool_]:
        at = places(movers.grid, movers.y, movers.x)
        arrived = movers.straight & (span.start_s - self._occupied_s[at] >= _VISIT_GAP_S)
        self._occupied_s[at[0][movers.straight], at[1][movers.straight]] = span.end_s
        return np.asarray(arrived)

    def look_for_leftovers(self, seen: Observation, habits: Habits, usual: Usual) -> None:
        first, middle, last = seen.motion.pictures[[0, CLIP_FRAMES // 2, -1]]
        picture = middle.clip(np.minimum(first, last), np.maximum(first, last)).astype(np.float32)
        if self._leftovers is None:
            self._leftovers = Leftovers(picture)
        seconds = seen.clip.span.end_s - seen.clip.span.start_s
        finding, stayed = self._leftovers.push(picture, seconds, usual, seen.watched)
        self.left = [finding] if finding else []
        # A stay ends under the alert that it raised, and is counted all the same.
        if (seen.learn or seen.alerted) and stayed.any():
            at = places(self.tracks.grid, *np.nonzero(stayed))
            if not (seen.alerted and "stay" in seen.real_cues):
                habits.count_stay(at, alerted=seen.alerted)


def _time_s(seen: Observation, slot: int) -> float:
    return seen.clip.span.start_s + float(seen.clip.offsets_s[slot])


def _same(before: NDArray[np.uint8], now: NDArray[np.uint8]) -> bool:
    """But for what a codec adds."""
    return bool(np.count_nonzero(cell_means(cv2.absdiff(before, now)) > 4) < 5)
