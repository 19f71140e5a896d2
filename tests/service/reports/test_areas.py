import random
from contextlib import closing
from datetime import timedelta

import pytest

from oddframe.service.config.camera import Camera
from oddframe.service.reports.areas import false_alert_area
from oddframe.service.store.database import Database
from support.api import NOON, at
from support.reporting import raised

TREE = (0.7, 0.1, 0.85, 0.3)


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path)) as database:
        yield database


def judged(database, boxes, review="false_alarm", start=NOON):
    for n, box in enumerate(boxes):
        raised(database, f"{review}{start}{n}", start, review=review, boxes=[box])


def area(database, **fields):
    camera = Camera(id="yard", url="demo:", **fields)
    return false_alert_area(database, camera, NOON.date(), NOON.date())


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


def test_alerts_of_an_earlier_view_are_left_out(database):
    judged(database, [TREE] * 4)
    assert area(database).area
    assert area(database, reset_at_s=at(60).timestamp()).alerts == 0
    raised(database, "turn", at(60), kind="tamper", label="turned")
    assert area(database).alerts == 0
