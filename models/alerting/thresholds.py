"""Shares one camera's false alerts a day among its detectors, and sets their thresholds."""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass

from oddframe.models.alerting.peaks import DAY_S, PeakHistogram, TailFit, log_odds
from oddframe.models.detectors.base import Score, ThresholdBounds

# Between these times a threshold goes from the detector's own to the fitted one. It falls only
# after whole days: a quiet night says nothing of the morning.
_RISES_S, _FALLS_S = (1800.0, 4 * 3600.0), (DAY_S, 2 * DAY_S)
_REVISE_EVERY_S = 600.0


@dataclass(slots=True)
class _Threshold:
    """One detector's threshold. `own` and `level` are known from its first score."""

    bounds: ThresholdBounds
    tail: PeakHistogram
    own: float | None = None
    level: float = 1.0


class Thresholds:
    """One camera's thresholds. Whatever reaches one alerts: there is no quota to use up."""

    def __init__(self, per_day: float, fixed: Mapping[str, float]) -> None:
        self._detectors: dict[str, _Threshold] = {}
        self._per_day, self._fixed, self._unrevised_s = per_day, fixed, 0.0
        self.real_cues: Set[str] = frozenset()

    def configure(self, per_day: float, fixed: Mapping[str, float]) -> None:
        if (per_day, fixed) != (self._per_day, self._fixed):
            self._per_day, self._fixed = per_day, fixed
            self._revise()

    def unlearn(self, real_cues: Set[str]) -> None:
        """Alerts with these cues were judged real, and must raise no threshold."""
        dropped = [each.tail.unlearn(real_cues) for each in self._detectors.values()]
        if any(dropped) or real_cues != self.real_cues:
            self.real_cues = real_cues
            self._revise()

    def add(self, name: str, bounds: ThresholdBounds, tail: PeakHistogram) -> None:
        self._detectors[name] = _Threshold(bounds, tail)

    def remove(self, name: str) -> PeakHistogram:
        tail = self._detectors.pop(name).tail
        self._revise()
        return tail

    def forget(self, name: str) -> None:
        self.add(name, self._detectors[name].bounds, PeakHistogram())

    def tail(self, name: str) -> PeakHistogram:
        return self._detectors[name].tail

    def in_force(self, name: str, own: float) -> float:
        detector = self._detectors[name]
        if own != detector.own:
            detector.own = own
            self._revise()
        return detector.level

    def learn(self, name: str, score: Score, alert_cues: Set[str] = frozenset()) -> None:
        """`score` carries the threshold that was in force for it."""
        seconds = score.span.end_s - score.span.start_s
        self._detectors[name].tail.add(score.value, seconds, score.threshold, alert_cues)
        self._unrevised_s += seconds
        if self._unrevised_s >= _REVISE_EVERY_S * len(self._detectors):
            self._revise()

    def _revise(self) -> None:
        self._unrevised_s = 0.0
        running = {name: each for name, each in self._detectors.items() if each.own is not None}
        equal = self._per_day / max(1, len(running))
        fits = {name: self._fit(name, equal) for name in running}
        needs = {name: self._need(name, fit) for name, fit in fits.items()}
        # What a calm detector cannot spend, even at its floor, goes to the others.
        left = self._per_day
        for place, name in enumerate(sorted(needs, key=needs.__getitem__)):
            share = left / (len(needs) - place)
            left -= min(share, needs[name])
            running[name].level = self._level(name, self._fit(name, share), share)

    def _fit(self, name: str, per_day: float) -> TailFit:
        return self.tail(name).fit(per_day, some_real=bool(self.real_cues))

    def _range(self, name: str) -> tuple[float, float, float]:
        """The floor, the threshold to start from, and the ceiling."""
        if (fixed := self._fixed.get(name)) is not None:
            return fixed, fixed, fixed
        detector = self._detectors[name]
        assert detector.own is not None
        floor, ceiling = detector.bounds.around(detector.own)
        return floor, detector.own, ceiling

    def _need(self, name: str, fit: TailFit) -> float:
        if self.tail(name).seen_s < _FALLS_S[0]:
            return math.inf
        return fit.rate_at(log_odds(self._range(name)[0]))

    def _level(self, name: str, fit: TailFit, share: float) -> float:
        floor, own, ceiling = self._range(name)
        fitted = 0.5 + math.tanh(fit.level_for(share) / 2) / 2
        target = min(max(fitted, floor), ceiling)
        start_s, end_s = _RISES_S if target > own else _FALLS_S
        trust = min(max((self.tail(name).seen_s - start_s) / (end_s - start_s), 0), 1)
        return own + trust * (target - own)
