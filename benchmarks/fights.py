"""What each part of `events` does for its alerts: the shipped checkpoint, less one part at a time.

    python benchmarks/fights.py DATA [--split train|test] [--variant VARIANT]

The videos and variants are those of `alerts.py`. Greetings are also played to and fro, and only
robberies and fights count as incidents, if they alert within 12 s. Each video is decoded and
embedded once, and every row scores the same clips and objects. Beside the false alerts on ordinary
cameras is the highest score there; the threshold is 0.5.
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from alerts import EARLY_S, VARIANTS, Case, cases, engine, prepared

from oddframe.models.alerting.incidents import IncidentTracker
from oddframe.models.checkpoints.checkpoint import SHIPPED_EVENTS, load_checkpoint
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.datasets.reading import read_dataset
from oddframe.models.detectors.head import HeadDetector
from oddframe.models.detectors.smoothing import SCALES
from oddframe.models.video.files import read_clips

WITHIN_S = 12.0


def shipped(window=None, head_alone=False):
    detector = HeadDetector(load_checkpoint(SHIPPED_EVENTS))
    if window:
        detector.weights["attention.weight"] *= 0
        detector.weights["attention.bias"] = 100.0 * np.equal(SCALES, window)
    if head_alone:
        detector.fights = None
    return detector


# The detector, and what it is kept from seeing.
ROWS = {
    "as shipped": (shipped(), {}),
    "no means": (shipped(window=1), {}),
    **{f"mean of {window}": (shipped(window), {}) for window in SCALES[1:]},
    "head alone": (shipped(head_alone=True), {}),
    "no objects": (shipped(), {"objects": None}),
    "no learning": (shipped(), {"learn": False}),
}


def chosen(data):
    violent = {
        video.path
        for video in read_dataset(data / "field")
        if any(event.label in ("fight", "robbery") for event in video.events)
    }
    for case in cases(data, None, ()):
        if case.set in ("ordinary", "greetings", "fights", "calm") or case.path in violent:
            yield case.set, case
        if case.set == "greetings":
            yield "to and fro", replace(case, set="calm")
    for path in sorted(data.glob("nuisances/*.mp4")):
        yield "ordinary", Case("ordinary", path)


def play(path):
    """Each row's highest score, and the times at which its alerts opened."""
    scorers = {row: detector.start(None) for row, (detector, _) in ROWS.items()}
    trackers, peaks, opened_s = defaultdict(IncidentTracker), defaultdict(float), defaultdict(list)
    # With a fixed threshold, every clip that moves is embedded.
    settings = PipelineSettings(("events",), thresholds={"events": 0.5})
    for result in engine().replay(settings, read_clips(path)):
        for row, (detector, hidden) in ROWS.items() if result.seen else ():
            span = result.seen.clip.span
            (score,) = scorers[row].push(span, *detector.encode([replace(result.seen, **hidden)]))
            score = replace(score, learning=result.scores[-1][1].learning)
            peaks[row] = max(peaks[row], score.value * (not score.learning))
            changes = trackers[row].push([("events", score)], span.end_s)
            opened_s[row] += [span.end_s for change in changes if change.type == "opened"]
    return peaks, opened_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=("train", "test"))
    parser.add_argument("--variant", choices=VARIANTS[:-1], default="filmed")
    given = parser.parse_args()
    counts, highest = defaultdict(lambda: defaultdict(list)), defaultdict(float)
    for name, case in chosen(given.data):
        if given.split not in (None, case.split):
            continue
        with tempfile.TemporaryDirectory() as folder:
            played = prepared(case, given.variant, Path(folder))
            peaks, opened_s = play(played.path)
        for row in ROWS:
            times_s = opened_s[row]
            if name == "incidents":
                times_s = [t for t in times_s if -EARLY_S <= t - played.incident[0] <= WITHIN_S]
            counts[row][name].append(len(times_s) if name == "ordinary" else bool(times_s))
            highest[row] = max(highest[row], peaks[row] * (name == "ordinary"))
    for row, by_set in counts.items():
        parts = [
            f"{name} {sum(own)}/{len(own)}" for name, own in by_set.items() if name != "ordinary"
        ]
        print(f"{row:12}ordinary {sum(by_set['ordinary'])} ({highest[row]:.2f})", *parts, sep=", ")


if __name__ == "__main__":
    main()
