import numpy as np
import pytest

from oddframe.models.checkpoints.checkpoint import load_checkpoint
from oddframe.models.detectors.normal.planes import block_speeds, interpolated
from oddframe.models.detectors.normal.windows import WindowDetector
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.observation import Observation
from oddframe.models.video.files import read_clips
from oddframe.models.video.zones import black_out
from oddframe.service.bus.wire import decode_clip, encode_clip
from support import disturbances
from support.media import write_video
from support.methods import train
from support.scenes import clips_of, walker

SIZE = 320, 240
FAR, NEAR = 8, 184
SLOW, FAST = 30, 80


def observed(clip):
    return Observation(clip, measure_motion(clip))


def pixels_a_second(clip):
    return block_speeds(observed(clip), SIZE)[:, 0] * max(SIZE)


def street(seconds, far=SLOW, near=FAST):
    for top, bottom in zip(
        walker(seconds, far, top=FAR), walker(seconds, near, top=NEAR), strict=True
    ):
        yield np.concatenate([top[:120], bottom[120:]])


def trained_on(pictures, folder, *options):
    write_video(folder / "usual.mp4", pictures)
    (folder / "labels.csv").write_text("video,split,label\nusual.mp4,train,normal\n")
    train("motion-vectors", folder, "--out", folder / "out", *options)
    return WindowDetector(load_checkpoint(folder / "out").weights)


def scores_of(trained, clips):
    scorer = trained.start(None)
    planes = trained.encode([observed(clip) for clip in clips])
    return [score for each in planes for score in scorer.push(each.seen.clip.span, each)]


def peak_of(trained, clips):
    return max(scores_of(trained, clips), key=lambda score: score.value)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return trained_on(street(14.4), tmp_path_factory.mktemp("street"), "--steps", 20)


@pytest.mark.parametrize(
    ("fps", "speed", "width"),
    [(5, 30, 320), (10, 60, 320), (15, 60, 320), (25, 50, 320), (30, 60, 320), (10, 60, 640)],
)
def test_speeds_are_in_long_sides_a_second_at_any_rate_and_size(fps, speed, width):
    clip = clips_of(walker(1.6, speed, fps, size=(width, width * 3 // 4), top=96), fps)[0]

    speeds = block_speeds(observed(clip), SIZE)

    usual = [np.median(frame[frame > 0]) for frame in speeds]
    assert usual == pytest.approx([speed / width] * 16, rel=0.15)


def test_a_clip_of_one_picture_is_still():
    (clip,) = clips_of(walker(0.1))

    assert pixels_a_second(clip).tolist() == np.zeros((16, 30, 40)).tolist()


def test_a_missing_vector_takes_the_mean_of_those_round_it():
    lengths = np.full((4, 8), np.nan, np.float32)
    lengths[0, 0], lengths[2, 2] = 2, 6

    filled = interpolated(lengths)

    assert filled[1, 1] == 4
    assert (filled[0, 0], filled[2, 2], filled[1, 3]) == (2, 6, 6)
    assert not filled[:, 4:].any()


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("name", ["noise", "shake"])
def test_a_still_view_has_no_speeds_in(name, masked):
    (clip,) = clips_of(disturbances.DISTURBANCES[name](walker(1.6, 0), 10, 0))
    most = [((0, 0), (0.7, 0), (0.7, 1), (0, 1))]

    speeds = pixels_a_second(black_out(clip, most) if masked else clip)

    assert (speeds[..., 30:] > 10).mean() < 0.005


def test_nothing_moves_under_a_mask():
    (clip,) = clips_of(walker(1.6, 100))

    speeds = pixels_a_second(black_out(clip, [((0.2, 0), (0.4, 0), (0.4, 1), (0.2, 1))]))

    assert speeds[..., :8].any()
    assert speeds[..., 16:].any()
    assert not speeds[..., 8:16].any()


def test_a_speed_that_is_usual_in_one_place_is_unusual_in_another(trained):
    usual = peak_of(trained, clips_of(street(3.2)))
    slower = peak_of(trained, clips_of(street(3.2, near=SLOW)))
    faster = peak_of(trained, clips_of(street(3.2, far=FAST)))

    assert max(usual.value, slower.value) < usual.threshold < faster.value
    _, top, _, bottom = faster.boxes[0]
    assert top < (FAR + 24) / 240 < bottom < 0.5


@pytest.mark.parametrize(
    ("name", "coding"),
    [
        ("b-frames.mp4", {"options": {"preset": "fast", "bf": "3", "refs": "3"}}),
        ("starved.mp4", {"options": {"crf": "34"}}),
        ("h265.mp4", {"codec": "libx265"}),
        ("mjpeg.avi", {"codec": "mjpeg"}),
    ],
)
def test_neither_the_cameras_codec_nor_the_bus_changes_the_verdict(trained, tmp_path, name, coding):
    def sent(pictures):
        path = write_video(tmp_path / name, pictures, **coding)
        return [decode_clip(encode_clip(clip)) for clip in read_clips(path)]

    usual, fast = (peak_of(trained, sent(street(1.6, far))) for far in (SLOW, FAST))

    assert usual.value < usual.threshold < fast.value


def test_speeds_that_were_never_seen_are_still_ranked(trained):
    peaks = [peak_of(trained, clips_of(street(1.6, near=speed))).value for speed in (80, 110, 140)]

    assert peaks[0] < peaks[1] < peaks[2]
