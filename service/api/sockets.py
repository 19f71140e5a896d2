"""The websockets. Replay and live delivery are one loop, so nothing falls between them."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, WebSocket, WebSocketDisconnect
from prometheus_client import CollectorRegistry, Counter, Gauge

from oddframe.service.access.principal import Principal
from oddframe.service.api.errors import refusal
from oddframe.service.api.feeds import Feed
from oddframe.service.api.rights import Who

MAX_CLIENTS = 256
SEND_TIMEOUT_S = 10.0
_NO_CAMERA = ""

After = Annotated[int | None, Query(ge=0, lt=1 << 63)]
Cameras = Annotated[list[str] | None, Query()]


class Sockets:
    def __init__(self, registry: CollectorRegistry, feeds: Collection[Feed]) -> None:
        self.router = APIRouter(prefix="/ws")
        self._count = 0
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

    def _add_route(self, feed: Feed) -> None:
        clients = self._clients.labels(feed.name)
        refused = self._dropped.labels(feed.name, "limit")
        stalled = self._dropped.labels(feed.name, "stalled")
        self._missed.labels(feed.name)

        @self.router.websocket(f"/{feed.name}")
        async def follow(
            socket: WebSocket, who: Who, after: After = None, camera: Cameras = None
        ) -> None:
            if self._count >= MAX_CLIENTS:
                refused.inc()
                reply = refusal(429, f"there are {MAX_CLIENTS} websocket clients, the limit")
                return await socket.send_denial_response(reply)
            self._count += 1
            try:
                with clients.track_inprogress(), suppress(WebSocketDisconnect):
                    await self._serve(socket, feed, after, _followed(who, camera))
            except TimeoutError:
                # No closing frame: it would wait behind what the client has not read.
                stalled.inc()
            finally:
                self._count -= 1

    async def _serve(
        self, socket: WebSocket, feed: Feed, after: int | None, cameras: Collection[str]
    ) -> None:
        # Fixed before the handshake ends, so a client gets all that happens once it is connected.
        # A position beyond the log, as after restoring a backup, would hide what comes next.
        last = await feed.last_seq()
        position = last if after is None else min(after, last)
        await socket.accept()
        tasks = [
            asyncio.create_task(self._send(socket, feed, position, cameras)),
            asyncio.create_task(_until_closed(socket)),
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        for task in done:
            task.result()

    async def _send(
        self, socket: WebSocket, feed: Feed, position: int, cameras: Collection[str]
    ) -> None:
        gap = False
        with feed.bell.listen() as news:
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
