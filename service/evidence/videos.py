"""Which videos are owed, and the record of those that came.

A video is collected in short parts, so that ingest holds little of it and a crash there loses
little. The first part is stored as the video. Later ones wait in `parts/` until they would double
its length or complete it, so all the joining writes a video only about twice.
"""

import math
import mmap
import shutil
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import cast

from oddframe.models.video.joining import join, picture_size
from oddframe.service.bus.requests import NOTHING_SEEN, VideoAnswer
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.runtime.steps import stepped_s
from oddframe.service.store.database import Database, Transaction
from oddframe.service.store.media import MediaFile, MediaStore
from oddframe.service.store.videos import (
    VideoRecord,
    find_video,
    mark_failed,
    next_revision,
    owed_videos,
    put_video,
    update_record,
    video_record,
)

BEFORE_S = AFTER_S = 5.0
MAX_LENGTH_S = BEFORE_S + 600 + AFTER_S
# Most alerts have closed by the end of this, and are cut only once.
FIRST_LENGTH_S = 20.0
PART_S = 10.0
LAST_SEEN_S = 10.0
PARTS_FOLDER = "parts"
MAX_PENDING = 2_048

# A slow camera has no frame in less than this, so its absence is no loss.
_SLACK_S = 1.0
_GAP_S = 3.0
_LOST_PART = "a file of it was lost"


@dataclass(frozen=True)
class PendingVideo(VideoRecord):
    """A video that is owed, with the part that it needs next on the way to `goal_s`.

    Its times ignore any step of the clock since `stamp_s`. `covered_s` is how much of the alert
    the video reaches, if the alert goes on beyond that.
    """

    stamp_s: float
    now_s: float
    start_s: float
    end_s: float
    goal_s: float
    covered_s: float | None

    @property
    def settled(self) -> bool:
        return self.start_s >= self.goal_s - _SLACK_S

    @property
    def joinable(self) -> bool:
        doubles = len(self.parts) * PART_S + _SLACK_S >= self.stored_s
        return bool(self.parts) and (self.settled or doubles or self.parts[-1].last)

    def reached_s(self, answer: VideoAnswer) -> float:
        """What a stopping ingest has not seen of an open alert, the next one may."""
        if not answer.last:
            return self.end_s
        return max(self.start_s, answer.end_s) if self.alert.state == "open" else self.goal_s


class _PartFile(MediaFile):
    """A part that waits to be joined. Its `revision` is its place among the parts."""

    def under(self, data_dir: Path) -> Path:
        return data_dir / PARTS_FOLDER / f"{self.alert}-{self.revision}.mp4"


class VideoAssembler:
    """Stores the parts of alerts' videos, and works out what each needs next.

    `saving` is held while a file may lack its row.
    """

    def __init__(self, database: Database, media: MediaStore) -> None:
        self.saving = Lock()
        self._database = database
        self._media = media
        # After a step back the clock gives the same readings again, so the first answer is kept.
        self._stepped_before = lru_cache(4 * MAX_PENDING)(stepped_s)
        self._stopped: set[int] = set()

    def owed(self) -> list[PendingVideo]:
        return [self._pending(each) for each in owed_videos(self._database, MAX_PENDING)]

    def owing_cameras(self) -> set[str]:
        """Those that a stopping ingest still has to be waited for."""
        return {p.alert.camera for p in self.owed() if p.parts or p.number not in self._stopped}

    def stopped(self, pending: PendingVideo) -> None:
        """Ingest is stopping, and has sent all that it had of this video."""
        self._stopped = self._stopped & {each.number for each in self.owed()} | {pending.number}

    def progress(self, alert_id: str) -> tuple[bool, str, float | None]:
        """Whether more is owed, why something is missing, and `covered_s` once it is final."""
        if (record := video_record(self._database, alert_id)) is None:
            return False, "", None
        return record.owed, record.detail, None if record.owed else self._pending(record).covered_s

    def save(self, pending: PendingVideo, answer: VideoAnswer, mp4: bytes) -> None:
        """Raises `OSError`, and then what came earlier stays."""
        until_s = pending.reached_s(answer)
        if not (pending.stored_s or pending.parts):
            # Unless this is the first part, the beginning failed or was deleted for room.
            detail = "" if pending.answered_s is None else pending.detail or _LOST_PART
            return self.store(pending, answer, mp4, until_s, detail)
        detail = pending.detail or (
            NOTHING_SEEN if answer.start_s > pending.start_s + _GAP_S else ""
        )
        file = _PartFile(pending.number, "clip", len(pending.parts))
        self._media.write(file, mp4, lambda: self._make_room(pending, len(mp4)))
        self._database.write(
            lambda db: _settle(db, pending, until_s, detail, [*pending.parts, answer])
        )

    def join(self, pending: PendingVideo) -> None:
        """Adds the waiting parts to the stored video. Raises `OSError` or `av.FFmpegError`."""
        parts = dict(zip(self._part_paths(pending), pending.parts, strict=True))
        if video := find_video(self._database, pending.alert.id):
            times = {"start_s": video.start.timestamp(), "end_s": video.end.timestamp()}
            parts = {video.path: VideoAnswer(**times, masks=tuple(video.masks))} | parts
        sizes = {path: picture_size(path) for path in parts}
        if (size := next(filter(None, sizes.values()), None)) is None:
            return self.abandon_parts(pending, _LOST_PART)
        usable = {path: part for path, part in parts.items() if sizes[path] == size}
        detail = pending.detail if len(usable) == len(parts) else _LOST_PART
        first, *rest = usable.values()
        whole = VideoAnswer(
            start_s=first.start_s,
            end_s=max(part.end_s for part in usable.values()),
            # A viewer may see it only if the whole of it hides the camera's masks.
            masks=tuple(set(first.masks).intersection(*(part.masks for part in rest))),
            size=size,
        )
        folder = self._media.data_dir / PARTS_FOLDER
        wanted_bytes = 2 * sum(path.stat().st_size for path in usable)
        if shutil.disk_usage(self._media.data_dir).free < wanted_bytes:
            self._make_room(pending, wanted_bytes)
        starts = [(path, part.start_s - whole.start_s) for path, part in usable.items()]
        folder.mkdir(0o700, exist_ok=True)
        with TemporaryFile(dir=folder) as file:
            join(starts, whole.end_s - whole.start_s, size, file)
            file.flush()
            # It can be hundreds of megabytes.
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                self.store(pending, whole, cast(bytes, mapped), pending.start_s, detail)
        self._delete_parts(pending)

    def abandon_parts(self, pending: PendingVideo, reason: str) -> None:
        """Also ends one that is `settled` and has no parts."""
        self._database.write(lambda db: _settle(db, pending, pending.start_s, reason, []))
        self._delete_parts(pending)

    def delete_stray_parts(self) -> None:
        """A crash can leave some."""
        wanted = {path for pending in self.owed() for path in self._part_paths(pending)}
        for path in {*(self._media.data_dir / PARTS_FOLDER).glob("*")} - wanted:
            path.unlink(missing_ok=True)

    def fail(self, pending: PendingVideo, reason: str, until_s: float) -> None:
        def commit(db: Transaction) -> None:
            mark_failed(db, pending.number)
            _settle(db, pending, min(until_s, pending.goal_s), reason, pending.parts)

        self._database.write(commit)

    def _pending(self, record: VideoRecord) -> PendingVideo:
        alert, raised_s, answered_s = record.alert, record.raised_s, record.answered_s
        if alert.traits.video == "last_seen":
            stamp_s = wanted_s = goal_s = end_s = raised_s
            first_s = raised_s - LAST_SEEN_S
        else:
            stamp_s, wanted_s = alert.start.timestamp(), math.inf
            if alert.state == "closed":
                ended_s = (alert.end or alert.start).timestamp()
                ended_s += self._stepped_before(stamp_s) - self._stepped_before(ended_s)
                wanted_s = max(ended_s, stamp_s) + AFTER_S
            first_s = stamp_s - BEFORE_S
            goal_s = min(wanted_s, first_s + MAX_LENGTH_S)
            end_s = first_s + FIRST_LENGTH_S if answered_s is None else answered_s + PART_S
        start_s = first_s if answered_s is None else answered_s
        now_s = CLOCK.now()
        return PendingVideo(
            **vars(record),
            stamp_s=stamp_s,
            now_s=now_s + (self._stepped_before(stamp_s) - stepped_s(now_s)),
            start_s=start_s,
            end_s=min(end_s, goal_s),
            goal_s=goal_s,
            covered_s=start_s - stamp_s if start_s < wanted_s - AFTER_S else None,
        )

    def store(
        self, pending: PendingVideo, answer: VideoAnswer, mp4: bytes, until_s: float, detail: str
    ) -> None:
        """Makes this the whole video so far, in place of an earlier one."""
        # A new name makes the file and its times change in one commit.
        file = MediaFile(
            pending.number, "clip", next_revision(self._database, pending.number), len(mp4)
        )

        def commit(db: Transaction) -> bool:
            if stored := put_video(db, file, answer):
                _settle(db, pending, until_s, detail, [])
            return stored

        with self.saving:
            self._media.write(file, mp4, lambda: self._make_room(pending, len(mp4)))
            spare = file
            try:
                if self._database.write(commit):
                    spare = MediaFile(file.alert, "clip", file.revision - 1)
            finally:
                spare.under(self._media.data_dir).unlink(missing_ok=True)

    def _make_room(self, pending: PendingVideo, size_bytes: int) -> bool:
        return self._database.write(
            lambda db: self._media.make_room(db, size_bytes, pending.number)
        )

    def _part_paths(self, pending: PendingVideo) -> list[Path]:
        files = (_PartFile(pending.number, "clip", place) for place in range(len(pending.parts)))
        return [file.under(self._media.data_dir) for file in files]

    def _delete_parts(self, pending: PendingVideo) -> None:
        for path in self._part_paths(pending):
            path.unlink(missing_ok=True)


def _settle(
    db: Transaction,
    pending: PendingVideo,
    until_s: float,
    detail: str,
    parts: list[VideoAnswer],
) -> None:
    owed = bool(parts) or until_s < pending.goal_s - _SLACK_S
    update_record(db, replace(pending, answered_s=until_s, detail=detail, parts=parts, owed=owed))
