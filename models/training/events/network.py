"""A head for whole bags at once. `detectors/head.py` serves the same sums, clip by clip."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from oddframe.models.detectors.designs import ATTENTION_CLIPS, LEAST_DISTANCE, Design
from oddframe.models.training.events.bags import BagBatch

# Adam moves every weight equally fast, which is too slow for two that stand against thousands.
_DISTANCE_GAIN = 5.0

# The hidden vectors, and what the distance from the past adds to the logits.
Hidden = tuple[Tensor, Tensor]


@dataclass(frozen=True, slots=True)
class HeadOutput:
    """A head's results, `(bags, clips)`. `scores` is served; the others are a clip's own."""

    logits: Tensor
    base: Tensor
    scores: Tensor


@dataclass(frozen=True, slots=True)
class HeadLayers:
    """A head's sizes. `neck` is the papers' second hidden layer, which has no activation, so
    `export` folds it.

    `blinding` is the share of features that training hides from a whole bag.
    """

    dropout: float
    hidden: int = 128
    neck: int = 0
    blinding: float = 0.0


class Head(nn.Module):
    """The small network that an event method trains on the backbone's rows."""

    centre: Tensor
    scale: Tensor

    def __init__(self, design: Design, build: HeadLayers, centre: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.design, self._blinding = design, build.blinding
        width, hidden = len(centre), build.hidden
        self.register_buffer("centre", centre)
        self.register_buffer("scale", scale)
        self.hidden = nn.Linear(width, hidden)
        self.memory = nn.Linear(width, hidden, bias=False) if design.memory_clips else None
        self.contrast = nn.Linear(width, hidden, bias=False) if design.contrast_clips else None
        self.dropout = nn.Dropout(build.dropout)
        self.neck = nn.Linear(hidden, build.neck) if build.neck else None
        self.score = nn.Linear(build.neck or hidden, 1)
        self.attention = nn.Linear(hidden, len(design.scales)) if design.scales else None
        for layer in self.children():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
        self.distance = nn.Linear(2, 1, bias=False) if design.contrast_clips else None
        if self.distance:
            nn.init.zeros_(self.distance.weight)

    def forward(self, batch: BagBatch) -> HeadOutput:
        return self.finish(self.begin(batch), batch)

    def begin(self, batch: BagBatch) -> Hidden:
        """All the costly work, and none of the dropout."""
        looked, design = batch.looked[..., None], self.design
        scale = self.scale.expand(len(looked), 1, -1)
        scale = nn.functional.dropout(scale, self._blinding, self.training)
        x = (batch.rows - self.centre).mul_(scale).mul_(looked)
        total, nudge = self.hidden(x), x.new_zeros(())
        if self.memory:
            total = total + _mean(self.memory(x), batch, 1, design.memory_clips)
        if self.contrast and self.distance:
            change = x - _mean(x, batch, 1, design.contrast_clips)
            total = total + self.contrast(change).abs()
            distance = change.norm(dim=2, keepdim=True)
            both = torch.cat([distance, (distance + LEAST_DISTANCE).log()], 2)
            nudge = _DISTANCE_GAIN * self.distance(both)
        return torch.relu(total) * looked, nudge

    def finish(self, hidden_state: Hidden, batch: BagBatch) -> HeadOutput:
        hidden = self.dropout(hidden_state[0])
        logits = (
            self.score(self.dropout(self.neck(hidden)) if self.neck else hidden) + hidden_state[1]
        )
        base = logits.sigmoid() * batch.looked[..., None]
        scores = base[..., 0]
        if self.attention:
            if self.design.causal:
                lags = [(0, scale - 1) for scale in self.design.scales]
                context = _mean(self.attention(hidden), batch, 0, ATTENTION_CLIPS - 1)
            else:
                lags = [(-(scale // 2), scale // 2) for scale in self.design.scales]
                context = _mean(self.attention(hidden), batch, -math.inf, math.inf)
            means = torch.cat([_mean(base, batch, *lag) for lag in lags], 2)
            if self.design.lasting:
                so_far = torch.arange(1, base.shape[1] + 1, device=base.device)[:, None]
                means = means * (so_far / so_far.new_tensor(self.design.scales)).clamp(max=1)
            scores = (context.softmax(2) * means).sum(2)
        return HeadOutput(logits[..., 0], base[..., 0], scores)

    def export(self) -> dict[str, NDArray[np.float32]]:
        arrays = {name: value.cpu().numpy() for name, value in self.state_dict().items()}
        if self.neck:
            arrays["score.bias"] = (
                arrays["score.weight"] @ arrays.pop("neck.bias") + arrays["score.bias"]
            )
            arrays["score.weight"] = arrays["score.weight"] @ arrays.pop("neck.weight")
        if self.distance:
            arrays["distance.weight"] = _DISTANCE_GAIN * arrays["distance.weight"]
        return arrays


class HeadEnsemble(nn.Module):
    """CU-Net's first stage: independent heads, whose logits are averaged."""

    def __init__(self, heads: list[Head]) -> None:
        super().__init__()
        self.members = heads
        self.heads = nn.ModuleList(heads)

    def forward(self, batch: BagBatch) -> HeadOutput:
        return self.finish(self.begin(batch), batch)

    def begin(self, batch: BagBatch) -> Hidden:
        hidden, nudges = zip(*(head.begin(batch) for head in self.members), strict=True)
        return torch.stack(hidden), torch.stack(nudges)

    def finish(self, hidden_state: Hidden, batch: BagBatch) -> HeadOutput:
        """Its `logits` are `(heads, bags, clips)`."""
        each = zip(self.members, *hidden_state, strict=True)
        logits = torch.stack([head.finish((own, nudge), batch).logits for head, own, nudge in each])
        scores = logits.mean(0).sigmoid() * batch.looked
        return HeadOutput(logits, scores, scores)


Trainable = Head | HeadEnsemble


def _mean(values: Tensor, batch: BagBatch, least_lag: float, most_lag: float) -> Tensor:
    """Over the real clips that lie so far back. A first clip with none takes its own value."""
    places = torch.arange(values.shape[1], device=values.device)
    lag = places[:, None] - places
    inside = ((lag >= least_lag) & (lag <= most_lag)).to(values.dtype)
    inside[0, 0] = 1
    weights = inside * batch.real[:, None]
    return weights / weights.sum(2, keepdim=True).clamp(min=1) @ values
