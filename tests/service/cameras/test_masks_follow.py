"""Masks and learning, when a camera leaves the config and comes back in another form."""

from contextlib import closing

import pytest

from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.camera import Camera
from oddframe.service.config.loading import load_settings
from oddframe.service.config.settings import Settings
from oddframe.service.config.shapes import parse_shapes
from oddframe.service.store.cameras import CameraStore
from oddframe.service.store.database import Database

LEFT, RIGHT = parse_shapes([[0, 0, 0.2, 1], [0.8, 0, 1, 1]])


def url(host):
    return f"rtsp://{host}.test/1"


@pytest.fixture
def start(tmp_path):
    def start(*sources, yard=None, **fields):
        cameras = load_settings(None, {}, sources=[url(host) for host in sources]).cameras
        if yard:
            cameras = {"yard": Camera(id="yard", url=url(yard), **fields)}
        return CameraRegistry(Settings(cameras=cameras), CameraStore(database), lambda: 0.0)

    with closing(Database(tmp_path)) as database:
        yield start


def draw(cameras, id, *masks):
    return cameras.tune(id, {"privacy_masks": masks}).camera


def masks(cameras):
    return {camera.id: camera.privacy_masks for camera in cameras.for_workers()}


def test_a_camera_restored_at_another_address_is_masked_and_at_its_own_is_itself(start):
    first = draw(start(yard="a"), "yard", LEFT)
    start()

    other = start(yard="b")
    assert masks(other) == {"yard": (LEFT,)}
    assert other.get("yard").camera.key != first.key
    assert ["was given the privacy masks" in each for each in other.problems()] == [True]

    back = start(yard="a")
    assert (back.for_workers(), back.problems()) == ([first], [])


def test_a_mistyped_address_before_a_drop_loses_nothing(start):
    first = draw(start(yard="a"), "yard", LEFT)
    start(yard="typo")
    start()

    assert start(yard="a").for_workers() == [first]


def test_a_carried_mask_that_is_deleted_stays_deleted(start):
    draw(start(yard="a"), "yard", LEFT)
    start()
    draw(start(yard="b"), "yard")

    again = start(yard="b")

    assert (masks(again), again.problems()) == ({"yard": ()}, [])


def test_a_source_gets_the_masks_that_were_drawn_at_its_address(start):
    draw(start("a"), "cam1", LEFT)
    draw(start("b"), "cam1", RIGHT)

    assert masks(start("b", "a")) == {"cam1": (RIGHT,), "cam2": (LEFT,)}


def test_a_source_that_only_moves_down_the_line_leaves_no_mask_behind(start):
    draw(start("a"), "cam1", LEFT)

    cameras = start("b", "a")

    assert (masks(cameras), cameras.problems()) == ({"cam1": (), "cam2": (LEFT,)}, [])


def test_a_masked_source_that_goes_while_another_takes_a_new_address_is_reported(start):
    draw(start("b", "a"), "cam2", LEFT)

    [problem] = start("a2").problems()

    assert "cam2 had privacy masks and is gone, and cam1 has a new address" in problem


def test_a_camera_that_moves_from_the_config_to_the_api_is_the_same(start):
    before = draw(start(yard="a", privacy_masks=[RIGHT]), "yard", LEFT)

    start().add("yard", {"url": url("a")})

    [after] = start().for_workers()
    assert (after.origin, after.key, after.view_key) == ("api", before.key, before.view_key)
    assert set(after.privacy_masks) == {LEFT, RIGHT}


def test_one_that_is_added_at_another_address_is_not(start):
    before = start(yard="a").get("yard").camera

    assert start().add("yard", {"url": url("b")}).camera.key != before.key
