import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from torch.nn import functional

from oddframe.models.backbones.backbone import Backbone, check_backbone
from oddframe.models.backbones.i3d import find_i3d, stream_inputs, tensor_shapes, whole_view
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.pipeline.engine import Engine
from oddframe.models.training.feature_cache import describe_clips
from support.i3d import random_tensors, write_two_streams
from support.scenes import clips_of, texture, walker

BLOCKS = ("3b", "3c", "4b", "4c", "4d", "4e", "4f", "5b", "5c")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_two_streams(tmp_path_factory.mktemp("i3d"))


@pytest.fixture(scope="module")
def engine(folder):
    return Engine(str(folder), "cpu")


@pytest.fixture(scope="module")
def clip():
    return clips_of(walker(1.6))[0]


def by_the_book(path, pixels):
    """Batch norm unfolded, and each padding written out for sides that are multiples of 32."""
    tensors = {name: torch.from_numpy(value) for name, value in load_file(path).items()}

    def unit(x, name, margins=(0, 0), stride=1):
        x = functional.pad(x, margins * 3)
        x = functional.conv3d(x, tensors[f"{name}.conv3d.weight"], stride=stride)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(
            x, *(tensors[f"{name}.bn.{p}"] for p in parts), eps=1e-3
        ).relu()

    def halve_space(x):
        return functional.max_pool3d(functional.pad(x, (0, 1) * 2), (1, 3, 3), (1, 2, 2))

    x = torch.from_numpy(pixels / np.float32(255) * 2 - 1).permute(3, 0, 1, 2)[None]
    x = halve_space(unit(x, "Conv3d_1a_7x7", (2, 3), 2))
    x = halve_space(unit(unit(x, "Conv3d_2b_1x1"), "Conv3d_2c_3x3", (1, 1)))
    for name in (f"Mixed_{block}" for block in BLOCKS):
        deep = [unit(unit(x, f"{name}.b{n}a"), f"{name}.b{n}b", (1, 1)) for n in (1, 2)]
        pooled = unit(functional.max_pool3d(functional.pad(x, (1, 1) * 3), 3, 1), f"{name}.b3b")
        x = torch.cat([unit(x, f"{name}.b0"), *deep, pooled], 1)
        if name == "Mixed_3c":
            x = functional.max_pool3d(functional.pad(x, (0, 1) * 3), 3, 2)
        elif name == "Mixed_4f":
            x = functional.max_pool3d(x, 2, 2)
    return functional.normalize(x.mean((2, 3, 4)))[0].numpy()


def test_names_shapes_and_size_are_those_of_the_port():
    shapes = tensor_shapes(3)
    units = ["Conv3d_1a_7x7", "Conv3d_2b_1x1", "Conv3d_2c_3x3"] + [
        f"Mixed_{block}.{unit}"
        for block in BLOCKS
        for unit in ("b0", "b1a", "b1b", "b2a", "b2b", "b3b")
    ]
    parts = ("conv3d.weight", "bn.weight", "bn.bias", "bn.running_mean", "bn.running_var")
    learned = sum(np.prod(shape) for name, shape in shapes.items() if "running" not in name)

    assert set(shapes) == {f"{unit}.{part}" for unit in units for part in parts}
    assert learned + 400 * (1024 + 1) == 12_697_264
    assert shapes["Mixed_4f.b0.conv3d.weight"] == (256, 528, 1, 1, 1)
    assert shapes["Mixed_5c.b2b.conv3d.weight"] == (128, 48, 3, 3, 3)
    assert tensor_shapes(2)["Conv3d_1a_7x7.conv3d.weight"] == (64, 2, 7, 7, 7)


@pytest.mark.parametrize("device", ["cpu", "reference", "cuda"])
def test_each_runtime_computes_the_published_network(folder, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    view = np.random.default_rng(0).integers(0, 256, (16, 64, 32, 5), np.uint8)
    rgb = by_the_book(folder / "rgb.safetensors", view[..., :3])
    flow = by_the_book(folder / "flow.safetensors", view[..., 3:])

    both = Backbone(str(folder), device).embed_views([view])[0]

    # A GPU convolves in TensorFloat-32.
    tolerance = 1e-3 if device == "cuda" else 1e-5
    assert both == pytest.approx(np.concatenate([rgb, flow]) / 2**0.5, abs=tolerance)


def test_a_clip_gives_2048_values_and_its_motion(engine, clip):
    ((_, rows),) = describe_clips([clip], backbone := engine.load_backbone())

    assert (backbone.name, backbone.dimensions, rows.shape) == ("I3D two-stream", 2048, (2, 2052))
    assert np.linalg.norm(rows[:, :2048], axis=1) == pytest.approx(1, abs=1e-5)
    assert (rows[0] != rows[1]).any()


def test_it_sees_the_whole_picture_less_what_is_ignored(engine, clip):
    watched = np.array([[True, False]])

    view = engine.load_backbone().view(clip, (0.0, 0.3, 0.3, 0.7), watched)

    assert (view.shape, view.dtype) == ((16, 224, 224, 5), np.uint8)
    assert (view[:, :, :110, :3] == whole_view(clip, with_flow=False)[:, :, :110]).all()
    assert not view[:, :, 114:, :3].any()


@pytest.mark.parametrize("fps", [5, 10, 30])
def test_flow_is_in_twenty_pixels_a_frame_at_25_fps_whatever_the_rate(fps):
    ground = texture(0, 448, 448, grain=12)
    steps = (number * 30 // fps for number in range(round(1.6 * fps)))
    pictures = [ground[100 + n : 324 + n, 200 - 2 * n : 424 - 2 * n].copy() for n in steps]

    _, flow = stream_inputs(whole_view(clips_of(pictures, fps)[0], with_flow=True))

    pixels_a_second = np.median(flow[0], axis=(2, 3)).T * 20 * 25
    assert pixels_a_second == pytest.approx(np.tile([60, -30], (16, 1)), abs=3)


def test_one_frame_has_no_flow():
    _, flow = stream_inputs(whole_view(clips_of(walker(0.1))[0], with_flow=True))

    assert np.abs(flow).max() < 0.005


def test_events_and_prompts_say_why_they_cannot_run_and_scene_goes_on(engine):
    engine.load_backbone()
    pipeline = engine.pipeline(PipelineSettings())

    (result,) = engine.process([(pipeline, clips_of(walker(1.6, speed=0))[0])])

    scene, events, prompts = pipeline.detectors.runners
    assert {name for name, _ in result.scores} == {"scene"}
    assert (scene.status, events.status, prompts.status) == ("learning", *["unavailable"] * 2)
    assert "backbone" in events.problem
    assert "I3D two-stream, which reads no sentences" in prompts.problem


def test_on_a_cpu_it_needs_no_torch(folder):
    code = (
        "import sys; from oddframe.models.backbones.backbone import Backbone\n"
        "backbone = Backbone(sys.argv[1], 'cpu')\n"
        "print(backbone.name, backbone.dimensions, 'torch' in sys.modules)"
    )
    command = [sys.executable, "-c", code, folder / "rgb.safetensors"]

    assert subprocess.check_output(command, text=True) == "I3D RGB 1024 False\n"


def test_the_fingerprint_follows_the_weights_and_not_their_wrapping(folder, tmp_path):
    tensors = random_tensors()
    wrapped = {f"module.{name}": value for name, value in tensors.items() if "logits" not in name}
    save_file(wrapped, tmp_path / "rgb.safetensors")
    tensors["Mixed_4d.b2b.bn.bias"][3] += 1
    save_file(tensors, tmp_path / "tuned.safetensors")
    sources = (folder / "rgb.safetensors", tmp_path, tmp_path / "tuned.safetensors", folder)

    plain, same, *others = (find_i3d(str(source)).fingerprint() for source in sources)

    assert plain == same
    assert plain not in others


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, r"has no tensor Mixed_5c\.b0\.bn\.running_var.*pytorch-i3d"),
        (np.ones(7, "f4"), r"running_var has the shape \(7,\), not \(384,\)"),
        (np.full(384, np.nan, "f4"), r"Mixed_5c\.b0 has values that are not finite"),
    ],
)
def test_a_wrong_tensor_is_named(tmp_path, value, cause):
    tensors = random_tensors() | {"Mixed_5c.b0.bn.running_var": value}
    save_file({k: v for k, v in tensors.items() if v is not None}, tmp_path / "rgb.safetensors")

    with pytest.raises(UserError, match=cause):
        check_backbone(str(tmp_path))


@pytest.mark.parametrize(
    ("links", "source", "cause"),
    [
        ({"a.safetensors": "flow"}, "a.safetensors", "holds the flow stream, not the RGB"),
        ({"rgb.safetensors": "rgb", "flow.safetensors": "rgb"}, ".", "holds the RGB stream"),
        ({"rgb.safetensors": "rgb", "flow.safetensors": "gone"}, ".", "cannot be read.*flow"),
        ({"flow.safetensors": "flow"}, ".", "cannot be read.*rgb"),
        ({"rgb_imagenet.safetensors": "rgb"}, ".", "has no rgb.safetensors"),
        ({"rgb_imagenet.pt": "rgb"}, ".", "rgb_imagenet.pt is a pickle"),
        ({}, "weights/rgb.safetensors", "cannot be read"),
        ({}, "weights/rgb.PTH", "is a pickle"),
    ],
)
def test_wrong_files_are_explained(folder, tmp_path, monkeypatch, links, source, cause):
    monkeypatch.chdir(tmp_path)
    for name, stream in links.items():
        Path(name).symlink_to(folder / f"{stream}.safetensors")

    with pytest.raises(UserError, match=cause):
        check_backbone(source)


def test_a_pickle_is_refused_under_any_name_and_the_given_command_converts_it(folder, tmp_path):
    path, renamed = tmp_path / "it's $mine.pt", tmp_path / "renamed.safetensors"
    torch.save({name: torch.from_numpy(value) for name, value in random_tensors().items()}, path)
    renamed.symlink_to(path)
    with pytest.raises(UserError, match="cannot be read"):
        check_backbone(str(renamed))
    with pytest.raises(UserError, match="is a pickle") as refusal:
        check_backbone(str(path))

    command = str(refusal.value).partition("name the result: ")[2]
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(command, shell=True, check=True, env=os.environ | {"PATH": programs})

    converted = find_i3d(str(path.with_suffix(".safetensors")))
    assert converted.fingerprint() == find_i3d(str(folder / "rgb.safetensors")).fingerprint()
