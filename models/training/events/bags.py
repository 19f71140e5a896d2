"""Labelled videos as feature rows in a scratch file, and the bags that training draws from it.

Each step draws 30 event and 30 normal bags of consecutive clips, as filmed or mirrored. Short
videos are spliced with normal footage, so that time matters.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import groupby
from typing import IO

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.footage import row_spans, rows_of
from oddframe.models.datasets.video import LabelledVideo

# Rows `(views, clips, width)`, and whether each clip touches an event.
Block = tuple[NDArray[np.float32], NDArray[np.bool_]]

MAX_BAG_CLIPS = 300
BAGS_PER_CLASS = 30
# An event video this short is all event. A longer one only holds an event somewhere.
_SHORT_CLIPS = 4
# Twice the widest of MCR's windows.
_LASTING_BAG_CLIPS = 14


@dataclass(frozen=True, slots=True)
class Piece:
    """Consecutive clips of one video with one label, from the store's clip `start` on.

    An event is `timed` if its label gives its times; if not, it lies somewhere in the piece.
    `before` and `after` count the normal clips on either side of an event, and `place` all of the
    video's clips before the piece.
    """

    start: int
    clips: int
    is_event: bool
    video: LabelledVideo
    timed: bool = False
    before: int = 0
    after: int = 0
    place: int = 0

    @property
    def group(self) -> str:
        return self.video.camera or str(self.video.path)


class FeatureStore:
    """Feature rows on disk. `views` is 2 for footage, with its mirror, and 1 for `.npy` files."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._file = scratch
        self._clips = self.views = self.width = 0
        self._digest = hashlib.sha256()
        self.pieces: list[Piece] = []

    @property
    def fingerprint(self) -> str:
        return self._digest.hexdigest()

    def add(self, video: LabelledVideo, blocks: Iterable[Block]) -> None:
        first = start = self._clips
        flags = (flag for rows, truth in blocks for flag in self._write(video, rows, truth))
        runs = [(is_event, sum(1 for _ in run)) for is_event, run in groupby(flags)]
        timed = all(event.start_s > 0 or event.end_s < math.inf for event in video.events)
        sizes = [0, *(clips for _, clips in runs), 0]
        for place, (is_event, clips) in enumerate(runs):
            around = (sizes[place], sizes[place + 2]) if is_event else (0, 0)
            self.pieces.append(Piece(start, clips, is_event, video, timed, *around, start - first))
            start += clips
        self._digest.update(ascii((runs, timed, video.split, video.camera)).encode())

    def read(self, start: int, clips: int, view: int = 0) -> NDArray[np.float32]:
        rows = np.empty((clips, self.views, self.width), np.float32)
        self._file.seek(start * rows[0].nbytes)
        self._file.readinto(rows.data)  # type: ignore[attr-defined]
        return rows[:, view]

    def _write(
        self, video: LabelledVideo, rows: NDArray[np.float32], truth: NDArray[np.bool_]
    ) -> list[bool]:
        views, clips, width = rows.shape
        if self.width and width != self.width:
            raise UserError(
                f"{video.path} has {width} values a row, and {self.pieces[0].video.path} has "
                f"{self.width}. Extract all features alike."
            )
        self.views, self.width = views, width
        content = rows.swapaxes(0, 1).tobytes()
        self._file.seek(0, 2)
        self._file.write(content)
        self._digest.update(content)
        self._clips += clips
        return list(truth.tolist())


def feature_blocks(video: LabelledVideo) -> Iterator[Block]:
    rows = rows_of(video)
    spans = row_spans(video, len(rows))
    video.check_length(spans[-1].end_s)
    edges_s = np.array([(span.start_s, span.end_s) for span in spans])
    truth = np.zeros(len(rows), bool)
    for event in video.events:
        truth |= (edges_s[:, 0] < event.end_s) & (event.start_s < edges_s[:, 1])
    yield rows[None], truth


@dataclass(frozen=True, slots=True, eq=False)
class Bag:
    """Consecutive clips with one label. `truth` says which are the event's, where that is known."""

    rows: NDArray[np.float32]
    is_event: bool
    truth: NDArray[np.bool_] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class BagBatch:
    """Bags, padded to one length. `rows` is `(bags, clips, width)`, `is_event` and `timed`
    `(bags,)`, the rest `(bags, clips)`.

    A clip is `real` unless it is padding, and `looked` unless it is that or was skipped.
    `truth` holds for the bags that are `timed`.
    """

    rows: Tensor
    real: Tensor
    looked: Tensor
    is_event: Tensor
    timed: Tensor
    truth: Tensor

    def events(self) -> "BagBatch":
        return BagBatch(*(getattr(self, field.name)[self.is_event] for field in fields(self)))


def batch_of(bags: Sequence[Bag], device: str = "cpu") -> BagBatch:
    lengths = np.array([len(bag.rows) for bag in bags])
    rows = np.zeros((len(bags), lengths.max(), bags[0].rows.shape[1]), np.float32)
    truth = np.zeros(rows.shape[:2], np.float32)
    for place, bag in enumerate(bags):
        rows[place, : len(bag.rows)] = bag.rows
        if bag.truth is not None:
            truth[place, : len(bag.rows)] = bag.truth
    parts = (
        rows,
        np.arange(lengths.max()) < lengths[:, None],
        (rows != 0).any(2),
        np.array([bag.is_event for bag in bags]),
        np.array([bag.truth is not None for bag in bags]),
        truth,
    )
    return BagBatch(*(torch.from_numpy(part).to(device) for part in parts))


class BagSampler:
    """Draws bags. Normal footage round a short event is its own camera's, where there is any."""

    def __init__(self, store: FeatureStore, pieces: Sequence[Piece]) -> None:
        self._store = store
        self._all = {kind: [p for p in pieces if p.is_event == kind] for kind in (False, True)}
        self._own: dict[tuple[bool, str], list[Piece]] = defaultdict(list)
        for piece in pieces:
            self._own[piece.is_event, piece.group].append(piece)
        # An hour of normal footage is drawn more often than a minute of it.
        self._ends = {
            kind: np.cumsum([max(1, piece.clips / MAX_BAG_CLIPS) for piece in own])
            for kind, own in self._all.items()
        }
        self._random = np.random.default_rng(0)

    def draw(self, seed: int) -> list[Bag]:
        self._random = np.random.default_rng(seed)
        return [self._bag(is_event) for is_event in (False, True) * BAGS_PER_CLASS]

    def _bag(self, is_event: bool) -> Bag:
        piece = self._any(is_event)
        if piece.before or piece.after:
            return self._in_context(piece)
        if piece.clips > _SHORT_CLIPS:
            rows = self._window(piece, MAX_BAG_CLIPS)
            return Bag(rows, is_event, np.full(len(rows), is_event) if piece.timed else None)
        # AR-Net's loss reads a bag's top quarter, so an event makes up a quarter of its bag.
        clips = int(self._random.integers(1, 4))
        core = self._run(is_event, piece.group, clips, piece)
        if not is_event and self._random.random() < 0.5:
            piece = self._any(True)
        around = self._run(False, piece.group, 3 * clips)
        cut = int(self._random.integers(len(around) + 1))
        truth = np.repeat([False, is_event, False], [cut, clips, len(around) - cut])
        return Bag(np.concatenate([around[:cut], core, around[cut:]]), is_event, truth)

    def _in_context(self, piece: Piece) -> Bag:
        """A timed event, or a quarter of a bag of it, in the footage that lay round it."""
        length = min(4 * piece.clips, MAX_BAG_CLIPS, piece.before + piece.clips + piece.after)
        shown = min(piece.clips, MAX_BAG_CLIPS // 4)
        first = self._random.integers(
            max(-piece.before, shown - length),
            min(piece.clips + piece.after - length, piece.clips - shown) + 1,
        )
        places = np.arange(first, first + length)
        rows = self._read(piece.start + int(first), length)
        return Bag(rows, True, (places >= 0) & (places < piece.clips))

    def _run(
        self, is_event: bool, group: str, clips: int, first: Piece | None = None
    ) -> NDArray[np.float32]:
        pool = self._own.get((is_event, group)) or self._all[is_event]
        parts = [self._window(first, clips)] if first else []
        while (missing := clips - sum(map(len, parts))) > 0:
            piece = pool[int(self._random.integers(len(pool)))]
            # A window from a long event video would seldom show the event.
            if first and is_event and piece.clips > _SHORT_CLIPS and not piece.timed:
                piece = first
            parts.append(self._window(piece, missing))
        return np.concatenate(parts)

    def _window(self, piece: Piece, clips: int) -> NDArray[np.float32]:
        clips = min(clips, piece.clips)
        return self._read(piece.start + int(self._random.integers(piece.clips - clips + 1)), clips)

    def _read(self, start: int, clips: int) -> NDArray[np.float32]:
        return self._store.read(start, clips, int(self._random.integers(self._store.views)))

    def _any(self, is_event: bool) -> Piece:
        ends = self._ends[is_event]
        return self._all[is_event][int(np.searchsorted(ends, self._random.random() * ends[-1]))]


class LastingBagSampler(BagSampler):
    """Draws bags in which only time tells an event from a lone clip that looks like one.

    An event lasts two to four clips among normal ones. In its place a normal bag has one odd clip:
    of an event, which `truth` still marks, or from any other camera.
    """

    def _bag(self, is_event: bool) -> Bag:
        piece = self._any(is_event)
        if is_event and piece.clips > _SHORT_CLIPS and not piece.timed:
            return Bag(self._window(piece, MAX_BAG_CLIPS), True)
        if is_event:
            shows, core = (
                True,
                self._run(True, piece.group, int(self._random.integers(2, 5)), piece),
            )
        else:
            odd = self._any(self._random.random() < 0.5)
            # One clip of a long video with no times would seldom show its event.
            odd = odd if odd.timed or odd.clips <= _SHORT_CLIPS else piece
            shows, core = odd.is_event, self._window(odd, 1)
        first = None if is_event else piece
        around = self._run(False, piece.group, _LASTING_BAG_CLIPS - len(core), first)
        cut = int(self._random.integers(len(around) + 1))
        truth = np.repeat([False, shows, False], [cut, len(core), len(around) - cut])
        return Bag(np.concatenate([around[:cut], core, around[cut:]]), is_event, truth)
