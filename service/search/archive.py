"""The segments in the data directory: which is written to, and which make way."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from oddframe.service.runtime.clock import CLOCK, Expiry
from oddframe.service.search.segment import HEADER, MAX_ROWS, Segment
from oddframe.service.search.sighting import Sighting

SEGMENT_S = 3600
_SEGMENT_BYTES = 128 << 20
# Deleting the oldest segment to keep within the limit costs at most this share of it.
_SEGMENTS_AT_LEAST = 16
_CLIPS_PER_WRITE = 256


class Archive:
    """One thread changes it. `segments`, oldest first, is replaced whole, so any may read it.

    `refused` explains each folder that cannot be read. Those are never changed or deleted.
    """

    def __init__(self, folder: Path, retention_s: float, max_bytes: float) -> None:
        self._folder = folder
        self._retention_s = retention_s
        self._max_bytes = max_bytes
        self._steps = CLOCK.steps
        self._segment_bytes = min(_SEGMENT_BYTES, max_bytes / _SEGMENTS_AT_LEAST)
        self._growing: dict[tuple[str, int], Segment] = {}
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

    def add(self, sightings: Sequence[Sighting]) -> None:
        """Raises `OSError`. `appended` then tells how far it got."""
        now_s = CLOCK.now()
        # A segment has one stamp for its age, so it holds the clips of one clock.
        if self._steps != CLOCK.steps:
            self._steps, self._growing = CLOCK.steps, {}
        for space, group in groupby(sorted(sightings, key=_space), _space):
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

    def locate(self, clip_id: int) -> tuple[Segment, int] | None:
        """A clip's segment and row."""
        number, row = divmod(clip_id, MAX_ROWS)
        found = (each for each in self.segments if each.number == number and row < each.count)
        return next(((segment, row) for segment in found), None)

    def _has_room(self, segment: Segment, now_s: float) -> bool:
        return (
            segment in self.segments
            and now_s < segment.begun_s + SEGMENT_S
            and segment.size_bytes < self._segment_bytes
            and segment.count + _CLIPS_PER_WRITE <= MAX_ROWS
        )

    def _begin(self, backbone: str, dimensions: int, now_s: int) -> Segment:
        # From the time, so that a clip's id is not given again after all have been deleted.
        self._last_number = max(self._last_number + 1, now_s)
        segment = Segment.begin(self._folder / str(self._last_number), backbone, dimensions, now_s)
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


def _space(sighting: Sighting) -> tuple[str, int]:
    return sighting.backbone, len(sighting.vector)
