import errno
import subprocess
import sys
from threading import Thread

from prometheus_client import CollectorRegistry

from oddframe.service.bus.memory import MemoryBus
from oddframe.service.inference.outbox import AlertOutbox
from support.programs import wait_for
from support.service import alert_event


def test_an_event_is_held_until_it_is_committed():
    bus = MemoryBus()
    outbox = AlertOutbox(bus, CollectorRegistry(), resend_s=0.01)
    outbox.start()
    outbox.put(alert_event())

    events = bus.streams.take_events(30)

    assert outbox.undelivered() == {"door": {"a"}}
    bus.streams.commit_events(events)
    wait_for(lambda: outbox.undelivered() == {})
    outbox.stop()


def test_stopping_waits_for_the_commit():
    bus = MemoryBus()
    outbox = AlertOutbox(bus, CollectorRegistry(), resend_s=600)
    outbox.start()
    outbox.put(alert_event())
    Thread(target=lambda: bus.streams.commit_events(bus.streams.take_events(30))).start()

    outbox.stop(timeout_s=30)

    assert outbox.undelivered() == {}


def test_a_full_outbox_gives_up_snapshots_then_updates_then_repeated_events(monkeypatch):
    monkeypatch.setattr("oddframe.service.inference.outbox.MAX_HELD_EVENTS", 3)
    monkeypatch.setattr("oddframe.service.inference.outbox.MAX_HELD_SNAPSHOT_BYTES", 10)
    bus, registry = MemoryBus(), CollectorRegistry()
    outbox = AlertOutbox(bus, registry)
    outbox.put(alert_event("a", 0, "opened", b"x" * 8))
    outbox.put(alert_event("a", 1, "updated"))
    outbox.put(alert_event("a", 2, "closed"))
    outbox.put(alert_event("b", 0, "opened", b"y" * 8))
    outbox.put(alert_event("c", 0, "opened"))
    outbox.start()
    outbox.stop(timeout_s=0)

    wait_for(lambda: len(bus.streams.take_events(0)) == 3)
    held = [(event.key, event.snapshot_jpeg) for event in bus.streams.take_events(0)]
    assert held == [("a:2", None), ("b:0", b"y" * 8), ("c:0", None)]
    name = "oddframe_inference_outbox_dropped_total"
    assert [registry.get_sample_value(name, {"what": w}) for w in ("event", "snapshot")] == [2, 1]


WORKER = """
import sys, pathlib, prometheus_client
from oddframe.service.inference.outbox import AlertOutbox
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.bus.messages import AlertEvent
registry = prometheus_client.CollectorRegistry()
outbox = AlertOutbox(MemoryBus(), registry, folder=pathlib.Path(sys.argv[1]))
outbox.start()
for line in sys.stdin:
    outbox.put(AlertEvent.model_validate_json(line))
"""


def test_a_killed_workers_events_are_sent_by_one_replica_and_a_live_ones_by_none(tmp_path):
    folder, events = tmp_path / "outbox", [alert_event("a", 0, "opened", b"\xff"), alert_event("b")]
    buses = [MemoryBus(), MemoryBus()]
    heirs = [AlertOutbox(bus, CollectorRegistry(), folder=folder) for bus in buses]
    with subprocess.Popen([sys.executable, "-c", WORKER, folder], stdin=subprocess.PIPE) as worker:
        worker.stdin.write("".join(f"{event.model_dump_json()}\n" for event in events).encode())
        worker.stdin.flush()
        wait_for(lambda: len(list(folder.glob("*/*.json"))) == 2, 120)
        for heir in heirs:
            heir.start()
        wait_for(lambda: len(list(folder.glob("*/reserve"))) >= 2 and len([*folder.iterdir()]) == 3)
        assert [heir.undelivered() for heir in heirs] == [{}, {}]
        assert folder.stat().st_mode & 0o077 == 0
        worker.kill()

    [bus] = wait_for(lambda: [bus for bus in buses if len(bus.streams.take_events(0)) == 2])
    sent = bus.streams.take_events(0)
    bus.streams.commit_events(sent)
    for heir in heirs:
        heir.stop(30)
    assert [(e.alert, e.snapshot_jpeg) for e in sent] == [
        (e.alert, e.snapshot_jpeg) for e in events
    ]
    assert all(event.late and event.left_at for event in sent)
    assert [each.streams.take_events(0) for each in buses] == [[], []]
    wait_for(lambda: not list(folder.iterdir()))


def test_a_full_disk_costs_the_snapshot_and_a_newer_file_is_left_alone(tmp_path, monkeypatch):
    from oddframe.service.inference import outbox

    def nearly_full(path, content, write=outbox.write_atomically):
        if len(content) > 2000:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(outbox, "write_atomically", nearly_full)
    (tmp_path / "dead").mkdir()
    (newer := tmp_path / "dead" / "0.json").write_text('{"format": 2}')
    first = AlertOutbox(MemoryBus(), CollectorRegistry(), folder=tmp_path)
    first.put(alert_event(snapshot=bytes(5000)))
    first.start()
    first.stop(0)
    second = AlertOutbox(bus := MemoryBus(), CollectorRegistry(), folder=tmp_path)
    second.start()

    assert [(e.key, e.snapshot_jpeg) for e in bus.streams.take_events(30)] == [("a:0", None)]
    second.stop(0)
    assert newer.exists()


def test_an_unexpected_error_does_not_end_the_sending(monkeypatch):
    bus, failures = MemoryBus(), [RuntimeError("unexpected")]

    def put_event(event, put=bus.streams.put_event):
        if failures:
            raise failures.pop()
        put(event)

    monkeypatch.setattr(bus.streams, "put_event", put_event)
    outbox = AlertOutbox(bus, CollectorRegistry())
    outbox.start()
    outbox.put(alert_event())

    assert bus.streams.take_events(10)
    outbox.stop(0)


def test_alerts_of_two_keys_leave_a_lost_camera_each_as_it_stood(tmp_path):
    def raised(subject, *step):
        event = alert_event(subject, *step)
        alert = event.alert.model_copy(update={"subject": subject})
        return event.model_copy(update={"alert": alert, "camera_key": "k"})

    first = AlertOutbox(MemoryBus(), CollectorRegistry(), folder=tmp_path)
    first.start()
    for event in (raised("gate"), raised("fence"), raised("gate", 1, "closed")):
        first.put(event)
    wait_for(lambda: len(list(tmp_path.glob("*/*.json"))) == 3)
    first.stop(timeout_s=0)

    bus = MemoryBus()
    heir = AlertOutbox(bus, CollectorRegistry(), folder=tmp_path)
    heir.start()
    wait_for(lambda: len(bus.streams.take_events(0)) == 3)
    sent = bus.streams.take_events(0)
    heir.stop(timeout_s=0)
    assert [(e.alert.subject, e.camera_key, e.left_at is None) for e in sent] == [
        ("gate", "k", True),
        ("fence", "k", False),
        ("gate", "k", True),
    ]


def test_an_update_gets_a_file_only_if_the_api_is_slow_to_take_it(tmp_path, monkeypatch):
    def files():
        return [path.read_text() for path in sorted(tmp_path.glob("*/*.json"))]

    monkeypatch.setattr("oddframe.service.inference.outbox._ADOPT_EVERY_S", 0.02)
    outbox = AlertOutbox(MemoryBus(), CollectorRegistry(), folder=tmp_path)
    outbox.put(alert_event("a", 1, "updated"))
    outbox.put(alert_event("a", 2, "closed"))
    outbox.put(alert_event("b", 1, "updated"))
    outbox._save()
    assert ['"closed"' in text for text in files()] == [False, True]
    outbox.start()
    wait_for(lambda: len(files()) == 3)
    outbox.stop(0)
