"""Three steps of the `tsc` solver, unrolled into a stacked recurrent network and learned.

Departures: those of `tsc`; every layer takes the full update, with a step, a threshold and a
coherence weight of its own; the codes' L1 norm is in the loss, or the thresholds would fall to
nothing; sequences of three steps instead of ten; AdamW instead of RMSProp.
"""

from copy import deepcopy

import torch
from torch import Tensor, nn

from oddframe.models.normal.method import Card
from oddframe.models.normal.methods import tsc
from oddframe.models.normal.sparse import shrink, steepness

_LAYERS = 3


class Network(tsc.Network):
    card = Card("sparse coding", "Luo et al., ICCV 2017", 0.922, "rescaled per video")
    track = 3

    def build(self) -> None:
        super().build()
        self.decoder = deepcopy(self.dictionary)
        # As logarithms, which keeps them positive.
        first = torch.tensor([1.0, tsc.SPARSITY, tsc.COHERENCE]).log()
        self.layers = nn.Parameter(first.repeat(_LAYERS, 1))

    def solve(self, features: Tensor, last: Tensor, similarity: Tensor) -> Tensor:
        atoms = self.dictionary()
        gram, drive, codes = atoms @ atoms.T, features @ atoms.T, last
        gamma = steepness(gram.detach())
        for pace, sparsity, coherence in self.layers.exp():
            slope = codes @ gram - drive + coherence * similarity * (codes - last)
            # Twice the safe step is where a code that is carried on for hours could start to grow.
            step = 2 * pace / (1 + pace) / (gamma + coherence)
            codes = shrink(codes - step * slope, step * sparsity)
        return codes

    def atoms(self) -> Tensor:
        return self.decoder.forward()
