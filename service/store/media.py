"""Alerts' snapshots and videos: where the files lie, and which make way first.

A file is written before its row and deleted before its row. So a crash can leave a new file with
no row, or a row with no file, and `retention.sweep` mends what it safely can.
"""

import errno
import logging
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from oddframe.models.core.atomic import write_atomically
from oddframe.service.runtime.clock import CLOCK, Expiry
from oddframe.service.store.database import Database

# Each is also the column of `alerts` that holds its status.
MediaKind = Literal["snapshot", "clip"]

FOLDERS: dict[MediaKind, str] = {"snapshot": "snapshots", "clip": "clips"}
ALERTS_PER_FOLDER = 1000
# Alerts that arrive meanwhile wait for the deleting to end.
MAX_EVICTIONS = 512

# Its groups are the alert's number and a video's revision.
FILE_NAME = re.compile(r"([0-9]{1,15})(?:\.jpg|-([0-9]{1,15})\.mp4)")

_FILE = "SELECT alert, media.kind, media.revision, size_bytes FROM media"

DISK_FULL = "the disk is full, and no older media can make way; free some space"

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class MediaFile:
    """A snapshot or a video. `alert` is the alert's row, never its id, which is a worker's text."""

    alert: int
    kind: MediaKind
    revision: int = 0
    size_bytes: int = 0

    def under(self, data_dir: Path) -> Path:
        video = self.kind == "clip"
        name = f"{self.alert}-{self.revision}.mp4" if video else f"{self.alert}.jpg"
        return data_dir / FOLDERS[self.kind] / str(self.alert // ALERTS_PER_FOLDER) / name


class MediaStore:
    """Writes and deletes media files. `evicted` counts those deleted for room on a full disk."""

    def __init__(self, database: Database) -> None:
        self.data_dir = database.path.parent
        self.evicted: Counter[MediaKind] = Counter()
        self._reserve = database.reserve

    def highest_alert(self) -> int:
        """The highest number that a file on the disk has, whether it has a row or not."""
        folders = [path for name in FOLDERS.values() for path in self.data_dir.glob(f"{name}/*")]
        highest = 0
        for number, folder in sorted(
            ((int(path.name), path) for path in folders if path.name.isdecimal()), reverse=True
        ):
            if (number + 1) * ALERTS_PER_FOLDER > highest:
                names = (FILE_NAME.fullmatch(path.name) for path in folder.glob("*"))
                highest = max([highest, *(int(name[1]) for name in names if name)])
        return highest

    def write(self, file: MediaFile, content: bytes, make_room: Callable[[], bool]) -> None:
        """Raises `OSError`."""
        # While the reserve is drawn on, what looks free was released for the database.
        if self._reserve.whole:
            try:
                return write_atomically(file.under(self.data_dir), content)
            except OSError as error:
                if not is_full(error):
                    raise
        if not make_room():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_atomically(file.under(self.data_dir), content)

    def make_room(self, db: sqlite3.Connection, wanted_bytes: int, spared: int = 0) -> bool:
        """Deletes nothing if that would not be enough. `spared` is an alert's number."""
        others = (file for file in expendable(db) if file.alert != spared)
        files = enough(others, wanted_bytes)
        if sum(file.size_bytes for file in files) < wanted_bytes:
            return False
        self.delete(db, files)
        self.evicted.update(file.kind for file in files)
        return True

    def delete(self, db: sqlite3.Connection, files: Iterable[MediaFile]) -> None:
        for file in files:
            file.under(self.data_dir).unlink(missing_ok=True)
            db.execute("DELETE FROM media WHERE alert = ? AND kind = ?", [file.alert, file.kind])
            db.execute(f"UPDATE alerts SET {file.kind} = 'deleted' WHERE number = ?", [file.alert])


def note(
    db: sqlite3.Connection,
    file: MediaFile,
    span_us: tuple[int, int] | tuple[None, None] = (None, None),
) -> None:
    """Record a file that is on the disk."""
    saved_us = round(1e6 * CLOCK.now())
    db.execute(
        "INSERT OR REPLACE INTO media "
        "SELECT ?1, ?2, ?3, min(start_us, ?4), ?4, ?5, ?6, ?7 FROM alerts WHERE number = ?1",
        [file.alert, file.kind, file.revision, saved_us, file.size_bytes, *span_us],
    )


def files_of(db: sqlite3.Connection, first: int, last: int) -> list[MediaFile]:
    """Those of the alerts with these numbers and all between."""
    query = f"{_FILE} WHERE alert BETWEEN ? AND ?"
    return [MediaFile(*row) for row in db.execute(query, [first, last])]


def expired(db: sqlite3.Connection, expiry: Expiry, limit: int) -> list[MediaFile]:
    """Some of the unprotected files that were saved too long ago."""
    files: list[MediaFile] = []
    for saved_us in expiry.ranges_us():
        rows = db.execute(
            f"{_FILE} INDEXED BY media_by_saving CROSS JOIN alerts ON number = alert "
            "WHERE saved_us >= ? AND saved_us < ? AND NOT protected LIMIT ?",
            [*saved_us, limit - len(files)],
        )
        files += (MediaFile(*row) for row in rows)
    return files


def expendable(db: sqlite3.Connection) -> Iterator[MediaFile]:
    """In their alerts' order, but those with a verdict last: a detector is trained on them."""
    for reviewed in (False, True):
        rows = db.execute(
            f"{_FILE} CROSS JOIN alerts ON number = alert WHERE NOT protected "
            "AND (verdict IS NOT NULL) = ? ORDER BY alert, media.kind DESC LIMIT ?",
            [reviewed, MAX_EVICTIONS],
        ).fetchall()
        yield from (MediaFile(*row) for row in rows)
        if len(rows) == MAX_EVICTIONS:
            return


def enough(files: Iterable[MediaFile], wanted_bytes: float) -> list[MediaFile]:
    """The first files that add up to a size, or as many as may be deleted at once."""
    taken = []
    for file in islice(files, MAX_EVICTIONS):
        if wanted_bytes <= 0:
            break
        taken.append(file)
        wanted_bytes -= file.size_bytes
    return taken


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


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
