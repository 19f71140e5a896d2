"""An autoencoder that learns to restore masked and noisy input, and is shown clean input.

Departures: convolutional, on a stack of frames less its mean over time.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from oddframe.models.normal.blocks import Autoencoder, decoder, encoder, moving
from oddframe.models.normal.method import Card
from oddframe.models.normal.view import View

_NOISE, _MASKED = 0.1, 0.2


class Network(Autoencoder):
    card = Card("reconstruction", "Vincent et al., ICML 2008")
    view = View(frames=5)
    steps = 1500

    def build(self) -> None:
        frames = self.view.frames
        self.layers = nn.Sequential(encoder(frames, 16, 32), decoder(32, 16, frames))

    def rebuild(self, inputs: Tensor) -> Tensor:
        rebuilt: Tensor = self.layers(inputs)
        return rebuilt

    def loss(self, batch: Tensor) -> Tensor:
        clean = moving(batch)
        spoiled = functional.dropout(clean, _MASKED) + _NOISE * torch.randn_like(clean)
        return functional.mse_loss(self.rebuild(spoiled), clean)
