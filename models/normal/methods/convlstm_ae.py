"""Convolutions on each frame, three ConvLSTMs across the frames, and the way back.

Departures: 6 frames of 192 pixels instead of 10 of 227, less their mean over time; 16, 8 and 16
channels in the ConvLSTMs instead of 64, 32 and 64; ReLU with batch normalisation instead of tanh.
"""

import torch
from torch import Tensor, nn

from oddframe.models.normal.blocks import Autoencoder, ConvLstm, conv, picture
from oddframe.models.normal.method import Card
from oddframe.models.normal.view import View


class Network(Autoencoder):
    card = Card("prediction", "Chong and Tay, ISNN 2017", 0.874, "rescaled per video")
    view = View(frames=6, hop=4)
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
