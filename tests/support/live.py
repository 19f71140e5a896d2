"""A real ingest beside a running API, and a client of its live video."""

import io
import json
from contextlib import contextmanager

import av
from prometheus_client import CollectorRegistry

from oddframe.service.ingest.role import IngestRole
from support.api import AUTH


@contextmanager
def ingest(api, cameras=None, bus=None):
    role = IngestRole(bus or api.bus, cameras or api.role.cameras, CollectorRegistry(), None, 0.05)
    role.start()
    try:
        yield role
    finally:
        role.stop()


def watch(api, camera="yard", headers=AUTH, query=""):
    return api.websocket(f"cameras/{camera}/live?{query}", headers, max_queue=None)


def parts(socket):
    """Each as its header and its data."""
    while True:
        header, _, data = socket.recv(timeout=30).partition(b"\n")
        yield json.loads(header), data


def first(socket, kind):
    return next(part for part in parts(socket) if part[0]["kind"] == kind)


def played(socket, count):
    """The header of the next MP4, and its frames once there are so many."""
    header, mp4 = first(socket, "start")
    for part, data in parts(socket):
        assert part["kind"] in ("key", "delta")
        mp4 += data
        if mp4.count(b"moof") >= count:
            break
    with av.open(io.BytesIO(mp4)) as file:
        return header, list(file.decode(video=0))
