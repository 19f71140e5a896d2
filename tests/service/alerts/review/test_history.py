import json
import sqlite3
from contextlib import closing
from dataclasses import replace

from oddframe.service.store.database import MIGRATIONS, Database
from support.api import AUTH, event, running_api
from support.review import BICYCLE, CART, judge, seen


def reviewers(api, *names):
    return [api.token(name, may_review=True) for name in names]


def say(api, who, id, value, **fields):
    body = {"value": value, **fields}
    return api.ask("PUT", f"/api/v1/alerts/{id}/verdict", who, json=body).json()


def note(api, who, id, text):
    return api.ask("POST", f"/api/v1/alerts/{id}/notes", who, json={"note": text})


def undo(api, who, id):
    return api.ask("DELETE", f"/api/v1/alerts/{id}/verdict", who)


def in_force(alert):
    verdict = alert["verdict"]
    return alert["review"], verdict and verdict["by"], verdict and verdict["note"]


def history(alert):
    return [(each["action"], each["by"], each["note"], each["undone"]) for each in alert["history"]]


def cause(api, id, thing=BICYCLE):
    return api.role.alerts.record([seen(id, thing)])[0].suppressed_by


def test_undo_restores_the_colleagues_verdict_and_what_it_taught(api):
    ann, bob = reviewers(api, "ann", "bob")
    cause(api, "a")
    first = say(api, ann, "a", "false_alarm", note="a courier")["verdict"]
    assert in_force(say(api, bob, "a", "real", note="a thief")) == ("real", "bob", "a thief")
    assert cause(api, "b") is None

    alert = undo(api, bob, "a").json()

    assert (alert["review"], alert["verdict"]) == ("false_alarm", first)
    assert cause(api, "c") == "a"
    assert history(alert) == [
        ("false_alarm", "ann", "a courier", False),
        ("real", "bob", "a thief", True),
        ("undo", "bob", "", False),
    ]


def test_undo_never_takes_back_a_colleagues_verdict(api):
    ann, bob = reviewers(api, "ann", "bob")
    cause(api, "a")
    say(api, ann, "a", "real")
    refusal = undo(api, bob, "a")
    assert refusal.status_code == 409
    assert "only ann" in refusal.json()["detail"]

    say(api, bob, "a", "false_alarm")
    assert in_force(undo(api, ann, "a").json()) == ("false_alarm", "bob", "")
    assert cause(api, "b") == "a"
    assert in_force(undo(api, bob, "a").json()) == ("pending", None, None)
    assert api.get("/api/v1/alerts/b")["review"] == "pending"


def test_a_restored_false_alarm_does_not_overrule_a_later_real_one(api):
    cause(api, "old"), cause(api, "later")
    judge(api, "old")
    judge(api, "later", "real")
    judge(api, "old", "real")

    assert undo(api, AUTH, "old").json()["review"] == "false_alarm"
    assert cause(api, "next") is None


def test_a_restored_false_alarm_does_not_cover_what_has_joined_it(api):
    nose = replace(BICYCLE, cut=True)
    cause(api, "a", nose)
    judge(api, "a")
    judge(api, "a", "real")
    api.commit(seen("a", nose, CART, revision=1))

    assert in_force(undo(api, AUTH, "a").json()) == ("pending", "root", "")
    assert cause(api, "cart", CART) is None


def test_a_note_on_an_old_false_alarm_changes_only_the_note(api):
    ann, bob = reviewers(api, "ann", "bob")
    cause(api, "old"), cause(api, "later")
    before = say(api, ann, "old", "false_alarm")["verdict"]
    say(api, ann, "later", "real")

    alert = say(api, bob, "old", "false_alarm", note="it rained")
    assert cause(api, "next") is None
    assert alert["verdict"] == before | {"note": "it rained"}

    alert = note(api, bob, "old", "hard").json()
    assert cause(api, "last") is None
    assert alert["verdict"] == before | {"note": "hard"}
    assert history(alert)[1:] == [("note", "bob", text, False) for text in ("it rained", "hard")]


def test_a_note_needs_no_verdict_and_outlives_one(api):
    api.commit(event("a"))
    seq = api.get("/api/v1/review/changes")["seq"]
    assert note(api, AUTH, "a", "police called").status_code == 200
    [alert] = api.get("/api/v1/review/changes", after=seq)["items"]
    assert in_force(alert) == ("pending", None, None)

    assert in_force(judge(api, "a", "real")) == ("real", "root", "police called")
    assert history(undo(api, AUTH, "a").json())[0] == ("note", "root", "police called", False)
    for text in ("", "x" * 1001):
        assert note(api, AUTH, "a", text).status_code == 422


def test_a_request_that_is_sent_twice_is_one_verdict(api):
    api.commit(event("a"), event("b"))
    for id, text in (("a", ""), ("b", "seen")):
        assert judge(api, id, note=text) == judge(api, id, note=text)
        assert undo(api, AUTH, id).json()["verdict"] is None


def test_a_full_history_takes_no_more_but_can_be_undone(api, monkeypatch):
    monkeypatch.setattr("oddframe.service.alerts.review.MAX_ENTRIES", 1)
    api.commit(event("a"))
    judge(api, "a")

    assert note(api, AUTH, "a", "more").status_code == 409
    assert undo(api, AUTH, "a").json()["review"] == "pending"


def test_protection_reaches_other_consoles(api):
    api.commit(event("a"))
    for method, protected in (("PUT", True), ("DELETE", False)):
        seq = api.get("/api/v1/review/changes")["seq"]
        api.ask(method, "/api/v1/alerts/a/protected", AUTH)
        changed = api.get("/api/v1/review/changes", after=seq)["items"]
        assert [each["protected"] for each in changed] == [protected]


def test_verdicts_of_format_4_become_histories(tmp_path):
    Database(tmp_path, MIGRATIONS[:4]).close()
    verdict = {"value": "false_alarm", "by": "ann", "at": "2026-01-01T00:00:00Z", "note": "é"}
    signature = seen("a", BICYCLE).signature.model_dump_json()
    with closing(sqlite3.connect(tmp_path / "oddframe.db")) as db, db:
        for id in ("unsigned", "a"):
            db.execute(
                "INSERT INTO alerts (id, camera, kind, state, start_us, snapshot, body, review, "
                "verdict) VALUES (?, 'yard', 'anomaly', 'closed', ?, 'none', ?, 'false_alarm', ?)",
                [id, 1 << 51, event(id, closed=True).alert.model_dump_json(), json.dumps(verdict)],
            )
        db.execute("INSERT INTO signatures VALUES (2, 'yard', ?)", [signature])
        db.execute("INSERT INTO lessons VALUES (1, 'a', 'yard', 0, ?)", [signature])
        # The lesson of a real alert outlives that alert.
        gone = seen("gone", CART).signature.model_dump_json()
        db.execute("INSERT INTO lessons VALUES (3, 'gone', 'yard', 1, ?)", [gone])

    with running_api(tmp_path) as api:
        for id in ("a", "unsigned"):
            judge(api, id, "real")
            alert = undo(api, AUTH, id).json()
            assert alert["verdict"] == verdict
            assert history(alert)[0] == ("false_alarm", "ann", "é", False)
        assert cause(api, "b") == "a"


def test_the_cues_of_real_alerts_are_known_until_the_verdict_is_undone(api):
    cause(api, "a", replace(BICYCLE, cue="place")), cause(api, "b")
    judge(api, "b")
    assert api.role.review.real_cues() == {}
    judge(api, "a", "real")
    assert api.role.review.real_cues() == {"yard": ("place",)}
    undo(api, AUTH, "a")
    assert api.role.review.real_cues() == {}
