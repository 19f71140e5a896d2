"""Sparse coding of HOG and HOF cuboids, with a dictionary that goes on learning from usual windows.

Departures: cuboids on a grid instead of at interest points, one deep, so that their neighbours lie
in space alone; the HOF has bins of speed; a cuboid's share of the cost is its error, which gives
the map; the rate falls as 1/t with each atom's own use, and then levels off, so that it never stops
learning.
"""

import torch
from torch import Tensor
from torch.nn import functional

from oddframe.models.normal.blocks import patch_map, patches
from oddframe.models.normal.method import Card
from oddframe.models.normal.planes.histograms import CHANNELS
from oddframe.models.normal.sparse import Dictionary, descend, lasso, steepness
from oddframe.models.normal.view import View
from oddframe.models.normal.windowed import Windowed

_ATOMS, _DIMENSIONS = 64, 4 * CHANNELS
_SPARSITY, _SMOOTHNESS, _SOLVER_STEPS = 0.1, 0.05, 12
# An atom's use starts at about a minute of a busy view, and stops growing at about an hour.
_FIRST_USE, _MOST_USE = 500.0, 30_000.0


def roughness(codes: Tensor) -> Tensor:
    """The gradient of half the squared differences between codes and their four neighbours.

    `codes` is `(batch, rows, columns, atoms)`. That cost's curvature is at most 8.
    """
    down, across = codes[:, 1:] - codes[:, :-1], codes[:, :, 1:] - codes[:, :, :-1]
    pad = functional.pad
    upright = pad(down, (0, 0, 0, 0, 1, 0)) - pad(down, (0, 0, 0, 0, 0, 1))
    return upright + pad(across, (0, 0, 1, 0)) - pad(across, (0, 0, 0, 1))


class Network(Windowed):
    """Its memory is the dictionary, with each atom's use in a last column."""

    card = Card("sparse coding", "Zhao et al., CVPR 2011")
    view = View(planes="histograms", frames=4, side=48, hop=4, region=0.06)
    memory = "learned"
    crop = 6
    steps = 300
    rate = 2e-2

    def build(self) -> None:
        self.dictionary = Dictionary(_ATOMS, _DIMENSIONS)

    def code(self, cuboids: Tensor, atoms: Tensor) -> Tensor:
        gram, drive = atoms @ atoms.T, cuboids @ atoms.T

        def slope(codes: Tensor) -> Tensor:
            return codes @ gram - drive + _SMOOTHNESS * roughness(codes)

        gamma = steepness(gram) + 8 * _SMOOTHNESS
        return descend(torch.zeros_like(drive), slope, gamma, _SPARSITY, _SOLVER_STEPS)

    def loss(self, batch: Tensor) -> Tensor:
        cuboids, atoms = patches(batch.mean(1), 2), self.dictionary()
        return lasso(cuboids, self.code(cuboids, atoms.detach()), atoms, _SPARSITY).mean()

    def forward(self, windows: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        cuboids, atoms, use = patches(windows.mean(1), 2), memory[:, :-1], memory[:, -1:]
        codes = self.code(cuboids, atoms)
        costs = lasso(cuboids, codes, atoms, _SPARSITY)
        return patch_map(costs), _learn(cuboids.flatten(0, 2), codes.flatten(0, 2), atoms, use)

    def first_memory(self) -> Tensor:
        return functional.pad(self.dictionary().detach(), (0, 1), value=_FIRST_USE)


def _learn(cuboids: Tensor, codes: Tensor, atoms: Tensor, use: Tensor) -> Tensor:
    # Counted so, use bounds the curvature, and no step can raise the error of these cuboids.
    use = use + codes.abs().T @ codes.abs().sum(1, keepdim=True)
    atoms = atoms + codes.T @ (cuboids - codes @ atoms) / use
    lengths = atoms.square().sum(1, keepdim=True).sqrt()
    return torch.cat([atoms / lengths.clamp(min=1), use.clamp(max=_MOST_USE)], 1)
