"""Which videos are owed, and the record of those that came.

A video is collected in short parts, so that ingest holds little of it and a crash there loses
little. The first part is stored as the video. Later ones wait in `parts/` until they would double
its length or complete it, so all the joining writes a video only about twice.
"""

import json
import math
import mmap
import shutil
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import cast

from pydantic import TypeAdapter

from oddframe.service.evidence.files import find_video
from oddframe.service.evidence.joining import join, picture_size
from oddframe.service.evidence.orders import MAX_ORDERS, NOTHING_SEEN, Answer, Size
from oddframe.service.evidence.steps import Steps
from oddframe.service.messages import Alert
from oddframe.service.store.database import Database
from oddframe.service.store.media import File, Media, note

BEFORE_S = AFTER_S = 5.0
MAX_LENGTH_S = BEFORE_S + 600 + AFTER_S
# Most alerts have closed by the end of this, and are cut only once.
FIRST_LENGTH_S = 20.0
PART_S = 10.0
LAST_SEEN_S = 10.0
PARTS_FOLDER = "parts"

# A slow camera has no frame in less than this, so its absence is no loss.
_SLACK_S = 1.0
_GAP_S = 3.0
_LOST_PART = "a file of it was lost"
_ANSWERS = TypeAdapter(list[Answer])
_DEBTS = (
    "SELECT number, body, raised_s, answered_s, parts, size, detail, "
    "coalesce(media.end_us - media.start_us, 0) / 1e6, owed FROM {} "
    "LEFT JOIN media ON media.alert = number AND media.kind = 'clip' WHERE {}"
)


@dataclass(frozen=True, slots=True)
class Debt:
    """The part that an alert's video needs next, on the way to `goal_s`.

    Its times ignore any step of the clock since `stamp_s`. `covered_s` is how much of the alert
    the video reaches, if the alert goes on beyond that.
    """

    number: int
    alert: Alert
    stamp_s: float
    now_s: float
    start_s: float
    end_s: float
    goal_s: float
    covered_s: float | None
    first: bool
    parts: list[Answer]
    size: Size | None
    detail: str
    stored_s: float

    @property
    def settled(self) -> bool:
        return self.start_s >= self.goal_s - _SLACK_S

    @property
    def joinable(self) -> bool:
        doubles = len(self.parts) * PART_S + _SLACK_S >= self.stored_s
        return bool(self.parts) and (self.settled or doubles or self.parts[-1].last)

    def reached_s(self, answer: Answer) -> float:
        """What a stopping ingest has not seen of an open alert, the next one may."""
        if not answer.last:
            return self.end_s
        return max(self.start_s, answer.end_s) if self.alert.state == "open" else self.goal_s


class _PartFile(File):
    def under(self, data_dir: Path) -> Path:
        return data_dir / PARTS_FOLDER / f"{self.alert}-{self.revision}.mp4"


class Videos:
    """The record of alerts' videos. `saving` is held while a file may lack its row."""

    def __init__(self, database: Database, media: Media) -> None:
        self.saving = Lock()
        self._database = database
        self._media = media
        self._steps = Steps()
        self._stopped: set[int] = set()

    def owed(self) -> list[Debt]:
        tables = "clips INDEXED BY clips_owed CROSS JOIN alerts ON number = clips.alert"
        query = _DEBTS.format(tables, "owed ORDER BY clips.alert LIMIT ?")
        with self._database.read() as db:
            rows = db.execute(query, [MAX_ORDERS]).fetchall()
        return [self._debt(*row[:-1]) for row in rows]

    def owing_cameras(self) -> set[str]:
        """Those that a stopping ingest still has to be waited for."""
        return {d.alert.camera for d in self.owed() if d.parts or d.number not in self._stopped}

    def stopped(self, debt: Debt) -> None:
        """Ingest is stopping, and has sent all that it had of this video."""
        self._stopped = self._stopped & {each.number for each in self.owed()} | {debt.number}

    def progress(self, alert_id: str) -> tuple[bool, str, float | None]:
        """Whether more is owed, why something is missing, and `covered_s` once it is final."""
        query = _DEBTS.format("alerts JOIN clips ON clips.alert = number", "id = ?")
        with self._database.read() as db:
            rows = db.execute(query, [alert_id]).fetchall()
        for *row, owed in rows:
            debt = self._debt(*row)
            return bool(owed), debt.detail, None if owed else debt.covered_s
        return False, "", None

    def save(self, debt: Debt, answer: Answer, mp4: bytes) -> None:
        """Raises `OSError`, and then what came earlier stays."""
        until_s = debt.reached_s(answer)
        if not (debt.stored_s or debt.parts):
            # Unless this is the first part, the beginning failed or was deleted for room.
            detail = "" if debt.first else debt.detail or _LOST_PART
            return self.store(debt, answer, mp4, until_s, detail)
        detail = debt.detail or (NOTHING_SEEN if answer.start_s > debt.start_s + _GAP_S else "")
        file = _PartFile(debt.number, "clip", len(debt.parts))
        self._media.write(file, mp4, lambda: self._make_room(debt, len(mp4)))
        self._database.write(lambda db: _settle(db, debt, until_s, detail, [*debt.parts, answer]))

    def join(self, debt: Debt) -> None:
        """Adds the waiting parts to the stored video. Raises `OSError` or `av.FFmpegError`."""
        parts = dict(zip(self._part_paths(debt), debt.parts, strict=True))
        if video := find_video(self._database, debt.alert.id):
            times = {"start_s": video.start.timestamp(), "end_s": video.end.timestamp()}
            parts = {video.path: Answer(**times, masks=tuple(video.masks))} | parts
        sizes = {path: picture_size(path) for path in parts}
        if (size := next(filter(None, sizes.values()), None)) is None:
            return self.abandon_parts(debt, _LOST_PART)
        usable = {path: part for path, part in parts.items() if sizes[path] == size}
        detail = debt.detail if len(usable) == len(parts) else _LOST_PART
        first, *rest = usable.values()
        whole = Answer(
            start_s=first.start_s,
            end_s=max(part.end_s for part in usable.values()),
            # A viewer may see it only if the whole of it hides the camera's masks.
            masks=tuple(set(first.masks).intersection(*(part.masks for part in rest))),
            size=size,
        )
        folder = self._media.data_dir / PARTS_FOLDER
        wanted_bytes = 2 * sum(path.stat().st_size for path in usable)
        if shutil.disk_usage(self._media.data_dir).free < wanted_bytes:
            self._make_room(debt, wanted_bytes)
        starts = [(path, part.start_s - whole.start_s) for path, part in usable.items()]
        folder.mkdir(0o700, exist_ok=True)
        with TemporaryFile(dir=folder) as file:
            join(starts, whole.end_s - whole.start_s, size, file)
            file.flush()
            # It can be hundreds of megabytes.
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                self.store(debt, whole, cast(bytes, mapped), debt.start_s, detail)
        self._delete_parts(debt)

    def abandon_parts(self, debt: Debt, reason: str) -> None:
        self._database.write(lambda db: _settle(db, debt, debt.start_s, reason, []))
        self._delete_parts(debt)

    def delete_stray_parts(self) -> None:
        """A crash can leave some."""
        wanted = {path for debt in self.owed() for path in self._part_paths(debt)}
        for path in {*(self._media.data_dir / PARTS_FOLDER).glob("*")} - wanted:
            path.unlink(missing_ok=True)

    def fail(self, debt: Debt, reason: str, until_s: float) -> None:
        def commit(db: sqlite3.Connection) -> None:
            update = "UPDATE alerts SET clip = 'failed' WHERE number = ? AND clip != 'stored'"
            db.execute(update, [debt.number])
            _settle(db, debt, min(until_s, debt.goal_s), reason, debt.parts)

        self._database.write(commit)

    def drop(self, debt: Debt) -> None:
        """For one that is `settled` already."""
        self._database.write(lambda db: _settle(db, debt, debt.start_s, debt.detail, []))

    def _debt(
        self,
        number: int,
        body: str,
        raised_s: float,
        answered_s: float | None,
        parts: str,
        size: str,
        detail: str,
        stored_s: float,
    ) -> Debt:
        alert = Alert.model_validate_json(body)
        if alert.kind == "offline":
            stamp_s = wanted_s = goal_s = end_s = raised_s
            first_s = raised_s - LAST_SEEN_S
        else:
            stamp_s, wanted_s = alert.start.timestamp(), math.inf
            if alert.state == "closed":
                ended_s = self._steps.as_before((alert.end or alert.start).timestamp(), stamp_s)
                wanted_s = max(ended_s, stamp_s) + AFTER_S
            first_s = stamp_s - BEFORE_S
            goal_s = min(wanted_s, first_s + MAX_LENGTH_S)
            end_s = first_s + FIRST_LENGTH_S if answered_s is None else answered_s + PART_S
        start_s = first_s if answered_s is None else answered_s
        return Debt(
            number,
            alert,
            stamp_s,
            self._steps.now_as_before(stamp_s),
            start_s,
            min(end_s, goal_s),
            goal_s,
            covered_s=start_s - stamp_s if start_s < wanted_s - AFTER_S else None,
            first=answered_s is None,
            parts=_ANSWERS.validate_json(parts),
            size=json.loads(size),
            detail=detail,
            stored_s=stored_s,
        )

    def store(self, debt: Debt, answer: Answer, mp4: bytes, until_s: float, detail: str) -> None:
        """Makes this the whole video so far, in place of an earlier one."""
        with self._database.read() as db:
            query = "SELECT revision FROM media WHERE alert = ? AND kind = 'clip'"
            earlier = db.execute(query, [debt.number]).fetchall()
        # A new name makes the file and its times change in one commit.
        file = File(debt.number, "clip", earlier[0][0] + 1 if earlier else 0, len(mp4))

        def commit(db: sqlite3.Connection) -> bool:
            update = "UPDATE alerts SET clip = 'stored' WHERE number = ?"
            if not db.execute(update, [debt.number]).rowcount:
                return False
            note(db, file, (round(answer.start_s * 1e6), round(answer.end_s * 1e6)))
            db.execute(
                "UPDATE clips SET masks = ?, size = ? WHERE alert = ?",
                [json.dumps(answer.masks), json.dumps(answer.size), debt.number],
            )
            _settle(db, debt, until_s, detail, [])
            return True

        with self.saving:
            self._media.write(file, mp4, lambda: self._make_room(debt, len(mp4)))
            spare = file
            try:
                if self._database.write(commit):
                    spare = File(file.alert, "clip", file.revision - 1)
            finally:
                spare.under(self._media.data_dir).unlink(missing_ok=True)

    def _make_room(self, debt: Debt, size_bytes: int) -> bool:
        return self._database.write(lambda db: self._media.make_room(db, size_bytes, debt.number))

    def _part_paths(self, debt: Debt) -> list[Path]:
        files = (_PartFile(debt.number, "clip", place) for place in range(len(debt.parts)))
        return [file.under(self._media.data_dir) for file in files]

    def _delete_parts(self, debt: Debt) -> None:
        for path in self._part_paths(debt):
            path.unlink(missing_ok=True)


def _settle(
    db: sqlite3.Connection, debt: Debt, until_s: float, detail: str, parts: list[Answer]
) -> None:
    """An alert that has closed in the meantime is looked at again."""
    more = bool(parts) or until_s < debt.goal_s - _SLACK_S
    db.execute(
        "UPDATE clips SET answered_s = ?, detail = ?, parts = ?, "
        "owed = ? OR ? != (SELECT state FROM alerts WHERE number = alert) WHERE alert = ?",
        [until_s, detail, _ANSWERS.dump_json(parts).decode(), more, debt.alert.state, debt.number],
    )
