"""Evaluated videos made to order, from scores alone."""

from pathlib import Path

import numpy as np

from oddframe.models.alerting.incidents import IncidentTracker
from oddframe.models.datasets.video import LabelledEvent, LabelledVideo
from oddframe.models.detectors.base import Score
from oddframe.models.evaluation.outcome import join
from oddframe.models.video.clip import Span

FPS = 10


def outcome(values, *intervals, threshold=0.7, causal=True, name="a.npy", label="fight"):
    """A video of precomputed features with one score a second, and an event in each interval."""
    scores = [Score(Span(n, n + 1), float(v), threshold, "fight") for n, v in enumerate(values)]
    tracker, changes = IncidentTracker(), []
    for score in scores:
        changes += tracker.push([("head", score)], score.span.end_s if causal else len(scores))
    raised = [change.incident for change in changes + tracker.close() if change.type == "closed"]
    events = tuple(LabelledEvent(label, start_s, end_s, "line 2") for start_s, end_s in intervals)
    video = LabelledVideo(Path(name), "test", "", events, features=(Path(name),))
    return join(video, np.arange(len(scores) * FPS) / FPS, scores, raised, causal=causal)


def pulses(length_s, *high):
    """Low scores, but for these seconds."""
    return [0.9 if second in high else 0.1 for second in range(length_s)]
