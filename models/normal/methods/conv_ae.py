"""A convolutional autoencoder over a stack of grey frames, with weight decay.

Departures: 192 pixels instead of 227; 16, 32 and 16 filters instead of 512, 256 and 128; strides
instead of pooling; batch normalisation; the stack's own mean is taken away instead of the data
set's.
"""

from torch import Tensor, nn

from oddframe.models.normal.blocks import Autoencoder, decoder, encoder
from oddframe.models.normal.method import Card
from oddframe.models.normal.view import View


class Network(Autoencoder):
    card = Card("reconstruction", "Hasan et al., CVPR 2016", 0.900, "rescaled per video")
    view = View(frames=5)
    decay = 0.01

    def build(self) -> None:
        frames = self.view.frames
        self.layers = nn.Sequential(encoder(frames, 16, 32, 16), decoder(16, 32, 16, frames))

    def rebuild(self, inputs: Tensor) -> Tensor:
        rebuilt: Tensor = self.layers(inputs)
        return rebuilt
