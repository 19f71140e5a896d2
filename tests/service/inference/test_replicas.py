import shutil
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

from oddframe.models.checkpoints.state import save_state
from oddframe.models.core.types import State
from oddframe.service.bus.redis import RedisBus
from oddframe.service.config.settings import Settings
from oddframe.service.inference.role import InferenceRole
from oddframe.service.store.learned_state import UNKNOWN_AGE, StateMirror, StateStore
from support.inference import PATIENT, camera
from support.programs import wait_for
from support.redis_server import redis_server
from support.service import camera_clip

NAME = f"{camera().key}/scene.safetensors"


@pytest.fixture
def server():
    with redis_server() as server:
        yield server


@pytest.fixture
def bus(server):
    with closing(RedisBus(server.url, "token")) as bus:
        yield bus


def state(value):
    return State({"learned": np.array([value])}, {})


def test_what_was_learned_and_an_open_alert_go_to_a_replica_with_another_disk(
    tmp_path, server, bus
):
    clips, events = iter(range(1000)), []

    def feed(step):
        bus.streams.put_clip(camera_clip(index=next(clips), step=step))
        return wait_for(lambda: bus.streams.take_scores(0.1))[-1]

    def hear():
        events.extend(taken := bus.streams.take_events(0))
        bus.streams.commit_events(taken)
        return events

    with ExitStack() as stack:

        def start(name):
            own = stack.enter_context(closing(RedisBus(server.url, "token", clip_lifetime_s=600)))
            settings, cameras = Settings(data_dir=tmp_path / name, object_model="none"), [camera()]
            timing = replace(PATIENT, tick_s=0.05)
            role = InferenceRole(settings, own, lambda: cameras, CollectorRegistry(), None, timing)
            (tmp_path / name).mkdir()
            role.start()
            stack.callback(role.stop)
            return role

        first = start("first")
        while feed(1).learning:
            pass
        start("second")
        feed(6), feed(6)
        old = wait_for(hear)[0].alert.id
        wait_for(lambda: first._leases.has_successor("door"))
        hear()
        first.stop()
        wait_for(lambda: (tmp_path / "second/state" / NAME).exists())

        assert not any([feed(6).learning, feed(6).learning, feed(6).learning][1:])
        wait_for(lambda: hear()[-1].alert.id != old)
        assert {(e.alert.id == old, e.continues, e.alert.state) for e in events} == {
            (True, False, "open"),
            (False, True, "open"),
        }


def test_the_copy_that_has_learned_most_reaches_the_api_and_outlives_redis(tmp_path, server, bus):
    shelves = {
        name: StateStore(tmp_path / name / "state") for name in ("api", "stale", "best", "new")
    }
    mirrors = {name: StateMirror(shelf, bus.state_exchange()) for name, shelf in shelves.items()}
    for name, age in (("stale", 10), ("best", 20), ("new", 1)):
        shelves[name].write(NAME, state(age), age)
    (tmp_path / "api").mkdir()

    for name in ("best", "stale"):
        mirrors[name].sync({})
    mirrors["api"].sync()
    shutil.rmtree(tmp_path / "best")
    server.client.flushall()
    mirrors["stale"].sync({})
    mirrors["api"].sync()
    mirrors["new"].sync({camera().key: "door"})

    learned, age = shelves["new"].read(NAME)
    assert (learned.arrays["learned"].tolist(), learned.values, age) == ([20], {}, 20)
    shelves["new"].write(NAME, state(5), 5)
    assert shelves["new"].age(NAME) == 20


def test_a_file_with_no_age_outranks_a_fresh_start_and_damage_goes_nowhere(tmp_path, bus):
    old, fresh, damaged = (StateStore(tmp_path / name / "state") for name in ("a", "b", "c"))
    save_state(old.root / NAME, state(7))
    for shelf in (fresh, damaged):
        shelf.write(NAME, state(1), 1000)
    (damaged.root / NAME).write_bytes(b"damaged")
    exchange = bus.state_exchange()
    exchange.put("../escaped.safetensors", 1, (old.root / NAME).read_bytes(), None)

    for shelf in (damaged, fresh, old, fresh, damaged):
        StateMirror(shelf, exchange).sync()

    assert fresh.age(NAME) == UNKNOWN_AGE
    assert (damaged.root / NAME).read_bytes() == b"damaged"
    assert list(tmp_path.rglob("escaped*")) == []
