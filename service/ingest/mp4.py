"""One stretch of a packet buffer as an MP4 that a browser can play and seek.

`choose_excerpt` picks the packets, and `write_mp4` copies or encodes them.
Nothing touches the disk.
"""

import io
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace
from numpy.typing import NDArray

from oddframe.models.core.types import Polygon
from oddframe.models.video.clip import Clip, Span
from oddframe.models.video.joining import TICK, copy_samples, open_mp4, squeezed
from oddframe.models.video.layout import Layout
from oddframe.models.video.zones import black_out
from oddframe.service.bus.requests import VideoSize
from oddframe.service.ingest.demo import demo_picture
from oddframe.service.ingest.packet_buffer import (
    GENERATED,
    MAX_REORDERED,
    MOMENT,
    CodecParameters,
    Packet,
    PacketGroup,
    starts_afresh,
)

_MIN_STEP_S = 0.001
_MAX_B_FRAMES = 8
_MAX_LAST_FRAME_S = 1.0

MAX_COPIED_BYTES = 48 << 20

# Every other frame of a camera at 25 or 30 fps, and every frame of one at 15 despite jitter.
_MIN_ENCODED_STEP_S = 0.05
# With more, one video would outnumber the cameras and the scoring on a small machine.
_THREADS = 1
_ENCODING = {"preset": "superfast", "crf": "24", "maxrate": "4M", "bufsize": "8M", "bf": "0"}
_KEYFRAME_EVERY = 25


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The packets of one stretch of time.

    `groups` begin at the keyframe before `start_s`. Times rise strictly in display order.
    """

    groups: Sequence[PacketGroup]
    start_s: float
    end_s: float

    @property
    def packets(self) -> Iterator[Packet]:
        return (packet for group in self.groups for packet in group.packets)

    @property
    def masks(self) -> tuple[Polygon, ...]:
        """Removing a mask does not uncover what was seen while it was there."""
        return tuple(dict.fromkeys(mask for group in self.groups for mask in group.masks))

    @property
    def playable(self) -> bool:
        """A browser stops at the first damaged frame, and may at a change of size."""
        formats = {packet.format for packet in self.packets}
        kinds = {(each.size, each.pixel_format, each.pixel_aspect) for each in formats if each}
        reconnected = [new for old, new in pairwise(self.groups) if new.coding is not old.coding]
        return (
            all(each and each.playable for each in formats)
            and len(kinds) == 1
            and all(starts_afresh(group.packets[0]) for group in (self.groups[0], *reconnected))
        )


def last_seen_s(groups: Sequence[PacketGroup], before_s: float) -> float | None:
    times_s = (packet.time_s for group in groups for packet in group.packets if packet.format)
    return max((time_s for time_s in times_s if time_s <= before_s), default=None)


def choose_excerpt(groups: Sequence[PacketGroup], start_s: float, end_s: float) -> Excerpt | None:
    """None if no intact frame was seen between the two times."""

    def wanted(packet: Packet) -> bool:
        return packet.format is not None and start_s <= packet.time_s <= end_s

    chosen = _without_undecoded_tails(groups)
    places = [place for place, group in enumerate(chosen) if any(map(wanted, group.packets))]
    if not places:
        return None
    chosen = [group for group in chosen[places[0] : places[-1] + 1] if group.packets]
    for group in chosen:
        group.packets = [replace(packet) for packet in group.packets]
    # Any beginning of the decoding order can be decoded.
    while not wanted(chosen[-1].packets[-1]):
        chosen[-1].packets.pop()

    shown = _in_display_order(chosen)
    skipped = next(place for place, packet in enumerate(shown) if wanted(packet))
    # A connection's backlog is dated by its arrival, which is later than the frames after it.
    for later, earlier in pairwise(reversed(shown)):
        earlier.time_s = min(earlier.time_s, later.time_s - _MIN_STEP_S)
    first_s, last_s = shown[skipped].time_s, shown[-1].time_s
    step_s = (last_s - first_s) / max(1, len(shown) - skipped - 1) or _MAX_LAST_FRAME_S
    return Excerpt(chosen, first_s, last_s + min(step_s, _MAX_LAST_FRAME_S))


def _without_undecoded_tails(groups: Sequence[PacketGroup]) -> list[PacketGroup]:
    """The pictures that a connection's decoder was still holding back have no time."""
    trimmed: list[PacketGroup] = []
    following: Counter[CodecParameters] = Counter()
    for group in reversed(groups):
        packets = group.packets
        following[group.coding] += len(packets)
        tail = range(max(0, following[group.coding] - MAX_REORDERED), len(packets))
        end = next((place for place in tail if packets[place].format is None), len(packets))
        # If many follow it, that packet was lost instead, and the good frames after it are wanted.
        lost = sum(packet.format is not None for packet in packets[end:]) > _MAX_B_FRAMES
        trimmed.append(replace(group, packets=packets if lost else packets[:end]))
    return trimmed[::-1]


def _in_display_order(groups: Sequence[PacketGroup]) -> list[Packet]:
    connections: dict[CodecParameters, list[Packet]] = {}
    for group in groups:
        connections.setdefault(group.coding, []).extend(p for p in group.packets if p.format)
    return [p for packets in connections.values() for p in sorted(packets, key=lambda p: p.rank)]


class NothingDecodesError(Exception):
    """No frame of the excerpt can be decoded."""


def write_mp4(
    excerpt: Excerpt, masks: Sequence[Polygon], size: VideoSize | None
) -> tuple[bytes, VideoSize]:
    """Its time 0 is `excerpt.start_s`. Across a gap the last frame stays, so times remain true."""
    packets = list(excerpt.packets)
    own = next(packet.format.size for packet in packets if packet.format)
    fits = size in (None, own) and sum(len(packet.data) for packet in packets) <= MAX_COPIED_BYTES
    file = io.BytesIO()
    with open_mp4(file, len(packets)) as container:
        if masks or not fits or not excerpt.playable:
            own = _encode(excerpt, masks, size, container)
        else:
            shown = [_ticks(excerpt, packet.time_s) for packet in packets]
            # Joining needs the true times of a later part's first frames.
            shown = shown if size else squeezed(shown)
            samples = ((packet.data, packet.key) for packet in packets)
            copy_samples(container, own, samples, shown, _ticks(excerpt, excerpt.end_s))
    return file.getvalue(), own


def _encode(
    excerpt: Excerpt, masks: Sequence[Polygon], size: VideoSize | None, container: OutputContainer
) -> VideoSize:
    """Pictures are stretched to `size`, or else to the largest."""
    layouts = {packet.format.layout for packet in excerpt.packets if packet.format}
    stencils = {layout: stencil(layout, masks) for layout in layouts} if masks else {}
    rows, width = max((layout.shape for layout in layouts), key=math.prod)
    width, height = size or (width, rows * 2 // 3)
    stream = container.add_stream("libx264", 15, _ENCODING, width=width, height=height)
    context = stream.codec_context
    context.time_base, context.gop_size, context.thread_count = TICK, _KEYFRAME_EVERY, _THREADS
    context.color_range = ColorRange.MPEG

    last_s = -math.inf
    held: list[av.Packet[av.VideoStream]] = []
    for frame, layout, time_s in _decode(excerpt):
        if time_s < max(excerpt.start_s, last_s + _MIN_ENCODED_STEP_S):
            continue
        if last_s == -math.inf:
            time_s = excerpt.start_s
            if frame.colorspace == Colorspace.ITU709:
                context.colorspace = frame.colorspace
        picture = np.empty(layout.shape, np.uint8)
        layout.draw(frame, picture)
        if masks:
            np.copyto(picture, stencils[layout][0], where=stencils[layout][1])
        drawn = av.VideoFrame.from_numpy_buffer(picture, "yuv420p")
        drawn.pts, drawn.time_base, last_s = _ticks(excerpt, time_s), TICK, time_s
        held += stream.encode(drawn)
    if last_s == -math.inf:
        raise NothingDecodesError
    held += stream.encode(None)
    held[-1].duration = _ticks(excerpt, excerpt.end_s) - _ticks(excerpt, last_s)
    container.mux(held)
    return width, height


def _decode(excerpt: Excerpt) -> Iterator[tuple[av.VideoFrame, Layout, float]]:
    """The frames that were intact when the camera's thread decoded them, and their times."""
    for coding, groups in groupby(excerpt.groups, lambda group: group.coding):
        packets = [packet for group in groups for packet in group.packets]
        for frame, packet in _frames(coding, packets):
            if packet.format and packet.format.size == (frame.width, frame.height):
                yield frame, packet.format.layout, packet.time_s


def _frames(
    coding: CodecParameters, packets: Sequence[Packet]
) -> Iterator[tuple[av.VideoFrame, Packet]]:
    if coding.codec == GENERATED:
        yield from ((demo_picture(*MOMENT.unpack(p.data)).frame, p) for p in packets)
        return
    decoder = coding.decoder()
    decoder.thread_count = _THREADS
    for place in [*(place for place, packet in enumerate(packets) if packet.data), None]:
        sent = None
        if place is not None:
            sent = av.Packet(packets[place].data)
            sent.pts, sent.is_keyframe = place, packets[place].key
        try:
            frames = decoder.decode(sent)
        except av.FFmpegError:
            continue
        yield from ((frame, packets[frame.pts]) for frame in frames if frame.pts is not None)


def stencil(
    layout: Layout, masks: Sequence[Polygon]
) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """What clips get in place of the masked bytes of an I420 picture, and which those are."""
    white = Clip(Span(0, 1), np.full((1, *layout.shape), 255, np.uint8), np.zeros(1), 0)
    [painted] = black_out(white, masks).frames
    return painted, painted != 255


def _ticks(excerpt: Excerpt, time_s: float) -> int:
    return round((time_s - excerpt.start_s) * TICK.denominator)
