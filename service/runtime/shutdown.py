"""How the process ends: in order after one signal, and at once after a second or a deadline."""

import logging
import os
import signal
import sys
from queue import Empty, SimpleQueue
from threading import Timer
from types import FrameType
from typing import NoReturn

# Docker kills a container 10 s after SIGTERM.
DEADLINE_S = 9.0

log = logging.getLogger(__name__)


class Shutdown:
    """Takes over SIGINT and SIGTERM."""

    def __init__(self) -> None:
        # Unlike an Event, a SimpleQueue is safe to use in a signal handler.
        self._signals: SimpleQueue[int] = SimpleQueue()
        self._asked = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)

    def wait(self, timeout_s: float) -> bool:
        """True once the process should stop; the deadline then starts to run."""
        try:
            self._signals.get(timeout=timeout_s)
        except Empty:
            return False
        log.info("stopping")
        deadline = Timer(DEADLINE_S, self._overdue)
        deadline.daemon = True
        deadline.start()
        return True

    def exit(self, status: int = 0) -> NoReturn:
        """Python's own exit would wait for a download, or crash a thread inside native code."""
        logging.shutdown()
        sys.stdout.flush()
        os._exit(status)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._asked and number == signal.SIGINT:
            os._exit(128 + number)
        self._asked = True
        self._signals.put(number)

    def _overdue(self) -> None:
        log.error("still not stopped after %.0f s; giving up", DEADLINE_S)
        self.exit(1)
