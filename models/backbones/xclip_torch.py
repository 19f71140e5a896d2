"""The video tower in torch: batched half precision on a GPU, and the fp32 reference on a CPU."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import XCLIPModel

from oddframe.models.backbones.gpu_runner import MAX_BATCH, GpuRunner
from oddframe.models.backbones.xclip_fused import FusedXClip
from oddframe.models.backbones.xclip_weights import FRAMES, MEAN, STD, XClipWeights


class TorchTower:
    """X-CLIP in torch. fp32 on the CPU is the reference, and all else takes the GPU's path."""

    def __init__(self, weights: XClipWeights, device: str, dtype: torch.dtype) -> None:
        precision = str(dtype).removeprefix("torch.")
        model = XCLIPModel.from_pretrained(weights.folder, use_safetensors=True)
        self._runner: ReferenceRunner | GpuRunner
        if (device, dtype) == ("cpu", torch.float32):
            self.description = f"torch, {precision}, on {device}"
            self._runner = ReferenceRunner(model)
        else:
            self.description = f"torch, {precision} with fused attention, on {device}"
            self._runner = GpuRunner(FusedXClip(model), device, dtype)
            if self._runner.on_gpu:
                self._runner.use_graphs()

    def embed(self, views: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        return self._runner.embed(views)


class ReferenceRunner:
    """Transformers' own modules, eager and in fp32 on the CPU: what all others are held to."""

    def __init__(self, model: XCLIPModel) -> None:
        self._vision, self._project, self._integrate = (
            torch.nn.Module.to(part, "cpu", torch.float32)
            for part in (model.vision_model, model.visual_projection, model.mit)
        )
        self._mean = torch.from_numpy(MEAN * 255)
        self._std = torch.from_numpy(STD * 255)

    @torch.inference_mode()
    def embed(self, views: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        embeddings = []
        for batch in torch.from_numpy(np.stack(views)).split(MAX_BATCH):  # type: ignore[no-untyped-call]
            pixels = (batch.flatten(0, 1) - self._mean) / self._std
            frames = self._vision(pixels.permute(0, 3, 1, 2)).pooler_output
            frames = self._project(frames).unflatten(0, (-1, FRAMES))
            embeddings.append(self._integrate(frames).pooler_output)
        return torch.cat(embeddings).numpy()
