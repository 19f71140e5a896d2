"""Under overload, which clips do without the backbone, the detectors shed in runs, and objects."""

import math
import time
import zlib
from collections.abc import Sequence
from statistics import fmean

from oddframe.models.detectors.base import DetectorSpec
from oddframe.models.pipeline.camera import Result
from oddframe.models.pipeline.detectors import Budget

OVERLOADED = (
    "inference is overloaded, so some clips skip the backbone and normal-only checkpoints, and "
    "only scene scores them; add an inference replica, cores or a GPU"
)
OBJECTS_SHED = (
    "inference is so overloaded that the object detector runs less often, and alerts may go out "
    "unchecked; add an inference replica, cores or a GPU"
)
UNWATCHED = (
    "it is not watched, because the server is overloaded; add cores or a GPU, or remove cameras"
)

# Ingest that falls 3 s behind skips ahead and loses video, so its lag must be met sooner.
INGEST_LAG_WEIGHT = 3.0

# A detector that is shed in runs has no context after a gap, so one clip would be mostly a start.
_RUN_CLIPS = 4
_MOST_OWED = 8.0

# Without objects a camera raises more false alerts, whose videos add to the load. So they are shed
# only once the other networks are down to one clip in this many.
_OBJECTS_OUTLAST = 4

_HALVING_S = 1.0
_LEAST_SHARE = 1 / 32
_TOLD_FOR_S = 30.0


def share_served(waits_s: Sequence[float], after_s: float) -> float:
    """All while clips wait no longer than `after_s`, and half as many for each further second.

    A round of 1.6 s then corrects an error in the wait by at most 1.6 ln 2 = 1.1 times itself,
    however heavy the load. Under 2 it dies away, where a switch or a straight line would swing.
    """
    excess_s = max(0.0, fmean(waits_s) - after_s) if waits_s else 0.0
    return max(_LEAST_SHARE, math.pow(0.5, excess_s / _HALVING_S))


class LoadShedder:
    """Gives one camera its share of the costly work. Every camera earns the same with each clip.

    Only a clip that ran the backbone is paid for, so an idle camera keeps credit for one. The
    object detector has credit of its own. The detectors that are shed in runs get the first `share`
    of each lap, in one run. A falling share ends runs at once, as promised runs would swing the
    wait past what the queues hold.
    """

    def __init__(self, camera: str) -> None:
        # In 0..1. Cameras that start apart take turns, and are not all served in the same round.
        self._credit = self._place = zlib.crc32(camera.encode()) * 0.618034 % 1
        self._object_credit = self._credit
        self._most_credit = 1 + self._credit
        self._owed, self._running = 0.0, True
        self._shed_at = self._objects_shed_at = -math.inf

    @property
    def overloaded(self) -> bool:
        return time.monotonic() - self._shed_at < _TOLD_FOR_S

    @property
    def sheds_objects(self) -> bool:
        return time.monotonic() - self._objects_shed_at < _TOLD_FOR_S

    def budget(self, share: float, specs: Sequence[DetectorSpec]) -> Budget:
        """What the next clip may have. `runs` is false only if that spares one of `specs`."""
        self._credit = min(self._credit, self._most_credit) + share
        in_runs = any(spec.shed == "in runs" for spec in specs)
        sheds_other = in_runs or any(spec.needs_backbone for spec in specs)
        earned = min(1.0, _OBJECTS_OUTLAST * share) if sheds_other else share
        self._object_credit = min(self._object_credit, self._most_credit) + earned
        runs = not in_runs or self._advance_lap(share)
        return Budget(backbone=self._credit >= 1, runs=runs, objects=self._object_credit >= 1)

    def settle(
        self, budget: Budget, result: Result, *, wanted_backbone: bool, wanted_objects: bool = False
    ) -> bool:
        """Pays for what the clip used. Returns whether anything was shed."""
        if result.seen and result.seen.embedding is not None:
            self._credit -= 1
        shed = not budget.runs or (wanted_backbone and not (budget.backbone or result.skipped))
        if wanted_objects and result.seen:
            self._object_credit -= any(frame.detected for frame in result.seen.objects or ())
            if not (budget.objects or result.seen.motion.still):
                shed, self._objects_shed_at = True, time.monotonic()
        if shed:
            self._shed_at = time.monotonic()
        return shed

    def _advance_lap(self, share: float) -> bool:
        # A few cameras can fall into a rhythm that favours one. Who is owed clips rests less.
        haste = math.pow(2, self._owed / _MOST_OWED * (-1 if self._running else 1))
        new_lap, self._place = divmod(self._place + haste * share / _RUN_CLIPS, 1)
        self._running = bool(new_lap) or (self._running and self._place < share)
        self._owed = min(max(self._owed + share - self._running, -_MOST_OWED), _MOST_OWED)
        return self._running
