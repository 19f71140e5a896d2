"""X-CLIP's video tower, written as an ONNX graph straight from its weights.

- A call holds one clip, so a clip's embedding never depends on another's.
- It sees every second one of the model's 8 frames, twice. Equal frames stay equal through the
  layers, so each is computed once. That halves the work, and costs less accuracy than dropping
  patches does.
- The last layer computes only the class tokens, which are all that is read.

Dropping the patches that the class token attends to least lost 0.01 to 0.025 of AUC.
Merging the patches that change least between frames, down to 120 tokens of 200, saved 28% of the
time, and left a cosine of 0.97 on average and 0.73 at worst. The products take three quarters of
the time, and are no faster in OpenVINO with static scales.
"""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from oddframe.models.backbones.int8_transformer import Int8Transformer, measure_ranges
from oddframe.models.backbones.onnx_runtime import CONTRIB, run_build
from oddframe.models.backbones.tensors import Tensors
from oddframe.models.backbones.xclip_weights import FRAMES, MEAN, PATCH, SIDE, STD, XClipWeights
from oddframe.models.core.atomic import write_atomically
from oddframe.models.core.progress import track
from oddframe.models.core.types import Floats

DISTINCT_FRAMES = FRAMES // 2
_GRID = SIDE // PATCH
_LAYERS, _WIDTH = 12, 768


def to_patches(view: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The graph's input, `(4, 49, 3072)`, from RGB `(4, 224, 224, 3)`, or from all 8 frames."""
    step = len(view) // DISTINCT_FRAMES
    cut = view[step - 1 :: step].reshape(DISTINCT_FRAMES, _GRID, PATCH, _GRID, PATCH * 3)
    return cut.transpose(0, 1, 3, 2, 4).reshape(DISTINCT_FRAMES, _GRID**2, -1)


class XClipGraph(Int8Transformer):
    """Writes the graph."""

    # The integration layer is too small for int8 to save anything.
    _in_float = ("mit.",)

    def __init__(self, weights: Tensors, ranges: Mapping[str, Floats], weight_levels: int) -> None:
        super().__init__(weights, ranges, weight_levels)
        self.embedding = self._integrate(self._frames())

    def serialise(self, outputs: list[str]) -> bytes:
        shape = [DISTINCT_FRAMES, _GRID**2, PATCH * PATCH * 3]
        given = helper.make_tensor_value_info("patches", TensorProto.UINT8, shape)
        return self.model(given, outputs)

    def _frames(self) -> str:
        prefix = "vision_model.embeddings."
        classes = np.tile(self._weights[prefix + "class_embedding"], (DISTINCT_FRAMES, 1, 1))
        x = self.op("Concat", classes, self._patches(), axis=1)
        x = self.op("Add", x, self._weights[prefix + "position_embedding.weight"])
        x = self._norm(x, "vision_model.pre_layernorm")
        for layer in range(_LAYERS):
            name = f"vision_model.encoder.layers.{layer}."
            # Each frame's class token writes a message; the frames read each other's.
            message = self._linear(self._first(x, 1), name + "message_fc")
            message = self.op("Reshape", message, [1, -1, _WIDTH])
            read = self._attend(self._norm(message, name + "message_ln"), name + "message_attn")
            message = self.op("Reshape", self.op("Add", message, read), [-1, 1, _WIDTH])
            tokens = self._norm(self.op("Concat", x, message, axis=1), name + "layer_norm1")
            keep = 1 if layer == _LAYERS - 1 else _GRID**2 + 1
            attended = self._attend(tokens, name + "self_attn", keep)
            x = self._mlp(self.op("Add", self._first(x, keep), attended), name)
        x = self._norm(x, "vision_model.post_layernorm")
        x = self.op("MatMul", x, self._weights["visual_projection.weight"].T)
        x = self.op("Gather", x, [frame // 2 for frame in range(FRAMES)])
        return self.op("Reshape", x, [1, FRAMES, -1])

    def _integrate(self, frames: str) -> str:
        name = "mit.encoder.layers.0."
        x = self.op("Add", frames, self._weights["mit.position_embedding"])
        attended = self._attend(self._norm(x, name + "layer_norm1"), name + "self_attn", heads=8)
        x = self._mlp(self.op("Add", x, attended), name)
        return self.op("ReduceMean", self.op("Add", x, frames), [0, 1], keepdims=0)

    def _patches(self) -> str:
        """Pixels are 8-bit already; their normalisation folds into the weights."""
        kernel = self._weights["vision_model.embeddings.patch_embedding.weight"]
        kernel = kernel.transpose(0, 2, 3, 1) / STD
        bias = (kernel * (np.float32(128 / 255) - MEAN)).sum((1, 2, 3))
        weight = np.asarray(kernel.reshape(_WIDTH, -1) / 255, np.float32)
        return self.op("Add", self._integer_product("patches", 1, 128, weight), bias)

    def _mlp(self, x: str, name: str) -> str:
        hidden = self._linear(self._norm(x, name + "layer_norm2"), name + "mlp.fc1")
        hidden = self.op("QuickGelu", hidden, alpha=1.702, domain=CONTRIB)
        return self.op("Add", x, self._linear(hidden, name + "mlp.fc2", after_gelu=True))


def calibration_view(seed: int) -> NDArray[np.uint8]:
    """Drifting rectangles. Which channels run large hardly depends on what is shown."""
    random = np.random.default_rng(seed)
    side = SIDE + 2 * FRAMES
    canvas = np.full((side, side, 3), random.integers(0, 255, 3), np.uint8)
    for largest in range(120, 4, -2):
        left, top = random.integers(0, side, 2)
        width, height = random.integers(2, largest, 2)
        canvas[top : top + height, left : left + width] = random.integers(200) + random.integers(
            0, 55, 3
        )
    soft = np.asarray(cv2.GaussianBlur(canvas, (0, 0), 1.2), np.uint8)
    return np.stack([soft[i : i + SIDE, 2 * i : 2 * i + SIDE] for i in range(FRAMES)])


def build(folder: Path, out: Path, weight_levels: int) -> None:
    weights, views = XClipWeights(folder), 4
    steps = iter(track(range(views + 2), "Building the int8 backbone, once"))
    next(steps)
    inputs = (
        to_patches(calibration_view(seed)) for seed, _ in zip(range(views), steps, strict=False)
    )
    ranges = measure_ranges(XClipGraph(weights, {}, weight_levels), inputs)
    for _ in steps:
        graph = XClipGraph(weights, ranges, weight_levels)
        write_atomically(out, graph.serialise([graph.embedding]))


if __name__ == "__main__":
    run_build(build)
