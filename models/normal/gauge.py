"""From a network's errors to scores in 0..1, with no knowledge of the rest of the video."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np

from oddframe.models.detectors.base import Box, Score, State
from oddframe.models.errors import UserError
from oddframe.models.incidents import UNUSUAL
from oddframe.models.video.clip import Span

THRESHOLD = 0.5
LABEL = UNUSUAL
# Two minutes of steps, in which a camera that was turned finds its new usual errors.
RELEARN_STEPS = 300
# The threshold lies this far above the highest usual error, in units of its lead over the median.
_MARGIN = 0.25
_LEAST_ERROR = 1e-9
_BOXES_FROM = 0.8 * THRESHOLD


@dataclass(frozen=True, slots=True)
class Scale:
    """An error of `level` scores 0.5. The default is the one that `error_of` undoes."""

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


def fit_scale(errors: Sequence[float]) -> Scale:
    """From normal footage. Its median error scores about 0.2."""
    median, high = np.maximum(np.quantile(errors, [0.5, 0.999]), _LEAST_ERROR).tolist()
    level = max(high + _MARGIN * (high - median), (1 + _MARGIN) * median)
    return Scale(level, max(0.5, math.log(4) / math.log(level / median)))


class Gauge:
    """One camera's scale and trailing mean.

    An empty `state` means that the view has changed. The network stays as it is, and the scale is
    fitted again, to the first steps that may be learned, but never below the trained one.
    """

    def __init__(self, trained: dict[str, Any], state: State | None, smoothing: int) -> None:
        values = {"scale": trained} if state is None else state.values
        try:
            self._scale = Scale(**values.get("scale", trained))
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
        return Score(span, value, THRESHOLD, LABEL, False, learning, shown, reason)

    def flush(self) -> None:
        self._recent.clear()

    def values(self) -> dict[str, Any]:
        return {"scale": asdict(self._scale)} if self._usual is None else {"usual": self._usual[:]}

    def progress(self) -> float:
        return 1.0 if self._usual is None else len(self._usual) / RELEARN_STEPS
