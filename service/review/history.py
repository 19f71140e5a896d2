"""Adds to an alert's history of verdicts and notes, and derives the verdict in force.

Each function runs inside a transaction, and returns the numbers of the alerts that it changed.
"""

import sqlite3

from oddframe.service.access import audit
from oddframe.service.access.principal import Principal
from oddframe.service.api.directory import Conflict
from oddframe.service.review import lessons
from oddframe.service.review.splits import assign_split
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.store.stored_alert import StoredAlert, Verdict, VerdictValue

# The history travels with its alert, in every list.
MAX_ENTRIES = 200


def judge(
    db: sqlite3.Connection, alert: StoredAlert, who: Principal, value: VerdictValue, note: str
) -> list[int]:
    if alert.verdict and alert.review == value:
        if note and note != alert.verdict.note:
            return annotate(db, alert, who, note)
        if note or alert.verdict.by == who.name:
            return []
    turn = _add(db, alert, who, value, note)
    _derive_verdict(db, alert)
    db.execute("UPDATE alerts SET review = ? WHERE number = ?", [value, alert.number])
    assign_split(db, alert.number, value)
    return [alert.number, *lessons.learn(db, alert.number, alert.id, turn, real=value == "real")]


def annotate(db: sqlite3.Connection, alert: StoredAlert, who: Principal, note: str) -> list[int]:
    _add(db, alert, who, "note", note)
    _derive_verdict(db, alert)
    return [alert.number]


def undo(db: sqlite3.Connection, alert: StoredAlert, who: Principal) -> list[int]:
    if alert.verdict is None:
        return []
    taken_back = db.execute(
        "UPDATE review_entries SET undone = 1 WHERE number = (SELECT max(number) FROM "
        "review_entries WHERE alert = ? AND who = ? AND action IN ('real', 'false_alarm') "
        "AND NOT undone)",
        [alert.number, who.name],
    )
    if not taken_back.rowcount:
        raise Conflict(
            f"only {alert.verdict.by} can undo this verdict; to overrule it, give your own"
        )
    _add(db, alert, who, "undo", "")
    restored = _derive_verdict(db, alert)
    if alert.verdict.by != who.name:
        return [alert.number]
    db.execute(
        "UPDATE alerts SET review = coalesce(json_extract(verdict, '$.value'), "
        "iif(suppressed_by IS NULL, 'pending', 'suppressed')) WHERE number = ?",
        [alert.number],
    )
    return [alert.number, *lessons.unlearn(db, alert.id, restored)]


def _add(db: sqlite3.Connection, alert: StoredAlert, who: Principal, action: str, note: str) -> int:
    if action != "undo" and len(alert.history) >= MAX_ENTRIES:
        raise Conflict(f"this alert has {MAX_ENTRIES} verdicts and notes, and takes no more")
    logged = "alert.note" if action == "note" else f"verdict.{action}"
    audit.record(db, who, logged, alert.id, alert.camera)
    ((number,),) = db.execute(
        "INSERT INTO review_entries (alert, action, who, at, note) VALUES (?, ?, ?, ?, ?) "
        "RETURNING number",
        [alert.number, action, who.name, CLOCK.utc().isoformat(), note],
    ).fetchall()
    return int(number)


def _derive_verdict(db: sqlite3.Connection, alert: StoredAlert) -> int | None:
    """Returns its entry. A note that came with another verdict is about that one."""
    entries = db.execute(
        "SELECT number, action, who, at, note FROM review_entries "
        "WHERE alert = ? AND action != 'undo' AND NOT undone ORDER BY number DESC",
        [alert.number],
    ).fetchall()
    turn = verdict = None
    if latest := next((entry for entry in entries if entry[1] != "note"), None):
        turn, value, by, at, _ = latest
        notes = [note for n, action, *_, note in entries if action == "note" or n == turn]
        note = next(filter(None, notes), "")
        verdict = Verdict(value=value, by=by, at=at, note=note).model_dump_json()
    db.execute("UPDATE alerts SET verdict = ? WHERE number = ?", [verdict, alert.number])
    return turn
