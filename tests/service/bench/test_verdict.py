"""The rule, and the search that applies it."""

import random

import pytest

from oddframe.service.bench.report import Report, as_json, as_text
from oddframe.service.bench.verdict import (
    MAX_TRIALS,
    Arrival,
    BenchTrial,
    best,
    lags_s,
    least_failed,
    missing_clips,
    search,
)
from oddframe.service.config.settings import MAX_CAMERAS


def trial(cameras=4, **changes):
    figures = {"seconds": 20, "clips": 2000, "dropped": 0, "lag_p50_s": 0.3, "lag_p95_s": 0.5}
    figures |= {"cores": 1.0, "publisher_cores": 0.0, "memory_mb_by_tenth": (500.0,) * 10}
    return BenchTrial(cameras, **figures | changes)


@pytest.mark.parametrize(
    ("changes", "sustained"),
    [
        ({}, True),
        ({"dropped": 1}, True),
        ({"dropped": 2}, False),
        ({"shed": 2}, False),
        ({"dropped": 1, "shed": 1}, False),
        ({"lag_p95_s": 1.99}, True),
        ({"lag_p95_s": 2.0}, False),
        ({"lag_p95_s": None}, False),
    ],
)
def test_the_rule(changes, sustained):
    assert trial(**changes).sustained is sustained


@pytest.mark.parametrize("seed", range(30))
def test_each_clip_without_a_result_is_missed_once(seed):
    chance = random.Random(seed)
    arrivals, removed = [], 0
    for camera in "abc":
        phase_s = chance.uniform(0, 1.6)
        for index in range(20):
            start_s = phase_s + 1.6 * index
            if 5 <= start_s <= 23 and chance.random() < 0.2:
                removed += 1
            else:
                arrivals.append(Arrival(camera, start_s, start_s + 1.6, 0.1))

    assert missing_clips(arrivals, 3, 5, 25) == removed


def test_a_camera_that_never_scored_misses_every_clip():
    assert missing_clips([Arrival("a", 0, 16, 0.1)], 3, 0, 16) == 20
    assert missing_clips([], 9, 0, 4.2) == 24


def test_lag_leaves_out_the_warm_up():
    arrivals = [Arrival("a", 0, 1.6, 9.0), Arrival("a", 1.6, 3.2, 0.25)]

    assert lags_s(arrivals, 2, 4) == (0.25, 0.25)
    assert lags_s(arrivals, 4, 6) == (None, None)


def machine(capacity):
    def run(count):
        lost = max(0, 1 - capacity / count)
        lag_s = 3.0 if lost else 0.5
        cores = min(2, 1.8 * count / max(capacity, 0.5))
        return trial(count, dropped=round(2000 * lost), lag_p95_s=lag_s, cores=cores)

    return run


@pytest.mark.parametrize("seed", range(60))
def test_the_search_brackets_the_capacity_from_a_rough_start(seed):
    chance = random.Random(seed)
    capacity = chance.randint(1, 200)

    trials = search(machine(capacity), round(capacity * chance.uniform(0.6, 1.5)), cores=2)

    assert 0.88 * capacity <= best(trials).cameras <= capacity < least_failed(trials).cameras
    assert len({each.cameras for each in trials}) == len(trials) <= MAX_TRIALS


def test_the_search_ends_at_both_limits():
    assert least_failed(search(machine(0), 30, cores=2)).cameras == 1
    assert best(search(machine(10**6), -3, cores=2)).cameras == MAX_CAMERAS


def test_the_report_is_about_the_largest_sustained_trial():
    trials = [trial(20, shed=50), trial(18, memory_mb_by_tenth=(660.0,) * 10), trial(16)]
    baseline = [trial(3), trial(4, lag_p95_s=5.0)]
    report = Report(2, 0, False, 1.0, False, trials, trial(2), baseline)

    figures, text = as_json(report), as_text(report)

    assert (figures["sustained_cameras"], figures["baseline_cameras"]) == (18, 3)
    assert (figures["times_baseline"], figures["mb_per_further_camera"]) == (6, 10)
    for words in ("18 cameras, and not 20", "3 cameras, and not 4", "GENERATED", "FILES"):
        assert words in text


def test_a_machine_that_sustains_nothing_gets_a_report():
    failed = [trial(1, lag_p50_s=None, lag_p95_s=None)]
    report = Report(1, 1, True, 1.0, False, failed, baseline_skipped="it needs torch")

    assert "sustains 0 cameras, and not 1" in as_text(report)
    assert "skipped: it needs torch" in as_text(report)
    assert as_json(report)["times_baseline"] is None
