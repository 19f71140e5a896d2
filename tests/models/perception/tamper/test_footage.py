"""A quick part of benchmarks/tamper.py."""

from functools import cache

import pytest

from oddframe.models.video.clip import CLIP_S
from oddframe.models.video.files import read_clips
from support import disturbances as do
from support.data import footage
from support.tampering import FPS, OBSTRUCTIONS, clips, encoded, episodes, sampled, verdicts

WALKWAY, HALL, ROOM = "ped2/test/04", "umn/test/07", "falls/test/20"
DESK, CARS = "ordinary/one-by-one-person-detection", "ordinary/car-detection"


@cache
def real(video, seconds=19.2):
    return sampled(footage(f"{video}.mp4"), seconds=seconds)


def labels(pictures):
    return [episode.label for episode in episodes(verdicts(clips(pictures)))]


@pytest.mark.parametrize(
    ("video", "name"),
    [(WALKWAY, name) for name in do.TAMPERING_VARIANTS]
    + [(video, name) for video in (HALL, DESK) for name in do.TAMPERINGS],
)
def test_tampering_is_one_episode_that_says_which_and_ends(video, name):
    pictures = do.TAMPERING_VARIANTS[name](real(video), FPS, 5.0, for_s=10)
    timed = verdicts(clips(encoded(pictures)))

    [episode] = episodes(timed)
    assert episode.label == name.replace(",", "").split()[0]
    assert 5 < episode.opened_s <= 13
    assert 15 < episode.closed_s <= 15 + 2 * CLIP_S
    assert not any(verdict.doubtful for end_s, verdict in timed if end_s < 5 or end_s > 17)
    assert not any(verdict.relearn for _, verdict in timed)
    if name != "frozen":
        assert all(verdict.doubtful for end_s, verdict in timed if 5 < end_s < 17)


@pytest.mark.parametrize("video", [ROOM, CARS])
@pytest.mark.parametrize("name", do.DISTURBANCES)
def test_harmless_changes_are_not_even_doubtful(video, name):
    timed = verdicts(clips(do.DISTURBANCES[name](real(video), FPS, 5.0)))

    assert [verdict for _, verdict in timed if verdict.doubtful or verdict.problem] == []


@pytest.mark.parametrize("name", OBSTRUCTIONS)
def test_things_in_the_way_are_no_tampering(name):
    timed = verdicts(clips(OBSTRUCTIONS[name](real(WALKWAY), FPS, 5.0)))

    assert episodes(timed) == []
    assert not any(verdict.doubtful for end_s, verdict in timed if end_s > 12)


@pytest.mark.parametrize("video", ["umn/test/02", "umn/test/10", "falls/test/23", CARS])
def test_panics_falls_and_cars_are_not_doubtful(video):
    assert not any(v.doubtful for _, v in verdicts(read_clips(footage(f"{video}.mp4"))))


def test_a_jump_cut_within_one_view_is_not_doubtful():
    pictures = real(WALKWAY)[:70] + real("ped2/train/09", 6.0)

    assert not any(verdict.doubtful for _, verdict in verdicts(clips(pictures)))


@pytest.mark.parametrize("name", ["covered", "blurred"])
def test_a_ticking_clock_hides_nothing(name):
    assert labels(do.clock(do.TAMPERINGS[name](real(ROOM), FPS, 5.0), FPS, 0)) == [name]


@pytest.mark.parametrize("covered_s", [5.5, 10.0])
def test_a_cover_is_caught_after_the_infrared_change(covered_s):
    assert labels(do.covered(do.infrared(real(ROOM), FPS, 5.0), FPS, covered_s)) == ["covered"]


@pytest.mark.parametrize(("crf", "keyframe_s"), [(23, 1), (28, 4), (33, 25)])
@pytest.mark.parametrize("walked_s", [0, 7.5])
def test_an_empty_room_is_not_frozen_whatever_the_codec_hides(walked_s, crf, keyframe_s):
    pictures = real(DESK)[: round(walked_s * FPS)] + real(DESK, 5.2) * 4
    timed = verdicts(clips(encoded(pictures, crf, keyframe_s, "veryfast")))

    assert not any(verdict.doubtful for _, verdict in timed)
