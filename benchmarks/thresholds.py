"""False alerts a day on simulated scores, through the real thresholds and incident merging.

python benchmarks/thresholds.py [DAYS] [SEED]

Scores are autocorrelated, one every 1.6 s, from a fresh camera. The rule was designed on these same
shapes of tail; real scores may have others.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from oddframe.models.alerting.peaks import DAY_S, PeakHistogram
from oddframe.models.alerting.thresholds import ScoreJudge, Thresholds
from oddframe.models.detectors.base import Score
from oddframe.models.detectors.head import HEAD_BOUNDS
from oddframe.models.detectors.prompts import PROMPTS_BOUNDS
from oddframe.models.detectors.scene.detector import SCENE_SPEC
from oddframe.models.video.clip import CLIP_S, Span

Series = NDArray[np.float64]
Shape = Callable[[np.random.Generator, Series], Series]

OWN: dict[str, float] = {"scene": 0.5, "trained": 0.5, "prompts": 0.55}
BOUNDS = {"scene": SCENE_SPEC.bounds, "trained": HEAD_BOUNDS, "prompts": PROMPTS_BOUNDS}
INCIDENT_CLIPS = 10


def noise(rng: np.random.Generator, days: Series, memory_s: float = 5.0) -> Series:
    """Standard normal at each clip, and correlated over `memory_s`."""
    keep = np.exp(-CLIP_S / memory_s)
    return np.asarray(lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.normal(size=len(days))))


def exponential(rng: np.random.Generator, days: Series) -> Series:
    return (noise(rng, days) ** 2 + noise(rng, days) ** 2) / 2


# Each gives a score's log-odds at each clip.
SHAPES: dict[str, Shape] = {
    "normal": lambda rng, days: 0.5 * noise(rng, days) - 1.5,
    "exponential": lambda rng, days: 0.2 * exponential(rng, days) - 1.5,
    "power law": lambda rng, days: 0.7 * np.exp(exponential(rng, days) / 10) - 1.6,
    "bounded": lambda rng, days: 0.9 - 2.6 * np.exp(-exponential(rng, days) / 6),
    "slow": lambda rng, days: 0.5 * noise(rng, days, 60) - 1.4,
    "day and night": lambda rng, days: 0.5 * noise(rng, days) - 2 - 0.7 * np.cos(2 * np.pi * days),
    "drifting": lambda rng, days: 0.5 * noise(rng, days) - 1.7 + 0.01 * days,
    "calm": lambda rng, days: 0.4 * noise(rng, days) - 1.9,
}
# These are also run at a setting under one a day.
RARELY = ("normal", "exponential", "power law")


@dataclass(frozen=True, slots=True)
class Outcome:
    """`thresholds` are those in force at the end."""

    false_per_day: float
    false_on_first_day: int
    incidents_alerted: int
    thresholds: dict[str, float]


def simulate(
    shapes: Mapping[str, str],
    per_day: float,
    days: float,
    seed: int = 0,
    *,
    incidents_a_day: int = 0,
    fixed: bool = False,
) -> Outcome:
    """From a fresh camera, with the first hours counted. Incidents score 0.8 for 16 s."""
    rng, times = np.random.default_rng(seed), np.arange(0, days * DAY_S, CLIP_S) / DAY_S
    values = np.stack([1 / (1 + np.exp(-SHAPES[name](rng, times))) for name in shapes.values()], 1)
    real = np.zeros(len(times), bool)
    for first in np.linspace(0, len(times), round(incidents_a_day * days) + 2, dtype=int)[1:-1]:
        real[first : first + INCIDENT_CLIPS] = True
    values[real] = 0.8
    thresholds = Thresholds(per_day, {kind: OWN[kind] for kind in shapes} if fixed else {})
    for kind in shapes:
        thresholds.add(kind, BOUNDS[kind], PeakHistogram())
    alerting, false, early, alerted = ScoreJudge(thresholds), 0, 0, 0
    for number, row in enumerate(values):
        span = Span(number * CLIP_S, (number + 1) * CLIP_S)
        scores = [
            (str(kind), Score(span, value, OWN[kind], kind))
            for kind, value in zip(shapes, row.tolist(), strict=True)
        ]
        for change in alerting.push(scores, span.end_s)[1]:
            if change.type == "closed":
                first, end = change.incident.start_s / CLIP_S, change.incident.end_s / CLIP_S
                true = bool(real[round(first) : round(end)].any())
                false, alerted = false + (not true), alerted + true
                early += not true and change.incident.start_s < DAY_S
    last = {str(kind): thresholds.in_force(kind, OWN[kind]) for kind in shapes}
    return Outcome(false / days, early, alerted, last)


def table(days: float, seed: int) -> Iterator[str]:
    cameras: list[tuple[str, dict[str, str], int, tuple[float, ...]]] = [
        *((name, {"scene": name}, 0, (0.3, 1, 5) if name in RARELY else (1, 5)) for name in SHAPES),
        ("normal, 10 incidents a day", {"scene": "normal"}, 10, (1,)),
        ("three detectors", {"scene": "slow", "trained": "normal", "prompts": "calm"}, 0, (1,)),
    ]
    yield "| Scores | At the own threshold | Setting | Achieved | After day 1 | Last threshold |"
    yield "|---|---|---|---|---|---|"
    for number, (name, shapes, incidents, settings) in enumerate(cameras):
        before = simulate(shapes, 1, 2, seed, fixed=True).false_per_day
        for setting in settings:
            run = simulate(shapes, setting, days, 100 * seed + number, incidents_a_day=incidents)
            later = (run.false_per_day * days - run.false_on_first_day) / (days - 1)
            levels = ", ".join(f"{level:.2f}" for level in run.thresholds.values())
            found = f" ({run.incidents_alerted} of {incidents * days:g} alerted)" * bool(incidents)
            rates = f"{before:.0f} | {setting:g} | {run.false_per_day:.2f} | {later:.2f}"
            yield f"| {name}{found} | {rates} | {levels} |"


if __name__ == "__main__":
    days = float(sys.argv[1]) if len(sys.argv) > 1 else 30
    for line in table(days, int(sys.argv[2]) if len(sys.argv) > 2 else 0):
        print(line, flush=True)
