"""The layers and losses that the methods share."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from oddframe.models.training.normal.method import WindowMethod

# What moves differs from its window's mean by about a tenth of the range of brightness.
GAIN = 5.0


def moving(windows: Tensor, known: int | None = None) -> Tensor:
    """Brightness, less its mean over the first `known` frames: `(batch, frames, h, w)`.

    A small network would spend itself on the background, which tells nothing.
    """
    grey = windows[:, :, 0]
    return GAIN * (grey - grey[:, :known].mean(1, keepdim=True))


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())


def up(inputs: int, outputs: int) -> nn.Sequential:
    """Twice the size."""
    layer = nn.Conv2d(inputs, 4 * outputs, 3, padding=1, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(4 * outputs), nn.ReLU(), nn.PixelShuffle(2))


def picture(inputs: int, outputs: int, times: int = 2) -> nn.Sequential:
    """A decoder's last layer: larger by `times`, and linear."""
    layer = nn.Conv2d(inputs, times * times * outputs, 3, padding=1)
    return nn.Sequential(layer, nn.PixelShuffle(times))


def encoder(*widths: int) -> nn.Sequential:
    """Halves the size for each width after the first."""
    return nn.Sequential(*(conv(a, b, 4, 2) for a, b in pairwise(widths)))


def decoder(*widths: int) -> nn.Sequential:
    """Doubles the size for each width after the first."""
    return nn.Sequential(*(up(a, b) for a, b in pairwise(widths[:-1])), picture(*widths[-2:]))


def dense(*widths: int) -> nn.Sequential:
    """Fully connected, with a linear last layer."""
    hidden = [
        nn.Sequential(nn.Linear(a, b), nn.BatchNorm1d(b), nn.ReLU())
        for a, b in pairwise(widths[:-1])
    ]
    return nn.Sequential(*hidden, nn.Linear(widths[-2], widths[-1]))


class UNet(nn.Module):
    """A U-Net whose first layer already halves the size, which saves three quarters of the work."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv(inputs, width, 4, 2), conv(width, width))
        self.middle = conv(width, 2 * width, 4, 2)
        self.coarse = nn.Sequential(conv(2 * width, 2 * width, 4, 2), up(2 * width, 2 * width))
        self.rise = up(4 * width, width // 2)
        self.out = nn.Sequential(conv(width + width // 2, width), picture(width, outputs))

    def forward(self, pictures: Tensor) -> Tensor:
        fine = self.fine(pictures)
        middle = self.middle(fine)
        risen = self.rise(torch.cat([middle, self.coarse(middle)], 1))
        result: Tensor = self.out(torch.cat([fine, risen], 1))
        return result


class PatchDiscriminator(nn.Module):
    """A patch discriminator. It has no batch statistics, which would give fakes away."""

    def __init__(self, inputs: int, width: int = 16) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(inputs, width, 4, 2, 1), nn.LeakyReLU(0.2)),
            *(nn.Conv2d(width, 2 * width, 4, 2, 1), nn.LeakyReLU(0.2)),
            *(nn.Conv2d(2 * width, 2 * width, 4, 2, 1), nn.LeakyReLU(0.2)),
        )
        self.verdict = nn.Conv2d(2 * width, 1, 3, padding=1)

    def forward(self, pictures: Tensor) -> Tensor:
        logits: Tensor = self.verdict(self.features(pictures))
        return logits


def taken_for_real(logits: Tensor) -> Tensor:
    """Cross-entropy against "real"."""
    return functional.softplus(-logits).mean()


def told_apart(real: Tensor, fake: Tensor) -> Tensor:
    """A discriminator's cross-entropy, from its logits."""
    return taken_for_real(real) + taken_for_real(-fake)


class ConvLstm(nn.Module):
    """A convolutional LSTM."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.gates = nn.Conv2d(inputs + width, 4 * width, 3, padding=1)

    def forward(
        self, sequence: list[Tensor], state: tuple[Tensor, Tensor] | None = None
    ) -> tuple[list[Tensor], tuple[Tensor, Tensor]]:
        """Each step's output, and the state after the last."""
        zeros = torch.zeros_like(sequence[0][:, :1]).expand(-1, self.width, -1, -1)
        (hidden, cell), outputs = state or (zeros, zeros), []
        for step in sequence:
            gates = self.gates(torch.cat([step, hidden], 1))
            admit, keep, emit, news = gates.split(self.width, 1)
            cell = (keep + 1).sigmoid() * cell + admit.sigmoid() * news.tanh()
            hidden = emit.sigmoid() * cell.tanh()
            outputs.append(hidden)
        return outputs, (hidden, cell)


def patches(pictures: Tensor, side: int) -> Tensor:
    """Squares that overlap by half, as vectors: `(batch, rows, columns, channels * side²)`."""
    cells = functional.pixel_unshuffle(pictures, side // 2).permute(0, 2, 3, 1)
    halves = slice(None, -1), slice(1, None)
    return torch.cat([cells[:, down, across] for down in halves for across in halves], 3)


def patch_map(errors: Tensor) -> Tensor:
    """From an error for each of `patches` to one for each half of a patch's side."""
    return functional.avg_pool2d(errors[:, None], 2, 1, 1, count_include_pad=False)[:, 0]


class Autoencoder(WindowMethod):
    """Rebuilds what moves in a window, and is scored by its squared error."""

    refeeds = True
    layers: nn.Module

    def rebuild(self, inputs: Tensor) -> Tensor:
        rebuilt: Tensor = self.layers(inputs)
        return rebuilt

    def rebuilt(self, inputs: Tensor) -> Tensor:
        """As for scoring: with the stacked re-feed, twice."""
        once = self.rebuild(inputs)
        return self.rebuild(once) if self.options.refeed else once

    def loss(self, batch: Tensor) -> Tensor:
        inputs = moving(batch)
        return functional.mse_loss(self.rebuild(inputs), inputs)

    def forward(self, windows: Tensor) -> Tensor:
        inputs = moving(windows)
        return (self.rebuilt(inputs) - inputs).square().mean(1)


class PatchAutoencoder(Autoencoder):
    """An autoencoder whose `rebuild` takes flattened cuboids, `(count, frames * patch²)`."""

    patch = 8
    crop = 24

    def vectors(self, windows: Tensor) -> Tensor:
        return patches(moving(windows), self.patch).flatten(0, 2)

    def forward(self, windows: Tensor) -> Tensor:
        cuboids = patches(moving(windows), self.patch)
        rebuilt = self.rebuilt(cuboids.flatten(0, 2)).reshape(cuboids.shape)
        return patch_map((rebuilt - cuboids).square().mean(3))
