"""Every weakly supervised method on one data set, over three seeds, and MCR's ablation.

python benchmarks/methods.py DATASET [ROW...]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import fmean, stdev

from oddframe.models.checkpoints.checkpoint import save_checkpoint
from oddframe.models.core.settings import DEFAULT_BACKBONE
from oddframe.models.datasets.reading import read_dataset
from oddframe.models.datasets.video import select
from oddframe.models.detectors.designs import DESIGNS
from oddframe.models.training.events import recipes
from oddframe.models.training.events.train import train_events
from oddframe.models.training.run import TrainingRun

ODDFRAME = [sys.executable, "-m", "oddframe.service.cli.main"]
FIGURES = ("frame_auc", "frame_ap", "video_auc")
ABLATIONS = {
    "base-score": ("arnet", partial(recipes.arnet, top=recipes.MCR_TOP)),
    **{
        f"{method}-no-attention": (
            method,
            partial(recipes.mcr, design=DESIGNS[method], attend=False),
        )
        for method in ("mcr-offline", "mcr")
    },
}


def train(row, dataset, out, seed):
    """The command's seconds and peak GB. An ablation has no command."""
    if row in ABLATIONS:
        run = TrainingRun(
            select(read_dataset(dataset), "train"), "", "", seed, DEFAULT_BACKBONE, "auto"
        )
        save_checkpoint(out, train_events(run, *ABLATIONS[row]))
        return 0.0, 0.0
    started = time.monotonic()
    child = subprocess.Popen([*ODDFRAME, "train", row, dataset, "--out", out, "--seed", str(seed)])
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return time.monotonic() - started, usage.ru_maxrss / 2**20


def main():
    dataset = Path(sys.argv[1])
    for row in sys.argv[2:] or [*recipes.RECIPES, *ABLATIONS]:
        costs, results = [], []
        for seed in range(3):
            with tempfile.TemporaryDirectory() as out:
                costs.append(train(row, dataset, Path(out), seed))
                printed = subprocess.check_output([*ODDFRAME, "evaluate", out, dataset, "--json"])
                results.append(json.loads(printed))
        print(row)
        for figure in FIGURES:
            values = [result[figure] for result in results]
            print(f"  {figure} {fmean(values):.4f} ± {stdev(values):.4f}")
        seconds, gigabytes = map(max, zip(*costs, strict=True))
        print(
            f"  at most {seconds:.0f} s and {gigabytes:.2f} GB\n  seed 0: {results[0]}", flush=True
        )


if __name__ == "__main__":
    main()
