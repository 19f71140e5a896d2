"""A camera's H.264 as fragmented MP4, which a browser plays while it grows. Nothing is decoded."""

import heapq
import re
from typing import IO, cast

import av

from oddframe.models.video.joining import TICK
from oddframe.service.ingest.packet_buffer import Packet

_OPTIONS = {
    # The header waits for the first frame, which has the settings. A trailer would need an index.
    "movflags": "frag_every_frame+delay_moov+default_base_moof+skip_trailer",
    "use_editlist": "0",
    "flush_packets": "1",
}
# A sequence parameter set opens with the profile, its constraints and the level.
_PROFILE = re.compile(rb"\0\0\x01[\x27\x47\x67](...)", re.DOTALL)
_USUAL_STEP_S = 0.04
_MAX_STEP_S = 2.5


def codec_name(keyframe: Packet) -> str:
    """As RFC 6381 writes it."""
    return f"avc1.{_PROFILE.findall(keyframe.data)[0].hex()}"


class FrameClock:
    """Gives packets times without a gap, at which a browser would stop.

    RTSP has times of display alone. In rising order they serve as those of decoding.
    """

    def __init__(self) -> None:
        self._waiting: list[float] = []
        self._last_s: float | None = None
        self._step_s = _USUAL_STEP_S
        self._ticks = 0

    def place(self, packet: Packet) -> tuple[int, int]:
        """When it is decoded and when it is shown, in ticks."""
        stamp_s = packet.due_at if packet.stamp_s is None else packet.stamp_s
        if self._last_s is None or abs(stamp_s - self._last_s) > _MAX_STEP_S:
            self._last_s = stamp_s - (packet.reordered + 1) * self._step_s
            self._waiting = [stamp_s - n * self._step_s for n in range(packet.reordered, 0, -1)]
        heapq.heappush(self._waiting, stamp_s)
        due_s = self._last_s + self._step_s
        if len(self._waiting) > packet.reordered:
            due_s = heapq.heappop(self._waiting)
        if due_s - self._last_s > TICK:
            self._step_s = due_s - self._last_s
        self._last_s = due_s
        self._ticks += round(self._step_s / TICK)
        return self._ticks, self._ticks + max(0, round((stamp_s - due_s) / TICK))


class _Sink(bytearray):
    """A file that cannot seek."""

    def write(self, data: bytes) -> int:
        self.extend(data)
        return len(data)


class Fragmenter:
    """Takes packets from a keyframe on. Each comes out with the next, which gives its length."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._sink = _Sink()
        self._container = av.open(cast(IO[bytes], self._sink), "w", "mp4", _OPTIONS)
        self._stream = self._container.add_mux_stream("h264", width=size[0], height=size[1])
        self._stream.time_base = TICK
        self._clock = FrameClock()
        self._held_key = False

    def add(self, packet: Packet) -> tuple[bytes, bytes, bool]:
        """The file's header if it is new, the previous packet's fragment, and if that is a key."""
        sample = av.Packet(packet.data)
        sample.stream, sample.time_base, sample.is_keyframe = self._stream, TICK, packet.key
        sample.dts, sample.pts = self._clock.place(packet)
        self._container.mux_one(sample)
        data, start = bytes(self._sink), 0
        self._sink.clear()
        while start < len(data) and data[start + 4 : start + 8] != b"moof":
            start += int.from_bytes(data[start : start + 4])
        key, self._held_key = self._held_key, packet.key
        return data[:start], data[start:], key

    def close(self) -> None:
        self._container.close()
