"""From a thread to the coroutines that wait for it."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class AsyncSignal:
    """A signal from any thread to waiting coroutines. `latest` changes before they wake."""

    def __init__(self) -> None:
        self.latest = object()
        self._listeners: dict[asyncio.Event, asyncio.AbstractEventLoop] = {}

    def notify(self) -> None:
        self.latest = object()
        # Waking a loop is a system call, after which this thread queues for the GIL again.
        by_loop = defaultdict(list)
        for event, loop in self._listeners.copy().items():
            by_loop[loop].append(event)
        for loop, events in by_loop.items():
            # The server's loop may have closed before the role has stopped.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(_set_all, events)

    @contextmanager
    def listen(self) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        self._listeners[event] = asyncio.get_running_loop()
        try:
            yield event
        finally:
            del self._listeners[event]


def _set_all(events: list[asyncio.Event]) -> None:
    for event in events:
        event.set()
