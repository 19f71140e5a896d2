"""Reads a stretch of one camera's scores, in buckets, and its alerts."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

from oddframe.models.core.alert_kinds import ALERT_KINDS

# As the table `score_peaks` ranks them.
RANK = "score - threshold - 4 * (learning OR shadow)"
# Alerts of one kind overlap if their subjects differ, so this many before a stretch are looked at.
_BRIEF = "body, review, called_off"
_EARLIER_ALERTS = 32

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


def read_buckets(
    db: sqlite3.Connection, camera: str, edges_us: Sequence[int]
) -> Iterator[dict[str, Any]]:
    """For each detector that scored in the stretch, its name and four lists, by bucket."""
    known = db.execute("SELECT id, detector FROM series WHERE camera = ? ORDER BY 2", [camera])
    for id, detector in known.fetchall():
        values = {"edges": json.dumps(edges_us), "series": id}
        [(text,)] = db.execute(_PEAKS, values).fetchall()
        peak, threshold, muted, _ = map(list, zip(*json.loads(text), strict=True))
        if any(each is not None for each in peak):
            [(shares,)] = db.execute(_COVERAGE, values).fetchall()
            yield {
                "detector": detector,
                "peak": peak,
                "threshold": threshold,
                "muted": muted,
                "coverage": json.loads(shares),
            }


def read_open_alerts(db: sqlite3.Connection) -> list[tuple[str, str, str, str | None]]:
    """Each with its camera first."""
    return db.execute(f"SELECT camera, {_BRIEF} FROM alerts WHERE state = 'open'").fetchall()


def read_alerts(
    db: sqlite3.Connection, camera: str, since_us: int, until_us: int, limit: int
) -> list[tuple[str, str, str | None]]:
    """The latest in the stretch, and those just before it."""
    select, newest = f"SELECT {_BRIEF} FROM alerts WHERE", "ORDER BY start_us DESC LIMIT ?"
    rows = db.execute(
        f"{select} camera = ? AND start_us >= ? AND start_us < ? {newest}",
        [camera, since_us, until_us, limit],
    ).fetchall()
    for kind in ALERT_KINDS:
        rows += db.execute(
            f"{select} camera = ? AND kind = ? AND start_us < ? {newest}",
            [camera, kind, since_us, _EARLIER_ALERTS],
        ).fetchall()
    return rows
