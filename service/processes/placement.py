"""How many processes watch the cameras, and which one has each."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from threading import Lock

import psutil

from oddframe.models.core.parallel import CORES, cgroup_numbers
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import MAX_PROCESSES
from oddframe.service.processes.workers import Cameras

# On a 2.8 GHz Xeon, one process falls behind at 10 busy cameras, with a third of two cores idle.
CAMERAS_PER_PROCESS = 8
# Under a third of the work holds the GIL, so a process has use for this many cores. But one alone
# leaves a fifth of them idle, as it waits for each batch to end.
CORES_PER_PROCESS = 2
# A further process's own, before its cameras.
_PROCESS_BYTES = 120e6
_MEMORY_SHARE = 0.1


def most_processes(cores: int = CORES, memory_bytes: float | None = None) -> int:
    """As many as pay on this machine or in this container."""
    if os.name != "posix":
        return 1
    if memory_bytes is None:
        limits = cgroup_numbers("memory.max") + cgroup_numbers("memory/memory.limit_in_bytes")
        memory_bytes = min([psutil.virtual_memory().total, *(each[0] for each in limits)])
    affordable = 1 + int(_MEMORY_SHARE * memory_bytes / _PROCESS_BYTES)
    return min(1 + cores // CORES_PER_PROCESS, affordable, MAX_PROCESSES)


class Placement:
    """Gives each new camera to the process with the fewest, of up to `most`.

    A camera never moves, as that would cost it video. Unless the count is `fixed`, a further
    process is used only when the others have enough cameras.
    """

    def __init__(self, cameras: Cameras, most: int, *, fixed: bool) -> None:
        self._listed, self._most, self._fixed = cameras, most, fixed
        self._lock = Lock()
        self._cameras: Sequence[Camera] | None = None
        self._places: dict[str, int] = {}
        self._shares: list[list[Camera]] = []

    def share(self, place: int) -> list[Camera]:
        """The same list for as long as no camera changes."""
        with self._lock:
            if (cameras := self._listed()) is not self._cameras:
                self._place(cameras)
            return self._shares[place]

    def _place(self, cameras: Sequence[Camera]) -> None:
        wanted = self._most if self._fixed else math.ceil(len(cameras) / CAMERAS_PER_PROCESS)
        places = {each.id: self._places[each.id] for each in cameras if each.id in self._places}
        load = Counter(places.values())
        self._shares = [[] for _ in range(self._most)]
        for camera in cameras:
            if camera.id not in places:
                places[camera.id] = min(range(min(wanted, self._most)), key=load.__getitem__)
                load[places[camera.id]] += 1
            self._shares[places[camera.id]].append(camera)
        self._cameras, self._places = cameras, places
