"""The clips that search keeps, in segments: folders of files that only grow.

`thumbnails`, `vectors` and `rows` are written in that order, and only by the process that made
the folder. So whatever stops a write, the rows that are whole can be read with no repair.
"""

import hashlib
import json
import shutil
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.atomic import write_atomically
from oddframe.service.bus.messages import PATH_BYTES, SearchClip, SearchThing
from oddframe.service.runtime.clock import CLOCK, Expiry

# Of a segment of clips, and of one of things, whose rows are longer.
FORMAT, THING_FORMAT = 1, 2
HEADER = "header.json"
# A clip's id is its segment's number times this, plus its row.
MAX_ROWS = 1 << 20
ROW = np.dtype(
    [
        ("camera", "<u8"),
        ("start_us", "<i8"),
        ("end_us", "<i8"),
        ("scale", "<f4"),
        ("alarm", "<f4"),
        ("box", "<f2", (4,)),
        ("jpeg_at", "<u8"),
        ("jpeg_bytes", "<u4"),
        ("jpeg_crc", "<u4"),
    ]
)
THING_ROW = np.dtype(
    [
        *ROW.descr,
        ("kind", "S8"),
        ("seen_us", "<i8"),
        ("window", "<f4", (4,)),
        ("baseline", "<f4"),
        ("path", "<u8", (PATH_BYTES // 8,)),
    ]
)
Rows = NDArray[np.void]
_FILES = ("thumbnails", "vectors", "rows")

SEGMENT_S = 3600
_SEGMENT_BYTES = 128 << 20
# Deleting the oldest segment to keep within the limit costs at most this share of it.
_SEGMENTS_AT_LEAST = 16
_CLIPS_PER_WRITE = 256


@lru_cache(maxsize=4096)
def camera_key(camera: str) -> int:
    return int.from_bytes(hashlib.sha256(camera.encode()).digest()[:8])


class Segment:
    """One backbone's clips, or `things`, of up to an hour.

    The folder's name is its `number`, which is higher than any before it.
    One thread appends while others read. Reads of a segment that is being deleted find nothing.
    The clips of a `replayed` one are from recordings, and only as old as the segment.
    """

    def __init__(self, folder: Path) -> None:
        """Raises `ValueError` for a header that is newer or damaged."""
        match header := json.loads((folder / HEADER).read_bytes()):
            case {"format": int(version)} if version not in (FORMAT, THING_FORMAT):
                raise ValueError(f"it has format {version}, and this oddframe reads {THING_FORMAT}")
            case {"backbone": str(name), "dimensions": int(width), "begun_s": int(at)} if width > 0:
                self.backbone, self.dimensions, self.begun_s = name, width, at
            case _:
                raise ValueError(f"its {HEADER} is damaged")
        self.folder, self.number = folder, int(folder.name)
        self.replayed = bool(header.get("replayed"))
        self.things = header.get("format") == THING_FORMAT
        self._row = THING_ROW if self.things else ROW
        self._measure()

    @classmethod
    def begin(
        cls,
        folder: Path,
        backbone: str,
        dimensions: int,
        now_s: int,
        replayed: bool = False,
        *,
        things: bool = False,
    ) -> Self:
        header = {
            "format": THING_FORMAT if things else FORMAT,
            "backbone": backbone,
            "dimensions": dimensions,
            "begun_s": now_s,
            "replayed": replayed,
        }
        folder.parent.mkdir(0o700, exist_ok=True)
        folder.mkdir()
        try:
            write_atomically(folder / HEADER, json.dumps(header).encode())
        except OSError:
            folder.rmdir()
            raise
        return cls(folder)

    def append(self, clips: Sequence[SearchClip]) -> None:
        """After an `OSError` the files are out of step, so nothing more may be appended."""
        rows, at = np.empty(len(clips), self._row), self._jpeg_bytes
        for place, each in enumerate(clips):
            head = camera_key(each.camera), each.start_us, each.end_us, each.scale, each.alarm
            jpeg = at, len(each.thumbnail), zlib.crc32(each.thumbnail)
            rows[place] = (*head, each.box, *jpeg, *_columns(each.thing))
            at += len(each.thumbnail)
        contents = (
            b"".join(each.thumbnail for each in clips),
            b"".join(each.vector for each in clips),
            rows.tobytes(),
        )
        try:
            for name, content in zip(_FILES, contents, strict=True):
                with (self.folder / name).open("ab") as file:
                    file.write(content)
        finally:
            self._measure()

    def rows(self, first: int, count: int) -> Rows:
        data = self._read("rows", first * self._row.itemsize, count * self._row.itemsize)
        return np.frombuffer(data, self._row, len(data) // self._row.itemsize)

    def vectors(self, first: int, count: int) -> NDArray[np.int8]:
        """`(count, dimensions)`, or fewer. Not mapped: that would count as the process's memory."""
        width = self.dimensions
        data = self._read("vectors", first * width, count * width)
        return np.frombuffer(data, np.int8, len(data) // width * width).reshape(-1, width)

    def thumbnail(self, row: np.void) -> bytes | None:
        """None if it is not what was written, as after a power cut."""
        if int(row["jpeg_at"]) + int(row["jpeg_bytes"]) > self._jpeg_bytes:
            return None
        jpeg = self._read("thumbnails", int(row["jpeg_at"]), int(row["jpeg_bytes"]))
        return jpeg if jpeg and zlib.crc32(jpeg) == row["jpeg_crc"] else None

    def delete(self) -> None:
        # The header goes last, so that what a crash leaves is found again and deleted then.
        for name in reversed(_FILES):
            (self.folder / name).unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder)

    def _read(self, name: str, at: int, size_bytes: int) -> bytes:
        with suppress(FileNotFoundError), (self.folder / name).open("rb") as file:
            file.seek(at)
            return file.read(size_bytes)
        return b""

    def _measure(self) -> None:
        paths = [self.folder / name for name in _FILES]
        jpegs, vectors, rows = (path.stat().st_size if path.exists() else 0 for path in paths)
        self._jpeg_bytes, self.size_bytes = jpegs, jpegs + vectors + rows
        self.count = min(vectors // self.dimensions, rows // self._row.itemsize)


class SearchIndex:
    """The segments in the data directory: which is written to, and which make way.

    One thread changes it. `segments`, oldest first, is replaced whole, so any may read it.
    `refused` explains each folder that cannot be read. Those are never changed or deleted.
    """

    def __init__(
        self, folder: Path, retention_s: float, max_bytes: float, *, replayed: bool = False
    ) -> None:
        self._replayed = replayed
        self._folder = folder
        self._retention_s = retention_s
        self._max_bytes = max_bytes
        self._steps = CLOCK.steps
        self._segment_bytes = min(_SEGMENT_BYTES, max_bytes / _SEGMENTS_AT_LEAST)
        self._growing: dict[tuple[str, int, bool], Segment] = {}
        self.refused: list[str] = []
        self.appended = 0
        paths = [path for path in folder.glob("*") if path.name.isdecimal()]
        paths.sort(key=lambda path: int(path.name))
        self._last_number = int(paths[-1].name) if paths else 0
        self.segments = tuple(filter(None, map(self._open, paths)))

    @property
    def size_bytes(self) -> int:
        return sum(segment.size_bytes for segment in self.segments)

    @property
    def expiry(self) -> Expiry:
        """Clips that began then have expired, though their segment may still be there."""
        return CLOCK.expiry(self._retention_s)

    def add(self, clips: Sequence[SearchClip]) -> None:
        """Raises `OSError`. `appended` then tells how far it got."""
        now_s = CLOCK.now()
        # A segment has one stamp for its age, so it holds the clips of one clock.
        if self._steps != CLOCK.steps:
            self._steps, self._growing = CLOCK.steps, {}
        for space, group in groupby(sorted(clips, key=_space), _space):
            same = list(group)
            for first in range(0, len(same), _CLIPS_PER_WRITE):
                some = same[first : first + _CLIPS_PER_WRITE]
                # Taken out meanwhile, so that a write that fails is the segment's last.
                segment = self._growing.pop(space, None)
                if segment is None or not self._has_room(segment, now_s):
                    segment = self._begin(*space, int(now_s))
                try:
                    segment.append(some)
                finally:
                    if not segment.count:
                        self._delete(segment)
                self._growing[space] = segment
                self.appended += len(some)

    def prune(self) -> None:
        expiry = CLOCK.expiry(self._retention_s + SEGMENT_S)
        for segment in self.segments:
            if segment.begun_s in expiry or not self._retention_s:
                self._delete(segment)
        self.give_way(round(self.size_bytes - self._max_bytes))

    def give_way(self, wanted_bytes: int) -> int:
        """Delete the oldest segments until so much is freed. Returns how many clips they had."""
        clips = 0
        for segment in self.segments:
            if wanted_bytes <= 0:
                break
            wanted_bytes -= segment.size_bytes
            clips += segment.count
            self._delete(segment)
        return clips

    def locate(self, clip_id: int) -> tuple[Segment, np.void] | None:
        """A clip's segment and row. None if it has been deleted."""
        number, at = divmod(clip_id, MAX_ROWS)
        found = (each for each in self.segments if each.number == number and at < each.count)
        return next(((segment, row) for segment in found for row in segment.rows(at, 1)), None)

    def _has_room(self, segment: Segment, now_s: float) -> bool:
        return (
            segment in self.segments
            and now_s < segment.begun_s + SEGMENT_S
            and segment.size_bytes < self._segment_bytes
            and segment.count + _CLIPS_PER_WRITE <= MAX_ROWS
        )

    def _begin(self, backbone: str, dimensions: int, things: bool, now_s: int) -> Segment:
        # From the time, so that a clip's id is not given again after all have been deleted.
        self._last_number = max(self._last_number + 1, now_s)
        folder = self._folder / str(self._last_number)
        segment = Segment.begin(folder, backbone, dimensions, now_s, self._replayed, things=things)
        self.segments += (segment,)
        return segment

    def _delete(self, segment: Segment) -> None:
        segment.delete()
        self.segments = tuple(each for each in self.segments if each is not segment)

    def _open(self, path: Path) -> Segment | None:
        try:
            # A crash just after the folder was made.
            if not (path / HEADER).exists() and not any(path.glob("[!.]*")):
                return None
            return Segment(path)
        except (OSError, ValueError) as error:
            self.refused.append(
                f"search leaves out {path}: {error}; upgrade oddframe, or delete that folder"
            )
            return None


def _space(clip: SearchClip) -> tuple[str, int, bool]:
    return clip.backbone, len(clip.vector), clip.thing is not None


def _columns(thing: SearchThing | None) -> tuple[object, ...]:
    if thing is None:
        return ()
    return thing.kind, thing.seen_us, thing.window, thing.baseline, np.frombuffer(thing.path, "<u8")
