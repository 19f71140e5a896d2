"""SSMTL on one data set: each task alone, both sources of objects, and the four sizes.

python benchmarks/ssmtl.py DATASET [--steps N] [ROW...]

A row is a variant, such as tasks=time. Seconds are of CPU, so run it twice to time a warm cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile

ODDFRAME = [sys.executable, "-m", "oddframe.service.cli.main"]
ROWS = (
    *(f"tasks={tasks}" for tasks in ("all", "time", "motion", "middle", "distil")),
    "objects=motion",
    *(f"size={size}" for size in ("shallow-wide", "deep-narrow", "deep-wide")),
)


def run(*words):
    """What the command prints, its CPU seconds and its peak GB."""
    child = subprocess.Popen([*ODDFRAME, *words], stdout=subprocess.PIPE)
    printed = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return printed, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("rows", nargs="*")
    parser.add_argument("--steps")
    given = parser.parse_intermixed_args()
    steps = ["--steps", given.steps] if given.steps else []
    print("| Variant | Frame AUC | Training, s | GB | Evaluation, s |\n|---|---|---|---|---|")
    for row in given.rows or ROWS:
        with tempfile.TemporaryDirectory() as out:
            _, train_s, gigabytes = run(
                "train", "ssmtl", given.dataset, "--out", out, "--variant", row, *steps
            )
            printed, evaluate_s, _ = run("evaluate", out, given.dataset, "--json")
        auc = json.loads(printed)["frame_auc"]
        figures = f"{auc:.3f} | {train_s:.0f} | {gigabytes:.1f} | {evaluate_s:.0f}"
        print(f"| `{row}` | {figures} |", flush=True)


if __name__ == "__main__":
    main()
