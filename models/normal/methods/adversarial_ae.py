"""An autoencoder whose codes a discriminator presses into a standard normal distribution.

Departures: cuboids of 8 × 8 pixels and 4 frames, less their mean over time; the encoder takes one
step on both of its losses.
"""

import torch
from torch import Tensor, nn

from oddframe.models.normal.blocks import PatchAutoencoder, dense, taken_for_real, told_apart
from oddframe.models.normal.method import Card
from oddframe.models.normal.view import View

_CODE, _FOOLING = 32, 0.05


class Network(PatchAutoencoder):
    card = Card("reconstruction", "Makhzani et al., ICLR workshop 2016")
    view = View(frames=4)
    steps = 2000

    def build(self) -> None:
        width = self.view.frames * self.patch**2
        self.encoder, self.decoder = dense(width, 256, _CODE), dense(_CODE, 256, width)
        self.rival = nn.Sequential(nn.Linear(_CODE, 64), nn.LeakyReLU(0.2), nn.Linear(64, 1))

    def rebuild(self, inputs: Tensor) -> Tensor:
        rebuilt: Tensor = self.decoder(self.encoder(inputs))
        return rebuilt

    def loss(self, batch: Tensor) -> Tensor:
        inputs = self.vectors(batch)
        codes = self.encoder(inputs)
        self._codes = codes.detach()
        error: Tensor = (self.decoder(codes) - inputs).square().sum(1).mean()
        return error + _FOOLING * taken_for_real(self.rival(codes))

    def rival_loss(self, batch: Tensor) -> Tensor:
        return told_apart(self.rival(torch.randn_like(self._codes)), self.rival(self._codes))
