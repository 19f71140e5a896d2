"""Where inference's results go: the bus, the outbox and Prometheus."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram

from oddframe.service.bus.base import Bus, BusError
from oddframe.service.bus.messages import AlertEvent, ScoreItem
from oddframe.service.inference.outbox import AlertOutbox


class Output:
    """Sends scores and alert events, and holds the role's metrics."""

    def __init__(
        self,
        bus: Bus,
        registry: CollectorRegistry,
        is_sure: Callable[[str], bool],
        folder: Path | None = None,
    ) -> None:
        self._bus = bus
        self.outbox = AlertOutbox(bus, registry, is_sure=is_sure, folder=folder)

        def per_camera(name: str, meaning: str) -> Counter:
            return Counter(f"oddframe_{name}", meaning, ["camera"], registry=registry)

        self.scored = per_camera("clips_scored", "Clips scored, skipped ones included")
        self.skipped = per_camera("clips_skipped", "Still clips that the backbone did not look at")
        self.shed = per_camera("clips_shed", "Clips that overload kept from a network")
        self.discarded = per_camera(
            "clips_discarded", "Clips that reached inference too late or could not be scored"
        )
        self._scores_dropped = Counter(
            "oddframe_scores_dropped", "Scores lost on the way to the API", registry=registry
        )
        self.latency = Histogram(
            "oddframe_clip_latency_seconds",
            "From a clip's last frame to its scores leaving inference",
            buckets=(0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 1, 2, 4, 8, 16),
            registry=registry,
        )
        self.batch_size = Histogram(
            "oddframe_batch_size",
            "Clips scored together",
            buckets=(1, 2, 4, 8, 16, 32),
            registry=registry,
        )

    def add_camera(self, camera: str) -> None:
        """A series that starts at 0 lets Prometheus see its first rise."""
        for counter in (self.scored, self.skipped, self.shed, self.discarded):
            counter.labels(camera)

    def remove_camera(self, camera: str) -> None:
        for counter in (self.scored, self.skipped, self.shed, self.discarded):
            with suppress(KeyError):
                counter.remove(camera)

    def send_events(self, events: Sequence[AlertEvent]) -> None:
        for event in events:
            self.outbox.put(event)

    def send_scores(self, scores: Sequence[ScoreItem]) -> None:
        try:
            self._scores_dropped.inc(self._bus.streams.put_scores(scores) if scores else 0)
        except BusError:
            self._scores_dropped.inc(len(scores))
