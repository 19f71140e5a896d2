"""From pictures, through the inference role, to what the record silences."""

import time

import cv2
import numpy as np

from oddframe.service.bus.base import CameraClip
from oddframe.service.bus.messages import AlertEvent
from support.checkpoints import scene_checkpoint
from support.inference import camera, running
from support.programs import wait_for
from support.review import judge
from support.scenes import clips_of, texture, walker

SPEED = 90


def with_a_lorry(pictures, from_s):
    lorry = texture(7, 90, 70)
    for number, picture in enumerate(pictures):
        move = np.float32([[1, 0, 320 - SPEED * (number / 10 - from_s)], [0, 1, 160]])
        yield cv2.warpAffine(lorry, move, (320, 240), picture, borderMode=cv2.BORDER_TRANSPARENT)


def events_of(folder, pictures, **fields):
    door = camera(detectors=[str(folder / "scene")], learning="frozen", **fields)
    with running(folder / "worker", door) as rig:
        # A clip that comes while the checkpoint loads is discarded.
        rig.detectors(until=lambda detectors: detectors["scene"].status == "running")
        for count, clip in enumerate(clips_of(pictures), 1):
            rig.bus.streams.put_clip(CameraClip("door", clip, time.time()))
            wait_for(lambda count=count: rig.count("scored") == count)
    return [AlertEvent.model_validate_json(each.model_dump_json()) for each in rig.events]


def test_a_false_alarm_silences_the_same_thing_in_that_view_until_another_joins(api, tmp_path):
    scene_checkpoint(tmp_path / "scene")

    def causes(pictures, **fields):
        messages = api.role.alerts.record(events_of(tmp_path, pictures, **fields))
        return [message.suppressed_by for message in messages]

    assert set(causes(walker(3.2, SPEED))) == {None}
    [first] = [each["id"] for each in api.get("/api/v1/alerts")["items"]]
    judge(api, first)

    assert set(causes(walker(3.2, SPEED * 1.1, top=110))) == {first}
    joined = causes(with_a_lorry(walker(4.8, SPEED), from_s=1.6))
    assert (joined[0], joined[-2]) == (first, None)
    assert set(causes(walker(1.6, SPEED), url="rtsp://h/elsewhere")) == {None}
