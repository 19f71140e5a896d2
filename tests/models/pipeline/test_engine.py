import subprocess
import sys

import pytest

from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import BUILT_IN_DETECTORS, PipelineSettings
from oddframe.models.detectors.catalogue import BUILT_IN, find_detector
from oddframe.models.pipeline.detectors import Budget
from oddframe.models.pipeline.engine import Engine
from support.scenes import clips_of, loaded_engine, replay, walker


def test_still_clips_skip_the_backbone_but_for_a_look_after_motion_and_every_30_s():
    clips = clips_of(walker(40, lambda t: 40 if t < 3 else 0))

    scores = replay(loaded_engine(), clips, "events", thresholds={"events": 0.5})

    assert [round(s.span.start_s, 1) for s in scores if not s.skipped] == [0, 1.6, 3.2, 33.6]
    assert scores[2].boxes == scores[1].boxes


def test_a_clip_that_is_spared_the_backbone_is_still_scored_by_scene():
    engine, (clip,) = loaded_engine(), clips_of(walker(1.6))

    results = engine.process(
        [(engine.pipeline(PipelineSettings()), clip) for _ in "ab"],
        [Budget(backbone=False), Budget()],
    )

    spared, whole = ({name for name, _ in result.scores} for result in results)
    assert (spared, whole) == ({"scene"}, {"scene", "events", "prompts"})


def test_a_gap_clears_the_context():
    clips = clips_of(walker(4.8))

    after_gap = replay(loaded_engine(), [clips[0], clips[2]], "events")[-1]

    assert after_gap == replay(loaded_engine(), clips[2:], "events")[-1]
    assert after_gap != replay(loaded_engine(), clips, "events")[-1]


def test_scene_runs_without_the_backbone_and_the_error_gives_the_remedy(tmp_path):
    engine = Engine(str(tmp_path / "absent"))
    pipeline = engine.pipeline(PipelineSettings())

    with pytest.raises(UserError, match=r"no such folder.*ODDFRAME_BACKBONE"):
        engine.load_backbone()
    (result,) = engine.process([(pipeline, clips_of(walker(1.6))[0])])

    assert {name for name, _ in result.scores} == {"scene"}
    assert [each.status for each in pipeline.detectors.runners] == [
        "learning",
        "loading",
        "loading",
    ]


def test_a_threshold_can_be_replaced():
    scores = replay(Engine(), clips_of(walker(1.6)), "scene", thresholds={"scene": 0.9})

    assert {score.threshold for score in scores} == {0.9}


def test_scoring_on_a_cpu_does_not_import_torch():
    loaded_engine()
    code = (
        "import sys; from oddframe.models.pipeline.engine import Engine, PipelineSettings\n"
        "engine = Engine(device='cpu'); engine.load_backbone()\n"
        "engine.pipeline(PipelineSettings())\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-P", "-c", code]).returncode == 0


def test_each_built_in_name_has_a_spec_of_that_name():
    assert tuple(find_detector(name, ()).name for name in BUILT_IN) == BUILT_IN_DETECTORS
