"""The last step of shedding, on a model of a machine and then in the real role."""

import random

import pytest

from oddframe.models.video.clip import CLIP_S
from oddframe.service.alerts.health import HealthTracker, WatchdogTiming
from oddframe.service.bus.base import CLIPS_PER_CAMERA
from oddframe.service.inference import capacity
from oddframe.service.inference.capacity import CameraShedder
from oddframe.service.inference.events import AlertEventBuilder
from oddframe.service.inference.shedding import UNWATCHED, share_served
from support.inference import camera, running
from support.programs import wait_for


def play(count, load_at, sheddable, rounds, seed=0):
    """For each round, how many were watched, and whether video was lost. A load of 1 just fits."""
    rng, shedder, wait_s, history = random.Random(seed), CameraShedder(), 0.0, []
    cameras = [f"cam{number}" for number in range(count)]
    for number in range(rounds):
        watched = [name for name in cameras if name not in shedder.unwatched]
        cost = 1 - sheddable + sheddable * share_served([wait_s], CLIP_S)
        load = load_at(number) * cost * len(watched) / count * rng.uniform(0.9, 1.1)
        wait_s = max(0.0, wait_s + CLIP_S * (load - 1))
        history.append((len(watched), wait_s > CLIPS_PER_CAMERA * CLIP_S))
        wait_s = min(wait_s, CLIPS_PER_CAMERA * CLIP_S)
        for name in watched:
            shedder.hear(name, wait_s - CLIP_S)
        shedder.review(number * CLIP_S, cameras, lambda name: 0)
    return history


@pytest.mark.parametrize("count", [4, 40, 300])
@pytest.mark.parametrize(("load", "sheddable"), [(2, 0), (2, 0.5), (4, 0.5), (1.25, 0)])
def test_most_that_fit_are_watched_and_lose_no_video(count, load, sheddable):
    settled = play(count, lambda _: load, sheddable, 3000, seed=count)[60:]
    fitting = min(count, count / (load * (1 - sheddable)))
    assert min(watched for watched, _ in settled) >= int(0.6 * fitting)
    assert sum(lost for _, lost in settled) < 0.01 * len(settled)


def test_no_camera_goes_while_shedding_the_networks_is_enough_or_for_one_stall():
    assert set(play(40, lambda _: 1.5, 0.6, 500)) == {(40, False)}
    assert {watched for watched, _ in play(40, lambda n: 9 if n == 50 else 0.3, 0.5, 99)} == {40}


def test_they_all_come_back_when_the_load_has_passed():
    history = play(40, lambda number: 3 if number < 100 else 0.5, 0.2, 500)
    assert (history[99][0] < 20, history[-1][0]) == (True, 40)


def test_one_slow_camera_costs_no_other_its_place_and_the_last_is_never_given_up():
    for waits_s in ({"slow": 9, "a": -1, "b": -1}, {"slow": 9}):
        shedder = CameraShedder()
        for now in range(100):
            for name, wait_s in waits_s.items():
                shedder.hear(name, wait_s)
            shedder.review(now, waits_s, lambda name: 0)
        assert not shedder.unwatched


def test_the_pile_that_loading_a_model_leaves_costs_no_camera():
    shedder, cameras = CameraShedder(), ["a", "b"]
    for now in range(100):
        for name in cameras:
            shedder.hear(name, 5 if now < 62 else 0)
        if now < 50:
            shedder.excuse(now)
        shedder.review(now, cameras, lambda name: 0)
        assert not shedder.unwatched


def test_the_role_keeps_the_camera_with_a_rule_and_the_api_names_the_other(tmp_path, monkeypatch):
    monkeypatch.setattr(capacity, "WINDOW_S", 0.5)
    # An open alert would outrank the rule.
    monkeypatch.setattr(AlertEventBuilder, "ids", lambda self: set())
    guarded = camera("gate", rules={"intruder": {"object": "person"}})
    with running(tmp_path, camera("hall"), guarded, shed_after_s=-60) as rig:
        wait_for(lambda: rig.put("hall") or rig.put("gate") or rig.role.unwatched)
        assert list(rig.role.unwatched) == ["hall"]
        wait_for(lambda: f"camera hall: {UNWATCHED}" in rig.role.readiness().problems)
        wait_for(lambda: any(report.unwatched for report in rig.bus.streams.reports()))

        health = HealthTracker(WatchdogTiming(), lambda camera: "")
        health.hear_reports(rig.bus.streams.reports())
        hall, gate = map(health.condition, ("hall", "gate"))
        assert (hall.status, hall.detail, gate.status) == ("offline", UNWATCHED, "connecting")
