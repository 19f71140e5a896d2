"""`format6/` has a dump of a database that a release of that format wrote, and what it replied."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from oddframe.service.config.camera import Camera
from oddframe.service.store.database import DATABASE, MIGRATIONS
from support.api import receive, running_api

FOLDER = Path(__file__).with_name("format6")
KEEP = {"media_retention_days": 36500}


def as_far_as(before, now):
    """`now` without the fields that `before` lacks."""
    if isinstance(before, dict):
        return {key: as_far_as(each, now[key]) for key, each in before.items()}
    if isinstance(before, list):
        return [as_far_as(*pair) for pair in zip(before, now, strict=True)]
    return now


def test_it_opens_whole_with_every_camera_armed(tmp_path):
    with closing(sqlite3.connect(tmp_path / DATABASE)) as db:
        db.executescript((FOLDER / "dump.sql").read_text())

    with running_api(tmp_path, cameras={"yard": Camera(id="yard", url="demo:")}, **KEEP) as api:
        assert api.role.database.rows("PRAGMA user_version") == [(len(MIGRATIONS),)]
        for path, before in json.loads((FOLDER / "replies.json").read_text()).items():
            assert as_far_as(before, api.get(f"/api/v1/{path}")) == before, path
        with api.websocket("alerts?after=0") as alerts:
            [first] = receive(alerts)
        assert (first["entry_until"], first["objects"][0]["fixed"]) == (None, False)
        assert api.role.directory.get("gate").camera.password.get_secret_value() == "p"
        assert [each["state"] for each in api.get("/api/v1/arming")["cameras"]] == ["armed"] * 2
        assert api.http.delete("/api/v1/alerts/a/verdict").json()["review"] == "pending"
