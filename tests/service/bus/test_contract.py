"""What both buses promise."""

import random
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from oddframe.service.bus import base
from oddframe.service.bus.base import CLIPS_PER_CAMERA, BusError
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.bus.messages import DetectorReport, InferenceReport, IngestReport, ScoreItem
from oddframe.service.bus.redis import RedisBus
from oddframe.service.bus.requests import CheckpointRequest, SentenceRequest
from oddframe.service.config.camera import Camera
from support.programs import wait_for
from support.redis_server import redis_server
from support.service import TOKEN, alert_event, camera_clip


@pytest.fixture(scope="module")
def server():
    with redis_server() as server:
        yield server


@pytest.fixture(params=["memory", "redis"])
def make_bus(request):
    if request.param == "memory":
        return MemoryBus
    server = request.getfixturevalue("server")
    server.client.flushall()
    return lambda **lifetimes: RedisBus(server.url, TOKEN, **lifetimes)


@pytest.fixture
def bus(make_bus):
    bus = make_bus(clip_lifetime_s=600, report_lifetime_s=600)
    yield bus
    bus.close()


def score(number):
    start = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(seconds=number)
    return ScoreItem(
        camera="door",
        detector="scene",
        start=start,
        end=start + timedelta(seconds=1),
        score=1 / (number + 3),
        threshold=0.5,
        skipped=False,
        boxes=((0.1, 0.2, 0.3, 0.4),),
    )


def test_no_list_of_cameras_differs_from_an_empty_one(bus):
    assert bus.cameras() is None
    bus.put_cameras([])
    assert bus.cameras() == []


def test_cameras_arrive_whole(bus):
    cameras = [
        Camera(id="a", url="rtsp://h/1", username="u", password="p@ss/#?%41 $x", origin="api"),
        Camera(id="b", url="demo:", name="Café", detectors=["scene"], thresholds={"scene": 0.7}),
        Camera(id="c", url="http://u:p@h/video?key=1"),
    ]
    bus.put_cameras(cameras)

    assert bus.cameras() == cameras


def test_a_clip_arrives_with_its_times_and_picture(bus):
    sent = camera_clip(index=7)
    bus.streams.put_clip(sent)

    [got] = bus.streams.take_clips(["door"], 0)

    assert (got.camera, got.captured_at_s) == ("door", sent.captured_at_s)
    assert (got.clip.span, got.clip.index) == (sent.clip.span, 7)
    assert np.abs(got.clip.frames.astype(int) - sent.clip.frames).mean() < 1.5


def test_clips_queue_by_camera_and_the_oldest_is_dropped(bus):
    rng = random.Random(0)
    model = {camera: deque(maxlen=CLIPS_PER_CAMERA) for camera in "abc"}
    drops = 0
    for index in range(120):
        if rng.random() < 0.8:
            camera = rng.choice("abc")
            full = len(model[camera]) == CLIPS_PER_CAMERA
            assert bus.streams.put_clip(camera_clip(camera, index)) == full
            model[camera].append(index)
            drops += full
        else:
            asked = rng.sample("abc", rng.randint(0, 3))
            expected = {camera: model[camera].popleft() for camera in asked if model[camera]}
            assert {it.camera: it.clip.index for it in bus.streams.take_clips(asked, 0)} == expected
    assert drops


def test_stale_clips_are_counted_and_not_delivered(make_bus):
    bus = make_bus(clip_lifetime_s=0.05)
    bus.streams.put_clip(camera_clip(index=0))
    bus.streams.put_clip(camera_clip(index=1))
    time.sleep(0.1)

    assert bus.streams.take_clips(["door"], 0) == []
    assert bus.streams.discarded_clips() == {"door": 2}
    assert bus.streams.discarded_clips() == {}


@pytest.mark.parametrize(
    ("take", "put"),
    [
        (
            lambda bus, s: bus.streams.take_clips(["door"], s),
            lambda bus: bus.streams.put_clip(camera_clip()),
        ),
        (lambda bus, s: bus.streams.take_scores(s), lambda bus: bus.streams.put_scores([score(0)])),
        (
            lambda bus, s: bus.streams.take_events(s),
            lambda bus: bus.streams.put_event(alert_event()),
        ),
    ],
    ids=["clips", "scores", "events"],
)
def test_a_reader_waits_for_its_timeout_and_wakes_on_arrival(bus, take, put):
    started = time.monotonic()
    assert take(bus, 0.1) == []
    assert time.monotonic() - started >= 0.09
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(take, bus, 60)
        time.sleep(0.05)
        put(bus)
        assert len(waiting.result(30)) == 1


def test_scores_arrive_once_in_order_and_the_oldest_are_dropped(make_bus, monkeypatch):
    monkeypatch.setattr(base, "MAX_WAITING_SCORES", 5)
    bus = make_bus()
    scores = [score(number) for number in range(7)]

    assert [bus.streams.put_scores(scores[:4]), bus.streams.put_scores(scores[4:])] == [0, 2]
    assert bus.streams.take_scores(0) == scores[2:]
    assert bus.streams.take_scores(0) == []


def test_events_repeat_in_order_until_committed(bus):
    events = [alert_event(snapshot=bytes(range(256))), alert_event(revision=1, type="closed")]
    for event in events + events:
        bus.streams.put_event(event)

    assert bus.streams.take_events(0) == events
    assert bus.streams.take_events(0) == events
    assert bus.streams.committed(["a:0", "a:1"]) == set()
    bus.streams.commit_events(events[:1])
    bus.streams.put_event(events[0])
    assert bus.streams.take_events(0) == events[1:]
    assert bus.streams.committed(["a:0", "a:1"]) == {"a:0"}
    assert bus.streams.committed([]) == set()


def test_a_full_event_queue_refuses_and_loses_nothing(bus, monkeypatch):
    monkeypatch.setattr(base, "MAX_WAITING_EVENTS", 2)
    monkeypatch.setattr(base, "MAX_COMMITTED_KEYS", 2)
    first, second, third = (alert_event(name) for name in "abc")
    bus.streams.put_event(first)
    bus.streams.put_event(second)

    with pytest.raises(BusError, match="waiting for the API"):
        bus.streams.put_event(third)
    assert bus.streams.take_events(0) == [first, second]
    bus.streams.commit_events([first, second])
    bus.streams.put_event(third)
    bus.streams.commit_events(bus.streams.take_events(0))
    assert bus.streams.committed(["a:0", "b:0", "c:0"]) == {"b:0", "c:0"}


def test_the_latest_report_of_each_kind_stands(bus):
    online = IngestReport(camera="door", status="online", width=640)
    scoring = InferenceReport(camera="door", detectors=[DetectorReport(name="x", status="running")])
    bus.streams.put_reports([IngestReport(camera="door", status="connecting"), scoring])
    bus.streams.put_reports([online])

    assert set(bus.streams.reports()) == {online, scoring}


def test_reports_expire_one_by_one(make_bus):
    bus = make_bus(report_lifetime_s=0.3)
    bus.streams.put_reports([IngestReport(camera="gone", status="online")])
    for _ in range(4):
        time.sleep(0.1)
        bus.streams.put_reports([IngestReport(camera="here", status="online")])

    assert "gone" not in {report.camera for report in bus.streams.reports()}


def test_a_post_arrives_whole_and_does_not_stay(bus):
    value = random.Random(0).randbytes(2_500_000)
    assert (bus.requests.is_posted("a"), bus.requests.read(["a"]), bus.requests.read([])) == (
        False,
        [None],
        [],
    )

    for _ in range(2):
        bus.requests.post("a", value, 600)
    bus.requests.post("b", b"", 600)
    assert bus.requests.is_posted("a")
    assert bus.requests.read(["a", "absent", "b"]) == [value, None, b""]

    bus.requests.unpost("b")
    bus.requests.post("a", value, 0.05)
    wait_for(lambda: not bus.requests.is_posted("a"))
    assert not bus.requests.is_posted("b")


def test_a_full_queue_drops_its_oldest_parcels_and_counts_them(bus, monkeypatch):
    monkeypatch.setattr(base, "MAX_WAITING_PARCELS", 3)

    assert [bus.streams.put_parcels("a", each) for each in ([b"1", b"2"], [], [b"3", b"4"])] == [
        0,
        0,
        1,
    ]
    assert [bus.streams.take_parcels(queue) for queue in "baa"] == [[], [b"2", b"3", b"4"], []]


def wanted(*digests):
    return [CheckpointRequest(digest=digest) for digest in digests]


def test_no_list_of_requests_differs_from_an_empty_one(bus):
    assert bus.requests.asked(CheckpointRequest) is None
    for requests in ([], wanted("a"), [], [], wanted("b")):
        bus.requests.ask(CheckpointRequest, requests)
        assert bus.requests.asked(CheckpointRequest) == requests


def test_each_asker_replaces_only_its_own_list_of_one_topic(bus):
    sentence = SentenceRequest(backbone="one", sentence="two\nlines\u2028")
    bus.requests.ask(SentenceRequest, [sentence], "one")
    bus.requests.ask(CheckpointRequest, wanted("a"), "one")
    bus.requests.ask(CheckpointRequest, wanted("b", "c"), "two")
    bus.requests.ask(CheckpointRequest, wanted("c", "d"), "one")

    assert sorted(each.digest for each in bus.requests.asked(CheckpointRequest)) == ["b", "c", "d"]
    assert bus.requests.asked(SentenceRequest) == [sentence]


def test_a_request_is_unanswered_whenever_its_answer_is_missing(bus):
    first, second = requests = wanted("a", "b")
    bus.requests.ask(CheckpointRequest, requests)

    bus.requests.answer(first, b"zip")
    assert bus.requests.answers(requests) == [b"zip", None]
    assert bus.requests.unanswered(CheckpointRequest) == [second]

    bus.requests.discard(first)
    assert bus.requests.unanswered(CheckpointRequest) == requests


def test_requests_are_bounded_in_number_and_they_and_their_answers_expire(bus, monkeypatch):
    monkeypatch.setattr(base, "MAX_REQUESTS", 2)
    bus.requests.ask(CheckpointRequest, requests := wanted("a", "b", "c"))
    assert bus.requests.asked(CheckpointRequest) == requests[:2]

    monkeypatch.setattr(CheckpointRequest, "lifetime_s", 0.05)
    monkeypatch.setattr(CheckpointRequest, "answer_lifetime_s", 0.05)
    bus.requests.ask(CheckpointRequest, requests)
    bus.requests.answer(requests[0], b"zip")
    wait_for(lambda: bus.requests.asked(CheckpointRequest) is None)
    wait_for(lambda: not bus.requests.is_answered(requests[0]))


def test_requests_of_another_version_are_refused_with_the_remedy(bus, monkeypatch):
    bus.requests.ask(CheckpointRequest, wanted("a"))
    monkeypatch.setattr(SentenceRequest, "topic", CheckpointRequest.topic)

    with pytest.raises(BusError, match="run one version"):
        bus.requests.asked(SentenceRequest)
