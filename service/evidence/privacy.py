"""Keeps a privacy mask in force on pictures and videos that are older than it."""

from oddframe.models.core.types import Polygon
from oddframe.service.alerts.masking import masked_snapshot
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.store.alerts import AlertStore


class Privacy:
    """Masks each snapshot that leaves the service. A removed camera keeps its last masks."""

    def __init__(self, alerts: AlertStore, cameras: CameraRegistry) -> None:
        self._alerts = alerts
        self._cameras = cameras

    def masks(self, camera: str) -> frozenset[Polygon]:
        return frozenset(self._cameras.masks(camera))

    def snapshot(self, alert_id: str) -> bytes | None:
        alerts = self._alerts
        if not (alert := alerts.get(alert_id)) or not (jpeg := alerts.snapshot(alert_id)):
            return None
        masks = self._cameras.masks(alert.camera)
        return masked_snapshot(jpeg, masks) if masks else jpeg
