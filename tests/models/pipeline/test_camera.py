"""Learning control and tampering, round the real `scene` and the real monitor."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from oddframe.models.checkpoints.state import load_state, save_state
from oddframe.models.core.settings import PipelineSettings, Zones
from oddframe.models.core.types import State
from oddframe.models.detectors.base import Score
from oddframe.models.pipeline.camera import CameraPipeline
from oddframe.models.pipeline.engine import Engine
from oddframe.models.pipeline.saved_states import (
    FORMER_VIEW_STATE,
    TAMPER_STATE,
    state_names,
    tail_state,
)
from oddframe.models.video.clip import CLIP_S, Span
from oddframe.service.inference.detectors import running_report
from support.disturbances import TAMPERINGS
from support.scenes import clips_of, texture, walker

SCENE = PipelineSettings(("scene",))
LEFT = Zones(masks=(((0, 0), (0.5, 0), (0.5, 1), (0, 1)),))


def feed(pipeline, clips):
    return [change for clip in clips for change in Engine().process([(pipeline, clip)])[0].changes]


def told(changes):
    return [(c.incident.kind, c.type, c.incident.label) for c in changes if c.type != "updated"]


def progress(pipeline):
    return pipeline.detectors.runners[0].progress


def seen_s(pipeline):
    return pipeline.states()[tail_state("scene")].arrays["seconds"].sum()


@cache
def usual():
    return clips_of(walker(32))


@cache
def learned():
    pipeline = Engine().pipeline(SCENE)
    while progress(pipeline) < 1:
        feed(pipeline, usual())
    feed(pipeline, usual())
    pipeline.flush()
    return pipeline.states()


class Spy:
    """A detector that scores what it is told to, and notes whether it may learn."""

    def __init__(self, pipeline):
        self.value, self.may_learn = 0.0, []
        pipeline.detectors.runners[0].start(self)

    def encode(self, clips):
        return clips

    def start(self, state):
        return self

    def push(self, span, seen):
        self.may_learn.append(seen.learn)
        return [Score(span, self.value, 0.5, "x")]

    def flush(self):
        return []


def test_nothing_is_learned_under_an_alert_until_it_has_lasted_ten_minutes():
    pipeline = CameraPipeline(SCENE, {})
    spy, spy.value = Spy(pipeline), 0.9
    minutes = [replace(clip, span=Span(60 * n, 60 * n + 60)) for n, clip in enumerate(usual()[:13])]

    assert told(feed(pipeline, minutes)) == [("anomaly", "opened", "x")]
    assert spy.may_learn == [True] + [False] * 11 + [True]


def test_a_frozen_camera_learns_nothing_and_says_if_it_cannot_alert():
    pipeline = Engine().pipeline(replace(SCENE, frozen=True))
    feed(pipeline, usual()[:6])
    assert progress(pipeline) == 0
    assert (
        "frozen"
        in running_report(
            pipeline.detectors.runners[0], "", "", frozen=True, overloaded=False
        ).detail
    )

    assert pipeline.configure(SCENE)
    feed(pipeline, usual()[6:12])
    assert progress(pipeline) > 0


def test_a_reset_happens_once():
    reset = replace(SCENE, reset_at_s=5.0)
    old = Engine().pipeline(SCENE, learned())
    pipeline = Engine().pipeline(reset, learned())
    assert (progress(old), seen_s(old) > 0, old.configure(reset)) == (1, True, False)
    assert (progress(pipeline), seen_s(pipeline)) == (0, 0)
    assert (
        pipeline.states()[TAMPER_STATE].values
        == CameraPipeline(reset, {}).states()[TAMPER_STATE].values
    )

    feed(pipeline, usual()[:6])
    # A worker may start before it has heard of the reset again.
    unaware = Engine().pipeline(SCENE, pipeline.states())

    assert unaware.configure(reset)
    assert progress(Engine().pipeline(reset, unaware.states())) == progress(pipeline) > 0


def test_a_threshold_starts_afresh_with_other_prompts():
    settings, name = PipelineSettings(("prompts",)), tail_state("prompts")
    empty = CameraPipeline(settings, {}).states()[name]
    states = {name: State({key: a + 1 for key, a in empty.arrays.items()}, empty.values)}

    assert CameraPipeline(settings, states).states()[name].arrays["peaks"].any()
    assert (
        not CameraPipeline(replace(settings, prompts=("fire",)), states)
        .states()[name]
        .arrays["peaks"]
        .any()
    )


def test_adding_a_mask_keeps_what_was_learned_lifting_it_relearns_and_neither_alerts():
    pipeline = Engine().pipeline(SCENE, learned())
    changes = feed(pipeline, usual()[:3])
    pipeline.configure(replace(SCENE, zones=LEFT))
    changes += feed(pipeline, usual()[3:11])
    assert progress(pipeline) == 1

    pipeline.configure(SCENE)
    changes += feed(pipeline, usual()[11:])

    assert changes == []
    assert 0 < progress(pipeline) < 1


def test_a_covered_camera_is_one_alert_across_a_gap_and_opens_no_anomaly():
    clips = clips_of(TAMPERINGS["covered"](walker(20), 10, 3.2))
    pipeline = CameraPipeline(SCENE, learned())
    spy = Spy(pipeline)
    changes = feed(pipeline, clips[:2])
    spy.value = 0.9
    changes += feed(pipeline, clips[2:9]) + pipeline.flush().changes + feed(pipeline, clips[10:])
    assert not any(spy.may_learn[2:])
    assert pipeline.tamper == "covered"

    spy.value = 0.0
    changes += feed(pipeline, usual()[13:17])

    assert told(changes) == [("tamper", "opened", "covered"), ("tamper", "closed", "covered")]
    assert changes[0].incident.start_s == pytest.approx(3.2, abs=CLIP_S)
    assert spy.may_learn[-1]


def test_through_a_blurred_lens_a_runner_alerts_a_walker_does_not_and_nothing_is_learned():
    detail = texture(5, 320, 240, grain=2) // 3
    pictures = [each // 3 * 2 + detail for each in walker(40, lambda t: 30 if t < 32 else 120)]
    sharp, clips = clips_of(pictures[:320]), clips_of(TAMPERINGS["blurred"](pictures, 10, 3.2))
    pipeline = Engine().pipeline(SCENE)
    feed(pipeline, sharp * 3)
    changes, before = feed(pipeline, clips[:8]), pipeline.states()

    changes += feed(pipeline, clips[8:20])
    assert told(changes) == [("tamper", "opened", "blurred")]
    for name in ("scene", tail_state("scene")):
        assert (pipeline.states()[name].arrays["seconds"] == before[name].arrays["seconds"]).all()

    assert told(feed(pipeline, clips[20:])) == [("anomaly", "opened", "unusual motion")]
    assert pipeline.tamper == "blurred"


@pytest.mark.parametrize("frozen", [False, True])
def test_a_turned_camera_relearns_unless_it_is_frozen(frozen):
    pipeline = Engine().pipeline(replace(SCENE, frozen=frozen), learned())

    changes = feed(pipeline, usual()[:2] + clips_of(walker(24, seed=7))[2:])

    assert told(changes)[:2] == [("tamper", "opened", "turned"), ("tamper", "closed", "turned")]
    assert (progress(pipeline) == 1, seen_s(pipeline) > 0) == (frozen, frozen)
    assert frozen or len(told(changes)) == 2


def test_a_state_of_the_wrong_kind_is_rejected():
    foreign = State({"foreign": np.zeros(3)}, learned()[tail_state("scene")].values)

    pipeline = Engine().pipeline(SCENE, {tail_state("scene"): foreign, TAMPER_STATE: State()})

    assert set(pipeline.saved.rejected) == {tail_state("scene"), TAMPER_STATE}


def test_a_still_noisy_room_between_black_bars_is_not_frozen():
    random, room = np.random.default_rng(0), texture(0, 160, 120)
    pictures = np.clip(room + random.normal(0, 2, (64, 120, 160, 1)), 0, 255).astype(np.uint8)
    pictures[:, :, :30], pictures[:, :, -30:] = 0, 0
    clips = clips_of(pictures[number % 64] for number in range(1300))

    results = Engine().replay(PipelineSettings(("scene",)), clips)

    assert [change for result in results for change in result.changes] == []


def test_a_mask_that_comes_a_moment_after_a_restart_does_not_wipe_scene():
    engine, clips = Engine(), clips_of(walker(8))
    masked = PipelineSettings(
        ("scene",), zones=Zones(masks=(((0, 0), (1, 0), (1, 0.3), (0, 0.3)),))
    )
    first = engine.pipeline(masked)
    for clip in clips[:3]:
        engine.process([(first, clip)])

    second = engine.pipeline(PipelineSettings(("scene",)), first.states())
    engine.process([(second, clips[3])])
    second.configure(masked)
    engine.process([(second, clips[4])])

    assert second.detectors.runners[0].progress >= first.detectors.runners[0].progress > 0.09


def at_address(address, states):
    pipeline = Engine().pipeline(replace(SCENE, address=address), states)
    return pipeline, pipeline.observer


def test_a_new_address_that_shows_the_same_view_keeps_what_was_learned():
    old, _ = at_address("old", learned())
    feed(old, usual()[:2])
    pipeline, observer = at_address("new", old.states())

    assert feed(pipeline, usual()) == []
    assert (progress(pipeline), observer.view_epoch) == (1, "")
    assert pipeline.states()[TAMPER_STATE].values["address"] == "new"


@pytest.mark.parametrize("late_clips", [0, 2])
def test_a_new_address_that_shows_another_view_starts_afresh_and_raises_nothing(late_clips):
    pipeline, observer = at_address("old", learned())
    feed(pipeline, usual()[:2])
    assert pipeline.configure(replace(SCENE, address="new"))

    # Clips from the old address may still be on their way.
    changes = feed(pipeline, usual()[2 : 2 + late_clips] + clips_of(walker(16, seed=7)))

    assert changes == []
    assert (progress(pipeline) < 1, observer.view_epoch) == (True, "new")
    assert at_address("new", pipeline.states())[1].view_epoch == "new"


def visit(pipeline, address, clips):
    assert pipeline.configure(replace(SCENE, address=address))
    return feed(pipeline, clips)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("wrong_views", [(7,), (7, 8)])
def test_a_wrong_address_that_is_put_right_loses_nothing(tmp_path, wrong_views, restarts):
    pipeline, _ = at_address("right", learned())
    feed(pipeline, usual()[:2])
    before_s = seen_s(pipeline)
    for seed in wrong_views:
        visit(pipeline, f"wrong {seed}", clips_of(walker(6.4, seed=seed)))
        assert (progress(pipeline) < 1, pipeline.observer.view_epoch) == (True, f"wrong {seed}")
    if restarts:
        for name, state in pipeline.states().items():
            save_state(tmp_path / name, state)
        states = {name: load_state(tmp_path / name) for name in state_names(["scene"])}
        pipeline, _ = at_address("right", states)

    assert visit(pipeline, "right", usual()[:6]) == []
    assert (progress(pipeline), pipeline.observer.view_epoch) == (1, "")
    assert seen_s(pipeline) >= before_s > 0


def test_a_view_comes_back_at_an_earlier_address_of_its_own():
    pipeline, observer = at_address("first", learned())
    feed(pipeline, usual()[:2])
    visit(pipeline, "second", usual())
    visit(pipeline, "wrong", clips_of(walker(6.4, seed=7)))

    assert visit(pipeline, "first", usual()[:6]) == []
    assert (progress(pipeline), observer.view_epoch) == (1, "")


def test_a_former_address_that_shows_another_view_by_now_starts_afresh():
    pipeline, observer = at_address("old", learned())
    feed(pipeline, usual()[:2])
    visit(pipeline, "new", clips_of(walker(6.4, seed=7)))

    assert visit(pipeline, "old", clips_of(walker(16, seed=8))) == []
    assert (progress(pipeline) < 1, observer.view_epoch) == (True, "old")


def test_a_reset_drops_the_former_view():
    pipeline, _ = at_address("old", learned())
    feed(pipeline, usual()[:2])
    visit(pipeline, "new", clips_of(walker(6.4, seed=7)))

    assert FORMER_VIEW_STATE in pipeline.states()
    reset = Engine().pipeline(replace(SCENE, reset_at_s=1), pipeline.states())
    assert FORMER_VIEW_STATE not in reset.states()
