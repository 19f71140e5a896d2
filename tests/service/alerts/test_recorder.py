import json
from contextlib import closing
from datetime import datetime

import pytest
from prometheus_client import CollectorRegistry

from oddframe.service.alerts.health import HealthTracker, WatchdogTiming
from oddframe.service.alerts.recorder import AlertRecorder
from oddframe.service.bus.base import BusError
from oddframe.service.bus.memory import MemoryBus, MemoryStreams
from oddframe.service.store.alerts import AlertMessage, AlertStore
from oddframe.service.store.database import Database, StoreError
from support.api import event


class ShakyStreams(MemoryStreams):
    def __init__(self):
        super().__init__()
        self.down = False
        self.announced = []

    def commit_events(self, events):
        if self.down:
            raise BusError("down")
        super().commit_events(events)

    def announce(self, event_json):
        if self.down:
            raise BusError("down")
        self.announced.append(json.loads(event_json))


@pytest.fixture
def parts(tmp_path):
    with closing(Database(tmp_path)) as database:
        bus, store, news = MemoryBus(ShakyStreams()), AlertStore(database), []

        def listen():
            news.extend(map(AlertMessage.model_validate_json, store.tail(len(news))[0]))

        health, ids = HealthTracker(WatchdogTiming(), lambda camera: ""), {"retired": "yard~1"}
        recorder = AlertRecorder(
            bus, store, health, CollectorRegistry(), current_id=lambda id, key: ids.get(key, id)
        )
        recorder.listeners.append(listen)
        yield bus, database, news, recorder


def test_a_bus_that_fails_after_the_record_delays_no_client_and_doubles_nothing(parts):
    bus, _, news, recorder = parts
    bus.streams.put_event(event("a"))
    bus.streams.down = True
    for step in (lambda: recorder.take(0), recorder.announce):
        with pytest.raises(BusError):
            step()
    assert [message.id for message in news] == ["a"]

    bus.streams.down = False
    recorder.take(0)
    recorder.announce()
    recorder.announce()

    assert (len(news), bus.streams.committed(["a:0"])) == (1, {"a:0"})
    assert [(each["seq"], each["type"], each["id"]) for each in bus.streams.announced] == [
        (1, "opened", "a")
    ]


def test_an_event_is_not_acknowledged_until_it_is_recorded(parts):
    bus, database, news, recorder = parts
    big = event("a", reason="long " * 10_000)
    database.write(lambda db: db.execute("PRAGMA max_page_count = 1").fetchall())
    bus.streams.put_event(big)

    with pytest.raises(StoreError, match="full"):
        recorder.take(0)
    assert (news, bus.streams.committed([big.key])) == ([], set())

    database.write(lambda db: db.execute("PRAGMA max_page_count = 100000").fetchall())
    recorder.take(0)
    assert ([message.seq for message in news], bus.streams.committed([big.key])) == ([1], {big.key})


def test_an_event_that_can_never_be_stored_blocks_no_other(parts):
    bus, _, news, recorder = parts
    bus.streams.put_event(event("no-zone", start=datetime(2026, 1, 1)))
    bus.streams.put_event(event("not-text", label="\ud800"))
    bus.streams.put_event(event("good", start=datetime.fromisoformat("2026-01-01T02:00:00+02:00")))

    recorder.take(0)

    assert [(m.id, m.start.isoformat()) for m in news] == [("good", "2026-01-01T00:00:00+00:00")]
    assert bus.streams.take_events(0) == []


def test_a_late_alert_stays_with_the_camera_whose_id_was_reused(parts):
    bus, _, news, recorder = parts
    bus.streams.put_event(event("a").model_copy(update={"camera_key": "retired"}))
    recorder.take(0)
    recorder.record([event("a", 1, closed=True)])

    assert [(each.type, each.camera) for each in news] == [
        ("opened", "yard~1"),
        ("closed", "yard~1"),
    ]
