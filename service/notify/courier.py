"""One receiver's thread: it empties the outbox, and decides what to try next after a failure."""

import logging
import random
import time
from collections.abc import Callable
from datetime import datetime
from threading import Lock

from oddframe.service.notify.notice import (
    Channel,
    Notice,
    PictureLost,
    Unanswered,
    Undelivered,
    trial_picture,
)
from oddframe.service.notify.outbox import Entry, Outbox
from oddframe.service.notify.replies import Attempt
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.runtime.loop import Loop

TICK_S = 0.25
FIRST_PAUSE_S = 0.5
MAX_PAUSE_S = 30.0
MAX_SET_ASIDE_S = 300.0
FAILURES_WITH_PICTURE = 2
TRIAL_WAITS_S = 35.0
# One message can be several requests, and a slow service may use up the timeouts of each.
STUCK_S = 600.0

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
        super().__init__(f"notify {name}", self.step, TICK_S, stuck_s=STUCK_S)
        self.delivered = 0
        self.failed = 0
        self.without_picture = 0
        self.last_delivered: datetime | None = None
        self.last_attempt: Attempt | None = None
        self._name = name
        self._channel = channel
        self._outbox = outbox
        self._snapshot = snapshot
        self._held = held
        self._clock = clock
        self._sending = Lock()
        self._streak = 0
        self._new_at = self._retry_at = 0.0
        self._fault = ""

    @property
    def trouble(self) -> str:
        last = self.last_attempt
        return self._fault or (last.problem if last and not last.delivered else "")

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

    def trial(self, notice: Notice) -> Attempt | None:
        """Sends at once, past the outbox. Returns None if another message is in the way."""
        if not self._sending.acquire(timeout=TRIAL_WAITS_S):
            return None
        try:
            problem = self._send(notice, trial_picture() if self._channel.takes_pictures else None)
        except Undelivered as failure:
            self._new_at = max(self._new_at, self._clock() + failure.wait_s)
            return self._note(notice, str(failure), delivered=False)
        else:
            # Whoever has just repaired the receiver should not have to wait for the next retry.
            self._streak, self._new_at, self._retry_at, self._fault = 0, 0.0, 0.0, ""
            return self._note(notice, problem, delivered=True)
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
            problem = self._deliver(entry)
        except Undelivered as failure:
            self._back_off(entry, failure)
            self._note(entry.notice, str(failure), delivered=False)
            return
        self._streak = 0
        self.last_delivered = self._note(entry.notice, problem, delivered=True).at
        self._outbox.delivered(entry)
        self._outbox.save()
        self.without_picture += bool(problem)
        self.delivered += 1

    def _note(self, notice: Notice, problem: str, *, delivered: bool) -> Attempt:
        self.last_attempt = Attempt(
            delivered=delivered, problem=problem, at=CLOCK.utc(), test=notice.step == "test"
        )
        return self.last_attempt

    def _deliver(self, entry: Entry) -> str:
        notice = entry.notice
        if not entry.words_only:
            pictured = self._channel.takes_pictures and notice.step != "closed"
            jpeg = self._snapshot(notice.alert) if pictured else None
            try:
                return self._send(notice, jpeg)
            except Unanswered:
                # Each further upload could arrive too, and be just as slow.
                entry.words_only = bool(jpeg)
                raise
            except Undelivered as failure:
                # A server that takes only small requests may hang up without saying so.
                if not jpeg or failure.wait_s or entry.failures < FAILURES_WITH_PICTURE:
                    raise
        self._send(notice, None)
        return str(PictureLost())

    def _send(self, notice: Notice, jpeg: bytes | None) -> str:
        """Returns why the picture is missing, if it is."""
        try:
            self._channel.send(notice, jpeg)
        except PictureLost as loss:
            return str(loss)
        except Undelivered:
            raise
        except Exception as error:
            # Its text and traceback could quote the URL.
            raise Undelivered(f"sending failed ({type(error).__name__}); check the URL") from None
        return ""

    def _back_off(self, entry: Entry, failure: Undelivered) -> None:
        now = self._clock()
        self.failed += 1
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
