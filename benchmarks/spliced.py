"""Splices each fight between normal clips of its own source, and counts alerts and their delay.

    python benchmarks/spliced.py DATASET [SPLIT]

Only an alert that opens after the fight begins counts as a catch. The normal footage alone is
scored too, to show what the catches cost.
"""

import sys
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np

from oddframe.models.alerting.incidents import Incident
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.datasets.reading import read_dataset
from oddframe.models.datasets.video import LabelledVideo, select
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.clip import CLIP_S, Clip
from oddframe.models.video.sampler import ClipSampler


def frames(video: LabelledVideo) -> list[tuple[av.VideoFrame, float]]:
    """Each frame, and how long it shows."""
    with av.open(video.path) as container:
        rate = float(container.streams.video[0].average_rate)
        return [(frame, 1 / rate) for frame in container.decode(video=0)]


def clips(shots: Sequence[tuple[av.VideoFrame, float]]) -> Iterator[Clip]:
    sampler, time_s, first = ClipSampler(), 0.0, shots[0][0]
    for frame, shows_s in shots:
        yield from sampler.push(frame.reformat(first.width, first.height), time_s)
        time_s += shows_s
    yield from sampler.flush(time_s)


def alerts(engine: Engine, shots: Sequence[tuple[av.VideoFrame, float]]) -> list[Incident]:
    results = engine.replay(PipelineSettings(), clips(shots))
    opened = (c.incident for result in results for c in result.changes if c.type == "opened")
    return [incident for incident in opened if incident.kind == "anomaly"]


def main(dataset: str, split: str = "test") -> None:
    videos, engine = select(read_dataset(Path(dataset)), split), Engine()
    random = np.random.default_rng(0)
    delays_s, fights, early, normal_s, false_alerts = [], 0, 0, 0.0, 0
    for camera in sorted({video.camera for video in videos}):
        own = [video for video in videos if video.camera == camera]
        normal = [frames(video) for video in own if not video.events]
        if not normal:
            continue
        calm = [shot for part in normal for shot in part]
        normal_s += sum(shows_s for _, shows_s in calm)
        false_alerts += len(alerts(engine, calm))
        for video in (video for video in own if video.events):
            parts = list(islice(cycle(random.permutation(len(normal))), 5))
            before = [shot for part in parts[:3] for shot in normal[part]]
            # The fight starts anywhere in a clip, as it would live.
            before = before[int(random.uniform(0, CLIP_S) / before[0][1]) :]
            after = [shot for part in parts[3:] for shot in normal[part]]
            onset_s = sum(shows_s for _, shows_s in before)
            found = alerts(engine, before + frames(video) + after)
            fights += 1
            if found and found[0].opened_s <= onset_s:
                early += 1
            elif found:
                delays_s.append(found[0].opened_s - onset_s)
            print(
                camera,
                video.path.name,
                [(a.detector, round(a.opened_s - onset_s, 1), round(a.peak, 2)) for a in found],
                file=sys.stderr,
            )
    print(f"{len(delays_s)} of {fights} fights alerted, median delay {np.median(delays_s):.2f} s")
    print(f"{early} more fell under an alert that opened before them")
    print(f"{false_alerts} alerts in the {normal_s:.0f} s of normal footage alone")


if __name__ == "__main__":
    main(*sys.argv[1:])
