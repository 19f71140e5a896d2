"""Score history, as pages and as arrays. Boxes and reasons are kept only with alerts."""

import math
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from heapq import merge
from itertools import islice, pairwise

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from oddframe.models.video.clip import CLIP_S
from oddframe.service.bus.messages import ScoreItem
from oddframe.service.runtime.clock import CLOCK, STEP_S, Expiry, Range
from oddframe.service.store.cameras import replayed_spans
from oddframe.service.store.database import Database, StoreError
from oddframe.service.store.spans import add_spans
from oddframe.service.store.stored_alert import kind_in
from oddframe.service.store.window import Position, Window, from_us, to_us

PRUNE_ROWS = 2_000
# A row's share of the file, with the room that is left over in its page.
ROW_BYTES = 52

# Trimming goes series by series, so none loses more than this beyond the others.
_TRIM_STEP_US = 60_000_000
_DAY_S = 86_400

# Times that should agree differ by rounding.
SLACK_S = 1e-3

_NUMBERS = [(name, np.float64) for name in ("start_s", "length_s", "score", "threshold")]
_ROW = np.dtype([("detector", np.intp), *_NUMBERS, ("learning", np.bool_)])


class StoredScore(BaseModel):
    """One detector's score for one stretch of video."""

    camera: str
    detector: str
    start: datetime
    end: datetime
    score: float = Field(description="From 0 to 1.")
    threshold: float
    skipped: bool = Field(description="Nothing moved, so the backbone did not look.")
    learning: bool = Field(description="The detector was still learning, and could not alert.")
    shadow: bool = Field(description="The detector was on trial, and could not alert.")
    label: str


class ScoreStore:
    """Every detector's scores, by camera and time."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, scores: Sequence[ScoreItem]) -> None:
        """A score that is already there is left alone.

        After the clock was set back, another score may have its start. It then lies just behind.
        """
        if not self._database.has_room():
            raise StoreError(f"the disk of {self._database.path} is full")

        def insert(db: sqlite3.Connection) -> None:
            db.executemany(
                "INSERT OR IGNORE INTO series (camera, detector) VALUES (?, ?)",
                {(item.camera, item.detector) for item in scores},
            )
            db.executemany(
                "INSERT OR IGNORE INTO labels (label) VALUES (?)",
                {(item.label,) for item in scores},
            )
            added = db.executemany(
                "INSERT OR IGNORE INTO scores SELECT series.id, ?1 + EXISTS (SELECT 1 FROM scores "
                "WHERE series = series.id AND start_us = ?1 AND score != ?3), "
                "?2, ?3, ?4, ?5, ?6, labels.id, ?7 "
                "FROM series, labels WHERE camera = ?8 AND detector = ?9 AND label = ?10",
                (
                    (
                        to_us(item.start),
                        to_us(item.end) - to_us(item.start),
                        item.score,
                        item.threshold,
                        item.skipped,
                        item.learning,
                        item.shadow,
                        item.camera,
                        item.detector,
                        item.label,
                    )
                    for item in scores
                ),
            ).rowcount
            _count(db, added)
            add_spans(db, scores)

        self._database.write(insert, vital=False)

    def knows(self, camera: str) -> bool:
        return bool(self._database.rows("SELECT 1 FROM series WHERE camera = ?", [camera]))

    def reached_s(self, camera: str) -> dict[str, float]:
        """By detector, when its latest score ends."""
        rows = self._database.rows(
            "SELECT detector, (SELECT (start_us + length_us) / 1e6 FROM scores "
            "WHERE series = series.id ORDER BY start_us DESC LIMIT 1) FROM series WHERE camera = ?",
            [camera],
        )
        return {detector: end_s for detector, end_s in rows if end_s is not None}

    def any_between(self, camera: str, since_s: float, until_s: float) -> bool:
        query = (
            "SELECT 1 FROM series JOIN scores ON series = series.id "
            "WHERE camera = ? AND start_us BETWEEN ? AND ? LIMIT 1"
        )
        return bool(self._database.rows(query, [camera, since_s * 1e6, until_s * 1e6]))

    def page(
        self, camera: str, detector: str | None, window: Window
    ) -> tuple[list[StoredScore], Position | None]:
        """The scores, and where the next page starts if there is one."""
        condition, values = window.sql("series")
        query = (
            "SELECT start_us, series, length_us, score, threshold, skipped, learning, shadow, "
            "(SELECT label FROM labels WHERE id = scores.label) "
            f"FROM scores WHERE series = ? AND {condition}"
        )
        with self._database.read() as db:
            names = dict(db.execute("SELECT id, detector FROM series WHERE camera = ?", [camera]))
            runs = [
                db.execute(query, [series, *values]).fetchall()
                for series, name in names.items()
                if detector in (None, name)
            ]
        rows = list(islice(merge(*runs, reverse=window.newest_first), window.limit + 1))
        scores = [
            StoredScore(
                camera=camera,
                detector=names[series],
                start=from_us(start_us),
                end=from_us(start_us + us),
                score=score,
                threshold=threshold,
                skipped=skipped,
                learning=learning,
                shadow=shadow,
                label=label,
            )
            for start_us, series, us, score, threshold, skipped, learning, shadow, label in rows
        ]
        return scores[: window.limit], rows[-2][:2] if len(rows) > window.limit else None

    def prune(self, expiry: Expiry, max_rows: int = PRUNE_ROWS, *, by_age: bool = True) -> int:
        """Delete some of the scores that start too long ago. Fewer than `max_rows` means all.

        Steps are small because an alert that arrives meanwhile waits for the step to end.
        `by_age`, the scores of recordings are as old as their replay.
        """

        def delete(db: sqlite3.Connection) -> int:
            deleted, replays = 0, replayed_spans(db) if by_age else {}
            own = {
                camera: replace(expiry, spared=(*expiry.spared, span))
                for camera, (at_s, span) in replays.items()
                if at_s not in expiry
            }
            ranges = (
                (series, start_us)
                for series, camera in db.execute("SELECT id, camera FROM series").fetchall()
                for start_us in own.get(camera, expiry).ranges_us()
            )
            for series, start_us in ranges:
                deleted += db.execute(
                    "DELETE FROM scores WHERE series = ?1 AND start_us IN (SELECT start_us "
                    "FROM scores WHERE series = ?1 AND start_us >= ?2 AND start_us < ?3 "
                    "ORDER BY start_us LIMIT ?4)",
                    [series, *start_us, max_rows - deleted],
                ).rowcount
                if deleted == max_rows:
                    break
            else:
                db.execute(
                    "DELETE FROM series WHERE NOT EXISTS "
                    "(SELECT 1 FROM scores WHERE scores.series = series.id)"
                )
            _count(db, -deleted)
            return deleted

        return self._database.write(delete, vital=False)

    def trim(self, max_bytes: float) -> int:
        """Delete some of the oldest scores if they take more than this. Returns how many."""
        with self._database.read() as db:
            [(count,)] = db.execute("SELECT scores FROM score_count")
            excess = count - int(max_bytes / ROW_BYTES)
            oldest = next(_oldest(db), None) if excess > 0 else None
        return self.prune(oldest, min(excess, PRUNE_ROWS), by_age=False) if oldest else 0


def _oldest(db: sqlite3.Connection) -> Iterator[Expiry]:
    """The first is the minute to trim. Scores from before the clock was set back come first."""
    for spared in _since_each_step_back():
        for start_us in Expiry(math.inf, spared).ranges_us():
            [(oldest_us,)] = db.execute(
                "SELECT min((SELECT min(start_us) FROM scores "
                "WHERE series = series.id AND start_us >= ? AND start_us < ?)) FROM series",
                start_us,
            )
            if oldest_us is not None:
                yield Expiry((oldest_us + _TRIM_STEP_US) / 1e6, spared)


def _since_each_step_back() -> list[tuple[Range, ...]]:
    """Where the stamps lie that were made since each, and last of all nowhere."""
    since: list[tuple[Range, ...]] = [()]
    ranges: list[Range] = []
    for later, earlier in pairwise(reversed(CLOCK.periods())):
        first_s, last_s = later.stamps
        # Joined over restarts, because each gap costs a seek in every series.
        if ranges and ranges[-1][0] - first_s >= 0 and ranges[-1][0] - last_s < _DAY_S:
            last_s = max(last_s, ranges.pop()[1])
        ranges.append((first_s, last_s))
        if later.first_s < earlier.last_s - STEP_S:
            since.append(tuple(ranges))
    return since[::-1]


def _count(db: sqlite3.Connection, change: int) -> None:
    if change:
        db.execute("UPDATE score_count SET scores = scores + ?", [change])


@dataclass(frozen=True, slots=True)
class Recording:
    """One camera's scores, in order of their start. A detector may have several to a clip."""

    detectors: tuple[str, ...]
    rows: NDArray[np.void]

    def usable_s(self) -> float:
        """The time in which some detector could alert."""
        rows = self.rows[~self.rows["learning"]]
        starts_s, ends_s = rows["start_s"], rows["start_s"] + rows["length_s"]
        return float(np.maximum(0, ends_s - np.maximum(starts_s, _reached_s(rows))).sum())

    def lowest_threshold(self, detector: str) -> float:
        its = self.rows["detector"] == self.detectors.index(detector)
        return float(self.rows["threshold"][its].min())

    def clips(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """For each row, its clip's number within an unbroken run, and the gap before it."""
        starts_s = self.rows["start_s"]
        gaps_s = starts_s - _reached_s(self.rows)
        run_starts_s = np.maximum.accumulate(np.where(gaps_s > SLACK_S, starts_s, 0))
        return ((starts_s - run_starts_s + SLACK_S) // CLIP_S).astype(np.int64), gaps_s


def load_recording(database: Database, camera: str, since_s: float, until_s: float) -> Recording:
    """Without scores in shadow, which have no part in alerts."""
    query = (
        "SELECT ?, start_us / 1e6, length_us / 1e6, score, threshold, learning FROM scores "
        "WHERE series = ? AND start_us >= ? AND start_us < ? AND length_us > 0 AND NOT shadow"
    )
    runs: dict[str, NDArray[np.void]] = {}
    with database.read() as db:
        series = db.execute("SELECT id, detector FROM series WHERE camera = ?", [camera])
        for id, name in series.fetchall():
            found = db.execute(query, [len(runs), id, round(since_s * 1e6), round(until_s * 1e6)])
            if len(run := np.fromiter(found, _ROW)):
                runs[name] = run
    rows = np.concatenate([np.empty(0, _ROW), *runs.values()])
    return Recording(tuple(runs), rows[np.argsort(rows["start_s"], kind="stable")])


def stored_label(database: Database, camera: str, detector: str) -> str | None:
    """The label of one of this detector's scores."""
    found = database.rows(
        "SELECT labels.label FROM series JOIN scores ON scores.series = series.id "
        "JOIN labels ON labels.id = scores.label WHERE camera = ? AND detector = ? LIMIT 1",
        [camera, detector],
    )
    return str(found[0][0]) if found else None


def count_raised(database: Database, camera: str, since: datetime, until: datetime) -> int:
    """How many alerts the camera's scores raised."""
    [(count,)] = database.rows(
        "SELECT count(*) FROM alerts "
        f"WHERE camera = ? AND {kind_in('scored')} AND start_us >= ? AND start_us < ?",
        [camera, to_us(since), to_us(until)],
    )
    return int(count)


def _reached_s(rows: NDArray[np.void]) -> NDArray[np.float64]:
    """The latest end before each row."""
    ends_s = np.concatenate([[0], rows["start_s"] + rows["length_s"]])
    return np.maximum.accumulate(ends_s)[:-1]
