"""What a trial measured, the one rule that judges it, and the search for the most cameras.

oddframe and the baseline are judged alike. Trials are slow, so the search aims rather than halves.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from oddframe.models.video.clip import CLIP_S
from oddframe.service.config.settings import MAX_CAMERAS

MAX_LOST = 0.001
MAX_LAG_S = 2.0
# A clip that has not come this long after the trial's end is lost.
GRACE_S = CLIP_S + 2 * MAX_LAG_S

# The share of the machine that is in use when lag starts to grow.
FULL = 0.9
_PRECISION = 0.06
MAX_TRIALS = 5
_CAMERAS = attrgetter("cameras")


@dataclass(frozen=True, slots=True)
class Arrival:
    """A clip's result. Times are Unix; `lag_s` counts from its last frame."""

    camera: str
    start_s: float
    end_s: float
    lag_s: float


@dataclass(frozen=True, slots=True)
class BenchTrial:
    """The figures of one run with a fixed number of cameras.

    `clips` were due. `dropped` ones got no score, and `shed` ones no run of a network.

    `cores` leaves out `publisher_cores`. The lags are None if nothing was scored.
    """

    cameras: int
    seconds: float
    clips: int
    dropped: int
    lag_p50_s: float | None
    lag_p95_s: float | None
    cores: float
    publisher_cores: float
    shed: int = 0
    still_share: float = 0.0
    alerts: int = 0
    stage_cores: dict[str, float] = field(default_factory=dict)
    memory_mb_by_tenth: tuple[float, ...] = ()

    @property
    def cores_per_camera(self) -> float:
        return self.cores / self.cameras

    @property
    def lost_share(self) -> float:
        return min(1.0, (self.dropped + self.shed) / self.clips)

    @property
    def sustained(self) -> bool:
        prompt = self.lag_p95_s is not None and self.lag_p95_s < MAX_LAG_S
        return prompt and self.lost_share < MAX_LOST


def clips_due(cameras: int, seconds: float) -> int:
    return max(1, round(cameras * seconds / CLIP_S))


def missing_clips(arrivals: Sequence[Arrival], cameras: int, start_s: float, end_s: float) -> int:
    """Holes in the cameras' results. No counter shows the clips of a camera that fell behind."""
    covered_s: dict[str, float] = defaultdict(float)
    for each in arrivals:
        covered_s[each.camera] += max(0.0, min(each.end_s, end_s) - max(each.start_s, start_s))
    covered = [*covered_s.values(), *[0.0] * (cameras - len(covered_s))]
    missing = sum(max(0, round((end_s - start_s - seen_s) / CLIP_S)) for seen_s in covered)
    return min(missing, clips_due(cameras, end_s - start_s))


def lags_s(
    arrivals: Sequence[Arrival], start_s: float, end_s: float
) -> tuple[float | None, float | None]:
    """The median and p95, of the clips that overlap the trial."""
    lags = [each.lag_s for each in arrivals if each.end_s > start_s and each.start_s < end_s]
    if not lags:
        return None, None
    median, p95 = np.percentile(lags, [50, 95])
    return float(median), float(p95)


def search(run: Callable[[int], BenchTrial], first: int, cores: float) -> list[BenchTrial]:
    """Ends when the answer is known to 6%, or after five trials if one of them was sustained."""
    trials = [run(min(max(first, 1), MAX_CAMERAS))]
    while (count := _next_count(trials, cores)) is not None:
        trials.append(run(count))
    return trials


def estimate(trial: BenchTrial, cores: float) -> int:
    """The cameras that would fill the machine. The publishers take their share of it too."""
    if trial.sustained:
        return int(trial.cameras * FULL * cores / (trial.cores + trial.publisher_cores))
    return int(trial.cameras * FULL * max(0.5, 1 - trial.lost_share))


def best(trials: Sequence[BenchTrial]) -> BenchTrial | None:
    return max((each for each in trials if each.sustained), key=_CAMERAS, default=None)


def least_failed(trials: Sequence[BenchTrial]) -> BenchTrial | None:
    return min((each for each in trials if not each.sustained), key=_CAMERAS, default=None)


def _next_count(trials: Sequence[BenchTrial], cores: float) -> int | None:
    passed, failed = best(trials), least_failed(trials)
    low, high = passed.cameras if passed else 0, failed.cameras if failed else MAX_CAMERAS + 1
    step = max(1, int(_PRECISION * low))
    if high - low <= step or (passed and len(trials) >= MAX_TRIALS):
        return None
    if (passed and failed) or len(trials) >= MAX_TRIALS:
        return (low + high) // 2
    return min(max(estimate(trials[-1], cores), low + step), high - 1)
