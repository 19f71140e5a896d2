"""What crosses between processes arrives as it left, and failures have a name."""

import math
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import numpy as np
import pytest

from oddframe.models.backbones.backbone import grey_clip
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import DEFAULT_BACKBONE, DEFAULT_OBJECT_MODEL, PipelineSettings
from oddframe.service.bus.base import BusError
from oddframe.service.bus.link import Link, answer_calls
from oddframe.service.bus.linked import LinkedBus, bus_methods, pack_cameras, unpack_cameras
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.bus.messages import InferenceReport, IngestReport, ScoreItem
from oddframe.service.bus.requests import CheckpointRequest, PictureRequest
from oddframe.service.config.camera import Camera
from oddframe.service.processes.networks import HostEngine, LinkedEngine
from support.scenes import clips_of, walker
from support.service import alert_event


@contextmanager
def linked(methods, lines=2):
    ours, theirs = zip(*(socket.socketpair() for _ in range(lines)), strict=True)
    for line in theirs:
        answer_calls(line, methods)
    link = Link(ours)
    try:
        yield link
    finally:
        link.close()


def test_calls_from_many_threads_each_get_their_own_values_back():
    def call(seed):
        rng = random.Random(seed)
        shape = rng.choice([(0, 4), (3, 5), (4, 224, 224, 3)])
        array = (
            np.random.default_rng(seed).integers(0, 255, shape).astype(rng.choice("Bf"))[..., ::2]
        )
        plain = [rng.randbytes(rng.choice([0, 9, 300_000])), {"café\n": [seed, None, b"x"]}]
        back, *rest = link.call("echo", array, *plain)
        assert (back.dtype, back.shape, rest) == (array.dtype, array.shape, plain)
        assert (back == array).all()

    with linked({"echo": lambda *values: values}) as link, ThreadPoolExecutor(5) as pool:
        list(pool.map(call, range(40)))


def test_an_error_keeps_its_kind_and_a_late_answer_is_never_taken_for_the_next():
    def refuse():
        raise UserError("no such model")

    late = Event()
    with linked({"refuse": refuse, "break": lambda: 1 / 0, "wait": late.wait}, 1) as link:
        with pytest.raises(UserError, match="no such model"):
            link.call("refuse")
        with pytest.raises(BusError, match="see the log"):
            link.call("break")
        link.limit_calls(0.05)
        for method in ("wait", "refuse"):
            with pytest.raises(BusError, match="does not answer"):
                link.call(method)
            late.set()


def test_a_linked_bus_is_the_first_processes():
    bus, event = MemoryBus(), alert_event(snapshot=b"\xff\xd8\x00")
    at = event.alert.start
    fields = {"camera": "a", "detector": "d", "start": at, "end": at, "skipped": False}
    scores = [ScoreItem(**fields, score=each, threshold=0.5) for each in (1 / 3, math.inf)]
    reports = [IngestReport(camera="a", status="online"), InferenceReport(camera="a", detectors=())]
    picture, checkpoint = PictureRequest(camera="a", size="small"), CheckpointRequest(digest="d")
    with linked(bus_methods(bus)) as link:
        other = LinkedBus(link)
        other.streams.put_scores(scores)
        other.streams.put_reports(reports)
        other.streams.put_parcels("queue", [b"", b"\n"])
        other.streams.put_event(event)
        assert (bus.streams.take_scores(0), bus.streams.reports()) == (scores, reports)
        assert bus.streams.take_parcels("queue") == [b"", b"\n"]
        assert (bus.streams.take_events(0), other.streams.committed([event.key])) == (
            [event],
            set(),
        )
        bus.streams.commit_events([event])
        assert other.streams.committed([event.key]) == {event.key}

        bus.requests.ask(PictureRequest, [picture])
        assert other.requests.unanswered(PictureRequest) == [picture]
        other.requests.answer(picture, b"jpeg")
        assert bus.requests.answers([picture]) == [b"jpeg"]
        other.requests.ask(CheckpointRequest, [checkpoint], "worker")
        bus.requests.answer(*bus.requests.unanswered(CheckpointRequest), b"zip")
        assert other.requests.answers([checkpoint]) == [b"zip"]
        other.requests.discard(checkpoint)
        assert not bus.requests.is_answered(checkpoint)


def test_cameras_arrive_with_their_logins():
    cameras = [
        Camera(id="a", url="rtsp://h/1", username="u", password="p@ss/#?%41 $x", origin="api"),
        Camera(id="b", url="http://u:p@h/?key=1", rules={"in": {"object": "person"}}),
    ]
    assert unpack_cameras(pack_cameras(cameras)) == cameras


def test_another_process_gets_the_same_results_from_the_one_copy_of_the_networks():
    host = HostEngine(DEFAULT_BACKBONE, "cpu", DEFAULT_OBJECT_MODEL)
    try:
        backbone = host.load_backbone()
        host.load_object_detector()
    except UserError as error:
        pytest.skip(str(error))

    def results(engine):
        found = list(engine.replay(PipelineSettings(), clips_of(walker(3.2))))
        assert any(each.seen.embedding is not None for each in found if each.seen)
        return [(each.scores, each.seen and each.seen.objects) for each in found]

    with linked(host.methods()) as link:
        other = LinkedEngine(link, DEFAULT_OBJECT_MODEL)
        assert results(other) == results(host)
        picture = next(walker(1))
        (theirs,), (ours,) = (each.object_detector.detect([picture]) for each in (other, host))
        np.testing.assert_array_equal(theirs.boxes, ours.boxes)

        # The first process loads a network that has failed again, so it must hear of the failure.
        backbone._tower = None
        with pytest.raises(UserError, match="failed"):
            other.backbone.embed_views([other.backbone.view(grey_clip(), (0, 0, 1, 1))])
        assert host.backbone is None
        with pytest.raises(UserError, match="loaded again"):
            other.backbone.embed_sentences(["a fight"])
