"""Neither `scene` nor the thresholds learn what was judged real, however late the verdict."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from oddframe.models.alerting.describing import descriptors_of
from oddframe.models.alerting.peaks import PeakHistogram
from oddframe.models.alerting.thresholds import ScoreJudge, Thresholds
from oddframe.models.checkpoints.state import load_state, save_state
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.detectors.base import Score
from oddframe.models.detectors.head import HEAD_BOUNDS
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.clip import Span
from support.scenes import clips_of, walker

SCENE = PipelineSettings(("scene",))


@cache
def walking():
    return clips_of(walker(32))


@cache
def running():
    return clips_of(walker(8, speed=75))


def play(pipeline, clips):
    """The cues of what alerted."""
    results = [Engine().process([(pipeline, clip)])[0] for clip in clips]
    pipeline.flush()
    seen = [descriptors_of([score for _, score in each.scores], each.seen) for each in results]
    return frozenset(descriptor.cue for each in seen for descriptor in each)


def visit(pipeline):
    cues = play(pipeline, running())
    play(pipeline, walking()[:1])
    return cues


@cache
def learned():
    pipeline = Engine().pipeline(SCENE)
    for _ in range(3):
        play(pipeline, walking())
    return pipeline.states()


@cache
def habit():
    """The runner's cues, the visits that made it a habit, and the state after them."""
    pipeline = Engine().pipeline(SCENE, learned())
    cues = visit(pipeline)
    visits = next(number for number in range(2, 20) if not visit(pipeline))
    return cues, visits, pipeline.states()


def restarted(states, folder):
    for name, state in states.items():
        save_state(folder / name, state)
    return {name: load_state(folder / name) for name in states}


def test_what_was_judged_real_alerts_however_often_it_recurs():
    cues, visits, _ = habit()
    pipeline = Engine().pipeline(replace(SCENE, real_cues=cues), learned())

    assert all(visit(pipeline) for _ in range(visits + 1))


def test_a_verdict_after_it_was_learned_and_after_a_restart_makes_it_alert_again(tmp_path):
    cues, _, states = habit()
    pipeline = Engine().pipeline(
        replace(SCENE, real_cues=frozenset({"fight"})), restarted(states, tmp_path)
    )
    assert not any(visit(pipeline) for _ in range(3))
    assert pipeline.saved.rejected == {}

    assert pipeline.configure(replace(SCENE, real_cues=cues))

    assert visit(pipeline)
    assert not play(pipeline, walking()[:8])
    assert pipeline.detectors.runners[0].progress == 1


def threshold_after(hours, real_cues=(), tail=None):
    """A fight lasts 40 minutes of every hour. Returns the threshold and its record."""
    alerting = ScoreJudge(Thresholds(1.0, {}))
    alerting.thresholds.add("events", HEAD_BOUNDS, tail := tail or PeakHistogram())
    alerting.real_cues = frozenset(real_cues)
    for number, noise in enumerate(np.random.default_rng(0).normal(0, 0.02, round(450 * hours))):
        value = noise + (0.65 if number % 450 > 150 else 0.2)
        score = Score(Span(8 * number, 8 * number + 8), value, 0.5, "fight")
        [(_, judged)], _ = alerting.push([("events", score)], score.span.end_s)
    return judged.threshold, tail


@pytest.mark.parametrize("late", [False, True])
def test_alerts_that_were_judged_real_raise_no_threshold(tmp_path, late):
    unjudged, tail = threshold_after(8, ["fire"])
    assert unjudged > 0.53

    tail = PeakHistogram(restarted({"tail": tail.state()}, tmp_path)["tail"]) if late else None
    judged, tail = threshold_after(0.01 if late else 8, ["fight"], tail)

    assert judged == 0.5
    assert tail.seen_s > 3600
