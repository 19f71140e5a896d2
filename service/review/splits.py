"""Which side of an exported data set a judged alert is on."""

import sqlite3

from oddframe.service.messages import Alert

_TEST_ONE_IN = 4
# Videos reach 5 s beyond their alerts, and back to a keyframe, so closer alerts share frames.
_SHARED_WITHIN_S = 15.0


def assign_split(db: sqlite3.Connection, number: int, verdict: str) -> None:
    """Once and for good, so that no later export tests on what an earlier one trained on.

    Taking turns, where a hash would draw lots, gives even a handful of alerts both sides.
    """
    rows = db.execute(
        "SELECT body FROM alerts WHERE number = ? AND kind = 'anomaly' AND split IS NULL", [number]
    )
    for (body,) in rows.fetchall():
        alert = Alert.model_validate_json(body)
        split = _of_neighbour(db, alert, number) or _by_turn(db, verdict)
        db.execute("UPDATE alerts SET split = ? WHERE number = ?", [split, number])


def _of_neighbour(db: sqlite3.Connection, alert: Alert, number: int) -> str | None:
    for sign, order in (("<", "DESC"), (">", "ASC")):
        rows = db.execute(
            "SELECT split, body FROM alerts WHERE camera = ? "
            f"AND kind = 'anomaly' AND number {sign} ? ORDER BY number {order} LIMIT 1",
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
