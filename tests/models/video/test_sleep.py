from dataclasses import replace
from itertools import repeat

import cv2
import numpy as np
import pytest

from oddframe.models.core.settings import PipelineSettings
from oddframe.models.datasets.video import LabelledVideo
from oddframe.models.evaluation.measure import Subject
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video import sleep
from oddframe.models.video.files import read_clips
from oddframe.models.video.zones import black_out
from oddframe.service.bus.wire import decode_clip, encode_clip
from oddframe.service.ingest.demo import demo_frame
from support.stillness import ENCODINGS, Encoding, Figure, filmed, watched
from support.tampering import episodes, verdicts

VIEW = cv2.resize(demo_frame(0), (320, 180), interpolation=cv2.INTER_AREA)[:176]
CONSTANT = ENCODINGS["h264-constant"]


@pytest.fixture
def drowsy(monkeypatch):
    monkeypatch.setattr(sleep, "AWAKE_S", 1.0)


def crossing(figure, at_s, seconds):
    return (figure.drawn(VIEW, number / 25 - at_s) for number in range(25 * seconds))


@pytest.mark.usefixtures("drowsy")
@pytest.mark.parametrize("figure", [Figure(24, 100, 1.0), Figure(14, 5, 2.5, 40)], ids=str)
@pytest.mark.parametrize(
    "name", ["h264-constant", "h264-b-frames-clock", "h265-constant", "h265-b-frames-open"]
)
def test_a_figure_between_keyframes_or_a_slow_one_is_decoded_in_full(tmp_path, name, figure):
    encoding = replace(ENCODINGS[name], clock=False)
    path = filmed(tmp_path / "a.mp4", crossing(figure, 10.5, 14), encoding)

    asleep, awake = list(read_clips(path)), list(read_clips(path, sleeps=False))

    assert [(each.index, each.span) for each in asleep] == [(e.index, e.span) for e in awake]
    assert any(clip.asleep for clip in asleep[:6])
    assert np.array_equal(asleep[5].offsets_s, awake[5].offsets_s)
    assert np.array_equal(asleep[6].frames[9:], awake[6].frames[9:])
    assert np.array_equal(asleep[7].frames[:8], awake[7].frames[:8])


@pytest.mark.usefixtures("drowsy")
def test_a_figure_in_one_frame_of_a_slow_camera_is_decoded(tmp_path):
    pictures = (Figure(60, 100, 1.0).drawn(VIEW, time_s - 8.5) for time_s in range(16))
    path = filmed(tmp_path / "a.mp4", pictures, Encoding(), 1)

    asleep, awake = list(read_clips(path)), list(read_clips(path, sleeps=False))

    assert np.array_equal(asleep[5].frames, awake[5].frames)


@pytest.mark.usefixtures("drowsy")
def test_evaluate_is_shown_the_clips_that_score_is(tmp_path, monkeypatch):
    path = filmed(tmp_path / "a.mp4", repeat(VIEW, 120), CONSTANT, 10)
    engine, shown = Engine(device="cpu", object_model="none"), []
    process = engine.process
    monkeypatch.setattr(engine, "process", lambda batch: shown.extend(batch) or process(batch))

    Subject(engine, PipelineSettings(("scene",))).replay(LabelledVideo(path, "test", "", ()))

    assert [clip.asleep for _, clip in shown] == [clip.asleep for clip in read_clips(path)]
    assert any(clip.asleep for _, clip in shown)


@pytest.mark.usefixtures("drowsy")
def test_a_camera_with_rare_keyframes_stays_awake(tmp_path):
    path = filmed(tmp_path / "a.mp4", repeat(VIEW, 130), Encoding(keyframe_s=4), 10)

    assert not any(clip.asleep for clip in read_clips(path))


@pytest.mark.usefixtures("drowsy")
def test_a_clock_is_learned_and_keeps_nobody_awake(tmp_path):
    view = demo_frame(0)
    path = filmed(tmp_path / "a.mp4", repeat(view, 280), Encoding(clock=True), 10)

    clips = list(read_clips(path))

    assert not clips[1].asleep
    assert all(clip.asleep for clip in clips[13:16])


@pytest.mark.usefixtures("drowsy")
@pytest.mark.parametrize("seed", range(6))
def test_sleep_changes_no_span_and_delays_no_clip_past_a_keyframe(tmp_path, seed):
    random = np.random.default_rng(seed)
    encoding = Encoding(b_frames=int(random.integers(4)), keyframe_s=random.uniform(0.3, 2.4))
    pictures = crossing(Figure(40, 80, 0.8), random.uniform(4, 8), 9)
    path = filmed(tmp_path / f"a.{random.choice(['mp4', 'ts', 'mkv'])}", pictures, encoding)

    pairs = list(zip(watched(path, sleeps=True), watched(path, sleeps=False), strict=True))

    assert any(read_s > awake_s for (_, read_s), (_, awake_s) in pairs)
    for (clip, read_s), (awake, awake_s) in pairs:
        assert (clip.index, clip.span, clip.context) == (awake.index, awake.span, awake.context)
        assert read_s - awake_s <= encoding.keyframe_s + 0.1
        change = (clip.frames - awake.frames.astype(np.float32)).reshape(-1, VIEW.shape[1])
        assert np.abs(cv2.blur(change, (6, 6))).max() < 30


@pytest.mark.parametrize(("frozen_at_s", "expected"), [(99, []), (20.5, ["frozen"])])
def test_sleep_is_no_freeze_and_hides_none(tmp_path, frozen_at_s, expected):
    path = filmed(tmp_path / "a.mp4", repeat(VIEW, 500), Encoding(), 10, lambda s: s < frozen_at_s)

    clips = list(read_clips(path))

    assert any(clip.asleep for clip in clips[:12]) and any(clip.asleep for clip in clips[20:])
    found = episodes(verdicts(clips))
    assert [(each.label, each.closed_s) for each in found] == [(each, None) for each in expected]


@pytest.mark.usefixtures("drowsy")
def test_a_clip_stays_one_picture_under_a_mask_and_on_the_bus(tmp_path):
    path = filmed(tmp_path / "a.mp4", repeat(VIEW, 120), CONSTANT, 10)
    clip = next(clip for clip in read_clips(path) if clip.asleep)

    data = encode_clip(black_out(clip, [((0, 0), (0.5, 0), (0.5, 1), (0, 1))]))

    assert data.count(b"JFIF") == 1
    received = decode_clip(data)
    assert received.asleep and received.context == 0
    assert received.luma(15)[:, :150].max() < 24 < received.luma(15)[:, 170:].mean()
