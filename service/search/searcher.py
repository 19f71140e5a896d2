"""From a sentence, an alert or a result to a page of results.

A clip ranks by its cosine to the sentence less its mean cosine to everyday scenes, which beat the
plain cosine on the training split of `fights`. A thing ranks by its lead over its baseline, and
only for things is it known what matches. So a sentence gets the things that match, and then the
nearest clips and things by turns.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import WHOLE, Box, ObjectClass, Polygon
from oddframe.models.detectors.smoothing import sigmoid
from oddframe.models.perception.best_views import within
from oddframe.models.video.jpeg import decode_image, encode_jpeg
from oddframe.models.video.zones import masked_cells
from oddframe.service.bus.base import Bus
from oddframe.service.bus.messages import Alert
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.runtime.errors import Conflict, NotFound
from oddframe.service.search.index import MAX_ROWS, SearchIndex, Segment, camera_key
from oddframe.service.search.places import Places
from oddframe.service.search.scan import (
    FOR_EVER,
    GAP_US,
    CameraSpan,
    Moment,
    SearchScope,
    best_clips,
    moments,
    peak_of,
)
from oddframe.service.search.sentences import Look, SearchUnavailableError, SentenceVectors, look_of
from oddframe.service.store.database import Database
from oddframe.service.store.footage import VideoPlace, video_showing
from oddframe.service.store.window import to_us

# All are cosines. A sentence's lead over everyday scenes runs from about -0.04 to 0.12, and scores
# 0.5 at the first of these. Two clips' likeness has the whole range from 0 to 1.
_EVEN_LEAD, _LEAD_STEP = 0.06, 0.02
_LEAD_SLACK, _LIKENESS_SLACK = 0.03, 0.15
# Set on one half of the queries of `benchmarks/appearance.py`.
MATCHING_LEAD = 0.03
_NO_RESULT = "there is no such result, or it is no longer kept; search again"

Among = Literal["things", "clips"]
# The newest clip and thing when the first page was made, and how many results have been listed.
Place = tuple[int, int, int]


@dataclass(frozen=True, slots=True, eq=False)
class SearchQuery:
    """What a search looks for in one space. A `described` one is a sentence's, not a picture's."""

    backbone: str
    vector: NDArray[np.float32]
    things: bool = False
    described: bool = False
    without: CameraSpan | None = None
    kind: ObjectClass | None = None
    look: Look | None = None


class _Ranked(NamedTuple):
    """`matches` is None where that cannot be told."""

    moment: Moment
    score: float
    matches: bool | None


@dataclass(frozen=True, slots=True)
class SearchHit:
    """One result of a search. Its thumbnail was taken at `seen_us`, and `box` is in that."""

    camera: str
    moment: Moment
    score: float
    matches: bool | None
    box: Box
    seen_us: int
    kind: ObjectClass | None


class SearchPage(NamedTuple):
    """`matches` says whether any result of the whole search does, if that can be told."""

    hits: list[SearchHit]
    more: Place | None
    matches: bool | None


class Searcher:
    """Searches the index."""

    def __init__(
        self, index: SearchIndex, bus: Bus, cameras: CameraRegistry, database: Database
    ) -> None:
        self._index, self._cameras, self._database = index, cameras, database
        self._sentences = {things: SentenceVectors(bus, things=things) for things in (True, False)}

    def described(self, sentence: str, among: Among | None) -> tuple[list[SearchQuery], str | None]:
        """Also why some were left out. That is an error only if no model can answer."""
        look = look_of(sentence) or (Look(sentence, None) if among == "things" else None)

        def ask(look: Look | None) -> SearchQuery | SearchUnavailableError:
            try:
                space = self._sentences[bool(look)].vector(look.text if look else sentence)
            except SearchUnavailableError as error:
                return error
            return SearchQuery(
                *space, bool(look), True, kind=look.kind if look else None, look=look
            )

        wanted: list[Look | None] = [] if among == "things" else [None]
        if look and among != "clips" and any(each.things for each in self._index.segments):
            wanted.insert(0, look)
        with ThreadPoolExecutor(2) as threads:
            answers = list(threads.map(ask, wanted))
        queries = [each for each in answers if isinstance(each, SearchQuery)]
        errors = [each for each in answers if isinstance(each, SearchUnavailableError)]
        if errors and not queries:
            raise errors[0]
        # A site need not run X-CLIP, and a look does not need it.
        lacks_things = bool(errors) and not queries[0].things
        return queries, str(errors[0]) if lacks_things else None

    def like(self, alert: Alert) -> SearchQuery:
        end_us = to_us(alert.end) if alert.end else FOR_EVER
        span = CameraSpan(self._cameras.search_key(alert.camera), to_us(alert.start), end_us)
        clips = [segment for segment in self._index.segments if not segment.things]
        # An outage has no footage, though the clip before it touches it.
        peak = None if alert.traits.video == "last_seen" else peak_of(clips, span)
        if peak is None:
            raise Conflict(
                "search has kept no footage of this alert, because it is too old or its camera "
                "is not searched; describe in words what you are looking for"
            )
        itself = CameraSpan(span.camera, span.start_us - GAP_US, end_us + GAP_US)
        return SearchQuery(*peak, without=itself)

    def like_result(self, entry_id: int, cameras: Iterable[str]) -> SearchQuery:
        """It must be on one of `cameras`."""
        if not (found := self._locate(entry_id, cameras)):
            raise NotFound(_NO_RESULT)
        camera, segment, row = found
        if not len(vectors := segment.vectors(entry_id % MAX_ROWS, 1)):
            raise NotFound(_NO_RESULT)
        query = SearchQuery(segment.backbone, vectors[0] * row["scale"], segment.things)
        if segment.things:
            return replace(query, kind=row["kind"].decode())
        times_us = int(row["start_us"]) - GAP_US, int(row["end_us"]) + GAP_US
        return replace(query, without=CameraSpan(self._cameras.search_key(camera), *times_us))

    def page(
        self,
        queries: Sequence[SearchQuery],
        scope: SearchScope,
        limit: int,
        after: Place | None = None,
        but: int | None = None,
    ) -> SearchPage:
        """Later pages leave out what has come since the first, which would shift the ranks."""
        segments = self._index.segments
        *last_ids, listed = after or (_newest(segments, False), _newest(segments, True), 0)
        ids = {self._cameras.search_key(camera): camera for camera in scope.cameras}
        masks = self.places(scope.cameras, self._cameras.masks)
        scope = replace(scope, cameras=tuple(ids), expiry=self._index.expiry, masks=masks)
        wanted = listed + limit + 1
        lists = []
        for query in queries:
            own = [each for each in segments if _is_in_space(each, query)]
            ranked = _ranked(query, own, replace(scope, last_id=last_ids[query.things]))
            lists.append(list(islice((x for x in ranked if x.moment.clip_id != but), wanted)))
        judged = [each[0].matches for each in lists if each and each[0].matches is not None]
        best = _merged(lists)[listed:wanted]
        names = {camera_key(key): camera for key, camera in ids.items()}
        found = []
        for each in best[:limit]:
            # Its segment may have been deleted since the scan.
            if located := self._index.locate(each.moment.clip_id):
                found.append(_hit(names[int(located[1]["camera"])], each, *located))
        more = (last_ids[0], last_ids[1], listed + limit) if len(best) > limit else None
        return SearchPage(found, more, any(judged) if judged else None)

    def video(self, hit: SearchHit) -> VideoPlace | None:
        """At the hit's picture, or else at another time of it."""
        start_us, end_us = hit.moment.start_us, hit.moment.end_us
        times_us = hit.seen_us, start_us, (start_us + end_us) // 2, end_us
        places = (video_showing(self._database, hit.camera, each) for each in times_us)
        return next(filter(None, places), None)

    def places(
        self, cameras: Iterable[str], of: Callable[[str], Sequence[Polygon]]
    ) -> Places | None:
        polygons = {self._cameras.search_key(camera): of(camera) for camera in cameras}
        return Places(polygons) if any(polygons.values()) else None

    def thumbnail(self, camera: str, entry_id: int) -> bytes | None:
        """Under the present masks. None unless the entry is this camera's, and has not expired."""
        if not (found := self._locate(entry_id, [camera])):
            return None
        _, segment, row = found
        jpeg = segment.thumbnail(row)
        if not (jpeg and (masks := self._cameras.masks(camera))):
            return jpeg
        if (picture := decode_image(jpeg)) is None:
            return None
        low, high = np.reshape(row["window"] if segment.things else WHOLE, (2, 2))
        size = np.array(picture.shape[1::-1])
        whole = np.maximum((size / (high - low)).round().astype(int), size)
        left, top = np.minimum((low * whole).round().astype(int), whole - size)
        hidden = masked_cells(masks, int(whole[1]), int(whole[0]))
        picture[hidden[top : top + size[1], left : left + size[0]]] = 0
        return encode_jpeg(picture)

    def _locate(self, entry_id: int, cameras: Iterable[str]) -> tuple[str, Segment, np.void] | None:
        if (located := self._index.locate(entry_id)) is None:
            return None
        segment, row = located
        keys = {camera_key(self._cameras.search_key(each)): each for each in cameras}
        expired = not segment.replayed and int(row["start_us"]) / 1e6 in self._index.expiry
        if expired or (camera := keys.get(int(row["camera"]))) is None:
            return None
        masks = self.places([camera], self._cameras.masks) if segment.things else None
        return None if masks and masks.cover(np.array([row]))[0] else (camera, segment, row)


def _newest(segments: Sequence[Segment], things: bool) -> int:
    ids = (each.number * MAX_ROWS + each.count - 1 for each in segments if each.things == things)
    return max(ids, default=0)


def _is_in_space(segment: Segment, query: SearchQuery) -> bool:
    space = query.backbone, len(query.vector), query.things
    return (segment.backbone, segment.dimensions, segment.things) == space


def _ranked(query: SearchQuery, segments: list[Segment], scope: SearchScope) -> Iterator[_Ranked]:
    scope = replace(scope, without=query.without, kind=scope.kind or query.kind)
    hits = best_clips(segments, query.vector, scope, lead=bool(query.look))
    if query.things:
        hits = hits[np.argsort(-hits["match"], kind="stable")]
        found: Iterable[Moment] = (
            Moment(*each.item()) for each in hits[["id", "match", "start_us", "end_us"]]
        )
    else:
        found = moments(hits, _LEAD_SLACK if query.described else _LIKENESS_SLACK)
    for moment in found:
        score = min(max(moment.match, 0.0), 1.0)
        if query.described:
            even = MATCHING_LEAD if query.things else _EVEN_LEAD
            score = float(sigmoid(np.asarray((moment.match - even) / _LEAD_STEP)))
        judged = {"lead": moment.match >= MATCHING_LEAD, "kind": scope.kind == query.kind}
        yield _Ranked(moment, score, judged.get((query.look and query.look.judged_by) or ""))


def _merged(lists: list[list[_Ranked]]) -> list[_Ranked]:
    """Two models' scores do not compare, so none is let stand above an earlier one."""
    merged = [each for each in chain(*lists) if each.matches]
    others = ([each for each in own if not each.matches] for own in lists)
    for each in filter(None, chain(*zip_longest(*others))):
        merged.append(each._replace(score=min(each.score, merged[-1].score if merged else 1.0)))
    return merged


def _hit(camera: str, ranked: _Ranked, segment: Segment, row: np.void) -> SearchHit:
    box = tuple(row["box"].astype(float).round(3))
    if not segment.things:
        return SearchHit(camera, *ranked, box, int(row["start_us"]), None)
    box = within(box, row["window"].tolist())
    return SearchHit(camera, *ranked, box, int(row["seen_us"]), row["kind"].decode())
