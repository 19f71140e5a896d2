"""A stretch of one camera's history, at the resolution of a chart."""

import json
import sqlite3
from datetime import datetime

from oddframe.models.errors import UserError
from oddframe.service.store.database import Database
from oddframe.service.store.window import to_us
from oddframe.service.wall.schemas import BriefAlert, Series, Timeline
from oddframe.service.wall.tiles import brief

# As the table `score_peaks` ranks them.
RANK = "score - threshold - 4 * (learning OR shadow)"
MAX_BUCKETS = 1_000
MAX_ALERTS = 500
_MINUTE_US = 60_000_000

# A score counts in every bucket that it overlaps, or zooming in would open holes between scores.
# No score is longer than `_REACH_US`. Whole minutes come from their peaks and the two ends from the
# scores, so the result is exact.
_REACH_US = 2_000_000
_SCORES = f"SELECT {RANK}, score, threshold, learning OR shadow FROM scores WHERE series = :series"
_LENGTHS = "SELECT total(length_us) FROM scores WHERE series = :series"
_OVERHANG = f"""(
    SELECT total(max(0, start_us + length_us - {{0}})) FROM scores
    WHERE series = :series AND start_us > {{0}} - {_REACH_US} AND start_us < {{0}}
)"""
_BUCKETS = """
    WITH edges AS (
        SELECT value AS low, lead(value) OVER (ORDER BY key) AS high FROM json_each(:edges)
    ),
    buckets AS (
        SELECT low, high, (low + 59999999) / 60000000 AS head, high / 60000000 AS tail FROM edges
        WHERE high NOT NULL
    )
"""
_PEAKS = f"""{_BUCKETS}
    SELECT json_group_array(json((
        SELECT json_array(round(score, 4), round(threshold, 4), muted, max(rank)) FROM (
            SELECT rank, score, threshold, muted FROM score_peaks
            WHERE series = :series AND minute >= head AND minute < tail
            UNION ALL {_SCORES} AND start_us > low - {_REACH_US} AND start_us + length_us > low
                AND start_us < min(high, head * 60000000)
            UNION ALL {_SCORES} AND start_us >= max(head, tail) * 60000000 AND start_us < high
        )
    ))) FROM buckets
"""
# The scores that begin in the bucket, plus what reaches into it, less what reaches out of it.
_COVERAGE = f"""{_BUCKETS}
    SELECT json_group_array(round(min(1, (
        (
            SELECT total(coalesce(scored_us, (
                {_LENGTHS} AND start_us >= minute * 60000000 AND start_us < (minute + 1) * 60000000
            )))
            FROM score_peaks LEFT JOIN scored_minutes USING (series, minute)
            WHERE series = :series AND minute >= head AND minute < tail
        )
        + ({_LENGTHS} AND start_us >= low AND start_us < min(high, head * 60000000))
        + ({_LENGTHS} AND start_us >= max(head, tail) * 60000000 AND start_us < high)
        + {_OVERHANG.format("low")} - {_OVERHANG.format("high")}
    ) / max(1, high - low)), 4)) FROM buckets
"""


def bucket_edges(since_us: int, until_us: int, buckets: int) -> list[int]:
    """Buckets of a minute or more meet on the nearest minute, so that peaks alone fill them.

    >>> [edge // 1_000_000 for edge in bucket_edges(5_000_000, 305_000_000, 3)]
    [5, 120, 180, 305]
    """
    length_us = until_us - since_us
    grid_us = _MINUTE_US if length_us >= buckets * _MINUTE_US else 1
    inner = (since_us + length_us * n // buckets for n in range(1, buckets))
    return [since_us, *((edge + grid_us // 2) // grid_us * grid_us for edge in inner), until_us]


def timeline(
    database: Database, camera: str, since: datetime, until: datetime, buckets: int
) -> Timeline:
    since_us, until_us = to_us(since), to_us(until)
    if until_us <= since_us:
        raise UserError("since is not earlier than until; swap them")
    edges = json.dumps(bucket_edges(since_us, until_us, buckets))
    series = []
    with database.read() as db:
        known = db.execute("SELECT id, detector FROM series WHERE camera = ? ORDER BY 2", [camera])
        for id, detector in known.fetchall():
            [(text,)] = db.execute(_PEAKS, {"edges": edges, "series": id}).fetchall()
            peak, threshold, muted, _ = map(list, zip(*json.loads(text), strict=True))
            if any(each is not None for each in peak):
                [(shares,)] = db.execute(_COVERAGE, {"edges": edges, "series": id}).fetchall()
                series.append(
                    Series(
                        detector=detector,
                        peak=peak,
                        threshold=threshold,
                        muted=muted,
                        coverage=json.loads(shares),
                    )
                )
        alerts = _alerts(db, camera, since, until)
    return Timeline(
        since=since,
        until=until,
        bucket_s=(until - since).total_seconds() / buckets,
        series=series,
        alerts=alerts[-MAX_ALERTS:],
        more_alerts=len(alerts) > MAX_ALERTS,
    )


def _alerts(
    db: sqlite3.Connection, camera: str, since: datetime, until: datetime
) -> list[BriefAlert]:
    select, newest = "SELECT body, review FROM alerts WHERE", "ORDER BY start_us DESC LIMIT"
    rows = db.execute(
        f"{select} camera = ? AND start_us >= ? AND start_us < ? {newest} {MAX_ALERTS + 1}",
        [camera, to_us(since), to_us(until)],
    ).fetchall()
    # A camera has one alert of a kind at a time, so only the last before `since` can reach past it.
    for kind in ("anomaly", "offline", "tamper"):
        rows += db.execute(
            f"{select} camera = ? AND kind = ? AND start_us < ? {newest} 1",
            [camera, kind, to_us(since)],
        ).fetchall()
    alerts = [brief(*row) for row in rows]
    lasting = [each for each in alerts if each.end is None or each.end >= since]
    return sorted(lasting, key=lambda each: each.start)
