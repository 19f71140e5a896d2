"""A U-Net predicts a frame from the four before it, held to its intensity, gradients and flow, and
against a least-squares patch discriminator.

Departures: 192 pixels; it predicts the change from the last frame; Lucas-Kanade stands in for
FlowNet; the worst region's error is the score unless `--score psnr` is given; the last weights are
kept, where the authors chose theirs on the test set.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, l1_loss, mse_loss

from oddframe.models.normal.blocks import GAIN, Critic, UNet
from oddframe.models.normal.method import Card
from oddframe.models.normal.view import View
from oddframe.models.normal.windowed import Windowed

_READ = 4
_GRADIENT, _FLOW, _FOOLING = 0.1, 0.2, 0.005


class Network(Windowed):
    card = Card("prediction", "Liu et al., CVPR 2018", 0.954, "rescaled per video")
    view = View(frames=_READ + 1)
    steps = 1500
    batch = 16
    rate = 4e-3

    def build(self) -> None:
        self.predictor, self.rival = UNet(_READ, 1, 16), Critic(1, 8)

    def predict(self, frames: Tensor) -> Tensor:
        last = frames[:, _READ - 1 : _READ]
        inputs = torch.cat([GAIN * (frames[:, : _READ - 1] - last), last], 1)
        predicted: Tensor = last + self.predictor(inputs) / GAIN
        return predicted

    def loss(self, batch: Tensor) -> Tensor:
        frames = batch[:, :, 0]
        last, real, fake = frames[:, -2:-1], frames[:, -1:], self.predict(frames)
        self._fake = fake.detach()
        edges = [l1_loss(fake.diff(dim=d).abs(), real.diff(dim=d).abs()) for d in (2, 3)]
        return (
            GAIN**2 * mse_loss(fake, real)
            + _GRADIENT * GAIN * (edges[0] + edges[1])
            + _FLOW * l1_loss(_flow(last, fake), _flow(last, real))
            + _FOOLING * torch.mean((self.rival(fake) - 1).square())
        )

    def rival_loss(self, batch: Tensor) -> Tensor:
        real, fake = self.rival(batch[:, -1]), self.rival(self._fake)
        return torch.mean((real - 1).square() + fake.square())

    def forward(self, windows: Tensor) -> Tensor:
        frames = windows[:, :, 0]
        return (self.predict(frames) - frames[:, -1:]).square()[:, 0]


def _flow(before: Tensor, after: Tensor) -> Tensor:
    """Lucas-Kanade on cells of 4 × 4 pixels, which has a gradient and nothing to learn."""
    down, across = torch.gradient(before, dim=(2, 3))
    change = after - before
    products = [across * across, across * down, down * down, across * change, down * change]
    xx, xy, yy, xt, yt = avg_pool2d(torch.cat(products, 1), 4).chunk(5, 1)
    xx, yy = xx + 1e-3, yy + 1e-3
    return torch.cat([xy * yt - yy * xt, xy * xt - xx * yt], 1) / (xx * yy - xy * xy)
