"""Limits the HTTP server's connections, so that clients cannot take the cameras' descriptors."""

import socket
import struct
import time
from contextlib import suppress
from typing import Any

from prometheus_client import CollectorRegistry, Counter

from oddframe.service.runtime.loop import Loop

# Above the websockets' own limit. paho waits with `select`, which ends at descriptor 1,023.
MAX_CONNECTIONS = 384
# Over the 20 s between the pings of a websocket.
STALLED_S = 30.0
# Over the longest wait for a reply, which is the test of a camera.
_UNANSWERED_S = 180.0
# Dropped connections take a turn of the event loop to close.
_CLOSING = 16


class _Connection(socket.socket):
    """A client's socket, which notes when bytes last moved and whom it waits for."""

    moved_at = 0.0
    waits_for_client = True
    dropped = False

    def recv(self, *arguments: Any) -> bytes:
        data = super().recv(*arguments)
        self.moved_at, self.waits_for_client = time.monotonic(), False
        return data

    def send(self, data: Any, *arguments: Any) -> int:
        self.waits_for_client = True
        sent = super().send(data, *arguments)
        self.moved_at, self.waits_for_client = time.monotonic(), sent < len(data)
        return sent

    def sendmsg(self, buffers: Any, *arguments: Any) -> int:
        return self.send(next(iter(buffers)))


class LimitedListener(socket.socket):
    """A listening socket that drops stalled clients, and at its limit the one idle longest.

    It takes over `bound`. A download holds two descriptors, and half of all are left to the rest.
    """

    def __init__(self, bound: socket.socket, descriptors: int, registry: CollectorRegistry) -> None:
        super().__init__(fileno=bound.detach())
        self.loop = Loop("drop stalled clients", self._drop_stalled, 1.0)
        self._limit = min(MAX_CONNECTIONS, descriptors // 4)
        self._open: list[_Connection] = []
        self._dropped = Counter(
            "oddframe_connections_dropped",
            "HTTP connections ended for sending or reading nothing, or to make room",
            ["cause"],
            registry=registry,
        )
        for cause in ("stalled", "limit"):
            self._dropped.labels(cause)

    def accept(self) -> tuple[socket.socket, Any]:
        self._open = [each for each in self._open if each.fileno() >= 0]
        if len(self._open) >= self._limit + _CLOSING:
            raise BlockingIOError
        plain, address = super().accept()
        if len(live := [each for each in self._open if not each.dropped]) >= self._limit:
            self._drop(min(live, key=lambda each: each.moved_at), "limit")
        connection = _Connection(fileno=plain.detach())
        connection.moved_at = time.monotonic()
        self._open.append(connection)
        return connection, address

    def _drop_stalled(self) -> None:
        now = time.monotonic()
        for each in self._open.copy():
            patience_s = STALLED_S if each.waits_for_client else _UNANSWERED_S
            if now - each.moved_at > patience_s and each.fileno() >= 0 and not each.dropped:
                self._drop(each, "stalled")

    def _drop(self, connection: _Connection, cause: str) -> None:
        """The server sees the end, and closes it. Without lingering, unsent bytes go too."""
        connection.dropped = True
        self._dropped.labels(cause).inc()
        with suppress(OSError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.shutdown(socket.SHUT_RDWR)
