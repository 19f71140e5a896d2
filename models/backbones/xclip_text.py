"""X-CLIP's text tower. It runs only when sentences change, so it keeps no weights in memory."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from oddframe.models.backbones.xclip_weights import XClipWeights
from oddframe.models.core.types import Floats

_LAYERS, _HEADS, _MAX_TOKENS = 12, 8, 77


def embed_sentences(weights: XClipWeights, sentences: Sequence[str]) -> Floats:
    """Unit vectors, `(len(sentences), 512)`. Each is computed alone, so none affects another."""
    tokenizer = _tokenizer(weights.folder / "tokenizer.json")
    places = weights["text_model.embeddings.position_embedding.weight"]
    states = [
        weights.rows("text_model.embeddings.token_embedding.weight", ids) + places[: len(ids)]
        for ids in (tokenizer.encode(s).ids for s in sentences)
    ]
    for index in range(_LAYERS):
        layer = weights.group(f"text_model.encoder.layers.{index}.")
        states = [_layer(state, layer) for state in states]
    final = weights.group("text_model.final_")
    projection = weights["text_projection.weight"]
    vectors = np.stack([projection @ _norm(state[-1], final, "layer_norm") for state in states])
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)


@lru_cache(maxsize=1)
def _tokenizer(path: Path) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)
    return tokenizer


def _layer(x: Floats, layer: dict[str, Floats]) -> Floats:
    def linear(x: Floats, name: str) -> Floats:
        return x @ layer[name + ".weight"].T + layer[name + ".bias"]

    normed = _norm(x, layer, "layer_norm1")
    q, k, v = (
        linear(normed, f"self_attn.{part}_proj").reshape(len(x), _HEADS, -1).swapaxes(0, 1)
        for part in "qkv"
    )
    logits = np.where(np.tri(len(x), dtype=bool), q @ k.swapaxes(1, 2) / q.shape[2] ** 0.5, -np.inf)
    attention = np.exp(logits - logits.max(2, keepdims=True))
    attended = attention @ v / attention.sum(2, keepdims=True)
    x = x + linear(attended.swapaxes(0, 1).reshape(x.shape), "self_attn.out_proj")
    hidden = linear(_norm(x, layer, "layer_norm2"), "mlp.fc1")
    gelu = hidden * (1 + np.tanh(0.851 * hidden)) / 2
    return x + linear(np.asarray(gelu, np.float32), "mlp.fc2")


def _norm(x: Floats, layer: dict[str, Floats], name: str) -> Floats:
    unit = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return np.asarray(unit * layer[name + ".weight"] + layer[name + ".bias"], np.float32)
