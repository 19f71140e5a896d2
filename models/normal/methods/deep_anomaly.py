"""A Gaussian on pretrained features, and a second on a sparse autoencoder's for the doubtful cells.

Departures: the stem and first block of ResNet-50 instead of AlexNet's first two layers; the three
pairs' own mean is taken away; one frame in four; the two thresholds are quantiles of normal
footage; the cascade gives a distance instead of a verdict, as the second Gaussian only places a
doubtful cell between the thresholds.
"""

from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor, nn

from oddframe.models.normal.blocks import moving
from oddframe.models.normal.cells import FEATURES, Celled
from oddframe.models.normal.method import Card
from oddframe.models.normal.view import View

_CODES, _SPARSITY = 128, 0.05
_FITTED_BATCHES = 80
# Of the mean variance. Without it, a direction that never varied would outweigh all the others.
_RIDGE = 0.02
_DOUBTFUL = (0.9, 0.9999)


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


class Network(Celled):
    card = Card("density", "Sabokrou et al., CVIU 2018", None, "equal error rate 11%")
    view = View(frames=6, side=256, hop=4, region=0.12)
    steps = 300
    rate = 5e-3

    def build(self) -> None:
        self.encoder = nn.Sequential(nn.Linear(FEATURES, _CODES), nn.ReLU())
        self.decoder = nn.Linear(_CODES, FEATURES)
        self.first, self.second = Gaussian(FEATURES), Gaussian(_CODES)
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
        return torch.mean(error + _SPARSITY * spent)

    def conclude(self, batches: Iterator[Tensor]) -> None:
        features = self.standard(torch.cat([*islice(batches, _FITTED_BATCHES)], 1)[0])
        self.first.fit(features)
        self.second.fit(self.encoder(features))
        self.doubtful.copy_(self.first(features).quantile(features.new_tensor(_DOUBTFUL)))

    def cascade(self, features: Tensor) -> Tensor:
        first, (low, high) = self.first(features), self.doubtful
        second = self.second(self.encoder(features)).clamp(low, high)
        return torch.where((low < first) & (first < high), second, first)

    def forward(self, windows: Tensor) -> Tensor:
        return self.cascade(self.standard(self.features(windows)))
