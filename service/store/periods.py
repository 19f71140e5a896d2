"""Carries the clock's periods from one run to the next."""

import sqlite3
from contextlib import suppress

from pydantic import TypeAdapter

from oddframe.service.runtime.clock import CLOCK, Period
from oddframe.service.store.database import Database, StoreError

KEEP_EVERY_S = 10.0

_JSON = TypeAdapter(list[Period])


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


def _inferred(db: sqlite3.Connection) -> list[Period]:
    """A database with no periods is taken to have had a right clock, up to its latest stamp."""
    [(latest_us,)] = db.execute(
        "SELECT max(us) FROM (SELECT max(saved_us) AS us FROM media "
        "UNION ALL SELECT max(high_us) FROM blocks "
        "UNION ALL SELECT (SELECT max(start_us) FROM scores WHERE series = series.id) FROM series)"
    )
    if latest_us is None:
        return []
    return [Period(0.0, min(latest_us / 1e6, CLOCK.now()), restart=True)]
