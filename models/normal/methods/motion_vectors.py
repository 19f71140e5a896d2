"""Histograms of the lengths of H.264 motion vectors, one for each block, on a pyramid.

Departures: the vectors are those of each clip encoded again at 320 pixels, since the lengths of a
camera's own go by its encoder's settings, and other codecs give none. So it saves no decoding.
Shake is taken away, and so are the vectors of blocks that did not change. The median is over the
last three frames. The probability is that of so high a speed, given that the block moves. Both
levels of the pyramid are always computed.

It finds only what is too fast for its place: not what is slow, still or going the wrong way. What
fills half the view is taken for shake, and a swing of exposure can be taken for motion. The encoder
loses what moves by its own width in a frame, or by a twentieth of the picture's long side, so give
it 10 frames a second.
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

# Blocks, and macroblocks of 2×2.
_LEVELS = 2
# Bins are even in speed up to about `_SLOW`, in long sides per second, and then in its logarithm.
_BINS, _BIN_WIDTH, _SLOW = 48, 0.1, 0.02
# The kernels' deviations.
_OVER_BINS, _OVER_BLOCKS = 1.0, 3.0
# A block that saw little motion goes by the whole picture's, of which it is lent this share.
_LENT = 0.1
# Before any footage, surprise rises evenly with the bins. A share of that prior stays, or all
# speeds that were never seen would tie.
_PRIOR_RISE, _PRIOR_SHARE = 0.3, 0.01


class Network(Windowed):
    """`surprise` is -log probability, `(levels, rows, columns, bins)`. A step counts one batch."""

    card = Card("density", "Biswas and Babu, NCVPRIPG 2013")
    view = View(planes="block-speeds", frames=3, side=320, hop=1, region=0.1)
    crop = None
    steps = 300
    surprise: Tensor

    def build(self) -> None:
        """The histograms wait for the size of the picture."""

    def study(self, passages: Iterable[Passage], random: np.random.Generator) -> Iterator[Any]:
        batches = super().study(passages, random)
        prior = _PRIOR_RISE * torch.arange(_BINS)
        self.register_buffer("surprise", prior.repeat(_LEVELS, *self.shape[1:], 1))
        return batches

    def prepare(self, batches: Iterator[Any]) -> None:
        counts = torch.zeros_like(self.surprise)
        for batch in islice(batches, self.options.steps or self.steps):
            bins = _places(batch).round().long()
            counts.scatter_add_(3, bins, (bins > 0).float())
        for axis, deviation in ((1, _OVER_BLOCKS), (2, _OVER_BLOCKS), (3, _OVER_BINS)):
            counts = _smoothed(counts, axis, deviation)
        counts += _LENT * counts.mean((1, 2), keepdim=True)
        as_fast = counts.flip(3).cumsum(3).flip(3)
        if as_fast.any():
            shares = as_fast / as_fast[..., :1]
            self.surprise = -shares.lerp((-self.surprise).exp(), _PRIOR_SHARE).log().clamp(max=0)

    def forward(self, windows: Tensor) -> Tensor:
        places = _places(windows)
        below, above = (self.surprise.gather(3, places.long() + each) for each in (0, 1))
        surprise = below + (above - below) * (places - places.floor())
        # Coarse to fine, for every threshold at once: a block passes only if its macroblock does.
        return surprise.amin(0).permute(2, 0, 1)


def _places(windows: Tensor) -> Tensor:
    """Where among the bins the filtered speeds lie: `(levels, rows, columns, batch)`."""
    speeds = _median(*windows.unbind(1))
    coarse = functional.interpolate(functional.max_pool2d(speeds, 2), scale_factor=2)
    places = (1 + torch.cat([speeds, coarse], 1) / _SLOW).log() / _BIN_WIDTH
    return places.clamp(0, _BINS - 1.001).permute(1, 2, 3, 0)


def _median(first: Tensor, second: Tensor, third: Tensor) -> Tensor:
    return first.minimum(second).maximum(first.maximum(second).minimum(third))


def _smoothed(counts: Tensor, axis: int, deviation: float) -> Tensor:
    places = torch.arange(counts.shape[axis], device=counts.device)
    kernel = (-0.5 * ((places[:, None] - places) / deviation).square()).exp()
    return (counts.movedim(axis, -1) @ (kernel / kernel.sum(1, keepdim=True))).movedim(-1, axis)
