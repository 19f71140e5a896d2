"""Turns labelled videos into bags of clips. Short videos are spliced, so that time matters."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from oddframe.models.datasets.labels import Video
from oddframe.models.features.backbone import Backbone
from oddframe.models.features.descriptor import DESCRIPTOR_SIZE, describe
from oddframe.models.features.observation import observe
from oddframe.models.features.region import Gaze
from oddframe.models.video.clip import Clip
from oddframe.models.video.files import read_clips

MAX_BAG_CLIPS = 300
# An event video this short is all event. A longer one only holds an event somewhere.
_SHORT_CLIPS = 4


@dataclass(frozen=True, slots=True, eq=False)
class Piece:
    """Consecutive clips with one label: `(clips, 518)`, with zeros for a skipped clip.

    `group` is the camera, or the video where the camera is unknown.
    """

    descriptors: NDArray[np.float32]
    is_event: bool
    group: str
    mirrored: bool


def extract_pieces(video: Video, backbone: Backbone) -> Iterator[Piece]:
    """The video's normal and event stretches, as filmed and in a mirror."""
    gazes = Gaze(), Gaze()
    rows: list[tuple[bool, list[NDArray[np.float32]]]] = []
    length_s = 0.0
    for clip in read_clips(video.path):
        both = observe([(clip, gazes[0]), (_mirror(clip), gazes[1])], backbone)
        blank = np.zeros(DESCRIPTOR_SIZE, np.float32)
        descriptors = [blank if (row := describe(seen)) is None else row for seen in both]
        rows.append((bool(video.truth(clip.span.start_s + clip.offsets_s).any()), descriptors))
        length_s = clip.span.end_s
    video.check_length(length_s)
    for is_event, stretch in groupby(rows, key=lambda row: row[0]):
        pair = np.stack([descriptors for _, descriptors in stretch], axis=1)
        for mirrored in (False, True):
            yield Piece(pair[int(mirrored)], is_event, video.camera or str(video.path), mirrored)


def _mirror(clip: Clip) -> Clip:
    luma, chroma = clip.frames[:, : clip.height], clip.frames[:, clip.height :]
    # Each row of the chroma part holds two rows of a chroma plane.
    flipped = chroma.reshape(len(chroma), -1, clip.width // 2)[..., ::-1].reshape(chroma.shape)
    return replace(clip, frames=np.concatenate([luma[..., ::-1], flipped], axis=1))


class Splicer:
    """Draws bags. Normal footage round an event comes from its own camera where there is any."""

    def __init__(self, pieces: Sequence[Piece], random: np.random.Generator) -> None:
        self._random = random
        self._all = {kind: [p for p in pieces if p.is_event == kind] for kind in (False, True)}
        self._own: dict[tuple[bool, str], list[Piece]] = defaultdict(list)
        for piece in pieces:
            self._own[piece.is_event, piece.group].append(piece)

    def bag(self, is_event: bool) -> NDArray[np.float32]:
        piece = self._pick(self._all[is_event])
        if len(piece.descriptors) > _SHORT_CLIPS:
            return self._window(piece, MAX_BAG_CLIPS)
        # The loss reads a bag's top quarter, so an event makes up a quarter of its bag.
        clips = int(self._random.integers(1, 4))
        core = self._run(is_event, piece.group, clips, piece)
        if not is_event and self._random.random() < 0.5:
            piece = self._pick(self._all[True])
        around = self._run(False, piece.group, 3 * clips)
        cut = self._random.integers(len(around) + 1)
        return np.concatenate([around[:cut], core, around[cut:]])

    def _run(
        self, is_event: bool, group: str, clips: int, first: Piece | None = None
    ) -> NDArray[np.float32]:
        pool = self._own.get((is_event, group)) or self._all[is_event]
        parts = [self._window(first or self._pick(pool), clips)]
        while (missing := clips - sum(map(len, parts))) > 0:
            parts.append(self._window(self._pick(pool), missing))
        return np.concatenate(parts)

    def _window(self, piece: Piece, clips: int) -> NDArray[np.float32]:
        start = self._random.integers(max(0, len(piece.descriptors) - clips) + 1)
        return piece.descriptors[start : start + clips]

    def _pick(self, pieces: Sequence[Piece]) -> Piece:
        return pieces[self._random.integers(len(pieces))]
