"""I3D in torch: on a GPU, and as the reference on a CPU."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from oddframe.models.backbones.i3d import I3dWeights, Triple, Units, features, stream_inputs


class I3dTorchTower:
    """I3D in torch. It is fp32 on a GPU too: nothing is known of the range of a user's weights."""

    def __init__(self, weights: I3dWeights, device: str) -> None:
        self.description = f"torch, float32, on {device}"
        self._streams = [_TorchOperations(units, device) for units in weights.streams]
        self._device = device

    @torch.inference_mode()
    def embed(self, views: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        return torch.cat([self._embed_one(view) for view in views]).cpu().numpy()

    def _embed_one(self, view: NDArray[np.uint8]) -> Tensor:
        inputs = (torch.from_numpy(x).to(self._device) for x in stream_inputs(view))
        streams = zip(self._streams, inputs, strict=True)
        return torch.cat([features(stream, x) for stream, x in streams], dim=1)


class _TorchOperations:
    """Operations that run one stream in torch."""

    def __init__(self, units: Units, device: str) -> None:
        self._units = {
            name: [torch.from_numpy(part).to(device) for part in parts]
            for name, parts in units.items()
        }

    def unit(self, x: Tensor, name: str, channels: int, kernel: int, stride: int) -> Tensor:
        weight, bias = self._units[name]
        padded = _padded(x, (kernel,) * 3, (stride,) * 3)
        return functional.conv3d(padded, weight, bias, stride).relu_()

    def max_pool(self, x: Tensor, kernel: Triple, stride: Triple) -> Tensor:
        # Every pool follows a ReLU, so the zeros of the padding never win.
        return functional.max_pool3d(_padded(x, kernel, stride), kernel, stride)

    def join(self, branches: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(branches), dim=1)

    def mean(self, x: Tensor) -> Tensor:
        return x.mean((2, 3, 4))


def _padded(x: Tensor, kernel: Triple, stride: Triple) -> Tensor:
    margins: list[int] = []
    for size, reach, step in zip(x.shape[2:], kernel, stride, strict=True):
        last_start = (size - 1) // step * step
        missing = max(last_start + reach - size, 0)
        margins = [missing // 2, missing - missing // 2, *margins]
    return functional.pad(x, margins) if any(margins) else x
