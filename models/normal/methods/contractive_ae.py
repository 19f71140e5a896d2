"""A fully connected autoencoder whose code is kept from changing with its input.

Departures: cuboids of 8 × 8 pixels and 4 frames, less their mean over time, not whole frames.
"""

from torch import Tensor, nn

from oddframe.models.normal.blocks import PatchAutoencoder, dense
from oddframe.models.normal.method import Card
from oddframe.models.normal.view import View

_CODE, _CONTRACTION = 96, 0.02


class Network(PatchAutoencoder):
    card = Card("reconstruction", "Alain and Bengio, JMLR 2014")
    view = View(frames=4)
    steps = 2000
    rate = 5e-3

    def build(self) -> None:
        width = self.view.frames * self.patch**2
        self.encoder, self.decoder = nn.Linear(width, _CODE), dense(_CODE, 256, width)

    def rebuild(self, inputs: Tensor) -> Tensor:
        rebuilt: Tensor = self.decoder(self.encoder(inputs).sigmoid())
        return rebuilt

    def loss(self, batch: Tensor) -> Tensor:
        inputs = self.vectors(batch)
        code = self.encoder(inputs).sigmoid()
        # The squared Frobenius norm of the encoder's Jacobian.
        jacobian = (code * (1 - code)).square() @ self.encoder.weight.square().sum(1)
        loss: Tensor = (self.decoder(code) - inputs).square().sum(1) + _CONTRACTION * jacobian
        return loss.mean()
