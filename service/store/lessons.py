"""What verdicts teach, and which alerts that silences. All of it runs inside a transaction."""

import json
import sqlite3
from collections.abc import Iterator

from oddframe.models.perception.similarity import SIGNATURE_VERSION, covers, may_be_silenced
from oddframe.service.bus.messages import Signature
from oddframe.service.store.stored_alert import kind_in

# For each camera. The oldest goes first, so a false alarm never outlives what overruled it.
MAX_LESSONS = 200
# How far back a `real` verdict looks for alerts that should not have been silenced.
MAX_RECONSIDERED = 500
LEARNING_KINDS = kind_in("learns_from_verdicts")


def on_opening(
    db: sqlite3.Connection, number: int, camera: str, signature: Signature | None
) -> None:
    """An alert is suppressed only as it opens: later, its receivers have been told."""
    if signature is None or signature.version != SIGNATURE_VERSION:
        return
    body = signature.model_dump_json()
    db.execute("INSERT INTO signatures VALUES (?, ?, ?)", [number, camera, body])
    if cause := _suppressor(db, camera, signature):
        _suppress(db, number, cause)


def on_changing(
    db: sqlite3.Connection, number: int, camera: str, signature: Signature | None
) -> None:
    """A closing that the API makes up has no signature, and shows nothing new."""
    if signature is None:
        return
    body = signature.model_dump_json()
    db.execute("UPDATE signatures SET body = ? WHERE alert = ?", [body, number])
    ((alert_id, cause),) = db.execute(
        "SELECT id, suppressed_by FROM alerts WHERE number = ?", [number]
    ).fetchall()
    _outgrow(db, alert_id, signature)
    if cause is not None:
        _suppress(db, number, _suppressor(db, camera, signature))


def learn(
    db: sqlite3.Connection, number: int, alert_id: str, turn: int, *, real: bool
) -> list[int]:
    """`turn` is the verdict's entry. Returns the numbers of the alerts that it has freed."""
    db.execute(
        "UPDATE review_entries SET lesson = lessons.body FROM lessons "
        "WHERE lessons.alert = ? AND number = turn",
        [alert_id],
    )
    db.execute("DELETE FROM lessons WHERE alert = ?", [alert_id])
    freed = [number, *_suppressed_by(db, alert_id)] if real else []
    rows = db.execute("SELECT camera, body FROM signatures WHERE alert = ?", [number]).fetchall()
    for camera, body in rows:
        lesson = [turn, alert_id, camera, real, body]
        db.execute("INSERT INTO lessons VALUES (?, ?, ?, ?, ?)", lesson)
        db.execute(
            "DELETE FROM lessons WHERE turn IN "
            "(SELECT turn FROM lessons WHERE camera = ? ORDER BY turn DESC LIMIT -1 OFFSET ?)",
            [camera, MAX_LESSONS],
        )
        if real:
            freed += _suppressed_like(db, camera, Signature.model_validate_json(body))
    return _free(db, freed)


def unlearn(db: sqlite3.Connection, alert_id: str, restored: int | None) -> list[int]:
    """The `restored` verdict gets its old turn back, so it overrules nothing that came since.

    Returns the numbers of the alerts that are no longer suppressed.
    """
    db.execute("DELETE FROM lessons WHERE alert = ?", [alert_id])
    rows = db.execute(
        "SELECT camera, action = 'real', lesson, body FROM review_entries "
        "JOIN signatures USING (alert) WHERE number = ? AND lesson IS NOT NULL",
        [restored],
    )
    for camera, real, judged, body in rows.fetchall():
        lesson = [restored, alert_id, camera, real, judged]
        db.execute("INSERT INTO lessons VALUES (?, ?, ?, ?, ?)", lesson)
        if not real:
            if body != judged and _has_outgrown(
                *map(Signature.model_validate_json, (judged, body))
            ):
                db.execute("UPDATE alerts SET review = 'pending' WHERE id = ?", [alert_id])
            return []
    return _free(db, _suppressed_by(db, alert_id))


def real_cues(db: sqlite3.Connection) -> dict[str, tuple[str, ...]]:
    """A lesson outlasts its alert's retention, and an alert outlasts `MAX_LESSONS`."""
    rows = db.execute(
        "SELECT camera, body FROM lessons WHERE real UNION "
        "SELECT signatures.camera, signatures.body FROM alerts JOIN signatures ON alert = number "
        "WHERE review = 'real'"
    )
    cues: dict[str, set[str]] = {}
    for camera, body in rows.fetchall():
        cues.setdefault(camera, set()).update(each["cue"] for each in json.loads(body)["glimpses"])
    return {camera: tuple(sorted(found)) for camera, found in cues.items()}


def _outgrow(db: sqlite3.Connection, alert_id: str, signature: Signature) -> None:
    """If something else joins an open false alarm, nobody has judged that: it is pending again."""
    rows = db.execute("SELECT body FROM lessons WHERE alert = ? AND NOT real", [alert_id])
    for (body,) in rows.fetchall():
        judged = Signature.model_validate_json(body)
        if _had_only_entered(judged, signature):
            lesson = [signature.model_dump_json(), alert_id]
            db.execute("UPDATE lessons SET body = ? WHERE alert = ?", lesson)
        elif _has_outgrown(judged, signature):
            db.execute("UPDATE alerts SET review = 'pending' WHERE id = ?", [alert_id])


def _has_outgrown(judged: Signature, now: Signature) -> bool:
    return not _is_like(now, judged) or (judged.whole and not now.whole)


def _had_only_entered(judged: Signature, now: Signature) -> bool:
    """A verdict can be quicker than the thing, and its nose alone would teach nothing."""
    same_cues = {each.cue for each in judged.glimpses} == {each.cue for each in now.glimpses}
    return same_cues and all(each.cut for each in judged.glimpses)


def _suppressor(db: sqlite3.Connection, camera: str, signature: Signature) -> str | None:
    """The latest verdict on a similar alert decides."""
    if not (signature.whole and may_be_silenced(signature.glimpses)):
        return None
    rows = db.execute(
        "SELECT alert, real, body FROM lessons WHERE camera = ? ORDER BY turn DESC", [camera]
    )
    for alert_id, real, body in rows.fetchall():
        if _is_like(signature, Signature.model_validate_json(body)):
            return None if real else str(alert_id)
    return None


def _is_like(seen: Signature, judged: Signature) -> bool:
    comparable = (seen.version, seen.view) == (judged.version, judged.view)
    return comparable and covers(judged.glimpses, seen.glimpses)


def _suppressed_by(db: sqlite3.Connection, alert_id: str) -> list[int]:
    rows = db.execute("SELECT number FROM alerts WHERE suppressed_by = ?", [alert_id])
    return [number for (number,) in rows]


def _suppressed_like(db: sqlite3.Connection, camera: str, judged: Signature) -> Iterator[int]:
    rows = db.execute(
        "SELECT number, signatures.body FROM alerts "
        "JOIN signatures ON alert = number WHERE alerts.camera = ? AND review = 'suppressed' "
        f"AND {LEARNING_KINDS} ORDER BY number DESC LIMIT ?",
        [camera, MAX_RECONSIDERED],
    )
    for number, body in rows.fetchall():
        if _is_like(Signature.model_validate_json(body), judged):
            yield number


def _free(db: sqlite3.Connection, numbers: list[int]) -> list[int]:
    for number in numbers:
        _suppress(db, number, None)
    return numbers


def _suppress(db: sqlite3.Connection, number: int, cause: str | None) -> None:
    db.execute(
        "UPDATE alerts SET suppressed_by = ?, review = iif(verdict IS NULL, ?, review) "
        "WHERE number = ?",
        [cause, "suppressed" if cause else "pending", number],
    )
