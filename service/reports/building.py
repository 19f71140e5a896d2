"""Makes a report from the database alone, so that it needs no running service.

A camera is expected to be watched from its first score or alert until now, or until its last if it
was removed. Of a replay, only what was recorded is expected. It was watched while a detector that
could alert scored it, unless it was tampered with, its rules did not run, or overload kept clips
from its other detectors. So every outage counts against it, and that of the service too.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import pairwise
from zoneinfo import ZoneInfo

from oddframe.models.core.errors import UserError
from oddframe.service.reports.figures import (
    CameraReport,
    DayReport,
    Figures,
    Report,
    Tally,
    summed,
)
from oddframe.service.store import reports as stored
from oddframe.service.store.cameras import CameraRecord, CameraStore
from oddframe.service.store.database import Database, Transaction
from oddframe.service.store.spans import SEAM_US, Scoring, Span, merged, read_spans
from oddframe.service.store.window import to_us

MAX_DAYS = 366
MAX_CAMERA_DAYS = 100_000
USUAL_DAYS = 7
NOISIEST = 5
# The latest scores are still on their way.
_LAG_US = 10_000_000
_NEVER_US = -(1 << 62)
_NOTHING_FORGOTTEN = stored.Forgotten(0, _NEVER_US, _NEVER_US)


def build_report(
    database: Database,
    since: date | None,
    until: date | None,
    now: datetime,
    sees: Callable[[str], bool] = lambda camera: True,
    timezone: str | None = None,
) -> Report:
    """Without dates, the last seven days, or the days of the recordings if there are only those.

    Days are those of `timezone`, or else each camera's own.
    """
    stored_records = CameraStore(database).records().items()
    records = {id: in_zone(each, timezone) for id, each in stored_records if sees(id)}
    days = report_days(since, until, now, list(records.values()))
    if len(days) * len(records) > MAX_CAMERA_DAYS:
        most = MAX_CAMERA_DAYS // len(records)
        raise UserError(f"{len(days)} days are too many for these cameras; ask for {most} at most")
    cameras, totals = [], []
    with database.read() as db:
        forgotten = stored.read_forgotten(db)
        for id, record in sorted(records.items()):
            edges = day_edges(days[0], days[-1], record.timezone)
            lost = forgotten.get(id, _NOTHING_FORGOTTEN)
            tallies = _tally_days(db, id, record, edges, lost, to_us(now))
            there = {day: each for day, each in zip(days, tallies, strict=True) if each}
            if there:
                totals.append(summed(there.values()))
                cameras.append(_camera_report(id, record, there, totals[-1]))
    noisy = [each for each in cameras if not each.removed and any(_noise(each))]
    return Report(
        since=days[0],
        until=days[-1],
        total=Figures(**summed(totals).figures()),
        cameras=cameras,
        noisiest=[each.camera for each in sorted(noisy, key=_noise, reverse=True)[:NOISIEST]],
    )


def in_zone(record: CameraRecord, timezone: str | None) -> CameraRecord:
    return record.but(timezone=timezone) if timezone else record


@lru_cache(maxsize=16)
def day_edges(since: date, until: date, zone: str | None) -> tuple[int, ...]:
    """Each midnight, from the one that begins `since` to the one that ends `until`."""
    days = (since + timedelta(n) for n in range((until - since).days + 2))
    return tuple(to_us(datetime.combine(day, time(), ZoneInfo(zone or "UTC"))) for day in days)


def _check_period(since: date, until: date) -> None:
    if since > until:
        raise UserError(f"the report would begin on {since} and end on {until}; begin it earlier")
    if (until - since).days >= MAX_DAYS:
        raise UserError(f"a report covers {MAX_DAYS} days at most; choose a shorter period")
    _check_years(since, until)


def _check_years(*days: date | None) -> None:
    if wrong := [day.year for day in days if day and not 1969 <= day.year < 2200]:
        raise UserError(f"the year {wrong[0]} is out of range; give one from 1969 to 2199")


def report_days(
    since: date | None, until: date | None, now: datetime, records: Sequence[CameraRecord]
) -> list[date]:
    def day_of(time_s: float, record: CameraRecord) -> date:
        return datetime.fromtimestamp(time_s, ZoneInfo(record.timezone or "UTC")).date()

    _check_years(since, until)
    present = [each for each in records if not each.removed]
    replays = [(each, each.replayed) for each in present if each.replayed]
    if replays and all(each.origin == "replay" for each in present) and not until:
        until = max(day_of(replay.until_s, each) for each, replay in replays)
        first = min(day_of(replay.since_s, each) for each, replay in replays)
        since = since or max(first, until - timedelta(MAX_DAYS - 1))
    today = [day_of(now.timestamp(), each) for each in present]
    until = until or max(today, default=now.astimezone(UTC).date())
    since = since or until - timedelta(USUAL_DAYS - 1)
    _check_period(since, until)
    return [since + timedelta(n) for n in range((until - since).days + 1)]


def _tally_days(
    db: Transaction,
    camera: str,
    record: CameraRecord,
    edges: Sequence[int],
    lost: stored.Forgotten,
    now_us: int,
) -> list[Tally | None]:
    """None for a day on which the camera was not there."""
    within = edges[0], edges[-1]
    muted, full, overloaded = (read_spans(db, camera, within, each) for each in Scoring)
    replayed_us = round(record.replayed.until_s * 1e6) if record.replayed else _NEVER_US
    there = []
    if record.replayed:
        scored = merged(muted + full + overloaded, SEAM_US)
        there = [(start, end) for start, end in scored if start <= replayed_us]
    if lost.spans_us > lost.since_us:
        there.append((lost.since_us, lost.spans_us))
    extent = stored.read_extent(db, camera, replayed_us)
    if lost.spans_us > replayed_us:
        extent = lost.since_us, max(lost.spans_us, extent[1] if extent else _NEVER_US)
    if extent:
        gone = record.removed or record.origin == "replay"
        there.append((extent[0], min(extent[1] if gone else now_us, now_us - _LAG_US)))
    there = merged(there)
    expected = _without(there, [(_NEVER_US - 1, lost.spans_us)])
    unscored = _without(expected, merged(full + overloaded) if overloaded else full)
    seen = _without(expected, merged(unscored + stored.read_blind(db, camera, within)))
    watched = _without(seen, overloaded)

    alerts = stored.read_alerts(db, camera, within)
    starts = [alert.start_us for alert in alerts]
    tallies: list[Tally | None] = []
    times = (_by_day(spans, edges) for spans in (there, expected, seen, watched))
    for (low, high), there_us, expected_us, seen_us, watched_us in zip(
        pairwise(edges), *times, strict=True
    ):
        own = alerts[bisect_left(starts, low) : bisect_left(starts, high)]
        known = low >= lost.alerts_us
        tally = Tally(watched_us=watched_us, expected_us=expected_us, alerts_known=known)
        tally.overloaded_us = seen_us - watched_us
        tally.complete = known and expected_us == there_us
        if known:
            tally.counted_us = seen_us + there_us - expected_us
            for alert in own:
                tally.count(alert, live=alert.start_us > replayed_us)
        tallies.append(tally if own or there_us else None)
    return tallies


def _without(spans: Iterable[Span], holes: Sequence[Span]) -> list[Span]:
    """Each list is in order, and has no overlaps.

    >>> _without([(0, 9)], [(2, 3), (8, 12)])
    [(0, 2), (3, 8)]
    """
    left, ends = [], [end for _, end in holes]
    for start, end in spans:
        index = bisect_right(ends, start)
        while index < len(holes) and holes[index][0] < end:
            left.append((start, holes[index][0]))
            start, index = holes[index][1], index + 1
        left.append((start, end))
    return [(start, end) for start, end in left if start < end]


def _by_day(spans: Iterable[Span], edges: Sequence[int]) -> list[int]:
    """How much of each day they cover."""
    lengths = [0] * (len(edges) - 1)
    for start, end in spans:
        day = max(0, bisect_right(edges, start) - 1)
        while day < len(lengths) and edges[day] < end:
            lengths[day] += min(end, edges[day + 1]) - max(start, edges[day])
            day += 1
    return lengths


def _camera_report(
    id: str, record: CameraRecord, days: dict[date, Tally], total: Tally
) -> CameraReport:
    figures, setting = total.figures(), record.false_alerts_per_day
    return CameraReport(
        **figures,
        camera=id,
        name=record.name or id.partition("~")[0],
        timezone=record.timezone or "UTC",
        removed=record.removed,
        recording=record.origin == "replay",
        false_alerts_per_day=setting,
        # One that was watched a second short of a day is not over for that.
        over_setting=bool(setting and round(figures["false_anomalies_per_day"] or 0, 2) > setting),
        days=[DayReport(day=day, **tally.figures()) for day, tally in days.items()],
    )


def _noise(camera: CameraReport) -> tuple[int, int]:
    """Where nobody judges, the camera with most alerts is the one to look at."""
    return (camera.false or 0) + (camera.silenced or 0), camera.unjudged or 0
