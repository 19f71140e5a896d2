"""One opening of a source, as a flow of decoded pictures."""

import itertools
import math
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import cast

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from oddframe.models.core.parallel import CORES
from oddframe.models.video.decoder import (
    LIMITS,
    MAX_HOLD_S,
    Decoder,
    Hardware,
    NoVideoError,
    Picture,
)
from oddframe.models.video.files import VideoError, open_video
from oddframe.models.video.sleep import SleepingDecoder
from oddframe.service.config.source import Source, tls_server
from oddframe.service.ingest.demo import DemoConnection
from oddframe.service.ingest.failures import (
    OTHER_DIGEST,
    SILENT,
    CameraError,
    LoginError,
    explain_open,
    explain_read,
    wants_other_digest,
)
from oddframe.service.ingest.packet_buffer import Packet, PacketCopier
from oddframe.service.ingest.tls import CertificatePins, TlsTunnel

# Waiting to measure the frame rate would only delay the first frame. FFmpeg speaks TLS itself only
# to where a redirect or a playlist sends it.
_NETWORK = {"fpsprobesize": "0", "analyzeduration": "1000000", "tls_verify": "0", **LIMITS}
# The lists also bind whatever a playlist or a redirect names, and leave out local files.
_OPTIONS = {
    "rtsp": {
        **_NETWORK,
        "rtsp_transport": "tcp+udp",
        "rtsp_flags": "prefer_tcp",
        # Over UDP, what does not fit while a frame is being decoded is lost.
        "buffer_size": str(4 << 20),
        # RTSP names its codec. Studying frames as well would take a slow camera many seconds.
        "probesize": "32",
        "allowed_media_types": "video",
        "protocol_whitelist": "tcp,tls,rtp,udp",
    },
    "http": {
        **_NETWORK,
        # Anything but a URL overrules the environment's proxy. HLS would not pass "" on.
        "http_proxy": "none",
        "protocol_whitelist": "http,https,tcp,tls,crypto",
        "format_whitelist": "mpjpeg,mjpeg,hls,mpegts,flv,live_flv,mov,matroska,avi,asf,dhav,"
        "h264,hevc,aac",
    },
    "device": LIMITS,
}
# UDP would not be encrypted, and RTSP takes its login along on a redirect, past the pin.
_TUNNELLED_RTSP = {"rtsp_transport": "tcp", "protocol_whitelist": "tcp"}
_DEVICE_FORMATS = {"darwin": "avfoundation", "win32": "dshow"}

_hardware: Hardware | None = None


def use_hardware(hwaccel: str) -> None:
    """Chooses the device for every RTSP connection that this process opens from now on."""
    global _hardware
    _hardware = None if hwaccel == "off" else Hardware(hwaccel)


@dataclass(frozen=True, slots=True)
class Timeouts:
    """How long things may take, in seconds."""

    # A restream may connect to its camera first.
    open_s: float = 20.0
    read_s: float = 6.0
    # Reports go out once a second, which leaves room to say `offline` within 15 s.
    offline_s: float = 12.0
    # Smart codecs send a keyframe as seldom as once a minute.
    keyframe_s: float = 75.0
    lag_s: float = 3.0
    first_retry_s: float = 0.5
    longest_retry_s: float = 10.0
    first_login_retry_s: float = 5.0
    login_retry_s: float = 300.0


class CoreLimit:
    """A semaphore that lets only as many cameras work on a frame at once as there are cores.

    PyAV gives up the GIL some fifteen times a frame. With thirty threads asking for it, each of
    those is a switch of threads, and scoring gets the GIL no more often than any one camera does.
    The semaphore of `threading` is Python, round a lock that cameras would queue for.
    """

    def __init__(self, count: int) -> None:
        self._free: SimpleQueue[None] = SimpleQueue()
        for _ in range(count):
            self._free.put(None)

    def __enter__(self) -> None:
        self._free.get()

    def __exit__(self, *_: object) -> None:
        self._free.put(None)


# Never wait for a camera, or for a frame's time, while holding a core.
CORE = CoreLimit(CORES)


class FfmpegConnection:
    """An open source, which yields decoded pictures.

    `recorded` video ends by design. `paced` video arrives faster than it should play.
    Without `stamped`, FFmpeg has made the timestamps up, and only the time of arrival is true.
    `waited_s` adds up the time spent waiting for packets, and `media_s` the video that they hold.
    While `skipping` is set, and from then to the next keyframe, packets are read but not decoded.

    `packet` is the video packet, if any, that the latest step read. A picture's `opaque`
    numbers the one that it came from, counting from 0.
    """

    def __init__(
        self, container: InputContainer, source: Source, timeouts: Timeouts, *, sleeps: bool
    ) -> None:
        try:
            # Other sources may keep a rotation in their container, out of a second decoder's sight.
            self._decoder = Decoder(container, _hardware if source.kind == "rtsp" else None)
        except NoVideoError as error:
            raise CameraError(f"{error}; choose the camera's video stream") from None
        self._container = container
        self._read_s = math.inf if source.kind == "file" else timeouts.read_s
        name = container.format.name
        self.codec = self._decoder.stream.codec_context.codec.canonical_name
        self.recorded = source.kind == "file" or (source.kind == "http" and _has_end(container))
        self.paced = self.recorded or name == "hls"
        self.stamped = self.paced or name not in ("mpjpeg", "mjpeg", "h264", "hevc")
        self.waited_s = self.media_s = 0.0
        self.skipping = self._skipped = False
        self.skipped_frames = 0
        self._stamp: int | None = None
        self._time_base = float(self._decoder.stream.time_base or 0)
        # HLS brings the keyframe that ends a segment only with the next, which is too late.
        sleeps = sleeps and self.stamped and (self.recorded or not self.paced)
        self._sleeper = SleepingDecoder(self._decoder, sleeps=sleeps)
        self._copier = PacketCopier(self._decoder.stream)
        self._numbers = itertools.count()
        self.coding = self._copier.coding
        self.packet: Packet | None = None

    @property
    def damaged_frames(self) -> int:
        return self._decoder.damaged_frames

    @property
    def asleep(self) -> bool:
        return self._sleeper.asleep

    @property
    def behind(self) -> bool:
        """It has woken, and has yet to decode what it held."""
        return self._sleeper.behind

    def __iter__(self) -> Iterator[list[Picture]]:
        """Each packet's pictures, often none. Raises `CameraError`."""
        failure, asked_s, video = None, time.monotonic(), self._decoder.stream.index
        try:
            # Asked for video alone, PyAV would never return while only sound arrives.
            for packet in self._container.demux():
                wait_s = time.monotonic() - asked_s
                self.waited_s += wait_s
                # When its wait times out, FFmpeg hands over old, buffered frames as if new.
                if wait_s >= self._read_s:
                    failure = CameraError(SILENT)
                    break
                if packet.size and packet.stream_index == video:
                    yield from self._decode(cast("av.Packet[VideoStream]", packet))
                else:
                    yield []
                asked_s = time.monotonic()
        except av.FFmpegError as error:
            failure = explain_read(error)
        # What a camera saw just before it was cut off may be what matters most.
        if self.asleep or (self.recorded and failure is None):
            yield from _on_a_core(self._sleeper.steps(None))
        if failure is not None:
            raise failure

    def _decode(self, packet: "av.Packet[VideoStream]") -> Iterator[list[Picture]]:
        packet.opaque = next(self._numbers)
        self._advance(packet)
        if self.skipping and not self._skipped:
            self.skipped_frames += self._sleeper.skip()
        key = packet.is_keyframe or self.coding.independent
        self._skipped = self.skipping or (self._skipped and not key)
        self.skipped_frames += self._skipped
        steps = _on_a_core(iter(()) if self._skipped else self._sleeper.steps(packet))
        pictures = next(steps, [])
        self.packet = self._copier.copy(packet, [picture.frame for picture in pictures])
        yield pictures
        self.packet = None
        yield from steps

    def _advance(self, packet: "av.Packet[VideoStream]") -> None:
        """Without a timestamp, or at a leap, the frame counts as one of the usual length."""
        stamp = packet.pts if packet.dts is None else packet.dts
        step_s = math.inf
        if stamp is not None and self._stamp is not None and stamp != self._stamp:
            step_s = (stamp - self._stamp) * self._time_base
        self.media_s += step_s if -1 < step_s <= MAX_HOLD_S else self._decoder.usual_s
        self._stamp = stamp


def _on_a_core(steps: Iterator[list[Picture]]) -> Iterator[list[Picture]]:
    while True:
        with CORE:
            pictures = next(steps, None)
        if pictures is None:
            return
        yield pictures


CameraConnection = FfmpegConnection | DemoConnection


@contextmanager
def connect(
    source: Source, timeouts: Timeouts, pins: CertificatePins | None = None, *, sleeps: bool = False
) -> Iterator[CameraConnection]:
    """Without `pins`, the first certificate seen is trusted. Raises `CameraError`."""
    if source.kind == "demo":
        yield DemoConnection()
        return
    with ExitStack() as stack:
        tunnel = None
        if source.kind in ("rtsp", "http"):
            resolve(source)
            if tls_server(source.display):
                tunnel = TlsTunnel(source, pins or CertificatePins({}), timeouts.open_s)
                stack.enter_context(closing(tunnel))
        # Raised outside `except`, an error has no context that holds the password.
        opened = _open(source, timeouts, tunnel)
        if isinstance(opened, CameraError):
            raise (tunnel and tunnel.failure) or opened
        yield FfmpegConnection(stack.enter_context(opened), source, timeouts, sleeps=sleeps)


def _open(
    source: Source, timeouts: Timeouts, tunnel: TlsTunnel | None
) -> InputContainer | CameraError:
    if source.kind == "file":
        try:
            return open_video(Path(source.target))
        except VideoError as error:
            return CameraError(f"{error.cause}; give a video file, or a URL that starts rtsp://")
    target, format_name = tunnel.target if tunnel else source.target, None
    if source.kind == "device":
        format_name = _DEVICE_FORMATS.get(sys.platform, "v4l2")
        target = f"video={target}" if format_name == "dshow" else target
    options = _OPTIONS[source.kind] | (_TUNNELLED_RTSP if tunnel and source.kind == "rtsp" else {})
    started_s = time.monotonic()
    try:
        return av.open(
            target,
            mode="r",
            format=format_name,
            options=options,
            timeout=(timeouts.open_s, timeouts.read_s),
            metadata_errors="replace",
        )
    except av.FFmpegError as error:
        timed_out = time.monotonic() - started_s >= timeouts.open_s
        failure = explain_open(error, source, timed_out=timed_out)
    refused = isinstance(failure, LoginError) and source.has_login
    if refused and wants_other_digest(target, timeouts.read_s):
        return CameraError(OTHER_DIGEST)
    return failure


def resolve(source: Source) -> None:
    """Raises `CameraError` for an unknown host, which FFmpeg would call an I/O error.

    The message leaves the name out, as viewers read it too.
    """
    host, port = source.address
    try:
        socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise CameraError(
            "DNS does not know the name in the camera's address; check it, or use the IP address"
        ) from None


def _has_end(container: InputContainer) -> bool:
    name = container.format.name
    if name == "hls":
        return container.duration is not None
    # Some cameras declare an enormous length for an endless MJPEG stream.
    return name not in ("mpjpeg", "mjpeg") and bool(container.size)
