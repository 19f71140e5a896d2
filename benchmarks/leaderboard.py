"""Trains and measures the normal-only methods, and rewrites their rows in docs/methods.md.

python benchmarks/leaderboard.py PED2 UMN [METHOD...] [--jobs N]

Each method runs in a process of its own on one thread, with an empty cache, and times are CPU time.

- Ped2: `oddframe train` with its defaults. Training's time and memory are that whole command's.
- UMN: a checkpoint for each of the three cameras, with a third of the steps. Scores are pooled.
- Ped2 to UMN: the Ped2 checkpoint as it is, and after AdaBN on each camera; the cameras' mean.
- UMN to Ped2: the same, with the checkpoint of UMN's largest camera.
- Cameras a core: from scoring a busy 360p file at 25 fps with this detector alone, with decoding.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice
from pathlib import Path
from statistics import fmean

import numpy as np
from huggingface_hub.constants import HF_HOME
from sklearn.metrics import roc_auc_score

from oddframe.models.checkpoints.checkpoint import load_checkpoint, save_checkpoint
from oddframe.models.core.settings import DEFAULT_BACKBONE, PipelineSettings
from oddframe.models.datasets.footage import clips_of, times_of
from oddframe.models.datasets.reading import read_dataset
from oddframe.models.datasets.video import select
from oddframe.models.detectors.normal.options import Options
from oddframe.models.evaluation.measure import frame_values
from oddframe.models.pipeline.engine import Engine
from oddframe.models.training.normal.methods import normal_method, normal_methods
from oddframe.models.training.normal.train import adapt_normal, batch_norms, train_normal
from oddframe.models.training.overview import COSTS
from oddframe.models.training.run import TrainingRun
from oddframe.models.training.scene import train_scene
from oddframe.models.video.clip import CLIP_S
from oddframe.models.video.files import read_clips
from oddframe.service.bench.footage import reel

PAGE = Path(__file__).resolve().parents[1] / "docs" / "methods.md"
TIMED_CLIPS = 12


def scored(folders, videos):
    """Truth, and each checkpoint's score, for every frame. In shadow none affects another."""
    engine, settings = Engine(), PipelineSettings((), shadow=tuple(map(str, folders)))
    truth, values = [], {folder: [] for folder in folders}
    for video in videos:
        said = [
            each for result in engine.replay(settings, clips_of(video)) for each in result.scores
        ]
        times_s = times_of(video)
        truth.append(video.truth(times_s))
        for folder in folders:
            own = [score for name, score in said if name == folder.name]
            assert own[-1].span.end_s >= times_s[-1], f"{folder.name} stopped early"
            values[folder].append(frame_values(own, times_s))
    return np.concatenate(truth), {key: np.concatenate(each) for key, each in values.items()}


def cores(detector, footage):
    """From the file to the score, once everything is loaded."""
    results = Engine(device="cpu").replay(PipelineSettings((detector,)), read_clips(footage))
    next(results)
    began_s = time.process_time()
    assert len(list(islice(results, TIMED_CLIPS))) == TIMED_CLIPS
    return (time.process_time() - began_s) / (TIMED_CLIPS * CLIP_S)


def train_as_a_user(method, dataset, out):
    """CPU seconds and peak GB."""
    command = ["-m", "oddframe.service.cli.main", "train", method, dataset, "--out", out]
    process = subprocess.Popen([sys.executable, *command, "--device", "cpu"])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"training {method} failed"
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def measure(method, ped2_folder, umn_folder, footage, work):
    ped2, umn = read_dataset(ped2_folder), read_dataset(umn_folder)
    cameras = sorted({video.camera for video in umn})
    network = None if method == "scene" else normal_method(method)

    def saved(name, make, videos):
        (work / name).mkdir()
        save_checkpoint(
            work / name, make(TrainingRun(videos, name, "", 0, DEFAULT_BACKBONE, "cpu"))
        )
        return work / name

    def trained(name, videos, steps):
        if network is None:
            return saved(name, train_scene, videos)
        return saved(name, lambda run: train_normal(run, method, Options(steps)), videos)

    def moved(source, videos):
        """The checkpoint as it is and, if it has any statistics to measure, after AdaBN."""
        if not (network and batch_norms(network(Options()))):
            return [source]
        name, checkpoint = f"{source.name}-to-{videos[0].camera}", load_checkpoint(source)
        return [source, saved(name, lambda run: adapt_normal(run, checkpoint), videos)]

    walkway = work / "ped2"
    row = dict(zip(("train_s", "gb"), train_as_a_user(method, ped2_folder, walkway), strict=True))
    footages = {camera: select(umn, "train", camera) for camera in cameras}
    steps = network.steps // len(cameras) if network else None
    own = {camera: trained(camera, footages[camera], steps) for camera in cameras}

    largest = max(cameras, key=lambda camera: len(footages[camera]))
    visitors = moved(own[largest], select(ped2, "train"))
    blank = trained("untrained", select(ped2, "train"), 0) if network else Path("scene")
    truth, values = scored([walkway, blank, *visitors], select(ped2, "test"))
    row["ped2"], row["untrained"], *row["to_ped2"] = (
        roc_auc_score(truth, each) for each in values.values()
    )

    pooled, transfers = [], []
    for camera in cameras:
        visitors = moved(walkway, footages[camera])
        truth, values = scored([own[camera], *visitors], select(umn, "test", camera))
        pooled.append((truth, values[own[camera]]))
        transfers.append([roc_auc_score(truth, values[each]) for each in visitors])
    row["umn"] = roc_auc_score(*map(np.concatenate, zip(*pooled, strict=True)))
    row["to_umn"] = [fmean(column) for column in zip(*transfers, strict=True)]
    return row | {"cores": cores(str(walkway), footage)}


def line(method, row):
    card = None if method == "scene" else normal_method(method).card
    figure = f"{card.paper_auc:.3f}" if card and card.paper_auc else ""
    cells = [
        f"`{method}`",
        *(f"{row[name]:.3f}" for name in ("ped2", "untrained", "umn")),
        *(" / ".join(f"{auc:.2f}" for auc in row[name]) for name in ("to_umn", "to_ped2")),
        f"{row['train_s']:.0f} s, {row['gb']:.1f} GB",
        f"{1 / row['cores']:.{0 if row['cores'] < 0.2 else 1}f}",
        ", ".join(filter(None, [figure, card.protocol if card else ""])),
    ]
    return f"| {' | '.join(cells)} |"


def publish(method, row):
    """The first table under the page's heading, best on Ped2 first."""
    above, heading, section = PAGE.read_text().partition("## Leaderboard\n")
    before, rule, rest = section.partition("---|\n")
    table, _, after = ("\n" + rest).partition("\n\n")
    rows = [each for each in table.splitlines() if each and not each.startswith(f"| `{method}` ")]
    rows = sorted([*rows, line(method, row)], key=lambda each: -float(each.split("|")[2]))
    PAGE.write_text(above + heading + before + rule + "\n".join(rows) + "\n\n" + after)
    note_cost(method, row["cores"])


def note_cost(method, share):
    costs = json.loads(COSTS.read_bytes()) | {method: round(share, 4)}
    COSTS.write_text(json.dumps(costs, indent=2, sort_keys=True) + "\n")


def in_own_process(method, options, footage):
    with tempfile.TemporaryDirectory() as work:
        quiet = {"OMP_NUM_THREADS": "1", "TQDM_DISABLE": "1"}
        environ = {**os.environ, **quiet, "HF_HOME": HF_HOME, "XDG_CACHE_HOME": work}
        words = [__file__, options.ped2, options.umn, method, "--worker", footage, work]
        done = subprocess.run([sys.executable, *words], env=environ, capture_output=True, text=True)
    return method, done


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ped2", type=Path)
    parser.add_argument("umn", type=Path)
    parser.add_argument("methods", nargs="*", default=["scene", *normal_methods()])
    parser.add_argument("--jobs", type=int, default=1, help="methods at once")
    parser.add_argument("--worker", nargs=2, type=Path, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if options.worker:
        print(json.dumps(measure(*options.methods, options.ped2, options.umn, *options.worker)))
        return
    footage = reel([video.path for video in select(read_dataset(options.ped2), "test")], 1.0)
    if "scene" in options.methods:
        note_cost("events", cores("events", footage))
    failed = []
    with ThreadPoolExecutor(options.jobs) as pool:
        jobs = [pool.submit(in_own_process, each, options, footage) for each in options.methods]
        for method, done in (job.result() for job in as_completed(jobs)):
            if done.returncode:
                failed.append(method)
                print(done.stderr, file=sys.stderr)
            else:
                publish(method, row := json.loads(done.stdout))
                print(line(method, row), flush=True)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
