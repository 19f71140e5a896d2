"""Draws bags of clips. Short pieces are strung together, so that time matters."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from oddframe.models.training.pieces import Piece

MAX_BAG_CLIPS = 300
# An event video this short is all event. A longer one only holds an event somewhere.
_SHORT_CLIPS = 4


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
        return pieces[int(self._random.integers(len(pieces)))]
