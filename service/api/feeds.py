"""What websockets follow: logs with a rising `seq`. A client costs a position, never a queue."""

import asyncio
import json
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from threading import Lock
from typing import Protocol

from starlette.concurrency import run_in_threadpool

from oddframe.service.bus.messages import ScoreItem
from oddframe.service.runtime.async_signal import AsyncSignal
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.store.alerts import AlertStore

RECENT_SCORES = 10_000
_SCORES_PER_READ = 500


@dataclass(frozen=True, slots=True)
class Batch:
    """JSON messages, the `seq` to go on from, and how many messages before them are gone."""

    messages: list[str]
    seq: int
    missed: int = 0


class Feed(Protocol):
    name: str
    bell: AsyncSignal

    async def last_seq(self) -> int: ...

    async def read(self, after: int, cameras: Collection[str]) -> Batch: ...


_Tail = tuple[list[tuple[str, str]], int]


class AlertFeed:
    """Clients that are at the same place share one query, if it began after the latest news."""

    def __init__(self, store: AlertStore) -> None:
        self.name = "alerts"
        self.bell = AsyncSignal()
        self._store = store
        self._reading: dict[tuple[int, object], asyncio.Task[_Tail]] = {}

    async def last_seq(self) -> int:
        return await run_in_threadpool(self._store.last_seq)

    async def read(self, after: int, cameras: Collection[str]) -> Batch:
        key = (after, self.bell.rung)
        if key not in self._reading:
            self._reading[key] = asyncio.create_task(run_in_threadpool(self._tail, after))
            self._reading[key].add_done_callback(lambda _: self._reading.pop(key))
        # One client's leaving must not cancel the others' query.
        rows, seq = await asyncio.shield(self._reading[key])
        return Batch([text for camera, text in rows if not cameras or camera in cameras], seq)

    def _tail(self, after: int) -> _Tail:
        messages, seq = self._store.tail(after)
        return [(json.loads(text)["camera"], text) for text in messages], seq


class ScoreMessage(ScoreItem):
    seq: int


@dataclass(slots=True)
class _Recent:
    """Most scores are watched by nobody, so each is made into text only when first asked for."""

    seq: int
    item: ScoreItem
    _text: str = ""

    def text(self) -> str:
        if not self._text:
            self._text = ScoreMessage(seq=self.seq, **vars(self.item)).model_dump_json()
        return self._text


class ScoreFeed:
    """The latest scores, in memory, so that they flow on when the disk is full."""

    def __init__(self, size: int = RECENT_SCORES) -> None:
        self.name = "scores"
        self.bell = AsyncSignal()
        self._lock = Lock()
        self._recent: deque[_Recent] = deque(maxlen=size)
        # Starting from the time keeps `seq` rising across restarts, and exact in JavaScript.
        self._first_seq = self._last_seq = round(CLOCK.now() * 1e6)

    def put(self, scores: Sequence[ScoreItem]) -> None:
        with self._lock:
            for item in scores:
                self._recent.append(_Recent(self._last_seq + 1, item))
                self._last_seq += 1
        self.bell.ring()

    async def last_seq(self) -> int:
        return self._last_seq

    async def read(self, after: int, cameras: Collection[str]) -> Batch:
        with self._lock:
            before_oldest = self._last_seq - len(self._recent)
            start = max(after, before_oldest)
            # From the new end, near which nearly every client is.
            unread = self._last_seq - start
            rows = list(islice(reversed(self._recent), max(0, unread - _SCORES_PER_READ), unread))
        messages = [row.text() for row in rows[::-1] if not cameras or row.item.camera in cameras]
        # How many an earlier run had sent is not known.
        missed = start - max(after, self._first_seq) or int(after < self._first_seq)
        return Batch(messages, start + len(rows), missed)
