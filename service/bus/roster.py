"""Which cameras this process's workers should handle."""

import logging

from oddframe.service.bus.base import Bus, BusError, Controller
from oddframe.service.config.camera import SEALED_PROBLEM, Camera
from oddframe.service.config.settings import Settings
from oddframe.service.control import Control
from oddframe.service.roles import Readiness
from oddframe.service.runtime.loop import Loop

log = logging.getLogger(__name__)


class Roster:
    """Joins the API's list, ingest's own config and this process's own; the later wins an id.

    So a camera needs to be given only to the API, or only to ingest. Privacy masks never lose:
    they add up, from every role. While the bus has no list, the last one stays. Readiness says
    whether the bus answers.
    """

    def __init__(self, settings: Settings, bus: Bus, every_s: float = 0.5) -> None:
        self._settings = settings
        self._bus = bus
        self._own = list(settings.cameras.values())
        self._from_api: list[Camera] = []
        self._from_ingest: list[Camera] = []
        self._controls: dict[Controller, dict[str, Control]] = {"api": {}}
        if settings.role == "ingest":
            self._controls["inference"] = {}
        self._cameras = self._own
        self._readiness = Readiness(False, ("connecting",))
        self._loop = Loop("follow the camera list", self.refresh, every_s)

    def cameras(self) -> list[Camera]:
        return self._cameras

    def start(self) -> None:
        self._loop.start()

    def stop(self) -> None:
        self._loop.stop()

    def readiness(self) -> Readiness:
        return self._readiness

    def refresh(self) -> None:
        try:
            self._read()
        except BusError as error:
            self._readiness = Readiness(False, (str(error),))
            return
        if (cameras := self._joined()) != self._cameras:
            self._cameras = cameras
        locked = [c.id for c in self._cameras if c.sealed and self._settings.runs("ingest")]
        problems = tuple(f"cannot open camera {camera}: {SEALED_PROBLEM}" for camera in locked)
        for problem in set(problems) - set(self._readiness.problems):
            log.error("%s", problem)
        self._readiness = Readiness(True, problems)

    def _joined(self) -> list[Camera]:
        joined: dict[str, Camera] = {}
        for camera in (*self._from_api, *self._from_ingest, *self._own):
            masks = joined[camera.id].privacy_masks if camera.id in joined else ()
            joined[camera.id] = camera.under(Control(masks=masks)) if masks else camera
        for controls in self._controls.values():
            for id in controls.keys() & joined.keys():
                joined[id] = joined[id].under(controls[id])
        return list(joined.values())

    def _read(self) -> None:
        if self._settings.role == "ingest":
            self._bus.put_ingest_cameras(self._own)
        elif self._settings.role == "inference":
            masked = {c.id: Control(masks=c.privacy_masks) for c in self._own if c.privacy_masks}
            self._bus.put_controls("inference", masked)
            listed = self._bus.ingest_cameras()
            self._from_ingest = self._from_ingest if listed is None else listed
        if (listed := self._bus.cameras()) is not None:
            self._from_api = listed
        for role in self._controls:
            if (controls := self._bus.controls(role)) is not None:
                self._controls[role] = controls
