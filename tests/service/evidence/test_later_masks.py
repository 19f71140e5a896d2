"""A privacy mask that is saved after the alert."""

import cv2
import numpy as np
from typer.testing import CliRunner

from oddframe.service.bus.requests import VideoAnswer
from oddframe.service.cli.main import app
from oddframe.service.config.camera import Camera
from oddframe.service.config.receiver import MqttReceiver
from oddframe.service.store.cameras import stored_masks
from support.api import at, event, running_api
from support.evidence import BOTTOM_LEFT, BOTTOM_RIGHT, hidden, numbered
from support.media import write_video
from support.programs import wait_for
from support.receivers import mosquitto
from support.review import judge

JPEG = cv2.imencode(".jpg", next(numbered([0])))[1].tobytes()
YARD = {"yard": Camera(id="yard", url="demo:")}
TOPIC = "oddframe/cameras/yard/snapshot"


def hidden_in(jpeg):
    return hidden(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE))


def mask(api, *masks):
    reply = api.http.patch("/api/v1/cameras/yard/tuning", json={"privacy_masks": masks})
    assert reply.is_success, reply.text


def test_it_holds_in_the_snapshot_even_once_the_camera_is_gone(tmp_path):
    def seen():
        return hidden_in(api.http.get("/api/v1/alerts/a/snapshot.jpg").content)

    with running_api(tmp_path, cameras=YARD) as api:
        api.commit(event("a", jpeg=JPEG))
        assert seen() == set()
        mask(api, BOTTOM_LEFT)
        assert seen() == {BOTTOM_LEFT}
    with running_api(tmp_path) as api:
        assert seen() == {BOTTOM_LEFT}


def test_it_holds_in_waiting_notifications_and_in_the_retained_picture(tmp_path):
    with mosquitto(tmp_path) as broker:
        site = {"cameras": YARD, "notifications": {"home": MqttReceiver(**broker.login)}}
        with broker.listener() as home:
            with running_api(tmp_path / "data", **site) as api:
                api.commit(event("a", jpeg=JPEG))
                wait_for(lambda: home.on(TOPIC) == [JPEG])
                mask(api, BOTTOM_LEFT)
                waiting = api.role.notify.workers["home"]._snapshot("a")
                assert hidden_in(waiting) == {BOTTOM_LEFT}
                wait_for(lambda: hidden_in(home.latest()[TOPIC]) == {BOTTOM_LEFT})
            with running_api(tmp_path / "data", **site):
                wait_for(lambda: TOPIC not in home.latest())


def test_a_video_that_lacks_it_is_for_admins_and_export_counts_it(tmp_path):
    mp4 = write_video(tmp_path / "a.mp4", numbered(range(10))).read_bytes()
    url, data = "/api/v1/alerts/a/clip", tmp_path / "data"

    def exported(name, masks):
        wait_for(lambda: set(stored_masks(api.role.database, "yard")) == masks)
        result = CliRunner().invoke(app, ["export", str(tmp_path / name), "--data-dir", str(data)])
        assert result.exit_code == 0
        return result.output

    with running_api(data, cameras=YARD) as api:
        viewer = api.token("guard", role="viewer")
        mask(api, BOTTOM_LEFT)
        api.commit(event("a", closed=True))
        [pending] = api.role.evidence.videos.owed()
        times = {"start_s": at(0).timestamp(), "end_s": at(1).timestamp()}
        api.role.evidence.videos.save(pending, VideoAnswer(**times, masks=(BOTTOM_LEFT,)), mp4)
        judge(api, "a")
        assert api.ask("GET", f"{url}.mp4", viewer).content == mp4
        assert "privacy mask" not in exported("before", {BOTTOM_LEFT})

        mask(api, BOTTOM_LEFT, BOTTOM_RIGHT)
        refused, about = (api.ask("GET", each, viewer) for each in (f"{url}.mp4", url))
        assert refused.status_code == 403
        assert "privacy masks" in refused.json()["detail"]
        assert (about.json()["url"], about.json()["detail"]) == (None, refused.json()["detail"])
        assert api.http.get(f"{url}.mp4").content == mp4
        assert "their camera has now: 1." in exported("after", {BOTTOM_LEFT, BOTTOM_RIGHT})

        mask(api, BOTTOM_LEFT)
        assert api.ask("GET", f"{url}.mp4", viewer).content == mp4
