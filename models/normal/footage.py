"""A data set's normal footage as short passages, of which some are held out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from oddframe.models.datasets.footage import clips_of
from oddframe.models.datasets.video import Video
from oddframe.models.features.motion import measure_motion
from oddframe.models.features.observation import Observation
from oddframe.models.progress import track
from oddframe.models.video.clip import Clip

T = TypeVar("T")

PASSAGE_CLIPS = 3
# The second passage of every seven. Five seconds of footage then have one of each kind.
_HELD_OUT_EVERY = 7


def passages(videos: Sequence[Video], *, held_out: bool) -> Iterator[list[Observation]]:
    runs = _runs(track(videos, "Calibrating" if held_out else "Reading"))
    for number, clips in enumerate(runs):
        if (number % _HELD_OUT_EVERY == 1) == held_out:
            yield [Observation(clip, measure_motion(clip)) for clip in clips]


def _runs(videos: Iterable[Video]) -> Iterator[list[Clip]]:
    for video in videos:
        run: list[Clip] = []
        for clip in clips_of(video):
            if video.truth(clip.span.start_s + clip.offsets_s).any():
                continue
            if run and (len(run) == PASSAGE_CLIPS or clip.index != run[-1].index + 1):
                yield run
                run = []
            run.append(clip)
        video.check_length(clip.span.end_s)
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
