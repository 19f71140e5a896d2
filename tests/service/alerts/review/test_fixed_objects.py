import pytest

from oddframe.service.bus.messages import AlertObject
from oddframe.service.store.fixed_objects import MAX_FIXED_OBJECTS
from support.api import running_api
from support.arming import closing, guarded, moment, rule_alert
from support.programs import wait_for

POSTER, NEARLY, ELSEWHERE = (0.1, 0.2, 0.2, 0.6), (0.11, 0.2, 0.21, 0.6), (0.6, 0.2, 0.7, 0.6)


@pytest.fixture
def api(tmp_path):
    with running_api(tmp_path, cameras=guarded()) as api:
        yield api


def judge(api, id, value, *boxes, **fields):
    """With `boxes` it first raises the alert, in which somebody also walks."""
    if boxes:
        objects = [AlertObject(kind="person", track=1, box=box, fixed=True) for box in boxes]
        walker = AlertObject(kind="person", track=2, box=(0.4, 0.1, 0.5, 0.9))
        api.commit(closing(api, rule_alert(api, id, objects=[*objects, walker], **fields)))
    path = f"/api/v1/alerts/{id}/verdict"
    reply = api.http.put(path, json={"value": value}) if value else api.http.delete(path)
    assert reply.is_success, reply.text
    return fixed(api)


def fixed(api):
    return [each.box for each in api.role.fixed_objects.by_camera().get("yard", ())]


def test_a_false_alarm_reaches_the_workers_and_outlasts_its_alert_but_no_reset(api):
    judge(api, "a", "false_alarm", POSTER)
    api.role.database.write(lambda db: db.execute("DELETE FROM alerts"))
    assert judge(api, "b", "false_alarm", ELSEWHERE, kind="hours") == [ELSEWHERE, POSTER]

    wait_for(lambda: [len(each.fixed_objects) for each in api.bus.cameras()] == [2, 0, 0])
    shown = api.get("/api/v1/cameras/yard")["fixed_objects"]
    assert shown[1] == {"class": "person", "box": list(POSTER)}

    api.clock.now_s += 10
    assert api.http.post("/api/v1/cameras/yard/reset").json()["fixed_objects"] == []
    assert judge(api, "old", "false_alarm", POSTER, start=moment(api, -5)) == []
    assert judge(api, "new", "false_alarm", POSTER, start=moment(api, 1)) == [POSTER]
    assert api.http.delete("/api/v1/cameras/yard/fixed-objects").status_code == 204
    assert api.get("/api/v1/cameras/yard")["fixed_objects"] == []


def test_the_latest_verdict_on_a_thing_decides_and_each_can_be_undone(api):
    assert judge(api, "a", "false_alarm", POSTER, ELSEWHERE) == [POSTER, ELSEWHERE]
    assert judge(api, "a", "real") == []
    assert judge(api, "a", None) == [POSTER, ELSEWHERE]
    assert judge(api, "b", "real", NEARLY) == [ELSEWHERE]
    assert judge(api, "c", "false_alarm", POSTER) == [POSTER, ELSEWHERE]
    assert judge(api, "c", None) == [ELSEWHERE]
    assert judge(api, "b", None) == [POSTER, ELSEWHERE]
    assert judge(api, "a", None) == []


def test_nothing_else_is_silenced(api):
    assert judge(api, "fight", "false_alarm", POSTER, kind="anomaly") == []
    assert judge(api, "hall", "false_alarm", POSTER, camera="hall") == []
    judge(api, "a", "false_alarm", POSTER)
    api.commit(rule_alert(api, "b", objects=api.role.alerts.get("a").objects))

    assert api.get("/api/v1/alerts/b")["review"] == "pending"
    listed = api.get("/api/v1/alerts", kind="rule", camera="yard")["items"]
    assert [each["id"] for each in listed] == ["b", "a"]


def test_the_oldest_make_way_and_a_new_camera_with_the_id_has_none(api):
    boxes = [(n / 50, 0.1, (n + 1) / 50, 0.2) for n in range(40)]
    judge(api, "a", "false_alarm", *boxes[:20])
    assert judge(api, "b", "false_alarm", *boxes[20:]) == (boxes[20:] + boxes)[:MAX_FIXED_OBJECTS]

    api.http.post("/api/v1/cameras", json={"id": "door", "url": "demo:"})
    judge(api, "c", "false_alarm", POSTER, camera="door")
    assert "door" in api.role.fixed_objects.by_camera()
    api.http.post("/api/v1/arming", json={"action": "disarm"})
    api.http.delete("/api/v1/cameras/door")
    api.http.post("/api/v1/cameras", json={"id": "door", "url": "demo:"})
    assert "door" not in api.role.fixed_objects.by_camera()
    assert api.role.directory.get("door").camera.by_hand is None
