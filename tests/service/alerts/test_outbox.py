from threading import Thread

from prometheus_client import CollectorRegistry

from oddframe.service.alerts.outbox import Outbox
from oddframe.service.bus.memory import MemoryBus
from support.programs import wait_for
from support.service import alert_event


def test_an_event_is_held_until_it_is_committed():
    bus = MemoryBus()
    outbox = Outbox(bus, CollectorRegistry(), resend_s=0.01)
    outbox.start()
    outbox.put(alert_event())

    events = bus.take_events(30)

    assert outbox.undelivered() == {"door": {"a"}}
    bus.commit_events(events)
    wait_for(lambda: outbox.undelivered() == {})
    outbox.stop()


def test_stopping_waits_for_the_commit():
    bus = MemoryBus()
    outbox = Outbox(bus, CollectorRegistry(), resend_s=600)
    outbox.start()
    outbox.put(alert_event())
    Thread(target=lambda: bus.commit_events(bus.take_events(30))).start()

    outbox.stop(timeout_s=30)

    assert outbox.undelivered() == {}


def test_a_full_outbox_gives_up_snapshots_then_updates_then_repeated_events():
    bus, registry = MemoryBus(), CollectorRegistry()
    outbox = Outbox(bus, registry, max_events=3, max_snapshot_bytes=10)
    outbox.put(alert_event("a", 0, "opened", b"x" * 8))
    outbox.put(alert_event("a", 1, "updated"))
    outbox.put(alert_event("a", 2, "closed"))
    outbox.put(alert_event("b", 0, "opened", b"y" * 8))
    outbox.put(alert_event("c", 0, "opened"))
    outbox.start()
    outbox.stop(timeout_s=0)

    wait_for(lambda: len(bus.take_events(0)) == 3)
    held = [(event.key, event.snapshot_jpeg) for event in bus.take_events(0)]
    assert held == [("a:2", None), ("b:0", b"y" * 8), ("c:0", None)]
    name = "oddframe_inference_outbox_dropped_total"
    assert [registry.get_sample_value(name, {"what": w}) for w in ("event", "snapshot")] == [2, 1]
