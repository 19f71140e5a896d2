"""The record of alerts' videos: what is stored, and how far each has been collected."""

import json
import sqlite3
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import TypeAdapter

from oddframe.models.core.types import Polygon
from oddframe.service.bus.messages import Alert
from oddframe.service.bus.requests import VideoAnswer, VideoSize
from oddframe.service.store.database import Database
from oddframe.service.store.media import MediaFile, note
from oddframe.service.store.window import from_us

_PARTS = TypeAdapter(list[VideoAnswer])
_MASKS = TypeAdapter(frozenset[Polygon])
_RECORDS = (
    "SELECT number, body, raised_s, answered_s, parts, size, detail, "
    "coalesce(media.end_us - media.start_us, 0) / 1e6, owed FROM {} "
    "LEFT JOIN media ON media.alert = number AND media.kind = 'clip' WHERE {}"
)


@dataclass(frozen=True, slots=True)
class StoredVideo:
    """An alert's video on the disk. It plays in real time from `start`, gaps included."""

    path: Path
    start: datetime
    end: datetime
    size_bytes: int
    masks: frozenset[Polygon]


@dataclass(frozen=True)
class VideoRecord:
    """How far an alert's video has been collected.

    Ingest has answered up to `answered_s`. `stored_s` seconds are in the video, and `parts` wait
    to be joined to it. `detail` says why something is missing.
    """

    number: int
    alert: Alert
    raised_s: float
    answered_s: float | None
    parts: list[VideoAnswer]
    size: VideoSize | None
    detail: str
    stored_s: float
    owed: bool


def find_video(database: Database, alert_id: str) -> StoredVideo | None:
    """Retention, or the alert's closing, may remove the file at any moment after this returns."""
    rows = database.rows(
        "SELECT alert, media.revision, size_bytes, media.start_us, media.end_us, "
        "coalesce((SELECT masks FROM clips WHERE clips.alert = number), '[]') "
        "FROM alerts JOIN media ON alert = number AND media.kind = 'clip' WHERE id = ?",
        [alert_id],
    )
    for number, revision, size_bytes, start_us, end_us, masks in rows:
        path = MediaFile(number, "clip", revision).under(database.path.parent)
        start, end = from_us(start_us), from_us(end_us)
        return StoredVideo(path, start, end, size_bytes, _MASKS.validate_json(masks))
    return None


def owed_videos(database: Database, limit: int) -> list[VideoRecord]:
    """Oldest first."""
    tables = "clips INDEXED BY clips_owed CROSS JOIN alerts ON number = clips.alert"
    return _records(database, _RECORDS.format(tables, "owed ORDER BY clips.alert LIMIT ?"), limit)


def video_record(database: Database, alert_id: str) -> VideoRecord | None:
    query = _RECORDS.format("alerts JOIN clips ON clips.alert = number", "id = ?")
    return next(iter(_records(database, query, alert_id)), None)


def next_revision(database: Database, number: int) -> int:
    query = "SELECT revision FROM media WHERE alert = ? AND kind = 'clip'"
    return next((revision + 1 for (revision,) in database.rows(query, [number])), 0)


def put_video(db: sqlite3.Connection, file: MediaFile, answer: VideoAnswer) -> bool:
    """False if its alert has been deleted."""
    update = "UPDATE alerts SET clip = 'stored' WHERE number = ?"
    if not db.execute(update, [file.alert]).rowcount:
        return False
    note(db, file, (round(answer.start_s * 1e6), round(answer.end_s * 1e6)))
    db.execute(
        "UPDATE clips SET masks = ?, size = ? WHERE alert = ?",
        [json.dumps(answer.masks), json.dumps(answer.size), file.alert],
    )
    return True


def mark_failed(db: sqlite3.Connection, number: int) -> None:
    """An alert that has some video keeps it."""
    db.execute("UPDATE alerts SET clip = 'failed' WHERE number = ? AND clip != 'stored'", [number])


def update_record(db: sqlite3.Connection, record: VideoRecord) -> None:
    """A video whose alert has closed since the record was read stays owed."""
    parts = _PARTS.dump_json(record.parts).decode()
    db.execute(
        "UPDATE clips SET answered_s = ?, detail = ?, parts = ?, "
        "owed = ? OR ? != (SELECT state FROM alerts WHERE number = alert) WHERE alert = ?",
        [record.answered_s, record.detail, parts, record.owed, record.alert.state, record.number],
    )


def _records(database: Database, query: str, argument: int | str) -> list[VideoRecord]:
    rows = database.rows(query, [argument])
    return [
        VideoRecord(
            number,
            Alert.model_validate_json(body),
            raised_s,
            answered_s,
            _PARTS.validate_json(parts),
            json.loads(size),
            detail,
            stored_s,
            bool(owed),
        )
        for number, body, raised_s, answered_s, parts, size, detail, stored_s, owed in rows
    ]
