"""The layers of a transformer in int8, written as ONNX nodes straight from its weights.

Writing the graph, where an exporter would trace it, needs no torch, and lets each layer be
quantised in the way that suits it:

- Weights are int8 per output channel, after moving part of each input channel's range into them
  (SmoothQuant, Xiao et al. 2023).
- Activations are scaled per call. GELU outputs, where a few tokens dwarf the rest, are scaled per
  token.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import helper

from oddframe.models.backbones.onnx_runtime import CONTRIB, GraphWriter
from oddframe.models.backbones.tensors import Tensors
from oddframe.models.core.types import Floats

_HEADS = 12


class Int8Transformer(GraphWriter, ABC):
    """`ranges` holds the largest value of each input channel, for the layers that are calibrated.

    `weight_levels` is 63 on processors whose 8-bit multiply-add overflows, and else 127.
    """

    _epsilon = 1e-5
    _in_float: tuple[str, ...] = ()

    def __init__(self, weights: Tensors, ranges: Mapping[str, Floats], weight_levels: int) -> None:
        self._weights, self._ranges, self._levels = weights, ranges, weight_levels
        super().__init__()
        self._norms: dict[str, tuple[str, Floats, Floats]] = {}
        self.layer_inputs: dict[str, str] = {}

    @abstractmethod
    def serialise(self, outputs: list[str]) -> bytes:
        """The model, which has one input."""

    def _attend(self, x: str, name: str, keep: int | None = None, heads: int = _HEADS) -> str:
        fused = self._linear(x, *(f"{name}.{part}_proj" for part in "qkv"))
        q, k, v = outputs = [f"{fused}.{part}" for part in "qkv"]
        self.nodes.append(helper.make_node("Split", [fused], outputs, axis=-1, num_outputs=3))
        q = q if keep is None else self._first(q, keep)
        x = self.op("MultiHeadAttention", q, k, v, num_heads=heads, domain=CONTRIB)
        return self._linear(x, name + ".out_proj")

    def _linear(self, x: str, *names: str, after_gelu: bool = False) -> str:
        weight = np.concatenate([self._weights[name + ".weight"] for name in names])
        bias = np.concatenate([self._weights[name + ".bias"] for name in names])
        self.layer_inputs[names[0]] = x
        if names[0].startswith(self._in_float):
            return self.op("Add", self.op("MatMul", x, weight.T), bias)
        if names[0] in self._ranges:
            shift = np.sqrt((self._ranges[names[0]] + 1e-3) / (np.abs(weight).max(0) + 1e-5))
            x, weight = self._divided(x, shift), weight * shift
        if not after_gelu:
            levels, scales = self._quantise(weight)
            zeros = np.zeros(len(scales), np.int8)
            return self.op("DynamicQuantizeMatMul", x, levels, scales, zeros, bias, domain=CONTRIB)
        # GELU dips to -0.17 at most, so few of the 256 levels need to lie below zero.
        zero = 37
        dip = self.op("Mul", self.op("ReduceMin", x, [-1]), np.float32((zero - 255) / zero))
        top = self.op("Max", self.op("ReduceMax", x, [-1]), dip, np.float32(1e-6))
        unit = self.op("Mul", x, self.op("Reciprocal", top))
        step = 1 / (255 - zero)
        x = self.op("QuantizeLinear", unit, np.float32(step), np.uint8(zero))
        product = self._integer_product(x, step, zero, weight)
        return self.op("Add", self.op("Mul", product, top), bias)

    def _integer_product(self, x: str, step: float, zero: int, weight: Floats) -> str:
        levels, scales = self._quantise(weight)
        inputs = (x, levels, np.float32(step), scales, np.uint8(zero))
        return self.op("MatMulIntegerToFloat", *inputs, domain=CONTRIB)

    def _quantise(self, weight: Floats) -> tuple[NDArray[np.int8], Floats]:
        scales = np.abs(weight).max(1) / self._levels + 1e-12
        return np.round(weight.T / scales).astype(np.int8), scales

    def _norm(self, x: str, name: str) -> str:
        weight, bias = self._weights[name + ".weight"], self._weights[name + ".bias"]
        output = self.op("LayerNormalization", x, weight, bias, epsilon=self._epsilon)
        self._norms[output] = (x, weight, bias)
        return output

    def _divided(self, x: str, by: Floats) -> str:
        """After a layer norm, this is folded into a new one. Nothing then reads the old."""
        if x not in self._norms:
            return self.op("Mul", x, 1 / by)
        source, weight, bias = self._norms[x]
        self.nodes = [node for node in self.nodes if x not in node.output]
        return self.op("LayerNormalization", source, weight / by, bias / by, epsilon=self._epsilon)

    def _first(self, x: str, tokens: int) -> str:
        return self.op("Slice", x, [0], [tokens], [1])


def measure_ranges(rough: Int8Transformer, inputs: Iterable[NDArray[Any]]) -> dict[str, Floats]:
    """Runs a graph that has no `ranges`, to find them."""
    names = rough.layer_inputs
    session = onnxruntime.InferenceSession(rough.serialise(list(names.values())))
    del rough
    ranges: dict[str, Floats] = {}
    for given in inputs:
        values = session.run(None, {session.get_inputs()[0].name: given})
        for name, value in zip(names, values, strict=True):
            ranges[name] = np.maximum(np.abs(value).max((0, 1)), ranges.get(name, 0))
    return ranges
