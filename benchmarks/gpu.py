"""Clips a second through X-CLIP B/32 on a GPU, and pictures through DETR, by batch size.

python benchmarks/gpu.py
python benchmarks/gpu.py --device cpu --tiny

A clip is timed from 8-bit pixels in ordinary memory to its embedding back there, as in `serve`.
`plain` is transformers' modules in half precision, `fused` is oddframe's network, and `graphs` adds
CUDA graphs to that. A clip is 8 frames, and a picture 480x256.
Weights are random, so a checkout with torch, transformers and OpenCV is all that it needs.
"""

import argparse
import copy
import runpy
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

# This comes first: it makes `oddframe` importable where it is not installed.
bare = runpy.run_path(str(Path(__file__).resolve().parents[1] / "tests/gpu/bare.py"))

from oddframe.models.backbones.detr_torch import TorchNetwork  # noqa: E402
from oddframe.models.backbones.xclip_fused import FusedXClip  # noqa: E402
from oddframe.models.backbones.xclip_torch import (  # noqa: E402
    SIZES,
    TOLERANCE,
    GpuRunner,
    ReferenceRunner,
    distance,
)
from oddframe.models.backbones.xclip_weights import MEAN, STD  # noqa: E402

H100_TARGET_CLIPS_PER_S = 2000


Run = Callable[[Sequence[np.ndarray]], Any]


def plain_torch(model: Any, device: str) -> Run:
    """What the fused network, the graphs and the pinned uploads must beat."""
    model = copy.deepcopy(model).to(device, torch.float16)
    mean, std = (torch.from_numpy(255 * each).to(device, torch.float16) for each in (MEAN, STD))

    @torch.inference_mode()
    def embed(views: Sequence[np.ndarray]) -> np.ndarray:
        pixels = (torch.cat([torch.from_numpy(view).to(device) for view in views]) - mean) / std
        frames = model.vision_model(pixels.permute(0, 3, 1, 2)).pooler_output
        frames = model.visual_projection(frames).unflatten(0, (len(views), -1))
        return model.mit(frames).pooler_output.float().cpu().numpy()

    return embed


def measure(
    mode: str, run: Run, inputs: Sequence[np.ndarray], expected: Any, duration_s: float
) -> bool:
    """Prints a row for each size of batch, and tells whether all of them follow fp32."""
    errors = []
    for size in SIZES:
        for _ in range(3):
            found = run(inputs[:size])
        # `run` returns only when the GPU has finished, so the wall clock is enough.
        done, started_s = 0, time.perf_counter()
        while not done or time.perf_counter() - started_s < duration_s:
            done += len(run(inputs[:size]))
        rate = done / (time.perf_counter() - started_s)
        errors.append(
            distance(*(torch.from_numpy(np.stack(x)).flatten(1) for x in (found, expected[:size])))
        )
        print(f"{mode:7} {size:5} {rate:9.1f} {1000 * size / rate:11.1f} {errors[-1]:9.2%}")
    return all(error <= TOLERANCE for error in errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N or cpu")
    parser.add_argument("--tiny", action="store_true", help="toy models, to try the script")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each measurement")
    options = parser.parse_args()
    if options.device != "cpu" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU; to try the script without one, add --device cpu --tiny")

    device, seconds = options.device, options.seconds
    name = "CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    print(f"{name}, torch {torch.__version__}{', toy models' if options.tiny else ''}")
    print(f"The backbone's target on an H100 is {H100_TARGET_CLIPS_PER_S} clips a second.")
    print("mode    batch  a second  ms a batch  off fp32")

    xclip = bare["random_xclip"](options.tiny)
    views = bare["random_views"](max(SIZES), xclip.config.vision_config.image_size)
    expected = ReferenceRunner(xclip).embed(views)
    close = measure("plain", plain_torch(xclip, device), views, expected, seconds)
    runner = GpuRunner(FusedXClip(xclip), device, torch.float16)
    close &= measure("fused", runner.embed, views, expected, seconds)
    if runner.on_gpu and runner.use_graphs():
        close &= measure("graphs", runner.embed, views, expected, seconds)
    else:
        print("graphs  not available")

    detr = bare["random_detr"](options.tiny)
    pictures = bare["random_pictures"](max(SIZES), *(32, 64) if options.tiny else (256, 480))
    rows = TorchNetwork(detr, "cpu").run(pictures)
    close &= measure("DETR", TorchNetwork(detr, device).run, pictures, rows, seconds)

    if runner.on_gpu:
        print(f"peak memory: {torch.cuda.max_memory_reserved(device) / 1e6:.0f} MB")
    if not close:
        sys.exit(f"results are more than {TOLERANCE:.0%} off fp32, so the speeds mean nothing")


if __name__ == "__main__":
    main()
