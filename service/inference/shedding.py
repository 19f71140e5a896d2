"""Under overload, which clips do without the backbone, and without the costly detectors."""

import math
import time
import zlib
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

OVERLOADED = (
    "inference is overloaded, so some clips skip the backbone and normal-only checkpoints, and "
    "only scene scores them; add an inference replica, cores or a GPU"
)

# Ingest that falls 3 s behind skips ahead and loses video, so its lag must be met sooner.
INGEST_LAG_WEIGHT = 3.0

# A costly detector starts without context after a gap, so a single clip would mostly be a start.
_RUN_CLIPS = 4
_MOST_OWED = 8.0

_HALVING_S = 1.0
_LEAST_SHARE = 1 / 32
_TOLD_FOR_S = 30.0


def share_of_looks(waits_s: Sequence[float], after_s: float) -> float:
    """All while clips wait no longer than `after_s`, and half as many for each further second.

    A round of 1.6 s then corrects an error in the wait by at most 1.6 ln 2 = 1.1 times itself,
    however heavy the load. Under 2 it dies away, where a switch or a straight line would swing.
    """
    excess_s = max(0.0, fmean(waits_s) - after_s) if waits_s else 0.0
    return max(_LEAST_SHARE, math.pow(0.5, excess_s / _HALVING_S))


class Turn(NamedTuple):
    """Whether a clip may have the backbone, and the costly detectors."""

    look: bool
    run: bool


class Runs:
    """One camera's turns at its costly detectors: the first `share` of each lap, in one run.

    A falling share ends runs at once. Promised runs would swing the wait past what queues hold.
    """

    def __init__(self, camera: str) -> None:
        self._place, self._owed, self._running = _head_start(camera), 0.0, True

    def take(self, share: float) -> bool:
        """Whether they score the next clip."""
        # A few cameras can fall into a rhythm that favours one. Who is owed clips rests less.
        haste = math.pow(2, self._owed / _MOST_OWED * (-1 if self._running else 1))
        new_lap, self._place = divmod(self._place + haste * share / _RUN_CLIPS, 1)
        self._running = bool(new_lap) or (self._running and self._place < share)
        self._owed = min(max(self._owed + share - self._running, -_MOST_OWED), _MOST_OWED)
        return self._running


def _head_start(camera: str) -> float:
    """In 0..1. Cameras that start apart take turns, and do not all look in the same round."""
    return zlib.crc32(camera.encode()) * 0.618034 % 1


class Allowance:
    """One camera's turns at the backbone. Every camera earns the same share with each clip.

    Only a look is paid for, so a camera that is mostly still has one in hand when something moves.
    """

    def __init__(self, camera: str) -> None:
        self._credit = _head_start(camera)
        self._most = 1 + self._credit
        self._shed_at = -math.inf

    @property
    def overloaded(self) -> bool:
        return time.monotonic() - self._shed_at < _TOLD_FOR_S

    def earn(self, share: float) -> bool:
        """Whether the next clip may have a look."""
        self._credit = min(self._credit, self._most) + share
        return self._credit >= 1

    def spend(self) -> None:
        self._credit -= 1

    def note_shed(self) -> None:
        self._shed_at = time.monotonic()
