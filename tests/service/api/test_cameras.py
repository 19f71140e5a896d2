import logging

import pytest

from oddframe.service.bus.messages import DetectorReport, InferenceReport, IngestReport
from oddframe.service.cameras import registry
from oddframe.service.cameras.resolving import build_camera, changed
from oddframe.service.config.camera import CameraDefaults
from oddframe.service.config.settings import Settings
from support.api import event, receive, running_api
from support.programs import wait_for

CAMERAS = "/api/v1/cameras"
DOOR = {"id": "door", "url": "rtsp://admin:hunter2@door.test/1"}


def on_bus(api):
    return {camera.id: camera for camera in api.bus.cameras() or ()}


def test_a_camera_is_added_changed_and_removed_while_running(api):
    added = api.http.post(CAMERAS, json=DOOR)
    assert (added.status_code, added.json()["status"]) == (201, "connecting")
    assert api.get(added.headers["Location"])["url"] == "rtsp://door.test/1"
    assert wait_for(lambda: on_bus(api).get("door")).source().target == DOOR["url"]

    api.http.patch(f"{CAMERAS}/door", json={"name": "Entrée", "prompts": ["smoke"]})
    wait_for(lambda: on_bus(api)["door"].prompts == ("smoke",))
    door = api.http.patch(f"{CAMERAS}/door", json={"prompts": None}).json()
    assert (door["name"], door["prompts"]) == ("Entrée", list(CameraDefaults().prompts))
    assert [camera["id"] for camera in api.everything(CAMERAS, limit=1)] == ["door", "yard"]

    assert api.http.delete(f"{CAMERAS}/door").status_code == 204
    wait_for(lambda: list(on_bus(api)) == ["yard"])
    for method in ("GET", "PATCH", "DELETE"):
        assert api.http.request(method, f"{CAMERAS}/door", json={}).status_code == 404


def test_conflicts_name_the_remedy(api, monkeypatch):
    replies = [
        (api.http.patch(f"{CAMERAS}/yard", json={"name": "x"}), "config file"),
        (api.http.delete(f"{CAMERAS}/yard"), "config file"),
        (api.http.post(CAMERAS, json=DOOR | {"id": "yard"}), "another id"),
        (api.http.post(CAMERAS, json=DOOR | {"id": "YARD"}), "another id"),
    ]
    monkeypatch.setattr(registry, "MAX_CAMERAS", 1)
    replies.append((api.http.post(CAMERAS, json=DOOR), "remove one"))

    for reply, remedy in replies:
        assert (reply.status_code, remedy in reply.json()["detail"]) == (409, True)


def test_added_cameras_survive_a_restart_and_follow_the_new_defaults(tmp_path):
    first = CameraDefaults(detectors=["scene", "/models/theft"])
    with running_api(tmp_path, defaults=first) as api:
        api.http.post(CAMERAS, json=DOOR)
        api.http.post(CAMERAS, json=DOOR | {"id": "till", "detectors": ["theft"]})
        assert wait_for(lambda: on_bus(api).get("till")).detectors == ("/models/theft",)

    with running_api(tmp_path, defaults=CameraDefaults(detectors=["events"])) as api:
        [door] = wait_for(api.bus.cameras)
        assert (door.detectors, door.origin) == (("events",), "api")
        assert door.source().target == DOOR["url"]
        till = api.get(f"{CAMERAS}/till")
        assert (till["status"], "theft" in till["detail"]) == ("offline", True)
        mended = api.http.patch(f"{CAMERAS}/till", json={"detectors": None}).json()
        assert mended["status"] == "connecting"


def test_refusals_change_nothing_and_no_output_holds_a_password(api, caplog):
    caplog.set_level(logging.DEBUG)
    texts = [api.http.post(CAMERAS, json=DOOR).text]
    before = api.get(CAMERAS)
    for wrong in (
        {"url": "/etc/hostname"},
        {"url": "file:///etc/hostname"},
        {"url": "concat:a|b"},
        {"url": "rtsp://admin:hunter2/#x@door.test/"},
        {"url": ["rtsp://admin:hunter2@door.test/"]},
        {"url": None},
        {"password": "hunter2" * 200},
        {"password": {"is": "hunter2"}},
        {"pasword": "hunter2"},
        {"origin": "config"},
        {"detectors": ["/etc"]},
        {"detectors": ["../scene"]},
        {"detectors": []},
        {"prompts": [" "]},
        {"prompts": ["a\x1b"]},
        {"name": "a\n"},
        {"node": "a b"},
        {"key": "door-0123456789ab"},
        {"false_alerts_per_day": "3"},
        {"thresholds": {"scene": True}},
        {"thresholds": {"scene": 2}},
        {"thresholds": {"sceen": 0.5}},
    ):
        for reply in (
            api.http.post(CAMERAS, json=DOOR | {"id": "new"} | wrong),
            api.http.patch(f"{CAMERAS}/door", json=wrong),
        ):
            assert reply.status_code == 422, wrong
            texts.append(reply.text)
    texts.append(api.http.post(CAMERAS, json={"url": DOOR["url"]}).text)
    texts += [api.http.get(path).text for path in (CAMERAS, "/metrics", "/readyz")]

    assert api.get(CAMERAS) == before
    assert not [t for t in [*texts, caplog.text] if "hunter2" in t or "yard-secret" in t]


@pytest.mark.parametrize(
    "stored",
    [
        {"url": "rtsp://me:p%40ss@a.test/1"},
        {"url": "rtsp://a.test/1", "username": "me", "password": "p@ss"},
    ],
)
@pytest.mark.parametrize(
    ("change", "target"),
    [
        ({"name": "x"}, "rtsp://me:p%40ss@a.test/1"),
        ({"url": "rtsp://a.test/1"}, "rtsp://me:p%40ss@a.test/1"),
        ({"url": "rtsp://A.test:554/2"}, "rtsp://me:p%40ss@A.test:554/2"),
        ({"password": "new"}, "rtsp://me:new@a.test/1"),
        ({"url": "rtsp://you:new@a.test/1"}, "rtsp://you:new@a.test/1"),
        ({"url": "rtsp://b.test/1"}, "rtsp://b.test/1"),
        ({"url": "rtsp://me@b.test/1"}, "rtsp://me:@b.test/1"),
        ({"url": "rtsp://a.test:8554/1"}, "rtsp://a.test:8554/1"),
        ({"url": "http://a.test:554/1"}, "http://a.test:554/1"),
        ({"url": "rtsp://b.test/1", "username": "u", "password": "p"}, "rtsp://u:p@b.test/1"),
    ],
)
def test_a_stored_password_stays_with_its_server(stored, change, target):
    fields = changed(changed({}, stored), change)

    assert build_camera(Settings(), "door", fields).source().target == target


def test_a_password_does_not_reach_a_new_server_by_way_of_the_demo():
    fields = changed({}, {"url": "rtsp://me:hunter2@a.test/1"})
    for url in ("demo:", "rtsp://b.test/1"):
        fields = changed(fields, {"url": url})

    assert fields == {"url": "rtsp://b.test/1"}


def test_sending_back_the_shown_url_keeps_its_hidden_parts():
    stored = changed({}, {"url": "http://me:%FF@a.test/video?token=abc"})
    shown = build_camera(Settings(), "door", stored).source().display

    assert "abc" not in shown
    assert changed(stored, {"url": shown}) == stored


def test_a_camera_shows_its_state_only_while_that_is_fresh(api):
    missing = DetectorReport(name="events", status="unavailable", detail="set ODDFRAME_BACKBONE")
    api.bus.streams.put_reports(
        [
            IngestReport(camera="yard", status="online", width=640, height=360, codec="h264"),
            InferenceReport(camera="yard", detectors=[missing]),
        ]
    )
    api.bus.streams.put_scores([api.clock.score(score=0.125)])
    wait_for(lambda: api.metric("camera_online", camera="yard"))
    yard = api.get(f"{CAMERAS}/yard")
    assert (yard["status"], yard["width"], yard["latest_scores"][0]["score"]) == (
        "online",
        640,
        0.125,
    )
    assert yard["detector_reports"][0]["detail"] == missing.detail
    assert api.get("/readyz")["problems"] == [missing.detail]
    assert api.metric("score", camera="yard", detector="scene") == 0.125

    api.clock.now_s += 100
    yard = api.get(f"{CAMERAS}/yard")
    assert (yard["status"], yard["latest_scores"], yard["detector_reports"]) == ("offline", [], [])
    assert api.metric("camera_online", camera="yard") == 0
    assert api.metric("score", camera="yard", detector="scene") is None
    assert api.metric("last_score_age_seconds", camera="yard") == pytest.approx(100, abs=0.01)


def test_removal_closes_the_offline_alert_and_ends_the_series_despite_late_reports(api):
    api.http.post(CAMERAS, json=DOOR)

    def alerted():
        api.clock.now_s += 0.01 if api.clock.now_s > 20 else 0.5
        api.bus.streams.put_reports(
            [IngestReport(camera="door", status="offline", detail="refused")]
        )
        return api.metric("alerts_total", camera="door", kind="offline") == 1

    with api.websocket("alerts?camera=door") as alerts:
        wait_for(alerted)
        api.http.delete(f"{CAMERAS}/door")
        opened, closed = receive(alerts, 2)
    api.bus.streams.put_scores([api.clock.score(camera="door")])
    api.commit(event("late", camera="door"))
    api.bus.streams.put_reports([IngestReport(camera="shed", status="connecting")])
    wait_for(lambda: api.role.health.condition("shed").ingest)

    assert (opened["kind"], opened["reason"], closed["state"]) == ("offline", "refused", "closed")
    assert [camera["id"] for camera in api.everything(CAMERAS)] == ["yard"]
    assert "door" not in api.http.get("/metrics").text
