"""Two U-Nets, from a frame to its flow and from flow to its frame, each against a discriminator.

Departures: 192 pixels; the flow that all detectors share; one conditional patch discriminator for
both; frames are compared in its features instead of AlexNet's, and only where something moves;
each map is divided by its mean in training, not by its maximum in the video.
"""

from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor
from torch.nn import functional

from oddframe.models.normal.blocks import Critic, UNet, taken_for_real, told_apart
from oddframe.models.normal.method import Card
from oddframe.models.normal.view import View
from oddframe.models.normal.windowed import Windowed

_FOOLING, _FLOW_WEIGHT = 0.01, 2.0


class Network(Windowed):
    card = Card("adversarial", "Ravanbakhsh et al., ICIP 2017", 0.935, "rescaled per video")
    view = View(planes="grey-flow", hop=1)
    usual: Tensor

    def build(self) -> None:
        self.to_flow, self.to_frame, self.rival = UNet(1, 2, 16), UNet(2, 1, 8), Critic(3)
        self.register_buffer("usual", torch.ones(2))

    def translate(self, real: Tensor) -> tuple[Tensor, Tensor]:
        """Each is a frame with its flow, of which one half is made up."""
        frame, flow = real[:, :1], real[:, 1:]
        return torch.cat([self.to_frame(flow), flow], 1), torch.cat([frame, self.to_flow(frame)], 1)

    def loss(self, batch: Tensor) -> Tensor:
        real = batch[:, 0]
        fakes = torch.cat(self.translate(real))
        self._fakes = fakes.detach()
        error = functional.l1_loss(fakes, torch.cat([real, real]))
        return error + _FOOLING * taken_for_real(self.rival(fakes))

    def rival_loss(self, batch: Tensor) -> Tensor:
        return told_apart(self.rival(batch[:, 0]), self.rival(self._fakes))

    def maps(self, real: Tensor) -> Tensor:
        """Of appearance and of flow, `(batch, 2, h / 8, w / 8)`."""
        critic = self.rival
        assert isinstance(critic, Critic)
        new_frame, new_flow = self.translate(real)
        speed = real[:, 1:].square().sum(1, keepdim=True).sqrt()
        looks = (critic.features(new_frame) - critic.features(real)).square().mean(1, keepdim=True)
        moves = (new_flow - real).square().sum(1, keepdim=True)
        where = functional.avg_pool2d(speed.clamp(max=0.25), 8)
        return torch.cat([looks * where, functional.avg_pool2d(moves, 8)], 1)

    def conclude(self, batches: Iterator[Tensor]) -> None:
        maps = torch.cat([self.maps(batch[:, 0]) for batch in islice(batches, 20)])
        self.usual = maps.mean((0, 2, 3)).clamp(min=1e-6)

    def forward(self, windows: Tensor) -> Tensor:
        maps = self.maps(windows[:, 0]) / self.usual[:, None, None]
        return maps[:, 0] + _FLOW_WEIGHT * maps[:, 1]
