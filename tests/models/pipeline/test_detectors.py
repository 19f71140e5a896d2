"""Shadow, and swapping detectors in a running pipeline."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.detectors.base import Score
from oddframe.models.pipeline.engine import Engine
from support.checkpoints import scene_checkpoint
from support.disturbances import TAMPERINGS
from support.scenes import clips_of, walker


@cache
def clips():
    """The third and fourth are a run."""
    return clips_of(walker(9.6, lambda t: 150 if 3.2 <= t < 6.4 else 30))


@pytest.fixture
def old(tmp_path):
    return str(scene_checkpoint(tmp_path / "old"))


@pytest.fixture
def new(tmp_path):
    return str(scene_checkpoint(tmp_path / "new", command="again"))


def feed(pipeline, some):
    return [Engine().process([(pipeline, clip)])[0] for clip in some]


def scores(results, name):
    return [score for result in results for each, score in result.scores if each == name]


def told(results):
    return [c.type for result in results for c in result.changes if c.type != "updated"]


def assert_same_learning(one, other, names):
    for name in names:
        assert one[name].arrays
        np.testing.assert_equal(dict(one[name].arrays), dict(other[name].arrays))


def test_one_in_shadow_scores_as_if_live_and_changes_nothing_else(new):
    alone, live = (Engine().pipeline(PipelineSettings((name,))) for name in ("scene", new))
    both = Engine().pipeline(PipelineSettings(("scene",), shadow=(new,)))
    of_alone, of_live, of_both = (feed(pipeline, clips()) for pipeline in (alone, live, both))

    assert (told(of_live), told(of_both)) == (["opened"], [])
    assert scores(of_both, "new") == scores(of_live, "new")
    assert scores(of_both, "scene") == scores(of_alone, "scene")
    assert_same_learning(both.states(), alone.states(), ["scene", "scene.threshold"])
    assert_same_learning(both.states(), live.states(), ["new", "new.threshold"])


def test_one_that_comes_into_shadow_does_not_move_a_threshold_that_is_being_fitted(old, new):
    pipeline = Engine().pipeline(PipelineSettings((old,)))
    thresholds = pipeline.detectors.runners[0].alerting.thresholds
    before = thresholds.in_force("old", 0.5)
    for value in np.random.default_rng(0).uniform(0.3, 0.6, 2000):
        thresholds.tail("old").add(value, 8, 1)

    pipeline.swap(PipelineSettings((old,), shadow=(new,), thresholds={"new": 0.9}), {})
    assert thresholds.in_force("old", 0.5) == before

    pipeline.swap(PipelineSettings((old,)), {})
    pipeline.configure(PipelineSettings((old,), false_alerts_per_day=2))
    assert thresholds.in_force("old", 0.5) > before


def test_a_swap_keeps_the_open_alert_and_the_others_context(old, new):
    steady = Engine().pipeline(PipelineSettings((old,)))
    pipeline = Engine().pipeline(PipelineSettings((old, "scene")))
    results = feed(pipeline, clips()[:3])

    learned = pipeline.swap(PipelineSettings((old, new)), {})
    results += feed(pipeline, clips()[3:])

    assert told(results) == ["opened"]
    assert scores(results, "old") == scores(feed(steady, clips()), "old")
    assert scores(results, "scene")[-1].span.end_s == scores(results, "new")[0].span.start_s
    pipeline.swap(PipelineSettings((old, "scene")), learned)
    Engine().start_detectors(pipeline, None)
    assert_same_learning(pipeline.states(), learned, ["scene", "scene.threshold"])


def test_a_promoted_one_goes_on_where_it_was_and_alerts(new):
    pipeline = Engine().pipeline(PipelineSettings(("scene",), shadow=(new,)))
    results = feed(pipeline, clips()[:2])

    pipeline.swap(PipelineSettings((new,)), {})
    results += feed(pipeline, clips()[2:])

    always = feed(Engine().pipeline(PipelineSettings((new,))), clips())
    assert (told(results), scores(results, "new")) == (["opened"], scores(always, "new"))


def test_a_swap_that_is_refused_changes_nothing(old, tmp_path):
    pipeline = Engine().pipeline(PipelineSettings((old,)))

    with pytest.raises(UserError, match="no detector"):
        pipeline.swap(PipelineSettings((str(tmp_path / "absent"),)), {})

    assert told(feed(pipeline, clips())) == ["opened"]


class LooksAhead:
    """Gives all its scores at the end, and finds the first clip alarming."""

    def __init__(self):
        self.spans = []

    def encode(self, clips):
        return clips

    def start(self, state):
        return self

    def push(self, span, seen):
        self.spans.append(span)
        return []

    def flush(self):
        spans, self.spans = self.spans, []
        return [Score(span, 0.1 if span.start_s else 0.9, 0.5, "x") for span in spans]


def test_late_scores_are_judged_by_their_own_picture_and_not_by_the_last():
    pipeline = Engine().pipeline(PipelineSettings(("scene",)))
    pipeline.detectors.runners[0].start(LooksAhead())
    feed(pipeline, clips_of(TAMPERINGS["covered"](walker(20), 10, 16)))

    result = pipeline.flush(last=True)

    assert [score.learning for _, score in result.scores] == [False] * 10 + [True] * 3
    assert "anomaly" in {change.incident.kind for change in result.changes}


@pytest.mark.parametrize("field", ["shadow", "expendable"])
def test_one_on_trial_that_fails_stops_alone(old, new, field):
    settings = PipelineSettings((old,) if field == "shadow" else (old, new))
    pipeline = Engine().pipeline(replace(settings, **{field: (new,)}))
    pipeline.detectors.runners[1].scorer.push = lambda span, features: 1 / 0

    assert told(feed(pipeline, clips())) == ["opened"]
    assert "ZeroDivisionError" in pipeline.detectors.failures()[new]
