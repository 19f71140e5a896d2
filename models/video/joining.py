"""Joins the parts of a video into one MP4, packet by packet and without encoding."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import IO

import av
from av.bitstream import BitStreamFilterContext
from av.container import OutputContainer

TICK = Fraction(1, 90_000)
# One frame's time differs between two parts by their rounding.
_SAME_TICKS = 20

# Annex B data, and whether it is a keyframe.
Sample = tuple[bytes, bool]


def open_mp4(file: IO[bytes], frames: int) -> OutputContainer:
    # `faststart` reopens its file by name. Leaving room for the index puts it first just as well.
    return av.open(file, "w", "mp4", {"moov_size": str(4096 + 48 * frames)})


def squeezed(shown: list[int]) -> list[int]:
    """Puts the frames from the keyframe to the start one tick apart, just before time 0.

    Firefox counts time from the first frame, even if an edit list hides that.
    """
    hidden = sorted(pts for pts in shown if pts < 0)
    moved = {pts: place - len(hidden) for place, pts in enumerate(hidden)}
    return [moved.get(pts, pts) for pts in shown]


def copy_samples(
    container: OutputContainer,
    size: tuple[int, int],
    samples: Iterable[Sample],
    shown: list[int],
    end: int,
) -> None:
    """`shown` are the samples' times of display, in ticks. An edit list hides negative ones."""
    stream = container.add_mux_stream("h264", width=size[0], height=size[1])
    stream.time_base = TICK
    # Frames are decoded at the times of display in order, brought forward as B-frames need.
    rising = sorted(shown)
    lead = max(due - pts for due, pts in zip(rising, shown, strict=True))
    for (data, key), pts, due in zip(samples, shown, rising, strict=True):
        packet = av.Packet(data)
        packet.stream, packet.time_base, packet.is_keyframe = stream, TICK, key
        packet.pts, packet.dts, packet.duration = pts, due - lead, max(1, end - rising[-1])
        container.mux(packet)


def join(
    parts: Sequence[tuple[Path, float]], length_s: float, size: tuple[int, int], file: IO[bytes]
) -> None:
    """Each part comes with its start within the whole, and has the given `size`.

    A copied part reaches back to a keyframe, and from there on replaces what the earlier ones hold.
    """
    offsets = [(path, round(start_s / TICK)) for path, start_s in parts]
    times = [[pts for _, pts in _samples(*each)] for each in offsets]
    until = math.inf
    for own in reversed(times):
        del own[next((place for place, pts in enumerate(own) if pts >= until), len(own)) :]
        until = own[0] - _SAME_TICKS if own else until
    samples = (
        sample
        for each, own in zip(offsets, times, strict=True)
        for _, (sample, _) in zip(own, _samples(*each), strict=False)
    )
    shown = [pts for own in times for pts in own]
    with open_mp4(file, len(shown)) as container:
        copy_samples(container, size, samples, squeezed(shown), round(length_s / TICK))


def picture_size(path: Path) -> tuple[int, int] | None:
    """None if the file is gone or cannot be read."""
    with suppress(av.FFmpegError, IndexError), av.open(path, format="mp4") as container:
        stream = container.streams.video[0]
        return (stream.width, stream.height) if stream.frames else None
    return None


def _samples(path: Path, offset: int) -> Iterator[tuple[Sample, int]]:
    """Every keyframe carries its own settings, so that copied and encoded parts can alternate."""
    with av.open(path, format="mp4") as container:
        stream = container.streams.video[0]
        annex_b = BitStreamFilterContext("h264_mp4toannexb", stream)
        for packet in container.demux(stream):
            if packet.pts is not None:
                key, pts = packet.is_keyframe, round(packet.pts * packet.time_base / TICK)
                yield (b"".join(map(bytes, annex_b.filter(packet))), key), offset + pts
