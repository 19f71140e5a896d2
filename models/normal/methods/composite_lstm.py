"""An LSTM reads four frames, and starts two more: one rebuilds them backwards, one predicts two.

Departures: ConvLSTM cells on squares of 4 × 4 pixels; the mean of the four frames is taken away;
the error counts when the predicted frames have come, so it is not delayed.
"""

import torch
from torch import Tensor, nn

from oddframe.models.normal.blocks import ConvLstm, conv, moving, picture
from oddframe.models.normal.method import Card
from oddframe.models.normal.view import View
from oddframe.models.normal.windowed import Windowed

_READ, _PREDICTED, _WIDTH = 4, 2, 24


class Network(Windowed):
    card = Card("prediction", "Srivastava et al., ICML 2015")
    view = View(frames=_READ + _PREDICTED, hop=4)
    batch = 16
    rate = 5e-3

    def build(self) -> None:
        self.embed, self.reader = conv(1, 16, 8, 4), ConvLstm(16, _WIDTH)
        self.writers = nn.ModuleList(ConvLstm(1, _WIDTH) for _ in range(2))
        self.painters = nn.ModuleList(picture(_WIDTH, 1, 4) for _ in range(2))

    def forward(self, windows: Tensor) -> Tensor:
        frames = moving(windows, _READ).chunk(self.view.frames, 1)
        codes = self.embed(torch.cat(frames[:_READ])).chunk(_READ)
        _, state = self.reader(list(codes))
        nothing, errors = torch.zeros_like(codes[0][:, :1]), []
        wanted = frames[:_READ][::-1], frames[_READ:]
        for writer, painter, targets in zip(self.writers, self.painters, wanted, strict=True):
            outputs, _ = writer([nothing] * len(targets), state)
            painted = torch.cat([painter(output) for output in outputs], 1)
            errors.append((painted - torch.cat(targets, 1)).square().mean(1))
        total: Tensor = errors[0] + errors[1]
        return total

    def loss(self, batch: Tensor) -> Tensor:
        return self.forward(batch).mean()
