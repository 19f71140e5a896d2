"""What is queued and in which order it leaves, with no threads and with the clocks in hand."""

import random

import pytest

from oddframe.service.notify import outbox
from oddframe.service.store.database import StoreError
from support.api import at, event
from support.notifying import AFTERNOON, HOUR_S, life, machine, person

STEPS_S = [HOUR_S, -HOUR_S, 56 * 365 * 86_400, -56 * 365 * 86_400]


def test_people_hear_once_machines_every_event_and_filters_hold(site):
    site.start(hook=machine(), phone=person(), picky=person(cameras="door", kinds="tamper"))
    site.record(*life("a"), event("b", camera="door"), event("c", camera="door", kind="tamper"))

    assert site.run("hook") == ["a opened", "a updated", "a closed", "b opened", "c opened"]
    assert site.run("phone") == ["a opened", "b opened", "c opened"]
    assert site.run("picky") == ["c opened"]


def test_a_new_or_returning_receiver_gets_no_history_but_a_restart_loses_nothing(site):
    site.alerts.record([*life("old"), event("ongoing")])
    site.start(first=person(), away=person())
    site.record(event("queued"), event("ongoing", 1))
    site.start(first=person())
    site.alerts.record([event("unread")])
    site.start(first=person(), new=person(), away=person())

    assert site.run("first") == ["queued opened", "unread opened"]
    assert site.run("away") == ["queued opened"]
    assert site.run("new") == []
    site.start(first=person())
    site.record(event("queued", 1))
    assert site.run("first") == []


@pytest.mark.parametrize("silence", ["schedule", "mute"])
def test_only_an_alert_that_outlasts_the_silence_is_told(site, silence):
    fields = AFTERNOON if silence == "schedule" else {}
    site.start(hook=machine(**fields))
    if silence == "mute":
        site.notifier.mutes.begin("root", None, 60)
    site.record(*life("brief"), event("lasting", kind="offline"))
    site.start(hook=machine(**fields))
    site.now_s += HOUR_S - 1
    assert site.run("hook") == []

    site.now_s += 1
    assert site.run("hook") == ["lasting opened"]

    site.now_s += HOUR_S
    site.notifier.mutes.begin("root", None, 60)
    site.record(*life("lasting", kind="offline")[1:])
    assert site.run("hook") == ["lasting closed"]


def test_an_alert_heard_of_late_goes_by_its_own_time(site):
    site.start(phone=person(**AFTERNOON))
    site.now_s += 1.5 * HOUR_S
    site.record(*life("before duty"))
    site.now_s += HOUR_S
    site.record(event("on duty", start=at(1.9 * HOUR_S)))

    assert site.run("phone") == ["on duty opened"]


def test_a_suppressed_alert_is_told_only_once_that_is_lifted(site, monkeypatch):
    def suppress(db, number, *_):
        db.execute("UPDATE alerts SET suppressed_by = 'x' WHERE number = ?", [number])

    monkeypatch.setattr("oddframe.service.store.lessons.on_opening", suppress)
    site.start(hook=machine(), phone=person())
    site.record(*life("stays"), event("grows"), event("last"))
    assert site.run("hook") == site.run("phone") == []

    site.suppress("grows", None)
    site.suppress("last", None)
    site.record(event("grows", 1), event("last", 1, closed=True))

    assert site.run("hook") == ["grows opened", "last opened", "last closed"]
    assert site.run("phone") == ["grows opened", "last opened"]
    assert site.got[1].data["state"] == "open"


def test_poisonous_notifications_hold_up_only_their_own_alerts(site):
    site.start(hook=machine())
    site.accepts = lambda notification: "bad" not in notification.alert
    site.record(*life("bad1"), *life("bad2"), *life("good"))
    assert site.run("hook", 12, 0.25) == ["good opened", "good updated", "good closed"]

    site.run("hook", 100, 10)
    site.record(event("later"))
    assert site.run("hook", 2, 0.5) == ["later opened"]


def test_an_outage_is_retried_ever_more_slowly_and_keeps_the_order(site):
    site.start(phone=person())
    site.accepts = lambda notification: False
    site.record(*(event(f"a{n}") for n in range(5)))
    site.run("phone", 300, 1)
    assert 10 < site.attempts < 25

    site.accepts = lambda notification: True
    _, *rest = site.run("phone", 40, 1)
    assert (len(rest), rest) == (4, sorted(rest))


def test_overflow_and_age_drop_the_oldest_and_are_counted(site, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_WAITING", 3)
    site.start(phone=person())
    site.record(*(event(f"a{n}") for n in range(5)))
    assert site.run("phone", 1) == ["a2 opened"]
    site.now_s += outbox.MAX_AGE_S + 1
    assert site.run("phone") == []

    for cause in ("overflow", "age"):
        labels = {"receiver": "phone", "cause": cause}
        value = site.registry.get_sample_value("oddframe_notifications_dropped_total", labels)
        assert value == 2


@pytest.mark.parametrize("step_s", [40 * 86_400, *STEPS_S[2:]])
def test_a_step_of_the_clock_drops_nothing_that_waits(site, step_s):
    site.start(phone=person(), away=person())
    site.record(event("a"))
    site.error_s += step_s
    site.wait(10)
    site.restart(step_s=abs(step_s), phone=person())
    site.wait(10)
    site.restart(phone=person(), away=person())

    assert site.run("phone") == site.run("away") == ["a opened"]


@pytest.mark.parametrize("step_s", STEPS_S)
def test_a_step_of_the_clock_neither_lengthens_nor_hides_a_mute(site, step_s):
    site.start()
    site.notifier.mutes.begin("root", None, 30)
    site.error_s += step_s
    assert site.minutes_muted() == [30]
    site.wait(600)
    site.restart(off_s=300)
    assert site.minutes_muted() == [15]
    site.wait(901)
    assert site.minutes_muted() == []


def test_a_mute_that_has_ended_stays_ended_when_the_clock_goes_back(site):
    site.start()
    site.notifier.mutes.begin("root", None, 30)
    site.wait(1801)
    site.error_s -= HOUR_S
    assert site.minutes_muted() == []
    site.restart(step_s=-HOUR_S)
    assert site.minutes_muted() == []


def test_a_clock_set_back_between_two_runs_does_not_lengthen_a_mute(site):
    site.start()
    site.notifier.mutes.begin("root", None, 30)
    site.wait(600)
    site.restart(step_s=STEPS_S[-1])
    assert site.minutes_muted() == [20]


def test_a_mute_stored_without_its_time_left_goes_by_its_end(site):
    row = [round(at(HOUR_S).timestamp() * 1e6)]
    insert = "INSERT INTO mutes (camera, until_us, who) VALUES ('', ?, 'root')"
    site.database.write(lambda db: db.execute(insert, row))
    site.start()
    assert site.minutes_muted() == [60]


def test_a_disk_that_takes_no_write_neither_stops_nor_repeats_them(site, monkeypatch):
    def full(*_, **__):
        raise StoreError("full")

    site.start(phone=person())
    site.alerts.record([event("a"), event("b")])
    with monkeypatch.context() as disk:
        disk.setattr(site.database, "write", full)
        site.start(phone=person())
        assert site.run("phone") == ["a opened", "b opened"]

    assert site.run("phone") == []
    site.start(phone=person())
    assert site.run("phone") == []


@pytest.mark.parametrize("seed", range(4))
def test_whatever_fails_each_event_arrives_once_and_in_order(site, seed):
    rng = random.Random(seed)
    site.accepts = lambda notification: rng.random() < 0.5
    site.start(hook=machine())
    lives = [life(f"a{n}") for n in range(8)]
    while lives := [each for each in lives if each]:
        site.alerts.record([rng.choice(lives).pop(0)])
        site.run("hook", rng.randrange(3), 1)
        if rng.random() < 0.2:
            site.start(hook=machine())
    site.run("hook", 150, 60)

    for n in range(8):
        steps = [notification.step for notification in site.got if notification.alert == f"a{n}"]
        assert steps == ["opened", "updated", "closed"]
    assert len({notification.id for notification in site.got}) == 24
