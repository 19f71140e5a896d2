"""Calls between two processes of one `serve`, over socket pairs, which have no address.

A message is JSON, followed by the bytes and arrays that it refers to. Both ends run the same code.
"""

import json
import logging
import math
import socket
import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from queue import Empty, LifoQueue
from typing import Any

import numpy as np

from oddframe.models.core.errors import UserError
from oddframe.service.bus.base import BusError
from oddframe.service.runtime.loop import Loop

Methods = Mapping[str, Callable[..., Any]]

_SIZE = struct.Struct("<Q")
_ATTACHED = "\0attached"
_NO_ANSWER = "the other process does not answer"

log = logging.getLogger(__name__)


class Link:
    """The calling end. Each socket carries one call at a time, and further calls wait for one."""

    def __init__(self, sockets: Sequence[socket.socket]) -> None:
        self._sockets = sockets
        self._free: LifoQueue[socket.socket] = LifoQueue()
        for each in sockets:
            self._free.put(each)

    def call(self, method: str, *arguments: object, wait_s: float | None = None) -> Any:
        """Raises the method's `UserError`, or else `BusError`. `wait_s` is for a free socket."""
        try:
            line = self._free.get(timeout=wait_s)
        except Empty:
            raise BusError(_NO_ANSWER) from None
        try:
            _send(line, [method, arguments])
            outcome, value = _receive(line)
        except (OSError, EOFError):
            # A late answer would be taken for the next call's.
            line.close()
            raise BusError(_NO_ANSWER) from None
        finally:
            self._free.put(line)
        if outcome != "done":
            raise (UserError if outcome == "refused" else BusError)(value)
        return value

    def limit_calls(self, timeout_s: float) -> None:
        """A call that takes longer fails, and so do all later ones on its socket."""
        for each in self._sockets:
            with suppress(OSError):
                each.settimeout(timeout_s)

    def close(self) -> None:
        for each in self._sockets:
            each.close()


def answer_calls(
    line: socket.socket, methods: Methods, on_close: Callable[[], None] = lambda: None
) -> None:
    """On a thread of its own, until the other end closes."""

    def answer() -> None:
        try:
            method, arguments = _receive(line)
            _send(line, _outcome(methods[method], arguments))
        except (OSError, EOFError):
            line.close()
            loop.stop()

    loop = Loop("answer another process", answer, stuck_s=math.inf, on_stop=on_close)
    loop.start()


def _outcome(method: Callable[..., object], arguments: list[object]) -> tuple[str, object]:
    try:
        return "done", method(*arguments)
    except UserError as error:
        return "refused", str(error)
    except BusError as error:
        return "failed", str(error)
    except Exception:
        log.exception("a call from another process failed")
        return "failed", "a call to another process failed; see the log"


def _send(line: socket.socket, message: object) -> None:
    attached: list[bytes | memoryview] = []

    def attach(value: object) -> object:
        if isinstance(value, bytes):
            attached.append(value)
            return {_ATTACHED: len(value)}
        array = np.ascontiguousarray(value)
        attached.append(array.reshape(-1).view(np.uint8).data)
        return {_ATTACHED: array.nbytes, "dtype": array.dtype.str, "shape": array.shape}

    text = json.dumps(message, default=attach).encode()
    for part in filter(len, (_SIZE.pack(len(text)) + text, *attached)):
        line.sendall(part)


def _receive(line: socket.socket) -> Any:
    def detach(fields: dict[str, Any]) -> object:
        if _ATTACHED not in fields:
            return fields
        data = _read(line, fields[_ATTACHED])
        if "dtype" not in fields:
            return bytes(data)
        return np.frombuffer(data, fields["dtype"]).reshape(fields["shape"])

    (size,) = _SIZE.unpack(_read(line, _SIZE.size))
    return json.loads(_read(line, size), object_hook=detach)


def _read(line: socket.socket, size: int) -> bytearray:
    data = bytearray(size)
    left = memoryview(data)
    while left:
        # In one call, since each has to win the GIL back.
        if not (count := line.recv_into(left, 0, socket.MSG_WAITALL)):
            raise EOFError
        left = left[count:]
    return data
