"""How each event method is trained.

`cu-mcr` multiplies the scores of CU-Net's two heads by each clip's distance from the nearer end of
its video, and trains a causal head on that.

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

import torch
from torch import Tensor

from oddframe.models.detectors.designs import DESIGNS, Design
from oddframe.models.training.events.bags import BagBatch
from oddframe.models.training.events.loop import TrainingLoop, TrainingStage
from oddframe.models.training.events.losses import (
    certain_labels,
    clip_loss,
    departure_labels,
    diversity_loss,
    ranking_loss,
    top_share_loss,
)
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
ARNET_BUILD = HeadLayers(0.7, blinding=0.5)
SULTANI_BUILD = HeadLayers(0.6, neck=32)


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
    "cunet": cunet,
    "cu-mcr": cu_mcr,
}
