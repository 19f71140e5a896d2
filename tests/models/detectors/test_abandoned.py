"""What counts as a thing that was left."""

import numpy as np
import pytest

from oddframe.models.core.settings import PipelineSettings
from oddframe.models.core.types import ObjectFrame, TrackedObject
from oddframe.models.detectors.scene.abandoned import AbandonedObjects, LeftByOwner
from oddframe.models.detectors.scene.model import COLUMNS, ROWS
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.clip import CLIP_S
from oddframe.models.video.files import read_clips
from support.data import footage
from support.scenes import texture

GROUND = (texture(0, 320, 240, grain=24)[..., 0] // 6 + 150).astype(np.float32)
# In pixels.
BAG, OWNER, CAR = (152, 164, 172, 184), (120, 100, 144, 184), (100, 120, 180, 164)


class Busy:
    """A camera that has seen things come everywhere, and none stay."""

    nearest_visits, stays = np.ones((ROWS, COLUMNS)), np.zeros((ROWS, COLUMNS))


def reported(seconds, *things, checked=True):
    """Each thing is `(kind, box, from_s, until_s)`. The detector cannot name one of kind None."""
    abandoned, found = None, []
    for time_s in np.arange(0, seconds, CLIP_S):
        picture, objects = GROUND.copy(), []
        for track, (kind, (left, top, right, bottom), from_s, until_s) in enumerate(things):
            if from_s <= time_s < until_s:
                picture[top:bottom, left:right] = texture(1, right - left, bottom - top)[..., 0] / 2
                box = (left / 320, top / 240, right / 320, bottom / 240)
                objects += [TrackedObject(track, kind, 0.9, box, time_s)] if kind else []
        abandoned = abandoned or AbandonedObjects(picture)
        frames = [ObjectFrame(time_s, tuple(objects), True)] if checked else None
        finding, _ = abandoned.push(picture, CLIP_S, Busy, None, frames)
        found += [(time_s, finding)] if finding and finding.excess >= 1 else []
    return found


@pytest.mark.parametrize(("kind", "name"), [("bag", "a bag"), (None, "something")])
@pytest.mark.parametrize("leaves_s", [12, 700])
def test_a_thing_is_left_once_its_owner_has_gone_however_long_they_sat(kind, name, leaves_s):
    things = ("person", OWNER, 4, leaves_s), (kind, BAG, 6, np.inf)

    time_s, finding = reported(leaves_s + 16, *things)[0]

    assert time_s == pytest.approx(leaves_s + 12, abs=2)
    assert isinstance(finding, LeftByOwner)
    assert finding.reason.startswith(f"somebody left {name} here")
    assert [each.kind for each in finding.objects] == ([kind] if kind else [])


@pytest.mark.parametrize(("kind", "box"), [("person", OWNER), ("animal", BAG), ("vehicle", CAR)])
def test_what_sits_or_parks_is_not_left_but_alerts_unchecked(kind, box):
    assert not reported(50, (kind, box, 4, np.inf))
    assert reported(50, (kind, box, 4, np.inf), checked=False)


def test_a_thing_that_nobody_was_seen_to_bring_takes_longer():
    time_s, finding = reported(50, (None, BAG, 4, np.inf))[0]

    assert time_s == pytest.approx(35, abs=2)
    assert not isinstance(finding, LeftByOwner)


def test_a_thing_that_is_taken_away_is_not_left():
    assert not reported(60, (None, BAG, 0, 10), ("person", OWNER, 4, 12))


def test_a_real_bag_alerts_on_a_camera_that_has_learned_nothing():
    clips = read_clips(footage("field/incidents/bag.mp4"))

    results = Engine(device="cpu").replay(PipelineSettings(("scene",)), clips)

    (opened,) = [c.incident for result in results for c in result.changes if c.type == "opened"]
    assert opened.reason.startswith("somebody left")
    assert opened.boxes[0][0] < 0.67 < opened.boxes[0][2]
