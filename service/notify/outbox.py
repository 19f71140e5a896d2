"""One receiver's notifications, and its place in the alert log."""

import json
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from threading import RLock

from oddframe.service.notify.notification import Notification
from oddframe.service.runtime.clock import Expiry
from oddframe.service.store.database import Database, StoreError, Transaction
from oddframe.service.store.notifications import read_outbox, write_outbox

MAX_WAITING = 10_000
MAX_AGE_S = 7 * 86_400

log = logging.getLogger(__name__)


@dataclass(slots=True)
class QueuedNotification:
    """A notification and its attempts. Those are not stored: a restart tries everything afresh."""

    number: int
    queued_us: int
    notification: Notification
    failures: int = 0
    strikes: int = 0
    tried_at: float = 0.0
    due_at: float = 0.0
    words_only: bool = False
    # For an outage: what those of one message have in common, and since when it has been ready.
    gathering: tuple[str, float] | None = None


@dataclass
class FollowUp:
    """An alert that the receiver should acknowledge. `escalated`: another passed it to this one."""

    told_s: float
    repeats: int = 0
    escalated: bool = False
    passed_on: bool = False


class NotificationOutbox:
    """The notifications that wait for one receiver.

    It works in memory, and `save` stores them and the cursor in one transaction. So a disk that
    takes no writes stops nothing. Nor does a crash then lose anything: the stored cursor is still
    before the unsaved notifications, and the alert log makes them again.

    `followed` has the open alerts that concern the receiver: their camera, and the revision
    that it was last given, or None if it has not been told. `delayed` has those that are held for
    an entry delay. `reported` is the day of the last morning report that was due. Hold `lock` to
    change these, `follow_ups` or `cursor`.
    """

    def __init__(self, database: Database, name: str, log_end: int) -> None:
        self.lock = RLock()
        self.dropped = Counter(overflow=0, age=0, unreadable=0)
        self._database = database
        self._name = name
        with database.read() as db:
            self._saved_state, rows = read_outbox(db, name)
        state = json.loads(self._saved_state or "{}")
        self.cursor: int = state.get("cursor", log_end)
        self.followed: dict[str, tuple[str, int | None]] = state.get("followed", {})
        self.delayed: list[str] = state.get("delayed", [])
        self.reported: str | None = state.get("reported")
        self.follow_ups = {id: FollowUp(**each) for id, each in state.get("follow_ups", {}).items()}
        # Its receiver is being removed, so nothing more is sent or stored.
        self.closed = False
        self._entries = {
            number: QueuedNotification(number, queued_us, Notification(*fields))
            for number, queued_us, *fields in rows
        }
        self._standing: dict[str, tuple[str, str]] = {
            id: each for id, each in state.get("standing", {}).items() if self._will_close(id)
        }
        self._number = max(self._entries, default=0)
        self._added: dict[int, QueuedNotification] = {}
        self._removed: list[int] = []
        # Before anything can be recorded: a crash must not make a new receiver new again.
        self.save()

    def __len__(self) -> int:
        return len(self._entries)

    def standing(self) -> set[tuple[str, str]]:
        """The camera and kind of each alert whose opening has been delivered, but no closing."""
        with self.lock:
            return {(camera, kind) for camera, kind in self._standing.values()}

    def add(self, notification: Notification, now_s: float) -> None:
        with self.lock:
            self._number += 1
            entry = QueuedNotification(self._number, round(now_s * 1e6), notification)
            self._entries[entry.number] = self._added[entry.number] = entry
            if len(self._entries) > MAX_WAITING:
                self._drop(next(iter(self._entries.values())), "overflow")

    def follow_up(self, alert: str, new: FollowUp) -> FollowUp:
        """Returns the one in force: an alert that has one keeps it."""
        with self.lock:
            if alert not in self.follow_ups and len(self.follow_ups) >= MAX_WAITING:
                del self.follow_ups[next(iter(self.follow_ups))]
                self.count_drop("overflow")
            return self.follow_ups.setdefault(alert, new)

    def is_failing(self, alert: str) -> bool:
        with self.lock:
            return any(entry.failures for entry in self._entries_of(alert))

    def withdraw(self, alert: str) -> None:
        """It needs no answer any more, so the reminders that still wait are not sent."""
        with self.lock:
            del self.follow_ups[alert]
            entries = self._entries_of(alert)
            # Who never heard of it has no use for what followed the escalation either.
            unheard = entries and entries[0].notification.step == "escalated"
            if unheard := unheard and alert not in self._standing:
                self.forget(alert)
            for entry in entries:
                if unheard or entry.notification.step in ("repeated", "escalated"):
                    self._remove(entry)

    def expire(self, expiry: Expiry) -> None:
        with self.lock:
            for entry in [e for e in self._entries.values() if e.queued_us / 1e6 in expiry]:
                self._drop(entry, "age")

    def heads(self) -> Iterator[QueuedNotification]:
        """Each alert's earliest notification, oldest first. Hold `lock` while iterating."""
        seen = set()
        for entry in self._entries.values():
            if entry.notification.alert not in seen:
                seen.add(entry.notification.alert)
                yield entry

    def delivered(self, entry: QueuedNotification) -> None:
        notification = entry.notification
        with self.lock:
            # The closing of an alert may have been dropped while this was on its way.
            if self._will_close(notification.alert):
                self._standing[notification.alert] = (notification.camera, notification.kind)
            self._remove(entry)

    def forget(self, alert: str) -> None:
        """No closing will be sent for it."""
        with self.lock:
            self.followed.pop(alert, None)
            self._standing.pop(alert, None)

    def save(self) -> bool:
        """Whether all is stored. If not, the next call makes up for it."""
        with self.lock:
            state = json.dumps(
                {
                    "cursor": self.cursor,
                    "followed": self.followed,
                    "standing": self._standing,
                    "delayed": self.delayed,
                    "reported": self.reported,
                    "follow_ups": {id: vars(each) for id, each in self.follow_ups.items()},
                }
            )
            if state == self._saved_state and not self._added and not self._removed:
                return True
            try:
                # The last of the disk is for alerts, from which these can be made again.
                if self.closed or (self._added and not self._database.has_room()):
                    return False
                self._database.write(lambda db: self._write(db, state), vital=False)
            except StoreError:
                return False
            self._saved_state, self._added, self._removed = state, {}, []
            return True

    def count_drop(self, cause: str) -> None:
        if not self.dropped[cause]:
            log.warning("notifications for %s are being dropped; cause: %s", self._name, cause)
        self.dropped[cause] += 1

    def _will_close(self, alert: str) -> bool:
        waiting = (entry.notification for entry in self._entries.values())
        return alert in self.followed or any(
            n.alert == alert and n.step == "closed" for n in waiting
        )

    def _entries_of(self, alert: str) -> list[QueuedNotification]:
        return [entry for entry in self._entries.values() if entry.notification.alert == alert]

    def _write(self, db: Transaction, state: str) -> None:
        rows = [(e.number, e.queued_us, *astuple(e.notification)) for e in self._added.values()]
        write_outbox(db, self._name, state, rows, self._removed)

    def _drop(self, entry: QueuedNotification, cause: str) -> None:
        self._remove(entry)
        self.count_drop(cause)

    def _remove(self, entry: QueuedNotification) -> None:
        if entry.notification.step == "closed":
            self._standing.pop(entry.notification.alert, None)
        if self._entries.pop(entry.number, None) and not self._added.pop(entry.number, None):
            self._removed.append(entry.number)
