"""The HTTP port and its server. It limits clients, to leave descriptors for the cameras."""

import errno
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread
from typing import Any

import uvicorn
from fastapi import FastAPI
from prometheus_client import CollectorRegistry, Counter

from oddframe.models.core.errors import UserError
from oddframe.service.runtime.loop import Loop
from oddframe.service.runtime.process import allow_descriptors

# Above the websockets' own limit. paho waits with `select`, which ends at descriptor 1,023.
MAX_CONNECTIONS = 384
# Over the 20 s between the pings of a websocket.
STALLED_S = 30.0
# Over the longest wait for a reply, which is the test of a camera.
_UNANSWERED_S = 180.0
# Dropped connections take a turn of the event loop to close.
_CLOSING = 16

# Clients only listen on the websockets.
_MAX_WEBSOCKET_MESSAGE = 4096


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
            limit_s = STALLED_S if each.waits_for_client else _UNANSWERED_S
            if now - each.moved_at > limit_s and each.fileno() >= 0 and not each.dropped:
                self._drop(each, "stalled")

    def _drop(self, connection: _Connection, cause: str) -> None:
        """The server sees the end, and closes it. Without lingering, unsent bytes go too."""
        connection.dropped = True
        self._dropped.labels(cause).inc()
        with suppress(OSError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.shutdown(socket.SHUT_RDWR)


def listen(host: str, port: int) -> socket.socket:
    """Bound before anything else starts, so that a taken port is one line and not a traceback."""
    host = host.strip("[]")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        code = getattr(error, "errno", None)
        if code == errno.EADDRINUSE:
            problem = f"port {port} is in use; stop what holds it, or choose another with --port"
        elif code == errno.EACCES:
            problem = f"this user may not listen on port {port}; choose --port 1024 or above"
        else:
            problem = f"cannot listen on {host}; give --host an address of this machine, or 0.0.0.0"
        raise UserError(problem) from None
    # asyncio sets this only on sockets that it made itself. Without it, a small reply or
    # websocket message can wait 40 ms for the client's delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def serving(app: FastAPI, bound: socket.socket, registry: CollectorRegistry) -> Iterator[Thread]:
    """In a thread, so that signals stay with the caller, which stops the parts in order."""
    listener = LimitedListener(bound.dup(), allow_descriptors(), registry)
    config = uvicorn.Config(
        app,
        # uvloop would accept connections by itself, past the listener's limit.
        loop="asyncio",
        log_config=None,
        access_log=False,
        server_header=False,
        ws_max_size=_MAX_WEBSOCKET_MESSAGE,
        # Messages are small, and compressing one for each client in turn delays the last.
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    thread = Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    listener.loop.start()
    try:
        yield thread
    finally:
        listener.loop.stop()
        server.should_exit = True
        thread.join(timeout=3)
