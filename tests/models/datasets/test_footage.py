import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.footage import clips_of, content_key, row_spans, rows_of, times_of
from oddframe.models.datasets.video import LabelledVideo, from_flags
from support.datasets import write_features, write_frames
from support.media import moving_pictures, write_video


def features(*paths, **more):
    return LabelledVideo(paths[0], "test", "", (), paths, **more)


@pytest.mark.parametrize(("suffix", "fps"), [("png", 10), ("tif", 25), ("BMP", 5), ("jpg", 30)])
def test_frames_give_the_clips_of_the_same_video(tmp_path, suffix, fps):
    folder = write_frames(tmp_path / "f", 52, "shot {}." + suffix, (64, 48))
    (folder / f"._shot 1.{suffix}").write_text("left by macOS")
    path = write_video(
        tmp_path / "v.mp4", moving_pictures(52, 64, 48), fps=fps, options={"qp": "0"}
    )
    frames, video = LabelledVideo(folder, "", "", (), fps=fps), LabelledVideo(path, "", "", ())

    assert times_of(frames) == pytest.approx(times_of(video))
    for ours, theirs in zip(clips_of(frames), clips_of(video), strict=True):
        assert ours.span.end_s == pytest.approx(theirs.span.end_s)
        assert ours.offsets_s == pytest.approx(theirs.offsets_s)
        assert np.abs(ours.frames.astype(int) - theirs.frames).max() < 20


@pytest.mark.parametrize("count", [1, 15, 16, 17])
def test_every_frame_of_a_short_folder_is_in_a_clip(tmp_path, count):
    clips = list(
        clips_of(LabelledVideo(write_frames(tmp_path, count, size=(33, 25)), "", "", (), fps=10))
    )

    assert (clips[0].span.start_s, clips[-1].span.end_s) == pytest.approx((0, count / 10))


def test_a_damaged_frame_is_a_gap_that_moves_no_other(tmp_path):
    video = LabelledVideo(write_frames(tmp_path, 10), "", "", (), fps=10)
    (tmp_path / "004.png").write_bytes(b"")

    spans = [(clip.span.start_s, clip.span.end_s) for clip in clips_of(video)]

    assert np.allclose(spans, [(0, 0.3), (0.4, 1)])
    for path in tmp_path.iterdir():
        path.write_text("no picture")
    with pytest.raises(UserError, match="no frame decodes"):
        list(clips_of(video))


def test_the_content_key_follows_bytes_and_rate_but_not_names(tmp_path):
    video = LabelledVideo(write_frames(tmp_path / "a"), "train", "", (), fps=10)
    copy = LabelledVideo(shutil.copytree(video.path, tmp_path / "b"), "test", "door", (), fps=10.0)

    assert content_key(copy) == content_key(video) != content_key(replace(video, fps=25))
    (copy.path / "001.png").rename(copy.path / "099.png")
    assert content_key(copy) != content_key(video)


def test_crops_are_averaged_and_a_stream_one_row_short_is_padded(tmp_path):
    rgb = write_features(tmp_path / "rgb.npy", (5, 10, 3))
    flow = write_features(tmp_path / "flow.npy", (4, 2))
    video = features(tmp_path / "rgb.npy", tmp_path / "flow.npy")

    assert np.allclose(rows_of(video), np.hstack([rgb.mean(axis=1), flow[[0, 1, 2, 3, 3]]]))
    assert len(times_of(video)) == 80
    write_features(tmp_path / "flow.npy", (3, 2))
    with pytest.raises(UserError, match="have 5 and 3 rows"):
        rows_of(video)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{"a": 1}]), "a pickle"),
        (np.array([[1, 2], [np.nan, 0]]), "row 1 has NaN"),
        (np.array([[1e300]]), "row 0 has NaN or infinity"),
        (np.zeros((10, 32, 4)), r"shape is \(10, 32, 4\)"),
        (np.zeros(8), "shape is"),
        (np.zeros((0, 4)), "shape is"),
        (np.array([["a"]]), "not numbers"),
    ],
)
def test_bad_features_are_refused_with_their_cause(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)

    with pytest.raises(UserError, match=message):
        rows_of(features(tmp_path / "a.npy"))


def test_features_that_are_cut_off_anywhere_are_refused(tmp_path):
    write_features(path := tmp_path / "a.npy")
    whole = path.read_bytes()
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(UserError, match="cut off"):
            rows_of(features(path))


def test_rows_share_a_known_length_or_take_sixteen_frames(tmp_path):
    path = tmp_path / "a.npy"

    assert [s.end_s for s in row_spans(features(path, fps=10, frames=100), 4)] == [2.5, 5, 7.5, 10]
    assert [s.end_s for s in row_spans(features(path, fps=8), 2)] == [2, 4]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.booleans(), min_size=1), st.sampled_from([5, 10, 24, 29.97, 60, 240]))
def test_flags_come_back_from_their_events(flags, fps):
    video = LabelledVideo(None, "", "", from_flags(np.array(flags), fps, ""))

    assert video.truth(np.arange(len(flags)) / fps).tolist() == flags
    assert video.misfits(len(flags) / fps) == []
