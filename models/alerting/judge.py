"""The stage after the scorers: thresholds, incidents, and which scores may move a threshold."""

from collections.abc import Sequence
from dataclasses import replace

from oddframe.models.alerting.incidents import IncidentChange, IncidentTracker
from oddframe.models.alerting.thresholds import Thresholds
from oddframe.models.detectors.base import Score

Scores = Sequence[tuple[str, Score]]

# Alerts that fill this share of the last hours are no incidents: the threshold lies among the
# usual scores, and would stay there if they were all left out.
_SWAMPED_SHARE, _SWAMPED_OVER_S = 0.25, 3 * 3600.0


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
            reason=f"{score.label}, by this camera's threshold" if unexplained else score.reason,
        )


def _cues_of(score: Score) -> list[str]:
    """As in the glimpses of an alert."""
    if score.learning or score.value < score.threshold:
        return []
    return [thing.cue for thing in score.things or ()] or [score.label]
