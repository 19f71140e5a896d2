"""A clip's dynamic image, through pretrained features, sparsely coded by an LSTM-shaped solver.

Departures: the stem and first block of ResNet-50; they read the grey dynamic image of four frames
and their flow, not a colour one; the weights of approximate rank pooling, with nothing learned
before ResNet; a code for each 8-pixel cell; 128 atoms and four steps.
"""

import torch
from torch import Tensor, nn

from oddframe.models.normal.cells import FEATURES, Celled, with_flow
from oddframe.models.normal.method import Card
from oddframe.models.normal.sparse import Dictionary, lasso, misfit, shrink, steepness
from oddframe.models.normal.view import View

_ATOMS, _SPARSITY, _SOLVER_STEPS = 128, 0.1, 4
_GAIN = 4.0


def dynamic_image(grey: Tensor, frames: int) -> Tensor:
    """From `(batch, frames, h, w)` to `(batch, h, w)`. What stands still cancels out."""
    ranks = 2 * torch.arange(frames).to(grey) + 1 - frames
    return (grey * ranks[:, None, None]).sum(1) / ranks.abs().sum()


class Network(Celled):
    card = Card("sparse coding", "Zhou et al., TIFS 2019", 0.949, "rescaled per video")
    view = View(planes="grey-flow", frames=4, hop=4)
    steps = 300
    rate = 2e-2

    def build(self) -> None:
        self.dictionary = Dictionary(_ATOMS, FEATURES)
        self.from_features = nn.Linear(FEATURES, 2 * _ATOMS)
        self.from_codes = nn.Linear(_ATOMS, 2 * _ATOMS, bias=False)

    def picture(self, windows: Tensor) -> Tensor:
        return with_flow(_GAIN * dynamic_image(windows[:, :, 0], self.view.frames), windows)

    def code(self, features: Tensor) -> Tensor:
        atoms = self.dictionary()
        gram, drive, gating = atoms @ atoms.T, features @ atoms.T, self.from_features(features)
        gamma = steepness(gram.detach())
        codes = cell = torch.zeros_like(drive)
        for _ in range(_SOLVER_STEPS):
            keep, admit = (gating + self.from_codes(codes)).sigmoid().split(_ATOMS, -1)
            cell = keep * cell + admit * (codes - (codes @ gram - drive) / gamma)
            codes = shrink(cell, _SPARSITY / gamma)
        return codes

    def loss(self, batch: Tensor) -> Tensor:
        features = self.standard(batch)
        return lasso(features, self.code(features), self.dictionary(), _SPARSITY).mean()

    def forward(self, windows: Tensor) -> Tensor:
        features = self.standard(self.features(windows))
        return misfit(features, self.code(features), self.dictionary())
