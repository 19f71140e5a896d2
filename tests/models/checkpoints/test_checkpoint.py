import json
import shutil

import numpy as np
import pytest

from oddframe.models.checkpoints.checkpoint import (
    SHIPPED_EVENTS,
    Checkpoint,
    Manifest,
    check_destination,
    load_checkpoint,
    save_checkpoint,
)
from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State
from oddframe.models.detectors.head import HeadDetector
from oddframe.models.video.clip import Span
from support.scenes import clips_of, loaded_engine, replay, walker


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SHIPPED_EVENTS, tmp_path / "mine")


def edit(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_shipped_checkpoint_is_small_and_says_how_it_was_made():
    assert sum(path.stat().st_size for path in SHIPPED_EVENTS.iterdir()) < 5e6
    assert load_checkpoint(SHIPPED_EVENTS).manifest.command.startswith("oddframe train mcr-lasting")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "Upgrade oddframe"),
        ({"threshold": 7}, "threshold"),
        ({"clip": {"fps": 30}}, "other clips"),
        ({"weights_sha256": "0"}, "damaged"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(copy, changes, message):
    edit(copy, **changes)

    with pytest.raises(UserError, match=message):
        load_checkpoint(copy)


def test_a_checkpoint_for_another_backbone_is_refused(copy):
    edit(copy, backbone={"name": "custom", "fingerprint": "0"})

    with pytest.raises(UserError, match="another backbone"):
        replay(loaded_engine(), clips_of(walker(1.6)), str(copy))


def test_training_will_not_write_among_other_files(tmp_path):
    (tmp_path / "manifest.json").write_text("someone else's")

    with pytest.raises(UserError, match="not a checkpoint"):
        check_destination(tmp_path)


def test_an_mcr_checkpoint_of_the_first_release_scores_as_it_did(tmp_path):
    """It has no `causal`, and 256 hidden units. The scores are from release 0.1.0."""
    random = np.random.default_rng(0)
    shapes = {"centre": 516, "scale": 516, "hidden.weight": (256, 516), "hidden.bias": 256}
    shapes |= {"score.weight": (1, 256), "score.bias": 1}
    shapes |= {"attention.weight": (4, 256), "attention.bias": 4}
    arrays = {name: random.normal(0, 0.1, shape).astype("f4") for name, shape in shapes.items()}
    manifest = Manifest(method="mcr", label="x", threshold=0.5, training_data="", command="")
    save_checkpoint(tmp_path, Checkpoint(manifest, State(arrays)))
    fields = json.loads((tmp_path / "manifest.json").read_text())
    del fields["causal"]
    (tmp_path / "manifest.json").write_text(json.dumps(fields))

    rows = random.normal(size=(3, 516)).astype("f4")
    scores = HeadDetector(load_checkpoint(tmp_path)).score_rows(rows, [Span(0, 1)] * 3)

    released = [0.5070609, 0.4785189, 0.5350686]
    assert [score.value for score in scores] == pytest.approx(released, abs=1e-6)
