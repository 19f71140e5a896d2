"""Sparse coding: the dictionary, and the solver of the methods that do not learn theirs."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional


class Dictionary(nn.Module):
    """Gives `(atoms, dimensions)`, each atom of length 1. Longer ones would dodge the penalty."""

    def __init__(self, atoms: int, dimensions: int) -> None:
        super().__init__()
        self.atoms = nn.Parameter(functional.normalize(torch.randn(atoms, dimensions)))

    def forward(self) -> Tensor:
        return functional.normalize(self.atoms)


def shrink(values: Tensor, by: Tensor) -> Tensor:
    """The soft threshold."""
    return values - values.clamp(-by, by)


def steepness(gram: Tensor) -> Tensor:
    """A close upper bound on the largest eigenvalue. A graph cannot hold an eigensolver."""
    size = gram.square().sum().sqrt().clamp(min=1e-6)
    power = gram / size
    for _ in range(3):
        power = power @ power
    return size * power.square().sum() ** (1 / 16)


def descend(
    start: Tensor, slope: Callable[[Tensor], Tensor], gamma: Tensor, sparsity: float, steps: int
) -> Tensor:
    """FISTA: lowers a smooth cost, whose gradient is `slope`, plus `sparsity` times the L1 norm.

    `gamma` must be no less than the smooth cost's curvature.
    """
    codes = ahead = start
    for step in range(steps):
        codes, before = shrink(ahead - slope(ahead) / gamma, sparsity / gamma), codes
        ahead = codes + step / (step + 3) * (codes - before)
    return codes


def misfit(features: Tensor, codes: Tensor, atoms: Tensor) -> Tensor:
    """Half the squared error of each vector along the last axis."""
    return 0.5 * (codes @ atoms - features).square().sum(-1)


def lasso(features: Tensor, codes: Tensor, atoms: Tensor, sparsity: float) -> Tensor:
    return misfit(features, codes, atoms) + sparsity * codes.abs().sum(-1)
