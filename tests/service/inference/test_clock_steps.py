"""Clips whose times jump, as when ingest's clock is set."""

from dataclasses import replace
from itertools import count

import pytest

from oddframe.models.checkpoints.state import load_state
from oddframe.models.video.clip import CLIP_S, Span
from oddframe.service.bus.base import CameraClip
from support.disturbances import TAMPERINGS
from support.inference import camera, running
from support.programs import wait_for
from support.scenes import clips_of, walker
from support.service import camera_clip

STEPS_S = [3600, -3600, 53 * 365 * 86400, -53 * 365 * 86400]
START_S = 1_700_000_000


def play(rig, clips, start_s):
    """One unbroken run, which begins then. Returns its end."""
    for index, clip in zip(count(), clips):
        span = Span(start_s + index * CLIP_S, start_s + (index + 1) * CLIP_S)
        before = rig.count("scored")
        rig.bus.streams.put_clip(
            CameraClip("door", replace(clip, span=span, index=index), span.end_s)
        )
        wait_for(lambda before=before: rig.count("scored") > before)
    return span.end_s


def moving(clips, step=1):
    return [camera_clip(step=step).clip] * clips


def learned_s(folder, name):
    [path] = folder.glob(f"state/*/{name}.safetensors")
    return load_state(path).arrays["seconds"].sum()


def one_alert(rig):
    wait_for(lambda: rig.events and rig.events[-1].type == "closed")
    assert len({event.alert.id for event in rig.events}) == 1
    alert = rig.events[-1].alert
    return (alert.end - alert.start).total_seconds()


@pytest.mark.parametrize("step_s", STEPS_S[::3])
def test_an_anomaly_across_a_step_is_one_alert_that_ends_and_learning_goes_on(tmp_path, step_s):
    with running(tmp_path) as rig:
        rig.learn()
    before = [learned_s(tmp_path, name) for name in ("scene", "scene.threshold")]
    with running(tmp_path) as rig:
        end_s = play(rig, moving(2, step=6), START_S)
        play(rig, moving(2, step=6) + moving(15), end_s + step_s)

        assert 3 * CLIP_S < one_alert(rig) < 60
    assert learned_s(tmp_path, "scene") > before[0]
    assert learned_s(tmp_path, "scene.threshold") > before[1]


@pytest.mark.parametrize("step_s", STEPS_S[1:3])
def test_tampering_across_a_step_is_one_alert_of_its_true_length(tmp_path, step_s):
    clips = clips_of(TAMPERINGS["covered"](walker(32), 10, 8, 16))
    with running(tmp_path) as rig:
        end_s = play(rig, clips[:12], START_S)
        play(rig, clips[12:], end_s + step_s)

        assert 12 < one_alert(rig) < 60


def test_the_wait_for_other_roles_masks_ends_after_a_step_back(tmp_path):
    with running(tmp_path, camera(privacy_masks=[0, 0, 0.2, 1])) as rig:
        play(rig, moving(2), START_S)
    before_s = learned_s(tmp_path, "scene")
    with running(tmp_path) as rig:
        end_s = play(rig, moving(1), START_S)
        play(rig, moving(85), end_s - 3600)

    assert learned_s(tmp_path, "scene") > before_s
