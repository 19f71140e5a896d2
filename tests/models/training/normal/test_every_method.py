"""What every normal-only method can do after a little training. The contract suite has the rest."""

from dataclasses import replace
from pathlib import Path

import pytest
from sklearn.metrics import roc_auc_score

import oddframe.models
from oddframe.models.checkpoints.checkpoint import CheckpointBundle, load_checkpoint
from oddframe.models.core.types import State
from oddframe.models.detectors.catalogue import find_detector
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.observation import Observation
from oddframe.models.pipeline.engine import Engine
from oddframe.models.training.normal.methods import normal_methods
from oddframe.models.video.files import read_clips
from support.methods import CART_S, HEIGHT, WIDTH, cart_box, dataset, trained
from support.scenes import replay


@pytest.fixture(scope="module", params=normal_methods())
def folder(request, tmp_path_factory):
    return trained(request.param, tmp_path_factory)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return list(read_clips(dataset(tmp_path_factory) / "cart.mp4"))


def test_a_planted_anomaly_ranks_above_normal_frames_and_has_a_box(folder, clips):
    scores = replay(Engine(), clips, str(folder))

    planted = [score.span.start_s > CART_S[0] - 0.01 for score in scores]
    assert roc_auc_score(planted, [score.value for score in scores]) >= 0.9
    peak = max(scores, key=lambda score: score.value)
    assert peak.value >= peak.threshold
    left, top, right, bottom = peak.boxes[0]
    first, last = cart_box(peak.span.start_s - 1), cart_box(peak.span.end_s)
    assert first[0] <= WIDTH * (left + right) / 2 <= last[2]
    assert first[1] <= HEIGHT * (top + bottom) / 2 <= last[3]


def test_a_gap_leaves_no_context_and_a_new_view_cannot_alert(folder, clips):
    detector = find_detector(str(folder), ()).build(None)
    before, cart = (Observation(c, measure_motion(c), learn=False) for c in (clips[3], clips[4]))

    def run(scorer, seen):
        return scorer.push(seen.clip.span, detector.encode([seen])[0]) + scorer.flush()

    used, turned = detector.start(None), detector.start(State())
    run(used, before)

    assert run(used, cart) == run(detector.start(None), cart)
    assert used.flush() == []
    assert all(score.learning for score in run(turned, replace(cart, learn=True)))
    assert 0 < turned.progress() < 1


def test_its_checkpoint_can_be_deployed_and_tells_nothing_of_this_machine(folder):
    bundle = CheckpointBundle.read(folder)

    for place in (folder.parent, Path(oddframe.models.__file__).parents[1], "site-packages"):
        assert str(place).encode() not in bundle.weights + bundle.manifest
    assert load_checkpoint(folder).manifest.backbone is None
