"""Masks, freezing and resetting through real processes, and the same settings offline."""

import csv
import json
import time
from contextlib import ExitStack, closing

import pytest

from oddframe.service.bus.camera_list import FILE_NAME, FROM_DISK, WAITING
from oddframe.service.bus.redis import RedisBus
from support.disturbances import TAMPERINGS
from support.media import write_video
from support.programs import wait_for
from support.redis_server import redis_server
from support.scenes import walker
from support.service import TOKEN, oddframe, serve

DOOR = "/api/v1/cameras/door"


def site(folder, *lines):
    camera = "".join(f"    {line}\n" for line in ("url: walk.mp4", "detectors: scene", *lines))
    (folder / "site.yml").write_text(f"cameras:\n  door:\n{camera}")
    return folder / "site.yml"


def scene_when(api, condition):
    def matching():
        time.sleep(0.1)
        reports = api.get(DOOR).json().get("detector_reports")
        return reports and condition(reports[0]) and reports[0]

    return wait_for(matching, 90)


@pytest.mark.parametrize("split", [False, True], ids=["one process", "redis"])
def test_a_config_camera_is_frozen_reset_and_thawed(tmp_path, split):
    write_video(tmp_path / "walk.mp4", walker(20))
    config = ("--config", site(tmp_path))
    with ExitStack() as stack:
        if split:
            redis = stack.enter_context(redis_server())
            for role in ("inference", "ingest", "api"):
                options = ("--role", role, "--redis", redis.url, *config)
                api = stack.enter_context(serve(tmp_path, *options))
        else:
            api = stack.enter_context(serve(tmp_path, *config))
        scene_when(api.wait_until("/readyz"), lambda scene: scene["progress"])

        api.request("PATCH", DOOR, json={"learning": "frozen"})
        scene_when(api, lambda scene: "frozen" in scene["detail"] and scene["progress"])
        assert api.request("POST", f"{DOOR}/reset").status_code == 202
        scene_when(api, lambda scene: scene["progress"] == 0)
        api.request("PATCH", DOOR, json={"learning": None})

        assert scene_when(api, lambda scene: scene["progress"])["detail"] == ""


def test_a_worker_that_starts_before_the_api_or_without_it_sends_only_masked_clips(tmp_path):
    write_video(tmp_path / "walk.mp4", walker(10))
    masked = site(tmp_path, "privacy_masks: [0, 0, 0.5, 1]").rename(tmp_path / "api.yml")
    with redis_server() as redis, closing(RedisBus(redis.url, TOKEN)) as bus:

        def start(role, config):
            return serve(tmp_path, "--role", role, "--redis", redis.url, "--config", config)

        with start("ingest", site(tmp_path)) as ingest:
            wait_for(lambda: WAITING in ingest.log, 60)
            assert ingest.wait_until("/healthz").get("/readyz").status_code == 503
            assert bus.streams.take_clips(["door"], 3) == []
            with start("api", masked):
                items = bus.streams.take_clips(["door"], 60)
        redis.client.flushall()
        with start("ingest", site(tmp_path)) as ingest:
            items += bus.streams.take_clips(["door"], 60)
            assert ingest.get("/readyz").json()["problems"] == [FROM_DISK]

    assert (tmp_path / "oddframe-data" / FILE_NAME).stat().st_mode & 0o077 == 0
    assert len(items) == 2
    for item in items:
        assert item.masks == (((0, 0), (0.5, 0), (0.5, 1), (0, 1)),)
        assert item.clip.rgb(0)[:, :160].max() < 16
        assert item.clip.rgb(0)[:, 170:].mean() > 60


def test_a_pinned_camera_is_offline_while_its_node_is_away(tmp_path):
    config = site(tmp_path, "node: garage")
    with redis_server() as redis, ExitStack() as stack:

        def start(role, *options):
            options += ("--role", role, "--redis", redis.url)
            return stack.enter_context(serve(tmp_path, *options))

        def door_when(status):
            def matching():
                time.sleep(0.1)
                door = api.get(DOOR).json()
                return door["status"] == status and door

            return wait_for(matching, 90)

        # Only the node needs the file, so these start without it.
        api, other = start("api", "--config", config), start("ingest", "--config", config, "demo:")
        for service in (api, other):
            service.wait_until("/readyz")
        [advice] = other.get("/readyz").json()["problems"]
        assert advice.startswith("camera cam1: it is ignored")
        assert advice in other.log
        write_video(tmp_path / "walk.mp4", walker(10))
        start("inference")
        garage = start("ingest", "--node", "garage")
        door_when("online")

        assert garage.stop() == 0

        assert "garage" in door_when("offline")["detail"]
        wait_for(lambda: api.items("alerts", kind="offline", state="open"), 60)
        assert "connecting to" not in other.log


def test_score_uses_a_cameras_settings_and_reports_tampering(tmp_path):
    write_video(tmp_path / "walk.mp4", TAMPERINGS["covered"](walker(27), 10, 16))
    site(tmp_path, "ignore_zones: [0, 0.3, 1, 0.7]", "thresholds: {scene: 0.7}")

    def score(*options):
        return oddframe("score", "walk.mp4", "--config", "site.yml", *options, cwd=tmp_path)

    first = next(csv.DictReader(score("--camera", "door", "--explain").stdout.splitlines()))
    [alert] = csv.DictReader(score("--alerts", "--explain").stdout.splitlines())

    assert (first["skipped"], float(first["threshold"])) == ("true", 0.7)
    assert (list(first)[-2:], json.loads(first["boxes"])) == (["boxes", "reason"], [])
    assert (alert["detector"], alert["label"], bool(alert["reason"])) == ("tamper", "covered", True)
    assert "did you mean door?" in score("--camera", "dor").stderr
