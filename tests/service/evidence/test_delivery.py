"""From an alert to its video, through a real bus."""

import math
import os
import sys
import threading
import time
from contextlib import ExitStack
from datetime import datetime

import pytest
from prometheus_client import CollectorRegistry

from oddframe.service.bus.memory import MemoryBus
from oddframe.service.bus.redis import RedisBus
from oddframe.service.bus.requests import NOTHING_SEEN, VideoAnswer, VideoRequest
from oddframe.service.config.camera import Camera
from oddframe.service.evidence import service, videos
from oddframe.service.ingest import video_exporter
from oddframe.service.ingest.role import IngestRole
from support.evidence import B_FRAMES, BOTTOM_LEFT, hidden, number_of, numbered, read_mp4
from support.evidence_site import CLIP, T0, alert, api_on, ingest_on, when
from support.media import write_video
from support.programs import wait_for
from support.redis_server import redis_server
from support.rtsp import mediamtx, publish


@pytest.fixture(scope="module")
def minute(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "minute.mp4"
    return write_video(path, numbered(range(300)), fps=5, keyframe_every=20)


def test_a_first_video_is_completed_when_the_alert_closes(tmp_path, minute):
    bus = MemoryBus()
    with api_on(bus, tmp_path) as api, ingest_on(bus, minute) as ingest:
        ingest.now_s = T0 + 30
        [opened] = api.record(alert(T0 + 10))
        assert (opened.clip_status, opened.clip_url) == ("pending", None)
        api.described(status="stored", final=False)
        assert api.video().numbers == list(range(25, 126))
        first_tag = api.http.get(f"{CLIP}.mp4").headers["etag"]
        wait_for(lambda: ingest.buffer.held_from_s == T0 + 25)

        ingest.now_s = T0 + 38
        api.record(alert(T0 + 10, T0 + 28))
        found = api.described(final=True)

        assert api.video().numbers == list(range(25, 166))
        assert datetime.fromisoformat(found["start"]) == when(T0 + 5)
        assert datetime.fromisoformat(found["end"]) == when(T0 + 33.2)
        whole = api.http.get(api.http.get("/api/v1/alerts/a").json()["clip_url"])
        part = api.http.get(found["url"], headers={"Range": "bytes=100-199"})
        assert (part.status_code, part.content) == (206, whole.content[100:200])
        assert (whole.headers["content-type"], found["detail"]) == ("video/mp4", "")
        assert whole.headers["etag"] != first_tag
        wait_for(lambda: len(list(tmp_path.glob("clips/*/*"))) == 1)
        wait_for(lambda: ingest.buffer.held_from_s == math.inf)


def test_it_survives_an_api_restart_and_an_emptied_redis(tmp_path, minute):
    with redis_server() as redis:
        buses = [RedisBus(redis.url, "token") for _ in range(2)]
        with ingest_on(buses[0], minute) as ingest:
            ingest.now_s = T0
            with api_on(buses[1], tmp_path) as api:
                api.record(alert(T0 + 10, T0 + 12))
                wait_for(lambda: ingest.buffer.held_from_s == T0 + 5)
            ingest.now_s = T0 + 100
            wait_for(lambda: redis.client.keys("*posts:video*"))
            redis.client.flushall()

            with api_on(buses[1], tmp_path) as api:
                api.described(status="stored", final=True)
                assert api.video().numbers == list(range(25, 86))
        wait_for(lambda: not redis.client.keys("*posts:video*"))


def test_answers_that_nobody_collects_are_few_and_block_no_later_order(minute):
    bus = MemoryBus()
    orders = [VideoRequest(key=str(n), camera="yard", start_s=T0, end_s=T0 + 1) for n in range(7)]
    with ingest_on(bus, minute):
        bus.requests.ask(VideoRequest, orders[:-1])
        wait_for(lambda: bus.requests.is_answered(orders[3]))
        time.sleep(2 * video_exporter.VIDEO_POLL_S)
        assert [bus.requests.is_answered(order) for order in orders] == [True] * 4 + [False] * 3

        bus.requests.ask(VideoRequest, orders[-1:])
        wait_for(lambda: bus.requests.is_answered(orders[6]))
        assert not bus.requests.is_answered(orders[0])


def test_a_mask_drawn_during_the_cut_keeps_that_cut_off_the_bus(tmp_path, minute, monkeypatch):
    bus, sent, write_mp4 = MemoryBus(), [], video_exporter.write_mp4

    def interrupted(*arguments):
        ingest.buffer.masks = (BOTTOM_LEFT,)
        return write_mp4(*arguments)

    monkeypatch.setattr(video_exporter, "write_mp4", interrupted)
    answer = bus.requests.answer
    monkeypatch.setattr(
        bus.requests, "answer", lambda *a: (sent.append(VideoAnswer.unpack(a[-1])[1]), answer(*a))
    )
    with api_on(bus, tmp_path) as api, ingest_on(bus, minute) as ingest:
        api.record(alert(T0 + 10, T0 + 12))
        api.described(status="stored")

    assert [{*map(frozenset, map(hidden, read_mp4(mp4).grays))} for mp4 in sent] == [
        {frozenset([BOTTOM_LEFT])}
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a priority for each thread")
def test_encoding_takes_one_thread_that_yields_to_cameras(minute, monkeypatch):
    bus, write_mp4, niceness = MemoryBus(), video_exporter.write_mp4, []

    def own():
        return os.getpriority(os.PRIO_PROCESS, threading.get_native_id())

    before = own()
    monkeypatch.setattr(
        video_exporter, "write_mp4", lambda *a: niceness.append(own()) or write_mp4(*a)
    )
    order = VideoRequest(key="k", camera="yard", start_s=T0, end_s=T0 + 2, masks=(BOTTOM_LEFT,))
    with ingest_on(bus, minute):
        bus.requests.ask(VideoRequest, [order])
        wait_for(lambda: bus.requests.is_answered(order))

    assert (niceness, own()) == ([min(19, before + 10)], before)
    assert b" threads=1 " in bus.requests.answers([order])[0]


def test_the_api_refuses_a_video_that_lacks_one_of_its_masks(tmp_path, minute):
    bus = MemoryBus()
    with api_on(bus, tmp_path) as api:
        api.record(alert(T0 + 10, T0 + 12))
        [order] = wait_for(lambda: bus.requests.asked(VideoRequest))
        camera = {"id": "yard", "url": "rtsp://127.0.0.1:1/a", "privacy_masks": [BOTTOM_LEFT]}
        assert api.http.post("/api/v1/cameras", json=camera).is_success
        bus.requests.answer(order, VideoAnswer(start_s=T0 + 5, end_s=T0 + 17).pack(b"unmasked"))
        wait_for(lambda: not bus.requests.is_answered(order))
        assert not list(tmp_path.glob("clips/*/*"))

        with ingest_on(bus, minute):
            api.described(status="stored")
        assert all(hidden(gray) == {BOTTOM_LEFT} for gray in api.video().grays)


def test_a_video_that_cannot_come_fails_with_its_reason(tmp_path, minute, monkeypatch):
    bus = MemoryBus()
    with api_on(bus, tmp_path / "late") as api, ingest_on(bus, minute):
        api.record(alert(T0 + 500, T0 + 502))
        api.described(status="failed", final=True, detail=NOTHING_SEEN)
        refused = api.http.get(f"{CLIP}.mp4")
        assert (refused.status_code, refused.json()["detail"]) == (404, NOTHING_SEEN)

    monkeypatch.setattr(service, "GIVE_UP_S", 0.1)
    with redis_server(started=False) as redis, api_on(RedisBus(redis.url, "t"), tmp_path) as api:
        api.role.directory.add("yard", {"url": "rtsp://127.0.0.1:1/a"})
        api.record(alert(T0, T0 + 2))
        api.described(status="failed", final=True, detail=service.NO_ANSWER)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_real_camera_that_dies_leaves_its_last_seconds(tmp_path, codec, monkeypatch):
    monkeypatch.setattr(videos, "LAST_SEEN_S", 100)
    options = B_FRAMES if codec == "libx264" else None
    path = write_video(tmp_path / "a.mp4", numbered(range(600)), codec=codec, options=options)
    bus = MemoryBus()
    with mediamtx() as server, api_on(bus, tmp_path) as api, ExitStack() as stack:
        cameras = [Camera(id="yard", url=server.url())]
        ingest = IngestRole(bus, lambda: cameras, CollectorRegistry())
        with publish(path, server.url()):
            ingest.start()
            stack.callback(ingest.stop)
            [item] = wait_for(lambda: bus.streams.take_clips(["yard"], 0.1))
        api.record(alert(time.time(), kind="offline"))
        found = api.described(status="stored", final=True)
        seen = api.video()

    assert seen.numbers == sorted(set(seen.numbers))
    assert seen.encoded == (codec == "libx265")
    # The score curve and the video must agree on when a frame was seen.
    slot = next(s for s in range(16) if number_of(item.clip.luma(s)) in seen.numbers[1:])
    in_video_s = seen.times_s[seen.numbers.index(number_of(item.clip.luma(slot)))]
    assert datetime.fromisoformat(found["start"]).timestamp() + in_video_s == pytest.approx(
        item.clip.span.start_s + item.clip.offsets_s[slot], abs=0.01
    )
