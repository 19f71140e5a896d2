"""Normal-only checkpoints in the inference role."""

from itertools import groupby
from statistics import fmean
from types import SimpleNamespace

import pytest

from oddframe.models.detectors.normal.windows import WindowScorer
from oddframe.models.video.clip import CLIP_S
from oddframe.service.bus.base import CLIPS_PER_CAMERA
from oddframe.service.inference.shedding import OVERLOADED, LoadShedder, share_served
from support.checkpoints import window_checkpoint
from support.inference import camera, running
from support.programs import wait_for


@pytest.fixture
def mine(tmp_path):
    return str(window_checkpoint(tmp_path / "mine"))


@pytest.mark.parametrize(
    ("count", "load"), [(1, 0.5), (1, 1.2), (2, 1.5), (4, 1.2), (4, 2), (16, 3), (64, 1.2), (64, 5)]
)
def test_cameras_get_equal_shares_in_unbroken_runs_and_the_wait_stays_in_the_queue(count, load):
    cameras = [LoadShedder(f"camera-{number}") for number in range(count)]
    wait_s, waits_s, rounds = 0.0, [], []
    for _ in range(600):
        share = share_served([wait_s], CLIP_S)
        rounds.append(
            [each.budget(share, [SimpleNamespace(shed="in runs")]).runs for each in cameras]
        )
        wait_s = max(0.0, wait_s + CLIP_S * (0.3 + load * sum(rounds[-1]) / count - 1))
        waits_s.append(wait_s)

    turns = list(zip(*rounds, strict=True))
    shares = [sum(each) / len(each) for each in turns]
    assert max(shares) - min(shares) < 0.03
    assert min(shares) >= 0.9 * min(1, 0.7 / load)
    assert max(waits_s[50:]) < CLIPS_PER_CAMERA * CLIP_S
    assert fmean(len(list(run)) for each in turns for ran, run in groupby(each) if ran) > 2.5


def test_overload_sheds_it_and_says_so_while_scene_scores_every_clip(tmp_path, mine):
    with running(tmp_path, camera(detectors=["scene", mine]), shed_after_s=-60) as rig:
        rig.detectors(until=lambda found: found["mine"].status == "running")
        rig.feed(6)
        found = rig.detectors(until=lambda found: found["mine"].detail == OVERLOADED)

        names = [score.detector for score in rig.bus.streams.take_scores(0)]
        assert (found["scene"].detail, names.count("scene")) == ("", 6 * 4)
        assert rig.count("shed") == 6 - names.count("mine") / 4 >= 3
        assert OVERLOADED in rig.role.readiness().problems


@pytest.mark.parametrize("others", [["scene"], []])
def test_one_that_fails_stops_alone_says_why_and_is_tried_again(
    tmp_path, mine, others, monkeypatch
):
    with running(tmp_path, camera(detectors=[*others, mine]), retry_s=600) as rig:
        rig.detectors(until=lambda found: found["mine"].status == "running")
        rig.feed()
        with monkeypatch.context() as patch:
            patch.setattr(WindowScorer, "push", lambda *_: 1 / 0)
            rig.feed()
        found = rig.detectors(until=lambda found: found["mine"].status == "unavailable")
        assert "ZeroDivisionError" in found["mine"].detail
        scene = [score for score in rig.bus.streams.take_scores(0) if score.detector == "scene"]
        assert len(scene) == 8 * len(others)

        rig.role._workers["door"]._retry_at = 0
        rig.detectors(until=lambda found: found["mine"].status == "running")
        rig.feed()
        assert "mine" in {score.detector for score in rig.bus.streams.take_scores(0)}


def test_a_damaged_one_in_the_config_leaves_the_camera_to_the_others(tmp_path):
    broken = str(window_checkpoint(tmp_path / "broken", b"noise"))
    with running(tmp_path, camera(detectors=["scene", broken])) as rig:
        rig.feed()

        rig.detectors(until=lambda found: "damaged" in found["broken"].detail)
        assert {score.detector for score in rig.bus.streams.take_scores(0)} == {"scene"}
        wait_for(lambda: rig.role.readiness().ready)
