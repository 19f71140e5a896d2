"""Video in which every frame shows its own number, played into a buffer and read back."""

import io
from types import SimpleNamespace

import av
import numpy as np

from oddframe.service.config.source import parse_source
from oddframe.service.ingest.connection import Timeouts, connect
from oddframe.service.ingest.packet_buffer import PacketRecorder

BITS = 10
BOTTOM_LEFT = ((0.0, 0.5), (0.5, 0.5), (0.5, 1.0), (0.0, 1.0))
BOTTOM_RIGHT = ((0.5, 0.5), (1.0, 0.5), (1.0, 1.0), (0.5, 1.0))
B_FRAMES = {"x264-params": "scenecut=0:bframes=3:b-adapt=0:b-pyramid=normal"}


def numbered(numbers, width=160, height=96):
    """The top half is the number in binary stripes, and the bottom half is bright."""
    for number in numbers:
        picture = np.full((height, width, 3), 220, np.uint8)
        bits = number >> (np.arange(width) * BITS // width) & 1
        picture[: height // 2] = (30 + 190 * bits)[:, None]
        yield picture


def number_of(gray):
    height, width = gray.shape
    stripes = gray[height // 4, ((np.arange(BITS) + 0.5) * width / BITS).astype(int)]
    return int(((stripes > 128) << np.arange(BITS)).sum())


def hidden(gray):
    """Which of the two bottom quarters are black, apart from their very edge."""
    height, width = gray.shape
    left, right = (
        gray[height // 2 + 2 :, : width // 2 - 2],
        gray[height // 2 + 2 :, width // 2 + 2 :],
    )
    return {mask for mask, part in ((BOTTOM_LEFT, left), (BOTTOM_RIGHT, right)) if part.max() < 40}


def play_into(buffer, source, from_s, frames=10**6):
    """One connection, as fast as it decodes, dated as if it had begun at `from_s`."""
    for _ in zip(range(frames), playing(buffer, source, from_s), strict=False):
        pass


def playing(buffer, source, from_s, stamp=lambda time_s: time_s):
    """Yields the time after each packet. `stamp` gives the clock's reading at a time."""
    now_s = from_s
    with connect(parse_source(str(source)), Timeouts()) as connection:
        recorder = PacketRecorder(buffer, connection.coding)
        for pictures in connection:
            if connection.packet:
                recorder.add(connection.packet, stamp(now_s))
            for picture in pictures:
                now_s = from_s + picture.time_s
                recorder.show(picture, stamp(now_s))
            yield now_s


def read_mp4(mp4):
    """Checks what every browser needs. `encoded` is whether the camera's packets were replaced."""
    assert 0 < mp4.index(b"moov") < mp4.index(b"mdat")
    with av.open(io.BytesIO(mp4)) as container:
        [stream] = container.streams
        stream.codec_context.options = {"err_detect": "explode"}
        frames = list(container.decode(stream))
        assert stream.codec_tag == "avc1"
        length_s = container.duration / av.time_base
    assert {(f.width, f.height, f.is_corrupt) for f in frames} == {(stream.width, stream.height, 0)}
    assert {frame.format.name for frame in frames} <= {"yuv420p", "yuvj420p"}
    grays = [frame.to_ndarray(format="gray") for frame in frames]
    return SimpleNamespace(
        times_s=[frame.time for frame in frames],
        grays=grays,
        numbers=[number_of(gray) for gray in grays],
        length_s=length_s,
        encoded=b"vbv_maxrate=4000" in mp4,
    )
