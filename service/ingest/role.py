"""The ingest role: one reader for each camera that this replica holds."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from prometheus_client import CollectorRegistry

from oddframe.models.errors import UserError
from oddframe.models.settings import Polygon
from oddframe.models.zones import black_out
from oddframe.service.bus.base import REPORT_EVERY_S, Bus, CameraClip
from oddframe.service.config.camera import Camera
from oddframe.service.ingest.connection import Patience
from oddframe.service.ingest.cutter import Cutter
from oddframe.service.ingest.health import Health
from oddframe.service.ingest.metrics import IngestMetrics
from oddframe.service.ingest.pins import Pins
from oddframe.service.ingest.reader import CameraReader
from oddframe.service.ingest.ring import Ring
from oddframe.service.ingest.sender import ClipSender
from oddframe.service.ingest.source import Source, tls_server
from oddframe.service.messages import IngestReport
from oddframe.service.roles import Readiness
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.runtime.loop import Loop, OutageError

log = logging.getLogger(__name__)

_STOP_S = 1.5
_CUTTER_STOP_S = 0.25
# A camera's next owner has no video of the time before, so one that is owed is cut here first.
_OWED_VIDEO_S = 60.0


@dataclass(slots=True)
class _Entry:
    """`source` is the reason, and there is no reader, if the camera's settings are unusable."""

    source: Source | str
    health: Health
    reader: CameraReader | None = None
    ring: Ring = field(default_factory=Ring)
    logged: tuple[str, str] = ("connecting", "")
    leave_by: float = math.inf


class IngestRole:
    """Polls `cameras`. A camera reconnects only when its source or login changes."""

    def __init__(
        self,
        bus: Bus,
        cameras: Callable[[], Sequence[Camera]],
        registry: CollectorRegistry,
        patience: Patience | None = None,
        report_every_s: float = REPORT_EVERY_S,
    ) -> None:
        self._bus = bus
        self._cameras = cameras
        self._tenure = bus.tenure("ingest")
        self._patience = patience or Patience()
        self._metrics = IngestMetrics(registry)
        self._sender = ClipSender(bus)
        self._pins = Pins(None)
        self._cutter = Cutter(bus, self._rings, CLOCK.now)
        self._entries: dict[str, _Entry] = {}
        self._masks: dict[str, tuple[Polygon, ...]] = {}
        self._lock = threading.Lock()
        self._started = False
        self._loop = Loop("follow the camera list", self._step, report_every_s)

    def start(self) -> None:
        self._tenure.start(self._loop.wake)
        self._sender.start()
        self._cutter.start()
        self._loop.start()

    def stop(self) -> None:
        self.stop_cameras()
        self._tenure.stop()
        self._cutter.stop()
        self._cutter.join(_CUTTER_STOP_S)

    def finish_videos(
        self, deadline_s: float, owing: Callable[[], Collection[str]] | None = None
    ) -> None:
        """After `stop_cameras`: cuts what is owed from the rings, which end with the process."""
        self._cutter.finish(deadline_s, owing)

    def stop_cameras(self) -> None:
        with self._lock:
            if self._loop.stopping:
                return
            self._loop.stop()
            readers = [entry.reader for entry in self._entries.values() if entry.reader]
        for reader in readers:
            reader.stop()
        deadline_s = time.monotonic() + _STOP_S
        self._sender.stop(_STOP_S)
        for reader in readers:
            reader.join(max(0.0, deadline_s - time.monotonic()))
        self._loop.join(max(0.0, deadline_s - time.monotonic()))

    def readiness(self) -> Readiness:
        """An offline camera does not make the role unready: restarting would not cure it."""
        problem = self._loop.problem or ("" if self._started else "ingest is starting")
        return Readiness(False, (problem,)) if problem else Readiness(True)

    def _rings(self) -> dict[str, Ring]:
        with self._lock:
            return {camera: entry.ring for camera, entry in self._entries.items()}

    def _step(self) -> None:
        if self._loop.stopping:
            return
        try:
            self._follow(self._own(self._cameras()))
            entries = self._entries.values()
            self._bus.put_reports([_report(entry) for entry in entries])
            self._pins.sync(self._bus, {tls_server(str(each.source)) for each in entries} - {""})
        except UserError as error:
            raise OutageError(error) from None
        self._started = True

    def _own(self, cameras: Sequence[Camera]) -> list[Camera]:
        """Those that this replica goes on with. It lets go of the others."""
        known = {camera.id: camera for camera in cameras}
        claims = self._tenure.claims(known, able=not any(camera.sealed for camera in cameras))
        own = []
        for name, claim in claims.items():
            stays = claim.state == "held" or (claim.state == "leaving" and self._owes_video(name))
            if stays and name in known:
                own.append(known[name])
            else:
                self._tenure.release(name)
        return own

    def _owes_video(self, camera: str) -> bool:
        if (entry := self._entries.get(camera)) is None:
            return False
        entry.leave_by = min(entry.leave_by, time.monotonic() + _OWED_VIDEO_S)
        return entry.ring.held_from_s < math.inf and time.monotonic() < entry.leave_by

    def _follow(self, cameras: Sequence[Camera]) -> None:
        wanted = {camera.id: _source(camera) for camera in cameras}
        self._masks = {camera.id: camera.privacy_masks for camera in cameras}
        with self._lock:
            if self._loop.stopping:
                return
            for camera, entry in list(self._entries.items()):
                if wanted.get(camera) != entry.source:
                    self._remove(camera)
                if camera not in wanted:
                    self._metrics.remove(camera)
            for camera, source in wanted.items():
                if camera not in self._entries:
                    self._entries[camera] = self._add(camera, source)
                self._entries[camera].ring.masks = self._masks[camera]

    def _add(self, camera: str, source: Source | str) -> _Entry:
        counters = self._metrics.add(camera)
        health = Health(camera, self._patience.offline_s, keyframe_s=self._patience.keyframe_s)
        if isinstance(source, str):
            health.failed(UserError(source), hopeless=True)
            return _Entry(source, health)
        log.info("camera %s: connecting to %s", camera, source)

        def offer(item: CameraClip) -> None:
            masks = self._masks.get(camera)
            if masks is not None:
                item = replace(item, clip=black_out(item.clip, masks), masks=masks)
                self._sender.offer(item, counters.clips_dropped)

        ring = Ring()
        reader = CameraReader(health, source, offer, ring, counters, self._pins, self._patience)
        reader.start()
        return _Entry(source, health, reader, ring)

    def _remove(self, camera: str) -> None:
        if reader := self._entries.pop(camera).reader:
            reader.stop()
        self._sender.forget(camera)


def _source(camera: Camera) -> Source | str:
    try:
        return camera.source()
    except UserError as error:
        return str(error)


def _report(entry: _Entry) -> IngestReport:
    """Logs changes alone: a camera that is down for a week takes a line or two."""
    report = entry.health.report()
    if (report.status, report.detail) != entry.logged:
        entry.logged = (report.status, report.detail)
        if report.status == "online":
            size = f"{report.width}x{report.height}"
            log.info("camera %s is online: %s, %s", report.camera, report.codec, size)
        else:
            log.warning("camera %s is %s: %s", report.camera, report.status, report.detail)
    return report
