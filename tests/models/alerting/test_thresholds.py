import runpy
from pathlib import Path

import numpy as np
import pytest

from oddframe.models.alerting.peaks import DAY_S, MEMORY_S, PeakHistogram
from oddframe.models.alerting.thresholds import ScoreJudge, Thresholds
from oddframe.models.detectors.base import Score
from oddframe.models.video.clip import Span

BENCHMARK = runpy.run_path(Path(__file__).parents[3] / "benchmarks/thresholds.py")
simulate, BOUNDS = BENCHMARK["simulate"], BENCHMARK["BOUNDS"]
HOUR = 450


class Camera:
    """Takes one score for every 8 s, so that days pass quickly."""

    def __init__(self, *kinds, per_day=1.0, fixed=None, tail=None):
        self.thresholds, self.now_s, self.opened = Thresholds(per_day, fixed or {}), 0.0, 0
        self.own = {kind: 0.55 if kind == "prompts" else 0.5 for kind in kinds}
        for kind in kinds:
            self.thresholds.add(kind, BOUNDS[kind], tail or PeakHistogram())
        self.alerting = ScoreJudge(self.thresholds)

    def feed(self, *series, doubtful=False, **options):
        """Returns the first detector's threshold at each score."""
        levels = []
        for values in zip(*series, strict=True):
            span, self.now_s = Span(self.now_s, self.now_s + 8), self.now_s + 8
            said = zip(self.own.items(), values, strict=True)
            scores = [
                (name, Score(span, float(value), own, "x", learning=doubtful))
                for (name, own), value in said
            ]
            judged, changes = self.alerting.push(scores, self.now_s, **options)
            self.opened += sum(change.type == "opened" for change in changes)
            levels.append(judged[0][1].threshold)
        return levels


def scores(hours, centre=-1.5, seed=0):
    odds = centre + 0.2 * np.random.default_rng(seed).exponential(size=round(hours * HOUR))
    return 1 / (1 + np.exp(-odds))


@pytest.mark.parametrize("shape", ["normal", "power law"])
def test_the_achieved_rate_is_within_a_factor_of_two(shape):
    assert 5 <= simulate({"scene": shape}, per_day=10, days=3).false_per_day <= 20


@pytest.mark.parametrize("centre", [-5, -0.5])
def test_a_fresh_camera_keeps_the_detectors_own_threshold(centre):
    assert set(Camera("scene", per_day=50).feed(scores(0.45, centre))) == {0.5}


def test_a_quiet_night_lowers_nothing_and_quiet_days_reach_the_floor():
    levels = Camera("scene").feed(scores(60, -5))

    assert set(levels[: 24 * HOUR]) == {0.5}
    assert levels[-1] == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("kind", "own", "ceiling"), [("trained", 0.5, 0.7), ("prompts", 0.55, 0.6)]
)
def test_a_backbone_detector_stays_between_its_threshold_and_its_ceiling(kind, own, ceiling):
    assert set(Camera(kind).feed(scores(60, -5))) == {own}
    assert max(Camera(kind).feed(scores(48, -0.3))) == pytest.approx(ceiling)


def test_real_incidents_all_alert_and_do_not_move_the_threshold():
    calm = scores(72)
    busy = calm.copy()
    busy[HOUR // 2 :: HOUR] = 0.75
    camera = Camera("trained")

    levels = camera.feed(busy)

    assert camera.opened >= 72
    assert levels[-1] == pytest.approx(Camera("trained").feed(calm)[-1], abs=0.01)


def test_a_threshold_that_hides_much_of_the_tail_finds_its_place():
    # Of 10,800 scores a day, one passes 0.2 * ln(10,800) - 0.8 in log-odds: 0.742.
    levels = Camera("scene").feed(scores(96, -0.8))

    assert np.mean(levels[-24 * HOUR :]) == pytest.approx(0.742, abs=0.03)


def test_scores_that_stay_over_the_threshold_are_at_last_accepted():
    camera = Camera("trained")

    camera.feed([0.56] * 12 * HOUR)

    assert camera.alerting.incidents.close() == []
    assert camera.opened == 1


def test_a_threshold_among_the_usual_scores_does_not_stick():
    camera = Camera("scene")
    camera.feed(scores(36, -0.4))
    before = camera.opened

    camera.feed(scores(24, -0.4, seed=1))

    assert before > 50
    assert camera.opened - before <= 5


def test_detectors_share_the_budget_and_a_calm_one_leaves_its_share():
    noisy, other = scores(72, -1.3), scores(72, -1.3, seed=1)

    alone = Camera("scene").feed(noisy)[-1]

    assert Camera("scene", "trained").feed(noisy, other)[-1] > alone + 0.015
    assert Camera("scene", "trained").feed(noisy, other / 10)[-1] == pytest.approx(alone, abs=0.005)


def test_a_fixed_threshold_wins_and_nothing_is_learned_while_frozen_or_in_doubt():
    noisy = scores(6, -0.8)
    doubted = Camera("scene")

    assert set(Camera("scene", fixed={"scene": 0.45}).feed(noisy)) == {0.45}
    assert set(Camera("scene").feed(noisy, frozen=True)) == {0.5}
    assert set(doubted.feed(noisy, doubtful=True)) == {0.5}
    assert doubted.opened == 0


def test_later_scores_change_no_threshold_and_saved_state_restores_it():
    noisy, camera = scores(12, -1), Camera("scene")
    levels = camera.feed(noisy)

    restored = Camera("scene", tail=PeakHistogram(camera.thresholds.tail("scene").state()))

    assert Camera("scene").feed([*noisy[: 6 * HOUR], 0.99]) == levels[: 6 * HOUR + 1]
    assert restored.feed([0])[0] == pytest.approx(levels[-1], abs=0.01)
    assert levels[-1] > 0.6


def test_old_scores_fade():
    tail = PeakHistogram()
    for _ in range(2400):
        tail.add(0.1, DAY_S / 24, 0.5)

    assert tail.seen_s == pytest.approx(MEMORY_S, rel=0.01)
