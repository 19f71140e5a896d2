"""Judges one camera's scores against thresholds that follow its false alerts a day.

`Thresholds` shares those alerts among the detectors. `ScoreJudge` tracks the incidents, and decides
which scores may move a threshold.
"""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

from oddframe.models.alerting.incidents import IncidentChange, IncidentTracker
from oddframe.models.alerting.peaks import DAY_S, PeakHistogram, TailFit, log_odds
from oddframe.models.detectors.base import Score, ThresholdBounds

# Between these times a threshold goes from the detector's own to the fitted one. It falls only
# after whole days: a quiet night says nothing of the morning.
_RISES_S, _FALLS_S = (1800.0, 4 * 3600.0), (DAY_S, 2 * DAY_S)
_REVISE_EVERY_S = 600.0

Scores = Sequence[tuple[str, Score]]

# Alerts that fill this share of the last hours are no incidents: the threshold lies among the
# usual scores, and would stay there if they were all left out.
_SWAMPED_SHARE, _SWAMPED_OVER_S = 0.25, 3 * 3600.0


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


class ScoreJudge:
    """Gives scores their thresholds, tracks their incidents, and learns from the usual ones."""

    def __init__(self, thresholds: Thresholds) -> None:
        self.thresholds = thresholds
        self.incidents = IncidentTracker()
        self.real_cues: frozenset[str] = frozenset()
        self._alerted_share = 0.0
        self._cues: set[str] = set()

    def push(
        self, scores: Scores, now_s: float, *, frozen: bool = False
    ) -> tuple[list[tuple[str, Score]], list[IncidentChange]]:
        """One clip's scores, each with a threshold that only earlier clips have set."""
        judged = [(name, self._judged(name, score)) for name, score in scores]
        changes = self.incidents.push(judged, now_s)
        for change in changes:
            if change.type == "opened":
                self._cues.clear()
            if change.type == "opened" and not frozen:
                opener = change.incident
                self.thresholds.tail(opener.detector).count_alert(opener.threshold)
        if not self.incidents.is_open:
            self._cues.clear()
        else:
            self._cues.update(cue for _, score in judged for cue in _cues_of(score))
        self.thresholds.unlearn(self.real_cues)
        barred = self.incidents.bars_learning(now_s)
        if judged:
            seconds = now_s - min(score.span.start_s for _, score in judged)
            step = min(max(seconds, 0.0) / _SWAMPED_OVER_S, 1.0)
            self._alerted_share += step * (barred - self._alerted_share)
        usual = not frozen and (not barred or self._alerted_share > _SWAMPED_SHARE)
        usual = usual and not self._cues & self.real_cues
        for name, score in judged:
            if usual and not score.learning:
                self.thresholds.learn(name, score, self._cues)
            else:
                self.thresholds.tail(name).interrupt()
        return judged, changes

    def _judged(self, name: str, score: Score) -> Score:
        threshold = self.thresholds.in_force(name, score.threshold)
        # A detector gives its reason from its own threshold up, and this one may be lower.
        unexplained = score.value >= threshold and not score.reason
        return replace(
            score,
            threshold=threshold,
            reason=f"{score.label}, at this camera's sensitivity" if unexplained else score.reason,
        )


def _cues_of(score: Score) -> list[str]:
    """As in the descriptors of an alert."""
    if score.learning or score.value < score.threshold:
        return []
    return [thing.cue for thing in score.things or ()] or [score.label]
