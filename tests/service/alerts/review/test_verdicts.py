import json
import random
from dataclasses import replace

import pytest

from oddframe.service.store import lessons
from oddframe.service.store.window import Window
from support.api import at, event, receive, running_api
from support.review import BICYCLE, CART, judge, seen


def queue(api, review, **filters):
    return sorted(each["id"] for each in api.everything("/api/v1/alerts", review=review, **filters))


def causes(api, *events):
    return [message.suppressed_by for message in api.role.alerts.record(events)]


def test_a_false_alarm_silences_its_like_across_a_restart_until_it_is_undone(tmp_path):
    with running_api(tmp_path) as api:
        api.commit(seen("first", BICYCLE, closed=True), seen("earlier", BICYCLE, closed=True))
        verdict = judge(api, "first", note="<b>bikes</b> are fine")["verdict"]
        assert (verdict["by"], verdict["note"]) == ("root", "<b>bikes</b> are fine")

    with running_api(tmp_path) as api, api.websocket("alerts") as socket:
        api.commit(seen("again", replace(BICYCLE, x=0.9, across=-1)), seen("cart", CART))
        again, cart = receive(socket, 2)
        assert (again["type"], again["suppressed_by"]) == ("opened", "first")
        assert again["suppressing_verdict"] == verdict
        assert cart["suppressed_by"] is None
        assert queue(api, "suppressed") == ["again"]
        assert queue(api, "pending") == ["cart", "earlier"]
        assert queue(api, "false_alarm") == ["first"]

        for _ in range(2):
            assert api.http.delete("/api/v1/alerts/first/verdict").json()["verdict"] is None
        assert queue(api, "pending") == ["again", "cart", "earlier", "first"]
        assert causes(api, seen("later", BICYCLE)) == [None]
        actions = [each["action"] for each in api.get("/api/v1/audit")["items"]]
        assert actions == ["verdict.undo", "verdict.false_alarm"]


def test_what_is_in_doubt_is_never_silenced(api):
    causes(api, seen("first", BICYCLE), seen("lens", BICYCLE, kind="tamper"))
    judge(api, "first")
    judge(api, "lens")
    doubtful = [
        seen("offline", BICYCLE, kind="offline"),
        seen("tamper", BICYCLE, kind="tamper"),
        seen("other camera", BICYCLE, camera="door"),
        seen("other source", BICYCLE, view="other"),
        seen("newer worker", BICYCLE, version=2),
        seen("too much", BICYCLE, whole=False),
        seen("not a number", replace(BICYCLE, speed=float("nan"))),
        seen("no glimpse"),
        event("no signature"),
    ]
    assert causes(api, *doubtful) == [None] * len(doubtful)
    judge(api, "not a number")
    assert causes(api, seen("like", BICYCLE)) == ["first"]


def test_something_else_that_joins_lifts_the_suppression_for_good(api):
    causes(api, seen("first", BICYCLE))
    judge(api, "first")
    assert causes(api, seen("a", BICYCLE), seen("a", BICYCLE, revision=1)) == ["first"] * 2
    assert causes(api, seen("a", BICYCLE, CART, revision=2)) == [None]
    assert causes(api, seen("a", BICYCLE, revision=1)) == []
    assert causes(api, seen("a", BICYCLE, revision=3, closed=True)) == [None]
    assert queue(api, "pending") == ["a"]

    # A closing that the API makes up for a dead worker shows nothing new.
    assert causes(api, seen("b", BICYCLE), event("b", 1, closed=True)) == ["first"] * 2


def test_what_has_no_name_is_held_back_only_in_an_alert_that_has_shown_a_bicycle(api):
    nose, rider = replace(BICYCLE, cut=True, classes=()), replace(BICYCLE, classes=("person",))
    causes(api, seen("first", nose, BICYCLE))
    judge(api, "first")

    assert causes(api, seen("a", nose), seen("b", rider)) == [None, None]
    assert causes(api, seen("c", BICYCLE)) == ["first"]
    assert causes(api, seen("c", BICYCLE, rider, nose, revision=1)) == ["first"]
    assert causes(api, seen("c", BICYCLE, replace(rider, gait=-1.9), revision=2)) == [None]


@pytest.mark.parametrize(("gait", "cause"), [(-2.4, None), (-1.0, "first")])
def test_a_person_is_silenced_only_by_one_who_was_plainly_on_foot(api, gait, cause):
    person = replace(BICYCLE, gait=gait, classes=("person",))
    causes(api, seen("first", person))
    judge(api, "first")

    assert causes(api, seen("again", person)) == [cause]


def test_what_joins_an_open_false_alarm_is_neither_learned_nor_hidden(api):
    nose = replace(BICYCLE, size=0.05, cut=True)
    causes(api, seen("first", nose))
    judge(api, "first")
    causes(api, seen("first", nose, BICYCLE, revision=1))
    assert queue(api, "false_alarm") == ["first"]

    causes(api, seen("first", nose, BICYCLE, CART, revision=2))
    assert queue(api, "pending") == ["first"]
    assert causes(api, seen("bicycle", BICYCLE), seen("cart", CART)) == ["first", None]


def test_the_latest_verdict_on_the_like_of_an_alert_decides(api):
    causes(api, seen("first", BICYCLE), seen("cart", CART))
    judge(api, "first")
    judge(api, "cart", "real")
    assert causes(api, seen("a", BICYCLE), seen("b", BICYCLE)) == ["first"] * 2

    assert judge(api, "a", "real")["suppressed_by"] is None
    assert queue(api, "pending") == ["b"]
    assert causes(api, seen("c", BICYCLE)) == [None]

    judge(api, "c")
    assert causes(api, seen("d", BICYCLE)) == ["c"]
    judge(api, "c", "real")
    assert queue(api, "suppressed") == []


def test_lessons_are_bounded_and_the_oldest_go(api, monkeypatch):
    monkeypatch.setattr(lessons, "MAX_LESSONS", 2)
    things = [replace(BICYCLE, size=0.02 * 3**n) for n in range(3)]
    for n, thing in enumerate(things):
        causes(api, seen(f"{n}", thing))
        judge(api, f"{n}")
    assert causes(api, *(seen(f"{n} again", each) for n, each in enumerate(things))) == [
        None,
        "1",
        "2",
    ]


def test_a_camera_that_is_removed_and_added_again_inherits_nothing(api):
    camera = {"id": "yard", "url": "rtsp://127.0.0.1:1/yard"}
    api.http.post("/api/v1/cameras", json=camera).raise_for_status()
    causes(api, seen("first", BICYCLE), seen("cart", CART))
    judge(api, "first")
    api.http.patch("/api/v1/cameras/yard", json={"name": "Yard"}).raise_for_status()
    assert causes(api, seen("a", BICYCLE)) == ["first"]

    api.http.delete("/api/v1/cameras/yard").raise_for_status()
    api.http.post("/api/v1/cameras", json=camera).raise_for_status()
    judge(api, "cart")
    assert causes(api, seen("b", BICYCLE), seen("c", CART)) == [None, None]


def test_consoles_hear_of_verdicts_and_the_alert_log_does_not(api):
    causes(api, seen("first", BICYCLE, closed=True), seen("door", CART, camera="door"))
    judge(api, "first")
    causes(api, seen("a", BICYCLE, closed=True))
    log, start = api.role.alerts.tail(0), api.get("/api/v1/review/changes")
    assert start["items"] == []

    api.http.delete("/api/v1/alerts/first/verdict")
    judge(api, "door", "real")
    api.role.directory.add("yard", {"url": "rtsp://127.0.0.1:1/yard"})
    viewer = api.token("guard", cameras=["yard"])
    news = api.ask("GET", f"/api/v1/review/changes?after={start['seq']}", viewer).json()
    assert {each["id"]: each["review"] for each in news["items"]} == {
        "first": "pending",
        "a": "pending",
    }
    assert api.get("/api/v1/review/changes", after=news["seq"])["items"] == []
    assert api.role.alerts.tail(0) == log


def test_a_viewer_sees_and_judges_only_what_the_token_allows(api):
    api.commit(event("a", jpeg=b"a"), event("b", jpeg=b"b", camera="door"))
    api.role.directory.add("yard", {"url": "rtsp://127.0.0.1:1/yard"})
    looks = api.token("looks", cameras=["yard"])
    judges = api.token("judges", cameras=["yard"], may_review=True)
    real = {"json": {"value": "real"}}

    assert [each["id"] for each in api.ask("GET", "/api/v1/alerts", looks).json()["items"]] == ["a"]
    assert api.ask("GET", "/api/v1/alerts?camera=door", looks).json()["items"] == []
    for method, tail in (("GET", ""), ("GET", "/snapshot.jpg"), ("DELETE", "/verdict")):
        hidden, absent = (api.ask(method, f"/api/v1/alerts/{id}{tail}", judges) for id in "bc")
        assert (hidden.status_code, hidden.text) == (404, absent.text)
    assert api.ask("PUT", "/api/v1/alerts/b/verdict", judges, **real).status_code == 404
    assert api.ask("PUT", "/api/v1/alerts/a/verdict", looks, **real).status_code == 403
    reply = api.ask("PUT", "/api/v1/alerts/a/verdict", judges, **real)
    assert reply.json()["verdict"]["by"] == "judges"


def test_a_bad_verdict_is_refused_and_changes_nothing(api):
    api.commit(event("a"))
    for body in (
        {"value": "maybe"},
        *({"value": "real", "note": n} for n in ("x" * 1001, "\ud800")),
    ):
        reply = api.http.put(
            "/api/v1/alerts/a/verdict",
            content=json.dumps(body),
            headers={"Content-Type": "application/json"},
        )
        assert reply.status_code == 422
    assert queue(api, "pending") == ["a"]


def test_pages_under_any_filters_are_the_filtered_list(api):
    rng, store = random.Random(0), api.role.alerts
    cameras, kinds = ("a", "b", "c"), ("anomaly", "offline", "tamper")
    store.record([seen("false", CART, camera="a")])
    judge(api, "false")
    for n in range(60):
        fields = {"camera": rng.choice(cameras), "kind": rng.choice(kinds)}
        thing = rng.choice((BICYCLE, CART))
        store.record([seen(f"{n}", thing, start=at(rng.randrange(9)), closed=n % 3, **fields)])
        if n % 3 == 0 and thing is BICYCLE:
            judge(api, f"{n}", rng.choice(("real", "false_alarm")))
    everything, _ = store.page(Window())
    assert len({each.review for each in everything}) == 4
    for _ in range(300):
        filters = {
            "camera": rng.choice((None, None, *cameras)),
            "kind": rng.choice((None, None, *kinds)),
            "state": rng.choice((None, "open", "closed")),
            "review": rng.choice((None, "pending", "real", "false_alarm", "suppressed")),
        }
        among = rng.choice((None, rng.sample(cameras, 1), rng.sample(cameras, 2)))
        window, found = Window(3, newest_first=rng.random() < 0.5), []
        while window:
            page, after = store.page(window, **filters, among=among)
            found, window = found + page, after and replace(window, after=after)
        expected = [
            each
            for each in everything
            if each.camera in (among or cameras)
            and all(value in (None, getattr(each, name)) for name, value in filters.items())
        ]
        assert found in (expected, expected[::-1])
