"""The rows of added receivers, of each receiver's outbox, and of mutes."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from oddframe.service.runtime.clock import Expiry

# The camera, or "" for all; the end in Unix microseconds; the token's name; the seconds left.
MuteRow = tuple[str, int, str, float]


def read_added(db: sqlite3.Connection) -> dict[str, dict[str, Any]]:
    rows = db.execute("SELECT name, settings FROM added_receivers")
    return {name: json.loads(settings) for name, settings in rows}


def write_added(db: sqlite3.Connection, name: str, settings: dict[str, Any]) -> None:
    db.execute("REPLACE INTO added_receivers VALUES (?, ?)", [name, json.dumps(settings)])


def delete_added(db: sqlite3.Connection, name: str) -> None:
    db.execute("DELETE FROM added_receivers WHERE name = ?", [name])


def delete_outbox(db: sqlite3.Connection, name: str) -> None:
    db.execute("DELETE FROM receivers WHERE name = ?", [name])
    db.execute("DELETE FROM outbox WHERE receiver = ?", [name])


def read_outbox(db: sqlite3.Connection, receiver: str) -> tuple[str, list[Any]]:
    """The receiver's state, or "" if it is new, and what waits for it."""
    found = db.execute("SELECT state FROM receivers WHERE name = ?", [receiver]).fetchall()
    rows = db.execute(
        "SELECT number, queued_us, id, step, alert, camera, kind, body FROM outbox "
        "WHERE receiver = ? ORDER BY number",
        [receiver],
    )
    return found[0][0] if found else "", rows.fetchall()


def write_outbox(
    db: sqlite3.Connection,
    receiver: str,
    state: str,
    added: Iterable[Sequence[object]],
    removed: Iterable[int],
) -> None:
    """`added` has rows as `read_outbox` gives them, and `removed` has their numbers."""
    db.executemany(
        "DELETE FROM outbox WHERE receiver = ? AND number = ?", [(receiver, n) for n in removed]
    )
    db.executemany(
        "INSERT INTO outbox VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", [(receiver, *row) for row in added]
    )
    db.execute("REPLACE INTO receivers VALUES (?, ?)", [receiver, state])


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


def read_mutes(db: sqlite3.Connection, now_s: float, longest_s: float) -> list[MuteRow]:
    """The time left is the less of what was stored and what the clock now gives."""
    return db.execute(
        "SELECT camera, until_us, who, min(until_us / 1e6 - ?, coalesce(left_s, ?)) FROM mutes",
        [now_s, longest_s],
    ).fetchall()


def replace_mutes(db: sqlite3.Connection, rows: Iterable[MuteRow]) -> None:
    db.execute("DELETE FROM mutes")
    db.executemany("INSERT INTO mutes VALUES (?, ?, ?, ?)", rows)
