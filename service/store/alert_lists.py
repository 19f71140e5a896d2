"""Finds a page of alerts by its filters, through an index that makes the depth not matter."""

import sqlite3
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self, get_args

from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.service.store.stored_alert import AWAITING, ReviewState
from oddframe.service.store.window import Position, Window


@dataclass(frozen=True, slots=True, kw_only=True)
class AlertFilter:
    """None lets every alert pass."""

    cameras: Collection[str] | None = None
    kind: str | None = None
    state: str | None = None
    review: str | None = None
    rule: str | None = None
    object: str | None = None
    awaiting: bool | None = None
    held: bool | None = None
    protected: bool | None = None

    def of_camera(self, camera: str | None) -> Self:
        """Narrowed to one camera, or to none if that is not among `cameras`."""
        if camera is None:
            return self
        allowed = self.cameras is None or camera in self.cameras
        return replace(self, cameras=[camera] if allowed else [])


def find_page(
    db: sqlite3.Connection, window: Window, wanted: AlertFilter, *, by_start: bool
) -> tuple[list[int], Position | None]:
    """The alerts' numbers, in the order of their raising or `by_start`, and the next page."""
    if wanted.cameras is not None and not wanted.cameras:
        return [], None
    query, values = _query(db, wanted, by_start)
    if by_start:
        order, bounds = window.sql("number")
        rows = db.execute(f"{query} AND {order}", [*values, *bounds]).fetchall()
        rows, more = (rows[:-1], rows[-2]) if len(rows) > window.limit else (rows, None)
    else:
        rows, more = window.by_number(db, "alerts", query, values)
    return [number for _, number in rows], more


def _query(db: sqlite3.Connection, wanted: AlertFilter, by_start: bool) -> tuple[str, list[str]]:
    # Few alerts have these marks and nearly all lack them, which the planner cannot know.
    marks = {
        "protected": (wanted.protected, "protected"),
        "open": (wanted.state == "open" if wanted.state else None, "state = 'open'"),
        "awaited": (wanted.awaiting, AWAITING),
        "held": (wanted.held, "held"),
    }
    conditions, few = [], None
    for index, (present, condition) in marks.items():
        if present:
            conditions.append(condition)
            few = index
        elif present is not None:
            # Asking each row would mean leaving the index.
            marked = f"SELECT number FROM alerts INDEXED BY alerts_{index} WHERE {condition}"
            conditions.append(f"+number NOT IN ({marked})")

    facet = [wanted.rule or "", wanted.object or ""] if wanted.rule or wanted.object else []
    cameras = wanted.cameras
    reviews = [wanted.review] if wanted.review else None
    kinds = [wanted.kind] if wanted.kind else list(ALERT_KINDS) if reviews else None
    if few:
        source = f"alerts INDEXED BY alerts_{few}"
        if facet:
            own = "number = alerts.number AND rule = ? AND object = ?"
            conditions.append(f"EXISTS (SELECT 1 FROM facets WHERE {own})")
    elif facet or by_start:
        table = "facets" if facet else "alerts"
        source = f"{table} INDEXED BY {table}_in_{'time' if by_start else 'order'}"
        conditions += ["rule = ? AND object = ?"] if facet else []
        # These indexes are in order only within one camera, review and kind, so all are named.
        cameras = cameras or _distinct(db, "camera", "alerts")
        reviews, kinds = reviews or list(get_args(ReviewState)), kinds or list(ALERT_KINDS)
    elif cameras or kinds:
        columns = [cameras and "camera", "review" if reviews else kinds and "kind"]
        source = f"alerts INDEXED BY alerts_of_{'_'.join(str(each) for each in columns if each)}"
    else:
        source = "alerts NOT INDEXED"

    # For each value in a list, SQLite reads the index only as far as could make the page.
    values = list(facet)
    for column, allowed in (("camera", cameras), ("review", reviews), ("kind", kinds)):
        if allowed is not None:
            conditions.append(f"{column} IN ({','.join('?' * len(allowed))})")
            values += allowed
    where = " AND ".join(conditions) or "true"
    return f"SELECT start_us, number FROM {source} WHERE {where}", values


def rule_names(db: sqlite3.Connection, cameras: Collection[str] | None) -> list[str]:
    """Of the rules that have alerts, even if the rule is gone."""
    among = "" if cameras is None else f"AND camera IN ({','.join('?' * len(cameras))})"
    query = f"SELECT 1 FROM facets WHERE rule = ? AND object = '' {among} LIMIT 1"
    names = _distinct(db, "rule", "facets")
    return [name for name in names if db.execute(query, [name, *(cameras or ())]).fetchall()]


def _distinct(db: sqlite3.Connection, column: str, table: str) -> list[str]:
    """Without the empty text. One seek for each: DISTINCT would read the whole index."""
    rows = db.execute(
        f"WITH found(value) AS (SELECT '' UNION ALL SELECT (SELECT min({column}) FROM {table} "
        f"WHERE {column} > value) FROM found WHERE value NOT NULL) "
        "SELECT value FROM found WHERE value != ''"
    )
    return [value for (value,) in rows]
