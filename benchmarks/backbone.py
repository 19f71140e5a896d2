"""CPU time of the int8 backbone against eager fp32 torch, on one thread, turn and turn about.

python benchmarks/backbone.py VIDEO...
"""

import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from oddframe.models.backbones.backbone import Backbone, cut_view
from oddframe.models.core.settings import DEFAULT_BACKBONE
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.observation import moving_region
from oddframe.models.video.files import read_clips


def main(videos: list[str]) -> None:
    torch.set_num_threads(1)
    clips = (clip for video in videos for clip in read_clips(Path(video)))
    moving = ((clip, motion) for clip in clips if not (motion := measure_motion(clip)).still)
    views = [cut_view(clip, moving_region(motion)) for clip, motion in islice(moving, 31)]
    devices = ["reference", "cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    backbones = {device: Backbone(DEFAULT_BACKBONE, device) for device in devices}
    times_s: dict[str, list[float]] = {device: [] for device in devices}
    vectors: dict[str, list[np.ndarray]] = {device: [] for device in devices}
    for view in views:
        for device, backbone in backbones.items():
            started_s = time.process_time()
            vectors[device].append(backbone.embed_views([view])[0])
            times_s[device].append(time.process_time() - started_s)
    baseline_s = np.mean(times_s["reference"][1:])
    for device in devices:
        mean_s = np.mean(times_s[device][1:])
        cosines = (np.array(vectors[device]) * vectors["reference"]).sum(1)
        print(
            f"{device:10} {1000 * mean_s:4.0f} ms of CPU, {baseline_s / mean_s:.1f}× faster, "
            f"cosine to fp32: mean {cosines.mean():.4f}, least {cosines.min():.4f}"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
