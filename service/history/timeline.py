"""A stretch of one camera's history, at the resolution of a chart."""

from datetime import datetime

from pydantic import BaseModel, Field

from oddframe.models.core.errors import UserError
from oddframe.service.history.wall import BriefAlert, brief
from oddframe.service.store.database import Database
from oddframe.service.store.timeline import read_alerts, read_buckets
from oddframe.service.store.window import to_us

MAX_BUCKETS = 1_000
MAX_ALERTS = 500
_MINUTE_US = 60_000_000


class Series(BaseModel):
    """One detector's scores: in each bucket the one nearest to alerting, or null if none was."""

    detector: str
    peak: list[float | None]
    threshold: list[float | None]
    muted: list[bool | None] = Field(description="It could not alert: learning, or in shadow.")
    coverage: list[float] = Field(description="The share of the bucket that was scored.")


class TimelineView(BaseModel):
    """One camera's peak scores and alerts over a stretch of time."""

    since: datetime
    until: datetime
    bucket_s: float
    series: list[Series]
    alerts: list[BriefAlert] = Field(description="Those that overlap the time, oldest first.")
    more_alerts: bool = Field(description="Only the newest are given; ask for less time.")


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
) -> TimelineView:
    since_us, until_us = to_us(since), to_us(until)
    if until_us <= since_us:
        raise UserError("since is not earlier than until; swap them")
    edges_us = bucket_edges(since_us, until_us, buckets)
    with database.read() as db:
        series = [Series(**each) for each in read_buckets(db, camera, edges_us)]
        alerts = [
            brief(*row) for row in read_alerts(db, camera, since_us, until_us, MAX_ALERTS + 1)
        ]
    alerts = [each for each in alerts if each.end is None or each.end >= since]
    alerts.sort(key=lambda each: each.start)
    return TimelineView(
        since=since,
        until=until,
        bucket_s=(until - since).total_seconds() / buckets,
        series=series,
        alerts=alerts[-MAX_ALERTS:],
        more_alerts=len(alerts) > MAX_ALERTS,
    )
