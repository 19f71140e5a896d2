"""Lets a checkout with nothing installed run the GPU path, on generated models and clips.

The benchmark and the parity test load this file by its path, with `runpy`.
"""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType

import cv2
import numpy as np
import torch
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig, XCLIPConfig, XCLIPModel

if "oddframe" not in sys.modules and importlib.util.find_spec("oddframe") is None:
    # The checkout's `models` folder is the package `oddframe.models`.
    sys.modules["oddframe"] = ModuleType("oddframe")
    sys.modules["oddframe"].__path__ = [str(Path(__file__).resolve().parents[2])]

_UNUSED_TEXT = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
_TINY_VISION = {
    "image_size": 24,
    "patch_size": 8,
    "hidden_size": 48,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 3,
    "mit_hidden_size": 32,
    "mit_intermediate_size": 64,
    "mit_num_attention_heads": 2,
}
_TINY_RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
_TINY_DETR = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
    "num_queries": 5,
}


def random_xclip(tiny):
    """The same weights at every call. Transformers' default sizes are those of X-CLIP B/32."""
    config = XCLIPConfig(
        text_config=_UNUSED_TEXT,
        vision_config=_TINY_VISION if tiny else {},
        projection_dim=32 if tiny else 512,
        prompt_layers=0,
    )
    return _randomised(XCLIPModel(config))


def random_detr(tiny):
    """Transformers' default sizes are those of DETR with ResNet-50."""
    resnet = ResNetConfig(**_TINY_RESNET if tiny else {})
    config = DetrConfig(backbone_config=resnet, num_labels=91, **_TINY_DETR if tiny else {})
    return _randomised(DetrForObjectDetection(config))


def _randomised(model):
    """Fresh biases are 0 and fresh norms 1, which would hide one that is left out or misplaced."""
    seed = torch.Generator().manual_seed(0)
    for name, tensor in model.state_dict().items():
        if tensor.ndim > 1:
            tensor.normal_(0, tensor[0].numel() ** -0.5, generator=seed)
        else:
            tensor.normal_(1 if name.endswith(("weight", "var")) else 0, 0.1, generator=seed)
    return model.eval()


def random_views(count, side):
    """RGB `(8, side, side, 3)` each: a disc that crosses a ground of the clip's own colours."""
    rng, views = np.random.default_rng(0), []
    for _ in range(count):
        coarse = (rng.integers(0, 128, (4, 4, 3)) + rng.integers(0, 128, 3)).astype(np.uint8)
        ground = cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)
        path = np.linspace(*rng.integers(0, side, (2, 2)), 8).astype(int).tolist()
        colour = rng.integers(0, 256, 3).tolist()
        views.append(
            np.stack([cv2.circle(ground.copy(), at, side // 5, colour, -1) for at in path])
        )
    return views


def random_pictures(count, height, width):
    """Normalised `(3, height, width)` each."""
    frames = (cv2.resize(view[0], (width, height)) for view in random_views(count, 64))
    return [np.ascontiguousarray(each.transpose(2, 0, 1), np.float32) / 64 - 2 for each in frames]
