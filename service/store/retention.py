"""Deletes media, scores and alerts that are too old or too many, and mends the media's record.

Ages are measured over the clock's periods, which are carried here from one run to the next.
"""

import math
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Lock

from pydantic import TypeAdapter

from oddframe.service.config.settings import Settings
from oddframe.service.runtime.clock import CLOCK, ClockPeriod, Expiry
from oddframe.service.store.alerts import last_number
from oddframe.service.store.database import Database, StoreError
from oddframe.service.store.media import (
    ALERTS_PER_FOLDER,
    FILE_NAME,
    FOLDERS,
    MediaFile,
    MediaStore,
    enough,
    expendable,
    expired,
    files_of,
    note,
)
from oddframe.service.store.scores import ScoreStore
from oddframe.service.store.spans import forget_until

GB = 1e9
_DAY_S = 86_400
# An alert that arrives meanwhile waits for the step to end.
_PER_STEP = 100
_DRAFT = re.compile(r"\.[0-9a-f]{32}\.tmp")

KEEP_EVERY_S = 10.0

_JSON = TypeAdapter(list[ClockPeriod])


class Retention:
    """Keeps alerts, media and scores within their limits of age and size.

    Protected alerts and their media stay, whatever the limits; so do open alerts.
    Deleting is a vital write: on a full disk it is the way out.
    """

    def __init__(
        self, settings: Settings, database: Database, media: MediaStore, scores: ScoreStore
    ) -> None:
        self.media_bytes = 0
        self.problem = ""
        self._settings = settings
        self._database = database
        self._media = media
        self._scores = scores

    def steps(self) -> Iterator[None]:
        """One pass, which yields after each short transaction."""
        yield from self._expire(self._expire_alerts, self._settings.alert_retention_days)
        yield from self._expire(self._expire_media, self._settings.media_retention_days)
        yield from self._limit_media()
        if wanted_bytes := self._database.reserve.wanted_bytes():
            # Or a disk that oddframe filled itself would stay full, and keep no scores, for ever.
            self._database.write(lambda db: self._media.make_room(db, wanted_bytes))
        while self._scores.trim(self._settings.score_max_gb * GB):
            yield

    def _expire(
        self, step: Callable[[Expiry, sqlite3.Connection], int], days: float
    ) -> Iterator[None]:
        # Asked anew for each step: the clock may be set back between two.
        while self._database.write(lambda db: step(CLOCK.expiry(days * _DAY_S), db)) == _PER_STEP:
            yield

    def _expire_alerts(self, expiry: Expiry, db: sqlite3.Connection) -> int:
        # Its times are by a worker's clock. When it was stored is by the one that is watched.
        candidates = (
            row
            for start_us in expiry.ranges_us()
            for row in db.execute(
                "SELECT number, id, strftime('%s', json_extract(body, '$.end')) + 0, "
                "(SELECT raised_s FROM clips WHERE alert = number) "
                "FROM alerts INDEXED BY alerts_by_start "
                "WHERE start_us >= ? AND start_us < ? AND state = 'closed' AND NOT protected",
                start_us,
            )
        )
        old = (
            (number, id, stamps_s[0])
            for number, id, *stamps_s in candidates
            if all(stamp_s is None or stamp_s in expiry for stamp_s in stamps_s)
        )
        rows = list(islice(old, _PER_STEP))
        for number, id, end_s in rows:
            # One that a wrong clock has stamped with a later time says nothing of the days before.
            if end_s is not None and end_s < expiry.before_s:
                forget_until(db, number, (end_s + 1) * 1_000_000)
            delete_alert(db, self._media, number, id)
        return len(rows)

    def _expire_media(self, expiry: Expiry, db: sqlite3.Connection) -> int:
        files = expired(db, expiry, _PER_STEP)
        self._media.delete(db, files)
        return len(files)

    def _limit_media(self) -> Iterator[None]:
        query = "SELECT coalesce(sum(size_bytes), 0) FROM media"
        [(self.media_bytes,)] = self._database.rows(query)
        limit_bytes = math.floor(self._settings.media_max_gb * GB)

        def step(db: sqlite3.Connection) -> int:
            files = enough(islice(expendable(db), _PER_STEP), self.media_bytes - limit_bytes)
            self._media.delete(db, files)
            return sum(file.size_bytes for file in files)

        while self.media_bytes > limit_bytes and (freed_bytes := self._database.write(step)):
            self.media_bytes -= freed_bytes
            yield
        self.problem = (
            f"protected alerts hold {self.media_bytes / GB:.3g} GB of media, so no other is kept; "
            f"raise media_max_gb from {self._settings.media_max_gb:g}, or unprotect some"
            if self.media_bytes > limit_bytes
            else ""
        )


def delete_alert(db: sqlite3.Connection, media: MediaStore, number: int, id: str) -> None:
    media.delete(db, files_of(db, number, number))
    db.execute("DELETE FROM alert_events WHERE json_extract(message, '$.id') = ?", [id])
    db.execute("DELETE FROM clips WHERE alert = ?", [number])
    db.execute("DELETE FROM alerts WHERE number = ?", [number])


def set_protected(db: sqlite3.Connection, alert_id: str, protected: bool) -> bool:
    """Whether that changed it."""
    update = "UPDATE alerts SET protected = ?1 WHERE id = ?2 AND protected != ?1"
    return db.execute(update, [protected, alert_id]).rowcount > 0


def sweep(database: Database, media: MediaStore, saving: Lock) -> Iterator[None]:
    """Makes the media's folders and the record agree, after a crash or a restored backup.

    Yields after each thousand alerts. No file is being written while it looks.
    A file that has no row stays, unless it is an earlier cut of a video that is there. It may be
    from a database that was moved away, or later than one that was restored.
    """
    with database.read() as db:
        highest = last_number(db, "alerts")
    for first in range(0, highest + 2, ALERTS_PER_FOLDER):
        with saving:
            database.write(partial(_mend, media, first))
        yield


def _mend(media: MediaStore, first: int, db: sqlite3.Connection) -> None:
    last = first + ALERTS_PER_FOLDER - 1
    folders = [MediaFile(first, kind).under(media.data_dir).parent for kind in FOLDERS]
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


def _adopt_cut(db: sqlite3.Connection, video: MediaFile, revision: int, path: Path) -> MediaFile:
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
    media: MediaStore,
    first: int,
    last: int,
    strays: set[Path],
    known: dict[Path, MediaFile],
) -> None:
    """A migration cannot see files, so snapshots older than the `media` table get rows here."""
    query = "SELECT number FROM alerts WHERE number BETWEEN ? AND ? AND snapshot = 'stored'"
    for (number,) in db.execute(query, [first, last]).fetchall() if strays else ():
        if (path := MediaFile(number, "snapshot").under(media.data_dir)) in strays:
            status = path.stat()
            known[path] = MediaFile(number, "snapshot", size_bytes=status.st_size)
            # Their age counts from now, so that an upgrade deletes nothing.
            note(db, known[path])


def resume_periods(database: Database) -> None:
    """Call it before anything is stamped or expires."""
    with database.read() as db:
        rows = db.execute("SELECT periods FROM clock").fetchall()
        CLOCK.resume(_JSON.validate_json(rows[0][0]) if rows else _inferred(db))
    keep_periods(database)


def keep_periods(database: Database) -> None:
    text = _JSON.dump_json(CLOCK.periods()).decode()
    # A full disk is reported already, and time that is not noted only delays expiry.
    with suppress(StoreError):
        database.write(
            lambda db: db.execute("REPLACE INTO clock VALUES (1, ?)", [text]), vital=False
        )


def _inferred(db: sqlite3.Connection) -> list[ClockPeriod]:
    """A database with no periods is taken to have had a right clock, up to its latest stamp."""
    [(latest_us,)] = db.execute(
        "SELECT max(us) FROM (SELECT max(saved_us) AS us FROM media "
        "UNION ALL SELECT max(high_us) FROM blocks "
        "UNION ALL SELECT (SELECT max(start_us) FROM scores WHERE series = series.id) FROM series)"
    )
    if latest_us is None:
        return []
    return [ClockPeriod(0.0, min(latest_us / 1e6, CLOCK.now()), restart=True)]
