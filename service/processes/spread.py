"""The workers of a `serve` with no Redis, in as many processes as pay.

The first process runs the API and the networks, and watches its share of the cameras. Each further
one runs ingest and inference for its own, so a clip never leaves the process that decoded it.
"""

import time
from collections.abc import Sequence
from functools import partial

from oddframe.models.core.timing import count_also
from oddframe.service.bus.base import Bus
from oddframe.service.bus.linked import bus_methods
from oddframe.service.config.settings import Settings
from oddframe.service.processes.metrics import SummedRegistry
from oddframe.service.processes.networks import HostEngine
from oddframe.service.processes.placement import Placement, most_processes
from oddframe.service.processes.supervisor import Supervisor
from oddframe.service.processes.workers import VIDEOS_DONE_S, Cameras, Owing, Workers
from oddframe.service.runtime.roles import Readiness, Role

# A further process gets its signal a little later, and has to stop its threads.
_EXIT_S = 0.5


class SpreadWorkers:
    """Stands for `Workers`, as if all the processes were one."""

    def __init__(
        self, settings: Settings, bus: Bus, cameras: Cameras, registry: SummedRegistry, owing: Owing
    ) -> None:
        most = most_processes() if settings.processes == "auto" else settings.processes
        share = Placement(cameras, most, fixed=settings.processes != "auto").share
        engine = HostEngine(settings.backbone, settings.device, settings.object_model)
        methods = {**bus_methods(bus), **engine.methods(), "owing": lambda: list(owing())}
        self._own = Workers(settings, bus, partial(share, 0), registry, owing, engine)
        self._others = [
            Supervisor(f"process {place + 1}", settings, bus, partial(share, place), methods)
            for place in range(1, most)
        ]
        self.roles = {
            name: _SpreadRole(name, role, self._others) for name, role in self._own.roles.items()
        }
        for other in self._others:
            registry.others.append(other.metrics)
            count_also(other.cpu_seconds)

    def start(self) -> None:
        self._own.start()
        for other in self._others:
            other.start()

    def stop(self) -> None:
        deadline_s = time.monotonic() + VIDEOS_DONE_S + _EXIT_S
        for other in self._others:
            other.stop()
        self._own.stop()
        for other in self._others:
            other.join(deadline_s)


class _SpreadRole:
    """One role's readiness in all the processes."""

    def __init__(self, name: str, own: Role, others: Sequence[Supervisor]) -> None:
        self._name, self._own, self._others = name, own, others

    def readiness(self) -> Readiness:
        states = [self._own.readiness(), *(each.readiness(self._name) for each in self._others)]
        problems = dict.fromkeys(problem for state in states for problem in state.problems)
        return Readiness(all(state.ready for state in states), tuple(problems))
