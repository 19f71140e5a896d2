"""Files as one stream of clips."""

import math
import shutil
from datetime import UTC
from itertools import chain, pairwise, repeat

import numpy as np
import pytest

from oddframe.models.video.clip import Clip
from oddframe.service.ingest.packet_buffer import PacketBuffer
from oddframe.service.replay.folder import list_recordings
from oddframe.service.replay.reader import Gap, RecordingReader
from support.media import moving_pictures, write_video
from support.recordings import START, cut_up, named
from support.stillness import Encoding, filmed

START_S = START.timestamp()


def read(folder, since_s=-math.inf):
    problems = []
    recordings = list_recordings(folder, "yard", UTC, folder / "data").recordings
    items = list(RecordingReader(PacketBuffer(), since_s, problems.append).read(recordings))
    clips = [each for each in items if isinstance(each, Clip)]
    return clips, [each for each in items if isinstance(each, Gap)], problems


def covered(clips):
    """The unbroken stretches, in seconds from the start."""
    runs = []
    for clip in clips:
        start_s, end_s = (round(each - START_S, 1) for each in (clip.span.start_s, clip.span.end_s))
        if runs and runs[-1][1] == start_s:
            start_s = runs.pop()[0]
        runs.append((start_s, end_s))
    return runs


@pytest.mark.parametrize(
    ("encoding", "suffix"),
    [
        (Encoding(keyframe_s=1.3), "mp4"),
        (Encoding(b_frames=3), "mp4"),
        (Encoding(b_frames=2, keyframe_s=1.7), "ts"),
        (Encoding(), "mkv"),
        (Encoding("libx265", b_frames=3), "mp4"),
    ],
)
def test_pieces_give_the_clips_of_the_whole_and_sleep_across_seams(tmp_path, encoding, suffix):
    moving = list(moving_pictures(30))
    pictures = chain(moving, repeat(moving[-1], 220), moving)
    whole = filmed(named(tmp_path / "whole", 0), pictures, encoding, fps=10)
    cut_up(whole, tmp_path / "cut", 5, pattern=f"%Y%m%d_%H%M%S.{suffix}")

    (clips, gaps, problems), (expected, _, _) = read(tmp_path / "cut"), read(whole.parent)

    assert (len(gaps), problems) == (1, [])
    assert covered(clips) == [(0, 28)]
    assert any(clip.asleep for clip in clips)
    assert [(c.index, c.asleep) for c in clips] == [(c.index, c.asleep) for c in expected]
    for clip, other in zip(clips, expected, strict=True):
        assert clip.span.end_s == pytest.approx(other.span.end_s, abs=0.002)
        assert np.array_equal(clip.frames, other.frames)


def test_a_gap_is_a_hole_and_nothing_is_read_twice(tmp_path):
    for after_s in (0, 5, 30):
        write_video(named(tmp_path, after_s), 80)
    shutil.copy(named(tmp_path, 5), named(tmp_path / "copy", 5))
    write_video(named(tmp_path, 7), 20)
    write_video(named(tmp_path, 13), 20)

    clips, gaps, problems = read(tmp_path)

    assert covered(clips) == [(0, 15), (30, 38)] and not problems
    assert gaps[1:] == [Gap(pytest.approx(START_S + 15, abs=0.01), START_S + 30)]


def test_size_and_codec_may_change_between_files(tmp_path):
    write_video(named(tmp_path, 0), 40)
    write_video(named(tmp_path, 4), moving_pictures(40, 320, 180))
    write_video(named(tmp_path, 8, "yard_%Y-%m-%d_%H-%M-%S.avi"), 40, codec="mjpeg")

    clips, _, problems = read(tmp_path)

    assert covered(clips) == [(0, 12)] and not problems
    assert [clip.width for clip in clips if not clip.index] == [160, 320, 160]


@pytest.mark.parametrize("frames", [29, 31])
def test_a_camera_whose_clock_drifts_stays_on_time_without_a_break(tmp_path, frames):
    write_video(one := tmp_path / ".one.mp4", frames)
    for number in range(40):
        shutil.copy(one, named(tmp_path, 3 * number))

    clips, _, _ = read(tmp_path)

    assert all(later.index == earlier.index + 1 for earlier, later in pairwise(clips))
    assert clips[-1].span.end_s - START_S == pytest.approx(120, abs=1.5)


def test_bad_files_are_named_and_the_rest_is_read(tmp_path):
    for after_s in (0, 8, 24):
        write_video(named(tmp_path, after_s), 80, container_options={"movflags": "faststart"})
    short, junk = named(tmp_path, 8), named(tmp_path, 16)
    short.write_bytes(short.read_bytes()[: -short.stat().st_size // 3])
    junk.write_text("no video")

    clips, _, (first, second) = read(tmp_path)

    (_, reached_s), last = covered(clips)
    assert 10 < reached_s < 16 and last == (24, 32)
    assert f"{short}: it is cut off" in first and f"{junk}: it is not a video" in second


def test_it_can_begin_in_the_middle_of_a_file(tmp_path):
    write_video(named(tmp_path, 0), 160)

    (whole, _, _), (late, _, _) = read(tmp_path), read(tmp_path, START_S + 6.39)

    assert covered(late) == [(6.4, 16)]
    assert np.array_equal(late[0].frames, whole[4].frames)
