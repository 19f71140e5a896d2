"""One receiver's notices, and its place in the alert log."""

import json
import sqlite3
from collections.abc import Callable, Collection, Iterator
from dataclasses import astuple, dataclass
from threading import RLock

from oddframe.service.notify.notice import Notice
from oddframe.service.runtime.clock import Expiry
from oddframe.service.store.database import Database, StoreError

MAX_WAITING = 10_000
MAX_AGE_S = 7 * 86_400


@dataclass(slots=True)
class Entry:
    """What is known of its attempts is not stored: a restart tries everything afresh."""

    number: int
    queued_us: int
    notice: Notice
    failures: int = 0
    strikes: int = 0
    tried_at: float = 0.0
    due_at: float = 0.0
    words_only: bool = False


class Outbox:
    """It works in memory, and `save` stores its notices and its cursor in one transaction.

    So a disk that takes no writes stops nothing. Nor does a crash then lose anything: the stored
    cursor is still before the unsaved notices, and the alert log makes them again.

    `followed` has the open alerts that concern the receiver: their camera, and the revision
    that it was last given, or None if it has not been told. Hold `lock` to use it or `cursor`.
    """

    def __init__(
        self, database: Database, name: str, log_end: int, on_drop: Callable[[str], None]
    ) -> None:
        self.lock = RLock()
        self._database = database
        self._name = name
        self._on_drop = on_drop
        with database.read() as db:
            found = db.execute("SELECT state FROM receivers WHERE name = ?", [name]).fetchall()
            rows = db.execute(
                "SELECT number, queued_us, id, step, alert, camera, kind, body FROM outbox "
                "WHERE receiver = ? ORDER BY number",
                [name],
            ).fetchall()
        self._saved_state: str = found[0][0] if found else ""
        state = json.loads(self._saved_state or "{}")
        self.cursor: int = state.get("cursor", log_end)
        self.followed: dict[str, tuple[str, int | None]] = state.get("followed", {})
        self._standing: dict[str, tuple[str, str]] = state.get("standing", {})
        self._entries = {row[0]: Entry(row[0], row[1], Notice(*row[2:])) for row in rows}
        self._number = max(self._entries, default=0)
        self._added: dict[int, Entry] = {}
        self._removed: list[int] = []

    def __len__(self) -> int:
        return len(self._entries)

    def standing(self) -> set[tuple[str, str]]:
        """The camera and kind of each alert whose opening has been delivered, but no closing."""
        with self.lock:
            return {(camera, kind) for camera, kind in self._standing.values()}

    def add(self, notice: Notice, now_s: float) -> None:
        with self.lock:
            self._number += 1
            entry = Entry(self._number, round(now_s * 1e6), notice)
            self._entries[entry.number] = self._added[entry.number] = entry
            if len(self._entries) > MAX_WAITING:
                self._drop(next(iter(self._entries.values())), "overflow")

    def expire(self, expiry: Expiry) -> None:
        with self.lock:
            for entry in [e for e in self._entries.values() if e.queued_us / 1e6 in expiry]:
                self._drop(entry, "age")

    def heads(self) -> Iterator[Entry]:
        """Each alert's earliest notice, oldest first. Hold `lock` while iterating."""
        seen = set()
        for entry in self._entries.values():
            if entry.notice.alert not in seen:
                seen.add(entry.notice.alert)
                yield entry

    def delivered(self, entry: Entry) -> None:
        notice = entry.notice
        with self.lock:
            # The closing of an alert may have been dropped while this was on its way.
            if entry.number in self._entries and notice.step != "closed":
                self._standing[notice.alert] = (notice.camera, notice.kind)
            self._remove(entry)

    def forget(self, alert: str) -> None:
        """No closing will be sent for it."""
        with self.lock:
            self.followed.pop(alert, None)
            self._standing.pop(alert, None)

    def save(self) -> None:
        """On failure the next call makes up for it."""
        with self.lock:
            state = json.dumps(
                {"cursor": self.cursor, "followed": self.followed, "standing": self._standing}
            )
            if state == self._saved_state and not self._added and not self._removed:
                return
            try:
                # The last of the disk is for alerts, from which these can be made again.
                if self._added and not self._database.has_room():
                    return
                self._database.write(lambda db: self._write(db, state), vital=False)
            except StoreError:
                return
            self._saved_state, self._added, self._removed = state, {}, []

    def _write(self, db: sqlite3.Connection, state: str) -> None:
        name = self._name
        db.executemany(
            "DELETE FROM outbox WHERE receiver = ? AND number = ?",
            [(name, number) for number in self._removed],
        )
        db.executemany(
            "INSERT INTO outbox VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [(name, e.number, e.queued_us, *astuple(e.notice)) for e in self._added.values()],
        )
        db.execute("REPLACE INTO receivers VALUES (?, ?)", [name, state])

    def _drop(self, entry: Entry, cause: str) -> None:
        self._remove(entry)
        self._on_drop(cause)

    def _remove(self, entry: Entry) -> None:
        if entry.notice.step == "closed":
            self._standing.pop(entry.notice.alert, None)
        if self._entries.pop(entry.number, None) and not self._added.pop(entry.number, None):
            self._removed.append(entry.number)


def retire_others(db: sqlite3.Connection, names: Collection[str], expiry: Expiry) -> None:
    """One that comes back gets what was waiting for it, but not what happened meanwhile."""
    others = f"NOT IN ({','.join('?' * len(names))})"
    db.execute(f"DELETE FROM receivers WHERE name {others}", [*names])
    rows = db.execute(
        f"SELECT receiver, number, queued_us FROM outbox WHERE receiver {others}", [*names]
    )
    db.executemany(
        "DELETE FROM outbox WHERE receiver = ? AND number = ?",
        [(name, number) for name, number, queued_us in rows if queued_us / 1e6 in expiry],
    )
