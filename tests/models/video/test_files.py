from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest

from oddframe.models.video.files import VideoError, frame_times, read_clips
from support.data import footage
from support.media import join, moving_pictures, write_audio, write_video

LOSSLESS = {"qp": "0"}


def spans(clips):
    return [(round(clip.span.start_s, 3), round(clip.span.end_s, 3)) for clip in clips]


def uncovered(path):
    """The times of frames in no span. Checks on the way that runs abut and never overlap."""
    clips = list(read_clips(path))
    for before, after in pairwise(clips):
        if after.index:
            assert (after.index, after.span.start_s) == (before.index + 1, before.span.end_s)
        assert after.span.start_s >= before.span.end_s
    return [
        round(time_s, 3)
        for time_s in frame_times(path)
        if not any(clip.span.start_s <= time_s < clip.span.end_s for clip in clips)
    ]


def difference(clip, picture, slot=0):
    return np.abs(clip.rgb(slot).astype(int) - picture).mean()


@pytest.mark.parametrize(
    ("count", "expected", "context"),
    [
        (1, [(0, 0.1)], 0),
        (15, [(0, 1.5)], 0),
        (16, [(0, 1.6)], 0),
        (17, [(0, 1.6), (1.6, 1.7)], 15),
    ],
)
def test_short_videos_are_covered(tmp_path, count, expected, context):
    path = write_video(tmp_path / "a.mp4", count)
    clips = list(read_clips(path))

    assert spans(clips) == expected
    assert clips[-1].context == context
    assert not uncovered(path)
    shown = np.minimum(np.arange(16) + max(0, count - 16), count - 1)
    assert clips[-1].offsets_s + clips[-1].span.start_s == pytest.approx(shown / 10)
    pictures = list(moving_pictures(count))
    assert all(difference(clips[-1], pictures[n], slot) < 4 for slot, n in enumerate(shown))


@pytest.mark.parametrize("fps", [0.25, 1, 5, 12.5, 29.97, 60])
def test_clips_cover_equal_time_at_any_rate(tmp_path, fps):
    path = write_video(tmp_path / "a.mp4", moving_pictures(round(8 * fps), 32, 24), fps=fps)

    assert spans(read_clips(path))[:5] == [(0, 1.6), (1.6, 3.2), (3.2, 4.8), (4.8, 6.4), (6.4, 8)]
    assert frame_times(path) == pytest.approx(np.arange(round(8 * fps)) / fps, abs=1e-3)
    assert not uncovered(path)


def test_a_varying_rate_goes_by_timestamp(tmp_path):
    times_s = [*np.arange(0, 1, 0.02), 1, 1.5, 4.5, *np.arange(5, 6.35, 0.1)]
    path = write_video(tmp_path / "a.mkv", len(times_s), times_s=times_s)

    assert frame_times(path) == pytest.approx(times_s, abs=1e-3)
    assert [clip.index for clip in read_clips(path)] == [0, 1, 2, 3]
    assert not uncovered(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.ts", "a.mkv", "a.flv", "a.h264"])
def test_b_frames_keep_their_order_in_any_container(tmp_path, name):
    path = write_video(tmp_path / name, 20, options={"preset": "fast"})

    assert frame_times(path) == pytest.approx(np.arange(20) / 10)
    assert spans(read_clips(path)) == [(0, 1.6), (1.6, 2)]


def test_no_clip_spans_a_change_of_size_in_a_stream_without_timestamps(tmp_path):
    small = write_video(tmp_path / "a.h264", 20)
    large = write_video(tmp_path / "b.h264", moving_pictures(20, 320, 180))
    path = join(tmp_path / "both.h264", small, large)
    clips = list(read_clips(path))

    assert [(clip.width, clip.index) for clip in clips] == [(160, 0), (160, 1), (320, 0), (320, 1)]
    assert spans(clips) == [(0, 1.6), (1.6, 2), (2, 3.6), (3.6, 4)]
    assert not uncovered(path)


@pytest.mark.parametrize("second_start_s", [0, 36_000])
def test_joined_recordings_follow_one_another(tmp_path, second_start_s):
    parts = [
        write_video(tmp_path / f"{n}.ts", 20, times_s=start_s + np.arange(20) / 10)
        for n, start_s in enumerate([5, second_start_s])
    ]
    path = join(tmp_path / "both.ts", *parts)
    clips = list(read_clips(path))

    assert spans(clips) == [(0, 1.6), (1.6, 2), (2, 3.6), (3.6, 4)]
    assert [clip.index for clip in clips] == [0, 1, 0, 1]


def test_a_pause_in_a_recording_keeps_its_length_and_is_not_filled(tmp_path):
    times_s = [*np.arange(16) / 10, *(36_000 + np.arange(16) / 10)]
    path = write_video(tmp_path / "a.mkv", 32, times_s=times_s)

    assert spans(read_clips(path)) == [(0, 1.6), (36_000, 36_001.6)]


@pytest.mark.parametrize(
    ("codec", "options"), [("libx265", {}), ("libx264", {}), ("libx264", {"preset": "fast"})]
)
def test_frames_after_a_lost_keyframe_are_counted_and_left_out(tmp_path, caplog, codec, options):
    path = write_video(tmp_path / "a.mkv", 66, codec=codec, drop=[40], options=options)
    before_loss, after_loss = [], []
    for clip in read_clips(path):
        (before_loss if clip.span.start_s < 4 else after_loss).append(clip)

    assert 3.8 <= round(before_loss[-1].span.end_s, 3) <= 4
    assert spans(after_loss) == [(5, 6.6)]
    assert after_loss[0].index == 0
    assert 9 <= caplog.records[-1].args[1] <= 11
    assert all(3.8 <= time_s < 5 for time_s in uncovered(path))


@pytest.mark.parametrize(
    ("rotation", "mirrored"), [(90, False), (180, False), (-90, False), (0, True), (90, True)]
)
def test_a_rotation_flag_gives_the_upright_video(tmp_path, rotation, mirrored):
    upright = list(moving_pictures(3))
    stored = [np.rot90(p[:, ::-1] if mirrored else p, -rotation // 90) for p in upright]
    flags = {"rotation": rotation, "mirrored": mirrored}
    [turned] = read_clips(write_video(tmp_path / "a.mp4", stored, options=LOSSLESS, **flags))
    [plain] = read_clips(write_video(tmp_path / "b.mp4", upright, options=LOSSLESS))

    assert np.array_equal(turned.luma(2), plain.luma(2))
    assert difference(turned, upright[0]) < 3


def test_pixels_are_made_square(tmp_path):
    path = write_video(
        tmp_path / "a.mp4", moving_pictures(2, 352, 576), pixel_aspect=Fraction(24, 11)
    )
    [clip] = read_clips(path)

    assert (clip.width, clip.height) == (640, 480)


@pytest.mark.parametrize(
    ("size", "expected"), [((161, 121), (160, 120)), ((3840, 2160), (640, 360)), ((1, 1), (2, 2))]
)
def test_any_size_gives_small_even_frames(tmp_path, size, expected):
    path = write_video(tmp_path / "a.mkv", moving_pictures(1, *size), pix_fmt="yuv444p")
    [clip] = read_clips(path)

    assert (clip.width, clip.height) == expected
    assert clip.rgb(0).shape == (*expected[::-1], 3)


@pytest.mark.parametrize(
    ("codec", "pix_fmt"),
    [
        ("libx264", "yuv420p10le"),
        ("libx264", "yuvj420p"),
        ("libx265", "yuv420p"),
        ("mjpeg", "yuvj420p"),
        ("mjpeg", "yuvj422p"),
        ("png", "rgb24"),
        ("png", "gray"),
    ],
)
def test_black_and_white_are_the_same_in_every_pixel_format(tmp_path, codec, pix_fmt):
    picture = np.zeros((64, 64, 3), np.uint8)
    picture[32:] = 255
    [clip] = read_clips(write_video(tmp_path / "a.mov", [picture], codec=codec, pix_fmt=pix_fmt))

    assert clip.luma(0)[[4, 60], 8] == pytest.approx([16, 235], abs=2)


@pytest.mark.parametrize("name", ["12:30:05.mp4", "100%d %41.mp4", "café, ü.mp4", "-", "pipe:0"])
def test_any_file_name(tmp_path, monkeypatch, name):
    write_video(tmp_path / "a.mp4", 2).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)

    assert spans(read_clips(Path(name))) == [(0, 0.2)]


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.m4a", write_audio, "sound but no video"),
        ("a.mp4", Path.touch, "empty"),
        ("a.mp4", Path.mkdir, "folder"),
        ("a.mp4", lambda path: None, "no such file"),
        ("a.mp4", lambda path: path.write_text("<html>Log in</html>"), "not a video"),
        ("a.txt", lambda path: path.write_text("Some notes.\n" * 500), "not a video"),
        ("a.mkv", lambda path: write_video(path, 8, drop=[0]), "no frame decodes"),
        ("a.mp4", lambda path: path.write_bytes(write_video(path).read_bytes()[:2000]), "cut off"),
    ],
)
@pytest.mark.parametrize("read", [lambda path: list(read_clips(path)), frame_times])
def test_one_line_names_the_file_and_the_cause(tmp_path, name, make, cause, read):
    make(tmp_path / name)
    with pytest.raises(VideoError) as raised:
        read(tmp_path / name)

    assert str(raised.value) == f"{tmp_path / name}: {raised.value.cause}"
    assert cause in raised.value.cause
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.flv"])
@pytest.mark.parametrize("into_packet", [0, 20])
def test_a_cut_off_file_gives_what_decodes_and_then_raises(tmp_path, name, into_packet):
    path = write_video(tmp_path / name, 60, container_options={"movflags": "+faststart"})
    with av.open(path) as container:
        cut = [packet.pos for packet in container.demux()][40] + into_packet
    path.write_bytes(path.read_bytes()[:cut])
    clips = []
    with pytest.raises(VideoError, match="cut off"):
        clips.extend(read_clips(path))

    assert clips[-1].span.end_s == pytest.approx(4, abs=0.11)


@pytest.mark.parametrize(
    ("name", "frames"), [("cover-first-track.mkv", 250), ("hxvs-complete.264", 75)]
)
def test_a_recorders_odd_file_is_read_whole(name, frames):
    assert len(frame_times(footage(f"odd-files/{name}"))) == frames


def test_an_hxvs_file_that_breaks_before_its_index_is_cut_off(tmp_path):
    whole = footage("odd-files/hxvs-complete.264").read_bytes()
    (tmp_path / "hole.264").write_bytes(whole[:30_000] + whole[31_000:])

    with pytest.raises(VideoError, match="cut off or broken after 2"):
        frame_times(tmp_path / "hole.264")
