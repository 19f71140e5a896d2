"""The API's side of live video: one stream for each camera, which all its viewers follow.

A viewer costs a position, never a queue. A stream keeps its last two keyframes' video, and a viewer
who falls out of that goes on from the newer.
"""

import json
import math
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock

from pydantic_core import to_jsonable_python

from oddframe.service.bus.base import Bus
from oddframe.service.bus.requests import LIVE_PARTS, LIVE_SILENCE_S, LivePart, LiveRequest
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.history.pictures import LivePictures
from oddframe.service.runtime.async_signal import AsyncSignal
from oddframe.service.runtime.errors import NO_SUCH_CAMERA, NotFound
from oddframe.service.runtime.loop import Loop

# A minute between keyframes, at 4 Mb/s.
MAX_KEPT_BYTES = 32 << 20

_TAKE_EVERY_S = 0.18
_ASK_EVERY_S = 1.0
_THINGS_EVERY_S = 0.3


def _message(data: bytes = b"", **header: object) -> bytes:
    return json.dumps(header | {"at_s": round(time.monotonic(), 3)}).encode() + b"\n" + data


@dataclass(slots=True, eq=False)
class _Stream:
    """What has come for one `request`. `first` and `key` are positions: of `parts[0]`, and of the
    latest part that a viewer can begin with, after `start`.
    """

    request: LiveRequest
    parts: list[bytes] = field(default_factory=list)
    start: bytes = b""
    first: int = 0
    key: int | None = None
    size_bytes: int = 0
    expected: int = 0
    heard_at: float = -math.inf
    things: bytes = b""
    things_s: float = 0.0

    def add(self, part: LivePart, data: bytes) -> None:
        self.expected, self.heard_at = part.number + 1, time.monotonic()
        message = _message(data, **part.model_dump(exclude={"stream", "number"}, exclude_none=True))
        end = self.first + len(self.parts)
        if part.kind in ("start", "picture"):
            self.start, self.key = message if part.kind == "start" else b"", None
            self._drop_until(end)
        if part.kind in ("key", "picture"):
            self._drop_until(self.key or 0)
            self.key = end
        if part.kind != "start":
            self.parts.append(message)
            self.size_bytes += len(message)
        while self.size_bytes > MAX_KEPT_BYTES:
            self._drop_until(self.first + 1)

    def _drop_until(self, position: int) -> None:
        count = max(0, position - self.first)
        self.size_bytes -= sum(map(len, self.parts[:count]))
        del self.parts[:count]
        self.first += count


@dataclass(slots=True, eq=False)
class Viewer:
    """One client's place. `signal` is notified when there may be more for it."""

    camera: str
    camera_key: str
    pictures: bool
    signal: AsyncSignal = field(default_factory=AsyncSignal)
    stream: _Stream | None = None
    position: int | None = None
    start: bytes = b""
    things: bytes = b""


class LiveStreams:
    """Asks ingest for the cameras that have a viewer, and for nothing else."""

    def __init__(self, bus: Bus, cameras: CameraRegistry, pictures: LivePictures) -> None:
        self.loop = Loop("take live video", self._step, None)
        self._bus = bus
        self._cameras = cameras
        self._pictures = pictures
        self._lock = Lock()
        self._viewers: set[Viewer] = set()
        self._streams: dict[tuple[str, bool], _Stream] = {}
        self._asked: list[LiveRequest] = []
        self._asked_at = self._things_at = -math.inf

    def viewer(self, camera: str, *, pictures: bool) -> Viewer:
        """`pictures` is for a client that cannot play the video. Raises `NotFound`."""
        return Viewer(camera, self._cameras.get(camera).record.key, pictures)

    @contextmanager
    def watching(self, viewer: Viewer) -> Iterator[None]:
        with self._lock:
            self._viewers.add(viewer)
        self.loop.wake()
        try:
            yield
        finally:
            with self._lock:
                self._viewers.remove(viewer)

    def next(self, viewer: Viewer) -> tuple[bytes | None, int]:
        """Its next message, if any, and how many it has missed. Send it at once: the masks are
        those of this moment, which ingest may not have heard of. Raises `NotFound`.
        """
        if self._key(viewer.camera) != viewer.camera_key:
            raise NotFound(NO_SUCH_CAMERA)
        with self._lock:
            stream = self._stream_for(viewer)
            if viewer.stream is not stream or viewer.start is not stream.start:
                viewer.stream, viewer.position, viewer.start = stream, None, stream.start
                if stream.start:
                    return stream.start, 0
            if viewer.things is not stream.things and stream.things:
                viewer.things = stream.things
                return stream.things, 0
            missed = 0
            if viewer.position is None or viewer.position < stream.first:
                silent = time.monotonic() - stream.heard_at > LIVE_SILENCE_S
                if silent or stream.key is None or stream.key < stream.first:
                    return None, 0
                missed = 0 if viewer.position is None else stream.key - viewer.position
                viewer.position = stream.key
            if viewer.position == stream.first + len(stream.parts):
                return None, 0
            viewer.position += 1
            return stream.parts[viewer.position - 1 - stream.first], missed

    def forget(self, camera: str) -> None:
        """What has come under this id is no video of what it means from now on."""
        with self._lock:
            self._streams = {key: each for key, each in self._streams.items() if key[0] != camera}

    def _key(self, camera: str) -> str | None:
        return entry.record.key if (entry := self._cameras.find(camera)) else None

    def _stream_for(self, viewer: Viewer) -> _Stream:
        """Other masks make another stream, so nothing that was made without them is sent."""
        camera, key, masks = viewer.camera, viewer.camera_key, self._cameras.masks(viewer.camera)
        pictures = viewer.pictures or bool(masks)
        stream = self._streams.get((camera, pictures))
        if stream is None or (stream.request.masks, stream.request.camera_key) != (masks, key):
            request = LiveRequest(
                stream=uuid.uuid4().hex,
                camera=camera,
                camera_key=key,
                pictures=pictures,
                masks=masks,
            )
            stream = self._streams[camera, pictures] = _Stream(request)
        return stream

    def _step(self) -> None:
        now = time.monotonic()
        with self._lock:
            gone = {each for each in self._viewers if self._key(each.camera) != each.camera_key}
            followed = {each: self._stream_for(each) for each in self._viewers - gone}
            streams = {each.request.stream: each for each in followed.values()}
            self._streams = {(s.request.camera, s.request.pictures): s for s in streams.values()}
        requests = [streams[name].request for name in sorted(streams)]
        if requests != self._asked or (requests and now - self._asked_at >= _ASK_EVERY_S):
            self._bus.requests.ask(LiveRequest, requests)
            self._asked, self._asked_at = requests, now
        # What is still on its way when the last viewer leaves must not stay on the bus.
        busy = gone or now - self._asked_at < LiveRequest.lifetime_s
        self.loop.pause_s = _TAKE_EVERY_S if busy else None
        grown = self._take(streams)
        if now - self._things_at >= _THINGS_EVERY_S:
            self._things_at = now
            grown |= set(filter(self._renew_things, streams.values()))
        for viewer in gone | {each for each, stream in followed.items() if stream in grown}:
            viewer.signal.notify()

    def _take(self, streams: dict[str, _Stream]) -> set[_Stream]:
        grown = set()
        for part, data in map(LivePart.unpack, self._bus.streams.take_parcels(LIVE_PARTS)):
            if (stream := streams.get(part.stream)) is None:
                continue
            with self._lock:
                if part.number == stream.expected or part.kind in ("start", "picture"):
                    stream.add(part, data)
                    grown.add(stream)
                else:
                    # The bus has lost a part, on which the next ones build.
                    self._streams.pop((stream.request.camera, False), None)
        return grown

    def _renew_things(self, stream: _Stream) -> bool:
        seen = self._pictures.things(stream.request.camera)
        if seen is None or seen.captured_s == stream.things_s:
            return False
        stream.things_s = seen.captured_s
        objects = to_jsonable_python(seen.objects, by_alias=True)
        stream.things = _message(kind="things", objects=objects, age_s=round(seen.age_s, 3))
        return True
