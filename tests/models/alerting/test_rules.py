"""Rules on made-up tracks, through the pipeline's stage and the incident tracker."""

import json
import random
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import pytest

from oddframe.models.alerting.incidents import IncidentTracker
from oddframe.models.core.schedule import Arming, ByHand
from oddframe.models.core.settings import PipelineSettings, Rule, Zones
from oddframe.models.core.types import FixedObject, ObjectFrame, State, TrackedObject
from oddframe.models.pipeline.rule_stage import RuleStage, blind_rule
from oddframe.models.pipeline.saved_states import THINGS_STATE, SavedStates
from oddframe.models.video.clip import Span

RIGHT_HALF = ((0.5, 0), (1, 0), (1, 1), (0.5, 1))
PERSON = Rule("intruder", ("person",))
VEHICLE = Rule("car", ("vehicle",))
BLOCKED = Rule("blocked", ("vehicle",), "door", RIGHT_HALF, for_s=120)
MIDDLE = ((0.5, 0.3), (0.5, 0.7))


def box_at(x, y=0.5):
    return x - 0.03, y - 0.2, x + 0.03, y


def actor(track, *stops, kind="person", confidence=0.95, y=0.5):
    """It goes evenly from each time and x to the next, and is not there before or after."""

    def at(time_s):
        for (start_s, start), (end_s, end) in pairwise(stops):
            if start_s <= time_s < end_s:
                x = start + (end - start) * (time_s - start_s) / (end_s - start_s)
                return TrackedObject(track, kind, confidence, box_at(x, y), time_s, start != end)

    return at


def van(track, *stops):
    return actor(track, *stops, kind="vehicle")


class Site:
    def __init__(self, *rules, states=None, now_s=0.0, **settings):
        self.settings = PipelineSettings((), rules=rules, usual_hours=False, epoch_s=0, **settings)
        self.stage, self.incidents = RuleStage(SavedStates(states or {}, 0)), IncidentTracker()
        self.now_s, self.changes = now_s, []

    def play(self, until_s, *actors, tampered=False):
        while self.now_s < until_s:
            span = Span(self.now_s, self.now_s + 1.6)
            frames = [
                ObjectFrame(time_s, tuple(filter(None, (at(time_s) for at in actors))), True)
                for time_s in (self.now_s + 0.3 + 0.4 * step for step in range(4))
            ]
            self.stage.pace(self.settings, span.start_s)
            seen = SimpleNamespace(clip=SimpleNamespace(span=span), objects=frames)
            found, _ = self.stage.check(seen, self.settings, tampered=tampered)
            self.changes += self.incidents.follow("rule", found, span)
            self.now_s = span.end_s
        return self

    def set(self, **settings):
        self.settings = replace(self.settings, **settings)
        return self

    def restarted(self):
        things = self.stage.states()[THINGS_STATE]
        stored = State(values=json.loads(json.dumps(things.values, allow_nan=False)))
        return Site(*self.settings.rules, states={THINGS_STATE: stored}, now_s=self.now_s + 20)

    @property
    def opened(self):
        return [change.incident for change in self.changes if change.type == "opened"]

    @property
    def opened_s(self):
        return [each.opened_s for each in self.opened]

    @property
    def is_open(self):
        return bool(self.incidents.keys())


def near(*times_s):
    return [pytest.approx(time_s + 1.5, abs=1.6) for time_s in times_s]


def test_a_person_is_one_alert_that_names_them_and_closes_after_they_leave():
    walker = actor(7, (10, 0.1), (20, 0.9))

    site = Site(PERSON).play(20, walker, van(1, (0, 0.1), (5, 0.9)))

    (alert,) = site.opened
    assert (alert.label, alert.subject, alert.reason) == (*["intruder"] * 2, "a person in view")
    assert [(each.track, each.fixed) for each in alert.objects] == [(7, False)]
    assert site.opened_s == near(10)
    assert site.is_open and not site.play(32, walker).is_open


@pytest.mark.parametrize(("away_s", "alerts"), [(2, 1), (7, 1), (20, 2)])
def test_somebody_who_is_hidden_for_a_moment_does_not_alert_again(away_s, alerts):
    before, after = actor(1, (0, 0.1), (5, 0.5)), actor(2, (5 + away_s, 0.6), (9 + away_s, 0.9))

    assert len(Site(PERSON).play(60, before, after).opened) == alerts


@pytest.mark.parametrize(("confidence", "alerts"), [(0.95, 0), (0.99, 1)])
def test_what_never_moves_is_a_person_only_if_the_detector_is_certain(confidence, alerts):
    site = Site(PERSON).play(600, actor(1, (0, 0.5), (600, 0.5), confidence=confidence))

    assert [each.objects[0].fixed for each in site.opened] == [True] * alerts


def test_somebody_who_stands_and_then_walks_is_one_alert_and_is_not_fixed():
    site = Site(PERSON).play(100, actor(1, (0, 0.5), (60, 0.5), (65, 0.9), confidence=0.99))

    assert len(site.opened) == 1
    assert not site.changes[-1].incident.objects[0].fixed


def test_a_van_at_the_door_for_an_hour_is_one_alert_though_its_track_is_often_lost():
    pieces = [van(n, (100 * n, 0.7), (100 * n + 60, 0.7)) for n in range(1, 36)]

    site = Site(BLOCKED).play(3560, van(99, (0, 0.1), (6, 0.7), (90, 0.7)), *pieces)

    assert site.opened_s == near(124)
    assert site.opened[0].reason == "a vehicle in door for 120 s"
    assert site.is_open
    assert not site.play(3590, van(35, (3560, 0.7), (3565, 0.1))).is_open


def test_a_van_that_leaves_in_time_and_comes_back_starts_the_time_again():
    stops = (0, 0.1), (6, 0.7), (100, 0.7), (106, 0.1), (112, 0.7), (400, 0.7)

    assert Site(BLOCKED).play(300, van(1, *stops)).opened_s == near(230)


def test_a_parked_car_alerts_once_through_darkness_arming_and_restarts_until_it_drives():
    rule = replace(VEHICLE, only_armed=True)
    site = Site(rule).play(60, van(1, (0, 0.1), (6, 0.7), (60, 0.7))).play(900)
    parked = van(2, (900, 0.7), (2000, 0.7), (2006, 0.1))
    site.play(1000, parked).set(arming=Arming(by_hand=ByHand(False, 1000))).play(1100, parked)
    site.set(arming=Arming()).play(1200, parked)
    assert len(site.opened) == 1

    assert site.restarted().play(2010, parked).opened_s == near(2000)


def test_the_next_worker_finds_an_open_alert_again_without_waiting_out_its_time():
    parked = van(1, (0, 0.1), (6, 0.7), (900, 0.7))
    site = Site(BLOCKED).play(199, parked)

    assert site.restarted().play(230, parked).opened_s == near(220)


@pytest.mark.parametrize("kind", ["person", "vehicle"])
def test_what_keeps_an_alert_open_by_standing_there_does_not_hide_a_newcomer(kind):
    standing = actor(1, (0, 0.9), (900, 0.9), kind=kind, confidence=0.99)
    newcomer = actor(2, (100, 0.1), (106, 0.6), kind=kind)

    site = Site(Rule("any", (kind,))).play(200, standing, newcomer)

    assert site.opened_s == near(0, 100)


def test_a_false_alarm_silences_the_poster_and_nobody_else_even_in_its_place():
    poster = actor(1, (0, 0.5), (900, 0.5), confidence=0.99)
    site = Site(PERSON).play(10, poster)
    (named,) = site.opened[0].objects

    site.set(fixed_objects=(FixedObject(named.kind, named.box),)).play(60, poster)
    assert not site.is_open
    site.play(200, poster, actor(2, (100, 0.2), (103, 0.5), (200, 0.5)))
    assert site.opened_s == near(0, 100)
    assert [each.track for each in site.opened[1].objects] == [2]


def test_an_alert_stays_open_while_the_lens_is_covered():
    site = Site(VEHICLE).play(6, van(1, (0, 0.1), (6, 0.7)))

    assert site.play(200, tampered=True).is_open
    assert not site.play(220).is_open


def test_a_number_must_be_there_together_for_its_time():
    crowd = Rule("crowd", ("person",), "gate", RIGHT_HALF, for_s=10, at_least=3)
    people = [
        actor(n, (start_s, 0.5), (start_s + 3, 0.9), (end_s, 0.9), y=0.25 * n)
        for n, start_s, end_s in ((1, 0, 90), (2, 0, 90), (3, 20, 25), (4, 60, 90))
    ]

    site = Site(crowd).play(120, *people)

    assert site.opened_s == near(70)
    assert site.opened[0].reason == "3 people in gate for 10 s"


def test_a_line_is_crossed_only_between_its_ends_and_in_its_direction():
    rng = random.Random(0)
    for _ in range(60):
        toward, y = rng.choice([None, "left", "right"]), rng.choice([0.25, 0.4, 0.6, 0.8])
        start, end = rng.sample([0.05, 0.3, 0.7, 0.95], 2)
        line = MIDDLE[:: rng.choice([1, -1])]
        rule = Rule("exit", ("person",), "door", line=line, toward=toward)

        site = Site(rule).play(30, actor(1, (0, start), (rng.uniform(2, 8), end), y=y))

        crosses = (start - 0.5) * (end - 0.5) < 0 and 0.3 < y < 0.7
        way = "right" if end > start else "left"
        assert len(site.opened) == (crosses and toward in (None, way))


def test_feet_that_jitter_on_a_line_do_not_cross_it():
    stops = [(0, 0.1), *((4 + n, 0.5 + 0.008 * (-1) ** n) for n in range(40)), (50, 0.1)]

    assert not Site(Rule("exit", ("person",), line=MIDDLE)).play(60, actor(1, *stops)).opened


def test_only_a_rule_for_when_armed_heeds_arming_and_its_delays():
    armed = Rule("night", ("person",), only_armed=True)
    pacing = actor(1, *((5 * n, 0.2 + 0.6 * (n % 2)) for n in range(30)))
    site = Site(PERSON, armed, arming=Arming(by_hand=ByHand(True, 0, 30)), entry_delay_s=20)

    site.play(60, pacing)

    assert [(each.label, each.entry_delay_s) for each in site.opened] == [
        ("intruder", 0),
        ("night", 20),
    ]
    assert site.opened_s == near(0, 29)
    site.set(arming=Arming(by_hand=ByHand(False, 60))).play(62, pacing)
    assert site.incidents.keys() == {("rule", "intruder")}


def test_disarming_and_arming_again_between_two_clips_ends_the_alert_and_raises_the_next():
    pacing = actor(1, *((5 * n, 0.2 + 0.6 * (n % 2)) for n in range(30)))
    site = Site(Rule("night", ("person",), only_armed=True)).play(19, pacing)

    site.set(arming=Arming(by_hand=ByHand(True, 19))).play(40, pacing)

    assert site.opened_s == near(0, 21)


def test_a_step_of_the_clock_is_no_time_spent_in_a_zone():
    site = Site(BLOCKED).play(59, van(1, (0, 0.1), (6, 0.7), (90, 0.7)))
    site.stage.shift(3600)
    site.now_s += 3600

    assert site.play(3800, van(1, (3600, 0.7), (3800, 0.7))).opened_s == near(3724)


def test_a_rule_that_could_never_be_met_says_why():
    def problem(labels=("car",), **zones):
        return blind_rule(PipelineSettings(rules=(BLOCKED,), zones=Zones(**zones)), labels)

    assert problem() == problem(ignore=(((0, 0), (0.6, 0), (0.6, 1), (0, 1)),)) == ""
    assert "masked" in problem(masks=(((0.4, 0), (1, 0), (1, 1), (0.4, 1)),))
    assert "knows no vehicle" in problem(labels=("person",))


def test_a_newcomer_who_is_doubtful_at_first_is_not_hidden_by_what_stands_there():
    poster = actor(1, (0, 0.9), (900, 0.9), confidence=0.99)
    dim = actor(2, (100, 0.1), (115, 0.4), confidence=0.5)

    site = Site(PERSON).play(200, poster, dim, actor(2, (115, 0.4), (120, 0.6)))

    assert site.opened_s == near(0, 115)


def test_what_stands_there_does_not_join_two_visitors_into_one_incident():
    parked = van(1, (0, 0.1), (6, 0.9), (900, 0.9))
    visitors = [actor(n, (100 * n, 0.1), (100 * n + 6, 0.6)) for n in (2, 3, 4)]

    site = Site(Rule("any", ("person", "vehicle"))).play(500, parked, *visitors)

    assert site.opened_s == near(0, 200, 300, 400)


def test_somebody_who_joins_one_who_stands_about_is_the_same_incident():
    first, second = actor(1, (0, 0.1), (6, 0.9), (200, 0.9)), actor(2, (100, 0.1), (106, 0.6))

    assert Site(PERSON).play(200, first, second).opened_s == near(0)


def test_a_false_alarm_on_a_parked_car_does_not_silence_the_next_in_its_bay():
    site = Site(BLOCKED, fixed_objects=(FixedObject("vehicle", box_at(0.7)),))

    site.play(
        700, van(1, (0, 0.7), (300, 0.7), (306, 0.1)), van(2, (400, 0.1), (406, 0.7), (700, 0.7))
    )

    assert site.opened_s == near(524)


@pytest.mark.parametrize(("doubtful_s", "alerts"), [(60, 1), (400, 2)])
def test_what_is_doubtful_is_taken_for_the_same_person_but_not_for_ever(doubtful_s, alerts):
    end_s = 5 + doubtful_s
    dim = actor(2, (5, 0.9), (end_s, 0.8), confidence=0.5)
    plain = actor(1, (0, 0.1), (5, 0.3)), actor(3, (end_s, 0.1), (end_s + 5, 0.3))

    assert len(Site(PERSON).play(500, dim, *plain).opened) == alerts
