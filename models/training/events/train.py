"""From videos with video-level labels to the checkpoint of a weakly supervised method."""

import hashlib
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import torch
from torch import Tensor

from oddframe.models.backbones.backbone import Backbone, torch_device
from oddframe.models.backbones.xclip_weights import cache_folder
from oddframe.models.checkpoints.checkpoint import PRECOMPUTED, BackboneName, Checkpoint, Manifest
from oddframe.models.core.errors import UserError
from oddframe.models.core.progress import track
from oddframe.models.core.settings import DEFAULT_BACKBONE
from oddframe.models.core.types import Floats, State
from oddframe.models.detectors.designs import DESIGNS
from oddframe.models.detectors.fights import FIGHT, fight_sentences
from oddframe.models.detectors.prompts import ORDINARY
from oddframe.models.perception.observation import MOTION_VALUES
from oddframe.models.training.events.bags import (
    MAX_BAG_CLIPS,
    BagSampler,
    FeatureStore,
    LastingBagSampler,
    Piece,
    feature_blocks,
)
from oddframe.models.training.events.loop import (
    TrainingLoop,
    has_both_classes,
    measure_peaks,
    split_pieces,
)
from oddframe.models.training.events.recipes import RECIPES, HeadTrainer, Recipe
from oddframe.models.training.feature_cache import extract
from oddframe.models.training.run import TrainingRun

log = logging.getLogger(__name__)

# Each motion value's spread, against the whole embedding's. More makes any crowd a fight.
MOTION_SCALE = 0.25
# `fights.py` doubts such crowds itself.
_FIGHT_MOTION_SCALE = 0.45


def train_events(run: TrainingRun, method: str, recipe: Recipe | None = None) -> Checkpoint:
    """`recipe` replaces the method's own, for an ablation."""
    if not any(video.events for video in run.videos):
        raise UserError("The train split has no event. With normal video only, train `scene`.")
    device, design = torch_device(run.device), DESIGNS[method]
    labels = {event.label for video in run.videos for event in video.events}
    work = cache_folder() / "training"
    work.mkdir(parents=True, exist_ok=True)
    # Not in the system's temporary folder, which is often held in memory.
    with TemporaryFile(dir=work) as scratch:
        store = FeatureStore(scratch)
        backbone, sentences = _fill(store, run, of_fights=design.lasting and labels == {FIGHT})
        key = ascii((method, recipe, run.seed, store.fingerprint, _code())).encode()
        folder = work / hashlib.sha256(key).hexdigest()[:32]
        split = split_pieces(store.pieces, run.seed)
        if not has_both_classes(split.fitted):
            raise UserError(f"`{method}` needs both normal footage and events in the train split.")
        if not split.held:
            log.warning("There are too few videos to hold any out, so the threshold is 0.5")
        # The sums are too small to share out, and the weights must not vary with the core count.
        torch.set_num_threads(1)
        motion_values = 0 if backbone.name == PRECOMPUTED else MOTION_VALUES
        sampler = LastingBagSampler if design.lasting else BagSampler
        loop = TrainingLoop(store, split, run.seed, device, folder, sampler)
        motion_scale = _FIGHT_MOTION_SCALE if sentences else MOTION_SCALE
        trainer = HeadTrainer(
            loop, *_normalisation(store, split.fitted, motion_values, motion_scale)
        )
        head = (recipe or RECIPES[method])(trainer)
        peaks = measure_peaks(head, store, split.held, device) if split.held else None
    shutil.rmtree(folder, ignore_errors=True)
    threshold, metrics, data = 0.5, {}, run.data
    if peaks:
        held = len({piece.video.path for piece in split.held})
        data = f"{data}, {held} of them held out by {split.by}"
        # The peaks are the head's alone, and what revises it is set for even odds.
        threshold = threshold if sentences else peaks.threshold()
        metrics = {
            "held_out_auc": peaks.auc(),
            "held_out_recall": float((peaks.events >= threshold).mean()),
            "held_out_false_alarms": float((peaks.normal >= threshold).mean()),
        }
    manifest = Manifest(
        method=method,
        causal=design.causal,
        label=labels.pop() if len(labels) == 1 else "event",
        threshold=threshold,
        backbone=backbone,
        training_data=data,
        command=run.command,
        metrics={figure: round(value, 4) for figure, value in metrics.items()},
    )
    return Checkpoint(manifest, State(head.export() | sentences))


def _fill(
    store: FeatureStore, run: TrainingRun, *, of_fights: bool
) -> tuple[BackboneName, dict[str, Floats]]:
    """Returns the backbone, and the sentences that go with a head of fights on the default one."""
    precomputed = [video for video in run.videos if video.features]
    if not precomputed:
        backbone = Backbone(run.backbone, run.device)
        for extracted in extract(run.videos, backbone):
            store.add(extracted.video, extracted.blocks())
        name = BackboneName(name=backbone.name, fingerprint=backbone.fingerprint)
        if of_fights and backbone.name == DEFAULT_BACKBONE:
            return name, fight_sentences(backbone.embed_sentences, ORDINARY)
        return name, {}
    if len(precomputed) < len(run.videos):
        raise UserError(
            f"{precomputed[0].path} holds precomputed features, and other videos are footage. "
            "Train on one kind."
        )
    for video in track(precomputed, "Reading"):
        store.add(video, feature_blocks(video))
    return BackboneName(name=PRECOMPUTED, fingerprint=str(store.width)), {}


def _normalisation(
    store: FeatureStore, pieces: Sequence[Piece], motion_values: int, motion_scale: float
) -> tuple[Tensor, Tensor, int]:
    """Centre, scale and count of the rows. The embedding gets one scale, for a total variance of 1:
    scaling each value by itself costs a point or two of AUC."""
    count, sums, squares = 0, np.zeros(store.width), np.zeros(store.width)
    for piece in pieces:
        for first in range(0, piece.clips, MAX_BAG_CLIPS):
            rows = store.read(piece.start + first, min(MAX_BAG_CLIPS, piece.clips - first))
            count += int(rows.any(1).sum())
            sums += rows.sum(0, np.float64)
            squares += np.square(rows, dtype=np.float64).sum(0)
    if not count:
        raise UserError("Every row of the training features is zero. Extract them again.")
    centre = sums / count
    spread = np.maximum(squares / count - centre**2, 0) + 1e-6 * (squares / count).mean()
    scale = motion_scale / np.sqrt(spread)
    embedding = slice(store.width - motion_values)
    scale[embedding] = 1 / np.sqrt(spread[embedding].sum())
    return torch.tensor(centre).float(), torch.tensor(scale).float(), count


def _code() -> list[bytes]:
    """Progress that other training code saved must not be resumed."""
    return [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
