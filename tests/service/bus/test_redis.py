"""What is particular to Redis: it restarts, others can read it, and it has public channels."""

import json
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from prometheus_client import CollectorRegistry

from oddframe.models.core.errors import UserError
from oddframe.service.bus import wire
from oddframe.service.bus.base import BusError
from oddframe.service.bus.messages import ScoreItem
from oddframe.service.bus.redis import RedisBus
from oddframe.service.config.camera import Camera
from oddframe.service.inference.outbox import AlertOutbox
from support.programs import wait_for
from support.redis_server import PASSWORD, redis_server
from support.service import TOKEN, alert_event, camera_clip

CAMERAS = [
    Camera(id="field", url="rtsp://h/1", username="admin", password="first-secret"),
    Camera(id="in-url", url="rtsp://admin:second-secret@h/2", origin="api"),
    Camera(id="query", url="http://h/video?pwd=third-secret"),
    Camera(id="open", url="rtsp://h/4"),
]


@pytest.fixture
def server():
    with redis_server() as server:
        yield server


@pytest.fixture
def bus(server):
    bus = RedisBus(server.url, TOKEN)
    yield bus
    bus.close()


def test_no_value_holds_a_camera_password(server, bus):
    bus.put_cameras(CAMERAS)

    assert b"rtsp://h/2" in server.everything()
    assert b"secret" not in server.everything()
    assert RedisBus(server.url, TOKEN).cameras() == CAMERAS


def test_scores_and_alerts_reach_the_public_channels(server, bus):
    now = datetime.now(UTC)
    item = ScoreItem(
        camera="door", detector="scene", start=now, end=now, score=0.25, threshold=1, skipped=False
    )
    with server.client.pubsub() as channels:
        channels.subscribe("oddframe:scores:door", "oddframe:alerts")
        assert [channels.get_message(timeout=30)["type"] for _ in "12"] == ["subscribe"] * 2
        bus.streams.put_scores([item])
        bus.streams.announce('{"seq": 1}')
        score, alert = (json.loads(channels.get_message(timeout=30)["data"]) for _ in "12")

    assert (score["score"], alert) == (0.25, {"seq": 1})


def test_a_waiting_reader_survives_an_emptied_redis(server, bus):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(bus.streams.take_events, 60)
        wait_for(lambda: server.client.info()["blocked_clients"])
        server.client.flushall()
        bus.streams.put_event(alert_event())

        assert waiting.result(30) == [alert_event()]


def test_an_event_outlives_a_restart_of_redis(server, bus):
    outbox = AlertOutbox(bus, CollectorRegistry(), resend_s=0.05)
    outbox.start()
    outbox.put(alert_event())
    assert bus.streams.take_events(30) == [alert_event()]

    server.stop()
    with pytest.raises(BusError, match=f"127.0.0.1:{server.port}"):
        bus.streams.put_clip(camera_clip())
    outbox.put(alert_event(revision=1, type="closed"))
    server.start()

    seen = []
    while len(seen) < 2:
        events = bus.streams.take_events(30)
        assert events
        bus.streams.commit_events(events)
        seen += [event.type for event in events]
    assert seen == ["opened", "closed"]
    wait_for(lambda: not outbox.undelivered())
    outbox.stop()


def test_a_read_may_wait_longer_than_the_socket_timeout(server):
    bus = RedisBus(server.url + "?socket_timeout=2.5", TOKEN)
    started = time.monotonic()

    assert bus.streams.take_scores(2.7) == []
    assert time.monotonic() - started > 2.6


def test_a_wrong_password_is_named_and_not_shown(server, caplog):
    caplog.set_level(logging.DEBUG)
    bus = RedisBus(f"redis://:wrong-one@127.0.0.1:{server.port}", TOKEN)

    with pytest.raises(BusError, match="refused the login") as failure:
        bus.cameras()

    assert "refused the login" in caplog.text
    assert "wrong-one" not in caplog.text + str(failure.value)
    assert RedisBus(f"redis://127.0.0.1:{server.port}", TOKEN, PASSWORD).cameras() is None


def test_a_full_redis_is_a_short_bus_error(server, bus):
    server.client.config_set("maxmemory", 1)

    with pytest.raises(BusError, match="maxmemory") as failure:
        bus.streams.put_clip(camera_clip())

    assert len(str(failure.value)) < 300


def test_a_newer_format_is_refused_and_blocks_nothing(bus, monkeypatch, caplog):
    with monkeypatch.context() as newer:
        newer.setattr(wire, "FORMAT_VERSION", 99)
        bus.put_cameras(CAMERAS)
        bus.streams.put_clip(camera_clip(index=0))
        bus.streams.put_event(alert_event("new"))
    bus.streams.put_clip(camera_clip(index=1))
    bus.streams.put_event(alert_event("ours"))

    with pytest.raises(BusError, match="format 99, not "):
        bus.cameras()
    assert [item.clip.index for item in bus.streams.take_clips(["door"], 0)] == [1]
    assert bus.streams.discarded_clips() == {"door": 1}
    assert bus.streams.take_events(0) == [alert_event("ours")]
    assert bus.streams.committed(["new:0"]) == set()
    assert "run one version in every role" in caplog.text


@pytest.mark.parametrize("option", ["colour=red", "socket_timeout=soon"])
def test_a_bad_option_in_the_url_is_refused_at_once(option):
    with pytest.raises(UserError, match="option"):
        RedisBus(f"redis://127.0.0.1:1?{option}", TOKEN)
