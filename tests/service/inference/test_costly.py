"""Normal-only checkpoints in the inference role."""

import pytest

from oddframe.models.normal.runners.windows import WindowScorer
from support.checkpoints import window_checkpoint
from support.inference import camera, running
from support.programs import wait_for


@pytest.fixture
def mine(tmp_path):
    return str(window_checkpoint(tmp_path / "mine"))


@pytest.mark.parametrize("others", [["scene"], []])
def test_one_that_fails_stops_alone_says_why_and_is_tried_again(
    tmp_path, mine, others, monkeypatch
):
    with running(tmp_path, camera(detectors=[*others, mine]), retry_s=600) as rig:
        rig.feed()
        with monkeypatch.context() as patch:
            patch.setattr(WindowScorer, "push", lambda *_: 1 / 0)
            rig.feed()
        found = rig.detectors(until=lambda found: found["mine"].status == "unavailable")
        assert "ZeroDivisionError" in found["mine"].detail
        scene = [score for score in rig.bus.take_scores(0) if score.detector == "scene"]
        assert len(scene) == 8 * len(others)

        rig.role._slots["door"]._retry_at = 0
        rig.detectors(until=lambda found: found["mine"].status == "running")
        rig.feed()
        assert "mine" in {score.detector for score in rig.bus.take_scores(0)}


def test_a_damaged_one_in_the_config_leaves_the_camera_to_the_others(tmp_path):
    broken = str(window_checkpoint(tmp_path / "broken", b"noise"))
    with running(tmp_path, camera(detectors=["scene", broken])) as rig:
        rig.feed()

        assert "damaged" in rig.detectors()["broken"].detail
        assert {score.detector for score in rig.bus.take_scores(0)} == {"scene"}
        wait_for(lambda: rig.role.readiness().ready)
