import random
import time
from contextlib import closing
from datetime import timedelta

import pytest

from oddframe.service.bus.base import CameraClip
from oddframe.service.reports.areas import false_alert_area
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import Database
from support.api import NOON, at
from support.inference import camera, running
from support.programs import wait_for
from support.reporting import raised
from support.scenes import clips_of, texture, walker

TREE = (0.7, 0.1, 0.85, 0.3)


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path)) as database:
        yield database


def judged(database, boxes, review="false_alarm", start=NOON):
    for n, box in enumerate(boxes):
        raised(database, f"{review}{start}{n}", start, review=review, boxes=[box])


def area(database, **fields):
    return false_alert_area(database, camera("yard", **fields), NOON.date(), NOON.date())


def test_one_spot_is_offered_with_the_real_alerts_and_rules_that_it_would_hide(database):
    draw = random.Random(0)
    tree = [tuple(edge + draw.uniform(-0.02, 0.02) for edge in TREE) for _ in range(12)]
    judged(database, [*tree, (0, 0, 1, 1), (0.1, 0.6, 0.2, 0.9)])
    judged(database, [(0.8, 0.2, 0.9, 0.5), (0.1, 0.1, 0.2, 0.3)], "real", NOON - timedelta(40))
    places = {"zones": {"near": [0.6, 0, 1, 0.5], "far": [0, 0.6, 0.3, 1]}}
    rules = {name: {"object": "person", "zone": name} for name in places["zones"]}
    found = area(database, **places, rules=rules)
    assert found.area == pytest.approx(TREE, abs=0.035)
    assert (found.alerts, found.false_inside, found.real_inside) == (14, 12, 1)
    assert found.rules == ["near"]
    assert area(database, ignore_zones=[found.area]).area is None
    assert area(database, privacy_masks=[found.area]).alerts == 2


@pytest.mark.parametrize(
    ("boxes", "why"),
    [
        ([(x / 5, y / 2, x / 5 + 0.1, y / 2 + 0.3) for x in range(5) for y in (0, 1)], "scattered"),
        ([(0, 0.1, 0.9, 0.8)] * 9, "too much"),
        ([TREE] * 2, "too few"),
    ],
)
def test_nothing_is_offered_where_a_zone_would_not_help(database, boxes, why):
    judged(database, boxes)
    found = area(database)
    assert found.area is None and why in found.why_not and found.boxes


def test_the_offered_zone_takes_in_a_runners_recorded_way_and_no_bystander(database, tmp_path):
    """Somebody strolls at the foot of the picture, and another sprints across every 16 s."""

    def sprints(rig, clips, start):
        """The alerts that these clips open."""
        before = len(rig.events)
        for clip in clips[start:]:
            rig.bus.streams.put_clip(CameraClip("yard", clip, time.time()))
            wait_for(lambda clip=clip: rig.count("scored", "yard") > clip.index)
        return {each.alert.id for each in rig.events[before:] if each.type == "opened"}

    def pictures():
        runner = texture(5, 24, 48)
        for number, picture in enumerate(walker(176, top=170)):
            left, top = number % 160 * 12, 20 if number < 1600 else 100
            if number >= 640 and left < 296:
                picture[top : top + 48, left : left + 24] = runner
            yield picture

    clips = clips_of(pictures())
    with running(tmp_path, camera("yard")) as rig:
        false = sprints(rig, clips[:69], 0)
        AlertStore(database, past=True).record(rig.events)
        database.write(lambda db: db.execute("UPDATE alerts SET review = 'false_alarm'"))
        day = rig.events[0].alert.start.date()
        found = false_alert_area(database, camera("yard"), day, day)
        assert found.false_inside == len(false) == 3
        assert found.area == pytest.approx((0.38, 0.06, 0.96, 0.31), abs=0.02)
        rig.cameras, before = [camera("yard", ignore_zones=[found.area])], len(rig.events)
        # The part of the way before an alert began is not on record, and can still alert.
        sprints(rig, clips[:100], 69)
        boxes = [box for each in rig.events[before:] for box in each.alert.boxes]
        assert not [box for box in boxes if box[0] > 0.38 and box[1] < 0.3]
        assert sprints(rig, clips, 100), "outside the zone"


def test_alerts_of_an_earlier_view_are_left_out(database):
    judged(database, [TREE] * 4)
    assert area(database).area
    assert area(database, reset_at_s=at(60).timestamp()).alerts == 0
    raised(database, "turn", at(60), kind="tamper", label="turned")
    assert area(database).alerts == 0
