"""The ingest role: one reader for each camera that this replica holds."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter

from oddframe.models.core.errors import UserError
from oddframe.service.bus.base import REPORT_EVERY_S, Bus
from oddframe.service.bus.messages import IngestReport
from oddframe.service.config.camera import Camera
from oddframe.service.config.source import Source, tls_server
from oddframe.service.ingest.connection import Timeouts
from oddframe.service.ingest.health import CameraCounters, CameraHealth
from oddframe.service.ingest.live import LiveSender
from oddframe.service.ingest.packet_buffer import PacketBuffer
from oddframe.service.ingest.reader import CameraReader, ClipSender
from oddframe.service.ingest.tls import CertificatePins
from oddframe.service.ingest.video_exporter import VideoExporter
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.runtime.loop import Loop, OutageError
from oddframe.service.runtime.roles import Readiness

log = logging.getLogger(__name__)

PAUSED = "it is not read, because the server is overloaded"

_STOP_S = 1.5
# A camera's next owner has no video of the time before, so one that is owed is cut here first.
_OWED_VIDEO_S = 60.0
_COUNTERS = {
    "frames": "Frames watched: decoded intact, or found unchanged while the camera slept.",
    "frames_damaged": "Frames left out of scoring because they were damaged.",
    "frames_skipped": "Frames not watched because decoding could not keep up.",
    "clips_dropped": "Clips lost because inference or the bus could not keep up.",
    "reconnects": "Attempts to connect again after a failure.",
}


@dataclass(slots=True)
class _OwnedCamera:
    """One owned camera. If it is not to be read, `source` says why, and it has no reader."""

    key: str
    source: Source | str
    health: CameraHealth
    buffer: PacketBuffer
    reader: CameraReader | None = None
    logged: tuple[str, str] = ("connecting", "")
    leave_by: float = math.inf


class IngestRole:
    """Runs a reader for each camera that it owns, and reports on them.

    It polls `cameras`, and never takes one that is pinned to a node other than `node`. A camera
    reconnects only when its source or login changes. One that is `paused` is not read, but keeps
    its counters, and its recent video, which an alert may still be owed.
    """

    def __init__(
        self,
        bus: Bus,
        cameras: Callable[[], Sequence[Camera]],
        registry: CollectorRegistry,
        timeouts: Timeouts | None = None,
        report_every_s: float = REPORT_EVERY_S,
        *,
        node: str | None = None,
        paused: Callable[[], Collection[str]] = tuple,
    ) -> None:
        self._bus = bus
        self._cameras = cameras
        self._node = node
        self._paused = paused
        self._leases = bus.leases("ingest")
        self._timeouts = timeouts or Timeouts()
        self._counters = {
            name: Counter(f"oddframe_{name}", meaning, ["camera"], registry=registry)
            for name, meaning in _COUNTERS.items()
        }
        self._sender = ClipSender(bus)
        self._pins = CertificatePins({})
        self._exporter = VideoExporter(bus, self._buffers, CLOCK.now)
        self._live = LiveSender(bus, self._buffers_by_key, registry)
        self._owned: dict[str, _OwnedCamera] = {}
        self._lock = threading.Lock()
        self._started = False
        self._loop = Loop("follow the camera list", self._step, report_every_s)

    def start(self) -> None:
        self._leases.start(self._loop.wake)
        self._sender.start()
        self._exporter.start()
        self._live.loop.start()
        self._loop.start()

    def stop(self) -> None:
        self.stop_cameras()
        self._leases.stop()
        self._exporter.stop()

    def finish_videos(
        self, deadline_s: float, owing: Callable[[], Collection[str]] | None = None
    ) -> None:
        """After `stop_cameras`: cuts what is owed from the buffers, which end with the process."""
        self._exporter.finish(deadline_s, owing)

    def stop_cameras(self) -> None:
        with self._lock:
            if self._loop.stopping:
                return
            self._loop.stop()
            readers = [owned.reader for owned in self._owned.values() if owned.reader]
        self._live.loop.stop()
        for reader in readers:
            reader.stop()
        deadline_s = time.monotonic() + _STOP_S
        self._sender.stop(_STOP_S)
        for reader in readers:
            reader.loop.join(max(0.0, deadline_s - time.monotonic()))
        self._loop.join(max(0.0, deadline_s - time.monotonic()))

    def readiness(self) -> Readiness:
        """An offline camera does not make the role unready: restarting would not cure it."""
        problem = self._loop.problem or ("" if self._started else "ingest is starting")
        return Readiness(False, (problem,)) if problem else Readiness(True)

    def _buffers(self) -> dict[str, PacketBuffer]:
        with self._lock:
            return {camera: owned.buffer for camera, owned in self._owned.items()}

    def _buffers_by_key(self) -> dict[tuple[str, str], PacketBuffer]:
        with self._lock:
            return {(id, owned.key): owned.buffer for id, owned in self._owned.items()}

    def _step(self) -> None:
        if self._loop.stopping:
            return
        try:
            self._follow(self._own(self._cameras()))
            self._bus.streams.put_reports(
                [_report(each, self._pins) for each in self._owned.values()]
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
        if (owned := self._owned.get(camera)) is None:
            return False
        owned.leave_by = min(owned.leave_by, time.monotonic() + _OWED_VIDEO_S)
        return owned.buffer.held_from_s < math.inf and time.monotonic() < owned.leave_by

    def _follow(self, cameras: Sequence[Camera]) -> None:
        paused, kept = self._paused(), {}
        wanted = {each.id: PAUSED if each.id in paused else _source(each) for each in cameras}
        keys = {camera.id: camera.key for camera in cameras}
        self._pins.stored = {
            tls_server(str(wanted[each.id])): each.certificate
            for each in cameras
            if each.certificate
        }
        with self._lock:
            if self._loop.stopping:
                return
            for id, owned in list(self._owned.items()):
                # Under another key, the same id is another camera, which gets none of this video.
                gone = keys.get(id) != owned.key
                if gone or wanted[id] != owned.source:
                    if reader := self._owned.pop(id).reader:
                        reader.stop()
                    self._sender.forget(id)
                if gone:
                    for counter in self._counters.values():
                        counter.remove(id)
                elif PAUSED in (wanted[id], owned.source):
                    kept[id] = owned.buffer
            for camera in cameras:
                if camera.id not in self._owned:
                    buffer = kept.get(camera.id) or PacketBuffer()
                    self._owned[camera.id] = self._add(camera, wanted[camera.id], buffer)
                self._owned[camera.id].buffer.masks = camera.privacy_masks

    def _add(self, camera: Camera, source: Source | str, buffer: PacketBuffer) -> _OwnedCamera:
        series = {name: counter.labels(camera.id) for name, counter in self._counters.items()}
        counters, timeouts = CameraCounters(**series), self._timeouts
        health = CameraHealth(camera.id, timeouts.offline_s, keyframe_s=timeouts.keyframe_s)
        owned = _OwnedCamera(camera.key, source, health, buffer)
        if isinstance(source, str):
            health.failed(UserError(source), hopeless=True)
            return owned
        log.info("camera %s: connecting to %s", camera.id, source)
        owned.buffer.masks = camera.privacy_masks
        owned.reader = CameraReader(
            health, source, self._sender, owned.buffer, counters, self._pins, timeouts
        )
        owned.reader.loop.start()
        return owned


def _source(camera: Camera) -> Source | str:
    try:
        return camera.source()
    except UserError as error:
        return str(error)


def _report(owned: _OwnedCamera, pins: CertificatePins) -> IngestReport:
    """Logs changes alone: a camera that is down for a week takes a line or two."""
    report = owned.health.report(pins.news(tls_server(str(owned.source))))
    if (report.status, report.detail) != owned.logged:
        owned.logged = (report.status, report.detail)
        if report.status == "online" and not report.detail:
            size = f"{report.width}x{report.height}"
            log.info("camera %s is online: %s, %s", report.camera, report.codec, size)
        else:
            log.warning("camera %s is %s: %s", report.camera, report.status, report.detail)
    return report
