"""A denoiser, R, against a discriminator, D. The score is D's doubt of what R makes of the input.

Departures: convolutional over the whole picture, on a stack of frames less its mean over time; the
doubt is -log D, which does not saturate; D also sees how far its picture is from the input, since
on the picture alone it ended in balance and scored at chance.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from oddframe.models.normal.blocks import (
    Autoencoder,
    Critic,
    decoder,
    encoder,
    moving,
    taken_for_real,
    told_apart,
)
from oddframe.models.normal.method import Card
from oddframe.models.normal.view import View

_NOISE, _REBUILDING = 0.1, 0.4


class Network(Autoencoder):
    card = Card("adversarial", "Sabokrou et al., CVPR 2018", None, "equal error rate 13%")
    view = View(frames=5, region=0.12)

    def build(self) -> None:
        frames = self.view.frames
        self.denoiser = nn.Sequential(encoder(frames, 16, 32), decoder(32, 16, frames))
        self.rival = Critic(2 * frames)

    def rebuild(self, inputs: Tensor) -> Tensor:
        rebuilt: Tensor = self.denoiser(inputs)
        return rebuilt

    def verdict(self, shown: Tensor, inputs: Tensor) -> Tensor:
        logits: Tensor = self.rival(torch.cat([shown, (shown - inputs).abs()], 1))
        return logits

    def loss(self, batch: Tensor) -> Tensor:
        clean = moving(batch)
        rebuilt = self.rebuild(clean + _NOISE * torch.randn_like(clean))
        self._fake = rebuilt.detach()
        error = (rebuilt - clean).square().flatten(1).sum(1).mean()
        return taken_for_real(self.verdict(rebuilt, clean)) + _REBUILDING * error

    def rival_loss(self, batch: Tensor) -> Tensor:
        clean = moving(batch)
        # A little of R's error keeps the real ones from being known by an exact zero.
        real = torch.lerp(clean, self._fake, 0.5 * torch.rand_like(clean[:, :1, :1, :1]))
        return told_apart(self.verdict(real, clean), self.verdict(self._fake, clean))

    def forward(self, windows: Tensor) -> Tensor:
        inputs = moving(windows)
        return functional.softplus(-self.verdict(self.rebuilt(inputs), inputs))[:, 0]
