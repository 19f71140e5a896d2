"""Chooses each trial's number of cameras. Trials are slow, so it aims rather than halves."""

from collections.abc import Callable, Sequence

from oddframe.service.bench.verdict import BenchTrial
from oddframe.service.config.settings import MAX_CAMERAS

# The share of the machine that is in use when lag starts to grow.
FULL = 0.9
_PRECISION = 0.06
MAX_TRIALS = 5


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
    return max((each for each in trials if each.sustained), key=_cameras, default=None)


def least_failed(trials: Sequence[BenchTrial]) -> BenchTrial | None:
    return min((each for each in trials if not each.sustained), key=_cameras, default=None)


def _cameras(trial: BenchTrial) -> int:
    return trial.cameras


def _next_count(trials: Sequence[BenchTrial], cores: float) -> int | None:
    passed, failed = best(trials), least_failed(trials)
    low, high = passed.cameras if passed else 0, failed.cameras if failed else MAX_CAMERAS + 1
    step = max(1, int(_PRECISION * low))
    if high - low <= step or (passed and len(trials) >= MAX_TRIALS):
        return None
    if (passed and failed) or len(trials) >= MAX_TRIALS:
        return (low + high) // 2
    return min(max(estimate(trials[-1], cores), low + step), high - 1)
