"""Each alert's picture, as a file. The oldest make way when the disk is full."""

import errno
import logging
import os
import sqlite3
from contextlib import suppress
from pathlib import Path

from oddframe.models.atomic import write_atomically
from oddframe.service.store.database import Database

MAX_EVICTIONS = 16

log = logging.getLogger(__name__)


class Snapshots:
    def __init__(self, database: Database) -> None:
        self._folder = database.path.parent / "snapshots"
        self._reserve = database.reserve
        self._failing = False
        self.failed = 0
        self.evicted = 0

    def path(self, number: int) -> Path:
        """Named by the alert's row, never by its id, which is a worker's text."""
        return self._folder / str(number // 1000) / f"{number}.jpg"

    def save(self, db: sqlite3.Connection, number: int, jpeg: bytes) -> bool:
        """Part of the alert's transaction. On failure an earlier picture of it stays."""
        try:
            self._save(db, number, jpeg)
        except OSError as error:
            self.failed += 1
            if not self._failing:
                log.warning("snapshots cannot be saved in %s: %s", self._folder, error.strerror)
            self._failing = True
        else:
            self._failing = False
        return not self._failing

    def _save(self, db: sqlite3.Connection, number: int, jpeg: bytes) -> None:
        # While the reserve is drawn on, what looks free was released for the database.
        if self._reserve.whole:
            try:
                return write_atomically(self.path(number), jpeg)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
        if self._evict(db, number, len(jpeg)) < len(jpeg):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_atomically(self.path(number), jpeg)

    def _evict(self, db: sqlite3.Connection, spared: int, wanted_bytes: int) -> int:
        freed_bytes = 0
        for (number,) in db.execute(
            "SELECT number FROM alerts WHERE snapshot = 'stored' AND number != ? "
            "ORDER BY start_us LIMIT ?",
            [spared, MAX_EVICTIONS],
        ).fetchall():
            if freed_bytes >= wanted_bytes:
                break
            with suppress(FileNotFoundError):
                freed_bytes += self.path(number).stat().st_size
                self.path(number).unlink()
                self.evicted += 1
            db.execute("UPDATE alerts SET snapshot = 'deleted' WHERE number = ?", [number])
        return freed_bytes
