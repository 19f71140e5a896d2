"""The last few minutes of every camera, as scores over their thresholds."""

from collections.abc import Callable, Collection, Sequence
from threading import Lock

from oddframe.service.bus.messages import ScoreItem

STEP_S = 5.0
STEPS = 60
# Scores come a moment after their video. A step that waits for its first is no gap.
_LAG_S = 4.0


def unusualness(item: ScoreItem) -> float:
    """1 or more exactly when the score would open an alert."""
    ratio = round(item.score / max(item.threshold, 1e-3), 2)
    return ratio if item.score >= item.threshold and not item.learning else min(ratio, 0.99)


class RecentScores:
    """Each camera's recent peak scores, by the monotonic clock, which nobody can set."""

    def __init__(self, unix: Callable[[], float], monotonic: Callable[[], float]) -> None:
        self._unix = unix
        self._monotonic = monotonic
        self._lock = Lock()
        self._peaks: dict[str, dict[int, float]] = {}

    def hear(self, scores: Sequence[ScoreItem]) -> None:
        unix_s, now_s = self._unix(), self._monotonic()
        with self._lock:
            for item in scores:
                step = int((now_s - max(0.0, unix_s - item.end.timestamp())) // STEP_S)
                peaks = self._peaks.setdefault(item.camera, {})
                peaks[step] = max(peaks.get(step, 0.0), unusualness(item))
                if len(peaks) > STEPS + 1:
                    del peaks[min(peaks)]

    def of(self, camera: str) -> list[float | None]:
        last = int((self._monotonic() - _LAG_S) // STEP_S)
        with self._lock:
            peaks = self._peaks.get(camera, {})
            trace = [peaks.get(step) for step in range(last - STEPS + 1, last + 1)]
            if (early := peaks.get(last + 1)) is not None:
                trace[-1] = max(early, trace[-1] or 0.0)
        return trace

    def forget(self, camera: str) -> None:
        with self._lock:
            self._peaks.pop(camera, None)

    def keep_only(self, cameras: Collection[str]) -> None:
        with self._lock:
            self._peaks = {id: each for id, each in self._peaks.items() if id in cameras}
