"""Temporally coherent sparse coding: features like the last ones should have a code like theirs.

Departures: the stem and first block of ResNet-50 instead of all of ResNet-152; they read what moves
in a frame and its flow, not the frame alone; a code for each 8-pixel cell instead of 21 pooled
regions; one frame in four; 128 atoms instead of 2,048; features of length about 1, with the
similarity and the weights scaled to suit; a fixed number of accelerated steps.
"""

import torch
from torch import Tensor

from oddframe.models.normal.blocks import moving
from oddframe.models.normal.cells import CELL_PIXELS, FEATURES, Celled, with_flow
from oddframe.models.normal.method import Card
from oddframe.models.normal.sparse import Dictionary, descend, lasso, misfit, steepness
from oddframe.models.normal.view import View

ATOMS, SPARSITY, COHERENCE = 128, 0.1, 0.1
_SOLVER_STEPS = 12


class Network(Celled):
    """Its memory is each cell's last features and code, side by side."""

    card = Card("sparse coding", "Luo et al., ICCV 2017", 0.910, "rescaled per video")
    view = View(planes="grey-flow", frames=4, hop=4)
    memory = "context"
    track = 2
    steps = 300
    rate = 2e-2

    def build(self) -> None:
        self.dictionary = Dictionary(ATOMS, FEATURES)

    def picture(self, windows: Tensor) -> Tensor:
        return with_flow(moving(windows)[:, -1], windows)

    def solve(self, features: Tensor, last: Tensor, similarity: Tensor) -> Tensor:
        atoms = self.atoms().detach()
        gram, drive, pull = atoms @ atoms.T, features @ atoms.T, COHERENCE * similarity

        def slope(codes: Tensor) -> Tensor:
            return codes @ gram - drive + pull * (codes - last)

        return descend(similarity * last, slope, steepness(gram) + pull, SPARSITY, _SOLVER_STEPS)

    def atoms(self) -> Tensor:
        """What rebuilds features from codes."""
        return self.dictionary.forward()

    def code(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The codes, and the memory after them."""
        before, last = torch.split(memory, [FEATURES, ATOMS], -1)
        similarity = (-(features - before).square().sum(-1, keepdim=True)).exp()
        codes = self.solve(features, last, similarity)
        return codes, torch.cat([features, codes], -1)

    def loss(self, batch: Tensor) -> Tensor:
        memory, costs = batch.new_zeros(batch.shape[1], FEATURES + ATOMS), []
        for features in self.standard(batch):
            codes, memory = self.code(features, memory)
            costs.append(lasso(features, codes, self.atoms(), SPARSITY))
        return torch.stack(costs).mean()

    def forward(self, windows: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        features = self.standard(self.features(windows))
        codes, memory = self.code(features, memory)
        return misfit(features, codes, self.atoms()), memory

    def first_memory(self) -> Tensor:
        width, height = self.size
        return torch.zeros(1, height // CELL_PIXELS, width // CELL_PIXELS, FEATURES + ATOMS)
