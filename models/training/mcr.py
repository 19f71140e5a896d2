"""`oddframe train mcr`: fits the network, and takes its threshold from cameras held out."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch.nn.utils.rnn import pad_sequence

from oddframe.models.checkpoints.checkpoint import BackboneName, Checkpoint, Manifest
from oddframe.models.detectors.base import State
from oddframe.models.errors import UserError
from oddframe.models.features.backbone import Backbone
from oddframe.models.features.weights import DIMENSIONS
from oddframe.models.progress import track
from oddframe.models.settings import DEFAULT_BACKBONE
from oddframe.models.training.bags import MAX_BAG_CLIPS, Splicer
from oddframe.models.training.mcr_network import McrNetwork, mil_loss
from oddframe.models.training.pieces import Piece, extract_pieces
from oddframe.models.training.run import Run

STEPS, BAGS_PER_CLASS = 200, 30
LEARNING_RATE, WEIGHT_DECAY = 3e-3, 3e-2
# Each motion value's spread, against the whole embedding's. More makes any crowd a fight.
MOTION_SCALE = 0.25
_FOLDS = 5
# The threshold is passed by about this share of normal stretches from cameras that were held out.
_FALSE_ALARM_SHARE = 0.07


def train_mcr(run: Run) -> Checkpoint:
    labels = sorted({event.label for video in run.videos for event in video.events})
    if not labels:
        raise UserError("The train split has no event. With normal video only, train `scene`.")
    backbone = Backbone(run.backbone, run.device)
    videos = track(run.videos, "Embedding")
    pieces = [piece for video in videos for piece in extract_pieces(video, backbone)]
    if len({piece.is_event for piece in pieces}) < 2:
        raise UserError("`mcr` needs both normal footage and events in the train split.")
    peaks, truths = held_out_peaks(pieces, run.seed)
    threshold, metrics = 0.5, {}
    if truths.any() and not truths.all():
        threshold = float(np.clip(np.quantile(peaks[~truths], 1 - _FALSE_ALARM_SHARE), 0.5, 0.95))
        metrics = {
            "held_out_auc": float(roc_auc_score(truths, peaks)),
            "held_out_recall": float((peaks[truths] >= threshold).mean()),
            "held_out_false_alarms": float((peaks[~truths] >= threshold).mean()),
        }
    # A folder's path would tell whoever gets the checkpoint about this machine.
    name = DEFAULT_BACKBONE if run.backbone == DEFAULT_BACKBONE else "custom"
    manifest = Manifest(
        method="mcr",
        label=labels[0] if len(labels) == 1 else "event",
        threshold=round(threshold, 4),
        backbone=BackboneName(name=name, fingerprint=backbone.fingerprint),
        training_data=run.data,
        command=run.command,
        metrics={figure: round(value, 4) for figure, value in metrics.items()},
    )
    weights = {key: value.numpy() for key, value in fit(pieces, run.seed).state_dict().items()}
    return Checkpoint(manifest, State(weights))


def fit(pieces: Sequence[Piece], seed: int) -> McrNetwork:
    torch.manual_seed(seed)
    # The sums are too small to share out, and one thread gives the same weights on any machine.
    torch.set_num_threads(1)
    rows = torch.from_numpy(np.concatenate([piece.descriptors for piece in pieces]))
    rows = rows[rows.any(1)]
    spread = rows.var(0, correction=0) + 1e-6
    scale = MOTION_SCALE * spread.rsqrt()
    scale[:DIMENSIONS] = spread[:DIMENSIONS].sum().rsqrt()
    network = McrNetwork(rows.mean(0), scale)
    splicer = Splicer(pieces, np.random.default_rng(seed))
    _descend(network, splicer, network.parameters(), LEARNING_RATE, WEIGHT_DECAY)
    # Decay this strong is what carries the hidden layer over to other cameras, but it also leaves
    # every score near 0.5 and the attention even. The layers above are now fitted with far less.
    upper = [*network.score.parameters(), *network.attention.parameters()]
    _descend(network, splicer, upper, 10 * LEARNING_RATE, WEIGHT_DECAY / 100)
    return network.eval()


def _descend(
    network: McrNetwork,
    splicer: Splicer,
    parameters: Iterable[torch.nn.Parameter],
    rate: float,
    decay: float,
) -> None:
    optimiser = torch.optim.Adam(parameters, rate, weight_decay=decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    labels = torch.tensor([False, True]).repeat(BAGS_PER_CLASS)
    for _ in range(STEPS):
        bags = [torch.from_numpy(splicer.bag(bool(label))) for label in labels]
        lengths = torch.tensor([len(bag) for bag in bags])
        loss = mil_loss(network(pad_sequence(bags, batch_first=True)), lengths, labels)
        network.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()


def held_out_peaks(pieces: Sequence[Piece], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each stretch's highest score from a network that never saw its camera, and its label."""
    groups = np.random.default_rng(seed).permutation(sorted({piece.group for piece in pieces}))
    peaks, truths = [], []
    for fold in track(range(min(_FOLDS, len(groups))), "Validating"):
        held = set(groups[fold::_FOLDS])
        rest = [piece for piece in pieces if piece.group not in held]
        if len({piece.is_event for piece in rest}) < 2:
            continue
        network = fit(rest, seed).requires_grad_(False)
        for piece in pieces:
            if piece.group in held and not piece.mirrored:
                parts = torch.split(torch.from_numpy(piece.descriptors), MAX_BAG_CLIPS)
                peaks.append(max(network(part[None]).max().item() for part in parts))
                truths.append(piece.is_event)
    return np.array(peaks), np.array(truths, bool)
