"""The methods that score by how improbable a cell is."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from oddframe.models.detectors.normal.planes import InputView
from oddframe.models.training.normal.blocks import moving
from oddframe.models.training.normal.cells import FEATURES, CellMethod
from oddframe.models.training.normal.method import MethodCard, Passage, WindowMethod

# Of the mean variance. Without it, a direction that never varied would outweigh all the others.
_RIDGE = 0.02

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


class Gaussian(nn.Module):
    """Gives the squared Mahalanobis distance, for each dimension, along the last axis."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(dimensions))
        self.whitening = nn.Buffer(torch.eye(dimensions))

    def fit(self, samples: Tensor) -> None:
        variances, axes = torch.linalg.eigh(samples.T.cov().cpu().double())
        self.mean.copy_(samples.mean(0))
        self.whitening.copy_(axes / (variances + _RIDGE * variances.mean() + 1e-6).sqrt())

    def forward(self, samples: Tensor) -> Tensor:
        return ((samples - self.mean) @ self.whitening).square().mean(-1)


class DeepAnomaly(CellMethod):
    """A Gaussian on pretrained features, and a second on a sparse autoencoder's for the doubtful
    cells.

    Departures: the stem and first block of ResNet-50 instead of AlexNet's first two layers; the
    three pairs' own mean is taken away; one frame in four; the two thresholds are quantiles of
    normal footage; the cascade gives a distance instead of a verdict, as the second Gaussian only
    places a doubtful cell between the thresholds.
    """

    _CODES, _SPARSITY = 128, 0.05
    _FITTED_BATCHES = 80
    _DOUBTFUL = (0.9, 0.9999)
    card = MethodCard("density", "Sabokrou et al., CVIU 2018", None, "equal error rate 11%")
    view = InputView(frames=6, side=256, hop=4, region=0.12)
    steps = 300
    rate = 5e-3

    def build(self) -> None:
        self.encoder = nn.Sequential(nn.Linear(FEATURES, self._CODES), nn.ReLU())
        self.decoder = nn.Linear(self._CODES, FEATURES)
        self.first, self.second = Gaussian(FEATURES), Gaussian(self._CODES)
        self.doubtful = nn.Buffer(torch.zeros(2))

    def picture(self, windows: Tensor) -> Tensor:
        frames = moving(windows)
        return (frames[:, ::2] + frames[:, 1::2]) / 2

    def loss(self, batch: Tensor) -> Tensor:
        features = self.standard(batch)
        codes: Tensor = self.encoder(features)
        # Times each code's reach, or the decoder could grow to make the codes small.
        spent = codes @ self.decoder.weight.norm(dim=0)
        error = (self.decoder(codes) - features).square().sum(-1)
        return torch.mean(error + self._SPARSITY * spent)

    def conclude(self, batches: Iterator[Tensor]) -> None:
        features = self.standard(torch.cat([*islice(batches, self._FITTED_BATCHES)], 1)[0])
        self.first.fit(features)
        self.second.fit(self.encoder(features))
        self.doubtful.copy_(self.first(features).quantile(features.new_tensor(self._DOUBTFUL)))

    def cascade(self, features: Tensor) -> Tensor:
        first, (low, high) = self.first(features), self.doubtful
        second = self.second(self.encoder(features)).clamp(low, high)
        return torch.where((low < first) & (first < high), second, first)

    def forward(self, windows: Tensor) -> Tensor:
        return self.cascade(self.standard(self.features(windows)))


class MotionVectorHistograms(WindowMethod):
    """Histograms of the lengths of H.264 motion vectors, one for each block, on a pyramid.

    Departures: the vectors are those of each clip encoded again at 320 pixels, since the lengths of
    a camera's own go by its encoder's settings, and other codecs give none. So it saves no
    decoding. Shake is taken away, and so are the vectors of blocks that did not change. The median
    is over the last three frames. The probability is that of so high a speed, given that the block
    moves. Both levels of the pyramid are always computed.

    It finds only what is too fast for its place: not what is slow, still or going the wrong way.
    What fills half the view is taken for shake, and a swing of exposure can be taken for motion.
    The encoder loses what moves by its own width in a frame, or by a twentieth of the picture's
    long side, so give it 10 frames a second.
    """

    card = MethodCard("density", "Biswas and Babu, NCVPRIPG 2013")
    view = InputView(planes="block-speeds", frames=3, side=320, hop=1, region=0.1)
    crop = None
    steps = 300
    # -log probability, `(levels, rows, columns, bins)`. A step counts one batch.
    surprise: Tensor

    def build(self) -> None:
        """The histograms wait for the size of the picture."""

    def read_batches(
        self, passages: Iterable[Passage], random: np.random.Generator
    ) -> Iterator[Any]:
        batches = super().read_batches(passages, random)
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
