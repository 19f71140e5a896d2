"""What database format 4 held of cameras, in five tables."""

import json
from contextlib import closing
from hashlib import sha256

import pytest

from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import Settings
from oddframe.service.config.shapes import parse_shapes
from oddframe.service.store.cameras import CameraStore
from oddframe.service.store.database import MIGRATIONS, Database

OF_WORKER, DRAWN = parse_shapes([[0, 0, 0.2, 0.2], [0.5, 0.5, 1, 1]])
RESET_AT_S = 1777896000.1234567
CONTROL = {
    "learning": "frozen",
    "reset_at_s": RESET_AT_S,
    "masks": [],
    "deployed": [],
    "overrides": {"watch_zones": None, "privacy_masks": [DRAWN], "thresholds": {"scene": 0.6}},
}
ROWS = {
    "api_cameras": ("door", {"url": "rtsp://door.test/1", "username": "me", "password": "pw"}),
    "controls": ("barn", CONTROL),
    "camera_masks": ("barn", [OF_WORKER, DRAWN]),
    "deployments": ("barn", [[], [{"checkpoint": "fights@1", "digest": "0" * 64}]]),
}


@pytest.fixture
def started(tmp_path):
    def fill(db):
        db.execute("INSERT INTO ingest_cameras VALUES ('barn')")
        for table, (id, value) in ROWS.items():
            db.execute(f"INSERT INTO {table} VALUES (?, ?)", [id, json.dumps(value)])

    with closing(Database(tmp_path, MIGRATIONS[:4])) as released:
        released.write(fill)
    with closing(Database(tmp_path)) as database:
        yield lambda **cameras: CameraRegistry(
            Settings(cameras=cameras), CameraStore(database), lambda: 0.0
        )


def digest(text):
    return sha256(text.encode()).hexdigest()


def test_an_added_camera_keeps_its_login_and_the_names_of_what_it_learned(started):
    cameras = started()

    [door] = cameras.for_workers()
    assert door.source().target == "rtsp://me:pw@door.test/1"
    assert door.key == f"door-{digest('door rtsp://door.test/1')[:12]}"
    assert door.view_key == digest("('rtsp://door.test/1', 0.0)")[:16]
    assert cameras.search_key("door") == "door"


def test_a_workers_camera_has_all_that_it_had_once_it_is_in_the_apis_config(started):
    assert set(started().masks("barn")) == {OF_WORKER, DRAWN}

    for _ in range(2):
        barn = started(barn=Camera(id="barn", url="rtsp://barn.test/1")).get("barn").camera

        assert set(barn.privacy_masks) == {OF_WORKER, DRAWN}
        assert (barn.learning, barn.thresholds) == ("frozen", {"scene": 0.6})
        assert [each.checkpoint for each in barn.deployed] == ["fights@1"]
        assert barn.key == f"barn-{digest('barn rtsp://barn.test/1')[:12]}"
        assert barn.view_key == digest(ascii(("rtsp://barn.test/1", RESET_AT_S)))[:16]


@pytest.mark.parametrize("by", ["config", "api"])
def test_a_workers_camera_is_a_problem_until_the_api_has_it(started, by):
    url = "rtsp://barn.test/1"
    for _ in range(2):
        [problem] = started().problems()
        assert problem.startswith("camera barn was in a worker's config")

    if by == "config":
        cameras = started(barn=Camera(id="barn", url=url))
    else:
        (cameras := started()).add("barn", {"url": url})

    barn = cameras.get("barn").camera
    assert set(barn.privacy_masks) == {OF_WORKER, DRAWN}
    assert (barn.learning, barn.key) == ("frozen", f"barn-{digest(f'barn {url}')[:12]}")
    assert cameras.problems() == started().problems() == []
