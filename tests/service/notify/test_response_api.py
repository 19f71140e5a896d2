"""Acknowledging, links and added receivers, through a real server."""

import json
import sqlite3
import time
from contextlib import closing
from itertools import groupby
from threading import Event

import pytest

from oddframe.service.config.camera import Camera
from oddframe.service.notify import links
from oddframe.service.store.database import MIGRATIONS, Database
from support.api import NOON, event, receive, running_api
from support.arming import closing as closing_event
from support.arming import guarded, rule_alert
from support.programs import wait_for
from support.receivers import BROKER_PASSWORD, SECRET, http_receiver, mosquitto

V1 = "/api/v1"
ROUTE = f"{V1}/notifications"
SITE = "https://cams.example"


@pytest.fixture
def receiver():
    with http_receiver() as receiver:
        yield receiver


def hook(receiver, name="hook", **fields):
    return {"name": name, "webhook": f"{receiver.url}/hidden", "secret": SECRET, **fields}


def awaiting(api):
    return [each["id"] for each in api.everything(f"{V1}/alerts", awaiting=True, limit=1)]


def audit(api):
    log = api.everything(f"{V1}/audit")[::-1]
    return [f"{each['who']}: {each['action']} {each['subject']}" for each in log]


def test_the_first_acknowledgement_stays_and_is_audited_and_pushed(tmp_path):
    with running_api(tmp_path) as api, api.websocket("reviews") as socket:
        guard = api.token("guard", may_review=True)
        api.commit(event("a"), event("b", closed=True), event("c", closed=True, kind="tamper"))
        assert awaiting(api) == ["b", "a"]

        first = api.ask("PUT", f"{V1}/alerts/a/acknowledged", guard).json()
        assert (first["acknowledged"]["by"], first["awaiting"]) == ("guard", False)
        assert receive(socket)[0]["acknowledged"] == first["acknowledged"]
        api.http.put(f"{V1}/alerts/a/acknowledged").raise_for_status()
        for id, by in (("a", "guard"), ("b", "root")):
            api.http.put(f"{V1}/alerts/{id}/verdict", json={"value": "real"}).raise_for_status()
            assert api.http.delete(f"{V1}/alerts/{id}/verdict").json()["acknowledged"]["by"] == by
        assert awaiting(api) == []
        assert [each for each in audit(api) if "ackn" in each] == ["guard: alert.acknowledge a"]


def test_alerts_from_before_the_upgrade_await_nothing(tmp_path):
    old = event("old")
    with closing(Database(tmp_path, MIGRATIONS[:6])) as database:
        insert = (
            "INSERT INTO alerts (id, camera, kind, state, start_us, snapshot, body) "
            "VALUES ('old', 'yard', 'anomaly', 'open', ?, 'none', ?)"
        )
        row = [round(NOON.timestamp() * 1e6), old.alert.model_dump_json()]
        database.write(lambda db: db.execute(insert, row))
    with running_api(tmp_path) as api:
        api.commit(event("old", 1), event("new"))
        assert awaiting(api) == ["new"]


def test_a_link_asks_first_and_opens_only_its_own_alert(tmp_path, receiver, monkeypatch):
    cameras = {"yard": Camera(id="yard", url="demo:", name="<b>Yard")}
    with running_api(tmp_path, cameras=cameras, public_url=SITE, timezone="Asia/Tokyo") as api:
        api.http.post(ROUTE, json=hook(receiver, kinds="anomaly")).raise_for_status()
        api.commit(event("a"), event("b"))
        wait_for(lambda: len(receiver.accepted) == 2)
        path, other = (r.json["data"]["acknowledge_url"][len(SITE) :] for r in receiver.accepted)
        api.commit(event("a", 1, label="later label"))
        monkeypatch.setattr(links, "LIFETIME_S", -1)
        expired = api.role.notify.links.url("hook", {1: "a"})[len(SITE) :]

    with running_api(tmp_path, cameras=cameras, public_url=SITE, timezone="Asia/Tokyo") as api:
        page = api.ask("GET", path)
        assert "&lt;b&gt;Yard, Mon 04 May 21:00:00 JST" in page.text
        assert "later label" not in page.text
        assert '<form method="post">' in page.text
        start, _, expiry, signature = path.split("~")
        for wrong in (
            *(f"{start}~{numbers}~{expiry}~{signature}" for numbers in ("2", "1-2", "1_2", "9")),
            f"{start}~1~{int(expiry) + 1}~{signature}",
            *(expired, path[:-1], "/acknowledge/é"),
        ):
            reply = api.ask("POST", wrong)
            assert (reply.status_code, "Yard" in reply.text) == (404, False)
        assert awaiting(api) == ["b", "a"]

        assert "<h1>Acknowledged" in api.ask("POST", path).text
        assert "Already acknowledged" in api.ask("POST", path).text
        assert awaiting(api) == ["b"]
        assert audit(api)[-1] == "link sent to hook: alert.acknowledge a"
        api.http.delete(f"{ROUTE}/hook").raise_for_status()
        assert api.ask("POST", other).status_code == 404


def test_disarming_in_the_entry_delay_calls_it_off_for_good(tmp_path, receiver):
    notifications = {"hook": receiver.webhook(kinds="rule")}
    with running_api(
        tmp_path, cameras=guarded(entry_delay_s=3), notifications=notifications
    ) as api:
        owner = rule_alert(api, "owner", entry_s=3)
        thief = rule_alert(api, "thief", entry_s=3, camera="gate")
        api.commit(owner, thief, closing_event(api, thief))
        assert len(api.everything(f"{V1}/alerts", held=True)) == 2
        for action in ("disarm", "arm"):
            api.http.post(
                f"{V1}/arming", json={"action": action, "camera": "yard"}
            ).raise_for_status()

        wait_for(lambda: len(receiver.accepted) == 2)
        assert time.time() >= thief.alert.entry_until.timestamp()
        assert receiver.events() == [("thief", "opened"), ("thief", "closed")]
        assert api.get(f"{V1}/alerts/owner")["called_off"]
        assert awaiting(api) == ["thief"]


def test_a_receiver_is_added_changed_and_removed_and_loses_nothing(tmp_path, receiver):
    receiver.answer = lambda request: 500
    with http_receiver() as other:
        with running_api(tmp_path, timezone="Asia/Tokyo") as api:
            always = [{"from": "12am", "to": "noon"}, {"from": "noon", "to": "24:00"}]
            added = api.http.post(ROUTE, json=hook(receiver, schedule=always))
            assert added.json()["settings"]["schedule"][0]["to"] == "12:00"
            api.commit(event("a"))
            wait_for(lambda: receiver.requests)

            moved = api.http.patch(f"{ROUTE}/hook", json={"webhook": other.url})
            assert moved.json()["detail"].startswith("secret: ")
            same = api.http.patch(f"{ROUTE}/hook", json={"webhook": f"{receiver.url}/hidden2"})
            wait_for(lambda: receiver.requests[-1].path == "/hidden2")
            assert receiver.requests[-1].signed
            change = {"webhook": other.url, "secret": SECRET, "schedule": None}
            api.http.patch(f"{ROUTE}/hook", json=change).raise_for_status()
            assert wait_for(other.events) == [("a", "opened")]

        with running_api(tmp_path) as api:
            api.commit(event("b"))
            wait_for(lambda: len(other.accepted) == 2)
            shown = added.text + same.text + api.http.get(ROUTE).text + str(audit(api))
            assert "hidden" not in shown
            assert SECRET[6:] not in shown
            assert api.http.delete(f"{ROUTE}/hook").status_code == 204
            assert api.get(ROUTE)["items"] == []
            assert audit(api) == [
                *("root: receiver.add hook", "root: receiver.change hook: webhook"),
                *("root: receiver.change hook: webhook, schedule", "root: receiver.remove hook"),
            ]
    with closing(sqlite3.connect(tmp_path / "oddframe.db")) as db:
        assert db.execute("SELECT count(*) FROM receivers").fetchone() == (0,)


def test_a_change_during_a_slow_delivery_does_not_send_it_twice(tmp_path, receiver):
    released = Event()
    receiver.answer = lambda request: released.wait(30) and 200
    with running_api(tmp_path) as api:
        api.http.post(ROUTE, json=hook(receiver)).raise_for_status()
        api.commit(event("a"), event("b"))
        wait_for(lambda: receiver.requests)
        api.http.patch(f"{ROUTE}/hook", json={"webhook": f"{receiver.url}/new"}).raise_for_status()
        released.set()
        wait_for(lambda: api.get(ROUTE)["items"][0]["delivered"] == 2)
    assert [(r.event[0], r.path) for r in receiver.requests] == [("a", "/hidden"), ("b", "/new")]


def test_what_is_refused_names_its_key_and_changes_nothing(tmp_path, receiver):
    broker = f"mqtts://127.0.0.1:{receiver.port}"
    waits = {"acknowledge_within_s": 60}
    with running_api(tmp_path, notifications={"filed": receiver.webhook()}) as api:
        api.http.post(ROUTE, json=hook(receiver, "boss")).raise_for_status()
        api.http.post(ROUTE, json=hook(receiver, escalate_to="boss", **waits)).raise_for_status()
        before = api.get(ROUTE), audit(api)
        for method, name, body, status, expected in (
            ("POST", "", hook(receiver, "filed"), 409, "name: "),
            ("POST", "", hook(receiver, "a/b"), 422, "a receiver's name is"),
            ("POST", "", {"mqtt": broker, "ca_file": str(tmp_path)}, 422, "ca_file: only"),
            ("POST", "", {"mqtt": broker, "commands": "yes"}, 422, "commands: only"),
            ("POST", "", {"apprise": "tgram://1:hidden/2?Templ%61te=x.json"}, 422, "names a file"),
            ("POST", "", {"apprise": "fcm://hidden/a?keyfile=x.json"}, 422, "names a file"),
            ("POST", "", {"apprise": "mailto://a:hidden@127.0.0.1?pgppub=x"}, 422, "names a file"),
            ("POST", "", {"apprise": "syslog://"}, 422, "the server itself"),
            ("POST", "", {"apprise": "hidden://hidden"}, 422, "apprise: this is not a URL"),
            ("POST", "", {"apprise": ["hidden"]}, 422, "apprise: "),
            ("PATCH", "/hook", {"http://hidden": 1}, 422, "unknown key"),
            ("PATCH", "/hook", {"grups": ["a"]}, 422, "grups: unknown key; did you mean groups"),
            ("PATCH", "/hook", {"schedule": [{"days": "sun"}]}, 422, "needs a zone"),
            ("PATCH", "/hook", {"escalate_to": "bos"}, 422, "escalate_to: bos is no receiver"),
            ("PATCH", "/boss", {"escalate_to": "hook", **waits}, 422, "is a circle"),
            ("PATCH", "/hook", {"mqtt": broker}, 409, "keeps its type"),
            ("PATCH", "/filed", {}, 409, "config file"),
            ("PATCH", "/absent", {}, 404, "no such receiver"),
            ("DELETE", "/filed", None, 409, "config file"),
            ("DELETE", "/boss", None, 409, "hook escalates to boss"),
        ):
            named = {"name": "new"} | body if method == "POST" else body
            reply = api.http.request(method, ROUTE + name, json=named)
            assert (reply.status_code, expected in reply.text) == (status, True), reply.text
            assert "hidden" not in reply.text
        assert (api.get(ROUTE), audit(api)) == before


def test_a_change_of_the_file_that_breaks_an_added_receiver_shows(tmp_path, receiver):
    with running_api(tmp_path, timezone="UTC", notifications={"boss": receiver.webhook()}) as api:
        for body in (
            hook(receiver, "zoned", schedule={"days": "sun"}),
            hook(receiver, "chained", acknowledge_within_s=60, escalate_to="boss"),
            hook(receiver, "twin"),
        ):
            api.http.post(ROUTE, json=body).raise_for_status()
    with running_api(tmp_path, notifications={"twin": receiver.webhook()}) as api:
        problems = api.http.get("/readyz").text
        for expected in ("zoned is not told", "boss is no receiver", "hides an added one"):
            assert expected in problems
        api.http.patch(f"{ROUTE}/zoned", json={"timezone": "UTC"}).raise_for_status()
        api.http.patch(f"{ROUTE}/chained", json={"escalate_to": None}).raise_for_status()
        api.http.delete(f"{ROUTE}/twin").raise_for_status()
        assert api.role.notify.problems() == []
        assert sorted(api.role.notify.workers) == ["chained", "twin", "zoned"]


def test_an_added_broker_stays_online_over_a_change_and_gets_a_link_only_if_asked(tmp_path):
    def status():
        # The next connection can overtake the goodbye of the last, whose will then repeats it.
        return [each for each, _ in groupby(listener.on("oddframe/status"))]

    with (
        mosquitto(tmp_path) as broker,
        broker.listener() as listener,
        running_api(tmp_path / "data", public_url=SITE) as api,
    ):
        added = api.http.post(ROUTE, json={"name": "home", **broker.login})
        assert BROKER_PASSWORD not in added.text
        api.commit(event("a"))
        wait_for(listener.events)
        api.http.patch(f"{ROUTE}/home", json={"acknowledge_within_s": 60}).raise_for_status()
        wait_for(lambda: status() == [b"online", b"offline", b"online"])
        api.commit(event("b"))
        wait_for(lambda: len(listener.events()) == 2)
        api.http.delete(f"{ROUTE}/home").raise_for_status()
        wait_for(lambda: status()[-1] == b"offline")

    sent = [json.loads(each)["data"] for each in listener.on("oddframe/alerts")]
    assert [bool(each["acknowledge_url"]) for each in sent] == [False, True]
