"""Tests a source, by opening it the way the service would."""

import socket
import time
from dataclasses import dataclass

from oddframe.models.video.decoder import Picture
from oddframe.models.video.layout import Layout
from oddframe.service.config.source import Source
from oddframe.service.ingest.connection import CameraConnection, Timeouts, connect, resolve
from oddframe.service.ingest.failures import NO_PICTURE, CameraError, explain_connect
from oddframe.service.ingest.timing import timing_for
from oddframe.service.ingest.tls import CertificatePins

_FULL_HD = 1920 * 1080
_SLOW_FPS = 4.5
_RARE_KEYFRAMES_S = 4.5


@dataclass(frozen=True, slots=True)
class SourceProbe:
    """What a short test of a source found.

    Sizes are width and height. `fps` is measured, and None for a single frame.
    `keyframe_s` is the time between two keyframes, or None if no second came in `watched_s`.
    """

    codec: str
    size: tuple[int, int]
    scored_size: tuple[int, int]
    fps: float | None
    first_frame_s: float
    damaged_frames: int
    keyframe_s: float | None
    watched_s: float
    picture: Picture

    def advice(self, source: Source) -> list[str]:
        advice = []
        if self.damaged_frames:
            advice.append(
                f"Damaged frames: {self.damaged_frames}. Check the camera's network link."
            )
        if self.size[0] * self.size[1] >= _FULL_HD and source.kind == "rtsp":
            advice.append(
                "The camera's sub-stream, at about 640x360, would cost far less to decode."
            )
        if self.fps is not None and self.fps < _SLOW_FPS:
            advice.append(
                "Fast motion is lost at this rate. Set the camera to 10 fps if it allows."
            )
        if (self.keyframe_s or self.watched_s) > _RARE_KEYFRAMES_S and source.kind != "file":
            advice.append(
                f"Keyframes are {self.keyframe_gap} apart, and after each break the camera is "
                "blind until the next. Switch its smart codec off, or set 1 to 4 s."
            )
        return advice

    @property
    def keyframe_gap(self) -> str:
        return f"{self.keyframe_s:.3g} s" if self.keyframe_s else f"over {self.watched_s:.0f} s"


def probe_source(
    source: Source,
    timeouts: Timeouts,
    watch_s: float = 2.0,
    *,
    longest_s: float = 0.0,
    pins: CertificatePins | None = None,
) -> SourceProbe:
    """Logs in once, and waits up to `longest_s` for a second keyframe. Raises `CameraError`."""
    if source.kind == "rtsp":
        # FFmpeg's RTSP client does not tell a host that is not there from one that is silent.
        resolve(source)
        try:
            socket.create_connection(source.address, timeouts.open_s).close()
        except OSError as error:
            raise explain_connect(error, source) from None
    started_s = time.monotonic()
    with connect(source, timeouts, pins) as connection:
        picture, seen_s, times_s, keys_s = _observe(connection, timeouts, watch_s, longest_s)
        rows, width = Layout(picture.frame, picture.pixel_aspect).shape
        length_s = times_s[-1] - times_s[0] if times_s else 0.0
        return SourceProbe(
            codec=connection.codec,
            size=(picture.frame.width, picture.frame.height),
            scored_size=(width, rows * 2 // 3),
            fps=(len(times_s) - 1) / length_s if length_s > 0 else None,
            first_frame_s=seen_s - started_s,
            damaged_frames=connection.damaged_frames,
            keyframe_s=keys_s[1] - keys_s[0] if len(keys_s) > 1 else None,
            watched_s=length_s,
            picture=picture,
        )


def _observe(
    connection: CameraConnection, timeouts: Timeouts, watch_s: float, longest_s: float
) -> tuple[Picture, float, list[float], list[float]]:
    """The first usable picture, when it came, the service's times, and the keyframes' own."""
    timing = timing_for(paced=connection.paced, stamped=connection.stamped)
    started_s = time.monotonic()
    first = None
    times_s: list[float] = []
    keys_s: list[float] = []
    for pictures in connection:
        now_s = time.monotonic()
        for picture in pictures:
            first = first or (None if picture.damaged else (picture, now_s))
            if not picture.damaged and (picture.frame.key_frame or connection.coding.independent):
                keys_s.append(picture.time_s)
            if first and (placed := timing.place(picture, now_s)):
                times_s.append(placed.time_s)
        enough_s = watch_s if len(keys_s) > 1 else max(watch_s, longest_s)
        end_s = first[1] + enough_s + timeouts.read_s if first else started_s + timeouts.keyframe_s
        if now_s > end_s or (times_s and times_s[-1] - times_s[0] >= enough_s):
            break
    else:
        if first and not connection.recorded:
            raise CameraError(
                "the camera closed the stream almost at once; use the URL of the stream, not of "
                "a snapshot, and check that the camera has not reached its limit of viewers"
            )
    if first is None:
        raise CameraError(NO_PICTURE)
    return *first, times_s, keys_s
