"""What all normal-only methods share in training, shown on `conv-ae`."""

import numpy as np
import pytest
import torch
import typer

from oddframe.models.checkpoints.checkpoint import load_checkpoint
from oddframe.models.core.errors import UserError
from oddframe.models.datasets.reading import read_dataset
from oddframe.models.datasets.video import select
from oddframe.models.detectors.normal.graph import CheckpointGraph
from oddframe.models.detectors.normal.options import Options
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.observation import Observation
from oddframe.models.pipeline.engine import Engine
from oddframe.models.training.normal.blocks import moving
from oddframe.models.training.normal.footage import NormalFootage, sample
from oddframe.models.training.normal.methods import normal_method
from oddframe.models.video.files import read_clips
from support.media import write_video
from support.methods import SIZE, dataset, train, trained, walkway
from support.scenes import clips_of, replay, walker

METHOD = "conv-ae"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return dataset(tmp_path_factory)


def one_video(folder, pictures, rows="a.mp4,normal,,"):
    folder.mkdir()
    write_video(folder / "a.mp4", pictures)
    (folder / "labels.csv").write_text(f"video,label,start_s,end_s\n{rows}\n")
    return folder


def split(folder):
    footage = NormalFootage(select(read_dataset(folder), "train", None))
    parts = footage.fitted, footage.for_scale
    fitted, scale = ([[seen.clip.index for seen in each] for each in part()] for part in parts)
    return [fitted, [each for each in scale if each not in fitted]]


def weights(data, out, *options):
    train(METHOD, data, "--out", out, *options)
    return load_checkpoint(out).weights


def test_the_sample_fits_its_bound_keeps_its_order_and_favours_no_part():
    random, halves = np.random.default_rng(0), [0, 0]
    sizes = random.integers(1, 20, 200).tolist()
    for _ in range(50):
        kept = sample(enumerate(sizes), 300, random)
        assert 250 < sum(sizes[number] for number in kept) <= 300
        assert kept == sorted(kept)
        for number in kept:
            halves[number // 100] += 1

    assert halves[0] == pytest.approx(halves[1], rel=0.15)
    assert sample(enumerate(sizes), sum(sizes), random) == list(range(200))
    assert len(sample(enumerate(sizes), 0, random)) == 1


def test_labelled_events_are_left_out_and_no_clip_is_both_trained_on_and_held_out(tmp_path):
    folder = one_video(tmp_path / "d", walker(16, size=(64, 160)), "a.mp4,fall,7,8.5")

    assert split(folder) == [[[0, 1, 2], [6, 7, 8], [9]], [[3]]]


def test_passers_by_are_held_out_too_in_footage_that_is_mostly_still(tmp_path):
    pictures = walker(28.8, lambda time_s: 30 * (15 < time_s < 23), size=(64, 160))

    _, held_out = split(one_video(tmp_path / "d", pictures))

    assert held_out == [[3, 4, 5], [12, 13, 14]]


@pytest.mark.parametrize("strides", [(1,), (1, 2, 3)])
def test_training_windows_take_every_nth_frame_for_each_stride(strides):
    ramp = [np.full((48, 64, 3), 20 + 6 * number, np.uint8) for number in range(32)]
    passage = [Observation(clip, measure_motion(clip)) for clip in clips_of(ramp)]
    method = normal_method(METHOD)(Options(strides=strides))

    batch = next(method.read_batches([passage], np.random.default_rng(0)))

    steps = np.rint(np.diff(batch.mean((2, 3, 4))) / (6 * 219 / 255 / 110))
    # Only the oldest step runs backwards, in the windows that are mirrored as at a start.
    assert set(steps[:, 1:].ravel()) == set(np.abs(steps[:, 0])) == set(strides)
    assert (np.abs(steps) == steps[:, -1:]).all()


def test_the_same_seed_gives_the_same_checkpoint(data, tmp_path):
    for name, seed in ("a", 0), ("b", 0), ("c", 1):
        train(METHOD, data, "--out", tmp_path / name, "--steps", 3, "--seed", seed)

    a, b, c = ((tmp_path / name / "weights.safetensors").read_bytes() for name in "abc")
    assert a == b != c


def test_refeed_and_psnr_reach_the_checkpoint(data, tmp_path):
    stored = weights(data, tmp_path / "c", "--steps", 3, "--refeed", "--score", "PSNR")
    network = normal_method(METHOD)(Options()).eval()
    layers = {k.removeprefix("network."): torch.tensor(a) for k, a in stored.arrays.items()}
    network.load_state_dict(layers, strict=False)
    width, height = stored.values["settings"]["size"]
    torch.manual_seed(0)
    windows = torch.rand(1, network.view.frames, 1, height, width) / 10

    (errors,) = CheckpointGraph(stored)(windows.numpy())

    with torch.no_grad():
        twice = network.rebuild(network.rebuild(moving(windows))) - moving(windows)
        assert np.allclose(errors, twice.square().mean(1), rtol=1e-2, atol=1e-4)
        assert not np.allclose(errors, network(windows), rtol=1e-2, atol=1e-4)
    assert stored.values["settings"]["measure"] == "psnr"


def test_adabn_changes_only_the_statistics_and_the_scale(tmp_path, tmp_path_factory):
    source = trained(METHOD, tmp_path_factory)
    other = one_video(tmp_path / "d", walker(9.6, 60, seed=5, size=SIZE, top=40))

    old, new = load_checkpoint(source).weights, weights(other, tmp_path / "c", "--adapt", source)

    changed = {key for key in old.arrays if not np.array_equal(old.arrays[key], new.arrays[key])}
    assert {key.split(".")[-1] for key in changed} == {"graph", "running_mean", "running_var"}
    assert {key for key in old.values if old.values[key] != new.values[key]} == {"scale"}


@pytest.mark.parametrize(
    ("seconds", "rows"), [(0.3, "a.mp4,normal,,"), (4, "a.mp4,normal,,"), (12, "a.mp4,fall,,")]
)
def test_too_little_normal_footage_is_said_and_leaves_no_checkpoint(tmp_path, seconds, rows):
    folder = one_video(tmp_path / "d", walkway(seconds), rows)

    with pytest.raises(UserError, match="too little normal footage"):
        train(METHOD, folder, "--out", tmp_path / "c", "--steps", 1)
    assert not list(tmp_path.glob("c/*"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("conv-ae --variant size=huge", "no variant size=huge"),
        ("conv-ae --variant size", "no variant size="),
        ("conv-ae --steps -1", "0"),
        ("conv-ae --max-stride 9", "4"),
        ("conv-ae --score ssim", "not one of"),
        ("conv-ae --adapt nowhere", "nowhere is not a checkpoint"),
        ("conv-ae --adapt TRAINED --steps 5", "Leave out --steps"),
        ("motion-vectors --adapt TRAINED", "holds conv-ae, not motion-vectors"),
        ("motion-vectors --refeed --steps 1", "--refeed is for methods"),
        ("scene --refeed", "--refeed is not for scene"),
        ("convae", "not one of .*conv-ae"),
    ],
)
def test_a_bad_option_is_named(data, tmp_path, tmp_path_factory, words, message):
    source = trained(METHOD, tmp_path_factory)
    method, *options = (source if word == "TRAINED" else word for word in words.split())

    with pytest.raises((UserError, typer.BadParameter), match=message):
        train(method, data, "--out", tmp_path / "c", *options)


@pytest.mark.parametrize("given", ["", "a.mp4"])
def test_plain_videos_are_normal_footage_on_which_it_then_raises_no_alert(tmp_path, given):
    (folder := tmp_path / "d").mkdir()
    hurried = walker(19.2, lambda time_s: 70 if 11 < time_s < 13 else 20, size=SIZE, top=8)
    write_video(folder / "a.mp4", hurried)

    train("pca", folder / given, "--out", tmp_path / "c")

    scores = replay(Engine(), read_clips(folder / "a.mp4"), str(tmp_path / "c"))
    assert 0.3 < max(score.value for score in scores) < scores[0].threshold


def test_footage_in_which_nothing_moves_is_refused(tmp_path):
    folder = one_video(tmp_path / "d", walker(12, 0, size=(64, 160)))

    with pytest.raises(UserError, match="Nothing moves"):
        train("pca", folder, "--out", tmp_path / "c")


def test_adapting_keeps_its_source_and_takes_a_picture_of_another_shape(tmp_path, tmp_path_factory):
    source = trained("motion-vectors", tmp_path_factory)
    folder = one_video(tmp_path / "d", walker(10, size=(96, 160)))

    with pytest.raises(UserError, match="would overwrite"):
        train("motion-vectors", folder, "--adapt", source, "--out", source)
    train("motion-vectors", folder, "--adapt", source, "--out", tmp_path / "c")

    old, new = (load_checkpoint(each).weights.values for each in (source, tmp_path / "c"))
    assert old["settings"] == new["settings"] and old["scale"] != new["scale"]
