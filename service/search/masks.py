"""The privacy masks that a camera has now, which its older thumbnails may lack."""

import time

from oddframe.models.settings import Polygon
from oddframe.service.api.directory import Directory
from oddframe.service.bus.base import Bus, BusError
from oddframe.service.search.sentences import Unavailable

# A page asks for a hundred thumbnails at once, and a worker's masks change only as it starts.
_FRESH_S = 1.0


class Masks:
    """They add up from every role. A worker that has gone silent keeps those that it last had."""

    def __init__(self, directory: Directory, bus: Bus) -> None:
        self._directory = directory
        self._bus = bus
        self._of_workers: dict[str, dict[str, tuple[Polygon, ...]]] = {}
        self._heard_at: float | None = None

    def of(self, camera: str) -> tuple[Polygon, ...]:
        if self._heard_at is None or time.monotonic() > self._heard_at + _FRESH_S:
            self._hear()
        if self._directory.get(camera).camera is None or self._heard_at is None:
            raise Unavailable(
                "this camera's privacy masks are not known just now, so its pictures are held "
                "back; try again when the camera is back"
            )
        lists = [*self._of_workers.values()]
        return sum((each.get(camera, ()) for each in lists), self._directory.masks(camera))

    def _hear(self) -> None:
        try:
            cameras, controls = self._bus.ingest_cameras(), self._bus.controls("inference")
        except BusError:
            return
        if cameras is not None:
            self._of_workers["ingest"] = {each.id: each.privacy_masks for each in cameras}
        if controls is not None:
            self._of_workers["inference"] = {id: each.masks for id, each in controls.items()}
        self._heard_at = time.monotonic()
