"""Gives each packet in the ring the time that clips give its picture, less the clock's steps."""

from oddframe.models.video.decoder import Picture
from oddframe.models.video.layout import Layout
from oddframe.service.evidence.steps import stepped_s
from oddframe.service.ingest.packets import Coding, Look, Packet
from oddframe.service.ingest.ring import Ring

MAX_ENCODED_SIDE = 1280
# H.264 and H.265 hold back at most 16 frames, each of which may come as two fields.
MAX_REORDERED = 34
# 8-bit 4:2:0. Hardware decoders hand it over as NV12.
_PLAIN_FORMATS = ("yuv420p", "yuvj420p", "nv12")


class Taping:
    """One connection's way into the ring.

    The stream's own timestamps are never used: they may be missing, guessed, or leap by hours.
    Instead a picture's `frame.opaque` numbers the packet that it came from, counting from 0.
    """

    def __init__(self, ring: Ring, coding: Coding) -> None:
        self._ring = ring
        self._coding = coding
        self._awaited: dict[int, Packet] = {}
        self._added = self._shown = 0
        self._look: Look | None = None

    def add(self, packet: Packet, now_s: float) -> None:
        self._awaited[self._added] = packet
        self._awaited.pop(self._added - MAX_REORDERED, None)
        self._added += 1
        self._ring.add(self._coding, packet, now_s - stepped_s(now_s))

    def show(self, picture: Picture, time_s: float) -> None:
        packet = self._awaited.pop(picture.frame.opaque, None)  # type: ignore[call-overload]
        if packet is None or picture.damaged:
            return
        time_s -= stepped_s(time_s)
        packet.rank, packet.time_s = self._shown, time_s
        # Last, because another thread takes it to mean that the rest is set.
        packet.look = self._look_of(picture)
        self._shown += 1
        self._ring.latest_s = time_s

    def _look_of(self, picture: Picture) -> Look:
        frame, look = picture.frame, self._look
        seen = ((frame.width, frame.height), frame.format.name, picture.pixel_aspect)
        if look is None or seen != (look.size, look.pixel_format, look.pixel_aspect):
            layout = Layout(frame, picture.pixel_aspect, MAX_ENCODED_SIDE)
            playable = self._coding.codec == "h264" and seen[1] in _PLAIN_FORMATS
            look = self._look = Look(*seen, layout, playable and not layout.turns)
            self._ring.fit(frame.width, frame.height)
        return look
