"""Causal MCR for whole bags at once, and its losses. `detectors/mcr.py` serves the same sums."""

import torch
from torch import Tensor, nn

from oddframe.models.detectors.mcr import ATTENTION_CLIPS
from oddframe.models.detectors.smoothing import SCALES

HIDDEN = 256
CENTER_WEIGHT = 20.0


class McrNetwork(nn.Module):
    centre: Tensor
    scale: Tensor

    def __init__(self, centre: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("scale", scale)
        self.hidden = nn.Linear(len(centre), HIDDEN)
        self.dropout = nn.Dropout(0.7)
        self.score = nn.Linear(HIDDEN, 1)
        self.attention = nn.Linear(HIDDEN, len(SCALES))

    def forward(self, descriptors: Tensor) -> Tensor:
        """Refined scores `(bags, clips)` from `(bags, clips, size)`. A row of zeros is skipped."""
        looked = descriptors.any(2, keepdim=True)
        hidden = self.dropout(self.hidden((descriptors - self.centre) * self.scale).relu()) * looked
        scores = self.score(hidden).sigmoid() * looked
        means = torch.cat([_trailing_mean(scores, window) for window in SCALES], 2)
        attention: Tensor = self.attention(_trailing_mean(hidden, ATTENTION_CLIPS))
        return (attention.softmax(2) * means).sum(2)


def mil_loss(scores: Tensor, lengths: Tensor, labels: Tensor) -> Tensor:
    """AR-Net's DMIL and center losses. Places from a bag's length on are padding."""
    places = torch.arange(scores.shape[1])
    real = places < lengths[:, None]
    ranked = scores.masked_fill(~real, 0).sort(1, descending=True).values.clamp(1e-6, 1 - 1e-6)
    top = places < torch.ceil(lengths / 4)[:, None]
    errors = -torch.where(labels[:, None], ranked, 1 - ranked).log()
    dmil = ((errors * top).sum(1) / top.sum(1)).mean()
    mean = (scores * real).sum(1, keepdim=True) / lengths[:, None]
    spread = ((scores - mean) ** 2 * real).sum(1) / lengths
    return dmil + CENTER_WEIGHT * spread[~labels].mean()


def _trailing_mean(values: Tensor, window: int) -> Tensor:
    places = torch.arange(values.shape[1])
    lag = places[:, None] - places
    inside = ((lag >= 0) & (lag < window)).to(values.dtype)
    return inside / inside.sum(1, keepdim=True) @ values
