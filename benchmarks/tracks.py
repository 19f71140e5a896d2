"""Measures the tracks of people against labelled ones: recall, precision and IDF1.

    python benchmarks/tracks.py DATA/walkers/walkers.mp4 DATA/walkers/tracks.csv

The labels have the columns time_s, track, left, top, right and bottom. A box counts from an IoU of
0.5. It runs twice: as `oddframe score --objects` does, and as on a live camera with no alert near.
"""

import csv
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from oddframe.models.core.settings import PipelineSettings
from oddframe.models.perception.objects import ious
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.files import read_clips


def read_labels(path):
    """By tenths of a second, then by track."""
    labels = defaultdict(dict)
    with Path(path).open() as file:
        for row in csv.DictReader(file):
            box = [float(row[side]) for side in ("left", "top", "right", "bottom")]
            labels[round(10 * float(row["time_s"]))][row["track"]] = box
    return labels


def measure(frames, labels):
    found = labelled = matched = 0
    together = Counter()
    for frame in frames:
        people = [each for each in frame.objects if each.kind == "person"]
        truth = labels[round(10 * frame.time_s)]
        found, labelled = found + len(people), labelled + len(truth)
        if people and truth:
            hits = ious(np.array([each.box for each in people]), np.array([*truth.values()])) >= 0.5
            matched += hits[linear_sum_assignment(hits, maximize=True)].sum()
            together.update((people[a].track, [*truth][b]) for a, b in np.argwhere(hits))
    ours, theirs = ({pair[side] for pair in together} for side in (0, 1))
    table = np.array([[together[a, b] for b in theirs] for a in ours])
    same = table[linear_sum_assignment(table, maximize=True)].sum()
    return matched / labelled, matched / found, 2 * same / (found + labelled)


def main(video, labels):
    engine, labels = Engine(), read_labels(labels)
    for name, closely in (("closely", True), ("live", False)):
        settings = PipelineSettings(() if closely else ("scene",), track_closely=closely)
        results = engine.replay(settings, read_clips(Path(video)))
        frames = [frame for result in results if result.seen for frame in result.seen.objects]
        recall, precision, idf1 = measure(frames, labels)
        runs = sum(frame.detected for frame in frames) / frames[-1].time_s
        print(
            f"{name}: recall {recall:.3f}, precision {precision:.3f}, IDF1 {idf1:.3f}; "
            f"{runs:.2f} runs of the detector a second"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
