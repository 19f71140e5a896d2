"""Under overload, which clips do without the backbone."""

import math
import time
import zlib
from collections.abc import Sequence
from statistics import fmean

OVERLOADED = (
    "inference is overloaded, so some clips skip the backbone and only scene scores them; "
    "add an inference replica, cores or a GPU"
)

# Ingest that falls 3 s behind skips ahead and loses video, so its lag must be met sooner.
INGEST_LAG_WEIGHT = 3.0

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


class Allowance:
    """One camera's turns at the backbone. Every camera earns the same share with each clip.

    Only a look is paid for, so a camera that is mostly still has one in hand when something moves.
    """

    def __init__(self, camera: str) -> None:
        # Cameras that start apart take turns, and do not all look in the same round.
        self._credit = zlib.crc32(camera.encode()) * 0.618034 % 1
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
