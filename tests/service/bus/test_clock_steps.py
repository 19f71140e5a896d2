"""A real Redis whose own clock is set back."""

import time
from contextlib import closing

import pytest

from oddframe.service.bus.messages import IngestReport
from oddframe.service.bus.redis import RedisBus
from support.faults_clock import DAY_S, FakeClock
from support.programs import wait_for
from support.redis_server import redis_server
from support.service import alert_event, camera_clip


@pytest.fixture
def site(tmp_path):
    clock = FakeClock(tmp_path / "clock")

    def step(days):
        clock.set(days)
        wait_for(lambda: abs(server.client.time()[0] - time.time() - days * DAY_S) < 60)

    with (
        redis_server(environment=clock.environment) as server,
        closing(RedisBus(server.url, "token", lease_s=1.0)) as bus,
    ):
        yield server, bus, step


def test_what_was_written_before_the_step_does_not_stay_fresh(site, monkeypatch):
    monkeypatch.setattr("oddframe.service.bus.base.MAX_COMMITTED_KEYS", 1)
    _, bus, step = site
    bus.streams.put_reports([IngestReport(camera="door", status="online")])
    bus.streams.put_clip(camera_clip(start_s=0))
    bus.streams.commit_events([alert_event("before")])
    step(-365)
    bus.streams.put_clip(camera_clip(start_s=8))
    bus.streams.commit_events([alert_event("after")])

    assert bus.streams.reports() == []
    [item] = bus.streams.take_clips(["door"], 0)
    assert item.clip.span.start_s == 8
    assert 0 <= time.monotonic() - item.queued_at < 10
    assert bus.streams.committed(["after:0"]) == {"after:0"}


def test_a_dead_owners_lock_and_old_posts_still_expire(site):
    server, bus, step = site
    server.client.set("oddframe:locks:ingest:door", "dead:token", ex=60)
    bus.requests.post("picture", b"old", 60)
    leases = bus.leases("ingest")
    leases.start()
    wait_for(lambda: server.client.exists("oddframe:era"))
    step(-365)

    wait_for(lambda: leases.current({"door": None}), 20)
    wait_for(lambda: not bus.requests.is_posted("picture"))
    leases.stop()
