"""X-CLIP's video tower in few kernels, none of which waits for the host, so a graph can hold it.

It computes what transformers does, on the same weights, with these departures:

- The input is 8-bit RGB, a quarter of the bytes to upload. Its normalisation is in the weights.
- Queries, keys and values are one product, and attention is `scaled_dot_product_attention`.
- QuickGELU, `x * sigmoid(1.702 x)`, is SiLU, with the factor in the layers on either side.
- The last layer computes only the class tokens, which are all that is read.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import XCLIPModel

from oddframe.models.backbones.xclip_weights import MEAN, STD, BackboneError

_GELU_FACTOR = 1.702
# Powers of two, so that half precision holds every scaled pixel exactly.
_PIXEL_CENTRE, _PIXEL_SCALE = 128, 64


class FusedXClip(nn.Module):
    """X-CLIP's video tower. From RGB uint8 `(clips, *view_shape)` to float32 `(clips, dimensions)`,
    not normalised.

    It shares tensors with `model`, which is of no further use once this has been moved or cast.
    """

    @torch.no_grad()
    def __init__(self, model: XCLIPModel) -> None:
        super().__init__()
        parts: Any = model
        vision, config = parts.vision_model, parts.config.vision_config
        if config.hidden_act != "quick_gelu":
            raise BackboneError(f"must use the activation quick_gelu, not {config.hidden_act}")
        self.view_shape = (config.num_frames, config.image_size, config.image_size, 3)
        self._patch: int = config.patch_size

        kernel = vision.embeddings.patch_embedding.weight.float().permute(0, 2, 3, 1)
        kernel = kernel / torch.from_numpy(STD)
        bias = (kernel * (_PIXEL_CENTRE / 255 - torch.from_numpy(MEAN))).sum((1, 2, 3))
        self._patches = _Linear(kernel.flatten(1) * (_PIXEL_SCALE / 255), bias)
        self._class_token = vision.embeddings.class_embedding
        self._positions = vision.embeddings.position_embedding.weight
        self._first_norm, self._last_norm = vision.pre_layernorm, vision.post_layernorm
        self._layers = nn.ModuleList(_FrameLayer(layer) for layer in vision.encoder.layers)
        self._project = parts.visual_projection
        self._frame_positions = parts.mit.position_embedding
        self._clip_layers = nn.ModuleList(_Layer(layer) for layer in parts.mit.encoder.layers)

    def forward(self, views: Tensor) -> Tensor:
        clips, frames, side = views.shape[:3]
        grid = side // self._patch
        cut = views.reshape(clips * frames, grid, self._patch, grid, -1).transpose(2, 3)
        pixels = cut.reshape(clips * frames, grid * grid, -1).to(self._positions.dtype)
        x = self._patches(pixels.sub_(_PIXEL_CENTRE).div_(_PIXEL_SCALE))
        x = torch.cat([self._class_token.expand(len(x), 1, -1), x], 1)
        x = self._first_norm(x + self._positions)
        for number, layer in enumerate(self._layers, 1):
            x = layer(x, frames, 1 if number == len(self._layers) else x.shape[1])
        x = each_frame = self._project(self._last_norm(x)).reshape(clips, frames, -1)
        x = x + self._frame_positions
        for layer in self._clip_layers:
            x = layer(x, frames)
        embeddings: Tensor = (x.float() + each_frame.float()).mean(1)
        return embeddings


class _Linear(nn.Module):
    """A linear layer with given weights."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(bias)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias)


class _Attention(nn.Module):
    """Self-attention, with one product for queries, keys and values."""

    def __init__(self, source: Any) -> None:
        super().__init__()
        parts = (source.q_proj, source.k_proj, source.v_proj)
        self._fused = _Linear(
            torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts])
        )
        self._out, self._heads = source.out_proj, source.num_heads

    def forward(self, x: Tensor, keep: int) -> Tensor:
        """The first `keep` tokens read all of them."""
        q, k, v = self._fused(x).unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        read = functional.scaled_dot_product_attention(q[:, :, :keep], k, v)
        result: Tensor = self._out(read.transpose(1, 2).flatten(2))
        return result


class _Layer(nn.Module):
    """A transformer layer."""

    def __init__(self, source: Any) -> None:
        super().__init__()
        wide, narrow = source.mlp.fc1, source.mlp.fc2
        self._attend = _Attention(source.self_attn)
        self._attention_norm, self._mlp_norm = source.layer_norm1, source.layer_norm2
        self._widen = _Linear(wide.weight * _GELU_FACTOR, wide.bias * _GELU_FACTOR)
        self._narrow = _Linear(narrow.weight / _GELU_FACTOR, narrow.bias)

    def forward(self, x: Tensor, keep: int) -> Tensor:
        x = x[:, :keep] + self._attend(self._attention_norm(x), keep)
        hidden = functional.silu(self._widen(self._mlp_norm(x)), inplace=True)
        result: Tensor = x + self._narrow(hidden)
        return result


class _FrameLayer(nn.Module):
    """A layer in which each frame's class token writes a message for the clip's other frames."""

    def __init__(self, source: Any) -> None:
        super().__init__()
        self._write, self._norm = source.message_fc, source.message_ln
        self._read = _Attention(source.message_attn)
        self._layer = _Layer(source)

    def forward(self, x: Tensor, frames: int, keep: int) -> Tensor:
        messages = self._write(x[:, 0]).unflatten(0, (-1, frames))
        messages = messages + self._read(self._norm(messages), frames)
        result: Tensor = self._layer(torch.cat([x, messages.reshape(len(x), 1, -1)], 1), keep)
        return result
