"""What is read back of the alerts that a replay has stored."""

from contextlib import suppress
from datetime import UTC, datetime

from oddframe.service.bus.messages import Alert, AlertEvent
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.cameras import CameraStore
from oddframe.service.store.database import Database
from oddframe.service.store.media import SnapshotStore
from oddframe.service.store.stored_alert import StoredAlert, read_alert


def alerts_until(database: Database, camera: str, since_s: float) -> list[StoredAlert]:
    """Those that had not ended before `since_s`, oldest first."""
    with database.read() as db:
        rows = db.execute(
            "SELECT number FROM alerts WHERE camera = ? AND kind != 'offline' AND (state = 'open' "
            "OR strftime('%s', json_extract(body, '$.end')) + 1 >= ?) ORDER BY start_us",
            [camera, since_s],
        )
        return [alert for (number,) in rows.fetchall() if (alert := read_alert(db, number))]


def latest_snapshot(database: Database, camera: str) -> tuple[float, bytes] | None:
    """The start and the picture of the last alert that has one, without any newer mask."""
    query = (
        "SELECT number, start_us FROM alerts WHERE camera = ? AND +snapshot = 'stored' "
        "ORDER BY number DESC LIMIT 1"
    )
    for number, start_us in database.rows(query, [camera]):
        with suppress(OSError):
            return start_us / 1e6, SnapshotStore(database).path(number).read_bytes()
    return None


def close_interrupted(database: Database) -> None:
    """Closes what a killed replay left open, where its video ended and not at the present."""
    alerts, records = AlertStore(database, past=True), CameraStore(database).records()
    logged = "SELECT 1 FROM alert_events WHERE json_extract(message, '$.id') = ? LIMIT 1"
    for alert in alerts.open():
        replayed = alert.camera in records and records[alert.camera].replayed
        if replayed and not database.rows(logged, [alert.id]):
            end = max(alert.start, datetime.fromtimestamp(replayed.until_s, UTC))
            closed = Alert(**dict(alert) | {"state": "closed", "end": end})
            alerts.record([AlertEvent(type="closed", alert=closed)])
