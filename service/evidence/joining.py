"""Joins the parts of a video into one MP4, packet by packet and without encoding."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import IO

import av
from av.bitstream import BitStreamFilterContext
from av.container import OutputContainer

from oddframe.service.evidence.orders import Size

TICK = Fraction(1, 90_000)
# One frame's time differs between two parts by their rounding.
_SAME_TICKS = 20

# Annex B data, whether it is a keyframe, and its time of display in ticks.
Sample = tuple[bytes, bool, int]


def open_mp4(file: IO[bytes], frames: int) -> OutputContainer:
    # `faststart` reopens its file by name. Leaving room for the index puts it first just as well.
    return av.open(file, "w", "mp4", {"moov_size": str(4096 + 48 * frames)})


def copy_samples(
    container: OutputContainer, size: Size, samples: Iterator[Sample], shown: list[int], end: int
) -> None:
    """`shown` are the samples' times. An edit list hides those that are negative."""
    stream = container.add_mux_stream("h264", width=size[0], height=size[1])
    stream.time_base = TICK
    # Frames are decoded at the times of display in order, brought forward as B-frames need.
    rising = sorted(shown)
    lead = max(due - pts for due, pts in zip(rising, shown, strict=True))
    for (data, key, pts), due in zip(samples, rising, strict=True):
        packet = av.Packet(data)
        packet.stream, packet.time_base, packet.is_keyframe = stream, TICK, key
        packet.pts, packet.dts, packet.duration = pts, due - lead, max(1, end - rising[-1])
        container.mux(packet)


def join(parts: Sequence[tuple[Path, float]], length_s: float, size: Size, file: IO[bytes]) -> None:
    """Each part comes with its start within the whole, and has the given `size`.

    A copied part reaches back to a keyframe, and from there on replaces what the earlier ones hold.
    """
    offsets = [(path, round(start_s / TICK)) for path, start_s in parts]
    times = [[pts for _, _, pts in _samples(*each)] for each in offsets]
    until = math.inf
    for own in reversed(times):
        del own[next((place for place, pts in enumerate(own) if pts >= until), len(own)) :]
        until = own[0] - _SAME_TICKS if own else until
    samples = (
        sample
        for each, own in zip(offsets, times, strict=True)
        for _, sample in zip(own, _samples(*each), strict=False)
    )
    shown = [pts for own in times for pts in own]
    with open_mp4(file, len(shown)) as container:
        copy_samples(container, size, samples, shown, round(length_s / TICK))


def picture_size(path: Path) -> Size | None:
    """None if the file is gone or cannot be read."""
    with suppress(av.FFmpegError, IndexError), av.open(path, format="mp4") as container:
        stream = container.streams.video[0]
        return (stream.width, stream.height) if stream.frames else None
    return None


def _samples(path: Path, offset: int) -> Iterator[Sample]:
    """Every keyframe carries its own settings, so that copied and encoded parts can alternate."""
    with av.open(path, format="mp4") as container:
        stream = container.streams.video[0]
        annex_b = BitStreamFilterContext("h264_mp4toannexb", stream)
        for packet in container.demux(stream):
            if packet.pts is not None:
                key, pts = packet.is_keyframe, round(packet.pts * packet.time_base / TICK)
                yield b"".join(map(bytes, annex_b.filter(packet))), key, offset + pts
