"""Scores a generated video with an installed oddframe, shipped checkpoint and all."""

import csv
import subprocess
import sys
from pathlib import Path

import av
import numpy as np

with av.open("moving.mp4", "w") as container:
    stream = container.add_stream("libx264", rate=10, width=320, height=240)
    patch = np.random.default_rng(0).integers(0, 255, (8, 8, 3), np.uint8).repeat(5, 0).repeat(5, 1)
    for index in range(32):
        picture = np.full((240, 320, 3), 90, np.uint8)
        picture[100:140, 4 * index : 4 * index + 40] = patch
        container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
    container.mux(stream.encode())

command = [Path(sys.executable).with_name("oddframe"), "score", "moving.mp4"]
rows = list(csv.DictReader(subprocess.check_output(command, text=True).splitlines()))
assert {row["detector"] for row in rows} == {"scene", "events", "prompts"}, rows
print(f"The wheel scored {len(rows)} spans.")
