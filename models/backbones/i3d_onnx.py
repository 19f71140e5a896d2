"""I3D on a CPU: ONNX Runtime in fp32, so that it needs no torch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from oddframe.models.backbones.i3d import I3dWeights, Triple, Units, features, stream_inputs
from oddframe.models.backbones.onnx_runtime import GraphWriter, open_session
from oddframe.models.core.parallel import each


class I3dOnnxTower:
    """I3D in ONNX Runtime: one clip to a thread, and a batch side by side on all cores."""

    description = "ONNX Runtime, float32, on the CPU"

    def __init__(self, weights: I3dWeights) -> None:
        self._sessions = [
            open_session(_OnnxOperations(units).serialise()) for units in weights.streams
        ]

    def embed(self, views: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        return np.stack(each(self._embed_one, views))

    def _embed_one(self, view: NDArray[np.uint8]) -> NDArray[np.float32]:
        streams = zip(self._sessions, stream_inputs(view), strict=True)
        return np.concatenate([session.run(None, {"clip": x})[0][0] for session, x in streams])


class _OnnxOperations(GraphWriter):
    """Operations that write one stream's ONNX graph."""

    def __init__(self, units: Units) -> None:
        super().__init__()
        self._units = units

    def serialise(self) -> bytes:
        given = helper.make_tensor_value_info("clip", TensorProto.FLOAT, None)
        return self.model(given, [features(self, "clip")])

    def unit(self, x: str, name: str, channels: int, kernel: int, stride: int) -> str:
        summed = self.op("Conv", x, *self._units[name], strides=[stride] * 3, auto_pad="SAME_UPPER")
        return self.op("Relu", summed)

    def max_pool(self, x: str, kernel: Triple, stride: Triple) -> str:
        return self.op("MaxPool", x, kernel_shape=kernel, strides=stride, auto_pad="SAME_UPPER")

    def join(self, branches: Sequence[str]) -> str:
        return self.op("Concat", *branches, axis=1)

    def mean(self, x: str) -> str:
        return self.op("Flatten", self.op("GlobalAveragePool", x))
