import hashlib
import logging
import random
from string import ascii_letters, ascii_lowercase, digits

from prometheus_client import CollectorRegistry

from oddframe.service.bus.camera_list import CameraEncryptor
from oddframe.service.config.camera import Camera
from oddframe.service.ingest.role import IngestRole
from support.api import running_api
from support.programs import free_port, wait_for

SECRET = "Ab3xYz9QpLm"
URL = f"rtsps://unifi.test:7441/{SECRET}"


def test_it_is_in_no_log_reply_or_audit_entry(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "oddframe")
    shown = f"rtsps://127.0.0.1:{free_port()}/"
    with running_api(tmp_path) as api:
        replies = [
            api.http.post("/api/v1/cameras", json={"id": "door", "url": shown + SECRET}),
            api.http.post("/api/v1/probe", json={"url": shown + SECRET}),
        ]
        ingest = IngestRole(api.bus, api.role.directory.for_workers, CollectorRegistry())
        ingest.start()
        try:
            wait_for(lambda: "refused the connection" in caplog.text)
        finally:
            ingest.stop()
        replies += [api.http.get(f"/api/v1/{route}") for route in ("cameras", "audit")]

    for text in (caplog.text, *(reply.text for reply in replies)):
        assert SECRET not in text
        assert f"{shown}***" in text


def test_redis_never_holds_it_and_learning_and_verdicts_keep_their_keys():
    sealer = CameraEncryptor("token")
    sealed = sealer.seal(
        [Camera(id="door", url=url, reset_at_s=at_s) for at_s in (0, 5) for url in (URL, URL + "2")]
    )
    assert SECRET not in sealed

    folder = "door-" + hashlib.sha256(f"door {URL}".encode()).hexdigest()[:12]
    view_key = hashlib.sha256(ascii((URL, 0.0)).encode()).hexdigest()[:16]
    for reader in (sealer, CameraEncryptor("inference has another token")):
        door, other, *reset = reader.unseal(sealed)
        assert (door.key, door.view_key) == (folder, view_key)
        assert door.display == other.display == "rtsps://unifi.test:7441/***"
        assert door.address != other.address
        assert other.key != folder
        assert len({each.view_key for each in (door, other, *reset)}) == 4


def test_random_paths_are_hidden_and_makers_paths_are_not():
    def shown(path):
        return path in Camera(id="door", url=f"rtsp://cam.test/{path}").display

    draw = random.Random(0)
    for letters in (ascii_lowercase, ascii_lowercase + digits, ascii_letters + digits):
        assert sum(shown("".join(draw.choices(letters, k=11))) for _ in range(1000)) <= 10
    makers = "Streaming/Channels/102 cam/realmonitor h264Preview_01_sub axis-media/media.amp"
    assert all(map(shown, [*makers.split(), "videoMain", "frontdoor", "live/ch00_1"]))
