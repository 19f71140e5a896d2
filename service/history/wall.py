"""The part of the API role behind the console's wall and camera pages."""

from oddframe.service.alerts.health import HealthTracker
from oddframe.service.bus.base import Bus
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.settings import Settings
from oddframe.service.history.pictures import LivePictures
from oddframe.service.history.preview import Previews
from oddframe.service.history.probe import ConnectionTester
from oddframe.service.history.tiles import WallTiles
from oddframe.service.history.traces import RecentScores
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.cameras import CameraStore
from oddframe.service.store.database import Database

_TIDY_EVERY_S = 60.0


class Wall:
    """Holds the live pictures, traces, tiles, previews and the connection test."""

    def __init__(
        self,
        settings: Settings,
        bus: Bus,
        database: Database,
        cameras: CameraRegistry,
        health: HealthTracker,
        alerts: AlertStore,
    ) -> None:
        self._cameras = cameras
        self._traces = RecentScores(health.timing.unix, health.timing.monotonic)
        health.on_scores = self._traces.hear
        self.pictures = LivePictures(bus, cameras, health)
        self.tiles = WallTiles(cameras, health, alerts, self._traces, self.pictures)
        self.previews = Previews(database)
        self.prober = ConnectionTester(
            cameras, CameraStore(database), runs_ingest=settings.runs("ingest")
        )
        self.loops = [self.pictures.loop, Loop("drop old traces", self._tidy, _TIDY_EVERY_S)]

    def forget(self, camera: str) -> None:
        """The camera is gone, or has another source."""
        self._traces.forget(camera)
        self.pictures.forget(camera)

    def _tidy(self) -> None:
        self._traces.keep_only(set(self._cameras.ids()))
