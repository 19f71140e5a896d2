"""One look at a source, the way the service would open it."""

import socket
import time
from dataclasses import dataclass

from oddframe.models.video.decoder import Picture
from oddframe.models.video.layout import Layout
from oddframe.service.ingest.connection import Connection, Patience, connect, resolve
from oddframe.service.ingest.failures import NO_PICTURE, CameraError, explain_connect
from oddframe.service.ingest.source import Source
from oddframe.service.ingest.timing import LiveTiming, PacedTiming


@dataclass(frozen=True, slots=True)
class Survey:
    """Sizes are width and height. `fps` is measured, and None for a single frame."""

    codec: str
    size: tuple[int, int]
    scored_size: tuple[int, int]
    fps: float | None
    first_frame_s: float
    damaged_frames: int


def survey(source: Source, patience: Patience, watch_s: float = 2.0) -> Survey:
    """Logs in once. Raises `CameraError`."""
    if source.kind == "rtsp":
        # FFmpeg's RTSP client does not tell a host that is not there from one that is silent.
        resolve(source)
        try:
            socket.create_connection(source.address, patience.open_s).close()
        except OSError as error:
            raise explain_connect(error, source) from None
    started_s = time.monotonic()
    with connect(source, patience) as connection:
        picture, seen_s, times_s = _watch(connection, patience, watch_s)
        rows, width = Layout(picture.frame, picture.pixel_aspect).shape
        length_s = times_s[-1] - times_s[0] if times_s else 0.0
        return Survey(
            codec=connection.codec,
            size=(picture.frame.width, picture.frame.height),
            scored_size=(width, rows * 2 // 3),
            fps=(len(times_s) - 1) / length_s if length_s > 0 else None,
            first_frame_s=seen_s - started_s,
            damaged_frames=connection.damaged_frames,
        )


def _watch(
    connection: Connection, patience: Patience, watch_s: float
) -> tuple[Picture, float, list[float]]:
    """The first usable picture, when it came, and the times that the service would give."""
    timing = PacedTiming() if connection.paced else LiveTiming(stamped=connection.stamped)
    deadline_s = time.monotonic() + patience.keyframe_s
    first = None
    times_s: list[float] = []
    for pictures in connection:
        now_s = time.monotonic()
        for picture in pictures:
            first = first or (None if picture.damaged else (picture, now_s))
            if first and (placed := timing.place(picture, now_s)):
                times_s.append(placed.time_s)
        if now_s > deadline_s or (times_s and times_s[-1] - times_s[0] >= watch_s):
            break
    else:
        if first and not connection.recorded:
            raise CameraError(
                "the camera closed the stream almost at once; use the URL of the stream, not of "
                "a snapshot, and check that the camera has not reached its limit of viewers"
            )
    if first is None:
        raise CameraError(NO_PICTURE)
    return *first, times_s
