"""Writes judged anomalies as videos and a `labels.csv`."""

import csv
import hashlib
import json
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection
from datetime import timedelta
from pathlib import Path

from oddframe.models.core.errors import UserError
from oddframe.models.core.progress import track
from oddframe.models.datasets.labels import names_an_event
from oddframe.models.datasets.video import NORMAL
from oddframe.models.video.files import VideoError, frame_times
from oddframe.service.store.cameras import stored_masks
from oddframe.service.store.read_only import ReadOnlyDatabase
from oddframe.service.store.stored_alert import StoredAlert, read_alert
from oddframe.service.store.verdicts import judged_anomalies
from oddframe.service.store.videos import StoredVideo, find_video

COLUMNS = (
    *("video", "split", "label", "start_s", "end_s"),
    *("camera", "alert", "time", "by", "note", "objects", "unchecked"),
)


class _LeftOut(Exception):
    """The reason why an alert cannot be exported."""


def export_alerts(
    data_dir: Path, out: Path, cameras: Collection[str] = ()
) -> tuple[Counter[str], Counter[str], int]:
    """Counts what was written, what was left out and why, and the videos that lack a mask.

    `out` is whole, or has no table.
    """
    database = ReadOnlyDatabase(data_dir)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} is already there. Give a new or an empty folder.")
    judged = _judged(database, cameras)
    written, left_out, digests, rows = Counter[str](), Counter[str](), set[bytes](), []
    unmasked = 0
    # Like the data directory, it holds pictures of people.
    out.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as scratch:
        draft = Path(scratch)
        (draft / "videos").mkdir()
        for number, split, alert in track(judged, "Copying"):
            name = f"videos/{_word(alert.camera)}-{alert.start:%Y%m%dT%H%M%SZ}-{number}.mp4"
            try:
                video, (label, start_s, end_s) = _copy(database, alert, draft / name, digests)
            except _LeftOut as why:
                (draft / name).unlink(missing_ok=True)
                left_out[str(why)] += 1
                continue
            unmasked += not stored_masks(database, alert.camera) <= video.masks
            assert alert.verdict
            about = (alert.id, alert.start.isoformat(), alert.verdict.by, alert.verdict.note)
            objects = json.dumps([each.model_dump() for each in alert.objects])
            saw = objects, json.dumps(alert.unchecked)
            rows.append([name, split, label, start_s, end_s, alert.camera, *about, *saw])
            written[f"{split} {'normal' if label == NORMAL else 'with an event'}"] += 1
        if not rows:
            reasons = "; ".join(f"{count}: {why}" for why, count in left_out.items())
            raise UserError(f"No judged alert can be exported ({reasons}). Judge newer ones.")
        # Without the mark, Excel reads a note's accents as another encoding.
        with (draft / "labels.csv").open("w", encoding="utf-8-sig", newline="") as table:
            csv.writer(table).writerows(
                [COLUMNS, *([_inert(cell) for cell in row] for row in rows)]
            )
        for part in ("videos", "labels.csv"):
            (draft / part).rename(out / part)
    return written, left_out, unmasked


def _judged(
    database: ReadOnlyDatabase, cameras: Collection[str]
) -> list[tuple[int, str, StoredAlert]]:
    with database.read() as db:
        rows = judged_anomalies(db)
        known = sorted({camera for _, _, camera in rows})
        if not known:
            raise UserError(f"No anomaly in {database.path} has a verdict. Judge some first.")
        if unknown := [camera for camera in cameras if camera not in known]:
            raise UserError(f"No anomaly of {unknown[0]} has a verdict. Try {', '.join(known)}.")
        return [
            (number, split, alert)
            for number, split, camera in rows
            if (not cameras or camera in cameras) and (alert := read_alert(db, number))
        ]


def _copy(
    database: ReadOnlyDatabase, alert: StoredAlert, to: Path, digests: set[bytes]
) -> tuple[StoredVideo, tuple[str, str, str]]:
    """Returns the video, with its label and the event's start and end in it."""
    if alert.state == "open":
        raise _LeftOut("still open")
    video = _fetch(database, alert, to)
    try:
        last_s = float(frame_times(to)[-1])
    except VideoError:
        raise _LeftOut("the video is damaged") from None
    cells = NORMAL, "", ""
    if alert.review == "real":
        start_s, end_s = (
            min(max((time - video.start) / timedelta(seconds=1), 0), last_s)
            for time in (alert.start, alert.end or video.end)
        )
        if end_s - start_s < 0.01:
            raise _LeftOut("the video misses the event")
        label = alert.label if names_an_event(alert.label) else "event"
        cells = label, f"{start_s:.3f}", f"{end_s:.3f}"
    # A file that is played in a loop repeats itself, and a copy could fall on the other side.
    with to.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    if digest in digests:
        raise _LeftOut("the video is the same as an earlier one")
    digests.add(digest)
    return video, cells


def _fetch(database: ReadOnlyDatabase, alert: StoredAlert, to: Path) -> StoredVideo:
    """The service replaces an alert's first video with the whole one, perhaps at this moment."""
    tried = None
    while (video := find_video(database, alert.id)) and video != tried:
        try:
            shutil.copyfile(video.path, to)
        except FileNotFoundError:
            tried = video
        else:
            return video
    raise _LeftOut("there is no video, or no longer")


def _word(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]", "_", text)[:64]


def _inert(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and may split cells at `;` too."""
    one_line = " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", cell).split())
    return re.sub(r"""(^|[;,|])([ "]*[=+\-@])""", r"\1'\2", one_line)
