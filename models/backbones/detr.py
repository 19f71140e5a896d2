"""DETR with ResNet-50 (Carion et al., ECCV 2020), run from its weights on the CPU.

Its configuration asks transformers for timm and torchvision. It is short enough to do without.
"""

import math
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from oddframe.models.backbones.hub import PretrainedError
from oddframe.models.backbones.xclip_weights import MEAN, STD

_BLOCKS, _LAYERS, _HEADS, _WIDTH = (3, 4, 6, 3), 6, 8, 256
_RESNET = "backbone.conv_encoder.model."


class Detr:
    """Finds the objects in one picture."""

    def __init__(self, folder: Path) -> None:
        try:
            stored = load_file(folder / "model.safetensors")
        except (SafetensorError, OSError) as error:
            raise PretrainedError(
                f"DETR cannot be read ({error}). Delete {folder.parents[1]} to download it again."
            ) from None
        self._weights = {name.removeprefix("model."): each for name, each in stored.items()}
        self._type = torch.bfloat16 if has_bfloat16() else torch.float32
        self._folded = {
            name.removeprefix(_RESNET).removesuffix(".weight"): self._fold(name)
            for name, each in self._weights.items()
            if name.startswith(_RESNET) and each.ndim == 4
        }

    @torch.inference_mode()
    def __call__(self, picture: NDArray[np.uint8]) -> NDArray[np.float32]:
        """From RGB `(h, w, 3)` to 100 guesses: a box in shares of it, then 92 probabilities.

        The last probability is that of no object.
        """
        pixels = torch.from_numpy((picture / np.float32(255) - MEAN) / STD)
        maps = self._resnet(pixels[None].permute(0, 3, 1, 2).to(self._type)).float()
        cells = self._linear(maps[0].flatten(1).T, "input_projection")
        guesses = self._transformer(cells, _places(*maps.shape[2:]))
        hidden = self._linear(guesses, "bbox_predictor.layers.0").relu()
        hidden = self._linear(hidden, "bbox_predictor.layers.1").relu()
        centre, size = self._linear(hidden, "bbox_predictor.layers.2").sigmoid().chunk(2, 1)
        classes = self._linear(guesses, "class_labels_classifier").softmax(1)
        return torch.cat([centre - size / 2, centre + size / 2, classes], 1).clamp(0, 1).numpy()

    def _fold(self, name: str) -> tuple[Tensor, Tensor]:
        """A convolution's weight and bias, with the batch normalisation after it."""
        stem = name.removesuffix("weight")
        norm = stem.replace(".conv1.", ".bn1.").replace(".conv2.", ".bn2.")
        norm = norm.replace(".conv3.", ".bn3.").replace("downsample.0", "downsample.1")
        gain = self._weights[norm + "weight"] * (self._weights[norm + "running_var"] + 1e-5).rsqrt()
        bias = self._weights[norm + "bias"] - gain * self._weights[norm + "running_mean"]
        weight = self._weights[name] * gain[:, None, None, None]
        return weight.to(self._type, memory_format=torch.channels_last), bias.to(self._type)

    def _conv(self, maps: Tensor, name: str, stride: int = 1) -> Tensor:
        weight, bias = self._folded[name]
        return functional.conv2d(maps, weight, bias, stride, weight.shape[-1] // 2)

    def _resnet(self, pixels: Tensor) -> Tensor:
        maps = functional.max_pool2d(self._conv(pixels, "conv1", 2).relu_(), 3, 2, 1)
        for stage, blocks in enumerate(_BLOCKS, 1):
            for block in range(blocks):
                name, stride = f"layer{stage}.{block}.", 2 if stage > 1 and not block else 1
                inner = self._conv(maps, name + "conv1").relu_()
                inner = self._conv(inner, name + "conv2", stride).relu_()
                skip = maps if block else self._conv(maps, name + "downsample.0", stride)
                maps = self._conv(inner, name + "conv3").add_(skip).relu_()
        return maps

    def _transformer(self, cells: Tensor, places: Tensor) -> Tensor:
        for layer in range(_LAYERS):
            name, placed = f"encoder.layers.{layer}.", cells + places
            cells = self._feed(self._attend(cells, placed, placed, cells, name + "self_attn"), name)
        queries = self._weights["query_position_embeddings.weight"]
        guesses, placed = torch.zeros_like(queries), cells + places
        for layer in range(_LAYERS):
            name, asking = f"decoder.layers.{layer}.", guesses + queries
            guesses = self._attend(guesses, asking, asking, guesses, name + "self_attn")
            guesses = self._attend(guesses, guesses + queries, placed, cells, name + "encoder_attn")
            guesses = self._feed(guesses, name)
        return self._norm(guesses, "decoder.layernorm")

    def _attend(self, rows: Tensor, query: Tensor, key: Tensor, value: Tensor, name: str) -> Tensor:
        query, key, value = (
            self._linear(each, f"{name}.{part}_proj").view(len(each), _HEADS, -1).transpose(0, 1)
            for each, part in ((query, "q"), (key, "k"), (value, "v"))
        )
        mixed = functional.scaled_dot_product_attention(query[None], key[None], value[None])[0]
        news = self._linear(mixed.transpose(0, 1).flatten(1), name + ".out_proj")
        return self._norm(rows + news, name + "_layer_norm")

    def _feed(self, rows: Tensor, name: str) -> Tensor:
        news = self._linear(self._linear(rows, name + "fc1").relu_(), name + "fc2")
        return self._norm(rows + news, name + "final_layer_norm")

    def _linear(self, rows: Tensor, name: str) -> Tensor:
        weight, bias = self._weights[name + ".weight"], self._weights[name + ".bias"]
        return functional.linear(rows, weight.flatten(1), bias)

    def _norm(self, rows: Tensor, name: str) -> Tensor:
        weight, bias = self._weights[name + ".weight"], self._weights[name + ".bias"]
        return functional.layer_norm(rows, (_WIDTH,), weight, bias)


def _places(rows: int, columns: int) -> Tensor:
    """Sines and cosines of each cell's row, then of its column: `(rows * columns, 256)`."""
    periods = 10000 ** (torch.arange(_WIDTH // 4) / (_WIDTH // 4))
    turns = torch.cartesian_prod(*(torch.arange(1, n + 1) / n for n in (rows, columns)))
    angles = 2 * math.pi * turns[:, :, None] / periods
    return torch.stack([angles.sin(), angles.cos()], 3).flatten(1)


def has_bfloat16() -> bool:
    """Whether the processor has it. Elsewhere it is emulated, and far slower."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
