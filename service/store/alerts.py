"""Alerts as they stand, the log of their events, and the workers' other ids for them."""

import logging
import sqlite3
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from oddframe.service.bus.messages import Alert, AlertEvent, TrackPoint
from oddframe.service.store import lessons, responses, tracks
from oddframe.service.store.alert_lists import AlertFilter, find_page, rule_names
from oddframe.service.store.database import Database
from oddframe.service.store.media import SnapshotStore
from oddframe.service.store.stored_alert import StoredAlert, read_alert
from oddframe.service.store.window import Position, Window, to_us

EventType = Literal["opened", "updated", "closed"]

TAIL_EVENTS = 200

log = logging.getLogger(__name__)


class AlertMessage(StoredAlert):
    """An event, with the alert as it stood just after."""

    seq: int
    type: EventType


class AlertStore:
    """Stores alerts and their log, in which each opens once, and closes at most once, last.

    Alerts that are `past` stay out of the log and await no answer, so nobody is ever told of them.
    """

    def __init__(self, database: Database, *, past: bool = False) -> None:
        self._database = database
        self._past = past
        self.snapshots = SnapshotStore(database)
        self.continuations = ContinuationStore(database)
        self._skip_numbers(self.snapshots.media.highest_alert())

    def _skip_numbers(self, highest: int) -> None:
        """Files may be from a database that was moved away, or later than a restored one."""

        def skip(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM sqlite_sequence WHERE name = 'alerts'")
            db.execute("INSERT INTO sqlite_sequence VALUES ('alerts', ?)", [highest])

        with self._database.read() as db:
            known = last_number(db, "alerts")
        if highest > known:
            log.warning(
                "%s has pictures or videos of alerts %d to %d, which its database does not know; "
                "they stay until you delete them",
                *(self._database.path.parent, known + 1, highest),
            )
            self._database.write(skip)

    def record(self, events: Sequence[AlertEvent]) -> list[AlertMessage]:
        """Commit events that may be late, repeated or out of order. Returns what was news."""
        return self._database.write(
            lambda db: [message for event in events for message in self._apply(db, event)]
        )

    def _apply(self, db: sqlite3.Connection, event: AlertEvent) -> list[AlertMessage]:
        alert = event.alert
        steps: list[tuple[EventType, Alert]] = []
        query = "SELECT number, camera, snapshot, body FROM alerts WHERE id = ?"
        if found := db.execute(query, [alert.id]).fetchone():
            number, camera, snapshot, body = found
            # The row moves to another id when its camera's id is reused, and must stay there.
            known = Alert.model_validate_json(body).model_copy(update={"camera": camera})
            # Nor does a worker that takes the alert over begin another entry delay.
            alert = alert.model_copy(update={"camera": camera, "entry_until": known.entry_until})
        else:
            # If the opening was overtaken, it is made up for: clients that notify wait for it.
            revision = alert.revision if alert.state == "open" else 0
            known = alert.model_copy(update={"state": "open", "end": None, "revision": revision})
            snapshot, live = "none", not self._past
            held = live and bool(alert.entry_until)
            number = db.execute(
                "INSERT INTO alerts (id, camera, kind, start_us, held, state, snapshot, body, "
                "awaited) VALUES (?, ?, ?, ?, ?, 'open', 'none', '', ?)",
                [alert.id, alert.camera, alert.kind, to_us(alert.start), held, live],
            ).lastrowid
            steps.append(("opened", known))
        if known.state == "open" and alert.state == "closed":
            revision = max(alert.revision, known.revision + 1)
            steps.append(("closed", alert.model_copy(update={"revision": revision})))
        elif known.state == "open" and alert.revision > known.revision:
            steps.append(("updated", alert))

        # A late picture is better than none, but never replaces a later one.
        if event.snapshot_jpeg and (steps or snapshot == "none"):
            if self.snapshots.save(db, number, event.snapshot_jpeg):
                snapshot = "stored"
            elif snapshot != "stored":
                snapshot = "failed"
        # What is released on a full disk is for the alerts themselves.
        if event.points and self._database.reserve.whole:
            tracks.add_points(db, number, event.points)
        latest = steps[-1][1] if steps else known
        db.execute(
            "UPDATE alerts SET state = ?, start_us = ?, snapshot = ?, body = ? WHERE number = ?",
            [latest.state, to_us(latest.start), snapshot, latest.model_dump_json(), number],
        )
        # A camera that is well again needs no answer. An intruder who has left still does.
        if latest.state == "closed" and alert.traits.fault:
            db.execute("UPDATE alerts SET awaited = 0 WHERE number = ?", [number])
        if steps and alert.traits.learns_from_verdicts:
            weigh = lessons.on_changing if found else lessons.on_opening
            weigh(db, number, alert.camera, event.signature)
        if self._past:
            return []
        stored = read_alert(db, number)
        assert stored
        return [_log(db, type, stored.model_copy(update=dict(step))) for type, step in steps]

    def get(self, alert_id: str) -> StoredAlert | None:
        with self._database.read() as db:
            rows = db.execute("SELECT number FROM alerts WHERE id = ?", [alert_id]).fetchall()
            return read_alert(db, rows[0][0]) if rows else None

    def numbered(self, number: int) -> StoredAlert | None:
        with self._database.read() as db:
            return read_alert(db, number)

    def held(self) -> list[Alert]:
        with self._database.read() as db:
            return responses.held(db)

    def awaiting(self) -> set[str]:
        """The ids of the alerts that somebody should acknowledge."""
        with self._database.read() as db:
            return responses.awaiting(db)

    def snapshot(self, alert_id: str) -> bytes | None:
        rows = self._database.rows(
            "SELECT number FROM alerts WHERE id = ? AND snapshot = 'stored'", [alert_id]
        )
        try:
            return self.snapshots.path(rows[0][0]).read_bytes() if rows else None
        except OSError:
            return None

    def points(self, alert: StoredAlert) -> list[TrackPoint]:
        return tracks.read_points(self._database, alert.number)

    def open(self) -> list[Alert]:
        rows = self._database.rows("SELECT body FROM alerts WHERE state = 'open'")
        return [Alert.model_validate_json(body) for (body,) in rows]

    def page(
        self,
        window: Window,
        camera: str | None = None,
        kind: str | None = None,
        state: str | None = None,
        review: str | None = None,
        among: Collection[str] | None = None,
    ) -> tuple[list[StoredAlert], Position | None]:
        """In the order of their raising, of the cameras `among` if given; and the next page."""
        wanted = AlertFilter(cameras=among, kind=kind, state=state, review=review)
        return self.find(window, wanted.of_camera(camera))

    def find(
        self, window: Window, wanted: AlertFilter, *, by_start: bool = False
    ) -> tuple[list[StoredAlert], Position | None]:
        with self._database.read() as db:
            numbers, more = find_page(db, window, wanted, by_start=by_start)
            return [alert for number in numbers if (alert := read_alert(db, number))], more

    def rule_names(self, cameras: Collection[str] | None) -> list[str]:
        with self._database.read() as db:
            return rule_names(db, cameras)

    def last_seq(self) -> int:
        with self._database.read() as db:
            return last_number(db, "alert_events")

    def tail(self, after: int, cameras: Collection[str] = ()) -> tuple[list[str], int]:
        """Some of the messages after a `seq`, as JSON, and the `seq` to go on from."""
        rows = self._database.rows(
            "SELECT seq, camera, message FROM alert_events WHERE seq > ? ORDER BY seq LIMIT ?",
            [after, TAIL_EVENTS],
        )
        messages = [message for _, camera, message in rows if not cameras or camera in cameras]
        return messages, rows[-1][0] if rows else after


def last_number(db: sqlite3.Connection, table: str) -> int:
    """The highest ever given, even if its row is gone."""
    rows = db.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", [table]).fetchall()
    return int(rows[0][0]) if rows else 0


def _log(db: sqlite3.Connection, type: EventType, alert: StoredAlert) -> AlertMessage:
    message = AlertMessage(seq=last_number(db, "alert_events") + 1, type=type, **dict(alert))
    db.execute(
        "INSERT INTO alert_events VALUES (?, ?, ?)",
        [message.seq, alert.camera, message.model_dump_json()],
    )
    return message


@dataclass(frozen=True, slots=True)
class Continuation:
    """A worker's `id` for the recorded `alert`. With no `first_revision` it adds nothing to it."""

    id: str
    alert: str
    first_revision: int | None


class ContinuationStore:
    """Keeps continuations, and answers what deciding on one needs."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, link: Continuation) -> None:
        row = [link.id, link.alert, link.first_revision]
        self._database.write(
            lambda db: db.execute("INSERT INTO continuations VALUES (?, ?, ?)", row)
        )

    def get(self, id: str) -> Continuation | None:
        return next(iter(self._select("id", id)), None)

    def of(self, alert_id: str) -> list[Continuation]:
        return self._select("alert", alert_id)

    def first_start(self, alert_id: str) -> datetime | None:
        """The start with which an alert was opened, whatever it has been moved to since."""
        rows = self._database.rows(
            "SELECT json_extract(message, '$.start') FROM alert_events "
            "WHERE json_extract(message, '$.id') = ? ORDER BY seq LIMIT 1",
            [alert_id],
        )
        return datetime.fromisoformat(rows[0][0]) if rows else None

    def raised_since(self, alert: Alert, until: datetime) -> str | None:
        """The id of an alert with this one's key that began between its start and `until`."""
        rows = self._database.rows(
            "SELECT id FROM alerts WHERE camera = ? AND kind = ? "
            "AND ifnull(json_extract(body, '$.subject'), '') = ? AND start_us BETWEEN ? AND ?",
            [*alert.incident_key, to_us(alert.start), to_us(until)],
        )
        return str(rows[0][0]) if rows else None

    def fell_at_us(self, camera: str, since: datetime, until: datetime, share: float) -> int | None:
        """When the camera's scores last reached this share of their thresholds, if lower follow."""
        [(high_us, last_us)] = self._database.rows(
            "SELECT max(start_us + length_us) FILTER (WHERE score >= ? * threshold), "
            "max(start_us + length_us) FROM scores "
            "WHERE series IN (SELECT id FROM series WHERE camera = ?) "
            "AND start_us >= ? AND start_us < ? AND NOT learning AND NOT shadow",
            [share, camera, to_us(since), to_us(until)],
        )
        return None if high_us is None or high_us == last_us else int(high_us)

    def _select(self, column: str, value: str) -> list[Continuation]:
        rows = self._database.rows(
            f"SELECT id, alert, first_revision FROM continuations WHERE {column} = ?", [value]
        )
        return [Continuation(*row) for row in rows]
