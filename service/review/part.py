"""Verdicts on alerts, and what is learned from them."""

import sqlite3
import time
from collections.abc import Callable
from functools import partial

from pydantic import BaseModel, Field

from oddframe.service.access.principal import Principal
from oddframe.service.api.core import Core
from oddframe.service.api.directory import NotFound
from oddframe.service.review import history, lessons
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.stored_alert import StoredAlert, VerdictValue, read_alert

CHANGES_PER_READ = 200
# An open alert can gain a cue after its verdict.
_CUES_KEPT_S = 60.0
_ABSENT = "there is no such alert; it may have been deleted for its age"


class Changes(BaseModel):
    items: list[StoredAlert] = Field(description="As they stand now.")
    seq: int = Field(description="Pass as `after` the next time.")
    more: bool = Field(description="There are more already, so ask again at once.")


class Review:
    """Verdicts stay out of the alert log, where nothing may follow an alert's closing."""

    def __init__(self, core: Core) -> None:
        self.loops: list[Loop] = []
        self._database, self._alerts = core.database, core.alerts
        self._cues: dict[str, tuple[str, ...]] = {}
        self._cues_as_of: tuple[int, float] | None = None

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
        return self._change(alert_id, who, partial(history.judge, value=value, note=note))

    def annotate(self, alert_id: str, who: Principal, note: str) -> StoredAlert:
        return self._change(alert_id, who, partial(history.annotate, note=note))

    def undo(self, alert_id: str, who: Principal) -> StoredAlert:
        return self._change(alert_id, who, history.undo)

    def real_cues(self) -> dict[str, tuple[str, ...]]:
        """By camera, the cues of the anomalies that were judged real. They must not be learned."""
        with self._database.read() as db:
            as_of = _last_change(db), time.monotonic() // _CUES_KEPT_S
            if as_of != self._cues_as_of:
                self._cues, self._cues_as_of = lessons.real_cues(db), as_of
        return self._cues

    def changes(self, after: int | None, who: Principal) -> Changes:
        """A position beyond the log, as after restoring a backup, counts as its end."""
        with self._database.read() as db:
            last = _last_change(db)
            rows = db.execute(
                "SELECT seq, alert FROM review_changes WHERE seq > ? AND seq <= ? "
                "ORDER BY seq LIMIT ?",
                [last if after is None else after, last, CHANGES_PER_READ],
            ).fetchall()
            alerts = [read_alert(db, number) for _, number in rows]
        more = len(rows) == CHANGES_PER_READ
        items = [alert for alert in alerts if alert and who.sees(alert.camera)]
        return Changes(items=items, seq=rows[-1][0] if more else last, more=more)

    def _change(
        self,
        alert_id: str,
        who: Principal,
        change: Callable[[sqlite3.Connection, StoredAlert, Principal], list[int]],
    ) -> StoredAlert:
        def write(db: sqlite3.Connection) -> None:
            row = db.execute("SELECT number FROM alerts WHERE id = ?", [alert_id]).fetchone()
            alert = read_alert(db, row[0]) if row else None
            if alert is None or not who.sees(alert.camera):
                raise NotFound(_ABSENT)
            changed = [[number] for number in change(db, alert, who)]
            db.executemany("REPLACE INTO review_changes (alert) VALUES (?)", changed)

        self._database.write(write)
        return self.find(alert_id, who)


def _last_change(db: sqlite3.Connection) -> int:
    ((last,),) = db.execute(
        "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'review_changes'"
    ).fetchall()
    return int(last)
