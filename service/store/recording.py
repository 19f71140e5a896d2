"""A stretch of one camera's stored scores, as arrays."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from oddframe.models.video.clip import CLIP_S
from oddframe.service.store.database import Database
from oddframe.service.store.stored_alert import kind_in
from oddframe.service.store.window import to_us

# Times that should agree differ by rounding.
SLACK_S = 1e-3

_NUMBERS = [(name, np.float64) for name in ("start_s", "length_s", "score", "threshold")]
_ROW = np.dtype([("detector", np.intp), *_NUMBERS, ("learning", np.bool_)])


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
    with database.read() as db:
        found = db.execute(
            "SELECT labels.label FROM series JOIN scores ON scores.series = series.id "
            "JOIN labels ON labels.id = scores.label WHERE camera = ? AND detector = ? LIMIT 1",
            [camera, detector],
        ).fetchall()
    return str(found[0][0]) if found else None


def count_raised(database: Database, camera: str, since: datetime, until: datetime) -> int:
    """How many alerts the camera's scores raised."""
    with database.read() as db:
        [(count,)] = db.execute(
            "SELECT count(*) FROM alerts "
            f"WHERE camera = ? AND {kind_in('scored')} AND start_us >= ? AND start_us < ?",
            [camera, to_us(since), to_us(until)],
        ).fetchall()
    return int(count)


def _reached_s(rows: NDArray[np.void]) -> NDArray[np.float64]:
    """The latest end before each row."""
    ends_s = np.concatenate([[0], rows["start_s"] + rows["length_s"]])
    return np.maximum.accumulate(ends_s)[:-1]
