"""Each alert's picture, as a file. The oldest media makes way when the disk is full."""

import logging
import sqlite3
from pathlib import Path

from oddframe.service.store.database import Database
from oddframe.service.store.media import FOLDERS, MediaFile, MediaStore, is_full, note

DISK_FULL = "the disk is full, and no older media can make way; free some space"

log = logging.getLogger(__name__)


class SnapshotStore:
    """Saves each alert's picture. `failed` counts those that could not be saved."""

    def __init__(self, database: Database) -> None:
        self.media = MediaStore(database)
        self.failed = 0
        self._failing = False

    def path(self, number: int) -> Path:
        return MediaFile(number, "snapshot").under(self.media.data_dir)

    def save(self, db: sqlite3.Connection, number: int, jpeg: bytes) -> bool:
        """Part of the alert's transaction. On failure an earlier picture of it stays."""
        file = MediaFile(number, "snapshot", size_bytes=len(jpeg))
        try:
            self.media.write(file, jpeg, lambda: self.media.make_room(db, len(jpeg), number))
        except OSError as error:
            self.failed += 1
            if not self._failing:
                folder = self.media.data_dir / FOLDERS["snapshot"]
                log.warning("snapshots cannot be saved in %s: %s", folder, error.strerror)
            self._failing = True
            if is_full(error):
                _mark_as_lacking_video(db, number)
        else:
            note(db, file)
            self._failing = False
        return not self._failing


def _mark_as_lacking_video(db: sqlite3.Connection, number: int) -> None:
    """Where a picture does not fit, nor will a video. It is still owed, in case room is made."""
    update = "UPDATE alerts SET clip = 'failed' WHERE number = ? AND clip = 'pending'"
    if db.execute(update, [number]).rowcount:
        db.execute("UPDATE clips SET detail = ? WHERE alert = ?", [DISK_FULL, number])
