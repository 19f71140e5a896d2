"""Verdicts on alerts, and what is learned from them."""

import sqlite3
from collections.abc import Iterable
from datetime import UTC, datetime

from pydantic import BaseModel, Field

from oddframe.service.access import audit
from oddframe.service.access.principal import Principal
from oddframe.service.api.core import Core
from oddframe.service.api.directory import NotFound
from oddframe.service.review import lessons
from oddframe.service.review.splits import assign_split
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.stored_alert import StoredAlert, Verdict, VerdictValue, read_alert

CHANGES_PER_READ = 200
_ABSENT = "there is no such alert; GET /api/v1/alerts lists them"


class Changes(BaseModel):
    items: list[StoredAlert] = Field(description="As they stand now.")
    seq: int = Field(description="Pass as `after` the next time.")
    more: bool = Field(description="There are more already, so ask again at once.")


class Review:
    """Verdicts stay out of the alert log, where nothing may follow an alert's closing."""

    def __init__(self, core: Core) -> None:
        self.loops: list[Loop] = []
        self._database, self._alerts = core.database, core.alerts

    def problems(self) -> list[str]:
        return []

    def hear_alerts(self) -> None:
        pass

    def find(self, alert_id: str, who: Principal) -> StoredAlert:
        """An alert that `who` may not see is refused in the same words as one that is absent."""
        if (alert := self._alerts.get(alert_id)) and who.sees(alert.camera):
            return alert
        raise NotFound(_ABSENT)

    def judge(self, alert_id: str, who: Principal, value: VerdictValue, note: str) -> StoredAlert:
        verdict = Verdict(value=value, by=who.name, at=datetime.now(UTC), note=note)

        def write(db: sqlite3.Connection) -> None:
            number, camera, _ = _row(db, alert_id, who)
            db.execute(
                "UPDATE alerts SET verdict = ?, review = ? WHERE number = ?",
                [verdict.model_dump_json(), value, number],
            )
            _note(db, [number, *lessons.learn(db, number, alert_id, real=value == "real")])
            assign_split(db, number, value)
            audit.record(db, who, f"verdict.{value}", alert_id, camera)

        self._database.write(write)
        return self.find(alert_id, who)

    def undo(self, alert_id: str, who: Principal) -> StoredAlert:
        def write(db: sqlite3.Connection) -> None:
            number, camera, judged = _row(db, alert_id, who)
            if not judged:
                return
            db.execute(
                "UPDATE alerts SET verdict = NULL, "
                "review = iif(suppressed_by IS NULL, 'pending', 'suppressed') WHERE number = ?",
                [number],
            )
            _note(db, [number, *lessons.unlearn(db, alert_id)])
            audit.record(db, who, "verdict.undo", alert_id, camera)

        self._database.write(write)
        return self.find(alert_id, who)

    def changes(self, after: int | None, who: Principal) -> Changes:
        """A position beyond the log, as after restoring a backup, counts as its end."""
        with self._database.read() as db:
            ((last,),) = db.execute(
                "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'review_changes'"
            ).fetchall()
            rows = db.execute(
                "SELECT seq, alert FROM review_changes WHERE seq > ? AND seq <= ? "
                "ORDER BY seq LIMIT ?",
                [last if after is None else after, last, CHANGES_PER_READ],
            ).fetchall()
            alerts = [read_alert(db, number) for _, number in rows]
        more = len(rows) == CHANGES_PER_READ
        items = [alert for alert in alerts if alert and who.sees(alert.camera)]
        return Changes(items=items, seq=rows[-1][0] if more else last, more=more)


def _row(db: sqlite3.Connection, alert_id: str, who: Principal) -> tuple[int, str, bool]:
    rows = db.execute("SELECT number, camera, verdict FROM alerts WHERE id = ?", [alert_id])
    for number, camera, verdict in rows.fetchall():
        if who.sees(camera):
            return number, camera, verdict is not None
    raise NotFound(_ABSENT)


def _note(db: sqlite3.Connection, numbers: Iterable[int]) -> None:
    db.executemany("REPLACE INTO review_changes (alert) VALUES (?)", [[each] for each in numbers])
