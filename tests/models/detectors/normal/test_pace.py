"""Lost frames must not look like an anomaly, nor a slow camera like lost frames."""

import numpy as np
import pytest
from av import VideoFrame

from oddframe.models.detectors.normal.calibration import FrameLossTracker
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.sampler import ClipSampler
from support.methods import trained, walkway
from support.scenes import clips_of, replay, walker


def without(pictures, lost):
    sampler, clips = ClipSampler(), []
    for number, picture in enumerate(pictures):
        if number not in lost:
            clips += sampler.push(VideoFrame.from_ndarray(picture), number / 10)
    return clips + sampler.flush((number + 1) / 10)


def skips(clips):
    pace = FrameLossTracker()
    return np.flatnonzero([each for clip in clips for each in pace.skips(clip)]).tolist()


@pytest.mark.parametrize("fps", [1, 2, 3, 4, 5, 6, 7.5, 8, 10, 12, 12.5, 15, 20, 25, 29.97, 60])
def test_a_steady_camera_never_stumbles(fps):
    assert skips(clips_of(walker(8, fps=fps, size=(48, 160)), fps)) == []


def test_a_hole_stumbles_where_it_begins_and_where_it_ends():
    assert skips(without(walker(4.8, size=(48, 160)), {14, 15, 16, 17, 30})) == [14, 18, 30, 31]


def test_a_camera_that_always_stumbles_is_scored_all_the_same():
    pace = FrameLossTracker()

    assert [pace.spare(True) for _ in range(7)] == [True] * 4 + [False] * 3


@pytest.mark.parametrize("method", ["future-frame", "pca", "ssmtl"])
def test_lost_frames_score_no_higher_than_the_whole_video(method, tmp_path_factory):
    checkpoint = str(trained(method, tmp_path_factory))

    whole, holed = (
        max(score.value for score in replay(Engine(), without(walkway(8), lost), checkpoint)[5:])
        for lost in ((), {*range(30, 35), *range(57, 60)})
    )

    assert holed < whole + 0.05
