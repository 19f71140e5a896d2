"""X-CLIP, which puts clips and sentences into one space, on the best device there is."""

import ctypes.util
import logging
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from oddframe.models.errors import UserError
from oddframe.models.features.weights import Weights, find_weights

log = logging.getLogger(__name__)

_REMEMBERED_SENTENCES = 8192


class Tower(Protocol):
    description: str

    def embed(self, views: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        """`(len(views), 512)` from RGB views, each `(8, 224, 224, 3)`."""


class Backbone:
    """`device` is `auto`, `cpu`, `cuda`, `cuda:N`, or `reference`: eager fp32 torch on the CPU."""

    def __init__(self, source: str, device: str) -> None:
        self._weights = find_weights(source)
        self.fingerprint = self._weights.fingerprint()
        self._tower = _tower(self._weights, device)
        self._sentences: dict[str, NDArray[np.float32]] = {}
        log.info("The backbone runs in %s", self._tower.description)

    def embed_views(self, views: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        """Unit vectors."""
        vectors = self._tower.embed(views)
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)

    def embed_sentences(self, sentences: Sequence[str]) -> NDArray[np.float32]:
        """Unit vectors."""
        from oddframe.models.features.text import embed_sentences

        known = self._sentences if len(self._sentences) < _REMEMBERED_SENTENCES else {}
        if new := [sentence for sentence in sentences if sentence not in known]:
            known = known | dict(zip(new, embed_sentences(self._weights, new), strict=True))
        self._sentences = known
        return np.stack([known[sentence] for sentence in sentences])


def _tower(weights: Weights, device: str) -> Tower:
    if device == "auto":
        device = "cuda" if _has_gpu() else "cpu"
    if device == "cpu":
        from oddframe.models.features.onnx_tower import OnnxTower

        return OnnxTower(weights)

    import torch

    from oddframe.models.features.torch_tower import TorchTower

    if device == "reference":
        return TorchTower(weights, "cpu", torch.float32)
    if (
        device
        not in ["cuda" if n < 0 else f"cuda:{n}" for n in range(-1, torch.cuda.device_count())]
        or not _has_gpu()
    ):
        raise UserError(f"There is no device {device!r} that torch can use; set it to auto or cpu.")
    return TorchTower(weights, device, torch.float16)


def _has_gpu() -> bool:
    # Importing torch costs hundreds of MB, so a machine with no NVIDIA driver never does.
    if ctypes.util.find_library("cuda") is None and ctypes.util.find_library("nvcuda") is None:
        return False
    import torch

    return torch.cuda.is_available()
