from concurrent.futures import ThreadPoolExecutor

import pytest

from support import cameras
from support.api import running_api
from support.programs import wait_for
from support.service import serve

CAMERAS = "/api/v1/cameras"
GATE = f"{CAMERAS}/gate"
HOST = "rtsps://gate.test:7441"


def add(api, url, **fields):
    return api.http.post(CAMERAS, json={"id": "gate", "url": url, **fields})


def target(api):
    return api.role.directory.get("gate").camera.source().target


@pytest.mark.parametrize("route", [f"{CAMERAS}/yard/tuning", f"{GATE}/tuning", GATE])
def test_of_the_writes_made_to_one_version_only_one_is_saved(api, route):
    add(api, "demo:")
    read = {"version": api.get(route).get("version", "none")}

    def write(prompt):
        return api.http.patch(route, params=read, json={"prompts": [prompt]})

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(write, "abcdef"))

    assert sorted(reply.status_code for reply in replies) == [200] + [412] * 5
    [saved] = (reply.json() for reply in replies if reply.is_success)
    assert all(api.get(route)[key] == saved[key] for key in ("prompts", "version"))
    assert api.http.patch(route, json={"prompts": ["no version"]}).status_code == 200


def test_a_change_by_one_route_outdates_the_version_of_the_other(api):
    add(api, "demo:")
    camera, tuning = (api.get(route).get("version", "none") for route in (GATE, f"{GATE}/tuning"))
    api.http.patch(GATE, json={"privacy_masks": [[0, 0, 0.5, 0.5]]})
    assert api.http.delete(f"{GATE}/tuning", params={"version": tuning}).status_code == 412

    camera = api.get(GATE)["version"]
    api.http.patch(f"{GATE}/tuning", json={"prompts": ["a fox"]})
    assert api.http.patch(GATE, params={"version": camera}, json={"name": "x"}).status_code == 412


@pytest.mark.parametrize(
    ("stored", "typed", "saved"),
    [
        ("/v?user=me&pwd=p%26w&channel=1", "/v?user=***&pwd=***&channel=2", None),
        ("/v?user=me&pwd=pw", "/w?pwd=***&user=***", "/w?pwd=pw&user=me"),
        ("/v?user=me&pwd=pw", "/v?user=***&pwd=new", "/v?user=me&pwd=new"),
        ("/Ab3xYz9QpLm", "/***?channel=2", "/Ab3xYz9QpLm?channel=2"),
        ("/a/user=me_password=pw", "/b/user=me_password=***", "/b/user=me_password=pw"),
    ],
)
def test_stars_keep_the_secret_that_they_stand_for(api, stored, typed, saved):
    add(api, HOST + stored)

    reply = api.http.patch(GATE, json={"url": HOST + typed})

    assert reply.status_code == 200, reply.text
    assert target(api) == HOST + (saved or stored.replace("channel=1", "channel=2"))


@pytest.mark.parametrize(
    "change",
    [
        {"url": "rtsps://other.test:7441/v?pwd=***"},
        {"url": "rtsps://gate.test:7442/v?pwd=***"},
        {"url": "rtsp://gate.test:7441/v?pwd=***"},
        {"url": f"{HOST}/v?channel=***"},
        {"url": f"{HOST}/***"},
        {"url": f"{HOST}/v?pwd=***&pwd=***"},
        {"url": "rtsps://me:***@gate.test:7441/v"},
        {"username": "me", "password": "***"},
    ],
)
def test_stars_that_stand_for_nothing_are_refused(api, change):
    assert add(api, f"{HOST}/v?pwd=***").status_code == 422
    add(api, f"{HOST}/v?pwd=hunter2")

    reply = api.http.patch(GATE, json=change)

    assert (reply.status_code, "type the secret" in reply.text) == (422, True)
    assert target(api) == f"{HOST}/v?pwd=hunter2"


def test_a_saved_camera_is_tested_with_its_secrets_and_no_other_server_gets_them(api):
    challenge = cameras.status(401, 'WWW-Authenticate: Basic realm="x"\r\n')
    with cameras.server(challenge) as own, cameras.server(challenge) as other:
        here, there = (f"http://127.0.0.1:{server.port}/video" for server in (own, other))
        add(api, f"{here}?pwd=hunter2", username="me", password="pw")
        statuses = [
            api.http.post("/api/v1/probe", json={"camera": "gate", "url": url}).status_code
            for url in (f"{here}?pwd=***&fps=5", f"{there}?pwd=***", there)
        ]

    assert statuses == [200, 422, 200]
    assert "/video?pwd=hunter2&fps=5" in own.requests[0][0]
    assert "Basic bWU6cHc=" in [cameras.header(lines, "Authorization") for lines in own.requests]
    assert {cameras.header(lines, "Authorization") for lines in other.requests} == {None}


def test_the_demo_camera_can_be_removed(tmp_path):
    with running_api(tmp_path) as api:
        assert api.role.directory.start_demo()
        wait_for(api.bus.cameras)

        assert api.http.delete(f"{CAMERAS}/demo").status_code == 204

        wait_for(lambda: not api.bus.cameras())
        assert api.get(CAMERAS)["items"] == []


def test_the_demo_camera_stops_when_a_real_one_is_added(tmp_path):
    no_model = {"ODDFRAME_BACKBONE": "./absent"}
    with cameras.server(cameras.mjpeg()) as camera, serve(tmp_path, **no_model) as service:
        service.wait_until("/readyz")
        assert [each["id"] for each in service.items("cameras")] == ["demo"]

        gate = {"id": "gate", "url": f"http://127.0.0.1:{camera.port}/video"}
        assert service.request("POST", CAMERAS, json=gate).status_code == 201

        assert [each["id"] for each in service.items("cameras")] == ["gate"]
