"""Per-camera series, worked out at each scrape, so none outlasts its camera or its freshness."""

from collections.abc import Iterable

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.service.alerts.health import HealthTracker
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.store.database import Database
from oddframe.service.store.snapshots import SnapshotStore


class ApiMetrics(Collector):
    """The Prometheus collector of the cameras' health, their alerts and the disk."""

    def __init__(
        self,
        cameras: CameraRegistry,
        health: HealthTracker,
        database: Database,
        snapshots: SnapshotStore,
    ) -> None:
        self._cameras = cameras
        self._health = health
        self._database = database
        self._snapshots = snapshots

    def collect(self) -> Iterable[Metric]:
        online = GaugeMetricFamily(
            "oddframe_camera_online", "1 while video arrives and is scored", labels=["camera"]
        )
        share = GaugeMetricFamily(
            "oddframe_camera_scored_share",
            "Share of recent time that was scored",
            labels=["camera"],
        )
        tampered = GaugeMetricFamily(
            "oddframe_camera_tampered", "1 while a tamper alert is open", labels=["camera"]
        )
        score = GaugeMetricFamily(
            "oddframe_score", "The latest score; absent when stale", labels=["camera", "detector"]
        )
        shadow = GaugeMetricFamily(
            "oddframe_shadow_score", "The same, of one in shadow", labels=["camera", "detector"]
        )
        age = GaugeMetricFamily(
            "oddframe_last_score_age_seconds", "Age of the latest score", labels=["camera"]
        )
        alerts = CounterMetricFamily("oddframe_alerts", "Alerts opened", labels=["camera", "kind"])
        for camera in self._cameras.ids():
            condition = self._health.condition(camera)
            online.add_metric([camera], condition.status == "online")
            tampered.add_metric([camera], condition.tamper is not None)
            if condition.scored_share is not None:
                share.add_metric([camera], condition.scored_share)
            for item in condition.scores:
                (shadow if item.shadow else score).add_metric([camera, item.detector], item.score)
            if condition.score_age_s is not None:
                age.add_metric([camera], condition.score_age_s)
            for kind in ALERT_KINDS:
                alerts.add_metric([camera, kind], condition.alerts[kind])

        lost = CounterMetricFamily(
            "oddframe_snapshots_lost", "Snapshots not saved, or deleted for room", labels=["cause"]
        )
        lost.add_metric(["failed"], self._snapshots.failed)
        lost.add_metric(["deleted"], self._snapshots.media.evicted["snapshot"])
        evicted = CounterMetricFamily(
            "oddframe_videos_evicted",
            "Videos deleted for room on a full disk",
            value=self._snapshots.media.evicted["clip"],
        )
        full = GaugeMetricFamily(
            "oddframe_disk_full",
            "1 while the space held back for alerts is drawn on",
            value=not self._database.reserve.whole,
        )
        return [online, share, tampered, score, shadow, age, alerts, lost, evicted, full]
