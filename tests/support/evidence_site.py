"""An API and a video exporter on one bus, with an alert `a` of the camera `yard`."""

import math
from contextlib import contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

from prometheus_client import CollectorRegistry

from oddframe.service.app import ApiRole, create_app
from oddframe.service.config.settings import Settings
from oddframe.service.ingest.packet_buffer import PacketBuffer
from oddframe.service.ingest.video_exporter import VideoExporter
from support.api import TOKENS, event, serving
from support.evidence import play_into, read_mp4
from support.programs import wait_for

T0 = 1_700_000_000.0
CLIP = "/api/v1/alerts/a/clip"


def when(unix_s):
    return datetime.fromtimestamp(unix_s, UTC)


def alert(start_s, end_s=None, **fields):
    made = event("a", end_s is not None, end_s is not None, start=when(start_s), **fields)
    ended = made.alert.model_copy(update={"end": end_s and when(end_s)})
    return made.model_copy(update={"alert": ended})


@contextmanager
def api_on(bus, data_dir):
    registry = CollectorRegistry()
    role = ApiRole(Settings(data_dir=data_dir), bus, registry)
    role.start()
    try:
        with serving(create_app(TOKENS, registry, {"api": role}, role)) as (http, _):

            def described(**wanted):
                def matching():
                    found = http.get(CLIP).json()
                    return wanted.items() <= found.items() and found

                return wait_for(matching)

            yield SimpleNamespace(
                role=role,
                http=http,
                described=described,
                record=lambda each: role.alerts.record([each]),
                video=lambda: read_mp4(http.get(f"{CLIP}.mp4").content),
            )
    finally:
        role.stop()


@contextmanager
def ingest_on(bus, path=None):
    """A camera that has seen `path` from T0 on. Only what lies before `now_s` is due."""
    state = SimpleNamespace(buffer=PacketBuffer(), now_s=T0 + 1000)
    if path:
        play_into(state.buffer, path, T0)
    state.buffer.latest_s = -math.inf
    state.exporter = exporter = VideoExporter(
        bus, lambda: {"yard": state.buffer}, lambda: state.now_s
    )
    exporter.start()
    try:
        yield state
    finally:
        exporter.stop(30)
