"""How each event method is trained: its stages, losses and pseudo labels. Padding never counts.

`cu-mcr` multiplies the scores of CU-Net's two heads by each clip's distance from the nearer end of
its video, and trains a causal head on that. `mcr-lasting` learns single clips first, and then
how to mix MCR's means so that a lone clip is no event.

Departures from the papers, with their reasons:

- 128 hidden units (64 in `cu-mcr`), not 512 or 2,048, so that training takes minutes on a CPU.
- Adam with a cosine schedule, and a few hundred steps. Longer training learns which scenes look
  suspicious: AUC by video rises, and by frame falls. Hiding features from each bag slows that.
- Videos are not pooled to 32 segments, and MCR's attention reads the plain mean of the clips, so
  a head sees in training what it will see live.
- CU-Net's heads use AR-Net's losses, since the ranking loss gave worse pseudo labels. The
  diversity weight is 0.1: at 10 the heads learned nothing.

CU-Net's released code confirms its classifier's layers, its dropout and its memory. It has no
training code, so the diversity loss, the draws, the rounds and the share that is kept are this
project's. Whether MCR's edge means count padding is unconfirmed; here they do not.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, cosine_similarity

from oddframe.models.detectors.designs import DESIGNS, Design
from oddframe.models.training.events.bags import BagBatch
from oddframe.models.training.events.loop import TrainingLoop, TrainingStage
from oddframe.models.training.events.network import (
    Head,
    HeadEnsemble,
    HeadLayers,
    HeadOutput,
    Trainable,
)

STEPS, RATE = 300, 3e-4
STUDENT_STEPS, STUDENT_RATE = 700, 3e-3
UPPER_RATE = 3e-2
CUNET_HEADS, CUNET_ROUNDS, DIVERSITY_WEIGHT = 2, 2, 0.1
# The share of a bag that the loss reads. MCR's means already spread one clip's score over several.
ARNET_TOP, MCR_TOP = 1 / 4, 1 / 8
# Normal bags are easy. At full weight they teach which scenes are calm, not which moments.
NORMAL_BAG_WEIGHT = 0.3
NARROW_HEAD_START = 2.0
PAPER_DECAY = 5e-4
# Copies and splices add clips and no cameras, so it does not fall as they grow.
LASTING_DECAY = 0.025
ARNET_BUILD = HeadLayers(0.7, blinding=0.5)
SULTANI_BUILD = HeadLayers(0.6, neck=32)

CENTER_WEIGHT = 20.0
SMOOTHNESS_WEIGHT = SPARSITY_WEIGHT = 8e-5
_SURE = 1e-6

DRAWS = 10
KEPT_SHARE = 0.8


@dataclass(frozen=True, slots=True)
class HeadTrainer:
    """Builds and fits heads. `centre` and `scale` normalise the `clips` rows to learn from."""

    loop: TrainingLoop
    centre: Tensor
    scale: Tensor
    clips: int

    @property
    def decay(self) -> float:
        """Decay is a prior, so it weighs less as the footage grows."""
        return min(max(6 / self.clips, PAPER_DECAY), 0.03)

    @property
    def scarce(self) -> bool:
        """With minutes of footage, strong decay is what carries a head over to other cameras."""
        return self.decay > 10 * PAPER_DECAY

    def head(self, design: Design, build: HeadLayers) -> Head:
        build = replace(build, blinding=0) if self.scarce else build
        return Head(design, build, self.centre, self.scale)

    def fit(
        self,
        network: Trainable,
        title: str,
        loss: Callable[[HeadOutput, BagBatch], Tensor],
        student: bool = False,
    ) -> None:
        steps, rate = (STUDENT_STEPS, STUDENT_RATE) if student else (STEPS, RATE)
        self.loop.fit(network, TrainingStage(title, loss, steps, rate, self.decay))
        if self.scarce:
            # Such decay leaves every score near 0.5, so the upper layers are fitted again.
            for name, parameter in network.named_parameters():
                if not {"neck", "score", "attention", "distance"} & set(name.split(".")):
                    parameter.requires_grad_(False)
            upper = TrainingStage(f"{title}, upper layers", loss, STEPS, UPPER_RATE, PAPER_DECAY)
            self.loop.fit(network, upper)


def mil(trainer: HeadTrainer) -> Head:
    head = trainer.head(DESIGNS["mil"], SULTANI_BUILD)
    trainer.fit(head, "Ranking", lambda out, batch: ranking_loss(out.scores, batch))
    return head


def arnet(trainer: HeadTrainer, top: float = ARNET_TOP) -> Head:
    head = trainer.head(DESIGNS["arnet"], ARNET_BUILD)
    trainer.fit(head, "Training", lambda out, batch: top_share_loss(out.scores, batch, top))
    return head


def mcr(trainer: HeadTrainer, design: Design, attend: bool = True) -> Head:
    """Without `attend`, the means count equally: the paper's ablation."""
    head = trainer.head(design, ARNET_BUILD)
    assert head.attention
    if attend:
        # The wider windows blur a short event, so they have to earn their share.
        head.attention.bias.data[0] = NARROW_HEAD_START
    else:
        head.attention.requires_grad_(False).weight.zero_()

    def loss(out: HeadOutput, batch: BagBatch) -> Tensor:
        # On the means alone, the loss lets a clip's own score blur.
        own, refined = (top_share_loss(each, batch, MCR_TOP) for each in (out.base, out.scores))
        return own + refined

    trainer.fit(head, "Training", loss)
    return head


def mcr_lasting(trainer: HeadTrainer) -> Head:
    head = trainer.head(DESIGNS["mcr-lasting"], HeadLayers(0.5, hidden=64))
    assert head.attention
    head.attention.requires_grad_(False).weight.zero_()

    def own(out: HeadOutput, batch: BagBatch) -> Tensor:
        return shown_loss(out.base, batch)

    def refined(out: HeadOutput, batch: BagBatch) -> Tensor:
        peaks = (out.scores * batch.real).amax(1).clamp(_SURE, 1 - _SURE)
        return binary_cross_entropy(peaks, batch.is_event.float())

    trainer.loop.fit(head, TrainingStage("Clips", own, STEPS, STUDENT_RATE, LASTING_DECAY))
    head.requires_grad_(False)
    # One mix for all footage. Attention learns the widest mean for a camera that has long been
    # calm, and is then late for its first event.
    head.attention.bias.requires_grad_(True)
    trainer.loop.fit(head, TrainingStage("Means", refined, STEPS, UPPER_RATE, PAPER_DECAY))
    return head


def cunet(trainer: HeadTrainer) -> Head:
    teacher: Trainable = _ensemble(trainer)
    for round in range(1, CUNET_ROUNDS + 1):
        student = trainer.head(DESIGNS["cunet"], HeadLayers(0.8, neck=32))

        def loss(out: HeadOutput, batch: BagBatch, teacher: Trainable = teacher) -> Tensor:
            return clip_loss(out.scores, *certain_labels(teacher, batch))

        trainer.fit(student, f"Self-training {round} of {CUNET_ROUNDS}", loss, student=True)
        teacher = student
    return student


def cu_mcr(trainer: HeadTrainer) -> Head:
    teacher, student = (
        _ensemble(trainer),
        trainer.head(DESIGNS["cu-mcr"], HeadLayers(0.7, hidden=64)),
    )

    def loss(out: HeadOutput, batch: BagBatch) -> Tensor:
        labels = departure_labels(teacher, batch)
        weights = torch.where(batch.is_event, 1, NORMAL_BAG_WEIGHT)
        return clip_loss(out.scores, labels, batch.looked, weights)

    trainer.fit(student, "Self-training", loss, student=True)
    return student


def _ensemble(trainer: HeadTrainer) -> HeadEnsemble:
    heads = [trainer.head(Design(), SULTANI_BUILD) for _ in range(CUNET_HEADS)]
    ensemble = HeadEnsemble(heads)

    def loss(out: HeadOutput, batch: BagBatch) -> Tensor:
        apart = diversity_loss(out.logits, batch)
        return top_share_loss(out.scores, batch, ARNET_TOP) + DIVERSITY_WEIGHT * apart

    trainer.fit(ensemble, "Pseudo labels", loss)
    return ensemble


Recipe = Callable[[HeadTrainer], Head]
RECIPES: dict[str, Recipe] = {
    "mil": mil,
    "arnet": arnet,
    "mcr": partial(mcr, design=DESIGNS["mcr"]),
    "mcr-offline": partial(mcr, design=DESIGNS["mcr-offline"]),
    "mcr-lasting": mcr_lasting,
    "cunet": cunet,
    "cu-mcr": cu_mcr,
}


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


def shown_loss(scores: Tensor, batch: BagBatch) -> Tensor:
    """Cross-entropy of the clips that show the event, and of the rest, weighed equally.

    An event bag with no times shows it in its top quarter, and says nothing of the rest.
    """
    ranks = (scores * batch.real).argsort(dim=1, descending=True).argsort(dim=1)
    top = (ranks < ARNET_TOP * batch.real.sum(1, keepdim=True)) & batch.is_event[:, None]
    shows = torch.where(batch.timed[:, None], batch.truth > 0, top)
    calm = ~shows & (batch.timed | ~batch.is_event)[:, None]
    errors = -torch.where(shows, scores, 1 - scores).clamp(min=_SURE).log()
    sides = (shows & batch.looked, calm & batch.looked)
    return torch.stack([errors[side].sum() / side.sum().clamp(min=1) for side in sides]).mean()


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
