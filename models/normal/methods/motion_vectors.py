"""Histograms of the lengths of H.264 motion vectors, one for each block, on a pyramid.

Departures: each clip is encoded again.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from oddframe.models.normal.method import Card, Passage
from oddframe.models.normal.view import View
from oddframe.models.normal.windowed import Windowed

_LEVELS = 2
# Bins are even in speed up to about `_SLOW`, in long sides per second, and then in its logarithm.
_BINS, _BIN_WIDTH, _SLOW = 48, 0.1, 0.02
# The kernels' deviations.
_OVER_BINS, _OVER_BLOCKS = 1.0, 3.0
# What a histogram holds before any footage: its share, and by how much its log falls in each bin.
_PRIOR_SHARE, _PRIOR_FALL = 1e-2, 0.3


class Network(Windowed):
    """A step counts one batch of frames into the histograms."""

    card = Card("density", "Biswas and Babu, NCVPRIPG 2013")
    view = View(planes="block-speeds", frames=3, side=320, hop=1, region=0.06)
    crop = None
    steps = 300
    surprise: Tensor

    def build(self) -> None:
        """The histograms wait for the size of the picture."""

    def study(self, passages: Iterable[Passage], random: np.random.Generator) -> Iterator[Any]:
        batches = super().study(passages, random)
        prior = (-_PRIOR_FALL * torch.arange(_BINS)).log_softmax(0)
        self.register_buffer("surprise", -prior.repeat(_LEVELS, *self.shape[1:], 1))
        return batches

    def prepare(self, batches: Iterator[Any]) -> None:
        counts = torch.zeros_like(self.surprise)
        for batch in islice(batches, self.options.steps or self.steps):
            bins = _places(batch).round().long()
            counts.scatter_add_(3, bins, torch.ones_like(bins, dtype=counts.dtype))
        for axis, deviation in ((1, _OVER_BLOCKS), (2, _OVER_BLOCKS), (3, _OVER_BINS)):
            counts = _smoothed(counts, axis, deviation)
        shares = counts / counts.sum(3, keepdim=True)
        self.surprise = -torch.lerp(shares, (-self.surprise).exp(), _PRIOR_SHARE).log()

    def forward(self, windows: Tensor) -> Tensor:
        places = _places(windows)
        below, above = (self.surprise.gather(3, places.long() + each) for each in (0, 1))
        surprise = below + (above - below) * (places - places.floor())
        # Coarse to fine, for every threshold at once: a block passes it only if its cells all do.
        return surprise.amin(0).permute(2, 0, 1)


def _places(windows: Tensor) -> Tensor:
    """Where among the bins the filtered speeds lie: `(levels, rows, columns, batch)`."""
    speeds = _median(*windows.unbind(1))
    levels = [
        functional.interpolate(
            functional.max_pool2d(speeds, 2**level, ceil_mode=True), scale_factor=2**level
        )[..., : speeds.shape[2], : speeds.shape[3]]
        for level in range(_LEVELS)
    ]
    places = (1 + torch.cat(levels, 1) / _SLOW).log() / _BIN_WIDTH
    return places.clamp(0, _BINS - 1.001).permute(1, 2, 3, 0)


def _median(first: Tensor, second: Tensor, third: Tensor) -> Tensor:
    return first.minimum(second).maximum(first.maximum(second).minimum(third))


def _smoothed(counts: Tensor, axis: int, deviation: float) -> Tensor:
    places = torch.arange(counts.shape[axis], device=counts.device)
    kernel = (-0.5 * ((places[:, None] - places) / deviation).square()).exp()
    return (counts.movedim(axis, -1) @ (kernel / kernel.sum(1, keepdim=True))).movedim(-1, axis)
