"""From a network's errors to scores in 0..1, with no knowledge of the rest of the video.

Where frames were lost, all that moves stops and leaps, which any network finds odd. Such steps
keep the error before them.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, median
from typing import Any

import numpy as np

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import UNUSUAL, Box, State
from oddframe.models.detectors.base import Score
from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES, Clip, Span

THRESHOLD = 0.5
# Two minutes of steps, in which a camera that was turned finds its new usual errors.
RELEARN_STEPS = 300
# The threshold lies this far above the highest usual error, in units of its lead over the median.
_MARGIN = 0.25
MAX_BOXES = 4
_LEAST_ERROR = 1e-9
_BOXES_FROM = 0.8 * THRESHOLD

# At 12 frames a second, a tenth of a second's pictures lie one or two frames apart.
_LEAP = 1.85
# A camera that skips all the time is scored all the same, or it would look calm for ever.
_MOST_SPARED_STEPS = 4


@dataclass(frozen=True, slots=True)
class ErrorScale:
    """A map from errors to scores, in which `level` scores 0.5. `error_of` undoes the default."""

    level: float = 1.0
    power: float = 1.0

    def __post_init__(self) -> None:
        if not (0 < self.level < math.inf and 0 < self.power <= 8):
            raise UserError(f"A level of {self.level} and a power of {self.power} make no scale.")

    def value(self, error: float) -> float:
        ratio = max(error, 0.0) / self.level
        # Past the level it follows the tangent. A high power would round large errors into ties.
        excess = math.pow(ratio, self.power) if ratio < 1 else 1 + self.power * (ratio - 1)
        return excess / (1 + excess)


def error_of(value: float) -> float:
    return value / (1 - value)


def fit_scale(errors: Sequence[float]) -> ErrorScale:
    """From normal footage. Its median error scores about 0.2."""
    median, high = np.maximum(np.quantile(errors, [0.5, 0.999]), _LEAST_ERROR).tolist()
    level = max(high + _MARGIN * (high - median), (1 + _MARGIN) * median)
    return ErrorScale(level, max(0.5, math.log(4) / math.log(level / median)))


class ScoreCalibrator:
    """Turns one camera's errors into scores, by a trailing mean and a scale.

    An empty `state` means that the view has changed. The network stays as it is, and the scale is
    fitted again, to the first steps that may be learned, but never below the trained one.
    """

    def __init__(self, trained: dict[str, Any], state: State | None, smoothing: int) -> None:
        values = {"scale": trained} if state is None else state.values
        try:
            self._scale = ErrorScale(**values.get("scale", trained))
            self._usual = None if "scale" in values else list(map(float, values.get("usual", ())))
        except (TypeError, ValueError) as error:
            raise UserError(f"The learned state is not this detector's ({error}).") from None
        self._recent: deque[float] = deque(maxlen=smoothing)

    def score(self, span: Span, error: float, boxes: Sequence[Box], *, learn: bool) -> Score:
        if not math.isfinite(error):
            raise UserError(f"The network gave an error of {error}. Train it again.")
        self._recent.append(error)
        error, learning = fmean(self._recent), self._usual is not None
        value = self._scale.value(error) * (THRESHOLD if learning else 1)
        if self._usual is not None and learn:
            self._usual.append(error)
            if len(self._usual) >= RELEARN_STEPS:
                # Those minutes may have been empty, and then any passer-by would alert.
                self._scale = max(self._scale, fit_scale(self._usual), key=lambda s: s.level)
                self._usual = None
        shown = tuple(boxes) if value >= _BOXES_FROM and not learning else ()
        reason = "unlike the footage that it was trained on" if shown else ""
        return Score(span, value, THRESHOLD, UNUSUAL, False, learning, shown, reason)

    def flush(self) -> None:
        self._recent.clear()

    def values(self) -> dict[str, Any]:
        return {"scale": asdict(self._scale)} if self._usual is None else {"usual": self._usual[:]}

    def progress(self) -> float:
        return 1.0 if self._usual is None else len(self._usual) / RELEARN_STEPS


class FrameLossTracker:
    """Finds the lost frames of one unbroken run, judging each frame by those before it."""

    def __init__(self) -> None:
        self._steps_s: deque[float] = deque(maxlen=CLIP_FRAMES)
        self._last_s: float | None = None
        self._repeats = self._spared = 0

    def skips(self, clip: Clip) -> list[bool]:
        """For each of the clip's own frames: whether it begins a hold, or ends one with a leap."""
        times_s = clip.span.start_s + clip.offsets_s[clip.context :]
        return [self._skips(time_s) for time_s in times_s.tolist()]

    def spare(self, skipped: bool) -> bool:
        """Whether this step keeps the verdict of the one before."""
        self._spared = self._spared + 1 if skipped else 0
        return 0 < self._spared <= _MOST_SPARED_STEPS

    def _skips(self, time_s: float) -> bool:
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
