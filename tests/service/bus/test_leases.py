import random
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
from prometheus_client import CollectorRegistry

from oddframe.service.bus.base import NotOwnerError
from oddframe.service.bus.leases import Replica, WorkerId, assign_cameras
from oddframe.service.bus.messages import InferenceReport, IngestReport
from oddframe.service.bus.redis import RedisBus
from oddframe.service.inference.outbox import AlertOutbox
from support.api import score
from support.programs import wait_for
from support.redis_server import redis_server
from support.service import alert_event, camera_clip


@pytest.fixture
def server():
    with redis_server() as server:
        yield server


@pytest.fixture
def worker(server):
    with ExitStack() as stack:

        def start(name, role="inference", lease_s=3.0, node=None):
            bus = RedisBus(server.url, "token", worker=WorkerId(name, node), lease_s=lease_s)
            stack.callback(bus.close)
            leases = bus.leases(role)
            leases.start()
            stack.callback(leases.stop)
            return bus, leases

        yield start


def held(leases, cameras=("door",), node=None):
    """Plays a role that lets go at once."""
    current = leases.current(dict.fromkeys(cameras, node))
    for camera, lease in current.items():
        if lease.state != "held":
            leases.release(camera)
    return {camera for camera, lease in current.items() if lease.state == "held"}


def test_a_late_replica_gets_half_and_both_keep_theirs_through_an_emptied_redis(server, worker):
    _, first = worker("first")
    wait_for(lambda: len(held(first, "abcd")) == 4)
    _, second = worker("second")

    def shares():
        return held(first, "abcd"), held(second, "abcd")

    wait_for(lambda: [len(share) for share in shares()] == [2, 2])
    before = shares()
    assert all(lease.inherited for lease in second.current(dict.fromkeys("abcd")).values())
    server.client.flushall()
    wait_for(lambda: len(server.client.keys("oddframe:locks:*")) == 4)
    assert shares() == before

    first.stop()
    wait_for(lambda: len(held(second, "abcd")) == 4)


def test_a_restarted_worker_does_not_wait_for_its_own_dead_lease(server, worker):
    server.client.set("oddframe:locks:inference:door", "name:dead", ex=600)
    server.client.set("oddframe:locks:inference:gate", "other:live", ex=600)
    bus = RedisBus(server.url, "token", worker=WorkerId("name"))
    leases = bus.leases("inference")
    leases.current({"door": None, "gate": None})
    leases.start()
    try:
        assert wait_for(lambda: held(leases, ["door", "gate"])) == {"door"}
    finally:
        leases.stop()
        bus.close()


def test_a_live_twin_with_the_same_name_is_not_taken_for_dead_again(worker):
    _, first = worker("name")
    wait_for(lambda: len(held(first, "abcd")) == 4)
    _, twin = worker("name")

    wait_for(lambda: [len(held(each, "abcd")) for each in (first, twin)] == [2, 2])


def test_an_owner_whose_lock_another_has_taken_writes_nothing(server, worker):
    (ingest, reading), (inference, scoring) = worker("a", "ingest"), worker("a")
    wait_for(lambda: held(reading) and held(scoring))
    assert ingest.streams.put_clip(camera_clip()) == 0
    for role in ("ingest", "inference"):
        server.client.set(f"oddframe:locks:{role}:door", "b:token")
    exchange = inference.state_exchange()

    assert ingest.streams.put_clip(camera_clip(index=1)) == 1
    assert inference.streams.take_clips(["door"], 0) == []
    assert inference.streams.put_scores([score(datetime.now(UTC), "door")]) == 1
    with pytest.raises(NotOwnerError):
        inference.streams.put_event(alert_event())
    ingest.streams.put_reports([IngestReport(camera="door", status="online")])
    inference.streams.put_reports([InferenceReport(camera="door", detectors=())])
    exchange.put("door-0/scene.safetensors", 5, b"stale", "door")

    assert server.client.xlen("oddframe:queue:clips:door") == 1
    assert (
        inference.streams.take_scores(0)
        == inference.streams.take_events(0)
        == inference.streams.reports()
        == []
    )
    assert exchange.ages() == {}
    wait_for(lambda: scoring.current({"door": None})["door"].state == "lost")


def test_an_alert_raised_under_the_lease_outlives_it_and_a_later_one_does_not(server, worker):
    bus, leases = worker("a", lease_s=600)
    wait_for(lambda: held(leases))
    server.client.set("oddframe:locks:inference:door", "b:token")
    sure = [True]
    outbox = AlertOutbox(bus, CollectorRegistry(), is_sure=lambda camera: sure[0], resend_s=0.01)
    outbox.put(alert_event("before"))
    sure[0] = False
    outbox.put(alert_event("after"))
    outbox.start()
    outbox.part_with("door", lost=True)

    [event] = wait_for(lambda: bus.streams.take_events(0))
    bus.streams.commit_events([event])
    wait_for(lambda: not outbox.undelivered())
    outbox.stop()
    assert (event.alert.id, event.late, bus.streams.take_events(0)) == ("before", True, [])


def test_a_pinned_camera_goes_to_its_node_and_to_another_while_that_is_away(worker):
    (_, other), (_, garage) = worker("a"), worker("b", node="garage")

    def shares():
        return [held(each, "abcd", "garage") for each in (other, garage)]

    wait_for(lambda: shares() == [set(), set("abcd")])
    garage.stop()
    wait_for(lambda: shares()[0] == set("abcd"))


def test_cameras_spread_evenly_with_few_moves_and_then_stay():
    rng = random.Random(0)
    for _ in range(200):
        cameras = frozenset(f"c{n}" for n in range(rng.randrange(30)))
        tokens = [f"r{n}" for n in range(rng.randint(1, 6))]
        replicas = [Replica(token=token, known=cameras) for token in tokens]
        owners = {camera: rng.choice(tokens[:2]) for camera in sorted(cameras)}
        plan = assign_cameras(replicas, owners)

        before, after = Counter(owners.values()), Counter(plan.values())
        assert plan.keys() == cameras
        assert max(after[t] for t in tokens) - min(after[t] for t in tokens) <= 1
        assert sum(plan[c] != owners[c] for c in cameras) == (before - after).total()
        assert assign_cameras(replicas[::-1], plan) == plan


def test_a_camera_goes_only_to_a_replica_that_knows_it_and_first_to_the_one_it_is_pinned_to():
    lone = Replica(token="lone", known={"a", "b", "c", "d"}, pinned={"a", "b", "c"})
    other = Replica(token="other", known={"c", "d"})

    plan = assign_cameras([lone, other], {"c": "other"})
    assert plan == {"a": "lone", "b": "lone", "c": "lone", "d": "other"}


def test_a_replica_that_is_not_ready_draws_no_camera_but_takes_those_without_an_owner():
    owners = dict.fromkeys("abcd", "old")
    old = Replica(token="old", known=set("abcd"))
    for unready in ({"able": False}, {"settled": False}):
        new = Replica(token="new", known=set("abcd"), **unready)
        assert assign_cameras([old, new], owners) == owners
        assert assign_cameras([new], {}) == dict.fromkeys("abcd", "new")
