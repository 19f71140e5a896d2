"""The methods that model how frames follow each other."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, l1_loss, mse_loss

from oddframe.models.detectors.normal.planes import InputView
from oddframe.models.training.normal.blocks import (
    GAIN,
    Autoencoder,
    ConvLstm,
    PatchDiscriminator,
    UNet,
    conv,
    moving,
    picture,
)
from oddframe.models.training.normal.method import MethodCard, WindowMethod


class ConvLstmAutoencoder(Autoencoder):
    """Convolutions on each frame, three ConvLSTMs across the frames, and the way back.

    Departures: 6 frames of 192 pixels instead of 10 of 227, less their mean over time; 16, 8 and 16
    channels in the ConvLSTMs instead of 64, 32 and 64; ReLU with batch normalisation instead of
    tanh.
    """

    card = MethodCard("prediction", "Chong and Tay, ISNN 2017", 0.874, "rescaled per video")
    view = InputView(frames=6, hop=4)
    batch = 16
    rate = 5e-3

    def build(self) -> None:
        self.encoder = nn.Sequential(conv(1, 16, 8, 4), conv(16, 16))
        self.lstms = nn.ModuleList([ConvLstm(16, 16), ConvLstm(16, 8), ConvLstm(8, 16)])
        self.decoder = nn.Sequential(conv(16, 16), picture(16, 1, 4))

    def rebuild(self, inputs: Tensor) -> Tensor:
        codes = self.encoder(inputs.flatten(0, 1)[:, None])
        sequence = list(codes.reshape(-1, self.view.frames, *codes.shape[1:]).unbind(1))
        for lstm in self.lstms:
            sequence, _ = lstm(sequence)
        rebuilt: Tensor = self.decoder(torch.stack(sequence, 1).flatten(0, 1))
        return rebuilt.reshape(inputs.shape)


class CompositeLstm(WindowMethod):
    """An LSTM reads four frames, and starts two more: one rebuilds them backwards, one predicts
    two.

    Departures: ConvLSTM cells on squares of 4 × 4 pixels; the mean of the four frames is taken
    away; the error counts when the predicted frames have come, so it is not delayed.
    """

    _READ, _PREDICTED, _WIDTH = 4, 2, 24
    card = MethodCard("prediction", "Srivastava et al., ICML 2015")
    view = InputView(frames=_READ + _PREDICTED, hop=4)
    batch = 16
    rate = 5e-3

    def build(self) -> None:
        self.embed, self.reader = conv(1, 16, 8, 4), ConvLstm(16, self._WIDTH)
        self.writers = nn.ModuleList(ConvLstm(1, self._WIDTH) for _ in range(2))
        self.painters = nn.ModuleList(picture(self._WIDTH, 1, 4) for _ in range(2))

    def forward(self, windows: Tensor) -> Tensor:
        frames = moving(windows, self._READ).chunk(self.view.frames, 1)
        codes = self.embed(torch.cat(frames[: self._READ])).chunk(self._READ)
        _, state = self.reader(list(codes))
        nothing, errors = torch.zeros_like(codes[0][:, :1]), []
        wanted = frames[: self._READ][::-1], frames[self._READ :]
        for writer, painter, targets in zip(self.writers, self.painters, wanted, strict=True):
            outputs, _ = writer([nothing] * len(targets), state)
            painted = torch.cat([painter(output) for output in outputs], 1)
            errors.append((painted - torch.cat(targets, 1)).square().mean(1))
        total: Tensor = errors[0] + errors[1]
        return total

    def loss(self, batch: Tensor) -> Tensor:
        return self.forward(batch).mean()


class FutureFramePrediction(WindowMethod):
    """A U-Net predicts a frame from the four before it, held to its intensity, gradients and flow,
    and against a least-squares patch discriminator.

    Departures: 192 pixels; it predicts the change from the last frame; Lucas-Kanade stands in for
    FlowNet; the worst region's error is the score unless `--score psnr` is given; the last weights
    are kept, where the authors chose theirs on the test set.
    """

    _READ = 4
    _GRADIENT, _FLOW, _FOOLING = 0.1, 0.2, 0.005
    card = MethodCard("prediction", "Liu et al., CVPR 2018", 0.954, "rescaled per video")
    view = InputView(frames=_READ + 1)
    steps = 1500
    batch = 16
    rate = 4e-3

    def build(self) -> None:
        self.predictor, self.rival = UNet(self._READ, 1, 16), PatchDiscriminator(1, 8)

    def predict(self, frames: Tensor) -> Tensor:
        last = frames[:, self._READ - 1 : self._READ]
        inputs = torch.cat([GAIN * (frames[:, : self._READ - 1] - last), last], 1)
        predicted: Tensor = last + self.predictor(inputs) / GAIN
        return predicted

    def loss(self, batch: Tensor) -> Tensor:
        frames = batch[:, :, 0]
        last, real, fake = frames[:, -2:-1], frames[:, -1:], self.predict(frames)
        self._fake = fake.detach()
        edges = [l1_loss(fake.diff(dim=d).abs(), real.diff(dim=d).abs()) for d in (2, 3)]
        return (
            GAIN**2 * mse_loss(fake, real)
            + self._GRADIENT * GAIN * (edges[0] + edges[1])
            + self._FLOW * l1_loss(_flow(last, fake), _flow(last, real))
            + self._FOOLING * torch.mean((self.rival(fake) - 1).square())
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
