"""A data set's normal footage as short passages, of which some are held out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from heapq import nlargest
from typing import TypeVar

import numpy as np

from oddframe.models.core.errors import UserError
from oddframe.models.core.progress import track
from oddframe.models.datasets.footage import normal_clips
from oddframe.models.datasets.video import LabelledVideo
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.observation import Observation
from oddframe.models.video.clip import Clip

T = TypeVar("T")

PASSAGE_CLIPS = 3
# The second of every seven. Ten seconds of footage then have some to fit and some to hold out.
_HELD_OUT_EVERY = 7
_BUSIEST = 24


class NormalFootage:
    """Passages to fit and to hold out. Still ones count apart, so both kinds are held out."""

    def __init__(self, videos: Sequence[LabelledVideo]) -> None:
        self._videos = videos
        self._held: set[int] = set()
        self._activity: dict[int, float] = {}

    def fitted(self) -> Iterator[list[Observation]]:
        counts: Counter[bool] = Counter()
        for number, clips in enumerate(_runs(track(self._videos, "Reading"))):
            passage = _observed(clips)
            counts[still := all(seen.motion.still for seen in passage)] += 1
            if counts[still] % _HELD_OUT_EVERY == 2:
                self._held.add(number)
            else:
                self._activity[number] = sum(
                    float(np.square(s.motion.speed).sum()) for s in passage
                )
                yield passage
        if counts.total() < 2:
            raise UserError(
                "The videos hold too little normal footage. Give at least 10 s, and better minutes."
            )
        if not counts[False]:
            raise UserError("Nothing moves in the videos. Give footage of the usual activity.")

    def for_scale(self) -> Iterator[list[Observation]]:
        """Once `fitted` has been read: the held-out passages, and the busiest of the others, which
        a seventh would mostly miss. The videos are decoded again, to keep memory bounded."""
        wanted = {*self._held, *nlargest(_BUSIEST, self._activity, self._activity.__getitem__)}
        for number, clips in enumerate(_runs(track(self._videos, "Calibrating"))):
            if number in wanted:
                yield _observed(clips)


def _observed(clips: Iterable[Clip]) -> list[Observation]:
    return [Observation(clip, measure_motion(clip)) for clip in clips]


def _runs(videos: Iterable[LabelledVideo]) -> Iterator[list[Clip]]:
    for video in videos:
        run: list[Clip] = []
        for clip in normal_clips(video):
            if run and (len(run) == PASSAGE_CLIPS or clip.index != run[-1].index + 1):
                yield run
                run = []
            run.append(clip)
        if run:
            yield run


def sample(items: Iterable[tuple[T, int]], most_bytes: int, random: np.random.Generator) -> list[T]:
    """An even sample, in order, of items that come with their sizes. All of them if they fit."""
    kept: dict[float, tuple[T, int]] = {}
    bar, total = 1.0, 0
    for item, size in items:
        if (lot := random.random()) < bar:
            kept[lot], total = (item, size), total + size
        while total > most_bytes and len(kept) > 1:
            bar = max(kept)
            total -= kept.pop(bar)[1]
    return [item for item, _ in kept.values()]
