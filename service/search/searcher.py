"""From a sentence or an alert to a page of moments.

A clip ranks by its cosine to the sentence less its mean cosine to everyday scenes, which beat the
plain cosine on the training split of `fights`. The vector is compared with every clip, a block at a
time, so that memory does not grow with the clips.

A moment grows from its best clip over the neighbours that match nearly as well. A fixed cut-off
would not do: below it a weak search finds nothing, and above it a busy camera's whole day is one
result. What grows up to a better moment is that moment's fringe, and is not listed.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import Box
from oddframe.models.detectors.smoothing import sigmoid
from oddframe.service.bus.base import Bus, BusError
from oddframe.service.bus.messages import Alert
from oddframe.service.bus.requests import SENTENCE_BACKBONE, SentenceRequest
from oddframe.service.runtime.clock import Expiry
from oddframe.service.runtime.errors import Conflict
from oddframe.service.search.index import MAX_ROWS, Rows, SearchIndex, Segment, camera_key
from oddframe.service.store.window import to_us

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
# All are cosines. A sentence's lead over everyday scenes runs from about -0.04 to 0.12, and scores
# 0.5 at the first of these. Two clips' likeness has the whole range from 0 to 1.
_EVEN_LEAD, _LEAD_STEP = 0.06, 0.02
_LEAD_SLACK, _LIKENESS_SLACK = 0.03, 0.15

# The newest clip when the first page was made, and how many moments have been listed.
Place = tuple[int, int]

ANSWER_WITHIN_S = 20.0
_REMEMBERED = 1024
_POLL_S = 0.02
_NO_TEXT_MODEL = (
    "searching by description needs the X-CLIP model, and it is not running; an admin can give a "
    "camera the events or prompts detector, or check that the inference worker is up"
)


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

    They start from `since_us` to just before `until_us`, and are not in `without`.
    """

    cameras: tuple[str, ...]
    since_us: int = 0
    until_us: int = FOR_EVER
    without: CameraSpan | None = None
    last_id: int = FOR_EVER
    expiry: Expiry | None = None


def best_clips(
    segments: Iterable[Segment], vector: NDArray[np.float32], scope: SearchScope
) -> Hits:
    """Up to `BEST_CLIPS`, in no order. `match` is the product of `vector` and the embedding."""
    cameras = np.array([camera_key(camera) for camera in scope.cameras], np.uint64)
    found, floor = [np.empty(0, HIT)], -np.inf
    expired = list(scope.expiry.ranges_us()) if scope.expiry else []
    for segment, first, rows in _blocks(segments):
        ids = segment.number * MAX_ROWS + first + np.arange(len(rows))
        wanted = (rows["start_us"] >= scope.since_us) & (rows["start_us"] < scope.until_us)
        wanted &= (ids <= scope.last_id) & np.isin(rows["camera"], cameras)
        for low_us, high_us in () if segment.replayed else expired:
            wanted &= (rows["start_us"] < low_us) | (rows["start_us"] >= high_us)
        if scope.without:
            wanted &= ~scope.without.touches(rows)
        if not wanted.any() or len(vectors := segment.vectors(first, len(rows))) < len(rows):
            continue
        # einsum widens the int8 as it goes, and starts no threads to compete with the scoring.
        match = np.einsum("ij,j->i", vectors, vector) * rows["scale"]
        kept = np.flatnonzero(wanted & (match > floor))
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


class SearchUnavailableError(Exception):
    """A search cannot be answered just now. The message gives the remedy."""


class NoTextModelError(SearchUnavailableError):
    """No worker reads sentences. Asking again will not help until the set-up changes."""


class SentenceVectors:
    """Asks inference for sentences' vectors, since the API has no model.

    What has been answered once stays searchable while the workers are away.
    """

    def __init__(self, bus: Bus) -> None:
        self._requests = bus.requests
        self._waiting: list[SentenceRequest] = []
        self._backbone: str | None = None
        self._remembered = lru_cache(_REMEMBERED)(self._ask)

    def vector(self, sentence: str) -> tuple[str, NDArray[np.float32]]:
        """A backbone's fingerprint, and what to multiply its embeddings by."""
        try:
            backbone = self._backbone = self._loaded_backbone() or self._backbone
            if backbone is None:
                raise NoTextModelError(_NO_TEXT_MODEL)
            # The tokenizer ignores case and spacing too.
            return backbone, self._remembered(backbone, " ".join(sentence.lower().split()))
        except BusError:
            raise SearchUnavailableError(
                "the model cannot be reached just now; try again in a moment"
            ) from None

    def _loaded_backbone(self) -> str | None:
        (posted,) = self._requests.read([SENTENCE_BACKBONE])
        return posted.decode() if posted else None

    def _ask(self, backbone: str, sentence: str) -> NDArray[np.float32]:
        if self._loaded_backbone() is None:
            raise NoTextModelError(_NO_TEXT_MODEL)
        request = SentenceRequest(backbone=backbone, sentence=sentence)
        deadline = time.monotonic() + ANSWER_WITHIN_S
        self._waiting.append(request)
        try:
            while time.monotonic() < deadline:
                self._requests.ask(SentenceRequest, self._waiting.copy())
                time.sleep(_POLL_S)
                if answer := self._requests.answers([request])[0]:
                    return np.frombuffer(answer, "<f4")
        finally:
            self._waiting.remove(request)
        raise SearchUnavailableError(
            f"the search got no answer from the model within {ANSWER_WITHIN_S:g} s; try again"
        )


@dataclass(frozen=True, slots=True, eq=False)
class SearchQuery:
    """What a search looks for. `score` turns a match with `vector` into 0..1."""

    backbone: str
    vector: NDArray[np.float32]
    slack: float
    score: Callable[[float], float]
    without: CameraSpan | None = None


@dataclass(frozen=True, slots=True)
class SearchHit:
    """One result of a search."""

    camera: str
    moment: Moment
    score: float
    box: Box


class Searcher:
    """Searches the index. `search_key` gives the name that a camera's clips are kept under."""

    def __init__(
        self, index: SearchIndex, sentences: SentenceVectors, search_key: Callable[[str], str]
    ) -> None:
        self._search_key = search_key
        self._index = index
        self._sentences = sentences

    def described(self, sentence: str) -> SearchQuery:
        return SearchQuery(*self._sentences.vector(sentence), _LEAD_SLACK, _lead_score)

    def like(self, alert: Alert) -> SearchQuery:
        end_us = to_us(alert.end) if alert.end else FOR_EVER
        span = CameraSpan(self._search_key(alert.camera), to_us(alert.start), end_us)
        # An outage has no footage, though the clip before it touches it.
        peak = None if alert.traits.video == "last_seen" else peak_of(self._index.segments, span)
        if peak is None:
            raise Conflict(
                "search has kept no footage of this alert, because it is too old or its camera "
                "is not searched; describe in words what you are looking for"
            )
        itself = CameraSpan(span.camera, span.start_us - GAP_US, end_us + GAP_US)
        return SearchQuery(*peak, _LIKENESS_SLACK, lambda match: min(max(match, 0.0), 1.0), itself)

    def page(
        self, query: SearchQuery, scope: SearchScope, limit: int, after: Place | None = None
    ) -> tuple[list[SearchHit], Place | None]:
        """Later pages leave out what has come since the first, which would shift the ranks."""
        space = query.backbone, len(query.vector)
        own = [each for each in self._index.segments if (each.backbone, each.dimensions) == space]
        last_id, listed = after or (own[-1].number * MAX_ROWS + own[-1].count - 1 if own else 0, 0)
        ids = {self._search_key(camera): camera for camera in scope.cameras}
        scope = replace(
            scope,
            cameras=tuple(ids),
            expiry=self._index.expiry,
            without=query.without,
            last_id=last_id,
        )
        ranked = moments(best_clips(own, query.vector, scope), query.slack)
        best = list(islice(ranked, listed, listed + limit + 1))
        names = {camera_key(key): camera for key, camera in ids.items()}
        found = []
        for moment in best[:limit]:
            # Its segment may have been deleted since the scan.
            if located := self._index.locate(moment.clip_id):
                _, row = located
                camera, box = names[int(row["camera"])], row["box"].astype(float).round(3)
                found.append(SearchHit(camera, moment, query.score(moment.match), tuple(box)))
        return found, (last_id, listed + limit) if len(best) > limit else None

    def thumbnail(self, camera: str, clip_id: int) -> bytes | None:
        """As it was stored. None unless the clip is this camera's, and has not expired."""
        if (located := self._index.locate(clip_id)) is None:
            return None
        segment, row = located
        own = row["camera"] == camera_key(self._search_key(camera))
        expired = not segment.replayed and int(row["start_us"]) / 1e6 in self._index.expiry
        return segment.thumbnail(row) if own and not expired else None


def _lead_score(lead: float) -> float:
    return float(sigmoid(np.asarray((lead - _EVEN_LEAD) / _LEAD_STEP)))
