import time
from base64 import b64decode
from contextlib import ExitStack, closing
from datetime import datetime

import cv2
import numpy as np
import pytest
from prometheus_client import CollectorRegistry

from oddframe.models.core.types import ObjectFrame, TrackedObject
from oddframe.models.perception.observation import Observation
from oddframe.models.pipeline.camera import Result
from oddframe.models.video.clip import Clip, Span
from oddframe.models.video.jpeg import decode_image, encode_jpeg
from oddframe.service.bus.messages import IngestReport
from oddframe.service.bus.redis import RedisBus
from oddframe.service.bus.requests import PictureAnswer, PictureRequest
from oddframe.service.config.camera import Camera
from oddframe.service.history import pictures
from oddframe.service.inference.taps import PictureTap
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.cameras import CameraRecord, CameraStore, ReplayRecord
from oddframe.service.store.database import Database
from support.api import at, event, running_api
from support.programs import wait_for
from support.redis_server import redis_server

CAMERAS = "/api/v1/cameras"
ORANGE = cv2.cvtColor(np.full((360, 640, 3), (0, 128, 255), np.uint8), cv2.COLOR_BGR2YUV_I420)


PERSON = TrackedObject(7, "person", 0.912, (0.1, 0.2, 0.3, 0.8), 0.0)


def result(captured_s, *objects):
    span = Span(captured_s - 1.5, captured_s + 0.1)
    clip = Clip(span, np.stack([ORANGE] * 16), np.arange(16) / 10, 0)
    frames = (ObjectFrame(captured_s, objects, True),) if objects else None
    return Result([], [], seen=Observation(clip, None, objects=frames))


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "FIRST_WAIT_S", 30)
    with running_api(tmp_path, cameras={"yard": Camera(id="yard", url="demo:")}) as api:
        tap = PictureTap(api.bus, api.registry)
        tap.start()
        yield api, tap
        tap.stop()


def look(api, camera="yard", **params):
    reply = api.http.get(f"{CAMERAS}/{camera}/picture.jpg", params=params)
    assert reply.status_code == 200, reply.text
    picture = cv2.imdecode(np.frombuffer(reply.content, np.uint8), cv2.IMREAD_COLOR)
    captured = datetime.fromisoformat(reply.headers["X-Oddframe-Captured-At"])
    return picture, captured.timestamp(), reply.headers["X-Oddframe-Stale"] == "true"


def test_pictures_are_made_only_on_demand_and_the_first_request_gets_one(rig):
    api, tap = rig
    tap.see("yard", result(now_s := api.clock.unix()))
    tap.see("other", result(now_s))
    tap.serve()
    assert api.metric("pictures_total") == 0

    picture, captured_s, stale = look(api)
    assert (picture.shape, stale) == ((180, 320, 3), False)
    assert captured_s == pytest.approx(now_s, abs=1e-3, rel=0)
    assert api.metric("pictures_total") == 1
    assert look(api, size="large")[0].shape == (360, 640, 3)

    api.clock.now_s += pictures.WANTED_S
    api.role.wall.pictures.loop.wake()
    wait_for(lambda: not api.bus.requests.asked(PictureRequest))
    made = api.metric("pictures_total")
    tap.see("yard", result(api.clock.unix()))
    tap.serve()
    assert api.metric("pictures_total") == made


def test_a_mask_holds_at_once_and_an_old_picture_looks_old(rig):
    api, tap = rig
    tap.see("yard", result(api.clock.unix()))
    assert look(api)[0][..., 2].min() > 240

    api.http.patch(f"{CAMERAS}/yard/tuning", json={"privacy_masks": [[0, 0, 0.5, 1]]})
    picture, captured_s, _ = look(api)
    assert picture[:, :150].max() < 16
    assert picture[:, 180:, 2].min() > 240

    api.bus.streams.put_reports([IngestReport(camera="yard", status="offline")])
    wait_for(lambda: look(api)[2])
    tap.stop()
    api.bus.requests.discard(PictureRequest(camera="yard", size="small"))
    api.clock.now_s += 11
    picture, still_s, stale = look(api)
    assert (still_s, stale) == (captured_s, True)
    assert np.ptp(picture, axis=2).max() == 0
    assert picture[:150, :150].max() < 16


def test_a_picture_from_a_clock_that_runs_ahead_still_grows_old(rig):
    api, tap = rig
    tap.see("yard", result(api.clock.unix() + 3600))
    assert not look(api)[2]
    api.clock.now_s += 11
    assert look(api)[2]


def test_a_new_camera_with_an_old_id_does_not_show_the_old_picture(rig):
    api, tap = rig
    api.http.post(CAMERAS, json={"id": "door", "url": "demo:"})
    tap.see("door", result(api.clock.unix()))
    look(api, "door")

    api.http.delete(f"{CAMERAS}/door")
    api.http.post(CAMERAS, json={"id": "door", "url": "rtsp://door.test/1"})
    assert api.http.get(f"{CAMERAS}/door/picture.jpg").status_code == 404

    api.clock.now_s += 3
    tap.see("door", result(api.clock.unix()))
    wait_for(lambda: api.http.get(f"{CAMERAS}/door/picture.jpg").is_success)


def test_the_tap_answers_over_redis_and_drops_what_is_void():
    with ExitStack() as stack:
        server = stack.enter_context(redis_server())
        api, worker = (stack.enter_context(closing(RedisBus(server.url, "t"))) for _ in range(2))
        tap, now_s = PictureTap(worker, CollectorRegistry()), time.time()
        for camera in "ab":
            tap.see(camera, result(now_s, PERSON))
        wanted = [PictureRequest(camera=camera, size="small") for camera in "ab"]
        api.requests.ask(
            PictureRequest, [*wanted, PictureRequest(camera="b", void_until_s=now_s + 1)]
        )

        tap.serve()

        posted, void = api.requests.answers(wanted)
        assert (PictureAnswer.unpack(posted).jpeg[:2], void) == (b"\xff\xd8", None)
        assert [each.box for each in PictureAnswer.unpack(posted).objects] == [PERSON.box]


def test_the_live_view_has_the_things_of_its_picture_but_none_that_is_masked_or_old(rig):
    api, tap = rig
    tap.see("yard", result(api.clock.unix()))
    assert api.get(f"{CAMERAS}/yard/live")["objects"] is None

    api.clock.now_s += 1
    tap.see("yard", result(api.clock.unix(), PERSON))
    expected = [{"class": "person", "track": 7, "confidence": 0.91, "box": list(PERSON.box)}]
    wait_for(lambda: api.get(f"{CAMERAS}/yard/live")["objects"] == expected)

    api.http.patch(f"{CAMERAS}/yard/tuning", json={"privacy_masks": [[0, 0, 0.4, 1]]})
    live = api.get(f"{CAMERAS}/yard/live")
    jpeg = np.frombuffer(b64decode(live["picture"].partition(",")[2]), np.uint8)
    picture = cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)
    assert (live["objects"], picture.shape) == ([], (360, 640))
    assert picture[:, :240].max() < 10 < picture[:, 280:].min()

    api.clock.now_s += 60
    live = api.get(f"{CAMERAS}/yard/live")
    assert (live["stale"], live["objects"]) == (True, None)


def test_a_replayed_camera_shows_its_last_alert_masked_and_as_not_live(tmp_path):
    replayed = ReplayRecord(settings={}, at_s=time.time(), since_s=0)
    masks = [[(0, 0), (0.5, 0), (0.5, 1), (0, 1)]]
    record = CameraRecord(origin="replay", replayed=replayed, masks=masks, key="yard-0123456789ab")
    with closing(Database(tmp_path)) as database:
        CameraStore(database).save({"yard": record}, ())
        for number, shade in enumerate((90, 200, None)):
            jpeg = shade and encode_jpeg(np.full((90, 160, 3), shade, np.uint8))
            AlertStore(database, past=True).record(
                [event(str(number), closed=True, jpeg=jpeg, start=at(number))]
            )
    with running_api(tmp_path) as api:
        reply = api.http.get(f"{CAMERAS}/yard/picture.jpg", params={"caption": False})

    picture = decode_image(reply.content, grey=True)
    assert picture[:, :78].max() < 12 and picture[:, 90:].min() > 190
    assert reply.headers["X-Oddframe-Stale"] == "true"
    assert datetime.fromisoformat(reply.headers["X-Oddframe-Captured-At"]) == at(1)
