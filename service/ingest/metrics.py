"""Ingest's Prometheus counters."""

from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter

_COUNTERS = {
    "frames": "Frames decoded intact.",
    "frames_damaged": "Frames left out of scoring because they were damaged.",
    "clips_dropped": "Clips lost because inference or the bus could not keep up.",
    "reconnects": "Attempts to connect again after a failure.",
}


@dataclass(frozen=True, slots=True)
class CameraCounters:
    """A late count from a removed camera's thread does not bring its series back."""

    frames: Counter
    frames_damaged: Counter
    clips_dropped: Counter
    reconnects: Counter


class IngestMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._counters = {
            name: Counter(f"oddframe_{name}", meaning, ["camera"], registry=registry)
            for name, meaning in _COUNTERS.items()
        }

    def add(self, camera: str) -> CameraCounters:
        return CameraCounters(**{name: c.labels(camera) for name, c in self._counters.items()})

    def remove(self, camera: str) -> None:
        for counter in self._counters.values():
            counter.remove(camera)
