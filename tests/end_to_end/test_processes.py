"""One `serve` in two real processes, on a real RTSP server."""

import os
import signal
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.media import write_video
from support.programs import wait_for
from support.rtsp import mediamtx, publish
from support.scenes import walker
from support.service import serve

PASSWORD = "hunter2@#$!"


def patiently(predicate):
    return wait_for(lambda: predicate() or time.sleep(0.2), 90)


def children(service):
    return psutil.Process(service.process.pid).children()


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def metric(service, name, **labels):
    families = text_string_to_metric_families(service.get("/metrics").text)
    samples = [each for family in families for each in family.samples]
    (value,) = [each.value for each in samples if (each.name, each.labels) == (name, labels)]
    return value


def camera(service, name):
    return service.get(f"/api/v1/cameras/{name}").json()


@pytest.fixture
def service(tmp_path):
    """Its first process has the camera `own`."""
    write_video(tmp_path / "own.mp4", 40)
    config = "{processes: 2, defaults: {detectors: [scene]}, cameras: {own: {url: own.mp4}}}"
    (tmp_path / "site.yml").write_text(config)
    with serve(tmp_path, "--config", "site.yml", ODDFRAME_LOG_LEVEL="debug") as service:
        yield service.wait_until("/readyz")


def test_a_killed_process_comes_back_to_its_alert_and_ctrl_c_finishes_the_video(service, tmp_path):
    cover = np.random.default_rng(0).integers(20, 24, (600, 240, 320, 1), np.uint8)
    pictures = [*walker(16), *(each.repeat(3, 2) for each in cover)]
    video = write_video(tmp_path / "covered.mp4", pictures, options={"preset": "ultrafast"})

    def tampers():
        return service.items("alerts", kind="tamper", camera="door")

    assert children(service) == []
    with (
        mediamtx(username="guard", password=PASSWORD) as rtsp,
        publish(video, rtsp.url("door")) as url,
    ):
        door = {"id": "door", "url": url, "username": "guard", "password": PASSWORD}
        assert service.request("POST", "/api/v1/cameras", json=door).status_code == 201
        # New prompts make it save what it has learned, as a minute of running would.
        patiently(lambda: len(service.items("cameras/door/scores")) >= 16)
        assert service.request("PATCH", "/api/v1/cameras/door", json={"prompts": ["a"]}).is_success
        (alert,) = patiently(tampers)
        assert service.get("/api/v1/cameras/door/picture.jpg").content[:2] == b"\xff\xd8"
        scored = metric(service, "oddframe_batch_size_sum")
        assert scored > metric(service, "oddframe_clips_scored_total", camera="door") > 5
        (first,) = children(service)
        assert "hunter2" not in str([first.cmdline(), first.environ()])
        assert [each for each in first.net_connections("unix") if each.laddr] == []

        first.kill()
        (went_on,) = patiently(lambda: [a for a in tampers() if a["revision"] > alert["revision"]])
        assert (went_on["id"], went_on["state"]) == (alert["id"], "open")
        assert "process 2 has ended with status -9" in service.log
        assert metric(service, "oddframe_batch_size_sum") > scored
        assert len(tampers()) == 1
        assert service.get("/healthz").is_success
        assert service.items("alerts", camera="own", kind="offline") == []

        (second,) = children(service)
        os.killpg(service.process.pid, signal.SIGINT)
        assert service.process.wait(10) == 0
    assert has_ended(second)
    assert len(list(tmp_path.glob("oddframe-data/state/door-*/scene.safetensors"))) == 1
    assert list(tmp_path.glob("oddframe-data/clips/*/*.mp4"))
    assert [word for word in ("hunter2", "Traceback", "no time") if word in service.log] == []


def test_a_process_ends_with_its_last_camera_and_even_a_hung_one_with_the_first(service):
    def add():
        assert service.request(
            "POST", "/api/v1/cameras", json={"id": "b", "url": "demo:"}
        ).is_success
        patiently(lambda: camera(service, "b")["status"] == "online")
        return children(service)

    (first,) = add()
    assert service.request("DELETE", "/api/v1/cameras/b").is_success
    patiently(lambda: not children(service))
    assert 'camera="b"' not in service.get("/metrics").text
    assert "ERROR" not in service.log

    (second,) = add()
    assert second != first
    second.suspend()
    service.process.kill()
    wait_for(lambda: has_ended(second), 5)
