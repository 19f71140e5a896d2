import json
import shutil

import pytest

from oddframe.models.checkpoints.checkpoint import (
    SHIPPED_EVENTS,
    check_destination,
    load_checkpoint,
)
from oddframe.models.errors import UserError
from support.scenes import clips_of, loaded_engine, replay, walker


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SHIPPED_EVENTS, tmp_path / "mine")


def edit(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_shipped_checkpoint_is_small_and_says_how_it_was_made():
    assert sum(path.stat().st_size for path in SHIPPED_EVENTS.iterdir()) < 5e6
    assert load_checkpoint(SHIPPED_EVENTS).manifest.command.startswith("oddframe train mcr fights")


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
