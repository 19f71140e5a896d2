import json
from contextlib import closing

import pytest

from oddframe.models.core.errors import UserError
from oddframe.service.bus.camera_list import FILE_NAME, FROM_DISK, WAITING, CameraListCache
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.bus.redis import RedisBus
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import Settings
from oddframe.service.runtime.roles import Readiness
from support.redis_server import redis_server

TOKEN = "token"
LEFT, RIGHT = [0, 0, 0.2, 1], [0.8, 0, 1, 1]
URL = "rtsp://guard:hunter2@h/door"
DOOR = Camera(id="door", url=URL, privacy_masks=[LEFT])
YARD = Camera(id="yard", url="rtsp://h/yard")


@pytest.fixture
def worker(tmp_path):
    def start(published=None, own=(), *, bus=None, token=TOKEN, wait_s=0, local=None):
        bus = bus or MemoryBus()
        if published is not None:
            bus.put_cameras(published)
        settings = Settings(role="ingest", data_dir=tmp_path, cameras={c.id: c for c in own})
        cache = CameraListCache(settings, bus, token, local, wait_s)
        cache.refresh()
        return cache

    return start


def test_a_worker_has_no_camera_before_the_apis_list_even_if_it_is_given_one(worker):
    bus = MemoryBus()
    cache = worker(own=[Camera(id="door", url=URL)], bus=bus)
    assert (cache.cameras(), cache.readiness()) == ([], Readiness(False, (WAITING,)))

    bus.put_cameras([DOOR])
    cache.refresh()

    assert (cache.cameras(), cache.readiness()) == ([DOOR], Readiness(True))


def test_the_list_outlives_an_emptied_redis_and_then_the_worker(worker, tmp_path):
    with redis_server() as server, closing(RedisBus(server.url, TOKEN)) as bus:
        cache = worker([DOOR, YARD], bus=bus)
        before = cache.cameras()
        server.client.flushall()
        cache.refresh()
        assert cache.cameras() is before

        assert worker(bus=bus, wait_s=600).cameras() == []
        restarted = worker(bus=bus)
        assert restarted.cameras() == before == [DOOR, YARD]
        assert restarted.readiness() == Readiness(True, (FROM_DISK,))

        bus.put_cameras([])
        restarted.refresh()
        assert (restarted.cameras(), restarted.readiness()) == ([], Readiness(True))
    assert worker().cameras() == []


def test_the_copy_on_disk_holds_no_login(worker, tmp_path):
    worker([DOOR])

    text = (tmp_path / FILE_NAME).read_text()
    assert "rtsp://h/door" in text
    assert [word for word in ("guard", "hunter2") if word in text] == []
    assert [camera.sealed for camera in worker(token="another").cameras()] == [True]


def test_the_copy_does_not_let_an_unknown_certificate_pass_for_the_first(worker):
    pinned = Camera(id="pinned", url="rtsps://h/1", certificate="AA:01")
    worker([pinned, Camera(id="unseen", url="rtsps://other/1"), YARD])

    assert worker().cameras() == [pinned, YARD]


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1, "cameras": "[{}]"}', "newer"])
def test_a_damaged_or_newer_copy_is_not_used(worker, tmp_path, caplog, text):
    worker([DOOR])
    path = tmp_path / FILE_NAME
    newer = json.dumps(json.loads(path.read_text()) | {"format": 2})
    path.write_text(newer if text == "newer" else text)

    cache = worker()

    assert (cache.cameras(), cache.readiness()) == ([], Readiness(False, (WAITING,)))
    assert "damaged or of another version" in caplog.text


def test_a_full_disk_leaves_no_copy_that_lacks_a_new_mask(worker, monkeypatch):
    def full(path, content):
        raise OSError(28, "No space left on device")

    worker([Camera(id="door", url=URL)])
    monkeypatch.setattr("oddframe.service.bus.camera_list.write_atomically", full)
    cache = worker([DOOR])

    assert cache.cameras() == [DOOR]
    assert "No space left" in cache.readiness().problems[0]
    assert worker().cameras() == []


def test_a_process_with_the_api_uses_neither_the_bus_nor_the_disk(worker):
    stale = [Camera(id="door", url=URL), YARD]
    worker(stale)

    for published in (None, stale):
        assert worker(published, local=lambda: [DOOR]).cameras() == [DOOR]


@pytest.mark.parametrize("published", [[], [Camera(id="yard", url="rtsp://h/elsewhere")]])
def test_a_camera_that_the_api_lacks_is_ignored_with_advice(worker, caplog, published):
    cache = worker(published, own=[YARD])
    cache.refresh()

    [problem] = cache.readiness().problems
    assert (cache.cameras(), cache.readiness().ready) == (published, False)
    assert problem.startswith("camera yard:")
    assert "move it to the API's config" in problem
    assert caplog.text.count(problem) == 1


def test_a_worker_that_ignores_only_some_of_its_cameras_is_ready(worker):
    readiness = worker([DOOR], own=[DOOR, YARD]).readiness()

    assert (readiness.ready, len(readiness.problems)) == (True, 1)


def test_a_camera_is_left_alone_until_the_api_has_the_workers_mask(worker):
    bus, own = MemoryBus(), Camera(id="door", url=URL, privacy_masks=[RIGHT])
    cache = worker([DOOR, YARD], own=[own], bus=bus)
    assert cache.cameras() == [YARD]
    assert "give the API that mask" in cache.readiness().problems[0]

    bus.put_cameras([both := Camera(id="door", url=URL, privacy_masks=[LEFT, RIGHT])])
    cache.refresh()

    assert (cache.cameras(), cache.readiness()) == ([both], Readiness(True))


def test_another_token_sees_the_cameras_and_says_which_it_cannot_open(worker):
    with (
        redis_server() as server,
        closing(RedisBus(server.url, TOKEN)) as api,
        closing(RedisBus(server.url, "another")) as bus,
    ):
        api.put_cameras([DOOR, YARD])
        cache = worker(bus=bus, token="another")

    (locked, plain), [problem] = cache.cameras(), cache.readiness().problems
    assert (locked.key, locked.address, plain) == (DOOR.key, DOOR.address, YARD)
    assert "door" in problem
    with pytest.raises(UserError, match="same ODDFRAME_TOKEN"):
        locked.source()
    assert worker(token="another").cameras() == cache.cameras()
