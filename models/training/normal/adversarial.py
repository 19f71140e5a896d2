"""The methods that train a generator against a discriminator."""

from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import l1_loss, mse_loss

from oddframe.models.detectors.normal.planes import InputView
from oddframe.models.training.normal.blocks import (
    Autoencoder,
    PatchDiscriminator,
    UNet,
    decoder,
    encoder,
    moving,
    taken_for_real,
    told_apart,
)
from oddframe.models.training.normal.method import MethodCard, WindowMethod


class Alocc(Autoencoder):
    """A denoiser, R, against a discriminator, D. The score is D's doubt of what R makes of the
    input.

    Departures: convolutional over the whole picture, on a stack of frames less its mean over time;
    the doubt is -log D, which does not saturate; D also sees how far its picture is from the input,
    since on the picture alone it ended in balance and scored at chance.
    """

    _NOISE, _REBUILDING = 0.1, 0.4
    card = MethodCard("adversarial", "Sabokrou et al., CVPR 2018", None, "equal error rate 13%")
    view = InputView(frames=5, region=0.12)

    def build(self) -> None:
        frames = self.view.frames
        self.denoiser = nn.Sequential(encoder(frames, 16, 32), decoder(32, 16, frames))
        self.rival = PatchDiscriminator(2 * frames)

    def rebuild(self, inputs: Tensor) -> Tensor:
        rebuilt: Tensor = self.denoiser(inputs)
        return rebuilt

    def verdict(self, shown: Tensor, inputs: Tensor) -> Tensor:
        logits: Tensor = self.rival(torch.cat([shown, (shown - inputs).abs()], 1))
        return logits

    def loss(self, batch: Tensor) -> Tensor:
        clean = moving(batch)
        rebuilt = self.rebuild(clean + self._NOISE * torch.randn_like(clean))
        self._fake = rebuilt.detach()
        error = (rebuilt - clean).square().flatten(1).sum(1).mean()
        return taken_for_real(self.verdict(rebuilt, clean)) + self._REBUILDING * error

    def rival_loss(self, batch: Tensor) -> Tensor:
        clean = moving(batch)
        # A little of R's error keeps the real ones from being known by an exact zero.
        real = torch.lerp(clean, self._fake, 0.5 * torch.rand_like(clean[:, :1, :1, :1]))
        return told_apart(self.verdict(real, clean), self.verdict(self._fake, clean))

    def forward(self, windows: Tensor) -> Tensor:
        inputs = moving(windows)
        return functional.softplus(-self.verdict(self.rebuilt(inputs), inputs))[:, 0]


class Ganomaly(Autoencoder):
    """Encodes, decodes and encodes again. The score is the distance between the two codes.

    Departures: convolutional, with a code for each 4 × 4 pixels, on a stack of frames less its mean
    over time; a higher learning rate, for a shorter run.
    """

    _CODE, _REBUILDING = 16, 50.0
    card = MethodCard("adversarial", "Akcay et al., ACCV 2018")
    view = InputView(frames=5, region=0.12)

    def build(self) -> None:
        frames = self.view.frames
        self.first, self.second = (
            nn.Sequential(encoder(frames, 16), nn.Conv2d(16, self._CODE, 4, 2, 1)) for _ in range(2)
        )
        self.decoder, self.rival = decoder(self._CODE, 16, frames), PatchDiscriminator(frames)

    def rebuild(self, inputs: Tensor) -> Tensor:
        rebuilt: Tensor = self.decoder(self.first(inputs))
        return rebuilt

    def loss(self, batch: Tensor) -> Tensor:
        inputs, critic = moving(batch), self.rival
        assert isinstance(critic, PatchDiscriminator)
        code = self.first(inputs)
        rebuilt = self.decoder(code)
        self._fake = rebuilt.detach()
        matching = mse_loss(critic.features(rebuilt), critic.features(inputs).detach())
        return (
            self._REBUILDING * l1_loss(rebuilt, inputs)
            + mse_loss(self.second(rebuilt), code)
            + matching
        )

    def rival_loss(self, batch: Tensor) -> Tensor:
        return told_apart(self.rival(moving(batch)), self.rival(self._fake))

    def forward(self, windows: Tensor) -> Tensor:
        code = self.first(moving(windows))
        rebuilt = self.decoder(code)
        again = self.second(self.rebuild(rebuilt) if self.options.refeed else rebuilt)
        errors: Tensor = (code - again).square().mean(1)
        return errors


class CrossChannelGan(WindowMethod):
    """Two U-Nets, from a frame to its flow and from flow to its frame, each against a
    discriminator.

    Departures: 192 pixels; the flow that all detectors share; one conditional patch discriminator
    for both; frames are compared in its features instead of AlexNet's, and only where something
    moves; each map is divided by its mean in training, not by its maximum in the video.
    """

    _FOOLING, _FLOW_WEIGHT = 0.01, 2.0
    card = MethodCard("adversarial", "Ravanbakhsh et al., ICIP 2017", 0.935, "rescaled per video")
    view = InputView(planes="grey-flow", hop=1)
    usual: Tensor

    def build(self) -> None:
        self.to_flow, self.to_frame, self.rival = (
            UNet(1, 2, 16),
            UNet(2, 1, 8),
            PatchDiscriminator(3),
        )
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
        return error + self._FOOLING * taken_for_real(self.rival(fakes))

    def rival_loss(self, batch: Tensor) -> Tensor:
        return told_apart(self.rival(batch[:, 0]), self.rival(self._fakes))

    def maps(self, real: Tensor) -> Tensor:
        """Of appearance and of flow, `(batch, 2, h / 8, w / 8)`."""
        critic = self.rival
        assert isinstance(critic, PatchDiscriminator)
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
        return maps[:, 0] + self._FLOW_WEIGHT * maps[:, 1]
