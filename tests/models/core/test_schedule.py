import random
from datetime import datetime

import pytest

from oddframe.models.core.schedule import DAY_MINUTES, WEEK_MINUTES, Arming, ByHand, Schedule

NIGHTS = Schedule(tuple((day * DAY_MINUTES + 18 * 60, 13 * 60) for day in range(7)), "UTC")


def at(text):
    return datetime.fromisoformat(f"2026-05-{text}Z").timestamp()


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kathmandu", "Australia/Lord_Howe"])
def test_the_next_change_is_the_first_minute_that_differs_also_when_the_clocks_move(zone):
    rng = random.Random(zone)
    for eve in ("2026-03-28", "2026-04-04", "2026-10-03", "2026-10-24") * 3:
        sunday_night = 6 * DAY_MINUTES + rng.randrange(60, 200)
        periods = [(sunday_night, rng.randint(1, 90))]
        periods += [(day * DAY_MINUTES + rng.randrange(1440), 300) for day in range(7)]
        schedule = Schedule(tuple(periods), zone)
        now_s = datetime.fromisoformat(f"{eve}T12:00Z").timestamp() + rng.uniform(0, 50_000)

        minutes_s = (60 * (now_s // 60 + n) for n in range(1, WEEK_MINUTES))
        first_s = next(s for s in minutes_s if schedule.covers(s) != schedule.covers(now_s))
        assert schedule.next_change(now_s) == first_s


def test_disarming_by_hand_lasts_until_the_schedule_next_changes():
    arming = Arming(NIGHTS, ByHand(False, at("04T22:00")))

    assert arming.by_hand_until_s == at("05T07:00")
    times = ("04T22:01", "05T06:59", "05T12:00", "05T18:00")
    assert [arming.armed_at(at(each)) for each in times] == [False, False, False, True]


def test_arming_by_hand_waits_for_the_exit_delay_and_then_for_the_schedule():
    arming = Arming(NIGHTS, ByHand(True, at("04T15:00"), 30))

    times = ("04T15:00:29", "04T15:00:30", "04T23:00", "05T07:00")
    assert [arming.armed_at(at(each)) for each in times] == [False, True, True, False]


@pytest.mark.parametrize("schedule", [None, Schedule(((0, WEEK_MINUTES),)), Schedule(())])
def test_without_a_change_of_schedule_what_was_set_by_hand_lasts(schedule):
    assert Arming(schedule).armed_at(at("04T12:00")) == (schedule != Schedule(()))
    for armed in (False, True):
        assert Arming(schedule, ByHand(armed, at("04T12:00"))).armed_at(at("30T12:00")) == armed


def test_a_clock_that_is_set_back_does_not_lengthen_the_exit_delay():
    arming = Arming(None, ByHand(True, at("04T15:00"), 30))

    times = ("04T14:00", "04T14:59:55", "04T15:00:29")
    assert [arming.armed_at(at(each)) for each in times] == [True, False, False]
