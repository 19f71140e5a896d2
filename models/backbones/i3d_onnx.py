"""I3D on a CPU: ONNX Runtime in fp32, so that it needs no torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from oddframe.models.backbones.i3d import I3dWeights, Triple, Units, features, stream_inputs
from oddframe.models.backbones.onnx_runtime import open_session, serialised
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


class _OnnxOperations:
    """Operations that write one stream's ONNX graph."""

    def __init__(self, units: Units) -> None:
        self._units = units
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def serialise(self) -> bytes:
        given, made = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
            for name in ("clip", features(self, "clip"))
        )
        return serialised(helper.make_graph(self._nodes, "i3d", [given], [made], self._constants))

    def unit(self, x: str, name: str, channels: int, kernel: int, stride: int) -> str:
        names = [f"{name}.weight", f"{name}.bias"]
        self._constants += map(numpy_helper.from_array, self._units[name], names)
        summed = self._node("Conv", [x, *names], strides=[stride] * 3, auto_pad="SAME_UPPER")
        return self._node("Relu", [summed])

    def max_pool(self, x: str, kernel: Triple, stride: Triple) -> str:
        return self._node(
            "MaxPool", [x], kernel_shape=kernel, strides=stride, auto_pad="SAME_UPPER"
        )

    def join(self, branches: Sequence[str]) -> str:
        return self._node("Concat", branches, axis=1)

    def mean(self, x: str) -> str:
        return self._node("Flatten", [self._node("GlobalAveragePool", [x])])

    def _node(self, operator: str, inputs: Sequence[str], **attributes: Any) -> str:
        output = f"{operator}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output
