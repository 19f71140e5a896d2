"""The methods that rebuild what moves, and score by what is left over."""

from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional

from oddframe.models.detectors.normal.planes import InputView
from oddframe.models.training.normal.blocks import (
    Autoencoder,
    PatchAutoencoder,
    decoder,
    dense,
    encoder,
    moving,
    taken_for_real,
    told_apart,
)
from oddframe.models.training.normal.method import MethodCard


class Pca(PatchAutoencoder):
    """Projects each cuboid onto the leading eigenvectors of normal ones. What is left is the error.

    Departures: cuboids of 8 × 8 pixels and 4 frames, less their mean over time. It is solved at
    once, so any `--steps` but 0 gives the same.
    """

    _COMPONENTS, _BATCHES = 64, 100
    card = MethodCard("reconstruction", "Pearson, 1901")
    view = InputView(frames=4)
    # A projection gives the same a second time.
    refeeds = False
    mean: Tensor
    basis: Tensor

    def build(self) -> None:
        width = self.view.frames * self.patch**2
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("basis", torch.linalg.qr(torch.randn(width, self._COMPONENTS)).Q)

    def prepare(self, batches: Iterator[Tensor]) -> None:
        vectors = torch.cat([self.vectors(batch) for batch in islice(batches, self._BATCHES)])
        self.mean = vectors.mean(0)
        axes = torch.linalg.eigh(vectors.T.cov()).eigenvectors
        self.basis = axes[:, -self._COMPONENTS :].contiguous()

    def rebuild(self, inputs: Tensor) -> Tensor:
        return self.mean + (inputs - self.mean) @ self.basis @ self.basis.T


class ConvAutoencoder(Autoencoder):
    """A convolutional autoencoder over a stack of grey frames, with weight decay.

    Departures: 192 pixels instead of 227; 16, 32 and 16 filters instead of 512, 256 and 128;
    strides instead of pooling; batch normalisation; the stack's own mean is taken away instead of
    the data set's.
    """

    card = MethodCard("reconstruction", "Hasan et al., CVPR 2016", 0.900, "rescaled per video")
    view = InputView(frames=5)
    decay = 0.01

    def build(self) -> None:
        frames = self.view.frames
        self.layers = nn.Sequential(encoder(frames, 16, 32, 16), decoder(16, 32, 16, frames))


class ContractiveAutoencoder(PatchAutoencoder):
    """A fully connected autoencoder whose code is kept from changing with its input.

    Departures: cuboids of 8 × 8 pixels and 4 frames, less their mean over time, not whole frames.
    """

    _CODE, _CONTRACTION = 96, 0.02
    card = MethodCard("reconstruction", "Alain and Bengio, JMLR 2014")
    view = InputView(frames=4)
    steps = 2000
    rate = 5e-3

    def build(self) -> None:
        width = self.view.frames * self.patch**2
        self.encoder, self.decoder = nn.Linear(width, self._CODE), dense(self._CODE, 256, width)

    def rebuild(self, inputs: Tensor) -> Tensor:
        rebuilt: Tensor = self.decoder(self.encoder(inputs).sigmoid())
        return rebuilt

    def loss(self, batch: Tensor) -> Tensor:
        inputs = self.vectors(batch)
        code = self.encoder(inputs).sigmoid()
        # The squared Frobenius norm of the encoder's Jacobian.
        jacobian = (code * (1 - code)).square() @ self.encoder.weight.square().sum(1)
        loss: Tensor = (self.decoder(code) - inputs).square().sum(1) + self._CONTRACTION * jacobian
        return loss.mean()


class DenoisingAutoencoder(Autoencoder):
    """An autoencoder that learns to restore masked and noisy input, and is shown clean input.

    Departures: convolutional, on a stack of frames less its mean over time.
    """

    _NOISE, _MASKED = 0.1, 0.2
    card = MethodCard("reconstruction", "Vincent et al., ICML 2008")
    view = InputView(frames=5)
    steps = 1500

    def build(self) -> None:
        frames = self.view.frames
        self.layers = nn.Sequential(encoder(frames, 16, 32), decoder(32, 16, frames))

    def loss(self, batch: Tensor) -> Tensor:
        clean = moving(batch)
        spoiled = functional.dropout(clean, self._MASKED) + self._NOISE * torch.randn_like(clean)
        return functional.mse_loss(self.rebuild(spoiled), clean)


class AdversarialAutoencoder(PatchAutoencoder):
    """An autoencoder whose codes a discriminator presses into a standard normal distribution.

    Departures: cuboids of 8 × 8 pixels and 4 frames, less their mean over time; the encoder takes
    one step on both of its losses.
    """

    _CODE, _FOOLING = 32, 0.05
    card = MethodCard("reconstruction", "Makhzani et al., ICLR workshop 2016")
    view = InputView(frames=4)
    steps = 2000

    def build(self) -> None:
        width = self.view.frames * self.patch**2
        self.encoder, self.decoder = dense(width, 256, self._CODE), dense(self._CODE, 256, width)
        self.rival = nn.Sequential(nn.Linear(self._CODE, 64), nn.LeakyReLU(0.2), nn.Linear(64, 1))

    def rebuild(self, inputs: Tensor) -> Tensor:
        rebuilt: Tensor = self.decoder(self.encoder(inputs))
        return rebuilt

    def loss(self, batch: Tensor) -> Tensor:
        inputs = self.vectors(batch)
        codes = self.encoder(inputs)
        self._codes = codes.detach()
        error: Tensor = (self.decoder(codes) - inputs).square().sum(1).mean()
        return error + self._FOOLING * taken_for_real(self.rival(codes))

    def rival_loss(self, batch: Tensor) -> Tensor:
        return told_apart(self.rival(torch.randn_like(self._codes)), self.rival(self._codes))
