"""Where frames were lost. All that moves then stops and leaps, which any network finds odd."""

from collections import deque
from statistics import median

from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES, Clip

# At 12 frames a second, a tenth of a second's pictures lie one or two frames apart.
_LEAP = 1.85
# A camera that stumbles all the time is scored all the same, or it would look calm for ever.
_MOST_SPARED_STEPS = 4


class Pace:
    """One unbroken run. Each frame is judged by the frames before it."""

    def __init__(self) -> None:
        self._steps_s: deque[float] = deque(maxlen=CLIP_FRAMES)
        self._last_s: float | None = None
        self._repeats = self._spared = 0

    def stumbles(self, clip: Clip) -> list[bool]:
        """For each of the clip's own frames: whether it begins a hold, or ends one with a leap."""
        times_s = clip.span.start_s + clip.offsets_s[clip.context :]
        return [self._stumbles(time_s) for time_s in times_s.tolist()]

    def spare(self, stumbled: bool) -> bool:
        """Whether this step keeps the verdict of the one before."""
        self._spared = self._spared + 1 if stumbled else 0
        return 0 < self._spared <= _MOST_SPARED_STEPS

    def _stumbles(self, time_s: float) -> bool:
        last_s, self._last_s = self._last_s, time_s
        if last_s is None:
            return False
        usual = max(1.0, CLIP_FPS * median(self._steps_s)) if self._steps_s else None
        if time_s - last_s < 1e-4:
            self._repeats += 1
            return usual is not None and self._repeats - 1 < usual - 0.01 <= self._repeats
        self._repeats = 0
        self._steps_s.append(time_s - last_s)
        return usual is not None and CLIP_FPS * (time_s - last_s) > _LEAP * usual
