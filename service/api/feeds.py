"""What websockets follow: logs with a rising `seq`. A client costs a position, never a queue."""

import asyncio
import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from threading import Lock
from typing import Protocol

from starlette.concurrency import run_in_threadpool

from oddframe.service.messages import ScoreItem
from oddframe.service.store.alerts import AlertStore

RECENT_SCORES = 10_000
_SCORES_PER_READ = 500


class Bell:
    """Lets any thread wake the coroutines that wait for news."""

    def __init__(self) -> None:
        self._listeners: dict[asyncio.Event, asyncio.AbstractEventLoop] = {}

    def ring(self) -> None:
        for event, loop in self._listeners.copy().items():
            # The server's loop may have closed before the role has stopped.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(event.set)

    @contextmanager
    def listen(self) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        self._listeners[event] = asyncio.get_running_loop()
        try:
            yield event
        finally:
            del self._listeners[event]


@dataclass(frozen=True, slots=True)
class Batch:
    """JSON messages, the `seq` to go on from, and how many messages before them are gone."""

    messages: list[str]
    seq: int
    missed: int = 0


class Feed(Protocol):
    name: str
    bell: Bell

    async def last_seq(self) -> int: ...

    async def read(self, after: int, cameras: Collection[str]) -> Batch: ...


class AlertFeed:
    def __init__(self, store: AlertStore) -> None:
        self.name = "alerts"
        self.bell = Bell()
        self._store = store

    async def last_seq(self) -> int:
        return await run_in_threadpool(self._store.last_seq)

    async def read(self, after: int, cameras: Collection[str]) -> Batch:
        return Batch(*await run_in_threadpool(self._store.tail, after, cameras))


class ScoreMessage(ScoreItem):
    seq: int


class ScoreFeed:
    """The latest scores, in memory, so that they flow on when the disk is full."""

    def __init__(self, size: int = RECENT_SCORES) -> None:
        self.name = "scores"
        self.bell = Bell()
        self._lock = Lock()
        self._recent: deque[tuple[str, str]] = deque(maxlen=size)
        # Starting from the time keeps `seq` rising across restarts, and exact in JavaScript.
        self._first_seq = self._last_seq = time.time_ns() // 1000

    def put(self, scores: Sequence[ScoreItem]) -> None:
        with self._lock:
            for item in scores:
                message = ScoreMessage(seq=self._last_seq + 1, **dict(item)).model_dump_json()
                self._recent.append((item.camera, message))
                self._last_seq += 1
        self.bell.ring()

    async def last_seq(self) -> int:
        return self._last_seq

    async def read(self, after: int, cameras: Collection[str]) -> Batch:
        with self._lock:
            before_oldest = self._last_seq - len(self._recent)
            start = max(after, before_oldest)
            skip = start - before_oldest
            rows = list(islice(self._recent, skip, skip + _SCORES_PER_READ))
        messages = [message for camera, message in rows if not cameras or camera in cameras]
        # How many an earlier run had sent is not known.
        missed = start - max(after, self._first_seq) or int(after < self._first_seq)
        return Batch(messages, start + len(rows), missed)
