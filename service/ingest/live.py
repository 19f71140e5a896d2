"""Ingest's side of live video: it follows the packet buffers of the cameras that are looked at.

Packets are copied before the camera's decoder has them, so neither its sleep nor inference delays
them. What may not or cannot be passed on is decoded here a second time, into masked pictures.
"""

import copy
import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from threading import Semaphore
from typing import Any

import av
import numpy as np
from prometheus_client import CollectorRegistry, Counter

from oddframe.models.core.types import Polygon
from oddframe.models.video.jpeg import encode_jpeg, frame_picture
from oddframe.service.bus.base import Bus
from oddframe.service.bus.requests import LIVE_PARTS, LIVE_SILENCE_S, LivePart, LiveRequest
from oddframe.service.ingest.demo import demo_picture
from oddframe.service.ingest.fragments import Fragmenter, codec_name
from oddframe.service.ingest.mp4 import stencil
from oddframe.service.ingest.packet_buffer import (
    GENERATED,
    MOMENT,
    CodecParameters,
    FrameFormat,
    Packet,
    PacketBuffer,
    PacketGroup,
    starts_afresh,
)
from oddframe.service.runtime.loop import Loop

# Each costs as much as decoding its camera.
MAX_DECODED = 8
PICTURE_SIDE = 960

_LISTEN_EVERY_S = 0.25
# Waking costs more than the bytes do. This is also the time between pictures.
_SEND_EVERY_S = 0.2
_PICTURE_QUALITY = 70
_BEHIND_S = 1.0

# A part's data, and the fields of its header.
_Part = tuple[bytes, dict[str, Any]]


class _Video:
    """Passes packets on."""

    def __init__(self, format: FrameFormat, keyframe: Packet) -> None:
        self._fragmenter = Fragmenter(format.size)
        size = round(format.size[0] * format.pixel_aspect), format.size[1]
        self._start = {"kind": "start", "codec": codec_name(keyframe), "size": size}

    def parts(self, packets: Sequence[Packet]) -> Iterator[_Part]:
        joined, kind = bytearray(), "delta"
        for header, fragment, key in map(self._fragmenter.add, packets):
            if header:
                yield header, self._start
            if key:
                if joined:
                    yield bytes(joined), {"kind": kind}
                joined, kind = bytearray(), "key"
            joined += fragment
        if joined:
            yield bytes(joined), {"kind": kind}

    def close(self) -> None:
        self._fragmenter.close()


class _Pictures:
    """Decodes packets, and makes a masked picture of the newest. It holds one of `decoders`."""

    def __init__(
        self,
        coding: CodecParameters,
        format: FrameFormat,
        masks: Sequence[Polygon],
        decoders: Semaphore,
    ) -> None:
        self._decoder = None if coding.codec == GENERATED else coding.decoder()
        if self._decoder:
            self._decoder.thread_count = 1
        self._independent = coding.independent
        self._format = format
        # A layout is for one thread, and the alerts' videos use this one's.
        self._layout = copy.copy(format.layout)
        self._stencil = stencil(self._layout, masks)
        self._decoders = decoders

    def parts(self, packets: Sequence[Packet]) -> Iterator[_Part]:
        frame = None
        for packet in packets[-1:] if self._independent else packets:
            frame = self._decode(packet) or frame
        # On a busy machine, decoding can take so long that its result is no longer live.
        live = time.monotonic() - packets[-1].due_at < LIVE_SILENCE_S
        if live and frame and (frame.width, frame.height) == self._format.size:
            pixels = np.empty(self._layout.shape, np.uint8)
            self._layout.draw(frame, pixels)
            np.copyto(pixels, self._stencil[0], where=self._stencil[1])
            jpeg = encode_jpeg(frame_picture(pixels, PICTURE_SIDE), _PICTURE_QUALITY)
            yield jpeg, {"kind": "picture"}

    def _decode(self, packet: Packet) -> av.VideoFrame | None:
        if self._decoder is None:
            return demo_picture(*MOMENT.unpack(packet.data)).frame
        with suppress(av.FFmpegError, IndexError):
            return self._decoder.decode(av.Packet(packet.data))[-1]
        return None

    def close(self) -> None:
        self._decoders.release()


class LiveStream:
    """Answers one request, on a thread of its own, so that no camera delays another."""

    def __init__(
        self,
        request: LiveRequest,
        buffer: PacketBuffer,
        bus: Bus,
        decoders: Semaphore,
        lost: Counter,
    ) -> None:
        self.buffer = buffer
        self._request = request
        self._streams = bus.streams
        self._decoders = decoders
        self._lost = lost
        self._numbers = itertools.count()
        self._place: tuple[PacketGroup, int] | None = None
        self._maker: _Video | _Pictures | None = None
        self._made_for: object = None
        self.loop = Loop("send live video", self._send, _SEND_EVERY_S, on_stop=self._restart)

    def _send(self) -> None:
        stream = self._request.stream
        try:
            parcels = [
                LivePart(stream=stream, number=next(self._numbers), **fields).pack(data)
                for data, fields in (() if self.loop.stopping else self._parts())
            ]
        except av.FFmpegError:
            self._lost.labels("damaged").inc()
            return self._restart()
        if parcels:
            self._lost.labels("bus").inc(self._streams.put_parcels(LIVE_PARTS, parcels))

    def _parts(self) -> Iterator[_Part]:
        buffer, request, now = self.buffer, self._request, time.monotonic()
        buffer.watched_until = now + LIVE_SILENCE_S
        runs = buffer.after(self._place, now)
        if not runs or buffer.shown is None:
            return
        coding, format = buffer.shown
        newest, _, end = runs[-1]
        packets = [
            each for group, *span in runs for each in group.packets[slice(*span)] if each.data
        ]
        if newest.coding is not coding or not packets or now - packets[-1].due_at > LIVE_SILENCE_S:
            return
        # Removing a mask does not uncover what was seen while it was there.
        masks = {*request.masks, *buffer.masks, *(mask for run in runs for mask in run[0].masks)}
        passes = format.playable and not (masks or request.pictures)
        passes = passes and all(starts_afresh(group.packets[0]) for group, _, _ in runs)
        behind = len(runs) > 1 and not passes and now - packets[0].due_at > _BEHIND_S
        if self._maker and (behind or self._made_for != (format, masks, passes)):
            self._lost.labels("behind").inc(behind)
            self._restart()
            yield from self._parts()
            return
        if self._maker is None:
            self._made_for = format, masks, passes
            if passes:
                self._maker = _Video(format, newest.packets[0])
            elif self._decoders.acquire(blocking=False):
                try:
                    self._maker = _Pictures(coding, format, tuple(masks), self._decoders)
                except BaseException:
                    self._decoders.release()
                    raise
            else:
                return self._lost.labels("limit").inc()
        self._place = newest, end
        yield from self._maker.parts(packets)

    def _restart(self) -> None:
        maker, self._maker, self._place = self._maker, None, None
        if maker:
            maker.close()


class LiveSender:
    """Keeps a `LiveStream` for each request. `buffers` are by camera id and key."""

    def __init__(
        self,
        bus: Bus,
        buffers: Callable[[], Mapping[tuple[str, str], PacketBuffer]],
        registry: CollectorRegistry,
    ) -> None:
        self._bus = bus
        self._buffers = buffers
        self._streams: dict[LiveRequest, LiveStream] = {}
        self._decoders = Semaphore(MAX_DECODED)
        self._lost = Counter(
            "oddframe_live_parts_unsent",
            "Times that ingest left out live video",
            ["cause"],
            registry=registry,
        )
        self.loop = Loop("follow the requests for live video", self._follow, _LISTEN_EVERY_S)

    def _follow(self) -> None:
        wanted: dict[LiveRequest, PacketBuffer | None] = {}
        try:
            if not self.loop.stopping and (requests := self._bus.requests.asked(LiveRequest)):
                buffers = self._buffers()
                wanted = {each: buffers.get((each.camera, each.camera_key)) for each in requests}
        finally:
            for request, stream in list(self._streams.items()):
                if wanted.get(request) is not stream.buffer:
                    self._streams.pop(request).loop.stop()
        for request, buffer in wanted.items():
            if buffer and request not in self._streams:
                stream = LiveStream(request, buffer, self._bus, self._decoders, self._lost)
                self._streams[request] = stream
                stream.loop.start()
