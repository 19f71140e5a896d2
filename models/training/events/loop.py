"""The training loop, and the held-out footage that picks its weights and the threshold."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from torch import Tensor

from oddframe.models.checkpoints.state import load_state, save_state
from oddframe.models.core.errors import UserError
from oddframe.models.core.progress import track
from oddframe.models.core.types import State
from oddframe.models.training.events.bags import (
    MAX_BAG_CLIPS,
    Bag,
    BagBatch,
    BagSampler,
    FeatureStore,
    Piece,
    batch_of,
)
from oddframe.models.training.events.network import HeadOutput, Trainable

log = logging.getLogger(__name__)

HELD_SHARE = 0.12
_ENOUGH_CAMERAS = 5
# No causal design reads further back: attention over hidden vectors that each read their own past.
_CONTEXT_CLIPS = 64
# The threshold is passed by about this share of held-out normal stretches, or fewer.
_FALSE_ALARM_SHARE = 0.07

CHECK_EVERY_STEPS = 50

Tensors = dict[str, Tensor]


@dataclass(frozen=True, slots=True)
class ValidationSplit:
    """The pieces to fit and those `held` out, of both classes or none. `by` says how it was cut."""

    fitted: list[Piece]
    held: list[Piece]
    by: str


def split_pieces(pieces: Sequence[Piece], seed: int) -> ValidationSplit:
    """The data set's own `val` videos. Unless they have both classes, cameras or videos too."""
    given = [piece for piece in pieces if piece.video.split == "val"]
    rest = [piece for piece in pieces if piece.video.split != "val"]
    if has_both_classes(given):
        return ValidationSplit(rest, given, "the val split")
    cameras = {piece.video.camera for piece in rest} - {""}
    for by in ("camera", "video")[len(cameras) < _ENOUGH_CAMERAS :]:
        groups: dict[str, list[Piece]] = defaultdict(list)
        for piece in rest:
            groups[piece.group if by == "camera" else str(piece.video.path)].append(piece)
        held = _hold(list(groups.values()), seed)
        if has_both_classes(given + held):
            starts = {piece.start for piece in held}
            return ValidationSplit(
                [piece for piece in rest if piece.start not in starts], given + held, by
            )
    return ValidationSplit(list(pieces), [], "")


def has_both_classes(pieces: Sequence[Piece]) -> bool:
    return len({piece.is_event for piece in pieces}) == 2


def _hold(groups: list[list[Piece]], seed: int) -> list[Piece]:
    """Groups in a drawn order until each class has its share, but never over a third of one."""
    totals = Counter(piece.is_event for group in groups for piece in group)
    taken, held = Counter[bool](), []
    for place in np.random.default_rng(seed).permutation(len(groups)):
        own = Counter(piece.is_event for piece in groups[place])
        wanted = any(taken[kind] < HELD_SHARE * totals[kind] for kind in own)
        if wanted and all(3 * (taken[kind] + own[kind]) <= totals[kind] for kind in own):
            taken += own
            held += groups[place]
    return held


@dataclass(frozen=True, slots=True, eq=False)
class HeldOutPeaks:
    """The highest score of each held-out event, and of each normal stretch."""

    events: NDArray[np.float64]
    normal: NDArray[np.float64]

    def auc(self) -> float:
        truth = np.repeat([True, False], [len(self.events), len(self.normal)])
        return float(roc_auc_score(truth, np.concatenate([self.events, self.normal])))

    def standard_error(self) -> float:
        """Of the AUC; an upper bound."""
        auc = self.auc()
        return float(np.sqrt(auc * (1 - auc) / min(len(self.events), len(self.normal))))

    def threshold(self) -> float:
        """A few calm normal videos would set it just over their noise, so it has a floor."""
        rare = np.quantile(self.normal, 1 - _FALSE_ALARM_SHARE)
        return round(float(np.clip(rare, 0.5, 0.95)), 4)


def measure_peaks(
    network: Trainable, store: FeatureStore, pieces: Sequence[Piece], device: str
) -> HeldOutPeaks:
    """A longer stretch peaks higher by chance, so normal ones are made as long as events."""
    least = float(np.median([piece.clips for piece in pieces if piece.is_event]))
    events: dict[int, float] = defaultdict(float)
    normal, peak, clips = [], 0.0, 0
    for piece, scores in _scores(network.eval(), store, pieces, device):
        if piece.is_event:
            events[piece.start] = max(events[piece.start], *scores)
            continue
        peak, clips = max(peak, *scores), clips + len(scores)
        if clips >= least:
            normal.append(peak)
            peak, clips = 0.0, 0
    return HeldOutPeaks(np.array(list(events.values())), np.array(normal or [peak]))


@torch.no_grad()
def _scores(
    network: Trainable, store: FeatureStore, pieces: Sequence[Piece], device: str
) -> Iterator[tuple[Piece, list[float]]]:
    """A bag's length at a time, each after the footage that would have come before it live."""
    parts = ((piece, first) for piece in pieces for first in range(0, piece.clips, MAX_BAG_CLIPS))
    while group := list(islice(parts, 32)):
        leads = [min(_CONTEXT_CLIPS, piece.place + first) for piece, first in group]
        bags = [
            Bag(
                store.read(p.start + first - lead, lead + min(MAX_BAG_CLIPS, p.clips - first)),
                False,
            )
            for (p, first), lead in zip(group, leads, strict=True)
        ]
        scores = network(batch_of(bags, device)).scores.tolist()
        for (piece, _), lead, bag, own in zip(group, leads, bags, scores, strict=True):
            yield piece, own[lead : len(bag.rows)]


@dataclass(frozen=True, slots=True)
class TrainingStage:
    """One run of Adam, with a cosine schedule, on the parameters that need a gradient."""

    title: str
    loss: Callable[[HeadOutput, BagBatch], Tensor]
    steps: int
    rate: float
    decay: float


class TrainingLoop:
    """Fits stage after stage. Each step's randomness comes from the seed and its number alone, so a
    run that resumes from the files in `folder` ends with the same weights as one that never
    stopped.
    """

    def __init__(
        self,
        store: FeatureStore,
        split: ValidationSplit,
        seed: int,
        device: str,
        folder: Path,
        sampler: type[BagSampler] = BagSampler,
    ) -> None:
        self._store, self._held, self._sampler = store, split.held, sampler(store, split.fitted)
        self._seed, self._device, self._folder = seed, device, folder
        self._stages = 0
        self._reseed(0)

    def fit(self, network: Trainable, stage: TrainingStage) -> None:
        """Leaves the latest weights that held-out footage cannot tell from the best ones."""
        self._stages += 1
        path = self._folder / f"stage{self._stages}.safetensors"
        network.to(self._device)
        fitted = [parameter for parameter in network.parameters() if parameter.requires_grad]
        optimiser = torch.optim.Adam(fitted, stage.rate, weight_decay=stage.decay, fused=True)
        done, bar, picked = _resume(path, network, optimiser)
        for step in track(range(done + 1, stage.steps + 1), stage.title):
            batch = batch_of(self._sampler.draw(self._reseed(step)), self._device)
            optimiser.param_groups[0]["lr"] = stage.rate * _cosine((step - 1) / stage.steps)
            optimiser.zero_grad()
            torch.autograd.backward(stage.loss(network.train()(batch), batch))
            optimiser.step()
            if step % CHECK_EVERY_STEPS and step < stage.steps:
                continue
            auc = 0.0
            if self._held:
                peaks = measure_peaks(network, self._store, self._held, self._device)
                auc = peaks.auc()
                bar = max(bar, auc - peaks.standard_error())
            if auc >= bar:
                picked = {name: value.clone() for name, value in network.state_dict().items()}
            _save(path, network, optimiser, picked, {"step": step, "bar": bar})
        network.load_state_dict(picked)
        network.eval()
        self._reseed(0)

    def _reseed(self, step: int) -> int:
        seed = int(np.random.SeedSequence([self._seed, self._stages, step]).generate_state(1)[0])
        torch.manual_seed(seed)
        return seed


def _cosine(share: float) -> float:
    return float(1 + np.cos(np.pi * share)) / 2


def _save(
    path: Path,
    network: Trainable,
    optimiser: torch.optim.Adam,
    picked: Tensors,
    values: dict[str, float],
) -> None:
    groups = {"now": network.state_dict(), "picked": picked, **optimiser.state_dict()["state"]}
    arrays = {
        f"{group}/{name}": value.cpu().numpy()
        for group, tensors in groups.items()
        for name, value in tensors.items()
    }
    save_state(path, State(arrays, values))


def _resume(
    path: Path, network: Trainable, optimiser: torch.optim.Adam
) -> tuple[int, float, Tensors]:
    """The steps done, the held-out AUC to reach, and the weights picked so far."""
    if not path.exists():
        return 0, 0.0, {}
    try:
        state = load_state(path)
    except UserError:
        log.warning("The saved progress in %s is damaged; this stage starts again", path)
        return 0, 0.0, {}
    groups: dict[str, Tensors] = {}
    for key, array in state.arrays.items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = torch.tensor(array)
    network.load_state_dict(groups.pop("now"))
    picked = groups.pop("picked")
    moments = {int(place): tensors for place, tensors in groups.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    log.warning("Resuming after step %d of this stage", state.values["step"])
    return state.values["step"], state.values["bar"], picked
