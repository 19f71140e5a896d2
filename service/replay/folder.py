"""A folder's recordings of one camera, each with its start, in order. No start is guessed."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from itertools import groupby, pairwise
from pathlib import Path

from oddframe.models.core.errors import UserError, name_of
from oddframe.models.video.files import IMAGE_SUFFIXES, VideoError, file_decoder, open_video
from oddframe.service.replay.names import Name, read_name
from oddframe.service.runtime.clock import CLOCK

# Three months of files of ten seconds.
MAX_FILES = 800_000

# What recorders keep beside their videos.
_NOT_VIDEOS = {
    *IMAGE_SUFFIXES,
    *(".csv", ".db", ".gif", ".idx", ".ini", ".json", ".log", ".m3u8", ".md", ".pdf", ".srt"),
    *(".txt", ".wav", ".webp", ".xml", ".yaml", ".yml"),
}
# A clock that was never set starts in 1904, 1970 or 2000.
_EARLIEST_S = datetime(2001, 1, 1, tzinfo=UTC).timestamp()
_AHEAD_S = 86_400.0
# A file's own time settles what its name leaves open, if it is this near to one reading.
_NEAR_S = 900.0
# Without the T, an offset with a minus would be read as a serial number.
_RENAME = "put its start in its name, as in yard_2026-05-04T10-00-20+0200.mp4"
_DATE_FOLDER = re.compile(r"\d\d|(19|20)\d\d|.*(19|20)\d\d[-_.]?\d\d[-_.]?\d\d.*")


@dataclass(frozen=True, slots=True)
class Recording:
    """One file. `camera` is what its path has besides its time: folders, then its name's start."""

    path: Path
    start_s: float
    size_bytes: int
    camera: tuple[str, ...]
    frigate: bool = False


@dataclass
class Listing:
    """`problems` name the videos that cannot be used. `zone` was used for a name with none."""

    recordings: list[Recording] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    not_videos: list[Path] = field(default_factory=list)
    other_cameras: int = 0
    copies: int = 0
    zone: str = ""


def list_recordings(folder: Path, camera: str, zone: tzinfo | None, skipped: Path) -> Listing:
    """With no `zone`, names are in the machine's. Raises `UserError`, as for several cameras."""
    if not folder.is_dir():
        raise UserError(f"{name_of(folder)} is not a folder; give the one that has the recordings")
    listing, names = Listing(), {}
    for count, path in enumerate(_files(folder, skipped, listing.problems)):
        if count == MAX_FILES:
            raise UserError(f"{folder} has over {MAX_FILES:,} files; replay its folders in turn")
        if path.suffix.lower() in _NOT_VIDEOS:
            listing.not_videos.append(path)
        else:
            names[path] = read_name(Path(os.path.abspath(path)))  # noqa: PTH100, keeps links
    # One name that can be read in only one order shows the recorder's.
    month_first = {
        name.swapped is None
        for name in names.values()
        if name and name.either_order and not (name.start and name.swapped)
    }
    for path, name in names.items():
        folders = [
            p for p in path.relative_to(folder).parent.parts if not _DATE_FOLDER.fullmatch(p)
        ]
        frigate = bool(name and name.frigate)
        own = (*([] if frigate else folders), name.camera if name else "")
        try:
            readings = _readings(name, month_first) if name else []
            if any(each.tzinfo is None for each in readings):
                listing.zone = str(zone or time.tzname[0])
            start_s = _start_s(path, readings, zone)
            listing.recordings.append(Recording(path, start_s, path.stat().st_size, own, frigate))
        except VideoError as error:
            listing.problems.append(str(error))
        except OSError as error:
            listing.problems.append(f"{name_of(path)}: it cannot be read ({error.strerror})")
    # Of two that start together, the longer comes first.
    every = sorted(listing.recordings, key=lambda each: (each.start_s, -each.size_bytes))
    chosen = _of_one_camera(every, folder, camera)
    listing.recordings = [next(same) for _, same in groupby(chosen, _identity)]
    listing.other_cameras = len(every) - len(chosen)
    listing.copies = len(chosen) - len(listing.recordings)
    return listing


def _identity(recording: Recording) -> tuple[float, int]:
    return recording.start_s, recording.size_bytes


def _files(folder: Path, skipped: Path, problems: list[str]) -> Iterator[Path]:
    def refused(error: OSError) -> None:
        problems.append(f"{name_of(Path(error.filename))}: it cannot be read ({error.strerror})")

    skipped = skipped.resolve()
    for parent, folders, files in os.walk(folder, onerror=refused):
        # A NAS keeps its own thumbnails and deleted files under such names.
        shown = (name for name in folders if not name.startswith((".", "@", "#")))
        folders[:] = sorted(name for name in shown if Path(parent, name).resolve() != skipped)
        for path in (Path(parent, name) for name in folders):
            if not path.resolve().is_relative_to(folder.resolve()):
                problems.append(f"{name_of(path)}: it is a link to another folder; replay that one")
        paths = (Path(parent, name) for name in sorted(files) if not name.startswith("."))
        yield from (path for path in paths if path.is_file() or not path.exists())


def _readings(name: Name, month_first: set[bool]) -> list[datetime]:
    if name.start and name.swapped and len(month_first) == 1:
        return [name.start if True in month_first else name.swapped]
    return [each for each in dict.fromkeys((name.start, name.swapped)) if each]


def _start_s(path: Path, readings: list[datetime], zone: tzinfo | None) -> float:
    """Raises `VideoError`."""
    starts_s = {start_s for each in readings for start_s in _moments_s(each, zone)}
    if len(plausible := list(filter(_is_plausible, starts_s))) == 1:
        return plausible[0]
    if (stated_s := _stated_s(path)) is not None:
        if not plausible:
            return stated_s
        if len(near := [each for each in plausible if abs(each - stated_s) < _NEAR_S]) == 1:
            return near[0]
    if not readings:
        cause = "neither its name nor its metadata says when it starts"
    elif not starts_s:
        cause = "the clocks skipped the time in its name, so check --timezone"
    elif not plausible:
        cause = f"its name says {readings[0]:%Y-%m-%d}, so the recorder's clock was wrong"
    elif len(readings) > 1:
        cause = "its name does not tell the day from the month"
    else:
        cause = "the time in its name came twice, as the clocks went back"
    raise VideoError(path, f"{cause}; {_RENAME}")


def _moments_s(written: datetime, zone: tzinfo | None) -> set[float]:
    """Two in the hour that is repeated, and none in the one that is skipped."""
    if written.tzinfo:
        return {written.timestamp()}
    both = (written.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return {s for s in both if datetime.fromtimestamp(s, zone).replace(tzinfo=None) == written}


def _is_plausible(start_s: float) -> bool:
    return _EARLIEST_S <= start_s <= CLOCK.now() + _AHEAD_S


def _stated_s(path: Path) -> float | None:
    """Raises `VideoError` for what is no video, which is the more useful thing to say."""
    with open_video(path) as container:
        tags = file_decoder(path, container).stream.metadata | container.metadata
    try:
        stated = datetime.fromisoformat(tags.get("creation_time", ""))
    except ValueError:
        return None
    # AVI's has no zone, and nothing says which is meant.
    return stated.timestamp() if stated.tzinfo and _is_plausible(stated.timestamp()) else None


def _of_one_camera(recordings: list[Recording], folder: Path, camera: str) -> list[Recording]:
    if not _are_several(recordings):
        return recordings
    ids = {each: {_id(part).lower() for part in each} for each in {r.camera for r in recordings}}
    chosen = [each for each in recordings if camera.lower() in ids[each.camera]]
    if chosen and not _are_several(chosen):
        return chosen
    shared = set.intersection(*ids.values())
    names = sorted({_id(part) for each in ids for part in each if _id(part).lower() not in shared})
    listed = ", ".join(filter(None, names[:12])) + (", …" if len(names) > 12 else "")
    raise UserError(
        f"{name_of(folder)} holds several cameras ({listed}); "
        "give one of those as --camera, or a folder that has only one camera's files"
    )


def _are_several(recordings: list[Recording]) -> bool:
    """A serial number before the time, or a folder for each day, makes no second camera."""
    if len({each.camera for each in recordings if each.frigate}) > 1:
        return True
    starts_s: dict[tuple[str, ...], list[float]] = defaultdict(list)
    for start_s, group in groupby(recordings, lambda each: each.start_s):
        # A copy in another folder is the same file.
        together = {(each.camera[-1], each.size_bytes): each.camera for each in group}
        if len({*together.values()}) > 1:
            return True
        starts_s[min(together.values())].append(start_s)
    series = {camera: own for camera, own in starts_s.items() if len(own) > 1}
    words = {re.sub(r"[\d\W_]", "", camera[-1]).lower() for camera in series} - {""}
    spans = sorted((own[0], own[-1]) for own in series.values())
    return len(words) > 1 or any(later[0] < earlier[1] for earlier, later in pairwise(spans))


def _id(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._]+", "-", text).strip("-._")
