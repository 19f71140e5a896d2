"""The log of who changed what."""

import sqlite3
import unicodedata
from datetime import datetime

from pydantic import BaseModel, Field

from oddframe.service.runtime.clock import CLOCK
from oddframe.service.store.window import Position, Window, from_us

MAX_ENTRIES = 1_000_000
MAX_SUBJECT_CHARS = 300


class AuditEntry(BaseModel):
    """One change, and who made it."""

    at: datetime
    who: str = Field(description="The token's name.")
    action: str
    subject: str
    camera: str | None


def record(
    db: sqlite3.Connection, who: str, action: str, subject: str, camera: str | None = None
) -> None:
    """Call it in the transaction that makes the change. Pass no secret."""
    number = db.execute(
        "INSERT INTO audit (start_us, who, action, subject, camera) VALUES (?, ?, ?, ?, ?)",
        [round(CLOCK.now() * 1e6), who, action, subject[:MAX_SUBJECT_CHARS], camera],
    ).lastrowid
    db.execute("DELETE FROM audit WHERE number <= ? - ?", [number, MAX_ENTRIES])


def entries(
    db: sqlite3.Connection, window: Window, who: str | None, camera: str | None
) -> tuple[list[AuditEntry], Position | None]:
    """A page, and where the next one begins. `who` is a name, or else part of one."""
    filters = {"camera": [camera]} if camera else {}
    if who:
        filters["who"] = _names_like(db, who)
    if not all(filters.values()):
        return [], None
    index = f"INDEXED BY audit_of_{'_'.join(filters)}" if filters else ""
    conditions = [f"{name} IN ({','.join('?' * len(each))})" for name, each in filters.items()]
    rows, more = window.by_number(
        db,
        "audit",
        f"SELECT start_us, number, who, action, subject, camera FROM audit {index} "
        f"WHERE {' AND '.join(conditions) or 'true'}",
        [value for each in filters.values() for value in each],
    )
    page = [
        AuditEntry(at=from_us(at_us), who=name, action=action, subject=subject, camera=of)
        for at_us, _, name, action, subject, of in rows
    ]
    return page, more


def _names_like(db: sqlite3.Connection, text: str) -> list[str]:
    # One seek for each name: DISTINCT would read the whole index.
    rows = db.execute(
        "WITH names(name) AS (SELECT min(who) FROM audit UNION ALL "
        "SELECT (SELECT min(who) FROM audit WHERE who > name) FROM names WHERE name NOT NULL) "
        "SELECT name FROM names WHERE name NOT NULL"
    )
    part = unicodedata.normalize("NFC", text.strip()).casefold()
    names = [name for (name,) in rows if part in name.casefold()]
    return [text] if text in names else names
