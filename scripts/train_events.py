"""Trains the shipped `events` checkpoint, from the only footage whose licence allows it.

    python scripts/train_events.py DATA [OUT]

DATA holds the data sets `fights`, `home` and `ordinary`; no test split is read. Clips of 2 s show
neither a long calm nor what fools a head, so this adds copies that are played to and fro: as they
are, hurried, shaken and at low frame rates. The result depends a little on the processor and on
the versions of x264 and torch.
"""

import csv
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from oddframe.models.checkpoints.checkpoint import SHIPPED_EVENTS
from oddframe.models.datasets.reading import read_dataset
from oddframe.models.datasets.video import select
from oddframe.models.video.clip import CLIP_MAX_SIDE
from oddframe.service.cli.train import train


class Playback(NamedTuple):
    """`shake` is the spread of each frame's jolt, as a share of its width."""

    seconds: float = 4.8
    speed: float = 1
    fps: int = 10
    shake: float = 0


PLAIN = Playback(seconds=8)
# One for each clip, in turn. Some fights get a low rate too, or it would be a sign of calm.
HARD = {
    "normal": (Playback(speed=2), Playback(shake=0.006), Playback(fps=3)),
    "fight": (Playback(fps=5), None, None),
}


def write_to_and_fro(source: Path, path: Path, how: Playback, seed: int = 0) -> None:
    with av.open(source) as container:
        stream = container.streams.video[0]
        scale = min(1, CLIP_MAX_SIDE / max(stream.width, stream.height))
        width, height = (2 * round(side * scale / 2) for side in (stream.width, stream.height))
        rate = float(stream.average_rate)
        frames = [frame.reformat(width, height, "yuv420p") for frame in container.decode(stream)]
    random, last = np.random.default_rng(seed), len(frames) - 1
    steps = np.arange(round(how.seconds * how.fps)) * rate * how.speed / how.fps
    with av.open(path, "w") as output:
        options = {"preset": "ultrafast", "crf": "20", "threads": "1"}
        encoder = output.add_stream("libx264", how.fps, options, width=width, height=height)
        for place in np.round(steps).astype(int) % (2 * last):
            frame = frames[min(place, 2 * last - place)]
            if how.shake:
                jolt = cv2.getRotationMatrix2D((width / 2, height / 2), random.normal(0, 0.4), 1)
                jolt[:, 2] += random.normal(0, how.shake * width, 2)
                rgb = frame.to_ndarray(format="rgb24")
                rgb = cv2.warpAffine(rgb, jolt, (width, height), borderMode=cv2.BORDER_REFLECT)
                output.mux(encoder.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
            else:
                output.mux(
                    encoder.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(), "yuv420p"))
                )
        output.mux(encoder.encode())


def write_videos(data: Path, folder: Path) -> Iterator[tuple[str, str, float | None, str]]:
    """Each one's name, label, the end of its fight if that is stated, and camera."""
    for place, video in enumerate(select(read_dataset(data / "fights"), "train")):
        label = "fight" if video.events else "normal"
        shutil.copy(video.path, folder)
        yield video.path.name, label, None, video.camera
        for kind, how in {"plain": PLAIN, "hard": HARD[label][place % 3]}.items():
            if how:
                name = f"{kind}-{video.path.name}"
                write_to_and_fro(video.path, folder / name, how, place)
                yield name, label, how.seconds if video.events else None, video.camera
    # A fall is no fight either.
    home = [(video.path, video.camera) for video in select(read_dataset(data / "home"), "train")]
    for path, camera in home + [(path, path.stem) for path in sorted(data.glob("ordinary/*.mp4"))]:
        shutil.copy(path, folder)
        yield path.name, "normal", None, camera


def main(data: Path, out: Path = SHIPPED_EVENTS) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "fights-home-ordinary"
        folder.mkdir()
        with (folder / "labels.csv").open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(("video", "label", "start_s", "end_s", "camera", "split"))
            for name, label, end_s, camera in write_videos(data, folder):
                table.writerow((name, label, end_s and 0, end_s, camera, "train"))
        train("mcr-lasting", folder, out, device="cpu")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
