"""Where each alert's things were. Triggers delete the points with the alert's video."""

import sqlite3
from collections.abc import Sequence

from oddframe.service.bus.messages import MAX_TRACK_POINTS, TrackPoint
from oddframe.service.store.database import Database

_SCALE = 1000


def add_points(db: sqlite3.Connection, alert: int, points: Sequence[TrackPoint]) -> None:
    """A point that comes twice is kept once. Several workers may add to one alert."""
    ((held,),) = db.execute("SELECT count(*) FROM track_points WHERE alert = ?", [alert])
    db.executemany(
        "INSERT OR IGNORE INTO track_points VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (
            [alert, each.time_ms, each.track, each.kind, *(round(_SCALE * e) for e in each.box)]
            for each in points[: max(0, MAX_TRACK_POINTS - held)]
        ),
    )


def read_points(database: Database, alert: int) -> list[TrackPoint]:
    """In the order of time."""
    rows = database.rows(
        "SELECT time_ms, track, class, left_edge, top_edge, right_edge, bottom_edge "
        "FROM track_points WHERE alert = ? ORDER BY time_ms, track",
        [alert],
    )
    return [
        TrackPoint(time_ms, track, kind, (x0 / _SCALE, y0 / _SCALE, x1 / _SCALE, y1 / _SCALE))
        for time_ms, track, kind, x0, y0, x1, y1 in rows
    ]
