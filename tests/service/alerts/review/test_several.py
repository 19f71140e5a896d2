"""One verdict on several alerts."""

import pytest

from oddframe.service.api.review_routes import MAX_AT_ONCE
from oddframe.service.config.camera import Camera
from support.api import event, running_api
from support.review import BICYCLE, judge, seen


@pytest.fixture
def api(tmp_path):
    with running_api(tmp_path, cameras={"yard": Camera(id="yard", url="demo:")}) as api:
        api.commit(seen("a", BICYCLE), event("b"), event("c"), event("hidden", camera="vault"))
        yield api


def send(api, who, route, *alerts, **body):
    reply = api.ask("POST", f"/api/v1/review/{route}", who, json={"alerts": alerts, **body})
    assert reply.status_code == 200, reply.text
    return [each["id"] for each in reply.json()["changed"]], reply.json()["refused"]


def reviews(api):
    return {each["id"]: each["review"] for each in api.everything("/api/v1/alerts")}


def test_each_is_judged_audited_and_undone_as_if_it_were_alone(api):
    ann = api.token("ann", may_review=True)
    judge(api, "b", "real")
    before = reviews(api)

    assert send(api, ann, "verdicts", "a", "b", "a", value="false_alarm") == (["a", "b"], {})
    assert send(api, ann, "verdicts", "a", value="false_alarm") == ([], {})
    api.commit(seen("like", BICYCLE))
    assert reviews(api) == before | {"a": "false_alarm", "b": "false_alarm", "like": "suppressed"}

    assert send(api, ann, "undo", "a", "b", "c") == (["a", "b"], {})
    assert reviews(api) == before | {"like": "pending"}
    log = api.everything("/api/v1/audit", who="ann", order="oldest")
    assert [(each["action"], each["subject"], each["camera"]) for each in log] == [
        (f"verdict.{action}", id, "yard") for action in ("false_alarm", "undo") for id in "ab"
    ]


def test_a_hidden_alert_or_a_colleagues_verdict_is_left_and_stops_no_other(api):
    ann = api.token("ann", may_review=True, cameras=["yard"])
    judge(api, "c", "real")

    changed, refused = send(api, ann, "verdicts", "hidden", "absent", "a", value="real")
    assert (changed, refused["hidden"]) == (["a"], refused["absent"])

    changed, refused = send(api, ann, "undo", "hidden", "absent", "c", "a")
    assert (changed, refused["hidden"]) == (["a"], refused["absent"])
    assert "only root can undo" in refused["c"]
    assert reviews(api) == {"a": "pending", "b": "pending", "c": "real", "hidden": "pending"}


def test_a_viewer_or_a_list_of_the_wrong_length_changes_nothing(api):
    def status(alerts, send=api.http.post):
        return send("/api/v1/review/verdicts", json={"alerts": alerts, "value": "real"}).status_code

    viewer = api.token("viewer")
    assert status(["a"], lambda path, json: api.ask("POST", path, viewer, json=json)) == 403
    assert status([]) == status(["a"] * (MAX_AT_ONCE + 1)) == 422
    assert set(reviews(api).values()) == {"pending"}
