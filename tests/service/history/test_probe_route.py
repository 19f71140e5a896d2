import logging
from base64 import b64decode

import cv2
import numpy as np

from oddframe.service.config.camera import Camera
from oddframe.service.history import probe
from support import cameras
from support.api import running_api

PROBE = "/api/v1/probe"
LOGIN = {"username": "admin", "password": "p@ss/hunter2"}


def test_a_camera_that_works_gives_a_picture_under_the_masks_of_its_url(tmp_path):
    with cameras.server(cameras.mjpeg()) as server:
        url = f"http://127.0.0.1:{server.port}/video"
        known = {"yard": Camera(id="yard", url=url, privacy_masks=[0, 0, 0.5, 1])}
        with running_api(tmp_path, cameras=known) as api:
            found = api.http.post(PROBE, json={"url": url, **LOGIN}).json()

    assert (found["ok"], found["codec"], found["url"]) == (True, "mjpeg", url)
    jpeg = b64decode(found["picture"].removeprefix("data:image/jpeg;base64,"))
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert picture.shape == (found["height"], found["width"])
    assert picture[:, : found["width"] // 2 - 8].max() < 16 < picture.max()


def test_a_failure_names_its_cause_and_the_machine_but_never_the_password(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    split = {"role": "api", "redis": "redis://127.0.0.1:1"}
    with cameras.server(cameras.refuses_login) as server, running_api(tmp_path, **split) as api:
        url = f"rtsp://127.0.0.1:{server.port}/live"
        reply = api.http.post(PROBE, json={"url": url, **LOGIN})
        refused = [
            api.http.post(PROBE, json={"url": source, **LOGIN})
            for source in (str(tmp_path / "a.mp4"), f"file://{tmp_path}/a.mp4", "")
        ]
        audit = api.http.get("/api/v1/audit").text

    found = reply.json()
    assert (found["ok"], "refused the login" in found["problem"]) == (False, True)
    assert "API's machine" in found["notes"][0]
    assert [each.status_code for each in refused] == [422] * 3
    assert url in audit
    assert "hunter2" not in reply.text + audit + caplog.text + "".join(r.text for r in refused)


def test_tests_that_hang_answer_in_time_and_keep_their_turns(tmp_path, monkeypatch):
    monkeypatch.setattr(probe, "LIMIT_S", 0.05)
    monkeypatch.setattr(probe, "TIMEOUTS", probe.Timeouts(open_s=60))
    with cameras.server(cameras.silent) as server, running_api(tmp_path) as api:
        body = {"url": f"rtsp://127.0.0.1:{server.port}/live"}
        *slow, third = (api.http.post(PROBE, json=body) for _ in range(3))

    assert all("took over" in reply.json()["problem"] for reply in slow)
    assert third.status_code == 429
