"""Each alert's history of verdicts and notes, and its side of an exported data set."""

import sqlite3
from collections.abc import Iterable

from oddframe.service.bus.messages import Alert
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.store.lessons import LEARNING_KINDS
from oddframe.service.store.stored_alert import Verdict

_TEST_ONE_IN = 4
# Videos reach 5 s beyond their alerts, and back to a keyframe, so closer alerts share frames.
_SHARED_WITHIN_S = 15.0


def number_of(db: sqlite3.Connection, alert_id: str) -> int | None:
    row = db.execute("SELECT number FROM alerts WHERE id = ?", [alert_id]).fetchone()
    return int(row[0]) if row else None


def add_entry(db: sqlite3.Connection, alert: int, action: str, by: str, note: str) -> int | None:
    """Derives the verdict in force anew, and returns the number of that verdict's entry."""
    db.execute(
        "INSERT INTO review_entries (alert, action, who, at, note) VALUES (?, ?, ?, ?, ?)",
        [alert, action, by, CLOCK.utc().isoformat(), note],
    )
    entries = db.execute(
        "SELECT number, action, who, at, note FROM review_entries "
        "WHERE alert = ? AND action != 'undo' AND NOT undone ORDER BY number DESC",
        [alert],
    ).fetchall()
    turn = verdict = None
    if latest := next((entry for entry in entries if entry[1] != "note"), None):
        turn, value, judge, at, _ = latest
        # A note that came with another verdict is about that one.
        notes = [text for n, kind, *_, text in entries if kind == "note" or n == turn]
        newest = next(filter(None, notes), "")
        verdict = Verdict(value=value, by=judge, at=at, note=newest).model_dump_json()
    db.execute("UPDATE alerts SET verdict = ? WHERE number = ?", [verdict, alert])
    return turn


def take_back(db: sqlite3.Connection, alert: int, by: str) -> bool:
    """Marks that person's latest verdict as undone. False if they have none."""
    marked = db.execute(
        "UPDATE review_entries SET undone = 1 WHERE number = (SELECT max(number) FROM "
        "review_entries WHERE alert = ? AND who = ? AND action IN ('real', 'false_alarm') "
        "AND NOT undone)",
        [alert, by],
    )
    return bool(marked.rowcount)


def follow_verdict(db: sqlite3.Connection, alert: int) -> None:
    """Gives the alert the place in the review queue that its verdict, or lack of one, implies."""
    db.execute(
        "UPDATE alerts SET review = coalesce(json_extract(verdict, '$.value'), "
        "iif(suppressed_by IS NULL, 'pending', 'suppressed')) WHERE number = ?",
        [alert],
    )


def log_changes(db: sqlite3.Connection, alerts: Iterable[int]) -> None:
    db.executemany("REPLACE INTO review_changes (alert) VALUES (?)", [[each] for each in alerts])


def changes(db: sqlite3.Connection, after: int, last: int, limit: int) -> list[tuple[int, int]]:
    """The `seq` and the alert's number of each."""
    query = "SELECT seq, alert FROM review_changes WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
    return db.execute(query, [after, last, limit]).fetchall()


def judged_anomalies(db: sqlite3.Connection) -> list[tuple[int, str, str]]:
    """The number, split and camera of each."""
    return db.execute(
        "SELECT number, split, camera FROM alerts "
        f"WHERE review IN ('real', 'false_alarm') AND {LEARNING_KINDS} ORDER BY number"
    ).fetchall()


def assign_split(db: sqlite3.Connection, number: int, verdict: str) -> None:
    """Once and for good, so that no later export tests on what an earlier one trained on.

    Taking turns, where a hash would draw lots, gives even a handful of alerts both sides.
    """
    rows = db.execute(
        f"SELECT body FROM alerts WHERE number = ? AND {LEARNING_KINDS} AND split IS NULL", [number]
    )
    for (body,) in rows.fetchall():
        alert = Alert.model_validate_json(body)
        split = _of_neighbour(db, alert, number) or _by_turn(db, verdict)
        db.execute("UPDATE alerts SET split = ? WHERE number = ?", [split, number])


def _of_neighbour(db: sqlite3.Connection, alert: Alert, number: int) -> str | None:
    for sign, order in (("<", "DESC"), (">", "ASC")):
        rows = db.execute(
            "SELECT split, body FROM alerts WHERE camera = ? "
            f"AND {LEARNING_KINDS} AND number {sign} ? ORDER BY number {order} LIMIT 1",
            [alert.camera, number],
        )
        for split, body in rows.fetchall():
            first, second = sorted((alert, Alert.model_validate_json(body)), key=lambda a: a.start)
            apart_s = (second.start - (first.end or second.start)).total_seconds()
            if split and apart_s < _SHARED_WITHIN_S:
                return str(split)
    return None


def _by_turn(db: sqlite3.Connection, verdict: str) -> str:
    db.execute(
        "INSERT INTO split_turns VALUES (?, 1) ON CONFLICT DO UPDATE SET turns = turns + 1",
        [verdict],
    )
    ((turns,),) = db.execute("SELECT turns FROM split_turns WHERE verdict = ?", [verdict])
    return "train" if turns % _TEST_ONE_IN else "test"
