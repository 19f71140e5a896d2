"""Encodes, decodes and encodes again. The score is the distance between the two codes.

Departures: convolutional, with a code for each 4 × 4 pixels, on a stack of frames less its mean
over time; a higher learning rate, for a shorter run.
"""

from torch import Tensor, nn
from torch.nn.functional import l1_loss, mse_loss

from oddframe.models.normal.blocks import Autoencoder, Critic, decoder, encoder, moving, told_apart
from oddframe.models.normal.method import Card
from oddframe.models.normal.view import View

_CODE, _REBUILDING = 16, 50.0


class Network(Autoencoder):
    card = Card("adversarial", "Akcay et al., ACCV 2018")
    view = View(frames=5, region=0.12)

    def build(self) -> None:
        frames = self.view.frames
        self.first, self.second = (
            nn.Sequential(encoder(frames, 16), nn.Conv2d(16, _CODE, 4, 2, 1)) for _ in range(2)
        )
        self.decoder, self.rival = decoder(_CODE, 16, frames), Critic(frames)

    def rebuild(self, inputs: Tensor) -> Tensor:
        rebuilt: Tensor = self.decoder(self.first(inputs))
        return rebuilt

    def loss(self, batch: Tensor) -> Tensor:
        inputs, critic = moving(batch), self.rival
        assert isinstance(critic, Critic)
        code = self.first(inputs)
        rebuilt = self.decoder(code)
        self._fake = rebuilt.detach()
        matching = mse_loss(critic.features(rebuilt), critic.features(inputs).detach())
        return (
            _REBUILDING * l1_loss(rebuilt, inputs) + mse_loss(self.second(rebuilt), code) + matching
        )

    def rival_loss(self, batch: Tensor) -> Tensor:
        return told_apart(self.rival(moving(batch)), self.rival(self._fake))

    def forward(self, windows: Tensor) -> Tensor:
        code = self.first(moving(windows))
        rebuilt = self.decoder(code)
        again = self.second(self.rebuild(rebuilt) if self.options.refeed else rebuilt)
        errors: Tensor = (code - again).square().mean(1)
        return errors
