"""Real processes, a real RTSP server, a real Redis and a real websocket."""

import csv
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime

import av
import psutil
import pytest

from support.data import footage
from support.media import write_video
from support.programs import wait_for
from support.redis_server import redis_server
from support.rtsp import mediamtx, publish
from support.service import serve

PASSWORD = "hunter2@#$!"
NO_BACKBONE = {"ODDFRAME_BACKBONE": "./absent"}
WITH_OBJECTS = {"ODDFRAME_OBJECT_MODEL": None}
# The first run downloads and builds the backbone.
BACKBONE_TIMEOUT_S = 1200
FIGHT_SOURCE, FIGHT_FPS, CALM_S = "source08", 24, 12


@pytest.fixture(scope="module")
def rtsp():
    with mediamtx(username="guard", password=PASSWORD) as server:
        yield server


@pytest.fixture(scope="module")
def walk(rtsp, tmp_path_factory):
    video = write_video(tmp_path_factory.mktemp("walk") / "walk.mp4", 60)
    with publish(video, rtsp.url("walk")) as url:
        yield url


@pytest.fixture(scope="module")
def fight_video(tmp_path_factory):
    """One source's normal clips for `CALM_S`, then its fights."""
    folder = footage("fights")
    with (folder / "labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["camera"] == FIGHT_SOURCE]
    assert {row["split"] for row in rows} == {"train"}

    def pictures(label, seconds):
        found = []
        for row in [row for row in rows if row["label"] == label] * 2:
            if len(found) < seconds * FIGHT_FPS:
                with av.open(folder / row["video"]) as video:
                    found += [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
        return found[: seconds * FIGHT_FPS]

    path = tmp_path_factory.mktemp("fight") / "fight.mp4"
    return write_video(path, pictures("normal", CALM_S) + pictures("fight", 12), fps=FIGHT_FPS)


@contextmanager
def three_roles(folder, redis, arguments=None, tokens=None, **variables):
    """Each with a folder of its own, as on separate machines."""
    with ExitStack() as stack:
        roles = {}
        for role in ("api", "inference", "ingest"):
            (folder / role).mkdir(exist_ok=True)
            options = ["--role", role, "--redis", redis.url, *(arguments or {}).get(role, ())]
            token = {"token": tokens[role]} if role in (tokens or {}) else {}
            roles[role] = stack.enter_context(serve(folder / role, *options, **token, **variables))
        for service in roles.values():
            service.wait_until("/readyz", BACKBONE_TIMEOUT_S)
        yield roles


def add_camera(api, name, url):
    camera = {"id": name, "url": url, "username": "guard", "password": PASSWORD}
    assert api.request("POST", "/api/v1/cameras", json=camera).status_code == 201


def camera_when(api, name, condition):
    def matching():
        time.sleep(0.1)
        reply = api.get(f"/api/v1/cameras/{name}")
        return reply.is_success and condition(reply.json()) and reply.json()

    return wait_for(matching, 90)


def scored_since(api, name, since_s):
    def fresh(camera):
        return any(unix(score["start"]) > since_s for score in camera["latest_scores"])

    return camera_when(api, name, fresh)


def unix(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize("processes", [1, 3])
def test_a_real_fight_reaches_a_websocket_client(tmp_path, rtsp, fight_video, processes):
    with ExitStack() as stack:
        if processes == 1:
            (tmp_path / "site.yml").touch()
            service = serve(tmp_path, "--config", "site.yml", **WITH_OBJECTS)
            api = inference = stack.enter_context(service)
            api.wait_until("/readyz", BACKBONE_TIMEOUT_S)
        else:
            redis = stack.enter_context(redis_server())
            roles = stack.enter_context(three_roles(tmp_path, redis, **WITH_OBJECTS))
            api, inference = roles["api"], roles["inference"]
        assert inference.get("/readyz").json()["problems"] == []
        messages = stack.enter_context(api.messages("alerts"))
        url = stack.enter_context(publish(fight_video, rtsp.url(f"fight{processes}")))
        onset_s = time.time() + CALM_S
        add_camera(api, "yard", url)

        anomalies = (each for each in messages if each["kind"] == "anomaly")
        alert = next(anomalies)

        assert time.time() > onset_s, f"an alert on the normal footage: {alert}"
        assert (alert["type"], alert["camera"], alert["state"]) == ("opened", "yard", "open")
        assert "fight" in alert["label"]
        # Whether the object detector finds the fighters depends on where the clips are cut.
        assert {each["class"] for each in alert["objects"]} <= {"person"}
        assert not alert["unchecked"]
        tracks = api.get(f"/api/v1/alerts/{alert['id']}/tracks").json()
        assert tracks["frames"] or not alert["objects"]
        assert api.get(f"/api/v1/alerts/{alert['id']}/snapshot.jpg").content[:2] == b"\xff\xd8"
        detectors = {score["detector"] for score in api.items("cameras/yard/scores")}
        assert detectors == {"scene", "events", "prompts"}
        loaded = str([each.path for each in psutil.Process(inference.process.pid).memory_maps()])
        # The CPU image leaves torch out.
        assert "libtorch" not in loaded or "libcuda" in loaded

        assert inference.stop() == 0
        assert next(each for each in anomalies if each["type"] == "closed")["id"] == alert["id"]


def test_without_a_backbone_scene_runs_and_a_restart_keeps_everything(tmp_path, walk):
    offline = {"HF_HUB_OFFLINE": 1, "HF_HUB_CACHE": tmp_path / "hub", "ODDFRAME_LOG_LEVEL": "debug"}
    offline |= WITH_OBJECTS
    with serve(tmp_path, **offline) as first:
        first.wait_until("/readyz")
        add_camera(first, "door", walk)
        camera = camera_when(
            first, "door", lambda it: it["status"] == "online" and it["latest_scores"]
        )
        reports = {each["name"]: each for each in camera["detector_reports"]}
        assert [reports[name]["status"] for name in ("events", "prompts")] == ["unavailable"] * 2
        for text in (reports["events"]["detail"], first.get("/readyz").text, first.log):
            assert "ODDFRAME_BACKBONE" in text
        assert "ODDFRAME_OBJECT_MODEL" in first.get("/readyz").text
        scores = wait_for(lambda: first.items("cameras/door/scores"))
        assert {score["detector"] for score in scores} == {"scene"}
        outputs = [first.get(path).text for path in ("/metrics", "/api/v1/cameras")]
        assert first.stop() == 0
    assert len(list(tmp_path.glob("oddframe-data/state/door-*/scene.safetensors"))) == 1

    with serve(tmp_path, **offline) as second:
        second.wait_until("/readyz")
        assert [each["id"] for each in second.items("cameras")] == ["door"]
        kept = second.items("cameras/door/scores")
        assert [score in kept for score in scores] == [True] * len(scores)
        scored_since(second, "door", time.time())
    assert "hunter2" not in "".join([*outputs, first.log, second.log])


def test_three_roles_share_their_cameras_and_outlive_redis(tmp_path, walk):
    given = {"api": [tmp_path / "own.mp4"]}
    write_video(tmp_path / "own.mp4", 40)
    with redis_server() as redis, three_roles(tmp_path, redis, given, **NO_BACKBONE) as roles:
        api = roles["api"]
        add_camera(api, "door", walk)
        for name in ("cam1", "door"):
            scored_since(api, name, 0)
        assert b"hunter2" not in redis.everything()

        redis.stop()
        wait_for(lambda: api.get("/readyz").status_code == 503)
        redis.start()
        restarted_s = time.time()

        for name in ("cam1", "door"):
            scored_since(api, name, restarted_s)
        assert api.request("DELETE", "/api/v1/cameras/door").is_success
        for role in ("ingest", "inference"):
            worker = roles[role]
            wait_for(lambda worker=worker: 'camera="door"' not in worker.get("/metrics").text)
        assert [service.stop() for service in reversed(roles.values())] == [0, 0, 0]
        logs = "".join(service.log for service in roles.values())
        assert [word for word in ("hunter2", "r3d!s", "Traceback") if word in logs] == []


def test_ingest_with_another_token_says_why_a_camera_is_offline(tmp_path, walk):
    tokens = {"ingest": "another-token-0123456789"}
    with (
        redis_server() as redis,
        three_roles(tmp_path, redis, None, tokens, **NO_BACKBONE) as roles,
    ):
        add_camera(roles["api"], "door", walk)

        camera = camera_when(roles["api"], "door", lambda it: it["status"] == "offline")

        assert "same ODDFRAME_TOKEN" in camera["detail"]
