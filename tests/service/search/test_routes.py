import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from prometheus_client import CollectorRegistry

from oddframe.service.api import search_routes as routes
from oddframe.service.bus.messages import SEARCH_CLIPS, UNWANTED
from oddframe.service.bus.redis import RedisBus
from oddframe.service.bus.requests import SENTENCE_BACKBONE, SentenceRequest
from oddframe.service.config.camera import Camera
from oddframe.service.inference.taps import SearchTap, SentenceEncoder
from oddframe.service.runtime.clock import CLOCK, Expiry
from oddframe.service.search import sentences, service
from oddframe.service.search.sentences import SearchUnavailableError, SentenceVectors
from oddframe.service.store.window import from_us
from support.api import event, running_api
from support.programs import wait_for
from support.redis_server import redis_server
from support.search import AN_HOUR_AGO_US, CLIP_US, WHITE, sighting, unit, wordy_engine

SEARCH = "/api/v1/search"
CAMERAS = {name: Camera(id=name, url=f"rtsp://{name}.test/1") for name in ("yard", "door")}
LEFT_HALF = [[[0, 0], [0.5, 0], [0.5, 1], [0, 1]]]


@pytest.fixture(autouse=True)
def _eager(monkeypatch):
    monkeypatch.setattr(service, "TAKE_EVERY_S", 0.01)


@contextmanager
def worker(bus, engine):
    tap = SearchTap(bus, engine, CollectorRegistry())
    tap.start()
    try:
        wait_for(
            lambda: bus.requests.read([SENTENCE_BACKBONE]) == [engine.backbone.fingerprint.encode()]
        )
        yield engine
    finally:
        tap.stop()
        tap._reader.join(60)


@pytest.fixture
def api(tmp_path):
    with running_api(tmp_path, cameras=CAMERAS) as api, worker(api.bus, wordy_engine()):
        yield api


def put(api, *clips):
    api.bus.streams.put_parcels(SEARCH_CLIPS, [each.model_dump_json().encode() for each in clips])


def keep(api, *clips):
    total = api.role.search.index.appended + len(clips)
    put(api, *clips)
    wait_for(lambda: api.role.search.index.appended == total)


def at(index):
    return from_us(AN_HOUR_AGO_US + index * CLIP_US)


def places(items):
    indexes = {at(n).isoformat().replace("+00:00", "Z"): n for n in range(1000)}
    return [(item["camera"], indexes[item["start"]], indexes[item["end"]]) for item in items]


def find(api, **params):
    return places(api.everything(SEARCH, **params))


def alert(api, id, first, last, **fields):
    closed = event(id, closed=True, start=at(first), **fields)
    api.commit(
        closed.model_copy(update={"alert": closed.alert.model_copy(update={"end": at(last)})})
    )


def test_moments_come_best_first_across_cameras_and_can_be_filtered(api):
    keep(
        api,
        *(sighting(n, "yard", unit(box=0.1 if 5 <= n < 9 else 0)) for n in range(20)),
        *(sighting(n, "door", unit(box=0.14)) for n in range(100, 300)),
        sighting(400, "yard", unit(dog=0.5)),
    )
    door, yard, dog = ("door", 100, 300), ("yard", 5, 9), ("yard", 400, 401)

    items = api.get(SEARCH, q="box")["items"]

    assert places(items) == [door, yard, dog]
    assert 1 > items[0]["score"] > items[1]["score"] > 0.5 > items[2]["score"] > 0
    assert items[0]["box"] == [0.25, 0, 0.5, 1]
    assert api.http.get(items[0]["thumbnail_url"]).content == WHITE
    assert find(api, q="dog")[0] == dog
    assert find(api, q="box", camera="yard") == [yard, dog]
    assert find(api, q="box", since=at(6).isoformat(), until=at(100).isoformat()) == [
        ("yard", 6, 9)
    ]


def test_pages_neither_repeat_nor_skip_while_better_clips_arrive(api):
    keep(api, *(sighting(10 * n, embedding=unit(box=0.1 - n / 100)) for n in range(7)))
    first = api.get(SEARCH, q="box", limit=3)
    keep(api, sighting(500, embedding=unit(box=0.2)))

    rest = api.get(SEARCH, q="box", limit=4, cursor=first["next"])

    assert places(first["items"] + rest["items"]) == [("yard", n, n + 1) for n in range(0, 70, 10)]
    assert rest["next"] is None


def test_an_alert_finds_others_like_its_peak_and_not_itself(api):
    keep(
        api,
        *(sighting(n, embedding=unit(fight=0.9), alarm=0.3 * (n == 10)) for n in (9, 10, 11)),
        *(sighting(n, embedding=unit(dog=0.9), alarm=-0.1) for n in (12, 13, 14, 15, 200)),
        sighting(10, "door", unit(fight=0.8), alarm=0.9),
        sighting(100, embedding=unit(fight=0.6)),
        sighting(300, embedding=unit(fight=0.9), backbone="two"),
    )
    alert(api, "a", 10, 16)
    alert(api, "unseen", 600, 601)

    assert find(api, like="a") == [("door", 10, 11), ("yard", 100, 101), ("yard", 200, 201)]
    assert api.http.get(SEARCH, params={"like": "unseen"}).status_code == 409


def test_a_sentence_is_compared_only_with_its_own_backbones_clips(tmp_path):
    with running_api(tmp_path, cameras=CAMERAS) as api:
        keep(api, sighting(0), sighting(10, backbone="two"), sighting(20, "yard", np.ones(8) / 3))
        for backbone, index in (("one", 0), ("two", 10)):
            with worker(api.bus, wordy_engine(backbone)):
                assert find(api, q="box") == [("yard", index, index + 1)]


def test_a_viewer_finds_and_sees_only_its_cameras(api):
    keep(api, sighting(0, "yard", unit(box=0.1)), sighting(0, "door"))
    alert(api, "a", 0, 1)
    viewer = api.token("porter", cameras=["door"])
    hidden, own = (item["thumbnail_url"] for item in api.get(SEARCH, q="box")["items"])

    def ask(path):
        reply = api.ask("GET", path, viewer)
        return reply.status_code, reply.content

    assert places(api.ask("GET", f"{SEARCH}?q=box", viewer).json()["items"]) == [("door", 0, 1)]
    assert ask(own) == (200, WHITE)
    assert ask(hidden.replace("yard", "door"))[0] == 404
    assert ask(hidden) == ask(hidden.replace("yard", "absent"))
    assert ask(f"{SEARCH}?q=box&camera=yard") == ask(f"{SEARCH}?q=box&camera=absent")
    assert ask(f"{SEARCH}?like=a") == ask(f"{SEARCH}?like=absent")
    assert api.ask("GET", own).status_code == 401


def test_a_mask_added_later_holds_in_older_thumbnails(api):
    api.http.post("/api/v1/cameras", json={"id": "gate", "url": "rtsp://gate.test/1"})
    keep(api, sighting(0, "gate"))
    (item,) = api.get(SEARCH, q="box")["items"]
    assert api.http.get(item["thumbnail_url"]).content == WHITE

    api.http.patch("/api/v1/cameras/gate", json={"privacy_masks": LEFT_HALF})

    reply = api.http.get(item["thumbnail_url"])
    picture = cv2.imdecode(np.frombuffer(reply.content, "u1"), 0)
    assert picture[:, :80].max() < 10 < 200 < picture[:, 90:].min()
    assert reply.headers["Cache-Control"] == "no-store"

    api.http.delete("/api/v1/cameras/gate")
    assert api.http.get(item["thumbnail_url"]).status_code == 404
    assert find(api, q="box") == []


def test_a_new_camera_with_an_old_id_finds_only_its_own_footage(api):
    api.http.post("/api/v1/cameras", json={"id": "gate", "url": "rtsp://gate.test/1"})
    keep(api, sighting(0, "gate"))
    (old,) = api.get(SEARCH, q="box")["items"]
    [old_key] = [each.key for each in api.role.cameras() if each.id == "gate"]

    api.http.delete("/api/v1/cameras/gate")
    api.http.post("/api/v1/cameras", json={"id": "gate", "url": "rtsp://other.test/1"})
    keep(api, sighting(50, "gate", camera_key=old_key), sighting(100, "gate"))

    assert find(api, q="box") == [("gate", 100, 101)]
    assert api.http.get(old["thumbnail_url"]).status_code == 404


def test_without_x_clip_only_sentences_asked_before_are_answered(tmp_path):
    with running_api(tmp_path, cameras=CAMERAS) as api:
        SentenceEncoder(api.bus, wordy_engine(dimensions=1024)).answer()
        reply = api.http.get(SEARCH, params={"q": "box"})
        assert (reply.status_code, "X-CLIP" in reply.json()["detail"]) == (409, True)

        with worker(api.bus, wordy_engine()) as engine:
            assert find(api, q="box") == find(api, q=" Box ") == []
        api.bus.requests.unpost(SENTENCE_BACKBONE)

        assert (find(api, q="box"), engine.asked) == ([], ["box"])
        assert api.http.get(SEARCH, params={"q": "dog"}).status_code == 409


def test_searches_past_the_limit_are_refused_and_a_silent_worker_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "MAX_SEARCHES", 1)
    with running_api(tmp_path, cameras=CAMERAS) as api, ThreadPoolExecutor() as pool:
        api.bus.requests.post(SENTENCE_BACKBONE, b"one", 600)
        waiting = pool.submit(api.http.get, f"{SEARCH}?q=box")
        [request] = wait_for(lambda: api.bus.requests.asked(SentenceRequest))
        assert api.http.get(f"{SEARCH}?q=dog").status_code == 429
        api.bus.requests.answer(request, unit().tobytes())
        assert waiting.result().status_code == 200

        monkeypatch.setattr(sentences, "ANSWER_WITHIN_S", 0.05)
        assert api.http.get(f"{SEARCH}?q=dog").status_code == 503


def test_sentences_cross_redis_and_its_outage_is_explained():
    with (
        redis_server() as server,
        closing(RedisBus(server.url, "token")) as here,
        closing(RedisBus(server.url, "token")) as there,
        worker(there, wordy_engine()),
    ):
        asker = SentenceVectors(here)
        backbone, vector = asker.vector("dog")
        assert (backbone, vector.tolist()) == ("one", unit(dog=1).tolist())
        server.stop()
        with pytest.raises(SearchUnavailableError, match="cannot be reached"):
            asker.vector("box")


def test_a_sentence_is_asked_again_of_an_emptied_redis():
    with (
        redis_server() as server,
        closing(RedisBus(server.url, "t")) as bus,
        ThreadPoolExecutor() as pool,
    ):
        bus.requests.post(SENTENCE_BACKBONE, b"one", 600)
        waiting = pool.submit(SentenceVectors(bus).vector, "dog")
        wait_for(lambda: bus.requests.asked(SentenceRequest))
        server.client.flushall()

        with worker(bus, wordy_engine()):
            assert waiting.result(30)[1].tolist() == unit(dog=1).tolist()


def test_bad_requests_say_what_is_wrong(api):
    for query, status, word in [
        ("", 422, "either"),
        ("q=%20", 422, "either"),
        ("q=box&like=a", 422, "either"),
        ("q=" + "x" * 201, 422, "200"),
        ("q=box&cursor=-1_0", 422, "cursor"),
        ("q=box&since=2026-01-02T00:00:00Z&until=2026-01-01T00:00:00Z", 422, "swap"),
        ("q=box&camera=none", 404, "camera"),
        ("like=none", 404, "alert"),
    ]:
        reply = api.http.get(f"{SEARCH}?{query}")
        assert (reply.status_code, word in reply.json()["detail"]) == (status, True), query
    keep(api, sighting(0))
    assert find(api, q="\0 箱", since="0001-01-01T00:00:00+23:00", until="9999-12-31T00:00:00Z")
    assert api.get(SEARCH, q="box", cursor="9" * 19 + "_0_0")["items"]
    assert api.http.get(f"{SEARCH}/thumbnails/yard/{'9' * 30}.jpg").status_code == 404


def test_an_expired_clip_is_neither_found_nor_shown(tmp_path, monkeypatch):
    with running_api(tmp_path, cameras=CAMERAS) as api, worker(api.bus, wordy_engine()):
        keep(api, sighting(0))
        (item,) = api.get(SEARCH, q="box")["items"]

    monkeypatch.setattr(CLOCK, "expiry", lambda age_s: Expiry(CLOCK.now() - age_s))
    half_an_hour = {"cameras": CAMERAS, "search_retention_days": 1 / 48}
    with running_api(tmp_path, **half_an_hour) as api, worker(api.bus, wordy_engine()):
        assert find(api, q="box") == []
        assert api.http.get(item["thumbnail_url"]).status_code == 404

    with running_api(tmp_path, search_retention_days=0) as api:
        put(api, sighting(1))
        wait_for(lambda: api.bus.requests.is_posted(UNWANTED))
    assert list(tmp_path.glob("search/*")) == []


def test_search_gives_its_space_up_before_the_disk_is_full_and_recovers(api, monkeypatch):
    keep(api, sighting(0), sighting(10, backbone="two"))
    disk = SimpleNamespace(total=10**12, free=service.SPARE_BYTES - 1)
    monkeypatch.setattr(service, "shutil", SimpleNamespace(disk_usage=lambda _: disk))
    wait_for(lambda: api.metric("search_clips_dropped_total", reason="evicted") == 2)
    put(api, sighting(20))
    wait_for(lambda: "nearly full" in " ".join(api.role.readiness().problems))
    assert api.metric("search_clips_dropped_total", reason="unwritten") == 1
    assert api.metric("search_bytes") == 0

    monkeypatch.setattr(service, "shutil", shutil)
    wait_for(lambda: not api.role.search.problems())
    keep(api, sighting(30))
    assert find(api, q="box") == [("yard", 30, 31)]


def test_a_clip_of_a_newer_format_is_counted_and_spares_the_rest(api):
    put(api, sighting(0).model_copy(update={"format": 2}), sighting(10))

    assert wait_for(lambda: find(api, q="box")) == [("yard", 10, 11)]
    assert api.metric("search_clips_dropped_total", reason="unreadable") == 1
