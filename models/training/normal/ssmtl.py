"""SSMTL, the method that scores each object by four self-supervised tasks.

Here are its batches of objects, as regular and as irregular sequences, and its 3D CNN and heads.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from oddframe.models.backbones.resnet import resnet50
from oddframe.models.backbones.xclip_weights import MEAN, STD
from oddframe.models.core.errors import UserError
from oddframe.models.core.progress import track
from oddframe.models.core.types import State
from oddframe.models.detectors.normal.finder import (
    CLASSES,
    LENGTH,
    LOOK_AHEAD,
    SIDE,
    ObjectFinder,
    Picture,
    Source,
    cut,
    own_slots,
)
from oddframe.models.detectors.normal.objects import ObjectDetector, ObjectSettings
from oddframe.models.detectors.normal.options import Measure, Options
from oddframe.models.training.normal.footage import sample
from oddframe.models.training.normal.method import Method, MethodCard, Passage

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

TASKS = ("time", "motion", "middle", "distil")
_ALTERED = {"time": "reversed", "motion": "gapped"}
_PIXELWISE = torch.channels_last
_BATCH, _LOGITS, _DISTIL_WEIGHT = 8, 1000, 0.5
# What changes within a sequence is faint beside what does not, and would be found late.
_CHANGE_GAIN = 3.0
# After minutes of training, the two classifiers are still wrong on some object in most frames.
_WEIGHTS = {"time": 0.25, "motion": 0.25, "middle": 1.0, "distil": 1.0}
_LEAST_CONTRAST, _CORRECTION_GAIN = 0.05, 0.1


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


class Ssmtl(Method):
    """A 3D CNN over each object, trained on four tasks that it then fails at on unusual objects.

    The tasks are `time` (forward or reversed), `motion` (consecutive frames, or gaps), `middle`
    (the middle crop from the other six) and `distil` (ResNet-50's logits and DETR's classes). It is
    written from a description of the method, without its reference code.

    Departures: DETR instead of YOLOv3, once in 0.4 s and only while something moves; a thousand
    steps of 8 objects; the smallest network by default, with pooling before batch normalisation;
    ResNet-50 sees 64 pixels, and the detector's classes are scored by cross-entropy; the middle
    crop is predicted as a correction to its neighbours' mean; each task's error is standardised on
    normal objects and weighted; a trailing mean instead of the 3D and Gaussian filters.
    """

    card = MethodCard(
        "object", "Georgescu et al., CVPR 2021", 0.975, "centred smoothing", LOOK_AHEAD
    )
    runner = ObjectDetector
    choices: ClassVar[Mapping[str, Sequence[str]]] = {
        "objects": ("detr", "motion"),
        "size": tuple(SIZES),
        "tasks": ("all", *TASKS),
    }
    steps = 1000

    def __init__(self, options: Options) -> None:
        """`tasks` may also be a list, each of which is checked as a choice of its own."""
        listed = re.split(r"\s*[,+]\s*", dict(options.variant).get("tasks", "all"))
        self.tasks = [task for task in TASKS if task in listed or "all" in listed]
        others = [pair for pair in options.variant if pair[0] != "tasks"]
        super().__init__(replace(options, variant=(*others, *(("tasks", t) for t in listed))))
        self.options = options

    def build(self) -> None:
        if self.options.score is not Measure.ERROR:
            raise UserError("ssmtl scores objects, not the whole picture. Leave out --score.")
        self._settings = ObjectSettings.model_validate({"objects": self.variant["objects"]})
        self._has_classes = self._settings.objects == "detr"
        self.scored = [task for task in self.tasks if task != "distil" or self._has_classes]
        if not self.scored:
            raise UserError(
                "tasks=distil scores the detector's classes, and motion blobs have none. Add "
                "another task, or use objects=detr."
            )
        stages = SIZES[self.variant["size"]]
        self.encoder = SequenceEncoder(stages)
        outputs = {"time": 2, "motion": 2, "distil": _LOGITS + CLASSES}
        self.heads = nn.ModuleDict()
        for task in self.tasks:
            self.heads[task] = (
                head(self.encoder, outputs[task]) if task in outputs else decoder(stages)
            )
        # No loss reaches it. As a batch norm, it is measured with the others, and again by AdaBN.
        self.standard = nn.BatchNorm1d(len(self.scored))

    def read_batches(
        self, passages: Iterable[Passage], random: np.random.Generator
    ) -> Iterator[Any]:
        found = collect(passages, self._settings.objects, random)
        return batches(found, _BATCH, self.options.strides, random)

    def prepare(self, batches: Iterator[Any]) -> None:
        if "distil" in self.tasks:
            self.pretrained: nn.Module = resnet50()
            device = self.standard.weight.device
            half = device.type == "cpu" and _has_bfloat16()
            # Autocast would convert the frozen weights anew at every step.
            for layer in self.pretrained.to(device).modules():
                if half and isinstance(layer, nn.Conv2d):
                    layer.weight.data = layer.weight.to(torch.bfloat16, memory_format=_PIXELWISE)

    def loss(self, batch: Any) -> Tensor:
        regular, classes = _pixels(batch[0]), batch[2]
        with torch.autocast("cpu", enabled=_has_bfloat16()):
            maps = self._encode_all(batch)
            return torch.stack([self._loss(t, maps, regular, classes) for t in self.tasks]).sum()

    def forward(self, sequences: Tensor, classes: Tensor) -> Tensor:
        """From uint8 `(count, 7, 64, 64, 3)` and the detector's probabilities to `(count, tasks)`.

        They add up to a weighted mean of the errors, each standardised on normal objects.
        """
        regular = _pixels(sequences)
        maps = self.encoder(_shown(regular, self.scored))
        return self._errors(maps, regular, classes)

    def run_as_scored(self, batch: Any) -> None:
        """With the altered sequences too, since the layers were trained on their statistics."""
        with torch.autocast("cpu", enabled=_has_bfloat16()):
            maps = {name: each.float() for name, each in self._encode_all(batch).items()}
        self._errors(maps, _pixels(batch[0]), batch[2])

    def example(self) -> tuple[Tensor, ...]:
        return torch.zeros(1, LENGTH, SIDE, SIDE, 3, dtype=torch.uint8), torch.zeros(1, CLASSES)

    def settings(self) -> State:
        return State({}, {"settings": self._settings.model_dump(mode="json")})

    def _encode_all(self, batch: Any) -> dict[str, Tensor]:
        groups = _shown(_pixels(batch[0]), self.tasks)
        if "time" in self.tasks:
            groups["reversed"] = groups["regular"].flip(1)
        if "motion" in self.tasks:
            groups["gapped"] = _sharpened(_pixels(batch[1]))
        maps: dict[str, Tensor] = self.encoder(groups)
        return maps

    def _errors(self, maps: dict[str, Tensor], regular: Tensor, classes: Tensor) -> Tensor:
        errors = []
        for task in self.scored:
            said = self.heads[task](maps["regular" if task in _ALTERED else task])
            if task == "middle":
                errors.append(_middle_errors(said, regular))
            elif task == "distil":
                # An absolute error is as large for a class that is rare as for one never seen.
                errors.append(-(classes * said[:, _LOGITS:].log_softmax(1)).sum(1))
            else:
                errors.append(said.softmax(1)[:, 1])
        standardised: Tensor = self.standard(torch.stack(errors, 1))
        weights = standardised.new_tensor([_WEIGHTS[task] for task in self.scored])
        return standardised * weights / weights.sum()

    def _loss(self, task: str, maps: dict[str, Tensor], regular: Tensor, classes: Tensor) -> Tensor:
        if task in _ALTERED:
            logits = self.heads[task](torch.cat([maps["regular"], maps[_ALTERED[task]]]))
            altered = torch.arange(2, device=logits.device).repeat_interleave(len(regular))
            return functional.cross_entropy(logits, altered)
        said = self.heads[task](maps[task]).float()
        if task == "middle":
            return _middle_errors(said, regular).mean()
        loss = functional.l1_loss(said[:, :_LOGITS], self._teacher_logits(regular[:, LOOK_AHEAD]))
        if self._has_classes:
            loss = loss + functional.cross_entropy(said[:, _LOGITS:], classes)
        return _DISTIL_WEIGHT * loss

    def _teacher_logits(self, centre: Tensor) -> Tensor:
        mean, std = (centre.new_tensor(each)[:, None, None] for each in (MEAN, STD))
        logits: Tensor = self.pretrained(((centre + 1) / 2 - mean) / std).logits
        return logits.float()


def _pixels(sequences: Tensor) -> Tensor:
    return sequences.permute(0, 1, 4, 2, 3).float() / 127.5 - 1


def _sharpened(sequences: Tensor) -> Tensor:
    return sequences + _CHANGE_GAIN * (sequences - sequences.mean(1, keepdim=True))


def _middle_errors(said: Tensor, regular: Tensor) -> Tensor:
    """The head corrects the mean of the two neighbours, and its error is relative to contrast.

    Otherwise the error tells how detailed an object is, and hardly how it moves.
    """
    before, centre, after = (regular[:, LOOK_AHEAD + offset] for offset in (-1, 0, 1))
    errors = (before + after) / 2 + _CORRECTION_GAIN * said - centre
    contrast = centre.flatten(2).std(2).mean(1) + _LEAST_CONTRAST
    return errors.abs().mean((1, 2, 3)) / contrast


def _shown(regular: Tensor, tasks: Sequence[str]) -> dict[str, Tensor]:
    """What each task sees of an unaltered sequence. The first two share theirs."""
    groups = {"regular": _sharpened(regular)} if set(_ALTERED) & set(tasks) else {}
    if "middle" in tasks:
        sides = regular[:, :LOOK_AHEAD], regular[:, LOOK_AHEAD + 1 :]
        groups["middle"] = _sharpened(torch.cat(sides, 1))
    if "distil" in tasks:
        groups["distil"] = regular[:, LOOK_AHEAD : LOOK_AHEAD + 1]
    return groups


def _has_bfloat16() -> bool:
    """Whether the processor has it. Elsewhere it is emulated, and far slower."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
