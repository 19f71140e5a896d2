"""Importing a file, and copying settings. No worker runs, so no camera is contacted."""

from base64 import b64encode
from contextlib import closing

import pytest

from oddframe.service.config.camera import Camera
from oddframe.service.store.cameras import CameraRecord, CameraStore, ReplayRecord
from oddframe.service.store.database import Database
from support.api import running_api

V1 = "/api/v1"
TABLE = """name,url,user,password
Yard,rtsp://yard.test/1,admin,hunter2
Door,rtsp://door.test/1?token=hunter2,admin,${HOME}hunter2
Local,file:///etc/passwd,,
"""
GATE = [[0.1, 0.5], [0.5, 0.5], [0.5, 1]]


def file(text, name="cameras.csv", **more):
    return {"name": name, "content": b64encode(text.encode()).decode(), **more}


def send(api, route, body):
    reply = api.http.post(f"{V1}/{route}", json=body)
    assert reply.is_success, reply.text
    assert "hunter2" not in reply.text
    return reply.json()


def audited(api, action):
    return [each for each in api.everything(f"{V1}/audit") if each["action"] == action]


def camera(api, id):
    return api.role.directory.get(id).camera


def test_cameras_get_passwords_that_no_reply_holds(api):
    shown = send(api, "imports/preview", file(TABLE))["cameras"]
    assert [(each["id"], each["present"]) for each in shown] == [
        ("yard-2", "yard"),
        ("door", None),
        ("local", None),
    ]
    assert api.role.directory.ids() == ["yard"]

    chosen = [{"index": n, "id": id} for n, id in ((2, "local"), (0, "yard"), (1, "door"))]
    local, taken, door = send(api, "imports", file(TABLE, cameras=chosen))["cameras"]

    assert "files and devices" in local["problem"]
    assert "already a camera" in taken["problem"]
    assert door["problem"] == ""
    assert camera(api, "door").password.get_secret_value() == "${HOME}hunter2"
    assert camera(api, "door").url.get_secret_value().endswith("token=hunter2")
    assert [each.id for each in api.role.cameras()] == ["yard", "door"]
    (entry,) = audited(api, "camera.import")
    assert entry["subject"] == "door"


def test_the_preview_says_which_camera_takes_over_a_recording(tmp_path):
    replayed = ReplayRecord(settings={}, at_s=0, since_s=0)
    with closing(Database(tmp_path)) as database:
        CameraStore(database).save({"door": CameraRecord(origin="replay", replayed=replayed)}, ())

    with running_api(tmp_path) as api:
        yard, door, _ = send(api, "imports/preview", file(TABLE))["cameras"]

    assert (door["id"], yard["notes"]) == ("door", [])
    assert "takes over the recording `door`" in door["notes"][0]


def test_a_variable_comes_from_the_request_and_never_from_the_server(api, monkeypatch):
    monkeypatch.setenv("PASS", "of-the-server")
    config = file("streams: {door: 'rtsp://admin:${PASS}@door.test/1'}", "go2rtc.yaml")
    chosen = {"cameras": [{"index": 0, "id": "door"}]}

    assert send(api, "imports/preview", config)["variables"] == ["PASS"]
    assert "PASS" in send(api, "imports", config | chosen)["cameras"][0]["problem"]
    send(api, "imports", config | chosen | {"variables": {"PASS": "hunter2@/#"}})

    assert camera(api, "door").password.get_secret_value() == "hunter2@/#"


def test_a_file_may_be_larger_than_other_bodies_but_not_endless(api):
    assert send(api, "imports/preview", file(TABLE + "\n" * 900_000))["cameras"]
    assert api.http.post(f"{V1}/imports/preview", json=file("x" * (2 << 20))).status_code == 413
    beyond = file(TABLE, cameras=[{"index": 3, "id": "a"}])
    assert api.http.post(f"{V1}/imports", json=beyond).status_code == 422


@pytest.fixture
def site(tmp_path):
    settings = {
        "yard": {
            "prompts": ["a person climbing"],
            "false_alerts_per_day": 3,
            "entry_delay_s": 20,
            "zones": {"gate": GATE},
            "privacy_masks": [GATE],
            "rules": {"in": {"object": "person"}, "wait": {"object": "vehicle", "zone": "gate"}},
        },
        "pinned": {
            "thresholds": {"events": 0.6},
            "armed": [],
            "rules": {"own": {"object": "bag"}},
        },
        "apart": {"group": "inside"},
    }
    cameras = {
        id: Camera(id=id, url=f"rtsp://{id}.test/1", **{"group": "outside"} | fields)
        for id, fields in settings.items()
    }
    with running_api(tmp_path, cameras=cameras) as api:
        zones = {"gate": [0, 0, 0.5, 0.5]}
        send(api, "cameras", {"id": "added", "url": "demo:", "group": "outside", "zones": zones})
        yield api


def test_settings_are_copied_but_nothing_of_the_view(site):
    body = {"group": "outside", "settings": ["prompts", "sensitivity", "arming", "rules"]}
    before = {id: camera(site, id) for id in site.role.directory.ids()}

    added, pinned = send(site, "cameras/yard/copy", body)["cameras"]

    assert added["changed"] == ["entry_delay_s", "false_alerts_per_day", "prompts", "rules"]
    copied = {key: getattr(before["yard"], key) for key in added["changed"]}
    assert camera(site, "added") == before["added"].model_copy(update=copied)
    assert camera(site, "apart") == before["apart"]
    assert list(camera(site, "pinned").rules) == ["own", "in"]
    assert camera(site, "pinned").arming.armed_at(0)
    assert ["config file fixes" in pinned["notes"][0], "zone `gate`" in pinned["notes"][1]] == [
        True
    ] * 2
    assert len(audited(site, "camera.copy")) == 2
    again = send(site, "cameras/yard/copy", body)["cameras"]
    assert [each["changed"] for each in again] == [[], []]


def test_only_the_chosen_settings_go_to_a_group_that_exists(site):
    (apart,) = send(site, "cameras/yard/copy", {"group": "inside", "settings": ["prompts"]})[
        "cameras"
    ]
    assert apart["changed"] == ["prompts"]
    for body in (
        {"group": "none", "settings": ["rules"]},
        {"group": "inside", "settings": ["url"]},
    ):
        assert site.http.post(f"{V1}/cameras/yard/copy", json=body).status_code == 422
