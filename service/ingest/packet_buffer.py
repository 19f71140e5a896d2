"""The last two minutes of one camera, still compressed. It is unmasked, so it stays in memory."""

import math
import threading
from collections import deque
from dataclasses import dataclass, field, replace

from oddframe.models.core.types import Polygon
from oddframe.models.video.decoder import Picture
from oddframe.models.video.layout import Layout
from oddframe.service.ingest.packets import CodecParameters, FrameFormat, Packet
from oddframe.service.runtime.steps import stepped_s

KEEP_S = 120.0
# The allowance grows with the picture, up to about 1080p.
BYTES_AT_360P = 6 << 20
MAX_BYTES = 40 << 20
# Only cameras with an alert take this much, and only while its video is owed.
HELD_FACTOR = 3
# What Python spends on a packet besides its data.
PACKET_BYTES = 200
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
    of the clock is not in them.
    """

    def __init__(self, bytes_at_360p: int = BYTES_AT_360P) -> None:
        self.masks: tuple[Polygon, ...] = ()
        self.held_from_s = math.inf
        self.latest_s = -math.inf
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
    """Adds one connection's packets to the ring, with the times that clips give their pictures.

    The stream's own timestamps are never used: they may be missing, guessed, or leap by hours.
    Instead a picture's `frame.opaque` numbers the packet that it came from, counting from 0.
    """

    def __init__(self, ring: PacketBuffer, coding: CodecParameters) -> None:
        self._ring = ring
        self._coding = coding
        self._awaited: dict[int, Packet] = {}
        self._added = self._shown = 0
        self._look: FrameFormat | None = None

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

    def _look_of(self, picture: Picture) -> FrameFormat:
        frame, look = picture.frame, self._look
        seen = ((frame.width, frame.height), frame.format.name, picture.pixel_aspect)
        if look is None or seen != (look.size, look.pixel_format, look.pixel_aspect):
            layout = Layout(frame, picture.pixel_aspect, MAX_ENCODED_SIDE)
            playable = self._coding.codec == "h264" and seen[1] in _PLAIN_FORMATS
            look = self._look = FrameFormat(*seen, layout, playable and not layout.turns)
            self._ring.fit(frame.width, frame.height)
        return look
