"""Masks snapshots and tracks in the API: a mask can be newer than they or a worker's list."""

from collections.abc import Sequence
from typing import TypeVar

from oddframe.models.core.types import Polygon
from oddframe.models.video.jpeg import decode_image, encode_jpeg
from oddframe.models.video.zones import masked_cells
from oddframe.service.bus.messages import LiveObject, TrackPoint
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.stored_alert import StoredAlert

_GRID = 200

Boxed = TypeVar("Boxed", TrackPoint, LiveObject)


class Privacy:
    """Masks what leaves the service. A removed camera keeps its last masks."""

    def __init__(self, alerts: AlertStore, cameras: CameraRegistry) -> None:
        self._alerts = alerts
        self._cameras = cameras

    def snapshot(self, alert_id: str) -> bytes | None:
        alerts = self._alerts
        if not (alert := alerts.get(alert_id)) or not (jpeg := alerts.snapshot(alert_id)):
            return None
        masks = self._cameras.masks(alert.camera)
        return masked_snapshot(jpeg, masks) if masks else jpeg

    def points(self, alert: StoredAlert) -> list[TrackPoint]:
        return unmasked(self._alerts.points(alert), self._cameras.masks(alert.camera))


def unmasked(things: Sequence[Boxed], masks: Sequence[Polygon]) -> list[Boxed]:
    """Without those whose middle is under a mask."""
    hidden = masked_cells(masks, _GRID, _GRID)

    def cell(low: float, high: float) -> int:
        return min(int(_GRID * (low + high) / 2), _GRID - 1)

    return [each for each in things if not hidden[cell(*each.box[1::2]), cell(*each.box[::2])]]


def masked_snapshot(jpeg: bytes, masks: Sequence[Polygon]) -> bytes | None:
    """None if the picture cannot be read, and so cannot be masked."""
    if (picture := decode_image(jpeg)) is None:
        return None
    picture[masked_cells(masks, *picture.shape[:2])] = 0
    return encode_jpeg(picture)
