"""What reports read: a camera's alerts in brief, its outages, and how far its record reaches."""

import json
import sqlite3
from typing import NamedTuple

from oddframe.models.core.types import Box
from oddframe.service.store.spans import Scoring, Span
from oddframe.service.store.stored_alert import VerdictValue

_LATEST_BOXES = 500
# A track can pass to another thing, so a way ends where its box jumps by over twice its size.
_WAYS = """
    WITH steps AS (
        SELECT *, abs(left_edge - lag(left_edge) OVER own) > 2 * (right_edge - left_edge)
            OR abs(top_edge - lag(top_edge) OVER own) > 2 * (bottom_edge - top_edge) AS jump
        FROM track_points WHERE alert = ? AND time_ms BETWEEN ? / 1000 AND ? / 1000
        WINDOW own AS (PARTITION BY track ORDER BY time_ms)
    )
    SELECT min(left_edge) / 1e3, min(top_edge) / 1e3, max(right_edge) / 1e3, max(bottom_edge) / 1e3
    FROM (SELECT *, total(jump) OVER (PARTITION BY track ORDER BY time_ms) AS way FROM steps)
    GROUP BY track, way
"""


def _us(time: str) -> str:
    """SQL that reads an RFC 3339 time, to the millisecond."""
    return f"CAST(round((julianday({time}) - 2440587.5) * 86400000) AS INTEGER) * 1000"


_END_US = _us("json_extract(body, '$.end')")
# Before there were acknowledgements, a verdict was the only answer.
_ANSWERED_US = _us("json_extract(coalesce(acknowledged, verdict), '$.at')")


class BriefAlert(NamedTuple):
    """`silenced`: it was suppressed or called off, so nobody was asked to answer it."""

    start_us: int
    kind: str
    review: str
    silenced: bool
    answered_us: int | None


class Forgotten(NamedTuple):
    """From `since_us` on, alerts are missing before `alerts_us`, and spans before `spans_us`."""

    since_us: int
    alerts_us: int
    spans_us: int


def read_alerts(db: sqlite3.Connection, camera: str, within: Span) -> list[BriefAlert]:
    """In the order of their start."""
    rows = db.execute(
        "SELECT start_us, kind, review, suppressed_by NOT NULL OR called_off NOT NULL, "
        f"{_ANSWERED_US} FROM alerts INDEXED BY alerts_by_camera "
        "WHERE camera = ? AND start_us >= ? AND start_us < ? ORDER BY start_us",
        [camera, *within],
    )
    return list(map(BriefAlert._make, rows))


def read_blind(db: sqlite3.Connection, camera: str, within: Span) -> list[Span]:
    """When it may have been scored, but was tampered with, or its rules did not run."""
    spans = []
    for kind, subject in (("tamper", ""), ("offline", "rules")):
        select = (
            f"SELECT start_us, coalesce({_END_US}, :high) FROM alerts "
            "INDEXED BY alerts_by_camera_kind WHERE camera = :camera AND kind = :kind "
            "AND ifnull(json_extract(body, '$.subject'), '') = :subject AND review != 'false_alarm'"
        )
        spans += db.execute(
            f"{select} AND start_us >= :low AND start_us < :high UNION ALL "
            f"SELECT * FROM ({select} AND start_us < :low ORDER BY start_us DESC LIMIT 1)",
            {"camera": camera, "kind": kind, "subject": subject}
            | {"low": within[0], "high": within[1]},
        ).fetchall()
    return spans


def read_forgotten(db: sqlite3.Connection) -> dict[str, Forgotten]:
    rows = db.execute("SELECT camera, since_us, alerts_us, spans_us FROM forgotten")
    return {camera: Forgotten(*times) for camera, *times in rows}


def read_extent(db: sqlite3.Connection, camera: str, after_us: int) -> Span | None:
    """From a camera's first score or alert after that time to its last.

    One that has never connected has an offline alert.
    """
    sources = [
        *(("scored_spans", f"scoring = {each:d}", "end_us") for each in Scoring),
        ("alerts", "true", f"coalesce({_END_US}, start_us)"),
    ]
    starts, ends = [], []
    for table, condition, end in sources:
        own = f"FROM {table} WHERE camera = ? AND {condition} AND start_us > ? ORDER BY start_us"
        starts += db.execute(f"SELECT start_us {own} LIMIT 1", [camera, after_us]).fetchall()
        ends += db.execute(f"SELECT {end} {own} DESC LIMIT 1", [camera, after_us]).fetchall()
    return (min(starts)[0], max(ends)[0]) if starts else None


def last_turned_us(db: sqlite3.Connection, camera: str) -> int:
    """When the camera was last turned, or 0."""
    rows = db.execute(
        "SELECT start_us FROM alerts INDEXED BY alerts_by_camera_kind WHERE camera = ? "
        "AND kind = 'tamper' AND json_extract(body, '$.label') LIKE '%turned' "
        "AND review != 'false_alarm' ORDER BY start_us DESC LIMIT 1",
        [camera],
    ).fetchall()
    return int(rows[0][0]) if rows else 0


def read_boxes(
    db: sqlite3.Connection, camera: str, review: VerdictValue, within: Span
) -> list[tuple[str | None, list[Box]]]:
    """The latest alerts with that verdict and a box: the id, if it has a picture, and the boxes.

    Those are the ones at its peak, and one round the way that each of its things went meanwhile.
    """
    rows = db.execute(
        "SELECT iif(snapshot = 'stored', id, NULL), json_extract(body, '$.boxes'), "
        f"number, start_us, coalesce({_END_US}, ?) FROM alerts "
        "INDEXED BY alerts_by_camera WHERE camera = ? AND start_us >= ? AND start_us < ? "
        "AND review = ? AND json_array_length(body, '$.boxes') ORDER BY start_us DESC LIMIT ?",
        [within[1], camera, *within, review, _LATEST_BOXES],
    ).fetchall()

    return [
        (id, [*map(tuple, json.loads(boxes)), *db.execute(_WAYS, keys)])
        for id, boxes, *keys in rows
    ]
