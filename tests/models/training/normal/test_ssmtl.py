"""SSMTL's network, its tasks and its training."""

import numpy as np
import pytest
import torch

from oddframe.models.backbones.onnx_runtime import open_session
from oddframe.models.core.errors import UserError
from oddframe.models.detectors.normal.options import Measure, Options
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.observation import Observation
from oddframe.models.training.normal.ssmtl import SIZES, TASKS, ObjectSample, Ssmtl, batches
from oddframe.models.training.normal.train import _export
from support.scenes import clips_of, walker


def network(**variant):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    return Ssmtl(Options(variant=tuple(variant.items()))).eval()


def noise(seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (1, 7, 64, 64, 3), dtype=np.uint8)
    return torch.from_numpy(pixels), torch.eye(91)[1:2]


def passage(pictures):
    return [Observation(clip, measure_motion(clip)) for clip in clips_of(pictures)]


@pytest.mark.parametrize(
    ("size", "channels"),
    [
        ("shallow-narrow", [16, 32, 32]),
        ("shallow-wide", [32, 64, 64]),
        ("deep-narrow", [16, 16, 32, 32, 32, 32]),
        ("deep-wide", [32, 32, 64, 64, 64, 64]),
    ],
)
def test_each_size_has_its_layers_and_its_graph_computes_the_same(size, channels):
    method, inputs = network(size=size), noise()

    feed = {f"input{number}": each.numpy() for number, each in enumerate(inputs)}
    (errors,) = open_session(_export(method)).run(None, feed)

    assert size in SIZES
    assert [block.conv.out_channels for block in method.encoder.blocks] == channels
    assert errors.shape == (1, 4)
    np.testing.assert_allclose(errors, method(*inputs).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("typed", "tasks"),
    [("all", TASKS), ("middle", ["middle"]), ("distil, time", ["time", "distil"])],
)
def test_only_the_chosen_tasks_are_trained_and_scored(typed, tasks):
    method = network(tasks=typed)

    assert list(method.heads) == list(tasks)
    assert method(*noise()).shape == (1, len(tasks))
    assert method.options.variant == (("tasks", typed),)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (Options(variant=(("tasks", "time+colour"),)), "no variant tasks=colour"),
        (Options(variant=(("tasks", ""),)), "no variant tasks="),
        (Options(variant=(("tasks", "distil"), ("objects", "motion"))), "blobs have none"),
        (Options(score=Measure.PSNR), "Leave out --score"),
        (Options(refeed=True), "--refeed is for"),
    ],
)
def test_options_that_mean_nothing_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        Ssmtl(options)


@pytest.mark.parametrize(("task", "read"), [("middle", [0, 1, 2, 4, 5, 6]), ("distil", [3])])
def test_a_head_is_shown_only_its_own_frames(task, read):
    method, (sequence, classes), said = network(tasks=task), noise(), []
    method.heads[task].register_forward_hook(lambda _, __, output: said.append(output))

    method(sequence, classes)
    for frame in range(7):
        altered = sequence.clone()
        altered[:, frame] = 0
        method(altered, classes)

    assert [frame for frame in range(7) if not said[frame + 1].equal(said[0])] == read


@pytest.mark.parametrize("strides", [(1,), (1, 2, 3)])
def test_sequences_are_centred_with_even_or_with_random_gaps(strides):
    numbered = [np.full((4, 4, 3), number, np.uint8) for number in range(30)]
    box, classes = np.float32([0, 0, 1, 1]), np.eye(30, dtype=np.float32)
    found = [ObjectSample(numbered, centre, box, classes[centre]) for centre in range(3, 27)]

    regular, irregular, centres = next(batches(found, 200, strides, np.random.default_rng(0)))

    even, uneven = (each[:, :, 0, 0, 0].int().diff() for each in (regular, irregular))
    assert even.eq(even[:, :1]).all()
    assert even.unique().tolist() == list(strides)
    assert uneven.unique().tolist() == [1, 2, 3, 4]
    for each in (regular, irregular):
        assert each[:, 3, 0, 0, 0].tolist() == centres.argmax(1).tolist()


def test_footage_without_objects_is_refused_with_the_cause():
    still = passage(walker(1.6, speed=0))

    with pytest.raises(UserError, match="Nothing moves"):
        network().read_batches([still], np.random.default_rng(0))
