"""SSMTL's batches of objects, as regular and as irregular sequences, and its 3D CNN and heads."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from oddframe.models.core.errors import UserError
from oddframe.models.core.progress import track
from oddframe.models.detectors.normal.finder import (
    LOOK_AHEAD,
    SIDE,
    ObjectFinder,
    Picture,
    Source,
    cut,
    own_slots,
)
from oddframe.models.training.normal.footage import sample
from oddframe.models.training.normal.method import Passage

MAX_FOOTAGE_BYTES = 1 << 29
_LONGEST_GAP = 4
_NOTHING_FOUND = {
    "detr": "DETR finds no object in the normal footage. Give footage of people or vehicles, or "
    "take whatever moves with --variant objects=motion.",
    "motion": "Nothing moves in the normal footage, so there is no object to learn from. Give "
    "footage of the view in use.",
}

# Each stage's channels. A stage ends by halving the picture.
_SHALLOW, _DEEP = ((16,), (32,), (32,)), ((16, 16), (32, 32), (32,), (32,))
Stages = Sequence[Sequence[int]]
SIZES: dict[str, Stages] = {
    f"{depth}-{width}": [[times * channels for channels in stage] for stage in stages]
    for depth, stages in (("shallow", _SHALLOW), ("deep", _DEEP))
    for width, times in (("narrow", 1), ("wide", 2))
}
_HEAD_CHANNELS = 32


@dataclass(frozen=True, slots=True, eq=False)
class ObjectSample:
    """An object in `pictures[centre]`."""

    pictures: Sequence[Picture]
    centre: int
    box: NDArray[np.float32]
    classes: NDArray[np.float32]


def collect(
    passages: Iterable[Passage], source: Source, random: np.random.Generator
) -> list[ObjectSample]:
    """Footage is sampled before it is searched, which bounds DETR's time as well as the memory."""
    lively = (
        (passage, sum(seen.clip.frames.nbytes for seen in passage))
        for passage in passages
        if not all(seen.motion.still for seen in passage)
    )
    finder, kept, samples = ObjectFinder(source), sample(lively, MAX_FOOTAGE_BYTES, random), []
    if not kept:
        raise UserError(_NOTHING_FOUND["motion"])
    for _ in track(range(len(kept)), "Finding objects"):
        samples += _samples(kept.pop(), finder)
    if not samples:
        raise UserError(_NOTHING_FOUND[source])
    return samples


def _samples(passage: Passage, finder: ObjectFinder) -> list[ObjectSample]:
    pictures: list[Picture] = []
    samples = []
    for seen in passage:
        for slot, objects in finder.find(seen).items():
            centre = len(pictures) + slot - seen.clip.context
            pairs = zip(objects.boxes, objects.classes, strict=True)
            samples += [ObjectSample(pictures, centre, *pair) for pair in pairs]
        pictures += map(seen.clip.rgb, own_slots(seen.clip))
    return [each for each in samples if each.centre + LOOK_AHEAD < len(pictures)]


def batches(
    samples: Sequence[ObjectSample], size: int, strides: Sequence[int], random: np.random.Generator
) -> Iterator[tuple[Tensor, ...]]:
    """Regular and irregular sequences, uint8 `(size, 7, 64, 64, 3)`, and the classes."""
    while True:
        chosen = [samples[number] for number in random.integers(len(samples), size=size).tolist()]
        regular = [_regular(each, int(random.choice(strides))) for each in chosen]
        irregular = [_irregular(each, random) for each in chosen]
        parts = regular, irregular, [each.classes for each in chosen]
        yield tuple(torch.from_numpy(np.stack(part)) for part in parts)


def _regular(each: ObjectSample, stride: int) -> Picture:
    stride = min(stride, *(room // LOOK_AHEAD for room in _room(each)))
    return _sequence(each, stride * np.arange(-LOOK_AHEAD, LOOK_AHEAD + 1))


def _irregular(each: ObjectSample, random: np.random.Generator) -> Picture:
    """Near the end of a passage, the gaps on that side are those that fit."""
    before, after = (
        random.integers(1, min(_LONGEST_GAP, room // LOOK_AHEAD) + 1, LOOK_AHEAD).cumsum()
        for room in _room(each)
    )
    return _sequence(each, np.concatenate([-before[::-1], [0], after]))


def _room(each: ObjectSample) -> tuple[int, int]:
    return each.centre, len(each.pictures) - 1 - each.centre


def _sequence(each: ObjectSample, offsets: NDArray[np.int64]) -> Picture:
    return cut([each.pictures[each.centre + offset] for offset in offsets.tolist()], each.box)


class Conv3dBlock(nn.Module):
    """A 3x3x3 convolution, batch normalisation and ReLU. Pooling comes first, which is cheaper."""

    def __init__(self, inputs: int, outputs: int, *, pools: bool) -> None:
        super().__init__()
        self.conv = nn.Conv3d(inputs, outputs, 3, padding=1, bias=False)
        self.norm, self.pools = nn.BatchNorm2d(outputs), pools

    def forward(self, groups: list[Tensor]) -> list[Tensor]:
        """Each is `(count, frames, channels, h, w)`. They share their statistics, as in scoring."""
        frames = [self._convolve(group) for group in groups]
        frames = [functional.max_pool2d(each, 2) if self.pools else each for each in frames]
        if self.norm.training:
            frames = self.norm(torch.cat(frames)).split([len(each) for each in frames])
        else:
            frames = [self.norm(each) for each in frames]
        return [
            each.relu().reshape(-1, int(group.shape[1]), *map(int, each.shape[1:]))
            for each, group in zip(frames, groups, strict=True)
        ]

    def _convolve(self, group: Tensor) -> Tensor:
        if group.shape[1] == 1:
            return functional.conv2d(group[:, 0], self.conv.weight[:, :, 1], padding=1)
        if torch.onnx.is_in_onnx_export():
            # The same sums, as a 2D convolution, for which ONNX Runtime has far quicker code.
            nothing = torch.zeros_like(group[:, :1])
            before = torch.cat([nothing, group[:, :-1]], 1)
            after = torch.cat([group[:, 1:], nothing], 1)
            weight = self.conv.weight.transpose(1, 2).flatten(1, 2)
            stacked = torch.cat([before, group, after], 2).flatten(0, 1)
            return functional.conv2d(stacked, weight, padding=1)
        volume = group.transpose(1, 2).contiguous(memory_format=torch.channels_last_3d)
        maps: Tensor = self.conv(volume).permute(0, 2, 3, 4, 1).flatten(0, 1).permute(0, 3, 1, 2)
        return maps


class SequenceEncoder(nn.Module):
    """The 3D CNN that the tasks share."""

    def __init__(self, stages: Stages) -> None:
        super().__init__()
        self.channels, self.side, self.blocks = 3, SIDE >> len(stages), nn.ModuleList()
        for stage in stages:
            for number, outputs in enumerate(stage, 1):
                self.blocks.append(Conv3dBlock(self.channels, outputs, pools=number == len(stage)))
                self.channels = outputs

    def forward(self, groups: dict[str, Tensor]) -> dict[str, Tensor]:
        """From sequences of any length to maps, `(count, channels, side, side)`."""
        maps = list(groups.values())
        for block in self.blocks:
            maps = block(maps)
        return {name: each.amax(1) for name, each in zip(groups, maps, strict=True)}


def head(encoder: SequenceEncoder, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(encoder.channels, _HEAD_CHANNELS, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(_HEAD_CHANNELS * (encoder.side // 2) ** 2, outputs)),
    )


def decoder(stages: Stages) -> nn.Sequential:
    """The encoder's mirror image in 2D, which ends in a picture."""
    layers: list[nn.Module] = []
    inputs = stages[-1][-1]
    for stage in reversed(stages):
        for outputs in reversed(stage):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)]
            layers += [nn.BatchNorm2d(outputs), nn.ReLU()]
            inputs = outputs
        layers.append(nn.Upsample(scale_factor=2))
    return nn.Sequential(*layers, nn.Conv2d(inputs, 3, 3, padding=1))
