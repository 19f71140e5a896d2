import random
import tracemalloc

import numpy as np
import pytest

from oddframe.service.bus.requests import NOTHING_SEEN, VideoRequest
from oddframe.service.config.source import DEMO
from oddframe.service.ingest.demo import demo_picture
from oddframe.service.ingest.packet_buffer import (
    BYTES_AT_360P,
    HELD_FACTOR,
    KEEP_S,
    CodecParameters,
    Packet,
    PacketBuffer,
)
from oddframe.service.ingest.video_exporter import LONG_KEYFRAMES, cut
from support.evidence import (
    B_FRAMES,
    BOTTOM_LEFT,
    BOTTOM_RIGHT,
    hidden,
    numbered,
    play_into,
    read_mp4,
)
from support.media import join, write_video

T0 = 1_800_000_000.0


def video(buffer, start_s, end_s, **fields):
    order = VideoRequest(
        key="k", camera="c", start_s=T0 + start_s - 0.01, end_s=T0 + end_s + 0.01, **fields
    )
    answer, mp4 = cut(buffer, order)
    assert not answer.failure
    seen = read_mp4(mp4)
    assert seen.length_s == pytest.approx(answer.end_s - answer.start_s, abs=0.11)
    seen.at_s = [answer.start_s - T0 + time_s for time_s in seen.times_s]
    return seen


def buffer_of(path, buffer=None):
    buffer = buffer or PacketBuffer()
    play_into(buffer, path, T0)
    return buffer


@pytest.mark.parametrize(
    ("name", "settings", "encoded"),
    [
        ("plain.mp4", {}, False),
        ("b-frames.mp4", {"options": B_FRAMES}, False),
        ("b-frames.ts", {"options": B_FRAMES}, False),
        ("b-frames.avi", {"options": B_FRAMES}, False),
        ("one-keyframe.mkv", {"keyframe_every": 1000}, False),
        ("open.mp4", {"options": {"x264-params": "scenecut=0:bframes=2:open-gop=1"}}, True),
        ("h265.mp4", {"codec": "libx265"}, True),
        ("h265.ts", {"codec": "libx265"}, True),
        ("ten-bit.mp4", {"pix_fmt": "yuv420p10le"}, True),
        ("mjpeg.avi", {"codec": "mjpeg"}, True),
        ("mpeg4.avi", {"codec": "mpeg4"}, True),
        ("webcam.avi", {"codec": "rawvideo", "pix_fmt": "yuyv422"}, True),
    ],
)
def test_every_frame_of_the_stretch_shows_at_its_own_time(tmp_path, name, settings, encoded):
    buffer = buffer_of(write_video(tmp_path / name, numbered(range(60)), **settings))

    seen = video(buffer, 1.3, 4.4)

    assert seen.numbers[:32] == list(range(13, 45))
    assert len(seen.numbers) <= 36
    assert seen.at_s == pytest.approx([number / 10 for number in seen.numbers], abs=0.002)
    assert seen.encoded == encoded


def test_any_stretch_of_a_stream_that_is_still_arriving_decodes(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered(range(60)), options=B_FRAMES, keyframe_every=17)
    rng = random.Random(5)
    for _ in range(25):
        buffer, arrived = PacketBuffer(), rng.randrange(15, 60)
        play_into(buffer, path, T0, arrived)
        first = rng.randrange(arrived - 10)
        last = rng.randrange(first, arrived + 5)

        seen = video(buffer, first / 10, last / 10)

        sure = list(range(first, min(last, arrived - 8) + 1))
        assert seen.numbers[: len(sure)] == sure
        assert seen.at_s == pytest.approx([number / 10 for number in seen.numbers], abs=0.002)
        assert not seen.encoded


@pytest.mark.parametrize(
    ("size", "codec", "encoded"),
    [((160, 96), "libx264", False), ((320, 240), "libx264", True), ((160, 96), "libx265", True)],
)
def test_a_reconnect_keeps_its_gap(tmp_path, size, codec, encoded):
    buffer = PacketBuffer()
    play_into(buffer, write_video(tmp_path / "a.ts", numbered(range(40)), options=B_FRAMES), T0, 27)
    after = write_video(tmp_path / "b.ts", numbered(range(50, 70), *size), codec=codec)
    play_into(buffer, after, T0 + 5)

    seen = video(buffer, 1, 6.5)

    assert seen.numbers[:11] == list(range(10, 21))
    assert seen.numbers[-16:] == list(range(50, 66))
    assert seen.at_s == pytest.approx([number / 10 for number in seen.numbers], abs=0.002)
    assert seen.encoded == encoded


def test_a_change_of_size_with_no_timestamps(tmp_path):
    small = write_video(tmp_path / "a.h264", numbered(range(20)), fps=25)
    large = write_video(tmp_path / "b.h264", numbered(range(20, 60), 320, 240), fps=25)
    buffer = buffer_of(join(tmp_path / "both.h264", small, large))

    across, after = video(buffer, 0.4, 1.6, masks=(BOTTOM_LEFT,)), video(buffer, 1.4, 2)

    assert across.numbers == list(range(10, 41, 2))
    assert all(hidden(gray) == {BOTTOM_LEFT} for gray in across.grays)
    assert after.numbers == list(range(35, 51))
    assert (after.grays[0].shape, after.encoded) == ((240, 320), False)


def test_timestamps_that_leap_and_go_back(tmp_path):
    parts = [
        write_video(
            tmp_path / f"{n}.ts",
            numbered(range(20 * n, 20 * n + 20)),
            times_s=offset_s + np.arange(20) / 10,
        )
        for n, offset_s in enumerate((100, 36_000, 0))
    ]

    seen = video(buffer_of(join(tmp_path / "all.ts", *parts)), 0.5, 100)

    assert seen.numbers == list(range(5, 60))
    assert seen.length_s == pytest.approx(5.5, abs=0.25)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_damaged_frames_are_left_out(tmp_path, codec):
    path = write_video(tmp_path / "a.ts", numbered(range(50)), codec=codec, drop=[20])

    seen = video(buffer_of(path), 1, 4.5)

    assert seen.numbers == [*range(10, 20), *range(30, 46)]


def test_a_turned_camera_is_upright_and_masked_as_its_picture_is(tmp_path):
    turned = (np.rot90(picture, -1) for picture in numbered(range(20)))
    buffer = buffer_of(write_video(tmp_path / "a.mp4", turned, rotation=90))

    assert video(buffer, 0, 1).numbers == list(range(11))
    assert hidden(video(buffer, 0, 1, masks=(BOTTOM_RIGHT,)).grays[0]) == {BOTTOM_RIGHT}


def test_masks_of_then_and_now_add_up(tmp_path):
    path, buffer = write_video(tmp_path / "a.mp4", numbered(range(20))), PacketBuffer()
    buffer.masks = (BOTTOM_LEFT,)
    play_into(buffer, path, T0)
    buffer.masks = ()
    play_into(buffer, path, T0 + 2)

    def masks_in(*stretch):
        return {frozenset(hidden(gray)) for gray in video(buffer, *stretch).grays}

    assert masks_in(0, 1) == {frozenset([BOTTOM_LEFT])}
    assert masks_in(2, 3) == {frozenset()}
    buffer.masks = (BOTTOM_RIGHT,)
    assert masks_in(1, 3) == {frozenset([BOTTOM_LEFT, BOTTOM_RIGHT])}
    assert masks_in(2, 3) == {frozenset([BOTTOM_RIGHT])}


def test_the_demo_camera_is_drawn_again():
    buffer = PacketBuffer()
    play_into(buffer, DEMO, T0, 12)

    seen = video(buffer, 0.5, 1)

    errors = [
        np.abs(
            demo_picture(time_s).frame.to_ndarray(format="gray") - seen.grays[0].astype(int)
        ).mean()
        for time_s in (0.4, 0.5, 0.6)
    ]
    assert (len(seen.grays), np.argmin(errors)) == (6, 1)


def test_a_silent_camera_gives_the_last_that_it_saw(tmp_path):
    buffer = buffer_of(write_video(tmp_path / "a.mp4", numbered(range(40))))

    assert video(buffer, 998, 1000, last_seen=True).numbers == list(range(19, 40))
    late = VideoRequest(key="k", camera="c", start_s=T0 + 998, end_s=T0 + 1000)
    assert cut(buffer, late)[0].failure == NOTHING_SEEN


def test_a_keyframe_too_far_back_is_named_as_the_cause(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered(range(60)), keyframe_every=1000)
    order = VideoRequest(key="k", camera="c", start_s=T0 + 4, end_s=T0 + 5)

    assert cut(buffer_of(path, PacketBuffer(10_000)), order)[0].failure == LONG_KEYFRAMES


@pytest.mark.parametrize("seed", range(12))
def test_the_buffer_is_bounded_and_starts_at_a_keyframe(seed):
    rng = random.Random(seed)
    buffer, coding = PacketBuffer(300_000), CodecParameters("h264", independent=False)
    every, size, held = rng.choice([1, 10, 200, 10**6]), rng.choice([1, 200, 9000]), seed % 2
    buffer.held_from_s = 0 if held else np.inf
    for number in range(2500):
        buffer.add(coding, Packet(bytes(rng.randint(0, size)), number % every == 0), number / 5)
        assert buffer.size_bytes <= 300_000 * (HELD_FACTOR if held else 1)
        if number % 250 == 0 and (groups := buffer.groups()):
            assert all(group.packets[0].key for group in groups)
            assert sum(len(p.data) for group in groups for p in group.packets) <= buffer.size_bytes
            assert number / 5 - groups[0].arrived_s <= (
                2.5 * KEEP_S if held else KEEP_S + every / 5
            )


def test_memory_of_a_360p_camera_and_how_far_back_it_reaches():
    def filled(coding, size, every, held_from_s=np.inf):
        buffer = PacketBuffer()
        buffer.held_from_s = held_from_s
        for number in range(25 * 130):
            buffer.add(coding, Packet(bytes(size), number % every == 0), number / 25)
        return buffer

    h264 = CodecParameters("h264", independent=False)
    tracemalloc.start()
    usual = filled(h264, 4000, 50)
    used_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert used_bytes < BYTES_AT_360P
    assert usual.groups()[0].arrived_s < 130 - 55
    assert filled(h264, 10_000, 50, held_from_s=75).groups()[0].arrived_s == 74
    assert filled(CodecParameters("mjpeg"), 30_000, 1).groups()[0].arrived_s < 130 - 24
