"""What the event methods minimise, and the pseudo labels that a teacher makes for each batch.

Padding never counts.
"""

from itertools import combinations

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, cosine_similarity

from oddframe.models.training.events.bags import BagBatch
from oddframe.models.training.events.network import Trainable

CENTER_WEIGHT = 20.0
SMOOTHNESS_WEIGHT = SPARSITY_WEIGHT = 8e-5
_SURE = 1e-6

DRAWS = 10
KEPT_SHARE = 0.8


def ranking_loss(scores: Tensor, batch: BagBatch) -> Tensor:
    """Sultani's: an event's best clip beats a normal bag's, and event scores are smooth and few."""
    scores = scores * batch.real
    events, normal = scores[batch.is_event], scores[~batch.is_event]
    steps = events.diff(dim=1) * batch.real[batch.is_event, 1:]
    hinge = (1 - events.amax(1) + normal.amax(1)).relu()
    return (
        hinge + SMOOTHNESS_WEIGHT * steps.square().sum(1) + SPARSITY_WEIGHT * events.sum(1)
    ).mean()


def top_share_loss(scores: Tensor, batch: BagBatch, share: float) -> Tensor:
    """AR-Net's DMIL loss on each bag's top `share` of clips, and its center loss."""
    real, lengths = batch.real, batch.real.sum(1, keepdim=True)
    ranked = (scores * real).sort(1, descending=True).values.clamp(_SURE, 1 - _SURE)
    top = torch.arange(scores.shape[1], device=scores.device) < torch.ceil(lengths * share)
    errors = -torch.where(batch.is_event[:, None], ranked, 1 - ranked).log()
    dmil = ((errors * top).sum(1) / top.sum(1)).mean()
    # A skipped clip's zero is not the network's doing, and would pull the others down to it.
    looked = batch.looked
    count = looked.sum(1, keepdim=True).clamp(min=1)
    mean = (scores * looked).sum(1, keepdim=True) / count
    spread = ((scores - mean).square() * looked / count).sum(1)
    return dmil + CENTER_WEIGHT * spread[~batch.is_event].mean()


def diversity_loss(logits: Tensor, batch: BagBatch) -> Tensor:
    """CU-Net's: heads `(heads, bags, clips)` pick different clips of an event, equally loudly."""
    logits, real = logits[:, batch.is_event], batch.real[batch.is_event]
    picks = logits.masked_fill(~real, -torch.inf).softmax(2)
    alike = torch.stack([cosine_similarity(a, b) for a, b in combinations(picks, 2)])
    norms: Tensor = torch.linalg.vector_norm(logits * real, dim=2)
    return alike.mean() + (norms - norms.mean(0)).abs().mean()


def clip_loss(scores: Tensor, labels: Tensor, kept: Tensor, weights: Tensor | float = 1) -> Tensor:
    """Cross-entropy to soft labels. Each bag counts the same, however long it is."""
    errors = binary_cross_entropy(scores.clamp(_SURE, 1 - _SURE), labels, reduction="none")
    return (weights * (errors * kept).sum(1) / kept.sum(1).clamp(min=1)).mean()


@torch.no_grad()
def certain_labels(teacher: Trainable, batch: BagBatch) -> tuple[Tensor, Tensor]:
    """CU-Net's: the mean score under dropout, and which clips it varies least for.

    Clips are ranked within their bag. Across bags the surest are those of the easiest scenes, and
    the student learns to tell scenes apart, not moments.
    """
    events = batch.events()
    hidden_state = teacher.train().begin(events)
    draws = torch.stack([teacher.finish(hidden_state, events).scores for _ in range(DRAWS)])
    variance = draws.var(0).masked_fill(~events.looked, torch.inf)
    sure = variance.argsort(dim=1).argsort(dim=1) < KEPT_SHARE * events.looked.sum(1, keepdim=True)
    kept = batch.looked.clone()
    kept[batch.is_event] = sure | (events.looked & events.timed[:, None])
    return _labels(draws.mean(0), batch), kept


@torch.no_grad()
def departure_labels(teacher: Trainable, batch: BagBatch) -> Tensor:
    """The teacher's score, times how far the clip is from the nearer of its bag's two ends.

    A recording of an incident mostly starts before it and ends after it. The teacher alone gives
    much the same score to all of a suspicious scene.
    """
    events = batch.events()
    scores = teacher.eval()(events).scores
    # A skipped clip has no features, so the ends are the first and last that were looked at.
    counted = events.looked.cumsum(1)
    ends = torch.stack([(counted > 0).int().argmax(1), counted.argmax(1)], 1)
    rows = events.rows * _scale(teacher)
    away = torch.cdist(rows, rows.take_along_dim(ends[..., None], 1)).amin(2)
    return _labels(scores * away, batch)


def _scale(teacher: Trainable) -> Tensor:
    return next(buffer for name, buffer in teacher.named_buffers() if name.endswith("scale"))


def _labels(evidence: Tensor, batch: BagBatch) -> Tensor:
    """The event bags' evidence, stretched to 0..1 in each. Stated times overrule it."""
    unseen = ~batch.looked[batch.is_event]
    least = evidence.masked_fill(unseen, torch.inf).amin(1, keepdim=True)
    most = evidence.masked_fill(unseen, -torch.inf).amax(1, keepdim=True)
    guessed = torch.zeros_like(batch.truth)
    guessed[batch.is_event] = torch.where(most > least, (evidence - least) / (most - least), 1)
    return torch.where(batch.timed[:, None], batch.truth, guessed.clamp(0, 1))
