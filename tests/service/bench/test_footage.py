"""What the cameras play."""

import itertools

import av
import numpy as np
import pytest

from oddframe.models.video.files import VideoError
from oddframe.service.bench import footage
from oddframe.service.bench.cameras import bare_decoding_cores, cameras, offsets
from oddframe.service.bench.footage import CYCLE_FRAMES, KEYFRAME_EVERY, REEL_FRAMES, reel
from support.media import write_audio, write_video


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_the_reel_keeps_the_speed_is_cached_and_each_file_camera_starts_elsewhere(tmp_path):
    video = write_video(tmp_path / "12:30, café.mp4", 30, fps=10)

    path = reel([video], 1.0)

    with av.open(path) as file:
        frames = list(file.decode(video=0))
    assert {(frame.width, frame.height) for frame in frames} == {(640, 360)}
    assert [frame.time for frame in frames if frame.key_frame] == [0, 2]
    assert len(frames) == 100
    made = path.stat().st_mtime_ns
    assert reel([video], 1.0).stat().st_mtime_ns == made
    with cameras(path, 2, None) as playing:
        for source, first in zip(playing.sources, frames[::KEYFRAME_EVERY], strict=True):
            with av.open(source) as file:
                assert np.array_equal(next(file.decode(video=0)).to_ndarray(), first.to_ndarray())
        assert bare_decoding_cores(playing.sources, 0.2) > 0
    assert reel([write_video(video, 5)], 1.0) != path


@pytest.mark.parametrize(("activity", "busy"), [(0.0, 0), (0.1, 4), (0.5, 20)])
def test_a_camera_moves_for_its_share_and_is_never_frozen(tmp_path, monkeypatch, activity, busy):
    monkeypatch.setattr(footage, "CYCLE_FRAMES", 40)
    video = write_video(tmp_path / "a.mp4", 70, fps=25)

    frames = itertools.islice(footage.reel_frames([video], activity), 41)

    changes = [np.abs(a.astype(int) - b).max() for a, b in itertools.pairwise(frames)]
    assert sum(change > 30 for change in changes) == busy
    assert min(changes) > 0


@pytest.mark.parametrize("count", [10, 16, 40, 200])
def test_cameras_take_turns_at_being_busy(count):
    starts = np.array(offsets(count, REEL_FRAMES))

    busy = [((starts + now) % CYCLE_FRAMES < CYCLE_FRAMES / 10).sum() for now in range(1500)]

    assert len(set(starts)) == count
    assert max(busy) <= count / 10 + 2


def test_a_bad_file_is_named_and_leaves_nothing_in_the_cache(tmp_path):
    good = write_video(tmp_path / "good.mp4")
    write_audio(tmp_path / "song.mp4")
    for name, cause in (("song.mp4", "sound but no video"), ("absent.mp4", "no such file")):
        with pytest.raises(VideoError, match=f"{name}: .*{cause}"):
            reel([good, tmp_path / name], 1.0)

    assert not (tmp_path / "cache").exists()
