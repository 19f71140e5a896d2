"""The last two minutes of one camera, still compressed. It is unmasked, so it stays in memory.

Packets are kept in a form that outlives the connection that brought them.
"""

import math
import re
import struct
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import av
from av.bitstream import BitStreamFilterContext
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from oddframe.models.core.types import Polygon
from oddframe.models.video.decoder import LIMITS, Picture
from oddframe.models.video.jpeg import encode_jpeg
from oddframe.models.video.layout import Layout
from oddframe.models.video.sleep import MAX_HELD_PACKETS
from oddframe.service.runtime.steps import stepped_s

# The demo camera's frame is its moment, from which it is drawn again.
GENERATED = "generated"
MOMENT = struct.Struct("<d")

# H.264 units by type: a start code, then a byte whose low five bits are 7 or 8, or 5.
_PARAMETER_SET = re.compile(rb"\0\0\x01[\x27\x47\x67\x28\x48\x68].+?(?=\0\0[\0\x01]|\Z)", re.DOTALL)
_SEQUENCE_SET = re.compile(rb"\0\0\x01[\x27\x47\x67]")
_IDR_SLICE = re.compile(rb"\0\0\x01[\x25\x45\x65]")

KEEP_S = 120.0
# The allowance grows with the picture, up to about 1080p.
BYTES_AT_360P = 6 << 20
MAX_BYTES = 40 << 20
# Only cameras with an alert take this much, and only while its video is owed.
HELD_FACTOR = 3
# What Python spends on a packet besides its data.
PACKET_BYTES = 280
MAX_ENCODED_SIDE = 1280
# H.264 and H.265 hold back at most 16 frames, each of which may come as two fields.
MAX_REORDERED = 34

# A keyframe this old is given up even though later frames need it.
_MAX_AGE_S = 2.5 * KEEP_S
# An alert is raised some seconds after it began, and its video starts earlier still.
_MIN_INDEPENDENT_S = 25.0
_GROUP_BYTES = 200
# 8-bit 4:2:0. Hardware decoders hand it over as NV12.
_PLAIN_FORMATS = ("yuv420p", "yuvj420p", "nv12")


@dataclass(frozen=True, slots=True, eq=False)
class CodecParameters:
    """What a decoder must be told about one connection's packets."""

    codec: str
    extradata: bytes = b""
    size: tuple[int, int] = (0, 0)
    independent: bool = True

    def decoder(self) -> VideoCodecContext:
        context = cast(VideoCodecContext, av.CodecContext.create(self.codec, "r"))
        context.extradata = self.extradata or None
        context.width, context.height = self.size
        context.options = dict(LIMITS)
        return context


@dataclass(frozen=True, slots=True, eq=False)
class FrameFormat:
    """What a run of frames decodes to. A browser can show those that are `playable` as they are."""

    size: tuple[int, int]
    pixel_format: str
    pixel_aspect: float
    layout: Layout
    playable: bool


@dataclass(slots=True)
class Packet:
    """One compressed frame. It has no `format` until it has come out of the decoder, intact.

    `rank` is then its place in the order of display, and `time_s` when it was seen, in even time.
    For live video, `stamp_s` is the stream's own time of display, `reordered` how many frames its
    decoder holds back, and `due_at` when it may be shown, by `time.monotonic`.
    """

    data: bytes
    key: bool
    format: FrameFormat | None = None
    rank: int = -1
    time_s: float = 0.0
    stamp_s: float | None = None
    reordered: int = 0
    due_at: float = 0.0


class PacketCopier:
    """Copies one stream's packets. H.264 comes out in Annex B, each keyframe with its settings."""

    def __init__(self, stream: VideoStream) -> None:
        self._context = context = stream.codec_context
        self._time_base = float(stream.time_base or 0)
        self._raw = context.name == "rawvideo"
        self._filter = None
        self._settings = b""
        extradata = context.extradata or b""
        if context.name == "h264":
            if extradata.startswith(b"\1"):
                self._filter = BitStreamFilterContext("h264_mp4toannexb", stream)
            else:
                self._settings = extradata
            extradata = b""
        size = (context.width, context.height)
        self.coding = (
            CodecParameters("mjpeg")
            if self._raw
            else CodecParameters(context.name, extradata, size, context.codec.intra_only)
        )

    def copy(self, packet: "av.Packet[VideoStream]", frames: list[av.VideoFrame]) -> Packet:
        """Call it after decoding, with the `frames` that came out."""
        key = packet.is_keyframe or self.coding.independent
        if self._raw:
            # A second of a webcam's raw frames would fill the buffer.
            pictures = [frame.to_ndarray(format="bgr24") for frame in frames]
            return Packet(b"".join(encode_jpeg(each, 95) for each in pictures), key)
        try:
            data = b"".join(map(bytes, self._filtered(packet)))
        except av.FFmpegError:
            return Packet(b"", False)
        if key and self.coding.codec == "h264":
            if _SEQUENCE_SET.search(data):
                self._settings = b"".join(_PARAMETER_SET.findall(data))
            else:
                data = self._settings + data
        stamp_s = None if packet.pts is None else packet.pts * self._time_base
        return Packet(data, key, stamp_s=stamp_s, reordered=self._context.reorder_depth)

    def _filtered(self, packet: "av.Packet[VideoStream]") -> "Sequence[av.Packet[Any]]":
        if self._filter is None:
            return [packet]
        # The filter empties what it is given, and a sleeping decoder may need the packet yet.
        spare = av.Packet(bytes(packet))
        for side_data in packet.iter_sidedata():
            spare.set_sidedata(side_data)
        return self._filter.filter(spare)


def starts_afresh(packet: Packet) -> bool:
    """Whether an H.264 keyframe is one that no later frame looks past."""
    return bool(_IDR_SLICE.search(packet.data) and _SEQUENCE_SET.search(packet.data))


@dataclass(slots=True)
class PacketGroup:
    """A keyframe and what depends on it, in decoding order, with every mask in force meanwhile."""

    coding: CodecParameters
    arrived_s: float
    masks: tuple[Polygon, ...]
    packets: list[Packet] = field(default_factory=list)
    size_bytes: int = 0


class PacketBuffer:
    """One camera's recent packets. Its thread adds, and any thread may read.

    Only adding forgets anything, so a camera that has gone silent keeps the last that it saw.
    Video from `held_from_s` on is owed to an alert, and gets more room. All times are even: a step
    of the clock is not in them. `shown` is what was last decoded. Somebody looks at the camera
    until `watched_until`, by `time.monotonic`.
    """

    def __init__(self, bytes_at_360p: int = BYTES_AT_360P) -> None:
        self.masks: tuple[Polygon, ...] = ()
        self.held_from_s = math.inf
        self.latest_s = self.watched_until = -math.inf
        self.shown: tuple[CodecParameters, FrameFormat] | None = None
        self.size_bytes = 0
        self.overflowed = False
        self._bytes_at_360p = self._max_bytes = bytes_at_360p
        self._groups: deque[PacketGroup] = deque()
        self._growing: PacketGroup | None = None
        self._lock = threading.Lock()

    def fit(self, width: int, height: int) -> None:
        share = max(1.0, width * height / (640 * 360))
        self._max_bytes = min(MAX_BYTES, round(self._bytes_at_360p * share))

    def add(self, coding: CodecParameters, packet: Packet, now_s: float) -> None:
        size_bytes = len(packet.data) + PACKET_BYTES + packet.key * _GROUP_BYTES
        with self._lock:
            group = self._growing if self._growing and self._growing.coding is coding else None
            if group and coding.independent:
                # MJPEG is so large that it has to give up frames to reach back far enough.
                worth_s = _MIN_INDEPENDENT_S * size_bytes / self._max_bytes
                if now_s - group.arrived_s < worth_s:
                    return
            if packet.key:
                group = self._growing = PacketGroup(coding, now_s, self.masks)
                self._groups.append(group)
                self.overflowed = self.overflowed and len(self._groups) < 2
            if group is None:
                return
            if group.masks is not self.masks and group.masks != self.masks:
                group.masks = tuple(dict.fromkeys(group.masks + self.masks))
            group.packets.append(packet)
            group.size_bytes += size_bytes
            self.size_bytes += size_bytes
            self._forget(now_s)

    def groups(self) -> list[PacketGroup]:
        """As they stand now, oldest first. The packets are shared, not copied."""
        with self._lock:
            return [replace(group, packets=group.packets.copy()) for group in self._groups]

    def after(
        self, place: tuple[PacketGroup, int] | None, now: float
    ) -> list[tuple[PacketGroup, int, int]]:
        """Groups, each with the range of its packets that follow `place` and are due.

        Without a place, they are those from the latest keyframe on.
        """
        runs = []
        with self._lock:
            for group in reversed(self._groups):
                end = len(group.packets)
                while end and group.packets[end - 1].due_at > now:
                    end -= 1
                reached = place is not None and group is place[0]
                if end:
                    runs.append((group, place[1] if place and reached else 0, end))
                if reached or (runs and place is None):
                    return runs[::-1]
        return runs[:1]

    def _forget(self, now_s: float) -> None:
        while self._groups:
            until_s = self._groups[1].arrived_s if len(self._groups) > 1 else now_s
            held = until_s > self.held_from_s
            fits = self.size_bytes <= self._max_bytes * (HELD_FACTOR if held else 1)
            recent = held or until_s > now_s - KEEP_S
            if fits and recent and self._groups[0].arrived_s > now_s - _MAX_AGE_S:
                return
            self.size_bytes -= self._groups.popleft().size_bytes
        self._growing, self.overflowed = None, True


class PacketRecorder:
    """Adds one connection's packets to the buffer, with the times that clips give their pictures.

    The stream's own timestamps are never used: they may be missing, guessed, or leap by hours.
    Instead a picture's `opaque` numbers the packet that it came from, counting from 0.
    `stepped` says how far the clock that gives the times had been stepped at each.
    """

    def __init__(
        self,
        buffer: PacketBuffer,
        coding: CodecParameters,
        stepped: Callable[[float], float] | None = None,
    ) -> None:
        self._stepped = stepped or stepped_s
        self._buffer = buffer
        self._coding = coding
        self._awaited: dict[int, Packet] = {}
        self._added = self._shown = 0
        self._format: FrameFormat | None = None

    def add(self, packet: Packet, now_s: float) -> None:
        self._awaited[self._added] = packet
        self._awaited.pop(self._added - MAX_REORDERED - MAX_HELD_PACKETS, None)
        self._added += 1
        self._buffer.add(self._coding, packet, now_s - self._stepped(now_s))

    def show(self, picture: Picture, time_s: float) -> None:
        packet = self._awaited.pop(picture.opaque, None)  # type: ignore[call-overload]
        if packet is None or picture.damaged:
            return
        time_s -= self._stepped(time_s)
        packet.rank, packet.time_s = self._shown, time_s
        # Last, because another thread takes it to mean that the rest is set.
        packet.format = self._format_of(picture)
        self._shown += 1
        self._buffer.latest_s = time_s

    def _format_of(self, picture: Picture) -> FrameFormat:
        frame, known = picture.frame, self._format
        seen = ((frame.width, frame.height), frame.format.name, picture.pixel_aspect)
        if known is None or seen != (known.size, known.pixel_format, known.pixel_aspect):
            layout = Layout(frame, picture.pixel_aspect, MAX_ENCODED_SIDE)
            playable = self._coding.codec == "h264" and seen[1] in _PLAIN_FORMATS
            known = self._format = FrameFormat(*seen, layout, playable and not layout.turns)
            self._buffer.fit(frame.width, frame.height)
            self._buffer.shown = self._coding, known
        return known
