"""A normal-only checkpoint in the engine, beside the other detectors."""

import re
import subprocess
import sys
from dataclasses import replace
from threading import Barrier

import pytest

from oddframe.models.alerting.describing import descriptors_of
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import PipelineSettings, Zones
from oddframe.models.core.types import UNUSUAL
from oddframe.models.detectors.base import Score
from oddframe.models.detectors.normal.windows import WindowScorer
from oddframe.models.detectors.vetting import vet
from oddframe.models.perception.similarity import covers
from oddframe.models.pipeline.detectors import Budget
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.clip import steps
from oddframe.service.inference.events import AlertEventBuilder, snapshot
from support.checkpoints import CHANGE, WINDOW, onnx_model, window_checkpoint
from support.disturbances import TAMPERINGS
from support.media import write_video
from support.scenes import clips_of, replay, scores_of, walker
from support.service import oddframe

LEFT = Zones(ignore=(((0, 0), (0.5, 0), (0.5, 1), (0, 1)),))


@pytest.fixture
def mine(tmp_path):
    return str(window_checkpoint(tmp_path / "mine"))


def feed(pipeline, clips, runs=True):
    return [Engine().process([(pipeline, clip)], [Budget(runs=runs)])[0] for clip in clips]


def anomalies(results):
    changes = [change for result in results for change in result.changes]
    return [c.incident for c in changes if (c.incident.kind, c.type) == ("anomaly", "opened")]


def loaded_by(*arguments):
    code = (
        "import sys; from oddframe.service.cli.main import app\n"
        "import oddframe.service.inference.role\n"
        "assert not app(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    command = [sys.executable, "-P", "-c", code, *map(str, arguments)]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_nothing_loads_unasked_and_a_checkpoint_needs_no_torch_and_no_backbone(tmp_path, mine):
    score = "score", write_video(tmp_path / "a.mp4"), "--backbone", tmp_path / "none", "--detector"

    without, with_it = loaded_by(*score, "scene"), loaded_by(*score, mine)

    own = {name.split(".")[-1] for name in without if re.match(r"oddframe\..*\.normal\.", name)}
    assert own <= {"options", "methods"}
    assert "oddframe.models.detectors.normal.windows" in with_it
    assert not with_it & {"torch", "transformers", "oddframe.models.training.normal.method"}


def test_cameras_share_one_graph_and_run_it_side_by_side(mine, monkeypatch):
    engine, (clip,) = Engine(), clips_of(walker(1.6))
    pipelines = [engine.pipeline(PipelineSettings((mine,))) for _ in "ab"]
    both, push = Barrier(2, timeout=60), WindowScorer.push
    monkeypatch.setattr(WindowScorer, "push", lambda *a: (both.wait(), push(*a))[1])

    results = engine.process([(pipeline, clip) for pipeline in pipelines])

    assert pipelines[0].detectors.runners[0].detector is pipelines[1].detectors.runners[0].detector
    assert [len(result.scores) for result in results] == [4, 4]


def test_a_shed_clip_is_a_gap_to_it_and_not_to_scene(mine):
    clips, pipeline = clips_of(walker(4.8)), Engine().pipeline(PipelineSettings(("scene", mine)))

    results = (
        feed(pipeline, clips[:1]) + feed(pipeline, clips[1:2], False) + feed(pipeline, clips[2:])
    )

    def said(by):
        return [score for result in results for name, score in result.scores if name == by]

    assert said("scene") == replay(Engine(object_model="none"), clips, "scene")
    assert said("mine") == replay(Engine(), clips[::2], mine)
    assert said("mine")[4] != replay(Engine(), clips, mine)[8]


def test_zones_hide_an_anomaly_and_lifting_them_costs_no_learning(mine):
    clips = clips_of(walker(4.8, lambda t: 120 * (-1) ** int(t)))
    pipeline = Engine().pipeline(PipelineSettings((mine,), zones=LEFT))
    assert not anomalies(feed(pipeline, clips[:2]))

    pipeline.configure(PipelineSettings((mine,)))

    assert anomalies(feed(pipeline, clips[2:]))


def test_a_turned_camera_learns_a_new_scale_until_it_is_reset(mine):
    pipeline = Engine().pipeline(settings := PipelineSettings((mine,)))
    feed(pipeline, clips_of(walker(16)))

    assert not anomalies(feed(pipeline, clips_of(walker(24, seed=7))))

    states = pipeline.states()
    assert Engine().pipeline(settings, states).detectors.runners[0].status == "learning"
    assert (
        Engine().pipeline(replace(settings, reset_at_s=1), states).detectors.runners[0].status
        == "running"
    )


def test_a_false_alarm_covers_its_repeat_but_not_another_place_or_pace(mine):
    def descriptord(*arguments, **options):
        (result,) = feed(
            Engine().pipeline(PipelineSettings((mine,))), clips_of(walker(*arguments, **options))
        )
        return descriptors_of(scores_of([result]), result.seen)

    known = descriptord(1.6, 100)

    assert covers(known, descriptord(1.6, 104))
    for other in descriptord(1.6, 100, top=10), descriptord(1.6, 260):
        assert other
        assert not covers(known, other)
    assert not covers(known, [replace(each, score=0.999) for each in known])


class Late:
    """Scores a clip's last step with the next clip, as 0.9 if `odd` holds for either clip."""

    def __init__(self, mine, odd):
        self.odd, self.held = odd, None
        self.pipeline = Engine().pipeline(PipelineSettings((mine,)))
        self.pipeline.detectors.runners[0].start(self)

    def encode(self, clips):
        return clips

    def start(self, state):
        return self

    def push(self, span, seen):
        *early, last = (part for part, _ in steps(span, 0))
        scores = self.flush(self.odd(seen.clip)) + [Score(s, 0.1, 0.5, UNUSUAL) for s in early]
        self.held = last, self.odd(seen.clip)
        return scores

    def flush(self, ahead=False):
        held, self.held = self.held, None
        value = 0.9 if held and (held[1] or ahead) else 0.1
        return [Score(held[0], value, 0.5, UNUSUAL, boxes=((0, 0, 0.5, 0.5),))] if held else []


@pytest.mark.parametrize("then", ["the next clip", "a gap", "a shed clip", "the end"])
def test_a_late_score_alerts_with_the_picture_and_the_time_that_it_is_about(mine, then):
    clips, alerts = clips_of(walker(4.8)), AlertEventBuilder("door")
    pipeline = Late(mine, lambda clip: clip.index == 0).pipeline
    assert not alerts.take(feed(pipeline, clips[:1])[0].changes, clips[0], [], "")

    clip = None if then == "the end" else clips[1 + (then == "a gap")]
    result = feed(pipeline, [clip], then != "a shed clip")[0] if clip else pipeline.flush()

    (incident,), opened = anomalies([result]), alerts.take(result.changes, clip, [], "")[0]
    assert (incident.start_s, incident.peak_s) == pytest.approx((1.2, 1.6))
    assert opened.alert.boxes == ((0, 0, 0.5, 0.5),)
    assert opened.snapshot_jpeg == snapshot(clips[0].frames[-1], incident)


@pytest.mark.parametrize("spoiled", ["covered", "elsewhere"])
def test_a_late_score_raises_no_anomaly_as_a_picture_is_spoiled_or_comes_back(mine, spoiled):
    usual = clips_of(walker(24))
    other = TAMPERINGS["covered"](walker(24), 10, 0) if spoiled == "covered" else walker(24, seed=7)
    pipeline = Late(mine, lambda clip: 10 <= clip.index < 13).pipeline

    results = feed(pipeline, usual[:10] + clips_of(other)[10:13] + usual[13:])

    assert any(score.value > 0.5 for score in scores_of(results))
    assert not anomalies(results)


def graph(old, new):
    return {"graph": onnx_model(CHANGE.replace(old, new)).SerializeToString()}


def setting(**changes):
    return {"settings": WINDOW | changes}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"graph": b"not a graph"}, "damaged.*Train it again"),
        ({"graph": b""}, "damaged.*Train it again"),
        (graph("Sub(", "Novelty("), "Novelty.*upgrade oddframe"),
        (setting(size=[32, 32]), "does not fit its settings"),
        (setting(size=[10**6, 10**6]), "size.*Upgrade oddframe"),
        (setting(memory="learned"), "does not fit its settings"),
        (setting(measure="ssim"), "measure.*Upgrade oddframe"),
        (setting(novelty=1), "novelty.*Upgrade oddframe"),
        (setting(view={"frames": 2, "novelty": 1}), "novelty.*Upgrade oddframe"),
        (setting(view={"frames": 2, "planes": "depth"}), "no 'depth'.*Upgrade oddframe"),
        ({"runner": "../graph"}, "among its runners. Upgrade oddframe"),
        ({"scale": {"level": -1}}, "make no scale"),
        ({"scale": None}, "not this detector's"),
    ],
)
def test_a_checkpoint_that_cannot_run_is_refused_in_one_line(tmp_path, changes, message):
    folder = window_checkpoint(tmp_path / "odd", **changes)

    with pytest.raises(UserError, match=f"^odd.*{message}[^\n]*$"):
        Engine().pipeline(PipelineSettings((str(folder),)))
    with pytest.raises(UserError, match=f"^odd.*{message}"):
        vet(folder)


def test_one_that_fails_on_a_picture_ends_score_with_one_line(tmp_path):
    window_checkpoint(tmp_path / "odd", **graph("Sub(last, first)", "Sqrt(last)"))
    write_video(tmp_path / "a.mp4")

    done = oddframe("score", "a.mp4", "--detector", "odd", "--detector", "scene", cwd=tmp_path)

    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "error: odd has stopped: The network gave an error of nan. Train it again."
    ]
