"""A camera's compressed frames, in a form that outlives the connection that brought them."""

import re
import struct
from dataclasses import dataclass
from typing import cast

import av
from av.bitstream import BitStreamFilterContext
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from oddframe.models.video.decoder import LIMITS
from oddframe.models.video.jpeg import encode_jpeg
from oddframe.models.video.layout import Layout

# The demo camera's frame is its moment, from which it is drawn again.
GENERATED = "generated"
MOMENT = struct.Struct("<d")

# H.264 units by type: a start code, then a byte whose low five bits are 7 or 8, or 5.
_PARAMETER_SET = re.compile(rb"\0\0\x01[\x27\x47\x67\x28\x48\x68].+?(?=\0\0[\0\x01]|\Z)", re.DOTALL)
_SEQUENCE_SET = re.compile(rb"\0\0\x01[\x27\x47\x67]")
_IDR_SLICE = re.compile(rb"\0\0\x01[\x25\x45\x65]")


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
    """One compressed frame. It has no `look` until it has come out of the decoder, intact.

    `rank` is then its place in the order of display, and `time_s` when it was seen, in even time.
    """

    data: bytes
    key: bool
    look: FrameFormat | None = None
    rank: int = -1
    time_s: float = 0.0


class PacketCopier:
    """Copies one stream's packets. H.264 comes out in Annex B, each keyframe with its settings."""

    def __init__(self, stream: VideoStream) -> None:
        context = stream.codec_context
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
        """Call it after decoding, with the `frames` that came out: it may empty `packet`."""
        key = packet.is_keyframe or self.coding.independent
        if self._raw:
            # A second of a webcam's raw frames would fill the ring.
            pictures = [frame.to_ndarray(format="bgr24") for frame in frames]
            return Packet(b"".join(encode_jpeg(each, 95) for each in pictures), key)
        try:
            data = b"".join(map(bytes, self._filter.filter(packet) if self._filter else [packet]))
        except av.FFmpegError:
            return Packet(b"", False)
        if key and self.coding.codec == "h264":
            if _SEQUENCE_SET.search(data):
                self._settings = b"".join(_PARAMETER_SET.findall(data))
            else:
                data = self._settings + data
        return Packet(data, key)


def starts_afresh(packet: Packet) -> bool:
    """Whether an H.264 keyframe is one that no later frame looks past."""
    return bool(_IDR_SLICE.search(packet.data) and _SEQUENCE_SET.search(packet.data))
