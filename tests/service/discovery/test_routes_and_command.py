"""What the API and `oddframe discover` make of devices at typed addresses."""

import logging

from oddframe.service.config.loading import load_settings
from support.api import running_api
from support.onvif import PASSWORD, USERNAME, Device, Profile, camera, serving
from support.service import oddframe

ASK = "/api/v1/discovery/cameras"
SECRET_URL = "rtsp://127.0.0.1:554/user=installer_password=tlJwpbo6_channel=1_stream=1.sdp"


def test_a_found_camera_is_added_whole_and_no_secret_is_shown(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "oddframe")
    with (
        serving(Device([Profile(SECRET_URL)], name="Yard")) as device,
        running_api(tmp_path) as api,
    ):
        body = {"addresses": [device.address], "username": USERNAME, "password": PASSWORD}
        asked = api.http.post(ASK, json=body)
        [found] = asked.json()["cameras"]
        assert api.role.directory.ids() == []

        assert api.http.post(f"{ASK}/{found['key']}").json() == {"id": "yard"}
        source = api.role.directory.get("yard").camera.source()
        assert source.target.endswith(SECRET_URL[7:]) and PASSWORD in source.secrets
        assert api.http.post(f"{ASK}/{found['key']}").status_code == 409
        assert api.http.post(f"{ASK}/unknown").status_code == 404

        [again] = api.http.post(ASK, json=body).json()["cameras"]
        assert (found["present"], again["present"], again["id"]) == (None, "yard", "yard-2")

        assert api.http.post("/api/v1/discovery/devices").json() == {"devices": [], "more": False}
        audit = api.everything("/api/v1/audit")

    assert [(each["action"], each["subject"]) for each in audit] == [
        ("camera.discover", ""),
        ("camera.ask", device.address),
        ("camera.add", "yard"),
        ("camera.ask", device.address),
    ]
    for secret in ("hunter2", "tlJwpbo6"):
        assert secret not in asked.text + caplog.text + str(audit)


def test_a_bad_request_reaches_no_device(tmp_path):
    with serving(camera()) as device, running_api(tmp_path) as api:
        for change in (
            {"addresses": [device.address] * 257},
            {"addresses": [device.address, "me:hunter2@127.0.0.1"]},
            {"password": "hunter2"},
            {"username": USERNAME, "password": "hunter2\n"},
        ):
            reply = api.http.post(ASK, json={"addresses": [device.address]} | change)
            assert (reply.status_code, "hunter2" in reply.text) == (422, False)

    assert device.requests == []


def test_the_command_prints_a_config_that_check_accepts(tmp_path):
    login = {"ODDFRAME_CAMERA_USERNAME": USERNAME, "ODDFRAME_CAMERA_PASSWORD": PASSWORD}
    name = "Tür: ${HOME} #1"
    with serving(camera(name=name)) as good, serving(camera(password="other")) as locked:
        done = oddframe("discover", good.address, locked.address, **login)
        failed = oddframe("discover", locked.address, **login)

    assert done.returncode == 0 and "hunter2" not in done.stdout + done.stderr
    assert f"left out: {locked.address} refused the login" in done.stderr
    assert (failed.returncode, failed.stdout) == (1, "")
    config = tmp_path / "site.yml"
    config.write_text(done.stdout)
    assert oddframe("check", config, **login).stdout.startswith("valid, with 1 camera")
    [loaded] = load_settings(config, login).cameras.values()
    assert (loaded.name, loaded.display) == (name, "rtsp://127.0.0.1/sub")
    assert PASSWORD in loaded.source().secrets
