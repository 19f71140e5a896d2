from contextlib import closing, contextmanager

import pytest
from prometheus_client import CollectorRegistry

from oddframe.service.app import ApiRole, create_app
from oddframe.service.bus.redis import RedisBus
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import Settings
from oddframe.service.ingest.connection import Timeouts
from oddframe.service.ingest.role import IngestRole
from support import cameras
from support.api import TOKENS, running_api, serving
from support.media import write_video
from support.programs import wait_for
from support.redis_server import redis_server
from support.rtsp import mediamtx, publish
from support.tls import Certificate, tls_front

LOGIN = {"username": "cam", "password": "hunter2"}
ROUTE = "/api/v1/cameras/door/certificate"


@contextmanager
def ingest_on(bus):
    timeouts = Timeouts(first_retry_s=0.1, longest_retry_s=0.1)
    role = IngestRole(bus, lambda: bus.cameras() or [], CollectorRegistry(), timeouts, 0.05)
    role.start()
    try:
        yield
    finally:
        role.stop()


@contextmanager
def api_on(url, folder, camera):
    with closing(RedisBus(url, TOKENS.admin)) as bus:
        settings = Settings(data_dir=folder, cameras={camera.id: camera})
        role = ApiRole(settings, bus, registry := CollectorRegistry())
        role.start()
        try:
            with serving(create_app(TOKENS, registry, {"api": role}, role)) as (http, _):
                yield http
        finally:
            role.stop()


def report(bus, status, saying=""):
    wait_for(lambda: any(r.status == status and saying in r.detail for r in bus.streams.reports()))


def asks_for_a_login(then=lambda: None):
    stream = cameras.mjpeg()

    def respond(lines, send, state):
        if cameras.header(lines, "Authorization"):
            return stream(lines, send, state)
        then()
        return cameras.refuses_login(lines, send, state)

    return respond


def test_a_changed_certificate_gets_no_login_from_any_replica_until_it_is_accepted(tmp_path):
    first, second = Certificate(), Certificate()
    with (
        mediamtx(**LOGIN, rtspAuthMethods=["digest"]) as rtsp,
        publish(write_video(tmp_path / "a.mp4", 20, keyframe_every=5), rtsp.url()),
        tls_front(rtsp.port, first) as front,
    ):
        url = f"rtsps://127.0.0.1:{front.port}/cam"
        camera = Camera(id="door", url=url, **LOGIN)
        with (
            redis_server() as redis,
            api_on(redis.url, tmp_path / "api", camera) as http,
            closing(RedisBus(redis.url, TOKENS.admin)) as bus,
            ingest_on(bus),
        ):
            report(bus, "online")
            assert b"Authorization" in first.received
            wait_for(lambda: http.get(ROUTE).json().get("trusted", True))

        front.certificate = second
        with (
            redis_server() as redis,
            closing(RedisBus(redis.url, TOKENS.admin)) as bus,
            ingest_on(bus),
            api_on(redis.url, tmp_path / "api", camera) as http,
        ):
            wait_for(lambda: "has changed" in http.get("/api/v1/cameras/door").json()["detail"])
            tested = http.post("/api/v1/probe", json={"url": url, **LOGIN}).json()
            assert "certificate has changed" in tested["problem"]
            both = {"trusted": first.fingerprint, "offered": second.fingerprint}
            wait_for(lambda: http.get(ROUTE).json() == both)
            other = {"fingerprint": Certificate().fingerprint}
            assert http.post(ROUTE, json=other).status_code == 409
            assert not second.received

            accepted = http.post(ROUTE, json={"fingerprint": second.fingerprint})

            assert accepted.json() == {"trusted": second.fingerprint, "offered": None}
            report(bus, "online")
            assert second.fingerprint in http.get("/api/v1/audit").text


def test_the_connection_that_carries_the_login_is_the_one_that_is_checked(tmp_path):
    first, second = Certificate(), Certificate()
    respond = asks_for_a_login(lambda: setattr(front, "certificate", second))
    with (
        cameras.server(respond) as server,
        tls_front(server.port, first) as front,
        running_api(tmp_path) as api,
    ):
        body = {"url": f"https://127.0.0.1:{front.port}/video", **LOGIN}
        found = api.http.post("/api/v1/probe", json=body).json()

    assert not second.received
    assert "certificate has changed" in found["problem"]
    assert f"Host: 127.0.0.1:{front.port}\r\n".encode() in first.received


@pytest.mark.parametrize("renewed", [True, False])
def test_an_authoritys_certificate_may_be_renewed_by_an_authority(tmp_path, monkeypatch, renewed):
    authority = Certificate(authority=True)
    (tmp_path / "authority.pem").write_bytes(authority.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    second = Certificate(authority if renewed else None)
    respond = asks_for_a_login(lambda: setattr(front, "certificate", second))
    with (
        cameras.server(respond) as server,
        tls_front(server.port, Certificate(authority)) as front,
        running_api(tmp_path / "api") as api,
    ):
        body = {"url": f"https://localhost:{front.port}/video", **LOGIN}
        found = api.http.post("/api/v1/probe", json=body).json()

    assert (found["ok"], b"Authorization" in second.received) == (renewed, renewed)
