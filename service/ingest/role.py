"""The ingest role: one reader for each camera that this replica holds."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry

from oddframe.models.core.errors import UserError
from oddframe.service.bus.base import REPORT_EVERY_S, Bus
from oddframe.service.bus.messages import IngestReport
from oddframe.service.config.camera import Camera
from oddframe.service.config.source import Source, tls_server
from oddframe.service.ingest.connection import Timeouts
from oddframe.service.ingest.health import CameraHealth, IngestMetrics
from oddframe.service.ingest.packet_buffer import PacketBuffer
from oddframe.service.ingest.reader import CameraReader, ClipSender
from oddframe.service.ingest.tls import CertificatePins
from oddframe.service.ingest.video_exporter import VideoExporter
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.runtime.loop import Loop, OutageError
from oddframe.service.runtime.roles import Readiness

log = logging.getLogger(__name__)

_STOP_S = 1.5
_CUTTER_STOP_S = 0.25
# A camera's next owner has no video of the time before, so one that is owed is cut here first.
_OWED_VIDEO_S = 60.0


@dataclass(slots=True)
class _OwnedCamera:
    """One owned camera. If its settings are unusable, `source` says why, and it has no reader."""

    key: str
    source: Source | str
    health: CameraHealth
    reader: CameraReader | None = None
    ring: PacketBuffer = field(default_factory=PacketBuffer)
    logged: tuple[str, str] = ("connecting", "")
    leave_by: float = math.inf


class IngestRole:
    """Runs a reader for each camera that it owns, and reports on them.

    It polls `cameras`, and never takes one that is pinned to a node other than `node`. A camera
    reconnects only when its source or login changes.
    """

    def __init__(
        self,
        bus: Bus,
        cameras: Callable[[], Sequence[Camera]],
        registry: CollectorRegistry,
        patience: Timeouts | None = None,
        report_every_s: float = REPORT_EVERY_S,
        *,
        node: str | None = None,
    ) -> None:
        self._bus = bus
        self._cameras = cameras
        self._node = node
        self._leases = bus.leases("ingest")
        self._patience = patience or Timeouts()
        self._metrics = IngestMetrics(registry)
        self._sender = ClipSender(bus)
        self._pins = CertificatePins({})
        self._cutter = VideoExporter(bus, self._rings, CLOCK.now)
        self._entries: dict[str, _OwnedCamera] = {}
        self._lock = threading.Lock()
        self._started = False
        self._loop = Loop("follow the camera list", self._step, report_every_s)

    def start(self) -> None:
        self._leases.start(self._loop.wake)
        self._sender.start()
        self._cutter.start()
        self._loop.start()

    def stop(self) -> None:
        self.stop_cameras()
        self._leases.stop()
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

    def _rings(self) -> dict[str, PacketBuffer]:
        with self._lock:
            return {camera: entry.ring for camera, entry in self._entries.items()}

    def _step(self) -> None:
        if self._loop.stopping:
            return
        try:
            self._follow(self._own(self._cameras()))
            self._bus.streams.put_reports(
                [_report(each, self._pins) for each in self._entries.values()]
            )
        except UserError as error:
            raise OutageError(error) from None
        self._started = True

    def _own(self, cameras: Sequence[Camera]) -> list[Camera]:
        """Those that this replica goes on with. It lets go of the others."""
        # Elsewhere, a pinned camera's address or device may be another camera.
        known = {camera.id: camera for camera in cameras if camera.node in (None, self._node)}
        nodes = {id: camera.node for id, camera in known.items()}
        able = not any(camera.sealed for camera in known.values())
        own = []
        for name, lease in self._leases.current(nodes, able=able).items():
            stays = lease.state == "held" or (lease.state == "leaving" and self._owes_video(name))
            if stays and name in known:
                own.append(known[name])
            else:
                self._leases.release(name)
        return own

    def _owes_video(self, camera: str) -> bool:
        if (entry := self._entries.get(camera)) is None:
            return False
        entry.leave_by = min(entry.leave_by, time.monotonic() + _OWED_VIDEO_S)
        return entry.ring.held_from_s < math.inf and time.monotonic() < entry.leave_by

    def _follow(self, cameras: Sequence[Camera]) -> None:
        wanted = {camera.id: _source(camera) for camera in cameras}
        keys = {camera.id: camera.key for camera in cameras}
        self._pins.stored = {
            tls_server(str(wanted[each.id])): each.certificate
            for each in cameras
            if each.certificate
        }
        with self._lock:
            if self._loop.stopping:
                return
            for id, entry in list(self._entries.items()):
                # Under another key, the same id is another camera, which gets none of this video.
                gone = keys.get(id) != entry.key
                if gone or wanted[id] != entry.source:
                    self._remove(id)
                if gone:
                    self._metrics.remove(id)
            for camera in cameras:
                if camera.id not in self._entries:
                    self._entries[camera.id] = self._add(camera, wanted[camera.id])
                self._entries[camera.id].ring.masks = camera.privacy_masks

    def _add(self, camera: Camera, source: Source | str) -> _OwnedCamera:
        counters, patience = self._metrics.add(camera.id), self._patience
        health = CameraHealth(camera.id, patience.offline_s, keyframe_s=patience.keyframe_s)
        entry = _OwnedCamera(camera.key, source, health)
        if isinstance(source, str):
            health.failed(UserError(source), hopeless=True)
            return entry
        log.info("camera %s: connecting to %s", camera.id, source)
        entry.ring.masks = camera.privacy_masks
        entry.reader = CameraReader(
            health, source, self._sender, entry.ring, counters, self._pins, patience
        )
        entry.reader.start()
        return entry

    def _remove(self, camera: str) -> None:
        if reader := self._entries.pop(camera).reader:
            reader.stop()
        self._sender.forget(camera)


def _source(camera: Camera) -> Source | str:
    try:
        return camera.source()
    except UserError as error:
        return str(error)


def _report(entry: _OwnedCamera, pins: CertificatePins) -> IngestReport:
    """Logs changes alone: a camera that is down for a week takes a line or two."""
    report = entry.health.report(pins.news(tls_server(str(entry.source))))
    if (report.status, report.detail) != entry.logged:
        entry.logged = (report.status, report.detail)
        if report.status == "online":
            size = f"{report.width}x{report.height}"
            log.info("camera %s is online: %s, %s", report.camera, report.codec, size)
        else:
            log.warning("camera %s is %s: %s", report.camera, report.status, report.detail)
    return report
