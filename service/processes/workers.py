"""The ingest and inference roles of one process, started and stopped in order."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry

from oddframe.service.bus.base import Bus
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import Settings
from oddframe.service.runtime.process import DEADLINE_S
from oddframe.service.runtime.roles import Role

if TYPE_CHECKING:
    from oddframe.models.pipeline.engine import Engine
    from oddframe.service.inference.role import InferenceRole
    from oddframe.service.ingest.role import IngestRole

Cameras = Callable[[], Sequence[Camera]]
# Gives the cameras whose alerts' videos are not stored yet.
Owing = Callable[[], Collection[str]]

# The rest of the time to stop is left for the server and the record.
VIDEOS_DONE_S = DEADLINE_S - 2.5


class Workers:
    """Whichever of the two roles the process runs. `owing` is None if the API is out of reach."""

    def __init__(
        self,
        settings: Settings,
        bus: Bus,
        cameras: Cameras,
        registry: CollectorRegistry,
        owing: Owing | None,
        engine: "Engine | None" = None,
    ) -> None:
        self.roles: dict[str, Role] = {}
        self._owing = owing
        self._inference: InferenceRole | None = None
        self._ingest: IngestRole | None = None
        # Imported only where they run: a process loads no model or codec that it does not use.
        if settings.runs("inference"):
            from oddframe.service.inference import role as inference

            self._inference = inference.InferenceRole(settings, bus, cameras, registry, engine)
            self.roles["inference"] = self._inference
        if settings.runs("ingest"):
            from oddframe.service.ingest import role as ingest
            from oddframe.service.ingest.connection import use_hardware

            use_hardware(settings.hwaccel)
            self._ingest = ingest.IngestRole(
                bus, cameras, registry, node=settings.node, paused=self._unwatched
            )
            self.roles["ingest"] = self._ingest

    def start(self) -> None:
        for role in self.roles.values():
            role.start()

    def stop(self) -> None:
        """The cameras first, so that the alerts which inference then closes still get videos."""
        deadline_s = time.monotonic() + VIDEOS_DONE_S
        if self._ingest:
            self._ingest.stop_cameras()
        if self._inference:
            self._inference.stop()
        if self._ingest:
            self._ingest.finish_videos(deadline_s, self._owing)
            self._ingest.stop()

    def _unwatched(self) -> Collection[str]:
        return self._inference.unwatched if self._inference else ()
