"""Normal footage as batches of objects, each as a regular and as an irregular sequence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oddframe.models.errors import UserError
from oddframe.models.normal.footage import sample
from oddframe.models.normal.method import Passage
from oddframe.models.normal.objects.finder import Finder, Source
from oddframe.models.normal.objects.sequences import LOOK_AHEAD, Picture, cut, own_slots
from oddframe.models.progress import track

MAX_FOOTAGE_BYTES = 1 << 29
_LONGEST_GAP = 4
_NOTHING_FOUND = {
    "detr": "DETR finds no object in the normal footage. Give footage of people or vehicles, or "
    "take whatever moves with --variant objects=motion.",
    "motion": "Nothing moves in the normal footage, so there is no object to learn from. Give "
    "footage of the view in use.",
}


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """An object in `pictures[centre]`."""

    pictures: Sequence[Picture]
    centre: int
    box: NDArray[np.float32]
    classes: NDArray[np.float32]


def collect(
    passages: Iterable[Passage], source: Source, random: np.random.Generator
) -> list[Sample]:
    """Footage is sampled before it is searched, which bounds DETR's time as well as the memory."""
    lively = (
        (passage, sum(seen.clip.frames.nbytes for seen in passage))
        for passage in passages
        if not all(seen.motion.still for seen in passage)
    )
    finder, kept, samples = Finder(source), sample(lively, MAX_FOOTAGE_BYTES, random), []
    if not kept:
        raise UserError(_NOTHING_FOUND["motion"])
    for _ in track(range(len(kept)), "Finding objects"):
        samples += _samples(kept.pop(), finder)
    if not samples:
        raise UserError(_NOTHING_FOUND[source])
    return samples


def _samples(passage: Passage, finder: Finder) -> list[Sample]:
    pictures: list[Picture] = []
    samples = []
    for seen in passage:
        for slot, objects in finder.find(seen).items():
            centre = len(pictures) + slot - seen.clip.context
            pairs = zip(objects.boxes, objects.classes, strict=True)
            samples += [Sample(pictures, centre, *pair) for pair in pairs]
        pictures += map(seen.clip.rgb, own_slots(seen.clip))
    return [each for each in samples if each.centre + LOOK_AHEAD < len(pictures)]


def batches(
    samples: Sequence[Sample], size: int, strides: Sequence[int], random: np.random.Generator
) -> Iterator[tuple[Tensor, ...]]:
    """Regular and irregular sequences, uint8 `(size, 7, 64, 64, 3)`, and the classes."""
    while True:
        chosen = [samples[number] for number in random.integers(len(samples), size=size).tolist()]
        regular = [_regular(each, int(random.choice(strides))) for each in chosen]
        irregular = [_irregular(each, random) for each in chosen]
        parts = regular, irregular, [each.classes for each in chosen]
        yield tuple(torch.from_numpy(np.stack(part)) for part in parts)


def _regular(each: Sample, stride: int) -> Picture:
    stride = min(stride, *(room // LOOK_AHEAD for room in _room(each)))
    return _sequence(each, stride * np.arange(-LOOK_AHEAD, LOOK_AHEAD + 1))


def _irregular(each: Sample, random: np.random.Generator) -> Picture:
    """Near the end of a passage, the gaps on that side are those that fit."""
    before, after = (
        random.integers(1, min(_LONGEST_GAP, room // LOOK_AHEAD) + 1, LOOK_AHEAD).cumsum()
        for room in _room(each)
    )
    return _sequence(each, np.concatenate([-before[::-1], [0], after]))


def _room(each: Sample) -> tuple[int, int]:
    return each.centre, len(each.pictures) - 1 - each.centre


def _sequence(each: Sample, offsets: NDArray[np.int64]) -> Picture:
    return cut([each.pictures[each.centre + offset] for offset in offsets.tolist()], each.box)
