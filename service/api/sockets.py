"""The websockets, and the feeds that they follow: logs with a rising `seq`.

A client costs a position, never a queue. Replay and live delivery are one loop, so nothing falls
between them.
"""

import asyncio
import collections
import json
from collections import deque
from collections.abc import Callable, Collection, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from threading import Lock
from typing import Annotated, Protocol

from fastapi import APIRouter, Query, WebSocket, WebSocketDisconnect
from prometheus_client import CollectorRegistry, Counter, Gauge
from starlette.concurrency import run_in_threadpool

from oddframe.models.core.errors import UserError
from oddframe.service.access.principal import Principal
from oddframe.service.api.auth import Who
from oddframe.service.api.errors import refusal, refused
from oddframe.service.bus.messages import ScoreItem
from oddframe.service.history.live import LiveStreams, Viewer
from oddframe.service.runtime.async_signal import AsyncSignal
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.runtime.errors import NotFound
from oddframe.service.store.alerts import AlertMessage, AlertStore

RECENT_SCORES = 10_000
_SCORES_PER_READ = 500

MAX_CLIENTS = 256
MAX_VIEWERS = 64
SEND_TIMEOUT_S = 10.0
_LIVE = "live"
_NO_CAMERA = ""

After = Annotated[int | None, Query(ge=0, lt=1 << 63)]
Cameras = Annotated[list[str] | None, Query()]


@dataclass(frozen=True, slots=True)
class Batch:
    """JSON messages, the `seq` to go on from, and how many messages before them are gone."""

    messages: list[str]
    seq: int
    missed: int = 0


class Feed(Protocol):
    """A log that websockets follow. `signal` is notified when it grows."""

    name: str
    signal: AsyncSignal

    async def last_seq(self) -> int: ...

    async def read(self, after: int, cameras: Collection[str]) -> Batch: ...


_Tail = tuple[list[tuple[str, str]], int]


class AlertFeed:
    """The alert log. Clients at one place share a query, if it began after the latest news."""

    def __init__(self, store: AlertStore) -> None:
        self.name = "alerts"
        self.signal = AsyncSignal()
        self._store = store
        self._reading: dict[tuple[int, object], asyncio.Task[_Tail]] = {}

    async def last_seq(self) -> int:
        return await run_in_threadpool(self._store.last_seq)

    async def read(self, after: int, cameras: Collection[str]) -> Batch:
        key = (after, self.signal.latest)
        if key not in self._reading:
            self._reading[key] = asyncio.create_task(run_in_threadpool(self._tail, after))
            self._reading[key].add_done_callback(lambda _: self._reading.pop(key))
        # One client's leaving must not cancel the others' query.
        rows, seq = await asyncio.shield(self._reading[key])
        return Batch([text for camera, text in rows if not cameras or camera in cameras], seq)

    def _tail(self, after: int) -> _Tail:
        messages, seq = self._store.tail(after)
        rows = []
        for text in messages:
            fields = json.loads(text)
            # One that an earlier release logged gets the fields that it lacks.
            if AlertMessage.model_fields.keys() - fields.keys():
                text = AlertMessage.model_validate(fields).model_dump_json()
            rows.append((fields["camera"], text))
        return rows, seq


class ScoreMessage(ScoreItem):
    """A score as a websocket sends it."""

    seq: int


@dataclass(slots=True)
class _Recent:
    """A score in the feed. Most are read by nobody, so each becomes text only when asked for.

    A `ScoreItem` would take four times the memory of its `values`.
    """

    seq: int
    camera: str
    values: tuple[object, ...]
    _text: str = ""

    def text(self) -> str:
        if not self._text:
            fields = dict(zip(ScoreItem.model_fields, self.values, strict=True), seq=self.seq)
            self._text = ScoreMessage.model_validate(fields).model_dump_json()
        return self._text


class ScoreFeed:
    """The latest scores, in memory, so that they flow on when the disk is full."""

    def __init__(self, size: int = RECENT_SCORES) -> None:
        self.name = "scores"
        self.signal = AsyncSignal()
        self._lock = Lock()
        self._recent: deque[_Recent] = deque(maxlen=size)
        # Starting from the time keeps `seq` rising across restarts, and exact in JavaScript.
        self._first_seq = self._last_seq = round(CLOCK.now() * 1e6)

    def put(self, scores: Sequence[ScoreItem]) -> None:
        with self._lock:
            for item in scores:
                self._last_seq += 1
                self._recent.append(_Recent(self._last_seq, item.camera, (*vars(item).values(),)))
        self.signal.notify()

    async def last_seq(self) -> int:
        return self._last_seq

    async def read(self, after: int, cameras: Collection[str]) -> Batch:
        with self._lock:
            before_oldest = self._last_seq - len(self._recent)
            start = max(after, before_oldest)
            # From the new end, near which nearly every client is.
            unread = self._last_seq - start
            rows = list(islice(reversed(self._recent), max(0, unread - _SCORES_PER_READ), unread))
        messages = [row.text() for row in rows[::-1] if not cameras or row.camera in cameras]
        # How many an earlier run had sent is not known.
        missed = start - max(after, self._first_seq) or int(after < self._first_seq)
        return Batch(messages, start + len(rows), missed)


class Sockets:
    """The websocket routes, for each feed and for live video, with a limit on their clients."""

    def __init__(
        self, registry: CollectorRegistry, feeds: Collection[Feed], live: LiveStreams
    ) -> None:
        self.router = APIRouter(prefix="/ws")
        self._counts = collections.Counter[str]()
        self._clients = Gauge(
            "oddframe_websocket_clients", "Connected clients", ["stream"], registry=registry
        )
        self._dropped = Counter(
            "oddframe_websocket_clients_dropped",
            "Clients refused at the limit, or cut off for not reading",
            ["stream", "cause"],
            registry=registry,
        )
        self._missed = Counter(
            "oddframe_websocket_messages_dropped",
            "Messages that were gone before a client read them",
            ["stream"],
            registry=registry,
        )
        for feed in feeds:
            self._add_route(feed)
        self._add_live_route(live)

    def _add_route(self, feed: Feed) -> None:
        self._add_counters(feed.name)

        @self.router.websocket(f"/{feed.name}")
        async def follow(
            socket: WebSocket, who: Who, after: After = None, camera: Cameras = None
        ) -> None:
            # Fixed before the handshake ends, so a client gets all that happens once connected.
            # A position beyond the log, as after restoring a backup, would hide what comes next.
            last = await feed.last_seq()
            position = last if after is None else min(after, last)
            send = partial(self._send, socket, feed, position, _followed(who, camera))
            await self._serve(socket, feed.name, send)

    def _add_live_route(self, live: LiveStreams) -> None:
        self._add_counters(_LIVE)

        @self.router.websocket("/cameras/{id}/live")
        async def watch(socket: WebSocket, id: str, who: Who, pictures: bool = False) -> None:
            try:
                who.require(id)
                viewer = live.viewer(id, pictures=pictures)
            except UserError as error:
                return await socket.send_denial_response(refused(error))
            await self._serve(socket, _LIVE, partial(self._send_live, socket, live, viewer))

    def _add_counters(self, name: str) -> None:
        self._clients.labels(name)
        self._missed.labels(name)
        for cause in ("limit", "stalled"):
            self._dropped.labels(name, cause)

    async def _serve(
        self, socket: WebSocket, name: str, send: Callable[[], Coroutine[None, None, None]]
    ) -> None:
        full = self._counts.total() >= MAX_CLIENTS and f"{MAX_CLIENTS} websocket clients"
        if name == _LIVE and self._counts[name] >= MAX_VIEWERS:
            full = f"{MAX_VIEWERS} viewers of live video"
        if full:
            self._dropped.labels(name, "limit").inc()
            return await socket.send_denial_response(refusal(429, f"there are {full}, the limit"))
        self._counts[name] += 1
        tasks = []
        try:
            with self._clients.labels(name).track_inprogress(), suppress(WebSocketDisconnect):
                await socket.accept()
                tasks = [asyncio.create_task(send()), asyncio.create_task(_until_closed(socket))]
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    task.result()
        except TimeoutError:
            # No closing frame: it would wait behind what the client has not read.
            self._dropped.labels(name, "stalled").inc()
        finally:
            self._counts[name] -= 1
            for task in tasks:
                task.cancel()

    async def _send_live(self, socket: WebSocket, live: LiveStreams, viewer: Viewer) -> None:
        with live.watching(viewer), viewer.signal.listen() as news, suppress(NotFound):
            while True:
                news.clear()
                message, missed = live.next(viewer)
                if message is None:
                    await news.wait()
                    continue
                if missed:
                    self._missed.labels(_LIVE).inc(missed)
                async with asyncio.timeout(SEND_TIMEOUT_S):
                    await socket.send_bytes(message)
                await asyncio.sleep(0)
        await socket.close(reason="the camera was removed")

    async def _send(
        self, socket: WebSocket, feed: Feed, position: int, cameras: Collection[str]
    ) -> None:
        gap = False
        with feed.signal.listen() as news:
            while True:
                news.clear()
                batch = await feed.read(position, cameras)
                self._missed.labels(feed.name).inc(batch.missed)
                gap |= batch.missed > 0
                for message in batch.messages:
                    text, gap = '{"gap":true,' + message[1:] if gap else message, False
                    async with asyncio.timeout(SEND_TIMEOUT_S):
                        await socket.send_text(text)
                    # Sending need not yield, and a long replay must not starve other clients.
                    await asyncio.sleep(0)
                if batch.seq == position:
                    await news.wait()
                position = batch.seq


def _followed(who: Principal, asked: list[str] | None) -> Collection[str]:
    """Empty means all. A hidden camera is as silent as one that does not exist."""
    cameras = set(filter(None, asked or ()))
    if who.cameras is None:
        return cameras
    return (cameras or who.cameras) & who.cameras or {_NO_CAMERA}


async def _until_closed(socket: WebSocket) -> None:
    while (await socket.receive())["type"] != "websocket.disconnect":
        pass
