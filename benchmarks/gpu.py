"""Clips a second through X-CLIP B/32 on a GPU, by batch size, at 8 frames a clip.

python benchmarks/gpu.py
python benchmarks/gpu.py --device cpu --tiny

A clip is timed from 8-bit pixels in ordinary memory to its embedding back there, as in `serve`.
Weights are random, so a checkout with torch, transformers and OpenCV is all that it needs.
"""

import argparse
import runpy
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

# This comes first: it makes `oddframe` importable where it is not installed.
bare = runpy.run_path(str(Path(__file__).resolve().parents[1] / "tests/gpu/bare.py"))

from oddframe.models.backbones.xclip_fused import FusedXClip  # noqa: E402
from oddframe.models.backbones.xclip_torch import (  # noqa: E402
    SIZES,
    TOLERANCE,
    GpuRunner,
    ReferenceRunner,
    distance,
)

H100_TARGET_CLIPS_PER_S = 2000


def clips_per_s(runner: GpuRunner, views: Sequence[np.ndarray], duration_s: float) -> float:
    """`embed` returns only when the GPU has finished, so the wall clock is enough."""
    for _ in range(3):
        runner.embed(views)
    clips, started_s = 0, time.perf_counter()
    while not clips or time.perf_counter() - started_s < duration_s:
        clips += len(runner.embed(views))
    return clips / (time.perf_counter() - started_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N or cpu")
    parser.add_argument("--tiny", action="store_true", help="a toy model, to try the script")
    parser.add_argument("--seconds", type=float, default=2.0, help="for each measurement")
    options = parser.parse_args()
    if options.device != "cpu" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU; to try the script without one, add --device cpu --tiny")

    model = bare["random_model"](options.tiny)
    views = bare["random_views"](max(SIZES), model.config.vision_config.image_size)
    expected = torch.from_numpy(ReferenceRunner(model).embed(views))
    runner = GpuRunner(FusedXClip(model), options.device, torch.float16)
    name = torch.cuda.get_device_name(options.device) if runner.on_gpu else "CPU"
    print(f"{name}, torch {torch.__version__}, {'toy model' if options.tiny else 'X-CLIP B/32'}")
    print("mode    batch   clips/s  ms a batch  off fp32")
    rates, errors = [], []
    for mode in ("eager", "graphs"):
        if mode == "graphs" and not (runner.on_gpu and runner.use_graphs()):
            print("graphs  not available")
            break
        for size in SIZES:
            rate = clips_per_s(runner, views[:size], options.seconds)
            error = distance(torch.from_numpy(runner.embed(views[:size])), expected[:size])
            print(f"{mode:7} {size:5} {rate:9.1f} {1000 * size / rate:11.1f} {error:9.2%}")
            rates.append(rate)
            errors.append(error)
    if runner.on_gpu and not options.tiny:
        print(f"best: {max(rates):.0f} clips/s; the target on an H100 is {H100_TARGET_CLIPS_PER_S}")
        print(f"peak memory: {torch.cuda.max_memory_reserved(options.device) / 1e6:.0f} MB")
    if not all(error <= TOLERANCE for error in errors):
        sys.exit(f"embeddings are more than {TOLERANCE:.0%} off fp32, so the speeds mean nothing")


if __name__ == "__main__":
    main()
