"""Masks snapshots again in the API, since a mask can be newer than a picture or a worker's list."""

from collections.abc import Sequence

from oddframe.models.core.types import Polygon
from oddframe.models.video.jpeg import decode_image, encode_jpeg
from oddframe.models.video.zones import masked_cells
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.store.alerts import AlertStore


class Privacy:
    """Masks each snapshot that leaves the service. A removed camera keeps its last masks."""

    def __init__(self, alerts: AlertStore, cameras: CameraRegistry) -> None:
        self._alerts = alerts
        self._cameras = cameras

    def snapshot(self, alert_id: str) -> bytes | None:
        alerts = self._alerts
        if not (alert := alerts.get(alert_id)) or not (jpeg := alerts.snapshot(alert_id)):
            return None
        masks = self._cameras.masks(alert.camera)
        return masked_snapshot(jpeg, masks) if masks else jpeg


def masked_snapshot(jpeg: bytes, masks: Sequence[Polygon]) -> bytes | None:
    """None if the picture cannot be read, and so cannot be masked."""
    if (picture := decode_image(jpeg)) is None:
        return None
    picture[masked_cells(masks, *picture.shape[:2])] = 0
    return encode_jpeg(picture)
