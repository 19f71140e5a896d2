"""The links between workers' own ids for an incident, and the one alert that records it."""

from dataclasses import dataclass
from datetime import datetime

from oddframe.service.bus.messages import Alert
from oddframe.service.store.database import Database
from oddframe.service.store.window import to_us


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
        with self._database.read() as db:
            rows = db.execute(
                "SELECT json_extract(message, '$.start') FROM alert_events "
                "WHERE json_extract(message, '$.id') = ? ORDER BY seq LIMIT 1",
                [alert_id],
            ).fetchall()
        return datetime.fromisoformat(rows[0][0]) if rows else None

    def raised_since(self, alert: Alert, until: datetime) -> str | None:
        """The id of an alert with this one's key that began between its start and `until`."""
        with self._database.read() as db:
            rows = db.execute(
                "SELECT id FROM alerts WHERE camera = ? AND kind = ? "
                "AND ifnull(json_extract(body, '$.subject'), '') = ? AND start_us BETWEEN ? AND ?",
                [*alert.incident_key, to_us(alert.start), to_us(until)],
            ).fetchall()
        return str(rows[0][0]) if rows else None

    def fell_at_us(self, camera: str, since: datetime, until: datetime, share: float) -> int | None:
        """When the camera's scores last reached this share of their thresholds, if lower follow."""
        with self._database.read() as db:
            [(high_us, last_us)] = db.execute(
                "SELECT max(start_us + length_us) FILTER (WHERE score >= ? * threshold), "
                "max(start_us + length_us) FROM scores "
                "WHERE series IN (SELECT id FROM series WHERE camera = ?) "
                "AND start_us >= ? AND start_us < ? AND NOT learning AND NOT shadow",
                [share, camera, to_us(since), to_us(until)],
            ).fetchall()
        return None if high_us is None or high_us == last_us else int(high_us)

    def _select(self, column: str, value: str) -> list[Continuation]:
        with self._database.read() as db:
            rows = db.execute(
                f"SELECT id, alert, first_revision FROM continuations WHERE {column} = ?", [value]
            ).fetchall()
        return [Continuation(*row) for row in rows]
