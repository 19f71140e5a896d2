import json
from contextlib import closing

import pytest
from prometheus_client import CollectorRegistry

from oddframe.service.alerts.health import HealthTracker, WatchdogTiming
from oddframe.service.alerts.recorder import AlertRecorder
from oddframe.service.alerts.watchdog import Watchdog
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.bus.messages import InferenceReport
from oddframe.service.runtime import steps
from oddframe.service.runtime.clock import Clock
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import Database
from oddframe.service.store.scores import ScoreStore
from support.api import at, event, score


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path)) as database:
        yield database


def marked(event, **marks):
    return event.model_copy(update=marks)


def started(database, **timing):
    bus, store = MemoryBus(), AlertStore(database)
    health = HealthTracker(WatchdogTiming(**timing), lambda camera: "")
    recorder = AlertRecorder(bus, store, health, CollectorRegistry())
    return bus, store, recorder, Watchdog(bus, list, health, store, recorder)


def record(database, *events):
    """By an API that has just started. Returns the whole log."""
    bus, store, recorder, _ = started(database)
    for each in events:
        bus.streams.put_event(each)
    recorder.take(0)
    return [(each["id"], each["type"]) for each in map(json.loads, store.tail(0)[0])]


def test_a_new_owner_goes_on_with_the_open_alert_and_closes_it(database):
    opened = marked(event("new", start=at(20), peak=0.6), continues=True)
    closed = marked(event("new", 1, closed=True, start=at(20), peak=0.6), continues=True)
    record(database, event("old", start=at(0), peak=0.9), opened)

    _, store, _, watchdog = started(database)
    watchdog.close_orphans(
        [InferenceReport(camera="yard", detectors=(), open_alerts=("new",))], 600
    )
    assert [alert.id for alert in store.open()] == ["old"]

    log = record(database, opened, closed)
    assert log == [("old", "opened"), ("old", "updated"), ("old", "closed")]
    assert (store.get("old").start, store.get("old").peak) == (at(0), 0.9)


@pytest.mark.parametrize(
    ("last_score", "next_s", "told"),
    [(0.1, 14, ("new", "opened")), (0.1, 8, ("old", "updated")), (0.9, 14, ("old", "updated"))],
)
def test_an_incident_that_had_ended_is_not_continued(database, last_score, next_s, told):
    ScoreStore(database).add([score(at(0), score=0.9), score(at(1.6), score=last_score)])
    new = marked(event("new", start=at(next_s)), continues=True)

    assert record(database, event("old", start=at(0)), new)[-1] == told


def test_with_nothing_left_open_a_new_owners_incident_is_an_alert_of_its_own(database):
    new = marked(event("new", start=at(20)), continues=True)
    log = record(database, event("old"), event("old", 1, closed=True), new)
    assert log[-1] == ("new", "opened")


@pytest.mark.parametrize(("next_s", "ids"), [(6, ["new"]), (16, ["new", "old"])])
def test_a_cut_off_owners_alert_is_recorded_unless_the_next_owner_raised_it(database, next_s, ids):
    late = marked(event("old", start=at(0)), late=True, left_at=at(2))
    log = record(database, marked(event("new", start=at(next_s)), continues=True), late)
    assert log == [(id, "opened") for id in ids]


def test_a_lagging_owners_alert_is_not_taken_for_the_next_incident(database):
    ScoreStore(database).add([score(at(0), score=0.9), score(at(1.6), score=0.1)])
    late = marked(event("old", start=at(0)), late=True, left_at=at(10))
    log = record(database, marked(event("new", start=at(16)), continues=True), late)
    assert log == [("new", "opened"), ("old", "opened")]


def test_a_cut_off_owner_does_not_close_an_alert_that_the_next_goes_on_with(database):
    new = marked(event("new", start=at(20)), continues=True)
    late = marked(event("old", 1, closed=True, start=at(0)), late=True)
    log = record(database, event("old", start=at(0)), new, late)
    assert log == [("old", "opened"), ("old", "updated")]


def raised(id, subject, start_s=0, **marks):
    return marked(event(id, kind="tamper", subject=subject, start=at(start_s)), **marks)


def test_a_takeover_continues_each_key_on_its_own_and_orphans_the_rest(database):
    old = [raised("gate", "gate"), raised("fence", "fence", 1)]
    new = [raised(f"new {name}", name, 20, continues=True) for name in ("gate", "door")]
    assert record(database, *old, *new)[2:] == [("gate", "updated"), ("new door", "opened")]

    _, store, _, watchdog = started(database)
    report = InferenceReport(camera="yard", detectors=(), open_alerts=("new gate", "new door"))
    watchdog.close_orphans([report], 600)
    assert {alert.id for alert in store.open()} == {"gate", "new door"}


def test_a_cut_off_owners_alert_is_not_taken_for_one_of_another_key(database):
    late = [raised(f"old {name}", name, late=True, left_at=at(2)) for name in ("gate", "fence")]
    log = record(database, raised("new gate", "gate", 6, continues=True), *late)
    assert log == [("new gate", "opened"), ("old fence", "opened")]


@pytest.mark.parametrize("step_s", [20, 40 * 86_400])
@pytest.mark.parametrize("moved_by_worker", [False, True])
@pytest.mark.parametrize("ending", ["orphaned", "continued"])
def test_an_alert_across_a_step_forward_keeps_its_length(
    database, monkeypatch, step_s, moved_by_worker, ending
):
    ticks_s, offset_s = -100.0, at(0).timestamp()
    clock = Clock(lambda: offset_s + ticks_s, lambda: ticks_s)
    monkeypatch.setattr(steps, "CLOCK", clock)
    record(database, event("old", start=at(0)))
    ticks_s, offset_s = 60.0, offset_s + step_s
    clock.now()
    if moved_by_worker:
        record(database, event("old", 1, start=at(step_s)))
    ticks_s = 90.0

    _, store, _, watchdog = started(database, unix=clock.now)
    if ending == "orphaned":
        watchdog.close_orphans([], 600)
    else:
        opened = marked(event("new", start=at(step_s + 80)), continues=True)
        last = marked(opened.alert, state="closed", revision=1, end=at(step_s + 90))
        record(database, opened, marked(opened, type="closed", alert=last))

    alert = store.get("old")
    assert (alert.end - alert.start).total_seconds() == pytest.approx(90)
