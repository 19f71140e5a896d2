"""Compares a vector with every entry, a block at a time, so that memory does not grow with them.

A moment grows from its best clip over the neighbours that match nearly as well. A fixed cut-off
would not do: below it a weak search finds nothing, and above it a busy camera's whole day is one
result. What grows up to a better moment is that moment's fringe, and is not listed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import ObjectClass
from oddframe.service.runtime.clock import Expiry
from oddframe.service.search.index import MAX_ROWS, Rows, Segment, camera_key
from oddframe.service.search.places import Places

# Nine hours of video, from which the moments are formed.
BEST_CLIPS = 20_000
FOR_EVER = 1 << 62
HIT = np.dtype(
    [("id", "i8"), ("camera", "u8"), ("start_us", "i8"), ("end_us", "i8"), ("match", "f4")]
)
Hits = NDArray[np.void]
# Few and large: each step may have to wait for the interpreter's lock.
_BLOCK_BYTES = 8 << 20
# Three clips that were dropped, or that looked elsewhere, do not end a moment.
GAP_US = 5_000_000


@dataclass(frozen=True, slots=True)
class CameraSpan:
    """A span of time on one camera."""

    camera: str
    start_us: int
    end_us: int

    def touches(self, rows: Rows) -> NDArray[np.bool_]:
        own = rows["camera"] == camera_key(self.camera)
        return np.asarray(
            own & (rows["end_us"] >= self.start_us) & (rows["start_us"] < self.end_us)
        )


@dataclass(frozen=True, slots=True)
class SearchScope:
    """The clips that a search covers.

    They start from `since_us` to just before `until_us`, and are not in `without`. With a
    `kind`, only such things count. Things must lie outside `masks`, and all inside `zones`.
    """

    cameras: tuple[str, ...]
    since_us: int = 0
    until_us: int = FOR_EVER
    without: CameraSpan | None = None
    last_id: int = FOR_EVER
    expiry: Expiry | None = None
    kind: ObjectClass | None = None
    zones: Places | None = None
    masks: Places | None = None


def best_clips(
    segments: Iterable[Segment],
    vector: NDArray[np.float32],
    scope: SearchScope,
    *,
    lead: bool = False,
) -> Hits:
    """Up to `BEST_CLIPS`, in no order. `match` is the product of `vector` and the embedding.

    With `lead`, a thing's baseline is taken off it.
    """
    cameras = np.array([camera_key(camera) for camera in scope.cameras], np.uint64)
    found, floor = [np.empty(0, HIT)], -np.inf
    expired = list(scope.expiry.ranges_us()) if scope.expiry else []
    for segment, first, rows in _blocks(segments):
        ids = segment.number * MAX_ROWS + first + np.arange(len(rows))
        # A thing counts for all of its visit. One that rests has a short one each day.
        latest_us = rows["end_us" if segment.things else "start_us"]
        wanted = (latest_us >= scope.since_us) & (rows["start_us"] < scope.until_us)
        if scope.kind:
            wanted &= rows["kind"] == scope.kind.encode() if segment.things else False
        wanted &= (ids <= scope.last_id) & np.isin(rows["camera"], cameras)
        for low_us, high_us in () if segment.replayed else expired:
            wanted &= (rows["start_us"] < low_us) | (rows["start_us"] >= high_us)
        if scope.without:
            wanted &= ~scope.without.touches(rows)
        if not wanted.any() or len(vectors := segment.vectors(first, len(rows))) < len(rows):
            continue
        # einsum widens the int8 as it goes, and starts no threads to compete with the scoring.
        match = np.einsum("ij,j->i", vectors, vector) * rows["scale"]
        if lead:
            match -= rows["baseline"]
        kept = np.flatnonzero(wanted & (match > floor))
        if scope.zones:
            kept = kept[scope.zones.entered(rows[kept])]
        if scope.masks and segment.things:
            kept = kept[~scope.masks.cover(rows[kept])]
        found.append(hits := np.empty(len(kept), HIT))
        hits["id"], hits["match"] = ids[kept], match[kept]
        for column in ("camera", "start_us", "end_us"):
            hits[column] = rows[column][kept]
        if sum(map(len, found)) > 2 * BEST_CLIPS:
            found = [_best(found)]
            floor = found[0]["match"].min()
    return _best(found)


def peak_of(
    segments: Iterable[Segment], span: CameraSpan
) -> tuple[str, NDArray[np.float32]] | None:
    """The backbone and the embedding of the span's most alarming clip."""
    peak, highest = None, -np.inf
    for segment, first, rows in _blocks(segments):
        alarms = np.where(span.touches(rows), rows["alarm"], -np.inf)
        row = int(alarms.argmax())
        if alarms[row] > highest and len(vectors := segment.vectors(first + row, 1)):
            peak, highest = (segment.backbone, vectors[0] * rows["scale"][row]), alarms[row]
    return peak


def _blocks(segments: Iterable[Segment]) -> Iterator[tuple[Segment, int, Rows]]:
    for segment in segments:
        count, step = segment.count, _BLOCK_BYTES // segment.dimensions
        for first in range(0, count, step):
            if len(rows := segment.rows(first, min(step, count - first))):
                yield segment, first, rows


def _best(found: list[Hits]) -> Hits:
    hits = np.concatenate(found)
    if len(hits) <= BEST_CLIPS:
        return hits
    return hits[np.argpartition(hits["match"], -BEST_CLIPS)[-BEST_CLIPS:]]


@dataclass(frozen=True, slots=True)
class Moment:
    """Consecutive clips that make one result. `clip_id` and `match` are its best clip's."""

    clip_id: int
    match: float
    start_us: int
    end_us: int


def moments(hits: Hits, slack: float) -> Iterator[Moment]:
    """Best first. A clip belongs to a moment if its match is within `slack` of the best."""
    hits = hits[np.lexsort((hits["start_us"], hits["camera"]))]
    cameras, starts, ends, matches = (
        hits[column].tolist() for column in ("camera", "start_us", "end_us", "match")
    )
    taken = [False] * len(hits)

    def grow(peak: int, step: int) -> tuple[int, bool]:
        """The last clip that belongs on one side, and whether a taken one is what stopped it."""
        edge, at = peak, peak + step
        while 0 <= at < len(taken) and cameras[at] == cameras[peak]:
            if starts[max(at, edge)] - ends[min(at, edge)] > GAP_US:
                break
            if taken[at]:
                return edge, True
            if matches[at] >= matches[peak] - slack:
                edge = at
            at += step
        return edge, False

    for peak in np.argsort(-hits["match"], kind="stable").tolist():
        if taken[peak]:
            continue
        (first, follows), (last, precedes) = grow(peak, -1), grow(peak, 1)
        taken[first : last + 1] = [True] * (last + 1 - first)
        if not (follows or precedes):
            yield Moment(int(hits["id"][peak]), matches[peak], starts[first], ends[last])
