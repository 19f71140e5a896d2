"""The usual hours on scripted weeks, on the simulated sites of the benchmark, and on real video."""

import runpy
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cache
from itertools import islice
from pathlib import Path
from random import Random
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from oddframe.models.alerting.hours import UsualHours
from oddframe.models.alerting.hours_history import KEPT_DAYS
from oddframe.models.alerting.hours_week import learned_week
from oddframe.models.checkpoints.state import load_state, save_state
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import PipelineSettings, Rule
from oddframe.models.core.types import ObjectFrame, State, TrackedObject
from oddframe.models.perception.things import Thing
from oddframe.models.pipeline.engine import Engine
from oddframe.models.pipeline.rule_stage import RuleStage
from oddframe.models.pipeline.saved_states import HOURS_STATE, SavedStates
from oddframe.models.video.clip import CLIP_S, Span
from oddframe.models.video.files import read_clips
from support.data import footage

bench = SimpleNamespace(**runpy.run_path(Path(__file__).parents[3] / "benchmarks/hours.py"))
ZONE = "Europe/Berlin"
SETTINGS = PipelineSettings(timezone=ZONE, epoch_s=0)
# Day 0. The clocks go forward on day 27.
MONDAY = date(2026, 3, 2)


def at(day, hour=0.0):
    return bench.on_day(MONDAY + timedelta(day), ZONE, bench.Sighting(hour, 0)).start_s


def visit(day, hour, minutes=1.0, kind="person"):
    return bench.Timed(at(day, hour), at(day, hour) + 60 * minutes, kind)


def work(days, first=8, last=18, open_on=range(5)):
    return [visit(day, first, 60 * (last - first)) for day in days if day % 7 in open_on]


def alerts(first, end, visits, hours=None, outages=(), **settings):
    """Each one's day and hour."""
    span, settings = Span(at(first), at(end)), replace(SETTINGS, **settings)
    opened = bench.watch(hours or UsualHours(None), settings, span, visits, outages)
    times = [datetime.fromtimestamp(each, ZoneInfo(ZONE)) for each in opened]
    return [((each.date() - MONDAY).days, each.hour) for each in times]


@cache
def office():
    hours = UsualHours(None)
    alerts(0, 7, work(range(7)), hours)
    return hours.state()


def thing(now_s, kind="person", **fields):
    seen = TrackedObject(1, kind, 1.0, (0.1, 0.2, 0.3, 0.4), now_s)
    return Thing(1, seen, now_s, **{"moved": True, "moved_s": now_s} | fields)


def clip(hours, start_s, *things, armed=True, **settings):
    span = Span(start_s, start_s + CLIP_S)
    return hours.follow(things, span, replace(SETTINGS, **settings), armed=armed)


@pytest.mark.parametrize("first", range(7))
@pytest.mark.parametrize("open_on", [range(5), range(7), (6, 0, 1, 2, 3)])
def test_three_days_are_grounds_whichever_day_is_first(first, open_on):
    visits = work(range(first, first + 14), 7.5, 20, open_on)
    visits += [visit(first + 2, 1), visit(first + 3, 3.5)]

    assert alerts(first, first + 14, visits) == [(first + 3, 3)]


def test_an_alert_names_who_came_and_when():
    person = thing(at(8, 3 + 1 / 6))

    (found,) = clip(UsualHours(office()), person.since_s, person, entry_delay_s=20)

    assert (found.label, found.reason) == ("person", "a person at 03:10, when nobody comes here")
    assert (found.objects, found.entry_delay_s) == ((person.seen,), 20)


def test_clip_times_count_from_the_epoch():
    found = [clip(UsualHours(office()), 0, thing(0), epoch_s=at(8, hour)) for hour in (14, 3)]

    assert [[each.since_s for each in own] for own in found] == [[], [0]]


def test_one_visit_is_one_alert_and_a_later_one_is_another():
    hours = UsualHours(office())
    car = [visit(7, 1, 0.3, "vehicle"), visit(7, 1.6, 0.3, "vehicle")]
    driver = [visit(7, 1.01), visit(7, 1.2), visit(7, 1.55)]

    assert alerts(7, 8, [*car, *driver, visit(7, 3)], hours) == [(7, 1), (7, 3)]


def test_a_visit_that_a_rule_has_told_of_raises_no_second_alert():
    hours, now_s = UsualHours(office()), at(8, 3)
    span = Span(now_s, now_s + CLIP_S)

    assert not hours.follow([thing(now_s)], span, SETTINGS, armed=True, ruled={"person"})
    assert not clip(hours, span.end_s, thing(span.end_s), thing(span.end_s, "vehicle"))
    assert clip(hours, now_s + 1800, thing(now_s + 1800))


@pytest.mark.parametrize("only_armed", [False, True])
def test_only_a_rule_for_when_armed_takes_the_place_of_the_hours(only_armed):
    stage = RuleStage(SavedStates({HOURS_STATE: SavedStates({}, 0).stamped(office())}, 0))
    rule = Rule("intruder", ("person",), only_armed=only_armed)
    settings = replace(SETTINGS, rules=(rule,), epoch_s=at(8, 3))
    steps = [TrackedObject(1, "person", 1.0, (x, 0.2, x + 0.1, 0.5), x, True) for x in (0.1, 0.4)]
    frames = [ObjectFrame(each.detected_s, (each,), True) for each in steps]
    seen = SimpleNamespace(clip=SimpleNamespace(span=Span(0, CLIP_S)), objects=frames)

    stage.pace(settings, 0)
    broken, untimely = stage.check(seen, settings, tampered=False)

    assert (len(broken), len(untimely)) == (1, not only_armed)


def test_a_person_alerts_beside_a_road_that_is_always_busy():
    road = [visit(0, 0, 5 * 1440, "vehicle")]

    assert alerts(0, 5, [*road, visit(4, 3)]) == [(4, 3)]


def test_who_stays_late_is_no_intruder():
    assert alerts(7, 9, [visit(7, 8, 18 * 60)], UsualHours(office())) == []


def test_what_stands_still_is_no_visit():
    hours, now_s = UsualHours(office()), at(8, 3)
    poster = thing(now_s, moved=False, looks=9, stirs=1, stirred_s=now_s)
    parked = thing(now_s, "vehicle", moved_s=now_s - 60, stirred_s=now_s)
    approaching = thing(now_s, moved=False, looks=2, stirs=2, stirred_s=now_s)

    assert not clip(hours, now_s, poster, parked, thing(now_s, "animal"))
    assert not hours.state().arrays["present"][-1].any()
    assert clip(hours, now_s + CLIP_S, approaching)


def test_disarmed_it_learns_in_silence_and_arming_begins_a_visit():
    hours, now_s = UsualHours(office()), at(8, 3)

    assert not clip(hours, now_s, thing(now_s), armed=False)
    assert hours.state().arrays["present"][-1].any()
    assert clip(hours, now_s + CLIP_S, thing(now_s))
    assert not clip(hours, now_s + 2 * CLIP_S, thing(now_s), armed=False)


def test_frozen_it_alerts_every_night_and_learns_nothing():
    hours, cleaner = UsualHours(office()), [visit(day, 2) for day in range(7, 14)]

    assert len(alerts(7, 14, cleaner, hours, frozen=True)) == 7
    assert hours.state().arrays["days"].tolist() == office().arrays["days"].tolist()


@pytest.mark.parametrize("seed", range(4))
def test_a_cleaner_whose_time_wanders_is_learned_and_hides_no_other_hour(seed):
    rng = Random(seed)
    cleaner = [visit(day, rng.uniform(0.5, 2), 30) for day in range(21)]

    *early, last = alerts(0, 21, [*work(range(21)), *cleaner, visit(15, 4.2)])

    assert last == (15, 4)
    assert len(early) <= 1


def test_a_weekly_cleaner_is_learned_for_that_weekday_only():
    cleaner = [visit(day, 2, 45) for day in range(4, 35, 7)]

    found = alerts(0, 35, [*work(range(35)), *cleaner, visit(30, 2.2)])

    assert found == [(4, 2), (11, 2), (30, 2)]


def test_a_new_cleaner_is_learned_in_three_nights_however_long_it_was_quiet():
    cleaner = [visit(day, 2, 30) for day in range(35, 49) if day % 7 < 5]

    assert alerts(0, 49, work(range(49)) + cleaner) == [(35, 2), (36, 2), (37, 2)]


@pytest.mark.parametrize("per_day", [1, 1 / 7])
@pytest.mark.parametrize(("first", "second"), [(2, 3), (3, 4), (3, 10)])
def test_one_intruder_does_not_make_the_night_usual(first, second, per_day):
    visits = [*work(range(11)), visit(first, 2.5, 60), visit(second, 3)]

    assert (second, 3) in alerts(0, 11, visits, false_alerts_per_day=per_day)


def test_time_offline_is_not_quiet():
    hours, outages = UsualHours(None), [Span(at(day, 2), at(day, 4)) for day in range(9)]

    assert alerts(0, 10, [visit(9, 0.5), visit(9, 3)], hours, outages) == [(9, 0)]
    assert [hour is None for hour in learned_week(hours.state(), ZONE, 1).people[0][1:5]] == [
        *(False, True, True, False)
    ]


def test_the_hours_follow_the_wall_clock_through_daylight_saving():
    baker = [visit(day, 4, 10) for day in range(14, 35)]

    assert alerts(14, 35, [*baker, visit(28, 5.3), visit(31, 2.7)]) == [(28, 5), (31, 2)]


@pytest.mark.parametrize("closed", [range(9, 10), range(7, 21), range(3, 17), range(14)])
def test_the_return_to_work_is_no_storm(closed):
    days = [day for day in range(28) if day not in closed and day % 7 < 5]
    staff = [visit(day, 8 + 0.7 * place) for day in days for place in range(14)]

    found = alerts(0, 28, [*staff, visit(closed.stop + 2, 3)])

    assert (closed.stop + 2, 3) in found
    # It cannot know a place that it has only seen closed.
    assert len(found) <= (1 if closed.start else 5)


@pytest.mark.parametrize("site", ["office", "shop", "yard", "pump_house"])
def test_a_simulated_site_has_its_intruders_alerted_within_the_setting(site):
    runs = [bench.simulate(getattr(bench, site), run, 1) for run in range(2)]
    rare = [bench.simulate(getattr(bench, site), run, 1 / 7) for run in range(2)]

    assert sum(len(run.missed_s) for run in runs) <= 0.15 * sum(run.intruders for run in runs)
    assert max(len(run.false_s) / run.days for run in runs) <= 0.6
    assert sum(len(run.false_s) for run in rare) <= sum(run.days for run in rare) / 7


def test_a_street_that_is_never_quiet_is_silent():
    rng = Random(0)
    passers = [visit(0, each.hour) for each in bench.passing(rng, 0, 10 * 24, 3)]

    assert alerts(0, 10, passers) == []


@pytest.mark.parametrize(("by_s", "announced"), [(-3600, True), (3600, True), (-3600, False)])
def test_an_alert_goes_on_across_a_clock_step(by_s, announced):
    hours, now_s = UsualHours(office()), at(8, 3)
    (before,) = clip(hours, now_s, thing(now_s))
    if announced:
        hours.shift(by_s)

    (after,) = clip(hours, now_s + by_s + CLIP_S, thing(now_s + by_s))

    assert (after.reason, after.since_s) == (before.reason, pytest.approx(now_s + by_s))


def test_a_gap_in_the_video_does_not_double_an_alert():
    hours, now_s = UsualHours(office()), at(8, 3)

    assert clip(hours, now_s, thing(now_s))
    assert not clip(hours, now_s + 2 * CLIP_S, thing(now_s))


@pytest.mark.parametrize("wrong_s", [0.0, 4e9])
def test_a_clock_that_was_wrong_by_years_costs_nothing(wrong_s):
    hours = UsualHours(office())
    clip(hours, wrong_s, thing(wrong_s))

    assert alerts(7, 8, [visit(7, 3), visit(7, 14)], UsualHours(hours.state())) == [(7, 3)]


def test_the_week_is_shown_in_any_zone_from_the_same_state():
    berlin, tokyo = (learned_week(office(), zone, 1) for zone in (ZONE, "Asia/Tokyo"))

    def busy(week):
        return [place for place, hour in enumerate(week.people[3]) if hour.chance > 0.7]

    assert (busy(berlin), busy(tokyo)) == ([*range(8, 18)], [0, 1, *range(16, 24)])
    assert (berlin.people[2][3].alerts, berlin.people[2][14].alerts) == ("all", "never")


def test_progress_counts_the_time_that_was_watched():
    hours = UsualHours(None)
    fresh = learned_week(hours.state(), None, 1)
    alerts(0, 2, [], hours, [Span(at(0, 6), at(0, 18))])
    week = learned_week(hours.state(), ZONE, 1)

    assert (fresh.progress, week.progress, learned_week(office(), ZONE, 1).progress) == (0, 0.5, 1)
    assert week.people == week.vehicles == [[None] * 24] * 7


def test_the_state_is_bounded_and_outlasts_a_restart(tmp_path):
    hours = UsualHours(None)
    alerts(0, 60, work(range(60)), hours)
    save_state(tmp_path / "state", hours.state())
    loaded = UsualHours(load_state(tmp_path / "state")).state()

    assert len(loaded.arrays["days"]) == KEPT_DAYS
    assert (tmp_path / "state").stat().st_size < 25_000
    assert learned_week(loaded, ZONE, 1) == learned_week(hours.state(), ZONE, 1)


@pytest.mark.parametrize("name", ["days", "watched_s", "present"])
@pytest.mark.parametrize("spoil", [lambda a: a[1:], lambda a: a[..., None], lambda a: None])
def test_a_state_of_the_wrong_shape_is_refused(name, spoil):
    arrays = {**office().arrays, name: spoil(office().arrays[name])}

    with pytest.raises(UserError, match="damaged"):
        UsualHours(State({key: array for key, array in arrays.items() if array is not None}))


@pytest.mark.parametrize(("name", "value"), [("days", 2**40), ("watched_s", -1)])
def test_a_state_with_impossible_numbers_is_refused(name, value):
    with pytest.raises(UserError, match="damaged"):
        UsualHours(State({**office().arrays, name: np.full_like(office().arrays[name], value)}))


def test_a_real_intruder_is_silent_at_14_and_alerts_at_3():
    clips = list(islice(read_clips(footage("field/incidents/yard.mp4")), 7))
    engine = Engine(device="cpu")
    try:
        engine.load_object_detector()
    except UserError as error:
        pytest.skip(str(error))

    (alert,) = bench.replay(engine, clips, 3)

    assert alert.reason == "a person at 03:00, when nobody comes here"
    assert {each.kind for each in alert.objects} == {"person"}
    assert bench.replay(engine, clips, 14) == []
