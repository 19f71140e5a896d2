import numpy as np
import pytest
import torch

from oddframe.models.checkpoints.checkpoint import Checkpoint, Manifest
from oddframe.models.detectors.base import State
from oddframe.models.detectors.mcr import McrDetector
from oddframe.models.features.descriptor import DESCRIPTOR_SIZE
from oddframe.models.training import mcr
from oddframe.models.training.bags import Splicer
from oddframe.models.training.mcr_network import McrNetwork, mil_loss
from oddframe.models.training.pieces import Piece, _mirror
from oddframe.models.video.clip import Span
from support.scenes import clips_of, walker


def pieces(seed=0, count=24):
    """Events differ from normal clips in their first values."""
    random, made = np.random.default_rng(seed), []
    for number in range(count):
        rows = random.normal(0, 1, (2, DESCRIPTOR_SIZE)).astype("f4")
        rows[:, :40] += 2 * (number % 2)
        made.append(Piece(rows, bool(number % 2), f"camera{number // 8}", False))
    return made


@pytest.mark.parametrize("seed", range(3))
def test_the_served_scores_are_the_trained_ones(seed):
    torch.manual_seed(seed)
    network = McrNetwork(torch.randn(DESCRIPTOR_SIZE), 3 * torch.rand(DESCRIPTOR_SIZE)).eval()
    rows = torch.randn(50, DESCRIPTOR_SIZE) * (torch.rand(50, 1) > 0.3)
    manifest = Manifest(method="mcr", label="x", threshold=0.5, training_data="", command="")
    weights = State({name: value.numpy() for name, value in network.state_dict().items()})
    detector = McrDetector(Checkpoint(manifest, weights))
    scorer = detector.start(None)

    clips = [detector.score_clip(row.numpy() if row.any() else None, None) for row in rows]
    served = [scorer.push(Span(0, 1), clip)[0].value for clip in clips]

    assert served == pytest.approx(network(rows[None])[0].tolist(), abs=1e-5)


def test_the_loss_reads_the_top_quarter_and_ignores_padding():
    scores = torch.tensor([[0.1, 0.8, 0.2, 0.6, 0.3, 0.99], [0.2, 0.4, 0.99, 0.99, 0.99, 0.99]])

    loss = mil_loss(scores, torch.tensor([5, 2]), torch.tensor([True, False]))

    dmil = -(np.log([0.8, 0.6]).mean() + np.log(1 - 0.4)) / 2
    assert loss.item() == pytest.approx(dmil + 20 * 0.01)


def test_an_event_is_a_quarter_of_its_bag_and_absent_from_normal_ones():
    splicer = Splicer(pieces(), np.random.default_rng(0))

    for is_event in [False, True] * 50:
        events = splicer.bag(is_event)[:, :40].mean(1) > 1
        assert events.mean() == (0.25 if is_event else 0)


def test_training_is_seeded_and_carries_over_to_unseen_cameras(monkeypatch):
    monkeypatch.setattr(mcr, "STEPS", 20)

    peaks, truths = mcr.held_out_peaks(pieces(), seed=1)

    assert len(peaks) == 24
    assert peaks[truths].min() > peaks[~truths].max()
    assert (mcr.held_out_peaks(pieces(), seed=1)[0] == peaks).all()


def test_a_mirrored_clip_keeps_its_colours():
    (clip,) = clips_of(walker(1.6))

    assert (_mirror(clip).rgb(3) == clip.rgb(3)[:, ::-1]).all()
