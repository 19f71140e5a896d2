import cv2
import numpy as np

from oddframe.service.bus.messages import InferenceReport, IngestReport
from oddframe.service.config.camera import Camera
from support.api import event, running_api
from support.programs import wait_for

CAMERAS = "/api/v1/cameras"
YARD = {"yard": Camera(id="yard", url="demo:")}
DOOR = {"id": "door", "url": "demo:", "false_alerts_per_day": 3, "privacy_masks": [[0, 0, 0.5, 1]]}


def test_settings_reach_the_workers_survive_a_restart_and_can_be_sent_back(tmp_path):
    with running_api(tmp_path) as api:
        masks = api.http.post(CAMERAS, json=DOOR | {"learning": "frozen"}).json()["privacy_masks"]
        for wrong, remedy in (
            ({"ignore_zones": [[0, 0, 640, 360]]}, "not pixels"),
            ({"ignore_zones": [[0.4, 0, 1, 1]]}, "nothing of the picture"),
            ({"watch_zones": [{"x": 1}]}, "corners"),
            ({"false_alerts_per_day": 0}, "0.01"),
            ({"reset_at_s": 1}, "reset_at_s"),
        ):
            reply = api.http.patch(f"{CAMERAS}/door", json=wrong)
            assert (reply.status_code, remedy in reply.json()["detail"]) == (422, True)
        assert api.http.patch(f"{CAMERAS}/door", json={"privacy_masks": masks}).is_success

    with running_api(tmp_path) as api:
        watch = wait_for(api.bus.cameras)[0].pipeline_settings()
        assert (watch.false_alerts_per_day, watch.frozen) == (3, True)
        assert watch.zones.masks == (((0, 0), (0.5, 0), (0.5, 1), (0, 1)),)
        cleared = api.http.patch(f"{CAMERAS}/door", json={"privacy_masks": None}).json()
        assert cleared["privacy_masks"] == []


def test_a_config_camera_is_frozen_and_reset_and_that_survives_a_restart(tmp_path):
    with running_api(tmp_path, cameras=YARD) as api:
        both = api.http.patch(f"{CAMERAS}/yard", json={"learning": "frozen", "name": "x"})
        assert (both.status_code, api.get(f"{CAMERAS}/yard")["learning"]) == (409, "on")
        api.http.patch(f"{CAMERAS}/yard", json={"learning": "frozen"})
        first = api.http.post(f"{CAMERAS}/yard/reset").json()
        api.clock.now_s -= 100
        second = api.http.post(f"{CAMERAS}/yard/reset").json()
        assert second["reset_at"] > first["reset_at"]
        assert api.http.post(f"{CAMERAS}/nothing/reset").status_code == 404

    with running_api(tmp_path, cameras=YARD) as api:
        [yard] = wait_for(api.bus.cameras)
        assert (yard.learning, yard.reset_at_s > 0) == ("frozen", True)
        thawed = api.http.patch(f"{CAMERAS}/yard", json={"learning": None}).json()
        assert (thawed["learning"], thawed["reset_at"]) == ("on", second["reset_at"])


def test_a_tampered_camera_does_not_look_calm(api):
    online = IngestReport(camera="yard", status="online")
    api.bus.streams.put_scores([api.clock.score()])
    api.bus.streams.put_reports([online, InferenceReport(camera="yard", detectors=())])
    wait_for(lambda: api.get(f"{CAMERAS}/yard")["status"] == "online")

    api.bus.streams.put_reports([InferenceReport(camera="yard", detectors=(), tamper="covered")])
    wait_for(lambda: api.metric("camera_tampered", camera="yard"))

    yard = api.get(f"{CAMERAS}/yard")
    assert (yard["status"], yard["tamper"], yard["latest_scores"]) == ("online", "covered", [])
    assert "covered" in yard["detail"]


def test_a_snapshot_from_workers_that_knew_of_no_mask_is_masked(api):
    api.http.post(CAMERAS, json=DOOR)
    white = cv2.imencode(".jpg", np.full((64, 64, 3), 255, np.uint8))[1].tobytes()

    api.commit(event("a", camera="door", jpeg=white))

    jpeg = api.http.get("/api/v1/alerts/a/snapshot.jpg").content
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert picture[:, :32].max() < 16
    assert picture[:, 36:].min() > 240
