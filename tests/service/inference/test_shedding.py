from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import pytest

from oddframe.models.pipeline.camera import Result
from oddframe.service.inference.shedding import OVERLOADED, LoadShedder, share_served
from support.inference import HollowEngine, camera, running
from support.programs import wait_for

CLIP_S = 1.6


def embeds(shedder, share):
    """Plays a clip with motion, which has the backbone if it may."""
    budget = shedder.budget(share, [])
    seen = SimpleNamespace(embedding=[1.0] if budget.backbone else None)
    return not shedder.settle(budget, Result([], [], seen=seen), wanted_backbone=True)


@pytest.mark.parametrize("backbone_load", [0.5, 1.2, 3, 5])
def test_the_wait_settles_inside_the_queue_and_every_camera_gets_the_same_share(backbone_load):
    cameras = [LoadShedder(f"camera-{number}") for number in range(64)]
    wait_s, waits_s, looks = 0.0, [], [0] * len(cameras)
    for _ in range(400):
        share, looked = share_served([wait_s], CLIP_S), 0
        for number, shedder in enumerate(cameras):
            if embeds(shedder, share):
                looks[number] += 1
                looked += 1
        round_s = CLIP_S * (0.3 + backbone_load * looked / len(cameras))
        wait_s = max(0.0, wait_s + round_s - CLIP_S)
        waits_s.append(wait_s)

    assert max(looks) - min(looks) <= 1
    assert min(looks) >= 0.95 * 400 * min(1, 0.7 / backbone_load)
    assert max(waits_s[50:]) < 4 * CLIP_S
    assert max(abs(b - a) for a, b in pairwise(waits_s[50:])) < CLIP_S


@pytest.mark.parametrize(
    ("share", "backbone", "runs"),
    [(1, True, 64), (1 / 4, True, 64), (1 / 16, True, 16), (1 / 4, False, 16)],
)
def test_objects_are_shed_after_the_backbone_or_at_once_if_there_is_none(share, backbone, runs):
    shedder, specs = LoadShedder("door"), [SimpleNamespace(shed="", needs_backbone=backbone)]
    ran = shed = 0
    for _ in range(64):
        budget = shedder.budget(share, specs)
        frames = [SimpleNamespace(detected=budget.objects)] * 2
        seen = SimpleNamespace(embedding=None, objects=frames, motion=SimpleNamespace(still=False))
        result = Result([], [], seen=seen)
        shed += shedder.settle(budget, result, wanted_backbone=False, wanted_objects=True)
        ran += budget.objects

    assert (ran, shed, shedder.sheds_objects) == (runs, 64 - runs, runs < 64)


def test_a_camera_that_was_still_has_a_look_in_hand_but_cannot_hoard():
    shedder = LoadShedder("door")
    for _ in range(100):
        shedder.budget(0.05, [])
    looks = 0
    while embeds(shedder, 0.01):
        looks += 1
    assert looks in (1, 2)


@pytest.mark.parametrize("late_in", ["the queue", "ingest"])
def test_scene_scores_every_late_clip_and_the_reports_say_that_the_backbone_did_not(
    tmp_path, late_in
):
    engine, both = HollowEngine(), camera(detectors=["scene", "prompts"])
    asked = engine.asked
    after_s, unread_s = (-60, 0) if late_in == "the queue" else (600, 300)
    with running(tmp_path, both, engine=engine, shed_after_s=after_s) as rig:
        put_clip = rig.bus.streams.put_clip
        rig.bus.streams.put_clip = lambda item: put_clip(replace(item, unread_s=unread_s))
        wait_for(lambda: rig.role.readiness().ready)
        rig.feed(3)
        wait_for(lambda: OVERLOADED in rig.role.readiness().problems)
        wait_for(lambda: [report for report in rig.bus.streams.reports() if report.overloaded])

        assert rig.count("shed") == asked.count(False) >= 2
        seconds = [
            (score.end - score.start).total_seconds() for score in rig.bus.streams.take_scores(0)
        ]
        assert sum(seconds) == pytest.approx(3 * CLIP_S, abs=0.01)
