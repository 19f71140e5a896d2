"""From a sentence or an alert to a page of moments."""

import time
from collections.abc import Callable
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
from oddframe.service.runtime.errors import Conflict
from oddframe.service.search.index import MAX_ROWS, SearchIndex, camera_key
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
from oddframe.service.store.window import to_us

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
    """Searches the archive. `search_key` gives the name that a camera's clips are kept under."""

    def __init__(
        self, archive: SearchIndex, sentences: SentenceVectors, search_key: Callable[[str], str]
    ) -> None:
        self._search_key = search_key
        self._archive = archive
        self._sentences = sentences

    def described(self, sentence: str) -> SearchQuery:
        return SearchQuery(*self._sentences.vector(sentence), _LEAD_SLACK, _lead_score)

    def like(self, alert: Alert) -> SearchQuery:
        end_us = to_us(alert.end) if alert.end else FOR_EVER
        stretch = CameraSpan(self._search_key(alert.camera), to_us(alert.start), end_us)
        # An outage has no footage, though the clip before it touches it.
        peak = (
            None if alert.traits.video == "last_seen" else peak_of(self._archive.segments, stretch)
        )
        if peak is None:
            raise Conflict(
                "search has kept no footage of this alert, because it is too old or its camera "
                "is not searched; describe in words what you are looking for"
            )
        itself = CameraSpan(stretch.camera, stretch.start_us - GAP_US, end_us + GAP_US)
        return SearchQuery(*peak, _LIKENESS_SLACK, lambda match: min(max(match, 0.0), 1.0), itself)

    def page(
        self, query: SearchQuery, scope: SearchScope, limit: int, after: Place | None = None
    ) -> tuple[list[SearchHit], Place | None]:
        """Later pages leave out what has come since the first, which would shift the ranks."""
        space = query.backbone, len(query.vector)
        own = [each for each in self._archive.segments if (each.backbone, each.dimensions) == space]
        last_id, listed = after or (own[-1].number * MAX_ROWS + own[-1].count - 1 if own else 0, 0)
        ids = {self._search_key(camera): camera for camera in scope.cameras}
        scope = replace(
            scope,
            cameras=tuple(ids),
            expiry=self._archive.expiry,
            without=query.without,
            last_id=last_id,
        )
        ranked = moments(best_clips(own, query.vector, scope), query.slack)
        best = list(islice(ranked, listed, listed + limit + 1))
        names = {camera_key(key): camera for key, camera in ids.items()}
        found = []
        for moment in best[:limit]:
            # Its segment may have been deleted since the scan.
            if place := self._archive.locate(moment.clip_id):
                for row in place[0].rows(place[1], 1):
                    camera, box = names[int(row["camera"])], row["box"].astype(float).round(3)
                    found.append(SearchHit(camera, moment, query.score(moment.match), tuple(box)))
        return found, (last_id, listed + limit) if len(best) > limit else None

    def thumbnail(self, camera: str, clip_id: int) -> bytes | None:
        """As it was stored. None unless the clip is this camera's, and has not expired."""
        if place := self._archive.locate(clip_id):
            for row in place[0].rows(place[1], 1):
                if (
                    row["camera"] == camera_key(self._search_key(camera))
                    and int(row["start_us"]) / 1e6 not in self._archive.expiry
                ):
                    return place[0].thumbnail(row)
        return None


def _lead_score(lead: float) -> float:
    return float(sigmoid(np.asarray((lead - _EVEN_LEAD) / _LEAD_STEP)))
