"""The part of the API role behind the console's wall and camera pages."""

from oddframe.service.alerts.health import Health
from oddframe.service.bus.base import Bus
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.settings import Settings
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.cameras import CameraStore
from oddframe.service.store.database import Database
from oddframe.service.wall.pictures import Pictures
from oddframe.service.wall.preview import Previews
from oddframe.service.wall.probe import Prober
from oddframe.service.wall.tiles import Tiles
from oddframe.service.wall.traces import Traces

_TIDY_EVERY_S = 60.0


class Wall:
    """Holds the live pictures, traces, tiles, previews and the connection test."""

    def __init__(
        self,
        settings: Settings,
        bus: Bus,
        database: Database,
        cameras: CameraRegistry,
        health: Health,
        alerts: AlertStore,
    ) -> None:
        self._cameras = cameras
        self._traces = Traces(health.timing.unix, health.timing.monotonic)
        health.on_scores = self._traces.hear
        self.pictures = Pictures(bus, cameras, health)
        self.tiles = Tiles(cameras, health, alerts, self._traces, self.pictures)
        self.previews = Previews(database)
        self.prober = Prober(cameras, CameraStore(database), runs_ingest=settings.runs("ingest"))
        self.loops = [self.pictures.loop, Loop("drop old traces", self._tidy, _TIDY_EVERY_S)]

    def forget(self, camera: str) -> None:
        """The camera is gone, or has another source."""
        self._traces.forget(camera)
        self.pictures.forget(camera)

    def _tidy(self) -> None:
        self._traces.keep_only(set(self._cameras.ids()))
