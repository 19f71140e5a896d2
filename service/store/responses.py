"""Which alerts are held for an entry delay, which await an answer, and who gave it."""

import sqlite3
from datetime import datetime

from oddframe.service.bus.messages import Alert
from oddframe.service.runtime.clock import Expiry
from oddframe.service.store.stored_alert import AWAITING, Acknowledgement


def acknowledge(db: sqlite3.Connection, number: int, by: str, at: datetime) -> None:
    text = Acknowledgement(by=by, at=at).model_dump_json()
    db.execute("UPDATE alerts SET acknowledged = ?, awaited = 0 WHERE number = ?", [text, number])


def awaiting(db: sqlite3.Connection) -> set[str]:
    return {
        id
        for (id,) in db.execute(f"SELECT id FROM alerts INDEXED BY alerts_awaited WHERE {AWAITING}")
    }


def held(db: sqlite3.Connection) -> list[Alert]:
    rows = db.execute("SELECT body FROM alerts WHERE held")
    return [Alert.model_validate_json(body) for (body,) in rows]


def end_hold(db: sqlite3.Connection, number: int, called_off: datetime | None) -> None:
    db.execute(
        "UPDATE alerts SET held = 0, called_off = ?1, awaited = awaited AND ?1 IS NULL "
        "WHERE number = ?2",
        [called_off and called_off.isoformat(), number],
    )


def lapse(db: sqlite3.Connection, expiry: Expiry) -> list[int]:
    """Closed alerts that are too old await no answer. Returns their numbers."""
    update = (
        "UPDATE alerts INDEXED BY alerts_awaited SET awaited = 0 "
        "WHERE awaited AND state = 'closed' AND start_us >= ? AND start_us < ? RETURNING number"
    )
    return [n for span in expiry.ranges_us() for (n,) in db.execute(update, span).fetchall()]


def link_key(db: sqlite3.Connection) -> bytes:
    return bytes(db.execute("SELECT key FROM link_key").fetchall()[0][0])
