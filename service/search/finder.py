"""From a sentence or an alert to a page of moments."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from oddframe.models.detectors.base import Box
from oddframe.models.detectors.smoothing import sigmoid
from oddframe.service.api.directory import Conflict
from oddframe.service.messages import Alert
from oddframe.service.search.archive import Archive
from oddframe.service.search.moments import GAP_US, Moment, moments
from oddframe.service.search.scan import FOR_EVER, Scope, Stretch, best_clips, peak_of
from oddframe.service.search.segment import MAX_ROWS, camera_key
from oddframe.service.search.sentences import Sentences
from oddframe.service.store.window import to_us

# All are cosines. A sentence's lead over everyday scenes runs from about -0.04 to 0.12, and scores
# 0.5 at the first of these. Two clips' likeness has the whole range from 0 to 1.
_EVEN_LEAD, _LEAD_STEP = 0.06, 0.02
_LEAD_SLACK, _LIKENESS_SLACK = 0.03, 0.15

# The newest clip when the first page was made, and how many moments have been listed.
Place = tuple[int, int]


@dataclass(frozen=True, slots=True, eq=False)
class Wanted:
    backbone: str
    vector: NDArray[np.float32]
    slack: float
    score: Callable[[float], float]
    without: Stretch | None = None


@dataclass(frozen=True, slots=True)
class Found:
    camera: str
    moment: Moment
    score: float
    box: Box


class Finder:
    def __init__(self, archive: Archive, sentences: Sentences) -> None:
        self._archive = archive
        self._sentences = sentences

    def described(self, sentence: str) -> Wanted:
        return Wanted(*self._sentences.vector(sentence), _LEAD_SLACK, _lead_score)

    def like(self, alert: Alert) -> Wanted:
        end_us = to_us(alert.end) if alert.end else FOR_EVER
        stretch = Stretch(alert.camera, to_us(alert.start), end_us)
        # An outage has no footage, though the clip before it touches it.
        peak = None if alert.kind == "offline" else peak_of(self._archive.segments, stretch)
        if peak is None:
            raise Conflict(
                "search has kept no footage of this alert, because it is too old or its camera "
                "is not searched; describe in words what you are looking for"
            )
        itself = Stretch(alert.camera, stretch.start_us - GAP_US, end_us + GAP_US)
        return Wanted(*peak, _LIKENESS_SLACK, lambda match: min(max(match, 0.0), 1.0), itself)

    def page(
        self, wanted: Wanted, scope: Scope, limit: int, after: Place | None = None
    ) -> tuple[list[Found], Place | None]:
        """Later pages leave out what has come since the first, which would shift the ranks."""
        space = wanted.backbone, len(wanted.vector)
        own = [each for each in self._archive.segments if (each.backbone, each.dimensions) == space]
        last_id, listed = after or (own[-1].number * MAX_ROWS + own[-1].count - 1 if own else 0, 0)
        scope = replace(scope, expiry=self._archive.expiry, without=wanted.without, last_id=last_id)
        ranked = moments(best_clips(own, wanted.vector, scope), wanted.slack)
        best = list(islice(ranked, listed, listed + limit + 1))
        names = {camera_key(camera): camera for camera in scope.cameras}
        found = []
        for moment in best[:limit]:
            # Its segment may have been deleted since the scan.
            if place := self._archive.locate(moment.clip_id):
                for row in place[0].rows(place[1], 1):
                    camera, box = names[int(row["camera"])], row["box"].astype(float).round(3)
                    found.append(Found(camera, moment, wanted.score(moment.match), tuple(box)))
        return found, (last_id, listed + limit) if len(best) > limit else None

    def thumbnail(self, camera: str, clip_id: int) -> bytes | None:
        """As it was stored. None unless the clip is this camera's, and has not expired."""
        if place := self._archive.locate(clip_id):
            for row in place[0].rows(place[1], 1):
                if (
                    row["camera"] == camera_key(camera)
                    and int(row["start_us"]) / 1e6 not in self._archive.expiry
                ):
                    return place[0].thumbnail(row)
        return None


def _lead_score(lead: float) -> float:
    return float(sigmoid(np.asarray((lead - _EVEN_LEAD) / _LEAD_STEP)))
