"""SSMTL, the method that scores each object by four self-supervised tasks."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from oddframe.models.backbones.detr import has_bfloat16
from oddframe.models.backbones.resnet import resnet50
from oddframe.models.backbones.xclip_weights import MEAN, STD
from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State
from oddframe.models.detectors.normal.finder import CLASSES, LENGTH, LOOK_AHEAD, SIDE
from oddframe.models.detectors.normal.objects import ObjectDetector, ObjectSettings
from oddframe.models.detectors.normal.options import Measure, Options
from oddframe.models.training.normal import objects
from oddframe.models.training.normal.method import Method, MethodCard, Passage

TASKS = ("time", "motion", "middle", "distil")
_ALTERED = {"time": "reversed", "motion": "gapped"}
_PIXELWISE = torch.channels_last
_BATCH, _LOGITS, _DISTIL_WEIGHT = 8, 1000, 0.5
# What changes within a sequence is faint beside what does not, and would be found late.
_CHANGE_GAIN = 3.0
# After minutes of training, the two classifiers are still wrong on some object in most frames.
_WEIGHTS = {"time": 0.25, "motion": 0.25, "middle": 1.0, "distil": 1.0}
_LEAST_CONTRAST, _CORRECTION_GAIN = 0.05, 0.1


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
        "size": tuple(objects.SIZES),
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
        stages = objects.SIZES[self.variant["size"]]
        self.encoder = objects.SequenceEncoder(stages)
        outputs = {"time": 2, "motion": 2, "distil": _LOGITS + CLASSES}
        self.heads = nn.ModuleDict()
        for task in self.tasks:
            self.heads[task] = (
                objects.head(self.encoder, outputs[task])
                if task in outputs
                else objects.decoder(stages)
            )
        # No loss reaches it. As a batch norm, it is measured with the others, and again by AdaBN.
        self.standard = nn.BatchNorm1d(len(self.scored))

    def read_batches(
        self, passages: Iterable[Passage], random: np.random.Generator
    ) -> Iterator[Any]:
        found = objects.collect(passages, self._settings.objects, random)
        return objects.batches(found, _BATCH, self.options.strides, random)

    def prepare(self, batches: Iterator[Any]) -> None:
        if "distil" in self.tasks:
            self.pretrained: nn.Module = resnet50()
            device = self.standard.weight.device
            half = device.type == "cpu" and has_bfloat16()
            # Autocast would convert the frozen weights anew at every step.
            for layer in self.pretrained.to(device).modules():
                if half and isinstance(layer, nn.Conv2d):
                    layer.weight.data = layer.weight.to(torch.bfloat16, memory_format=_PIXELWISE)

    def loss(self, batch: Any) -> Tensor:
        regular, classes = _pixels(batch[0]), batch[2]
        with torch.autocast("cpu", enabled=has_bfloat16()):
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
        with torch.autocast("cpu", enabled=has_bfloat16()):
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
