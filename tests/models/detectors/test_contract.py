"""The promises that every detector keeps."""

import math
from itertools import pairwise

import numpy as np
import pytest

from oddframe.models.checkpoints.state import load_state, save_state
from oddframe.models.core.settings import BUILT_IN_DETECTORS, PipelineSettings
from oddframe.models.pipeline.engine import Engine
from oddframe.models.training.normal.methods import normal_method, normal_methods
from oddframe.models.video.clip import CLIP_FPS
from support.methods import trained
from support.scenes import clips_of, loaded_engine, replay, scores_of, walker


@pytest.fixture(scope="module", params=[*BUILT_IN_DETECTORS, *normal_methods()])
def kind(request):
    return request.param


@pytest.fixture
def name(kind, tmp_path_factory):
    return kind if kind in BUILT_IN_DETECTORS else str(trained(kind, tmp_path_factory))


@pytest.fixture
def engine(kind):
    return loaded_engine() if kind in ("events", "prompts") else Engine()


def feed(engine, pipeline, clips):
    return scores_of(engine.process([(pipeline, clip)])[0] for clip in clips)


def test_later_video_never_changes_a_score(engine, kind, name):
    delay_s = 0 if kind == name else normal_method(kind).card.delay_frames / CLIP_FPS
    calm = replay(engine, clips_of(walker(6.4)), name)
    wild = replay(engine, clips_of(walker(6.4, lambda t: 30 if t < 4 else 150)), name)

    shared = [score for score in calm if score.span.end_s <= 4.001 - delay_s]
    assert shared
    assert wild[: len(shared)] == shared
    assert wild[-1] != calm[-1]


def test_a_score_does_not_depend_on_the_other_cameras_in_its_batch(engine, name):
    videos = [clips_of(walker(3.2, 20 * n, seed=n, size=(200 + 60 * n, 240))) for n in range(3)]
    # First, since a replay loads the object detector.
    alone = [replay(engine, clips, name) for clips in videos]
    pipelines = [engine.pipeline(PipelineSettings((name,))) for _ in videos]

    steps = [
        engine.process(list(zip(pipelines, now, strict=True))) for now in zip(*videos, strict=True)
    ]

    for camera, expected in enumerate(alone):
        results = [*(step[camera] for step in steps), pipelines[camera].flush()]
        assert scores_of(results) == expected


def test_saved_state_reproduces_scores(engine, name, tmp_path):
    first = engine.pipeline(PipelineSettings((name,)))
    feed(engine, first, clips_of(walker(8 if name == "scene" else 1.6)))
    first.flush()
    for key, state in first.states().items():
        save_state(tmp_path / key, state)
    states = {path.name: load_state(path) for path in tmp_path.iterdir()}
    second = engine.pipeline(PipelineSettings((name,)), states)

    later = clips_of(walker(3.2, 90))
    assert feed(engine, second, later) == feed(engine, first, later)
    assert not second.saved.rejected


@pytest.mark.parametrize("level", [0, 128, 255])
def test_blank_video_gives_finite_scores(engine, name, level):
    scores = replay(engine, clips_of([np.full((120, 160, 3), level, np.uint8)] * 32), name)

    assert scores
    assert all(math.isfinite(s.value) and 0 <= s.value <= 1 for s in scores)
    # A network that was trained on one view may well find a blank one unusual.
    assert name not in BUILT_IN_DETECTORS or all(s.value < s.threshold for s in scores)


@pytest.mark.parametrize(("frames", "fps"), [(1, 10), (15, 10), (17, 10), (43, 25), (3, 1)])
def test_scores_cover_the_video_exactly(engine, name, frames, fps):
    scores = replay(engine, clips_of(walker(frames / fps, fps=fps), fps), name)

    assert scores[0].span.start_s == 0
    assert scores[-1].span.end_s == pytest.approx(frames / fps)
    assert all(a.span.end_s == pytest.approx(b.span.start_s) for a, b in pairwise(scores))


@pytest.mark.parametrize("size", [(2, 2), (640, 4), (6, 640), (34, 18)])
def test_any_shape_of_picture_is_scored(engine, name, size):
    noise = np.random.default_rng(0).integers(0, 255, (16, size[1], size[0], 3), np.uint8)
    noise[:, size[1] // 2 :], noise[:, :, size[0] // 2 :] = 0, 0

    scores = replay(engine, clips_of(noise), name)

    assert scores
    assert all(0 <= score.value <= 1 for score in scores)
