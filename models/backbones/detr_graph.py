"""DETR with ResNet-50 (Carion et al., ECCV 2020), as an int8 ONNX graph made from its weights.

The hub has it only as torch weights, and serving loads no torch. The graph takes and gives what
the hub's ONNX detectors do, so one class runs them all. ONNX Runtime quantises it: convolutions
with ranges from generated pictures, and the transformer's products with ranges from each call.
"""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper
from onnxruntime import quantization
from safetensors.numpy import load_file

from oddframe.models.backbones.onnx_runtime import CONTRIB, GraphWriter, run_build
from oddframe.models.backbones.xclip_weights import MEAN, STD
from oddframe.models.core.atomic import write_atomically
from oddframe.models.core.types import Floats

_BLOCKS, _LAYERS, _HEADS, _WIDTH = (3, 4, 6, 3), 6, 8, 256
_RESNET = "backbone.conv_encoder.model."
_CALIBRATION_PICTURES = 8


class DetrGraph(GraphWriter):
    """Writes the graph in float32, for one picture of any size."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        stored = load_file(folder / "model.safetensors")
        self._weights = {name.removeprefix("model."): each for name, each in stored.items()}
        maps = self._resnet("pixel_values")
        self.convolutional = [node.name for node in self.nodes]
        grid = self.op("Transpose", maps, perm=[0, 2, 3, 1])
        cells = self._linear(self.op("Reshape", grid, [1, -1, 2048]), "input_projection")
        hidden = guesses = self._transformer(cells, self._places(grid))
        for layer in range(2):
            hidden = self.op("Relu", self._linear(hidden, f"bbox_predictor.layers.{layer}"))
        self.op("Sigmoid", self._linear(hidden, "bbox_predictor.layers.2"), output="pred_boxes")
        self.op("Identity", self._linear(guesses, "class_labels_classifier"), output="logits")

    def serialise(self) -> bytes:
        shape: list[int | str] = [1, 3, "height", "width"]
        given = helper.make_tensor_value_info("pixel_values", TensorProto.FLOAT, shape)
        return self.model(given, ["logits", "pred_boxes"])

    def _resnet(self, pixels: str) -> str:
        maps = self.op("Relu", self._conv(pixels, "conv1", "bn1", 2))
        maps = self.op("MaxPool", maps, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, blocks in enumerate(_BLOCKS, 1):
            for block in range(blocks):
                name, stride = f"layer{stage}.{block}.", 2 if stage > 1 and not block else 1
                inner = self.op("Relu", self._conv(maps, name + "conv1", name + "bn1"))
                inner = self.op("Relu", self._conv(inner, name + "conv2", name + "bn2", stride))
                inner = self._conv(inner, name + "conv3", name + "bn3")
                if not block:
                    maps = self._conv(maps, name + "downsample.0", name + "downsample.1", stride)
                maps = self.op("Relu", self.op("Add", inner, maps))
        return maps

    def _conv(self, maps: str, name: str, norm: str, stride: int = 1) -> str:
        """With the batch normalisation after it folded in."""
        scale, shift, mean, variance = (
            self._weights[f"{_RESNET}{norm}.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = scale / np.sqrt(variance + 1e-5)
        weight = self._weights[f"{_RESNET}{name}.weight"] * gain[:, None, None, None]
        pads = [weight.shape[-1] // 2] * 4
        return self.op("Conv", maps, weight, shift - gain * mean, strides=[stride] * 2, pads=pads)

    def _places(self, grid: str) -> str:
        """Sines and cosines of each cell's row, then of its column."""
        ones = self.op("Expand", np.ones(1, np.float32), self.op("Shape", grid, start=1, end=3))
        ones, halves = self.op("Unsqueeze", ones, [2]), []
        half = np.arange(_WIDTH // 2)
        rates = (2 * np.pi / 10000 ** (half // 2 / (_WIDTH // 4))).astype(np.float32)
        for axis in (0, 1):
            counted = self.op("CumSum", ones, np.int64(axis))
            share = self.op("Div", counted, self.op("ReduceMax", counted))
            angles = self.op("Mul", share, rates)
            halves.append(self.op("Add", angles, (half % 2 * np.pi / 2).astype(np.float32)))
        return self.op("Reshape", self.op("Sin", self.op("Concat", *halves, axis=2)), [1, -1, 256])

    def _transformer(self, cells: str, places: str) -> str:
        for layer in range(_LAYERS):
            name, placed = f"encoder.layers.{layer}.", self.op("Add", cells, places)
            cells = self._feed(self._attend(cells, placed, placed, cells, name + "self_attn"), name)
        queries = self._weights["query_position_embeddings.weight"][None]
        guesses, placed = self.op("Identity", 0 * queries), self.op("Add", cells, places)
        for layer in range(_LAYERS):
            name, asking = f"decoder.layers.{layer}.", self.op("Add", guesses, queries)
            guesses = self._attend(guesses, asking, asking, guesses, name + "self_attn")
            asking = self.op("Add", guesses, queries)
            guesses = self._attend(guesses, asking, placed, cells, name + "encoder_attn")
            guesses = self._feed(guesses, name)
        return self._norm(guesses, "decoder.layernorm")

    def _attend(self, rows: str, query: str, key: str, value: str, name: str) -> str:
        parts = ((query, "q"), (key, "k"), (value, "v"))
        inputs = [self._linear(each, f"{name}.{part}_proj") for each, part in parts]
        mixed = self.op("MultiHeadAttention", *inputs, num_heads=_HEADS, domain=CONTRIB)
        news = self._linear(mixed, name + ".out_proj")
        return self._norm(self.op("Add", rows, news), name + "_layer_norm")

    def _feed(self, rows: str, name: str) -> str:
        news = self._linear(self.op("Relu", self._linear(rows, name + "fc1")), name + "fc2")
        return self._norm(self.op("Add", rows, news), name + "final_layer_norm")

    def _linear(self, rows: str, name: str) -> str:
        weight, bias = self._weights[name + ".weight"], self._weights[name + ".bias"]
        return self.op("Add", self.op("MatMul", rows, weight.reshape(len(weight), -1).T), bias)

    def _norm(self, rows: str, name: str) -> str:
        weight, bias = self._weights[name + ".weight"], self._weights[name + ".bias"]
        return self.op("LayerNormalization", rows, weight, bias)


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    """Overlapping shapes of all sizes, which have the contrasts of a photograph."""

    def __init__(self) -> None:
        self._pictures = map(self._picture, range(_CALIBRATION_PICTURES))

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._pictures, None)

    @staticmethod
    def _picture(seed: int) -> dict[str, Floats]:
        random, canvas = np.random.default_rng(seed), np.zeros((240, 320, 3), np.uint8)
        for radius in np.geomspace(120, 2, 300):
            middle, axes = random.uniform(0, (320, 240)), random.uniform(0.2, 1, 2) * radius
            colour = random.uniform(0, 200) + random.uniform(0, 55, 3)
            shape = (middle.tolist(), (2 * axes).tolist(), random.uniform(0, 180))
            cv2.ellipse(canvas, shape, colour.tolist(), -1, cv2.LINE_AA)
        pixels = (cv2.GaussianBlur(canvas, (0, 0), 0.8) / np.float32(255) - MEAN) / STD
        return {"pixel_values": np.asarray(pixels.transpose(2, 0, 1)[None], np.float32)}


def build(folder: Path, out: Path, weight_levels: int) -> None:
    # The quantiser gives advice at every call.
    logging.disable(logging.WARNING)
    graph = DetrGraph(folder)
    options = {"per_channel": True, "reduce_range": weight_levels < 127}
    with TemporaryDirectory(dir=out.parent) as work:
        half, whole = Path(work, "half.onnx"), Path(work, "whole.onnx")
        quantization.quantize_static(
            onnx.load_from_string(graph.serialise()),
            half,
            _Calibration(),
            quantization.QuantFormat.QOperator,
            nodes_to_quantize=graph.convolutional,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"DefaultTensorType": TensorProto.FLOAT},
            **options,
        )
        quantization.quantize_dynamic(
            half,
            whole,
            ["MatMul"],
            extra_options={"DefaultTensorType": TensorProto.FLOAT},
            **options,
        )
        write_atomically(out, whole.read_bytes())


if __name__ == "__main__":
    run_build(build)
