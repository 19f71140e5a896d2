"""The HTTP port, and the server on it."""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

import uvicorn
from fastapi import FastAPI
from prometheus_client import CollectorRegistry

from oddframe.models.core.errors import UserError
from oddframe.service.api.connections import LimitedListener
from oddframe.service.runtime.tuning import allow_descriptors

# Clients only listen on the websockets.
_MAX_WEBSOCKET_MESSAGE = 4096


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
