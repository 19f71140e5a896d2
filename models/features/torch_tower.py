"""The video tower in torch: batched half precision on a GPU, and the fp32 reference on a CPU."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import XCLIPModel

from oddframe.models.features.weights import FRAMES, MEAN, STD, Weights

MAX_BATCH = 32


class TorchTower:
    def __init__(self, weights: Weights, device: str, dtype: torch.dtype) -> None:
        self.description = f"torch, {str(dtype).removeprefix('torch.')}, on {device}"
        model = XCLIPModel.from_pretrained(weights.folder, use_safetensors=True)
        self._vision, self._project, self._integrate = (
            torch.nn.Module.to(part, device, dtype)
            for part in (model.vision_model, model.visual_projection, model.mit)
        )
        self._device, self._dtype = device, dtype
        self._mean = torch.from_numpy(MEAN * 255).to(device)
        self._std = torch.from_numpy(STD * 255).to(device)

    @torch.inference_mode()
    def embed(self, views: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        embeddings = []
        for batch in torch.from_numpy(np.stack(views)).split(MAX_BATCH):  # type: ignore[no-untyped-call]
            pixels = (batch.to(self._device).flatten(0, 1) - self._mean) / self._std
            frames = self._vision(pixels.to(self._dtype).permute(0, 3, 1, 2)).pooler_output
            frames = self._project(frames).unflatten(0, (-1, FRAMES))
            embeddings.append(self._integrate(frames).pooler_output.float().cpu())
        return torch.cat(embeddings).numpy()
