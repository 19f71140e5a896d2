"""Makes the media's folders and the record agree again, after a crash or a restored backup."""

import re
import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock

from oddframe.service.store.alerts import last_number
from oddframe.service.store.database import Database
from oddframe.service.store.media import (
    ALERTS_PER_FOLDER,
    FILE_NAME,
    FOLDERS,
    File,
    Media,
    files_of,
    note,
)

_DRAFT = re.compile(r"\.[0-9a-f]{32}\.tmp")


def sweep(database: Database, media: Media, saving: Lock) -> Iterator[None]:
    """Yields after each thousand alerts. No file is being written while it looks.

    A file that has no row stays, unless it is an earlier cut of a video that is there. It may be
    from a database that was moved away, or later than one that was restored.
    """
    with database.read() as db:
        highest = last_number(db, "alerts")
    for first in range(0, highest + 2, ALERTS_PER_FOLDER):
        with saving:
            database.write(partial(_mend, media, first))
        yield


def _mend(media: Media, first: int, db: sqlite3.Connection) -> None:
    last = first + ALERTS_PER_FOLDER - 1
    folders = [File(first, kind).under(media.data_dir).parent for kind in FOLDERS]
    found = {path for folder in folders if folder.is_dir() for path in folder.iterdir()}
    known = {file.under(media.data_dir): file for file in files_of(db, first, last)}
    _adopt_snapshots(db, media, first, last, found - known.keys(), known)
    videos = {file.alert: file for file in known.values() if file.kind == "clip"}
    for path in found - known.keys():
        name = FILE_NAME.fullmatch(path.name)
        if _DRAFT.fullmatch(path.name):
            path.unlink(missing_ok=True)
        elif name and name[2] and (video := videos.get(int(name[1]))):
            is_there = video.under(media.data_dir) in found
            if is_there and int(name[2]) < video.revision:
                path.unlink(missing_ok=True)
            elif not is_there and int(name[2]) > video.revision:
                del known[video.under(media.data_dir)]
                videos[video.alert] = _adopt_cut(db, video, int(name[2]), path)
    # A folder that is missing altogether may be a volume that has yet to be mounted.
    media.delete(db, [f for path, f in known.items() if path not in found and path.parent.is_dir()])


def _adopt_cut(db: sqlite3.Connection, video: File, revision: int, path: Path) -> File:
    """The video was cut again after the database was backed up. Its masks are not known."""
    later = replace(video, revision=revision, size_bytes=path.stat().st_size)
    db.execute(
        "UPDATE media SET revision = ?, size_bytes = ? WHERE alert = ? AND kind = 'clip'",
        [revision, later.size_bytes, video.alert],
    )
    db.execute("UPDATE clips SET masks = '[]' WHERE alert = ?", [video.alert])
    return later


def _adopt_snapshots(
    db: sqlite3.Connection,
    media: Media,
    first: int,
    last: int,
    strays: set[Path],
    known: dict[Path, File],
) -> None:
    """A migration cannot see files, so snapshots older than the `media` table get rows here."""
    query = "SELECT number FROM alerts WHERE number BETWEEN ? AND ? AND snapshot = 'stored'"
    for (number,) in db.execute(query, [first, last]).fetchall() if strays else ():
        if (path := File(number, "snapshot").under(media.data_dir)) in strays:
            status = path.stat()
            known[path] = File(number, "snapshot", size_bytes=status.st_size)
            # Their age counts from now, so that an upgrade deletes nothing.
            note(db, known[path])
