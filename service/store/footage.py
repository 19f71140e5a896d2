"""Finds the alert whose video shows a moment."""

from typing import NamedTuple, get_args

from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.service.store.database import Database
from oddframe.service.store.stored_alert import ReviewState

# A video runs from a little before its alert's start, for ten minutes at most.
_REACH_US = 15 * 60 * 10**6
# Naming every value lets SQLite go straight to the time in the index.
_QUERY = (
    "SELECT id, media.start_us FROM alerts INDEXED BY alerts_in_time "
    "CROSS JOIN media ON alert = number AND media.kind = 'clip' "
    f"WHERE camera = ? AND review IN {get_args(ReviewState)} "
    f"AND alerts.kind IN {tuple(ALERT_KINDS)} AND alerts.start_us BETWEEN ? AND ? "
    "AND ? BETWEEN media.start_us AND media.end_us ORDER BY media.start_us DESC LIMIT 1"
)


class VideoPlace(NamedTuple):
    """An alert's id, and a time in its video."""

    alert: str
    offset_s: float


def video_showing(database: Database, camera: str, time_us: int) -> VideoPlace | None:
    rows = database.rows(_QUERY, [camera, time_us - _REACH_US, time_us + _REACH_US, time_us])
    return next((VideoPlace(id, (time_us - start_us) / 1e6) for id, start_us in rows), None)
