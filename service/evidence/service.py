"""The API role's share of evidence: collecting videos, and deleting what is old."""

import math
import time
from collections.abc import Iterator
from itertools import chain

from prometheus_client import CollectorRegistry, Gauge

from oddframe.service.bus.base import Bus
from oddframe.service.bus.requests import VIDEO_POLL_S
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.settings import Settings
from oddframe.service.evidence.collector import VideoCollector
from oddframe.service.evidence.videos import VideoAssembler
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import Database
from oddframe.service.store.retention import Retention, sweep
from oddframe.service.store.scores import ScoreStore

RETAIN_EVERY_S = 30.0
SWEEP_EVERY_S = 86_400.0

_BETWEEN_STEPS_S = 0.02
# Joining a long video on a slow disk.
_JOINING_S = 600.0


class Evidence:
    """Runs the collecting of alerts' videos, and the deleting of what is old."""

    def __init__(
        self,
        settings: Settings,
        bus: Bus,
        registry: CollectorRegistry,
        database: Database,
        alerts: AlertStore,
        scores: ScoreStore,
        cameras: CameraRegistry,
    ) -> None:
        self._database = database
        self._media = alerts.snapshots.media
        self.videos = VideoAssembler(database, self._media)
        self._retention = Retention(settings, database, self._media, scores)
        self._pass: Iterator[None] | None = None
        self._swept_at = -math.inf
        collector = VideoCollector(bus, registry, cameras, self.videos)
        self._collecting = Loop("collect videos", collector.step, VIDEO_POLL_S, stuck_s=_JOINING_S)
        self._retaining = Loop("delete old media and alerts", self._retain, RETAIN_EVERY_S)
        self.loops = [self._collecting, self._retaining]
        Gauge(
            "oddframe_media_bytes", "Size of the videos and snapshots", registry=registry
        ).set_function(lambda: self._retention.media_bytes)

    def problems(self) -> list[str]:
        return [self._retention.problem] if self._retention.problem else []

    def hear_alerts(self) -> None:
        self._collecting.wake()

    def owing_cameras(self) -> set[str]:
        return self.videos.owing_cameras()

    def _retain(self) -> None:
        """One short step at a time, so that a long pass never holds up stopping."""
        steps, self._pass = self._pass or self._new_pass(), None
        self._retaining.pause_s = RETAIN_EVERY_S
        for _ in steps:
            self._pass, self._retaining.pause_s = steps, _BETWEEN_STEPS_S
            return

    def _new_pass(self) -> Iterator[None]:
        if time.monotonic() - self._swept_at < SWEEP_EVERY_S:
            return self._retention.steps()
        self._swept_at = time.monotonic()
        mending = sweep(self._database, self._media, self.videos.saving)
        return chain(mending, self._retention.steps())
