"""The figures, against scikit-learn on every frame."""

import math

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from oddframe.models.evaluation.measure import Estimate, Figures, counts, estimate
from oddframe.models.evaluation.outcome import TRACE_STEPS
from support.outcomes import FPS, outcome, pulses


def random_videos(random, count):
    """Outcomes, and each one's truth and score by frame. The first three are of the three kinds."""
    outcomes, frames = [], []
    for number in range(count):
        length_s = int(random.integers(2, 30))
        values = random.random(length_s).round(random.choice([0, 1, 6]))
        first, last = np.sort(random.choice(length_s * FPS, 2, replace=False))
        first, last = [(first, last), (0, 0), (0, math.inf)][number % 3]
        numbers = np.arange(length_s * FPS)
        outcomes.append(outcome(values, *([(first / FPS, last / FPS)] if last else [])))
        frames.append(((first <= numbers) & (numbers < last), values.repeat(FPS)))
    return outcomes, frames


@pytest.mark.parametrize("seed", range(30))
def test_weighted_runs_give_what_the_repeated_frames_give(seed):
    random = np.random.default_rng(seed)
    outcomes, frames = random_videos(random, int(random.integers(3, 12)))
    weights = random.integers(0, 3, len(outcomes)) + (np.arange(len(outcomes)) < 2)
    drawn = [video for video, times in zip(frames, weights, strict=True) for _ in range(times)]
    truth, value = (np.concatenate(part) for part in zip(*drawn, strict=True))
    normal = np.concatenate([v for t, v in drawn if not t.any()])
    expected = {
        "frame_auc": roc_auc_score(truth, value),
        "frame_ap": average_precision_score(truth, value),
        "macro_auc": np.mean([roc_auc_score(t, v) for t, v in drawn if t.any() and not t.all()]),
        "video_auc": roc_auc_score([t.any() for t, _ in drawn], [v.max() for _, v in drawn]),
        "false_alarm_rate": np.mean(normal > 0.5),
        "false_alarm_rate_at_threshold": np.mean(normal >= 0.7),
    }

    figures = Figures(outcomes).at(weights.astype(float))

    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=1e-12)


def test_an_interval_is_repeatable_and_that_of_a_plain_bootstrap_over_videos():
    outcomes = [outcome([0.9 if number < 20 else 0.1]) for number in range(100)]

    figures = estimate(outcomes)

    assert figures == estimate(outcomes)
    # The 2.5% and 97.5% points of the binomial distribution for 100 videos at 0.2.
    assert figures["false_alarm_rate"].interval == pytest.approx((0.12, 0.28), abs=0.015)


def test_what_the_videos_do_not_define_is_none():
    figures = estimate([outcome(pulses(36, 5))])

    assert figures["false_alerts_per_hour"] == Estimate(pytest.approx(100), None)
    for name in ("frame_auc", "frame_ap", "macro_auc", "video_auc", "caught_share", "delay_s"):
        assert figures[name] == Estimate(None, None)


def test_alert_figures_add_up_over_videos():
    outcomes = [
        outcome(pulses(40, 10), (10, 20)),
        outcome(pulses(40, 1, 12, 36), (10, 20), (30, 40)),
        outcome(pulses(40), (10, 20)),
    ]

    figures = Figures(outcomes).at(np.ones(3))

    assert (counts(outcomes)["incidents"], counts(outcomes)["incidents_caught"]) == (4, 3)
    assert (figures["caught_share"], figures["delay_s"]) == (0.75, 3)
    assert figures["false_alerts_per_hour"] == pytest.approx(3600 / 80)


@pytest.mark.parametrize(
    ("high", "intervals", "missed", "false", "delays_s"),
    [
        pytest.param([22], [(20, 30)], 0, 0, [3], id="known when its span ends"),
        pytest.param([18], [(20, 30)], 0, 0, [0], id="just early"),
        pytest.param([17], [(20, 30)], 1, 1, [], id="too early"),
        pytest.param([31], [(20, 30)], 0, 0, [12], id="just late"),
        pytest.param([32], [(20, 30)], 1, 1, [], id="too late"),
        pytest.param(range(60), [(20, 30)], 0, 1, [], id="always on"),
        pytest.param([20, 40], [(20, 50)], 0, 0, [1], id="two alerts for one incident"),
        pytest.param([20, 27], [(20, 22), (27, 30)], 0, 0, [1], id="one alert for two"),
        pytest.param([40], [(25, 45), (10, 25), (12, 14)], 0, 0, [31], id="intervals merge"),
        pytest.param([40], [(0, math.inf)], 0, 0, [], id="labelled whole"),
        pytest.param([40], [(30, math.inf)], 0, 0, [11], id="no end"),
        pytest.param([3, 6, 40], [], 0, 2, [], id="a lull does not alert again"),
    ],
)
def test_alerts_meet_incidents(high, intervals, missed, false, delays_s):
    video = outcome(pulses(60, *high), *intervals)

    assert (len(video.misses), len(video.false_alerts), video.delays_s) == (missed, false, delays_s)


def test_scores_that_come_at_the_end_have_no_delay_and_can_still_be_false():
    video = outcome(pulses(60, 2, 22), (20, 30), causal=False)

    assert (len(video.misses), len(video.false_alerts), video.delays_s) == (0, 1, [])


def test_a_false_alert_that_lasts_into_an_incident_is_shown_where_it_was_false():
    (mistake,) = outcome([0.8] * 19 + [0.99] * 11, (19.9, 30)).false_alerts

    assert (mistake.value, mistake.end_s) == (0.8, 19.9)


def test_a_long_video_keeps_runs_and_a_short_trace_with_its_spike():
    video = outcome(pulses(5000, 1234))

    assert video.runs.normal.tolist() == [12340, 10, 37650]
    assert len(video.trace.values) <= TRACE_STEPS
    assert (video.trace.values.max(), video.length_s) == (0.9, 5000)
