"""The part of the API role behind the console's wall and camera pages."""

from oddframe.service.api.core import Core
from oddframe.service.runtime.loop import Loop
from oddframe.service.wall.pictures import Pictures
from oddframe.service.wall.preview import Previews
from oddframe.service.wall.probe import Prober
from oddframe.service.wall.tiles import Tiles
from oddframe.service.wall.traces import Traces

_TIDY_EVERY_S = 60.0


class Wall:
    """Holds the live pictures, traces, tiles, previews and the connection test."""

    def __init__(self, core: Core) -> None:
        self._directory = core.directory
        self._traces = Traces(core.health.timing.unix, core.health.timing.monotonic)
        core.health.on_scores = self._traces.hear
        self.pictures = Pictures(core.bus, core.directory, core.health)
        self.tiles = Tiles(core, self._traces, self.pictures)
        self.previews = Previews(core.database)
        self.prober = Prober(core)
        self.loops = [self.pictures.loop, Loop("drop old traces", self._tidy, _TIDY_EVERY_S)]

    def forget(self, camera: str) -> None:
        """The camera is gone, or has another source."""
        self._traces.forget(camera)
        self.pictures.forget(camera)

    def _tidy(self) -> None:
        self._traces.keep_only(set(self._directory.ids()))
