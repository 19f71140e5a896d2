"""SSMTL's shared 3D CNN in its four sizes, and its heads."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from oddframe.models.normal.objects.sequences import SIDE

# Each stage's channels. A stage ends by halving the picture.
_SHALLOW, _DEEP = ((16,), (32,), (32,)), ((16, 16), (32, 32), (32,), (32,))
Stages = Sequence[Sequence[int]]
SIZES: dict[str, Stages] = {
    f"{depth}-{width}": [[times * channels for channels in stage] for stage in stages]
    for depth, stages in (("shallow", _SHALLOW), ("deep", _DEEP))
    for width, times in (("narrow", 1), ("wide", 2))
}
_HEAD_CHANNELS = 32


class Block(nn.Module):
    """A 3x3x3 convolution, batch normalisation and ReLU. Pooling comes first, which is cheaper."""

    def __init__(self, inputs: int, outputs: int, *, pools: bool) -> None:
        super().__init__()
        self.conv = nn.Conv3d(inputs, outputs, 3, padding=1, bias=False)
        self.norm, self.pools = nn.BatchNorm2d(outputs), pools

    def forward(self, groups: list[Tensor]) -> list[Tensor]:
        """Each is `(count, frames, channels, h, w)`. They share their statistics, as in scoring."""
        frames = [self._convolve(group) for group in groups]
        frames = [functional.max_pool2d(each, 2) if self.pools else each for each in frames]
        if self.norm.training:
            frames = self.norm(torch.cat(frames)).split([len(each) for each in frames])
        else:
            frames = [self.norm(each) for each in frames]
        return [
            each.relu().reshape(-1, int(group.shape[1]), *map(int, each.shape[1:]))
            for each, group in zip(frames, groups, strict=True)
        ]

    def _convolve(self, group: Tensor) -> Tensor:
        if group.shape[1] == 1:
            return functional.conv2d(group[:, 0], self.conv.weight[:, :, 1], padding=1)
        if torch.onnx.is_in_onnx_export():
            # The same sums, as a 2D convolution, for which ONNX Runtime has far quicker code.
            nothing = torch.zeros_like(group[:, :1])
            before = torch.cat([nothing, group[:, :-1]], 1)
            after = torch.cat([group[:, 1:], nothing], 1)
            weight = self.conv.weight.transpose(1, 2).flatten(1, 2)
            stacked = torch.cat([before, group, after], 2).flatten(0, 1)
            return functional.conv2d(stacked, weight, padding=1)
        volume = group.transpose(1, 2).contiguous(memory_format=torch.channels_last_3d)
        maps: Tensor = self.conv(volume).permute(0, 2, 3, 4, 1).flatten(0, 1).permute(0, 3, 1, 2)
        return maps


class Encoder(nn.Module):
    def __init__(self, stages: Stages) -> None:
        super().__init__()
        self.channels, self.side, self.blocks = 3, SIDE >> len(stages), nn.ModuleList()
        for stage in stages:
            for number, outputs in enumerate(stage, 1):
                self.blocks.append(Block(self.channels, outputs, pools=number == len(stage)))
                self.channels = outputs

    def forward(self, groups: dict[str, Tensor]) -> dict[str, Tensor]:
        """From sequences of any length to maps, `(count, channels, side, side)`."""
        maps = list(groups.values())
        for block in self.blocks:
            maps = block(maps)
        return {name: each.amax(1) for name, each in zip(groups, maps, strict=True)}


def head(encoder: Encoder, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(encoder.channels, _HEAD_CHANNELS, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(_HEAD_CHANNELS * (encoder.side // 2) ** 2, outputs)),
    )


def decoder(stages: Stages) -> nn.Sequential:
    """The encoder's mirror image in 2D, which ends in a picture."""
    layers: list[nn.Module] = []
    inputs = stages[-1][-1]
    for stage in reversed(stages):
        for outputs in reversed(stage):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)]
            layers += [nn.BatchNorm2d(outputs), nn.ReLU()]
            inputs = outputs
        layers.append(nn.Upsample(scale_factor=2))
    return nn.Sequential(*layers, nn.Conv2d(inputs, 3, 3, padding=1))
