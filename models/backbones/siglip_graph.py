"""SigLIP 2's two towers (Tschannen et al. 2025), written as int8 ONNX graphs from its weights.

The text tower starts after the table of tokens, whose 786 MB stay on the disk.
"""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper
from tokenizers import Tokenizer

from oddframe.models.backbones.int8_transformer import Int8Transformer, measure_ranges
from oddframe.models.backbones.onnx_runtime import CONTRIB, run_build
from oddframe.models.backbones.tensors import Tensors
from oddframe.models.backbones.xclip_graph import calibration_view
from oddframe.models.core.atomic import write_atomically
from oddframe.models.core.types import Floats

SIDE, PATCH, WIDTH, TOKENS = 224, 16, 768, 64
_GRID, _LAYERS = SIDE // PATCH, 12
_CALIBRATION = (
    "a dog.",
    "a photo of a tall man in a green coat, who carries two boxes.",
    "an old lorry",
    "children with umbrellas at night",
)


def to_patches(picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The picture tower's input, `(1, 196, 768)`, from RGB `(224, 224, 3)`."""
    return picture.reshape(_GRID, PATCH, _GRID, -1).swapaxes(1, 2).reshape(1, _GRID**2, -1)


def to_tokens(weights: Tensors, sentence: str) -> Floats:
    """The text tower's input, `(1, 64, 768)`. It was trained on lower case, padded to the full."""
    ids = tokenizer(weights.folder).encode(sentence.lower()).ids
    return weights.rows("text_model.embeddings.token_embedding.weight", ids)[None]


@lru_cache(maxsize=1)
def tokenizer(folder: Path) -> Tokenizer:
    made: Tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    made.enable_truncation(TOKENS)
    made.enable_padding(length=TOKENS)
    return made


class _Tower(Int8Transformer):
    _epsilon = 1e-6
    embedding: str

    def _encode(self, x: str, model: str) -> str:
        x = self.op("Add", x, self._weights[f"{model}.embeddings.position_embedding.weight"])
        for layer in range(_LAYERS):
            name = f"{model}.encoder.layers.{layer}."
            attended = self._attend(self._norm(x, name + "layer_norm1"), name + "self_attn")
            x = self._mlp(self.op("Add", x, attended), name, "layer_norm2")
        return x

    def _mlp(self, x: str, name: str, norm: str) -> str:
        hidden = self._linear(self._norm(x, name + norm), name + "mlp.fc1")
        hidden = self.op("FastGelu", hidden, domain=CONTRIB)
        return self.op("Add", x, self._linear(hidden, name + "mlp.fc2", after_gelu=True))


class PictureGraph(_Tower):
    """From patches to one vector, which a learned query gathers from them."""

    _in_float = ("vision_model.head.",)

    def __init__(self, weights: Tensors, ranges: Mapping[str, Floats], weight_levels: int) -> None:
        super().__init__(weights, ranges, weight_levels)
        name = "vision_model.embeddings.patch_embedding."
        kernel = weights[name + "weight"].transpose(0, 2, 3, 1).reshape(WIDTH, -1)
        x = self.op("Cast", "patches", to=TensorProto.FLOAT)
        x = self.op("MatMul", self.op("Sub", x, np.float32(127.5)), kernel.T / np.float32(127.5))
        x = self._encode(self.op("Add", x, weights[name + "bias"]), "vision_model")
        x = self._norm(x, "vision_model.post_layernorm")
        name = "vision_model.head."
        (q, *kv), (q_bias, *kv_bias) = (
            np.split(weights[f"{name}attention.in_proj_{part}"], 3) for part in ("weight", "bias")
        )
        k, v = (
            self.op("Add", self.op("MatMul", x, weight.T), bias)
            for weight, bias in zip(kv, kv_bias, strict=True)
        )
        query = weights[name + "probe"] @ q.T + q_bias
        x = self.op("MultiHeadAttention", query, k, v, num_heads=12, domain=CONTRIB)
        self.embedding = self._mlp(self._linear(x, name + "attention.out_proj"), name, "layernorm")

    def serialise(self, outputs: list[str]) -> bytes:
        shape = [1, _GRID**2, PATCH * PATCH * 3]
        given = helper.make_tensor_value_info("patches", TensorProto.UINT8, shape)
        return self.model(given, outputs)


class TextGraph(_Tower):
    """From tokens to one vector, which is the last token's."""

    _in_float = ("text_model.head",)

    def __init__(self, weights: Tensors, ranges: Mapping[str, Floats], weight_levels: int) -> None:
        super().__init__(weights, ranges, weight_levels)
        x = self.op("Slice", self._encode("tokens", "text_model"), [TOKENS - 1], [TOKENS], [1])
        x = self._norm(x, "text_model.final_layer_norm")
        self.embedding = self._linear(x, "text_model.head")

    def serialise(self, outputs: list[str]) -> bytes:
        given = helper.make_tensor_value_info("tokens", TensorProto.FLOAT, [1, TOKENS, WIDTH])
        return self.model(given, outputs)


def build(folder: Path, out: Path, weight_levels: int) -> None:
    """The tower that the file's name gives."""
    weights = Tensors(folder)
    tower: type[_Tower] = TextGraph if "-text-" in out.name else PictureGraph
    sentences = (to_tokens(weights, each) for each in _CALIBRATION)
    pictures = (to_patches(calibration_view(seed)[0]) for seed in range(4))
    inputs = sentences if tower is TextGraph else pictures
    graph = tower(weights, measure_ranges(tower(weights, {}, weight_levels), inputs), weight_levels)
    write_atomically(out, graph.serialise([graph.embedding]))


if __name__ == "__main__":
    run_build(build)
