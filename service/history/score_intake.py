"""Scores, from the bus into the history and on to live clients."""

import logging
from collections.abc import Callable, Sequence
from datetime import timedelta
from math import isfinite

from prometheus_client import CollectorRegistry, Counter

from oddframe.service.alerts.health import HealthTracker
from oddframe.service.bus.base import Bus
from oddframe.service.bus.messages import ScoreItem
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.store.database import StoreError
from oddframe.service.store.scores import PRUNE_ROWS, ScoreStore

_ROWS_PER_WRITE = 1_000

log = logging.getLogger(__name__)


class ScoreIntake:
    """Stores the scores from the bus, and hands them to `publish` even if they cannot be stored."""

    def __init__(
        self,
        bus: Bus,
        store: ScoreStore,
        publish: Callable[[Sequence[ScoreItem]], None],
        health: HealthTracker,
        registry: CollectorRegistry,
    ) -> None:
        self.problem = ""
        self._bus = bus
        self._store = store
        self._publish = publish
        self._health = health
        dropped = Counter(
            "oddframe_score_history_dropped",
            "Scores that reached the API but not the history",
            ["cause"],
            registry=registry,
        )
        self._unwritten, self._invalid = dropped.labels("disk"), dropped.labels("invalid")

    def take(self, timeout_s: float) -> None:
        taken = self._bus.streams.take_scores(timeout_s)
        scores = [item for item in taken if _is_valid(item)]
        self._invalid.inc(len(taken) - len(scores))
        self._health.hear_scores(scores)
        # Stored first, so that a client finds in the history whatever it was just sent.
        for first in range(0, len(scores), _ROWS_PER_WRITE):
            some = scores[first : first + _ROWS_PER_WRITE]
            try:
                self._store.add(some)
                self.problem = ""
            except StoreError as error:
                self._unwritten.inc(len(some))
                if not self.problem:
                    log.warning("score history is not being kept: %s", error)
                self.problem = f"score history is not being kept: {error}"
            self._publish(some)

    def prune(self, retention_days: float) -> bool:
        """One small step. Returns whether there is more to do."""
        return self._store.prune(CLOCK.expiry(retention_days * 86_400)) == PRUNE_ROWS


def _is_valid(item: ScoreItem) -> bool:
    in_utc = item.start.utcoffset() == item.end.utcoffset() == timedelta(0)
    return in_utc and isfinite(item.score) and isfinite(item.threshold)
