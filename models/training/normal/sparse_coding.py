"""The methods that rebuild features from a few atoms of a dictionary, and their solver."""

from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from oddframe.models.detectors.normal.planes import CHANNELS, InputView
from oddframe.models.training.normal.blocks import moving, patch_map, patches
from oddframe.models.training.normal.cells import CELL_PIXELS, FEATURES, CellMethod, with_flow
from oddframe.models.training.normal.method import MethodCard, WindowMethod

# An atom's use starts at about a minute of a busy view, and stops growing at about an hour.
_FIRST_USE, _MOST_USE = 500.0, 30_000.0

ATOMS, SPARSITY, COHERENCE = 128, 0.1, 0.1


class Dictionary(nn.Module):
    """A dictionary, `(atoms, dimensions)`. Atoms have length 1, or they would dodge the penalty."""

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


def roughness(codes: Tensor) -> Tensor:
    """The gradient of half the squared differences between codes and their four neighbours.

    `codes` is `(batch, rows, columns, atoms)`. That cost's curvature is at most 8.
    """
    down, across = codes[:, 1:] - codes[:, :-1], codes[:, :, 1:] - codes[:, :, :-1]
    pad = functional.pad
    upright = pad(down, (0, 0, 0, 0, 1, 0)) - pad(down, (0, 0, 0, 0, 0, 1))
    return upright + pad(across, (0, 0, 1, 0)) - pad(across, (0, 0, 0, 1))


class DynamicSparseCoding(WindowMethod):
    """Sparse coding of HOG and HOF cuboids, whose dictionary learns on from usual windows.

    Departures: cuboids on a grid instead of at interest points, one deep, so that their neighbours
    lie in space alone; the HOF has bins of speed; a cuboid's share of the cost is its error, which
    gives the map; the rate falls as 1/t with each atom's own use, and then levels off, so that it
    never stops learning.
    """

    _ATOMS, _DIMENSIONS = 64, 4 * CHANNELS
    _SMOOTHNESS, _SOLVER_STEPS = 0.05, 12
    card = MethodCard("sparse coding", "Zhao et al., CVPR 2011")
    view = InputView(planes="histograms", frames=4, side=48, hop=4, region=0.06)
    memory = "learned"
    crop = 6
    steps = 300
    rate = 2e-2

    def build(self) -> None:
        self.dictionary = Dictionary(self._ATOMS, self._DIMENSIONS)

    def code(self, cuboids: Tensor, atoms: Tensor) -> Tensor:
        gram, drive = atoms @ atoms.T, cuboids @ atoms.T

        def slope(codes: Tensor) -> Tensor:
            return codes @ gram - drive + self._SMOOTHNESS * roughness(codes)

        gamma = steepness(gram) + 8 * self._SMOOTHNESS
        return descend(torch.zeros_like(drive), slope, gamma, SPARSITY, self._SOLVER_STEPS)

    def loss(self, batch: Tensor) -> Tensor:
        cuboids, atoms = patches(batch.mean(1), 2), self.dictionary()
        return lasso(cuboids, self.code(cuboids, atoms.detach()), atoms, SPARSITY).mean()

    def forward(self, windows: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        cuboids, atoms, use = patches(windows.mean(1), 2), memory[:, :-1], memory[:, -1:]
        codes = self.code(cuboids, atoms)
        costs = lasso(cuboids, codes, atoms, SPARSITY)
        return patch_map(costs), _learn(cuboids.flatten(0, 2), codes.flatten(0, 2), atoms, use)

    def first_memory(self) -> Tensor:
        """The dictionary, with each atom's use in a last column."""
        return functional.pad(self.dictionary().detach(), (0, 1), value=_FIRST_USE)


def _learn(cuboids: Tensor, codes: Tensor, atoms: Tensor, use: Tensor) -> Tensor:
    # Counted so, use bounds the curvature, and no step can raise the error of these cuboids.
    use = use + codes.abs().T @ codes.abs().sum(1, keepdim=True)
    atoms = atoms + codes.T @ (cuboids - codes @ atoms) / use
    lengths = atoms.square().sum(1, keepdim=True).sqrt()
    return torch.cat([atoms / lengths.clamp(min=1), use.clamp(max=_MOST_USE)], 1)


class TemporallyCoherentCoding(CellMethod):
    """Temporally coherent sparse coding: features like the last ones get a code like theirs.

    Departures: the stem and first block of ResNet-50 instead of all of ResNet-152; they read what
    moves in a frame and its flow, not the frame alone; a code for each 8-pixel cell instead of 21
    pooled regions; one frame in four; 128 atoms instead of 2,048; features of length about 1, with
    the similarity and the weights scaled to suit; a fixed number of accelerated steps.
    """

    _SOLVER_STEPS = 12
    card = MethodCard("sparse coding", "Luo et al., ICCV 2017", 0.910, "rescaled per video")
    view = InputView(planes="grey-flow", frames=4, hop=4)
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

        start, gamma = similarity * last, steepness(gram) + pull
        return descend(start, slope, gamma, SPARSITY, self._SOLVER_STEPS)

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
        """Each cell's last features and code, side by side."""
        width, height = self.size
        return torch.zeros(1, height // CELL_PIXELS, width // CELL_PIXELS, FEATURES + ATOMS)


class StackedRnn(TemporallyCoherentCoding):
    """Three steps of the `tsc` solver, unrolled into a stacked recurrent network and learned.

    Departures: those of `tsc`; every layer takes the full update, with a step, a threshold and a
    coherence weight of its own; the codes' L1 norm is in the loss, or the thresholds would fall to
    nothing; sequences of three steps instead of ten; AdamW instead of RMSProp.
    """

    _LAYERS = 3
    card = MethodCard("sparse coding", "Luo et al., ICCV 2017", 0.922, "rescaled per video")
    track = 3

    def build(self) -> None:
        super().build()
        self.decoder = deepcopy(self.dictionary)
        # As logarithms, which keeps them positive.
        first = torch.tensor([1.0, SPARSITY, COHERENCE]).log()
        self.layers = nn.Parameter(first.repeat(self._LAYERS, 1))

    def solve(self, features: Tensor, last: Tensor, similarity: Tensor) -> Tensor:
        atoms = self.dictionary()
        gram, drive, codes = atoms @ atoms.T, features @ atoms.T, last
        gamma = steepness(gram.detach())
        for pace, sparsity, coherence in self.layers.exp():
            slope = codes @ gram - drive + coherence * similarity * (codes - last)
            # Twice the safe step is where a code that is carried on for hours could start to grow.
            step = 2 * pace / (1 + pace) / (gamma + coherence)
            codes = shrink(codes - step * slope, step * sparsity)
        return codes

    def atoms(self) -> Tensor:
        return self.decoder.forward()


def dynamic_image(grey: Tensor, frames: int) -> Tensor:
    """From `(batch, frames, h, w)` to `(batch, h, w)`. What stands still cancels out."""
    ranks = 2 * torch.arange(frames).to(grey) + 1 - frames
    return (grey * ranks[:, None, None]).sum(1) / ranks.abs().sum()


class AnomalyNet(CellMethod):
    """A clip's dynamic image, through pretrained features, sparsely coded by an LSTM-shaped solver.

    Departures: the stem and first block of ResNet-50; they read the grey dynamic image of four
    frames and their flow, not a colour one; the weights of approximate rank pooling, with nothing
    learned before ResNet; a code for each 8-pixel cell; 128 atoms and four steps.
    """

    _SOLVER_STEPS, _GAIN = 4, 4.0
    card = MethodCard("sparse coding", "Zhou et al., TIFS 2019", 0.949, "rescaled per video")
    view = InputView(planes="grey-flow", frames=4, hop=4)
    steps = 300
    rate = 2e-2

    def build(self) -> None:
        self.dictionary = Dictionary(ATOMS, FEATURES)
        self.from_features = nn.Linear(FEATURES, 2 * ATOMS)
        self.from_codes = nn.Linear(ATOMS, 2 * ATOMS, bias=False)

    def picture(self, windows: Tensor) -> Tensor:
        return with_flow(self._GAIN * dynamic_image(windows[:, :, 0], self.view.frames), windows)

    def code(self, features: Tensor) -> Tensor:
        atoms = self.dictionary()
        gram, drive, gating = atoms @ atoms.T, features @ atoms.T, self.from_features(features)
        gamma = steepness(gram.detach())
        codes = cell = torch.zeros_like(drive)
        for _ in range(self._SOLVER_STEPS):
            keep, admit = (gating + self.from_codes(codes)).sigmoid().split(ATOMS, -1)
            cell = keep * cell + admit * (codes - (codes @ gram - drive) / gamma)
            codes = shrink(cell, SPARSITY / gamma)
        return codes

    def loss(self, batch: Tensor) -> Tensor:
        features = self.standard(batch)
        return lasso(features, self.code(features), self.dictionary(), SPARSITY).mean()

    def forward(self, windows: Tensor) -> Tensor:
        features = self.standard(self.features(windows))
        return misfit(features, self.code(features), self.dictionary())
