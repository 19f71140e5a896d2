"""`deploy` and `rollback` against real processes."""

import csv
import time
from contextlib import ExitStack
from datetime import datetime
from itertools import pairwise

import pytest

from support.checkpoints import head_checkpoint, scene_checkpoint
from support.media import write_video
from support.programs import wait_for
from support.redis_server import redis_server
from support.scenes import loaded_engine, walker
from support.service import TOKEN, oddframe, serve

SITE = "cameras:\n  door: {url: walk.mp4, detectors: scene}\n"


def history(api, **filters):
    return api.items("cameras/door/scores", order="oldest", limit=1000, **filters)


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def test_shadow_promotion_and_rollback_between_roles_that_share_no_disk(tmp_path):
    for role in ("api", "inference", "ingest"):
        (tmp_path / role).mkdir()
    write_video(tmp_path / "ingest" / "walk.mp4", walker(20))
    (tmp_path / "api" / "site.yml").write_text(SITE.replace("walk", "../ingest/walk"))
    scene_checkpoint(tmp_path / "my walks")
    with redis_server() as redis, ExitStack() as stack:

        def start(role, *options, **variables):
            options += ("--role", role, "--redis", redis.url)
            return stack.enter_context(serve(tmp_path / role, *options, **variables))

        def command(*arguments):
            server = ("--camera", "door", "--server", f"127.0.0.1:{api.port}")
            done = oddframe(*arguments, *server, cwd=tmp_path, ODDFRAME_TOKEN=TOKEN)
            assert done.returncode == 0, done.stderr
            return done.stdout

        start("ingest")
        start("inference", ODDFRAME_BACKBONE=tmp_path / "none")
        api = start("api", "--config", "site.yml", PYTHONPROFILEIMPORTTIME=1)
        api.wait_until("/api/v1/cameras/door")

        tried = command("deploy", "my walks", "--shadow", "--replace", "scene")
        assert tried == "door: scene, my-walks@1 (shadow)\n"
        assert wait_for(lambda: history(api, detector="my-walks@1"), 60)[0]["shadow"]
        assert command("deploy", "my walks/") == "door: my-walks@1\n"
        wait_for(lambda: not history(api, detector="my-walks@1")[-1]["shadow"], 60)
        assert command("rollback") == tried
        wait_for(lambda: history(api, detector="my-walks@1")[-1]["shadow"], 60)

        live = [score for score in history(api) if not score["shadow"]]
        assert [live[0]["detector"], live[-1]["detector"]] == ["scene", "scene"]
        swaps = [(old, new) for old, new in pairwise(live) if old["detector"] != new["detector"]]
        # Well under a clip, but room for the file to start again.
        gaps = [seconds(new["start"]) - seconds(old["end"]) for old, new in swaps]
        assert gaps == pytest.approx([0, 0], abs=0.8)

        redis.client.flushall()
        scene_checkpoint(tmp_path / "my walks", command="again")
        assert command("deploy", "my walks") == "door: my-walks@2, my-walks@1 (shadow)\n"
        assert "oddframe.models.detectors.vetting" in api.log
        assert "torch" not in api.log


def test_a_deployed_head_scores_as_the_score_command_does(tmp_path):
    loaded_engine()
    # Two whole clips, so that every round of the loop is cut into the same ones.
    write_video(tmp_path / "walk.mp4", walker(3.2, lambda t: 30 + 40 * t))
    (tmp_path / "site.yml").write_text(SITE)
    head_checkpoint(tmp_path / "fights")
    with serve(tmp_path, "--config", "site.yml", token=None) as api:
        wait_for((token := tmp_path / "oddframe-data" / "token").exists, 60)
        api.token = token.read_text().strip()
        api.wait_until("/api/v1/cameras/door")

        done = oddframe(
            "deploy", "fights", "--camera", "door", cwd=tmp_path, ODDFRAME_PORT=api.port
        )
        assert done.stdout == "door: scene, fights@1\n", done.stderr
        offline = oddframe("score", "walk.mp4", "--detector", "fights", cwd=tmp_path).stdout
        expected = [float(row["score"]) for row in csv.DictReader(offline.splitlines())]
        assert len(set(expected)) == 2

        def rounds():
            live = [score["score"] for score in history(api, detector="fights@1")]
            return [list(pair) for pair in pairwise(live)]

        wait_for(lambda: time.sleep(0.2) or pytest.approx(expected, abs=1e-7) in rounds(), 60)
