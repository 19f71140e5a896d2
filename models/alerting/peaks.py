"""How often one detector's scores peak at each height, and what that says of greater heights.

Peaks over a threshold, with an exponential tail in the log-odds of the score. A peak that reached
the alert threshold is never seen, since it may have been a real incident. So the time for which
each height could be seen is kept beside the counts, and the fit is a Poisson regression with that
time as its exposure: a height that was hidden is unknown, not rare.

Few tails are quite exponential, so the fit is then corrected by how often the threshold was
reached. That count includes real incidents, so it may lower a threshold, but hardly raise one.
"""

import math
from collections.abc import Set
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oddframe.models.alerting.incidents import HOLD_SHARE, LASTING_S, QUIET_S
from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State

DAY_S = 86400.0
MEMORY_S = 7 * DAY_S

_LOWEST, _STEP, _BINS = -6.0, 0.01, 1100
# The fit reads the highest peaks, with more for each false alert allowed in the time seen. More
# would reach into the bulk, whose shape says little of the tail's; fewer would be noise.
_PEAKS_PER_ALERT, _LEAST_PEAKS = 3, 60
_SCALES = np.geomspace(0.01, 1.5, 48)
# A weak prior, which matters only while the peaks seen are too close together to show a slope.
_LOG_PRIOR = -0.5 * np.log(_SCALES / 0.2) ** 2
# The bounds of that correction, and the alerts of agreement that it starts from.
_LEAST_CORRECTION, _MOST_CORRECTION, _PRIOR_ALERTS = 0.25, 1.25, 3.0
# Time at a threshold that was this many times too lax says little of the right one.
_LAX = 8


def log_odds(score: float) -> float:
    score = min(max(score, 1e-9), 1 - 1e-9)
    return math.log(score / (1 - score))


@dataclass(frozen=True, slots=True)
class TailFit:
    """A fitted tail, in log-odds: `per_day` peaks pass `level`, and e times fewer each `scale`."""

    level: float
    per_day: float
    scale: float

    def rate_at(self, level: float) -> float:
        return self.per_day * math.exp(min(50, (self.level - level) / self.scale))

    def level_for(self, per_day: float) -> float:
        if not self.per_day:
            return -math.inf
        return self.level + self.scale * math.log(self.per_day / per_day)


class PeakHistogram:
    """A histogram of one detector's peaks on one camera.

    Scores come in runs, so what counts is each rise and fall that would make one alert.

    A verdict may come hours after the scores under an alert were added. So from the first of them,
    a second record goes on without them, and without those over the threshold of that time.
    """

    def __init__(self, state: State | None = None) -> None:
        self._peaks = np.zeros(_BINS)
        # These two go by the threshold that was in force.
        self._seconds, self._alerts = np.zeros(_BINS), np.zeros(_BINS)
        self._unalerted: PeakHistogram | None = None
        self._alert_cues = set(state.values.get("alert_cues", ())) if state else set()
        self._unalerted_below = float(state.values.get("unalerted_below", 1)) if state else 1.0
        if state is not None:
            self._unalerted = PeakHistogram() if self._alert_cues else None
            shapes = {name: array.shape for name, array in state.arrays.items()}
            if shapes != dict.fromkeys(self._arrays(), (_BINS,)):
                raise UserError("this is not a record of a detector's scores")
            for name, array in self._arrays().items():
                array += state.arrays[name]
        self.interrupt()

    @property
    def seen_s(self) -> float:
        """Older time counts for less, so this levels off at `MEMORY_S`."""
        return float(self._seconds.sum())

    def state(self) -> State:
        values = {"alert_cues": sorted(self._alert_cues), "unalerted_below": self._unalerted_below}
        arrays = {name: array.copy() for name, array in self._arrays().items()}
        return State(arrays, values if self._unalerted else {})

    def interrupt(self) -> None:
        """Drop the rise under way: it may be the start of an incident."""
        self._block, self._block_s = 0.0, 0.0
        self._peak, self._trough, self._waited_s = 0.0, 1.0, 0.0
        if self._unalerted:
            self._unalerted.interrupt()

    def add(
        self, value: float, seconds: float, threshold: float, alert_cues: Set[str] = frozenset()
    ) -> None:
        """`alert_cues` are those of the open alert, if there is one."""
        if alert_cues and self._unalerted is None:
            self._unalerted, self._unalerted_below = PeakHistogram(self.state()), threshold
        self._alert_cues |= alert_cues
        if self._unalerted and (alert_cues or value >= self._unalerted_below):
            self._unalerted.interrupt()
        elif self._unalerted:
            self._unalerted.add(value, seconds, min(threshold, self._unalerted_below))
        self._block = max(self._block, value)
        self._block_s += seconds
        if self._block_s >= QUIET_S - 1e-3:
            self._end_block(threshold)

    def unlearn(self, real_cues: Set[str]) -> bool:
        """Drop all scores from under alerts, if one had such a cue. Returns whether it did."""
        if not (self._unalerted and self._alert_cues & real_cues):
            return False
        self._peaks, self._seconds = self._unalerted._peaks, self._unalerted._seconds
        self._unalerted, self._alert_cues = None, set()
        self.interrupt()
        return True

    def count_alert(self, threshold: float) -> None:
        self._alerts[max(0, _bin(threshold))] += 1

    def fit(self, alerts_per_day: float, *, some_real: bool = False) -> TailFit:
        """Made to be right where about this many peaks a day pass.

        If `some_real` alerts are known to be among those counted, the count raises nothing.
        """
        fit = self._fit_peaks(alerts_per_day)
        if not fit.per_day:
            return fit
        levels = _LOWEST + (np.arange(_BINS) + 0.5) * _STEP
        near = levels >= fit.level_for(_LAX * alerts_per_day)
        rates = fit.per_day * np.exp((fit.level - levels[near]) / fit.scale)
        expected = rates @ self._seconds[near] / DAY_S
        ratio = (self._alerts[near].sum() + _PRIOR_ALERTS) / (expected + _PRIOR_ALERTS)
        correction = float(np.clip(ratio, _LEAST_CORRECTION, 1 if some_real else _MOST_CORRECTION))
        return TailFit(fit.level, fit.per_day * correction, fit.scale)

    def _arrays(self) -> dict[str, NDArray[np.float64]]:
        arrays = {"peaks": self._peaks, "seconds": self._seconds, "alerts": self._alerts}
        if other := self._unalerted:
            arrays |= {"unalerted.peaks": other._peaks, "unalerted.seconds": other._seconds}
        return arrays

    def _fit_peaks(self, alerts_per_day: float) -> TailFit:
        days = self._seconds[::-1].cumsum()[::-1] / DAY_S
        wanted = _LEAST_PEAKS + _PEAKS_PER_ALERT * alerts_per_day * days[0]
        first = _BINS - int(np.searchsorted(self._peaks[::-1].cumsum(), wanted))
        end = max(first, np.count_nonzero(days))
        peaks, days = self._peaks[first:end], days[first:end]
        if not peaks.any():
            return TailFit(_LOWEST, 0.0, 1.0)
        heights, count = np.arange(len(peaks)) * _STEP, peaks.sum()
        exposures = np.exp(-heights / _SCALES[:, None]) @ days
        evidence = _LOG_PRIOR - peaks @ heights / _SCALES - count * np.log(exposures)
        scale = np.exp(np.average(np.log(_SCALES), weights=np.exp(evidence - evidence.max())))
        per_day = count / (np.exp(-heights / scale) @ days) / -np.expm1(-_STEP / scale)
        return TailFit(_LOWEST + first * _STEP, float(per_day), float(scale))

    def _end_block(self, threshold: float) -> None:
        # Only alerts that last or never let up bring scores over the threshold. They press on
        # it, but their height, which may be a long incident's, must not carry it away.
        value, seconds = min(self._block, threshold), self._block_s
        self._block, self._block_s = 0.0, 0.0
        keep = math.exp(-seconds / MEMORY_S)
        self._peaks *= keep
        self._seconds *= keep
        self._alerts *= keep
        self._seconds[max(0, _bin(threshold))] += seconds
        self._waited_s += seconds
        self._trough = min(self._trough, value)
        if self._peak or self._trough < HOLD_SHARE * value or self._waited_s >= LASTING_S:
            self._peak = max(self._peak, value)
        if value < HOLD_SHARE * self._peak or self._waited_s >= LASTING_S:
            if (place := _bin(self._peak)) >= 0:
                self._peaks[place] += 1
            self._peak, self._trough, self._waited_s = 0.0, value, 0.0


def _bin(score: float) -> int:
    """Negative for a score too low to matter."""
    return min(math.floor((log_odds(score) - _LOWEST) / _STEP), _BINS - 1)
