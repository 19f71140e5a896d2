"""Projects each cuboid onto the leading eigenvectors of normal ones. What is left is the error.

Departures: cuboids of 8 × 8 pixels and 4 frames, less their mean over time. It is solved at once,
so any `--steps` but 0 gives the same.
"""

from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor

from oddframe.models.normal.blocks import PatchAutoencoder
from oddframe.models.normal.method import Card
from oddframe.models.normal.view import View

_COMPONENTS, _BATCHES = 64, 100


class Network(PatchAutoencoder):
    card = Card("reconstruction", "Pearson, 1901")
    view = View(frames=4)
    # A projection gives the same a second time.
    refeeds = False
    mean: Tensor
    basis: Tensor

    def build(self) -> None:
        width = self.view.frames * self.patch**2
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("basis", torch.linalg.qr(torch.randn(width, _COMPONENTS)).Q)

    def prepare(self, batches: Iterator[Tensor]) -> None:
        vectors = torch.cat([self.vectors(batch) for batch in islice(batches, _BATCHES)])
        self.mean = vectors.mean(0)
        self.basis = torch.linalg.eigh(vectors.T.cov()).eigenvectors[:, -_COMPONENTS:].contiguous()

    def rebuild(self, inputs: Tensor) -> Tensor:
        return self.mean + (inputs - self.mean) @ self.basis @ self.basis.T
