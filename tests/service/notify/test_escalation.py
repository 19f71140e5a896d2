"""Who is told of what, and who is told next, with the clocks in hand."""

import random
from collections import Counter

import pytest

from oddframe.models.core.types import WHOLE
from oddframe.service.config.camera import Camera
from oddframe.service.notify.wording import words
from oddframe.service.store.database import StoreError
from support.api import at, event
from support.arming import guarded
from support.notifying import AFTERNOON, HOUR_S, life, machine, person
from support.receivers import SECRET

WAITS = {"acknowledge_within_s": 10}
STANDBY = {"escalations_only": True}
OFFLINE = {"kind": "offline", "label": "camera offline", "reason": "no connection"}


def things(*kinds):
    return [{"class": kind, "track": n, "box": WHOLE} for n, kind in enumerate(kinds)]


def rule(name="intruder", **fields):
    return {"kind": "rule", "label": name, "subject": name, "objects": things("person")} | fields


def chain(guard=(), deputy=(), kind=person):
    return {
        "guard": kind(escalate_to="deputy", **WAITS, **dict(guard)),
        "deputy": kind(escalate_to="boss", repeats=0, **WAITS, **STANDBY, **dict(deputy)),
        "boss": kind(**STANDBY),
    }


def said(site, **fields):
    return words(site.got[-1], person(timezone="Europe/Berlin", **fields))


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, "intruder parked fight blind hours offline tamper"),
        ({"groups": "inside"}, "hours tamper"),
        ({"groups": "inside", "cameras": "gate"}, "parked hours tamper"),
        ({"rules": "intruder"}, "intruder"),
        ({"rules": "intruder", "kinds": "rule, offline, hours"}, "intruder hours offline"),
        ({"rules": "intruder", "labels": "People  Fighting"}, "intruder fight"),
        ({"labels": "parked, camera offline"}, "parked offline"),
        ({"labels": "people fighting", "kinds": "anomaly, tamper"}, "fight tamper"),
        ({"objects": "vehicle"}, "parked blind"),
        ({"objects": "person", "kinds": "hours, offline"}, "hours offline"),
        ({"objects": "person", "rules": "intruder, parked"}, "intruder"),
    ],
)
def test_filters(site, filters, expected):
    site.cameras = guarded()
    site.start(hook=machine(**filters))
    site.record(
        event("intruder", **rule()),
        event("parked", **rule("parked", objects=things("vehicle"), camera="gate")),
        event("fight", label="people fighting", objects=things("person")),
        event("blind", unchecked=True),
        event("hours", kind="hours", camera="hall", objects=things("person")),
        event("offline", **OFFLINE),
        event("tamper", kind="tamper", label="covered", camera="hall"),
    )
    assert site.run("hook") == [f"{id} opened" for id in expected.split()]


def test_an_object_that_comes_with_an_update_is_told_then_and_stays_followed(site):
    site.start(hook=machine(objects="person"))
    site.record(event("a"))
    assert site.run("hook") == []
    site.record(event("a", 1, objects=things("person")), event("a", 2, closed=True))
    assert site.run("hook") == ["a opened", "a closed"]


def test_names_that_match_nothing_are_problems(site):
    site.cameras = guarded() | {"shed": Camera(id="shed", url="demo:")}
    site.start(
        good=person(groups="outside", rules="parked"),
        bad=person(cameras="shed", groups="outsde", rules="parked", **STANDBY),
    )
    never, group, lacking = site.notifier.problems()
    assert "bad is never told" in never
    assert "bad lists outsde, which is no camera's group" in group
    assert "bad lists parked, which is no camera's rule" in lacking


def test_an_intruder_who_has_left_is_repeated_and_goes_down_the_chain(site):
    site.start(plain=person(), **chain())
    site.record(*life("a", **rule(reason="a person in gate")))

    assert site.play(100) == [
        *("0 plain a opened", "0 guard a opened", "10 guard a repeated"),
        *("20 deputy a escalated", "30 boss a escalated"),
    ]
    title, (*lines, link) = said(site)
    assert title == "Not acknowledged: yard: intruder"
    assert lines == [
        *("Passed on to you from deputy", "a person in gate"),
        *("Began Mon 04 May 14:00:00 CEST", "Ended Mon 04 May 14:00:09 CEST"),
        "https://cams.example/#/alerts/a",
    ]
    assert link.startswith("Acknowledge: https://cams.example/acknowledge/boss~")


@pytest.mark.parametrize("answer", ["acknowledge", "real", "false_alarm", "back"])
def test_an_answer_stops_it_and_takes_back_what_still_waits(site, answer):
    site.start(**chain(kind=machine))
    site.accepts = lambda notification: site.sending_to == "guard"
    site.record(event("a", **OFFLINE))
    assert site.play(25) == ["0 guard a opened", "10 guard a repeated"]

    if answer == "back":
        site.record(event("a", 1, closed=True, **OFFLINE))
    elif answer == "acknowledge":
        site.review.acknowledge("a", "root")
    else:
        site.review.judge("a", "root", answer, "")
    site.accepts = lambda notification: True
    assert site.play(100) == ["25 guard a closed"] * (answer == "back")


@pytest.mark.parametrize("deputy", [AFTERNOON, {"cameras": "door"}])
def test_one_who_is_off_duty_or_may_not_see_it_is_passed_over(site, deputy):
    site.start(**chain(deputy=deputy))
    site.record(event("a"))
    assert site.play(60)[2:] == ["20 boss a escalated"]


def test_the_last_is_told_on_coming_on_duty_and_an_ended_shift_is_not_repeated_to(site):
    noon = {"timezone": "UTC", "schedule": [{"from": "11:00", "to": "12:01"}]}
    guard = person(acknowledge_within_s=120, repeats=5, escalate_to="boss", **noon)
    site.start(guard=guard, boss=person(**STANDBY, **AFTERNOON))
    site.record(*life("a"))
    assert site.play(2 * HOUR_S, 60) == ["0 guard a opened", "3600 boss a escalated"]


def test_a_failing_receiver_holds_up_no_chain_and_gets_no_pile(site):
    site.start(**chain({"repeats": 2}))
    site.accepts = lambda notification: site.sending_to != "guard"
    site.record(event("a"))
    assert site.play(50) == ["30 deputy a escalated", "40 boss a escalated"]

    site.accepts = lambda notification: True
    assert [each.split(" ", 1)[1] for each in site.play(100)] == ["guard a opened"]


def test_a_mute_pauses_it(site):
    site.start(**chain(kind=machine))
    site.record(event("a"))
    site.play(5)
    site.notifier.mutes.begin("root", "yard", 1)
    assert site.play(75) == ["65 guard a repeated", "75 deputy a escalated"]


@pytest.mark.parametrize("step_s", [HOUR_S, -HOUR_S])
def test_a_stop_or_a_step_of_the_clock_skips_no_step_and_delays_none_for_long(site, step_s):
    site.start(**chain())
    site.record(event("a"))
    site.play(5)
    site.restart(step_s=step_s, **chain())
    seconds = [int(each.split()[0]) for each in site.play(60)]
    assert seconds == ([5, 15, 25] if step_s > 0 else [15, 25, 35])


def test_a_machine_that_is_escalated_to_hears_the_close_and_no_sensor_stays_on(site):
    site.start(**chain(kind=machine), door=person(cameras="door"))
    site.record(event("a"), *life("b", camera="door"))
    site.review.acknowledge("b", "root")
    site.play(25)
    assert site.notifier.workers["deputy"].outbox.standing() == {("yard", "anomaly")}
    site.record(event("a", 1, closed=True))

    assert site.play(20) == ["25 guard a closed", "25 deputy a closed", "30 boss a escalated"]
    assert not any(each.outbox.standing() for each in site.notifier.workers.values())


def test_removing_a_receiver_passes_on_what_it_left(site, monkeypatch):
    site.start(boss=person(**STANDBY))
    monkeypatch.setattr(site.notifier, "_channel", lambda _: site)
    hook = {"webhook": "http://127.0.0.1/", "secret": SECRET, "escalate_to": "boss"}
    site.notifier.add("guard", hook | WAITS, "root")
    site.record(event("a"))
    site.play(3)
    site.notifier.remove("guard", "root")
    assert site.play(60) == ["3 boss a escalated"]


@pytest.mark.parametrize("seed", range(6))
def test_a_crash_at_any_write_loses_and_doubles_nothing(site, monkeypatch, seed):
    rng, write = random.Random(seed), site.database.write

    def failing(work, **options):
        if (luck := rng.random()) < 0.3:
            raise KeyboardInterrupt if luck < 0.15 else StoreError("full")
        return write(work, **options)

    site.start(**chain({"repeats": 2}))
    for second in range(300):
        if second < 40 and second % 5 == 0:
            site.alerts.record(
                life(f"a{second}", entry_until=at(second + 3) if second % 2 else None)
            )
        site.delays.settle()
        try:
            with monkeypatch.context() as disk:
                disk.setattr(site.database, "write", failing)
                site.notifier.enqueue()
        except KeyboardInterrupt:
            site.start(**chain({"repeats": 2}))
        site.now_s += 1

    queued = Counter(
        (name, entry.notification.id)
        for name, worker in site.notifier.workers.items()
        for entry in worker.outbox._entries.values()
    )
    assert set(queued.values()) == {1}
    assert Counter(name for name, _ in queued) == {"guard": 24, "deputy": 8, "boss": 8}


def test_an_entry_delay_holds_all_back_over_a_restart_even_if_the_alert_closes(site):
    site.cameras = guarded(entry_delay_s=30)
    receivers = {"hook": machine(), "phone": person(**WAITS)}
    site.start(**receivers)
    site.record(*life("a", **rule(entry_until=at(30))), event("fall"))
    assert site.play(5) == ["0 hook fall opened", "0 phone fall opened"]
    site.review.acknowledge("fall", "root")
    site.start(**receivers)

    assert site.play(60) == [
        *("30 hook a opened", "30 hook a closed", "30 phone a opened", "40 phone a repeated")
    ]


@pytest.mark.parametrize(("until_s", "called_off"), [(70, True), (50, False)])
def test_the_schedule_calls_it_off_also_while_the_service_is_down(site, until_s, called_off):
    site.cameras = guarded(entry_delay_s=30, timezone="UTC", armed={"from": "12:00", "to": "12:01"})
    site.start(phone=person())
    site.now_s += until_s - 30
    # It began to loiter before the camera was armed.
    site.record(event("a", **rule(start=at(-100), entry_until=at(until_s))))
    site.restart(off_s=600, phone=person())

    assert len(site.play(5)) == (not called_off)
    alert = site.alerts.get("a")
    assert (bool(alert.called_off), alert.awaiting, alert.held) == (
        called_off,
        not called_off,
        False,
    )


def test_an_alert_from_a_clock_far_ahead_is_not_held_for_it(site):
    site.start(phone=person())
    site.record(event("a", **rule(start=at(HOUR_S), entry_until=at(HOUR_S + 30))))
    assert site.play(2) == ["0 phone a opened"]


def test_only_a_closed_alert_stops_awaiting_after_a_day(site):
    site.start()
    site.record(*life("left"), event("there"))
    for hours, awaiting in ((23, {"left", "there"}), (2, {"there"})):
        site.wait(hours * HOUR_S)
        site.review.lapse(site.wall)
        assert site.alerts.awaiting() == awaiting


@pytest.mark.parametrize("seed", range(3))
def test_a_failed_switch_is_one_message_and_one_for_the_recovery(site, seed):
    rng, ids = random.Random(seed), [f"cam{n:02}" for n in range(32)]
    site.cameras = {id: Camera(id=id, url="demo:") for id in ids}
    receivers = {
        "hook": machine(),
        "phone": person(acknowledge_within_s=100, escalate_to="boss"),
        "boss": person(**STANDBY),
    }
    site.start(**receivers)
    told = []

    def switch(closed, over_s, then_s):
        times = {id: rng.randrange(over_s) for id in ids[:30]}
        for second in range(over_s):
            due = (id for id in times if times[id] == second)
            site.record(*(event(id, closed, closed, camera=id, **OFFLINE) for id in due))
            if second == 8:
                site.start(**receivers)
            told.extend(site.play(1))
        told.extend(site.play(then_s))

    switch(0, 20, 215)
    title, lines = said(site)
    assert title == "Not acknowledged: 30 cameras offline"
    assert lines[1:3] == [", ".join(ids[:30]), "no connection"]
    link = site.notifier.links.check(lines[-1].rpartition("/")[2])
    assert sorted(each.id for each in link.alerts) == ids[:30]
    switch(1, 60, 40)

    assert [each.split(" ", 1)[1] for each in told if "hook" not in each] == [
        *("phone several opened", "phone several repeated", "boss several escalated"),
        *("phone several closed", "boss several closed"),
    ]
    assert said(site)[0] == "30 cameras are back"
    assert sum("hook" in each for each in told) == 60


@pytest.mark.parametrize(
    ("fields", "title"),
    [
        ({}, "yard is back"),
        ({"subject": "rules"}, "yard: rules run again"),
        ({"reason": "no connection; the camera was removed"}, None),
    ],
)
def test_one_outage_waits_briefly_holds_up_no_intruder_and_its_end_is_told(site, fields, title):
    site.cameras = guarded()
    site.start(phone=person())
    site.record(event("a", **OFFLINE | fields), event("b", **rule()))
    assert site.play(20) == ["0 phone b opened", "10 phone a opened"]
    site.record(event("a", 1, closed=True, **OFFLINE | fields))

    assert site.play(60) == (["20 phone a closed"] if title else [])
    assert title in (None, said(site)[0])


def test_a_group_hears_of_its_camera_whose_settings_cannot_run(site):
    zoned = {"id": "yard", "url": "demo:", "group": "outside"}
    site.cameras = {"yard": Camera(**zoned, zones={"gate": WHOLE})}
    site.start()
    site.directory.change("yard", {"rules": {"r": {"object": "person", "zone": "gate"}}})
    site.cameras = {"yard": Camera(**zoned)}

    site.start(hook=machine(groups="outside"))
    site.record(event("a", **OFFLINE))

    assert "no zone 'gate'" in site.directory.fault("yard")
    assert site.run("hook") == ["a opened"]
