"""Deletes media, scores and alerts that are too old or too many."""

import math
import sqlite3
from collections.abc import Callable, Iterator
from itertools import islice

from oddframe.service.config.settings import Settings
from oddframe.service.runtime.clock import CLOCK, Expiry
from oddframe.service.store.database import Database
from oddframe.service.store.media import Media, enough, expendable, expired, files_of
from oddframe.service.store.scores import ScoreStore

GB = 1e9
_DAY_S = 86_400
# An alert that arrives meanwhile waits for the step to end.
_PER_STEP = 100


class Retention:
    """Protected alerts and their media stay, whatever the limits; so do open alerts.

    Deleting is a vital write: on a full disk it is the way out.
    """

    def __init__(
        self,
        settings: Settings,
        database: Database,
        media: Media,
        scores: ScoreStore,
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
            (number, id)
            for number, id, *stamps_s in candidates
            if all(stamp_s is None or stamp_s in expiry for stamp_s in stamps_s)
        )
        rows = list(islice(old, _PER_STEP))
        for number, id in rows:
            self._media.delete(db, files_of(db, number, number))
            db.execute("DELETE FROM alert_events WHERE json_extract(message, '$.id') = ?", [id])
            db.execute("DELETE FROM clips WHERE alert = ?", [number])
            db.execute("DELETE FROM alerts WHERE number = ?", [number])
        return len(rows)

    def _expire_media(self, expiry: Expiry, db: sqlite3.Connection) -> int:
        files = expired(db, expiry, _PER_STEP)
        self._media.delete(db, files)
        return len(files)

    def _limit_media(self) -> Iterator[None]:
        with self._database.read() as db:
            [(self.media_bytes,)] = db.execute("SELECT coalesce(sum(size_bytes), 0) FROM media")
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
