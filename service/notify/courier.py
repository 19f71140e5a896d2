"""One receiver's thread: it empties the outbox, and decides what to try next after a failure."""

import logging
import random
import time
from collections.abc import Callable
from datetime import UTC, datetime
from threading import Lock

from oddframe.service.notify.notice import TIMEOUT_S, Channel, Notice, Undelivered
from oddframe.service.notify.outbox import Entry, Outbox
from oddframe.service.runtime.loop import Loop

TICK_S = 0.25
FIRST_PAUSE_S = 0.5
MAX_PAUSE_S = 30.0
MAX_SET_ASIDE_S = 300.0
FAILURES_WITH_PICTURE = 2

log = logging.getLogger(__name__)


class Courier(Loop):
    """A failure does not say whether the receiver is down or dislikes one notice, so both back off.

    While the receiver fails, the pauses grow and the notices take turns, new ones first. A notice
    that fails just after another has got through earns a strike, and is set aside for longer
    with each. Only age or overflow ever drops one.
    """

    def __init__(
        self,
        name: str,
        channel: Channel,
        outbox: Outbox,
        snapshot: Callable[[str], bytes | None],
        held: Callable[[str], bool],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(f"notify {name}", self.step, TICK_S)
        self.delivered = 0
        self.failed = 0
        self.last_delivered: datetime | None = None
        self._name = name
        self._channel = channel
        self._outbox = outbox
        self._snapshot = snapshot
        self._held = held
        self._clock = clock
        self._sending = Lock()
        self._streak = 0
        self._new_at = self._retry_at = 0.0
        self._failure = self._fault = ""

    @property
    def trouble(self) -> str:
        return self._fault or self._failure

    def step(self) -> None:
        before = self.trouble
        with self._sending:
            self._fault = self._channel.tend()
            if entry := self._next():
                self._attempt(entry)
                self.wake()
        if self.trouble and not before:
            log.warning("cannot notify %s: %s", self._name, self.trouble)
        elif before and not self.trouble:
            log.info("can notify %s again", self._name)

    def trial(self, notice: Notice) -> str:
        """Sends at once, past the outbox. Returns what went wrong, if anything."""
        if not self._sending.acquire(timeout=TIMEOUT_S):
            return self.trouble or "it is busy with other notifications; try again"
        try:
            self._send(notice, None)
        except Undelivered as failure:
            return str(failure)
        else:
            # Whoever has just repaired the receiver should not have to wait for the next retry.
            self._streak, self._new_at, self._retry_at = 0, 0.0, 0.0
            self._failure = self._fault = ""
            return ""
        finally:
            self._sending.release()

    def join(self, timeout_s: float) -> None:
        super().join(timeout_s)
        self._channel.close()

    def _next(self) -> Entry | None:
        now = self._clock()
        if now < self._new_at:
            return None
        with self._outbox.lock:
            due = (
                entry
                for entry in self._outbox.heads()
                if entry.due_at <= now and not self._held(entry.notice.camera)
            )
            if not self._streak:
                return next(due, None)
            entry = min(due, key=lambda entry: (entry.failures > 0, entry.tried_at), default=None)
        return None if entry and entry.failures and now < self._retry_at else entry

    def _attempt(self, entry: Entry) -> None:
        try:
            self._deliver(entry)
        except Undelivered as failure:
            self._back_off(entry, failure)
            return
        self._streak, self._failure = 0, ""
        self._outbox.delivered(entry)
        self._outbox.save()
        self.delivered += 1
        self.last_delivered = datetime.now(UTC)

    def _deliver(self, entry: Entry) -> None:
        notice = entry.notice
        pictured = self._channel.takes_pictures and notice.step != "closed"
        jpeg = self._snapshot(notice.alert) if pictured else None
        try:
            self._send(notice, jpeg)
        except Undelivered:
            if not jpeg or entry.failures < FAILURES_WITH_PICTURE:
                raise
            # Some servers take no attachments, or only small ones.
            self._send(notice, None)

    def _send(self, notice: Notice, jpeg: bytes | None) -> None:
        try:
            self._channel.send(notice, jpeg)
        except Undelivered:
            raise
        except Exception as error:
            # Its text and traceback could quote the URL.
            raise Undelivered(f"sending raised {type(error).__name__}; check the URL") from None

    def _back_off(self, entry: Entry, failure: Undelivered) -> None:
        now = self._clock()
        self.failed += 1
        self._failure = str(failure)
        entry.failures += 1
        entry.tried_at = now
        if not self._streak:
            entry.due_at = now + _pause_s(entry.strikes, MAX_SET_ASIDE_S)
            entry.strikes += 1
        self._new_at = now + max(failure.wait_s, FIRST_PAUSE_S if self._streak else 0.0)
        self._retry_at = now + _pause_s(self._streak, MAX_PAUSE_S)
        self._streak += 1


def _pause_s(failures: int, longest_s: float) -> float:
    return min(FIRST_PAUSE_S * (1 << min(failures, 20)), longest_s) * random.uniform(0.8, 1.0)
