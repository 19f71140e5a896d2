"""DETR with ResNet-50 on a GPU, through transformers: pictures of one size make one batch."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

from oddframe.models.core.types import Floats

# It bounds the GPU's memory.
_MAX_BATCH = 16
# The weights name timm's ResNet, which would need timm and torchvision. These give transformers'.
_RENAMED = (
    (r"conv_encoder\.", ""),
    (r"model\.conv1", "model.embedder.embedder.convolution"),
    (r"model\.bn1", "model.embedder.embedder.normalization"),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
    *((rf"\.layer{n + 1}\.", f".encoder.stages.{n}.layers.") for n in range(4)),
    *((rf"\.conv{n + 1}\.", f".layer.{n}.convolution.") for n in range(3)),
    *((rf"\.bn{n + 1}\.", f".layer.{n}.normalization.") for n in range(3)),
    (r"out_proj", "o_proj"),
    (r"\.fc", ".mlp.fc"),
)


class TorchNetwork:
    """DETR in half precision on a GPU. On a CPU it is the float32 reference for the int8 graph."""

    def __init__(self, model: DetrForObjectDetection, device: str) -> None:
        self._device = torch.device(device)
        self._model = torch.nn.Module.to(model, self._device).train(False)
        self.description = f"torch, on {device}"

    @torch.inference_mode()
    def run(self, pictures: Sequence[Floats]) -> list[Floats]:
        by_size, rows = defaultdict(list), dict[int, Floats]()
        for place, picture in enumerate(pictures):
            by_size[picture.shape].append(place)
        for same in by_size.values():
            for places in (same[at : at + _MAX_BATCH] for at in range(0, len(same), _MAX_BATCH)):
                batch = torch.from_numpy(np.stack([pictures[place] for place in places]))
                with torch.autocast("cuda", enabled=self._device.type == "cuda"):
                    found = self._model(batch.to(self._device))
                joined = torch.cat([found.pred_boxes.float(), found.logits.float()], 2)
                rows |= dict(zip(places, joined.cpu().numpy(), strict=True))
        return [rows[place] for place in range(len(pictures))]


def load_detr(folder: Path) -> DetrForObjectDetection:
    settings = json.loads((folder / "config.json").read_bytes())
    # By default transformers' ResNet gives only its last stage, which is what DETR reads.
    settings |= {"backbone_config": ResNetConfig(), "backbone": None}
    model = DetrForObjectDetection(DetrConfig(**settings))
    stored = load_file(folder / "model.safetensors")
    model.load_state_dict(
        {_renamed(name): each for name, each in stored.items() if "num_batches" not in name}
    )
    return model


def _renamed(name: str) -> str:
    for old, new in _RENAMED:
        name = re.sub(old, new, name)
    return name
