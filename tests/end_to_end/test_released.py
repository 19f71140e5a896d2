"""What an earlier release stored opens whole: its backup in a real service, and its checkpoints."""

import csv
import io
import json
import tarfile
from datetime import datetime

import pytest
from safetensors.numpy import load, load_file

from support.data import DATA
from support.media import write_video
from support.programs import wait_for
from support.service import oddframe, serve

RELEASED = DATA.parent / "released" / "36ee49f"
MASK = [[0.85, 0.0], [1.0, 0.0], [1.0, 0.3], [0.85, 0.3]]
REAL, FALSE_ALARM = "aaece90e5930445cb51880c179d58162", "37e523d8b1324fe2a613cf3bec9e6703"
BACKED_UP = "2026-12-31T21:21:16Z"
# The backup only gets older.
KEEP_ALL = "".join(f"{what}_retention_days: 36500\n" for what in ("score", "media", "search"))
# The generated camera starts by itself only where there is no other, and the backup has `yard`.
DEMO = 'cameras: {demo: {url: "demo:"}}'

pytestmark = pytest.mark.skipif(
    not RELEASED.is_dir(), reason="needs released/36ee49f, beside the folder in FOOTAGE_DIR"
)


def archived(name):
    with tarfile.open(RELEASED / "backup.tar") as tar:
        return tar.extractfile(f"data/{name}").read()


def restored(folder):
    done = oddframe("restore", RELEASED / "backup.tar", cwd=folder)
    assert done.returncode == 0, done.stderr
    (folder / "oddframe.yaml").write_text(KEEP_ALL + DEMO)
    return serve(folder, "--config", "oddframe.yaml", ODDFRAME_BACKBONE="./absent")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("released")


@pytest.fixture(scope="module")
def service(folder):
    with restored(folder) as running:
        yield running.wait_until("/api/v1/cameras")


def test_cameras_keep_their_settings_mask_and_shadow_deployment(service):
    cameras = {camera["id"]: camera for camera in service.items("cameras")}
    demo, yard = cameras["demo"], cameras["yard"]

    assert len(cameras) == 2
    assert (demo["privacy_masks"], demo["overridden"]) == ([MASK], ["privacy_masks"])
    assert [(d["checkpoint"], d["shadow"]) for d in demo["deployed"]] == [("scene-desk@1", True)]
    assert demo["can_roll_back"]
    assert (yard["name"], yard["origin"], yard["url"]) == ("Yard, north", "api", "demo:")
    assert (yard["prompts"], yard["false_alerts_per_day"]) == (["a person climbing a fence"], 2)
    assert yard["ignore_zones"] == [[[0, 0], [1, 0], [1, 0.1], [0, 0.1]]]
    assert yard["privacy_masks"] == yard["deployed"] == []
    assert [each["id"] for each in service.items("checkpoints")] == ["scene-desk@1"]


def test_the_token_and_the_audit_log_are_there(service):
    (token,) = service.items("tokens")
    log = [(each["action"], each["camera"]) for each in service.items("audit", order="oldest")]

    assert (token["name"], token["role"]) == ("gatehouse", "viewer")
    assert (token["may_review"], token["cameras"]) == (True, ["yard"])
    assert log[:2] == [("camera.add", "yard"), ("camera.tune", "demo")]
    assert len(log) == 8


def test_alerts_and_verdicts_read_as_they_did(service):
    before = json.loads((RELEASED / "alerts.json").read_text())["alerts"]
    listed = {alert["id"]: alert for alert in service.items("alerts")}

    assert [alert["id"] for alert in before] == [FALSE_ALARM, REAL]
    for alert in before:
        now, verdict = listed[alert["id"]], alert["verdict"]
        assert {key: now[key] for key in alert} == alert
        assert (now["objects"], now["unchecked"]) == ([], False)
        assert [(each["action"], each["by"], each["note"]) for each in now["history"]] == [
            (verdict["value"], verdict["by"], verdict["note"])
        ]


def test_pictures_and_videos_are_served(service):
    def get(alert, name):
        reply = service.get(f"/api/v1/alerts/{alert}/{name}")
        assert reply.status_code == 200, reply.text
        return reply.content

    assert get(REAL, "clip.mp4") == archived("clips/0/1-0.mp4")
    assert get(FALSE_ALARM, "clip.mp4") == archived("clips/0/2-0.mp4")
    assert get(FALSE_ALARM, "snapshot.jpg") == archived("snapshots/0/2.jpg")
    # Its camera has a mask, which is painted on anew.
    assert get(REAL, "snapshot.jpg").startswith(b"\xff\xd8")


def test_judged_alerts_are_exported(service, folder):
    done = oddframe("export", "set", cwd=folder)

    assert done.returncode == 0, done.stderr
    with (folder / "set" / "labels.csv").open(encoding="utf-8-sig") as table:
        rows = [(row["alert"], row["split"], row["label"]) for row in csv.DictReader(table)]
    assert rows == [(REAL, "train", "unusual motion"), (FALSE_ALARM, "train", "normal")]
    assert "lack a privacy mask" not in done.stderr


@pytest.mark.parametrize("camera", ["demo", "yard"])
def test_score_history_and_the_search_index_are_there(service, camera):
    scores = service.items(f"cameras/{camera}/scores", until=BACKED_UP, limit=1000)
    reply = service.get("/api/v1/search", like=REAL, camera=camera, until=BACKED_UP)

    assert {"scene", "events", "prompts"} <= {score["detector"] for score in scores}
    assert reply.status_code == 200, reply.text
    best = reply.json()["items"][0]
    assert best["camera"] == camera
    assert service.get(best["thumbnail_url"]).content.startswith(b"\xff\xd8")


def test_learning_goes_on_from_where_it_was(tmp_path):
    def first_scene_scores():
        return [
            service.items(f"cameras/{camera}/scores", detector=name, since=started, order="oldest")
            for camera, name in [("demo", "scene"), ("demo", "scene-desk@1"), ("yard", "scene")]
        ]

    started = datetime.now().astimezone().isoformat()
    with restored(tmp_path) as service:
        service.wait_until("/api/v1/cameras")
        wait_for(lambda: all(len(scores) > 12 for scores in first_scene_scores()), 60)
        firsts = [scores[0] for scores in first_scene_scores()]
        assert service.stop() == 0

    assert [(each["learning"], each["shadow"]) for each in firsts] == [
        (False, False),
        (False, True),
        (False, False),
    ]
    state = tmp_path / "oddframe-data" / "state"
    assert {path.name for path in state.glob("*/")} == {"demo-3d29aa4df5cc", "yard-e556ce98f572"}
    for path in state.glob("*/scene*.safetensors"):
        # A fresh start would leave the file alone, or write one with less than the backup has.
        before = archived(f"state/{path.parent.name}/{path.name}")
        assert path.read_bytes() != before, path
        assert load_file(path)["seconds"].sum() >= load(before)["seconds"].sum(), path


@pytest.mark.parametrize(
    ("name", "score"), [("scene-desk", 0.1504), ("pca-desk", 0.1057), ("conv-ae-desk", 0.0316)]
)
def test_a_checkpoint_scores_a_video_as_it_did(name, score, tmp_path):
    video = write_video(tmp_path / "walk.mp4", 4)

    done = oddframe("score", video, "--detector", RELEASED / name, ODDFRAME_BACKBONE="./absent")

    assert done.returncode == 0, done.stderr
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert {row["detector"] for row in rows} == {name}
    # The slack is for another build of the encoder.
    assert float(rows[0]["score"]) == pytest.approx(score, rel=0.05)
