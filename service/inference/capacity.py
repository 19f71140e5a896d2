"""The last step of shedding: some cameras go unwatched, and are named, so the rest lose none."""

import logging
import math
from collections.abc import Callable, Collection, Mapping
from statistics import median

WINDOW_S = 4.0
# Waits count from where shedding starts. By this one the backbone is down to a sixth of the clips,
# and objects are being shed. At 4.8 s the queues drop clips.
OVERLOAD_S = 2.6
# Under this wait over a third of the clips get the backbone, which a camera's video outranks.
ROOM_S = 1.4
_CATCH_UP_S = 12.0
_CUT_SHARE = 0.2
_RETURN_SHARE = 0.05
_RETURN_EVERY_S = 20.0
_FIRST_PAUSE_S = 30.0
_LONGEST_PAUSE_S = 960.0

log = logging.getLogger(__name__)


class CameraShedder:
    """Chooses the `unwatched` cameras, by how long the clips of all the others wait.

    Two windows of overload in a row take a fifth of the cameras, unless the wait is already
    falling. While there is room they come back a few at a time. If that overloads it again, the
    next try waits twice as long. The median keeps one slow camera from costing another its place.
    """

    def __init__(self) -> None:
        # In the order in which they were given up.
        self.unwatched: Mapping[str, None] = {}
        self._waits_s: dict[str, list[float]] = {}
        self._judge_at = self._return_at = self._last_wait_s = 0.0
        self._pause_s = _FIRST_PAUSE_S
        self._returned_at = -math.inf

    def hear(self, camera: str, wait_s: float) -> None:
        self._waits_s.setdefault(camera, []).append(wait_s)

    def excuse(self, now: float) -> None:
        """Clips pile up while a model loads, which says nothing of the load afterwards."""
        self._waits_s, self._judge_at, self._last_wait_s = {}, now + _CATCH_UP_S, 0.0

    def review(self, now: float, cameras: Collection[str], worth: Callable[[str], float]) -> None:
        """Of equal `worth`, the last of the `cameras` goes first. One is always watched."""
        if now < self._judge_at:
            return
        unwatched = [name for name in self.unwatched if name in cameras]
        heard = [name for name in cameras if name in self._waits_s and name not in self.unwatched]
        wait_s = median(median(self._waits_s[name]) for name in heard) if heard else 0.0
        # Cameras that have just come back are the likely cause, so they go again at once.
        trying = now - self._returned_at < 3 * _RETURN_EVERY_S
        lasting = trying or OVERLOAD_S <= self._last_wait_s < wait_s + WINDOW_S / 4
        self._waits_s, self._judge_at, self._last_wait_s = {}, now + WINDOW_S, wait_s
        if lasting and wait_s >= OVERLOAD_S and len(heard) > 1:
            retried = now - self._returned_at < _LONGEST_PAUSE_S
            share = _RETURN_SHARE if trying else _CUT_SHARE
            names = sorted(heard, key=worth, reverse=True)[-math.ceil(share * len(heard)) :]
            log.error("overloaded, so these cameras are not watched: %s", ", ".join(names))
            unwatched += reversed(names)
            self._pause_s = min(self._pause_s * (1 + retried), _LONGEST_PAUSE_S)
            self._return_at, self._returned_at = now + self._pause_s, -math.inf
            self._last_wait_s = 0.0
        elif unwatched and wait_s < ROOM_S and now >= self._return_at:
            count = max(1, int(_RETURN_SHARE * len(cameras)))
            log.info("there is room again for %s", ", ".join(unwatched[-count:]))
            del unwatched[-count:]
            self._return_at, self._returned_at = now + _RETURN_EVERY_S, now
        elif not unwatched and now - self._returned_at > _LONGEST_PAUSE_S:
            self._pause_s = _FIRST_PAUSE_S
        self.unwatched = dict.fromkeys(unwatched)
