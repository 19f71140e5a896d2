"""When each camera was scored. A span is one row however long it is, and outlives its scores."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum

from oddframe.service.bus.messages import ScoreItem
from oddframe.service.store.window import to_us

# From its first microsecond to just before its second.
Span = tuple[int, int]

# Scores that follow each other may lie a frame apart.
SEAM_US = 100_000
# An overloaded server may also drop every other clip, and that must not make a row of each.
_OVERLOAD_SEAM_US = 30_000_000


class Scoring(IntEnum):
    """How a span was scored. `MUTED`: by a detector that was learning or in shadow."""

    MUTED = 0
    FULL = 1
    OVERLOADED = 2


# Naming each lets the key be used for the time that follows it.
_ANY = f"scoring IN {tuple(map(int, Scoring))}"
_OWN = "camera = :camera AND scoring = :scoring"
# Spans do not overlap, so only the last one that starts earlier can reach into a stretch.
_TOUCHING = f"""{_OWN} AND start_us <= :high AND end_us >= :low AND start_us >= coalesce(
    (SELECT max(start_us) FROM scored_spans WHERE {_OWN} AND start_us <= :low), :low
)"""


def merged(spans: Iterable[Span], seam_us: int = 0) -> list[Span]:
    """In order, and without overlaps.

    >>> merged([(5, 9), (0, 2), (1, 4)], seam_us=1)
    [(0, 9)]
    """
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1] + seam_us:
            result[-1] = result[-1][0], max(end, result[-1][1])
        elif start < end:
            result.append((start, end))
    return result


def add_spans(db: sqlite3.Connection, scores: Sequence[ScoreItem]) -> None:
    """Scores may be late or repeated."""
    fresh = defaultdict(list)
    for item in scores:
        live = Scoring.OVERLOADED if item.overloaded else Scoring.FULL
        scoring = Scoring.MUTED if item.learning or item.shadow else live
        fresh[item.camera, scoring].append((to_us(item.start), to_us(item.end)))
    for (camera, scoring), spans in fresh.items():
        seam_us = _OVERLOAD_SEAM_US if scoring is Scoring.OVERLOADED else SEAM_US
        for start, end in merged(spans, seam_us):
            keys = {
                "camera": camera,
                "scoring": scoring,
                "low": start - seam_us,
                "high": end + seam_us,
            }
            joined = db.execute(
                f"DELETE FROM scored_spans WHERE {_TOUCHING} RETURNING start_us, end_us", keys
            ).fetchall()
            [span] = merged([*joined, (start, end)], seam_us)
            db.execute("INSERT INTO scored_spans VALUES (?, ?, ?, ?)", [camera, scoring, *span])


def read_spans(db: sqlite3.Connection, camera: str, within: Span, scoring: Scoring) -> list[Span]:
    """In order."""
    keys = {"camera": camera, "scoring": scoring, "low": within[0], "high": within[1]}
    query = f"SELECT start_us, end_us FROM scored_spans WHERE {_TOUCHING} ORDER BY start_us"
    return db.execute(query, keys).fetchall()


def forget_until(db: sqlite3.Connection, alert: int, until_us: int) -> None:
    """Call it before an alert is deleted for its age. Its camera's record then begins later."""
    [(camera, start_us)] = db.execute(
        "SELECT camera, start_us FROM alerts WHERE number = ?", [alert]
    ).fetchall()
    db.execute(
        "INSERT INTO forgotten SELECT ?1, min(?2, coalesce(min(start_us), ?2)), ?3, ?3 "
        f"FROM scored_spans WHERE camera = ?1 AND {_ANY} AND start_us < ?2 "
        "ON CONFLICT DO UPDATE SET since_us = min(since_us, excluded.since_us), "
        "alerts_us = max(alerts_us, ?3), spans_us = max(spans_us, ?3)",
        [camera, start_us, until_us],
    )
    db.execute(
        f"DELETE FROM scored_spans WHERE camera = ?1 AND {_ANY} AND start_us < ?2 AND end_us < ?2",
        [camera, until_us],
    )
