from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from prometheus_client import CollectorRegistry

from oddframe.models.core.types import WHOLE
from oddframe.models.perception.observation import Observation
from oddframe.models.pipeline.camera import Result
from oddframe.service.bus.base import BusError
from oddframe.service.bus.memory import MemoryBus, MemoryStreams
from oddframe.service.bus.messages import SEARCH_CLIPS, UNWANTED, SearchClip
from oddframe.service.config.camera import Camera
from oddframe.service.inference.taps import MAX_WAITING, SearchTap
from support.search import unit, wordy_engine
from support.service import camera_clip

CLIP = replace(camera_clip().clip, frames=np.full((16, 540, 640), 128, np.uint8))
CORNER = (0.0, 0.0, 0.5, 0.5)


def result(still=False, region=CORNER, changes=()):
    embedding = unit(box=0.6) if region else None
    seen = Observation(CLIP, SimpleNamespace(still=still), region, embedding)
    return Result([], list(changes), seen=seen)


def send(results, bus=None):
    bus, registry = bus or MemoryBus(), CollectorRegistry()
    tap = SearchTap(bus, wordy_engine(), registry)
    for each in results:
        tap.see(Camera(id="door", url="demo:", key="door-0123456789ab"), each)
    tap.start()
    tap.stop()
    tap._sender.join(60)
    sent = [
        SearchClip.model_validate_json(parcel) for parcel in bus.streams.take_parcels(SEARCH_CLIPS)
    ]
    return sent, registry.get_sample_value("oddframe_search_clips_unsent_total")


def test_a_sighting_has_the_embedding_its_backbone_and_a_small_picture():
    (sent,), lost = send([result()])

    assert (sent.camera, sent.backbone, sent.box, lost) == ("door", "one", CORNER, 0)
    assert sent.camera_key == "door-0123456789ab"
    assert (sent.start_us, sent.end_us) == (1_700_000_000_000_000, 1_700_000_001_600_000)
    assert np.frombuffer(sent.vector, "i1") * sent.scale == pytest.approx(unit(box=0.6), abs=0.004)
    assert cv2.imdecode(np.frombuffer(sent.thumbnail, "u1"), 1).shape == (180, 320, 3)


@pytest.mark.parametrize(
    ("seen", "kept"),
    [
        (Result([], []), 0),
        (result(region=None), 0),
        (result(still=True, region=WHOLE), 0),
        (result(still=True, region=WHOLE, changes=["opened"]), 1),
        (result(still=True), 1),
    ],
)
def test_a_still_clip_is_kept_only_just_after_motion_or_for_an_alert(seen, kept):
    assert len(send([seen])[0]) == kept


def test_what_does_not_fit_the_queue_is_counted():
    sent, lost = send([result()] * (MAX_WAITING + 3))
    assert (len(sent), lost) == (MAX_WAITING, 3)


def test_what_the_bus_refuses_is_counted():
    class Away(MemoryStreams):
        def put_parcels(self, queue, parcels):
            raise BusError("away")

    assert send([result()] * 2, MemoryBus(Away())) == ([], 2)


def test_nothing_is_sent_to_an_api_that_keeps_nothing():
    bus = MemoryBus()
    bus.requests.post(UNWANTED, b"", 600)
    assert send([result()], bus) == ([], 0)
