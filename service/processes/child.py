"""A further process of `serve`: ingest and inference for the cameras that the first gives it.

Its arguments are inherited sockets. On the first it is called, and on the others it calls.
"""

import os
import socket
import sys
from dataclasses import astuple
from functools import partial

from prometheus_client import CollectorRegistry, ProcessCollector

from oddframe.models.core.timing import cpu_seconds, start_timing
from oddframe.service.bus.base import BusError
from oddframe.service.bus.link import Link, Methods, answer_calls
from oddframe.service.bus.linked import LinkedBus, unpack_cameras
from oddframe.service.config.log_secrets import LogSecrets
from oddframe.service.config.settings import Settings
from oddframe.service.processes.metrics import pack_metrics
from oddframe.service.processes.networks import LinkedEngine
from oddframe.service.processes.workers import Workers
from oddframe.service.runtime.logs import configure_logging
from oddframe.service.runtime.loop import loop_faults, loop_hangs
from oddframe.service.runtime.process import Shutdown, end_with_parent, return_memory


def main() -> None:
    end_with_parent()
    return_memory()
    shutdown = Shutdown(quiet=True)
    control, *lines = (socket.socket(fileno=int(each)) for each in sys.argv[1:])
    link = Link(lines)
    try:
        fields, packed, inherited, timed = link.call("setup")
    except BusError:
        shutdown.exit(1)
    settings, cameras = Settings(**fields), unpack_cameras(packed)
    secrets = LogSecrets([], ())
    secrets.cameras = lambda: cameras
    configure_logging(settings.log_level, secrets)
    if timed:
        start_timing()

    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    bus, engine = LinkedBus(link, inherited), LinkedEngine(link, settings.object_model)
    workers = Workers(settings, bus, lambda: cameras, registry, lambda: link.call("owing"), engine)

    def follow(packed: str | None) -> object:
        nonlocal cameras
        if packed is not None:
            cameras = unpack_cameras(packed)
        readiness = {name: astuple(role.readiness()) for name, role in workers.roles.items()}
        return readiness, loop_faults(), loop_hangs()

    workers.start()
    metrics = partial(pack_metrics, registry)
    methods: Methods = {"follow": follow, "metrics": metrics, "cpu": cpu_seconds}
    answer_calls(control, methods, on_close=lambda: os._exit(1))
    while not shutdown.wait(60.0):
        pass
    workers.stop()
    shutdown.exit()


if __name__ == "__main__":
    main()
