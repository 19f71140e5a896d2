"""The methods that model the features which a frozen ResNet-50 gives each cell of a picture."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from oddframe.models.backbones.resnet import resnet50
from oddframe.models.detectors.normal.options import Options
from oddframe.models.training.normal.method import ON_MOTION, Passage, WindowMethod

FEATURES, CELL_PIXELS = 256, 8
# Six minutes of footage or more, whose features take seconds to compute.
_MOST_FOOTAGE_BYTES = 1 << 29
_TRACKS_A_WINDOW = 128
_LEAST_VARIANCE = 1e-2
_FLOW_GAIN = 1.5


def with_flow(appearance: Tensor, windows: Tensor) -> Tensor:
    """One picture of `appearance`, `(batch, h, w)`, and of the mean flow of `grey-flow` windows.

    ResNet's first layers tell contrast from speed poorly, unless they are given the speed.
    """
    return torch.cat([appearance[:, None], _FLOW_GAIN * windows[:, :, 1:].mean(1)], 1)


class CellMethod(WindowMethod):
    """A method on cells. Batches are tracks, `(track, batch, FEATURES)`: one cell in `track`
    successive windows.

    The frozen network runs once over the footage, and training draws on what it gave.
    """

    track: ClassVar[int] = 1
    batch = 256

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        parts = "resnet.embedder", "resnet.encoder.stages.0.layers.0"
        self.pretrained = nn.Sequential(*map(resnet50().get_submodule, parts), nn.AvgPool2d(2))
        self.norm = nn.BatchNorm1d(FEATURES, _LEAST_VARIANCE)

    def picture(self, windows: Tensor) -> Tensor:
        """From windows to what ResNet reads: `(batch, 3, h, w)`."""
        raise NotImplementedError

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.pretrained.eval()
        return self

    def features(self, windows: Tensor) -> Tensor:
        """`(batch, rows, columns, FEATURES)`."""
        maps: Tensor = self.pretrained(self.picture(windows))
        return maps.permute(0, 2, 3, 1)

    def standard(self, features: Tensor) -> Tensor:
        """Of length about 1. No gradient reaches the scale, which a loss would drive to nothing."""
        flat: Tensor = self.norm(features.reshape(-1, FEATURES))
        return flat.detach().reshape(features.shape) / math.sqrt(FEATURES)

    def read_batches(
        self, passages: Iterable[Passage], random: np.random.Generator
    ) -> Iterator[Any]:
        kept = self._keep(passages, random, _MOST_FOOTAGE_BYTES, self._reach())
        return self._draw([frames for frames, _ in kept], random)

    def run_as_scored(self, batch: Tensor) -> None:
        self.standard(batch)

    def _reach(self) -> int:
        return self.view.frames + (self.track - 1) * self.view.hop

    def _draw(self, kept: list[NDArray[Any]], random: np.random.Generator) -> Iterator[Tensor]:
        strides = self.options.strides
        bank = torch.cat(
            [self._tracks(frames[::stride], random) for frames in kept for stride in strides], 1
        )
        while True:
            yield bank[:, torch.from_numpy(random.integers(bank.shape[1], size=self.batch))].float()

    @torch.no_grad()
    def _tracks(self, frames: NDArray[Any], random: np.random.Generator) -> Tensor:
        footage = torch.from_numpy(frames).to(self.norm.weight)
        windows = footage.unfold(0, self.view.frames, self.view.hop).movedim(-1, 1)
        features = torch.cat([self.features(window[None]) for window in windows])
        tracks = features.flatten(1, 2).unfold(0, self.track, 1).flatten(0, 1)
        change = functional.avg_pool2d(windows[:, :, 0].std(1), CELL_PIXELS).flatten(1)
        motion = change.unfold(0, self.track, 1).mean(2).flatten().double().cpu().numpy() + 1e-9
        odds = ON_MOTION * motion / motion.sum() + (1 - ON_MOTION) / len(motion)
        chosen = random.choice(len(odds), _TRACKS_A_WINDOW * len(windows), p=odds)
        return tracks[torch.from_numpy(chosen)].movedim(2, 0).half().cpu()
