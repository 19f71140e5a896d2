"""The stage after the scorers: thresholds, incidents, and which scores may move a threshold."""

from collections.abc import Sequence
from dataclasses import replace

from oddframe.models.detectors.base import Score
from oddframe.models.incidents import Change, IncidentTracker
from oddframe.models.thresholds import Thresholds

Scores = Sequence[tuple[str, Score]]


class Alerting:
    def __init__(self, thresholds: Thresholds) -> None:
        self.thresholds = thresholds
        self.incidents = IncidentTracker()

    def push(
        self, scores: Scores, now_s: float, *, doubtful: bool = False, frozen: bool = False
    ) -> tuple[list[tuple[str, Score]], list[Change]]:
        """One clip's scores, each with a threshold that only earlier clips have set."""
        judged = [(name, self._judged(name, score, doubtful)) for name, score in scores]
        changes = self.incidents.push(judged, now_s)
        calm = not (frozen or self.incidents.bars_learning(now_s))
        for name, score in judged:
            if calm and not score.learning:
                self.thresholds.learn(name, score)
            else:
                self.thresholds.tail(name).interrupt()
        return judged, changes

    def _judged(self, name: str, score: Score, doubtful: bool) -> Score:
        threshold = self.thresholds.in_force(name, score.threshold)
        # A detector gives its reason from its own threshold up, and this one may be lower.
        unexplained = score.value >= threshold and not score.reason
        return replace(
            score,
            threshold=threshold,
            learning=score.learning or doubtful,
            reason=f"{score.label}, by this camera's threshold" if unexplained else score.reason,
        )
