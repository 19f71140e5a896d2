import random

import pytest

from oddframe.service.runtime.clock import BELIEVED_AFTER_S, MAX_PERIODS, STEP_S
from support.machine_clock import DAY_S, HOUR_S, Machine

START_S = 1.8e9
MONTH_S = 30 * DAY_S
STEPS_S = (10, HOUR_S, 40 * DAY_S, 365 * DAY_S)


def restart(machine, clock, off_s=0, wall_s=None):
    stored = clock.periods()
    machine.wait(off_s)
    machine.wall_s = machine.wall_s if wall_s is None else wall_s
    clock = machine.clock()
    clock.resume(stored)
    return clock


@pytest.mark.parametrize("seed", range(30))
def test_it_stays_near_the_wall_and_goes_back_only_in_a_counted_step(seed):
    rng, machine = random.Random(seed), Machine(START_S)
    clock = machine.clock()
    last_s, steps, even_s = clock.now(), 0, clock.now()
    for _ in range(300):
        machine.wait(waited_s := rng.choice((0, 0.01, 1, 30, HOUR_S)))
        machine.wall_s += rng.choice((0, 0, 0.2, 3, 4.9, *STEPS_S)) * rng.choice((1, -1))
        now_s = clock.now()

        assert -1e-5 <= now_s - machine.wall_s <= STEP_S + 0.5
        assert clock.steps > steps or now_s >= last_s - 1e-5
        assert abs(now_s - clock.stepped_s - even_s - waited_s) <= 2 * STEP_S
        last_s, steps, even_s = now_s, clock.steps, now_s - clock.stepped_s


@pytest.mark.parametrize("seed", range(60))
def test_nothing_expires_before_it_is_really_old(seed):
    """Steps come at any time. A clock that is wrong at a start is set right within hours."""
    rng, machine = random.Random(seed), Machine(START_S)
    clock, stamps, age_s = machine.clock(), [], rng.choice((HOUR_S, DAY_S, MONTH_S))
    stepped_ahead = False
    for _ in range(40):
        what, error_s = rng.random(), rng.choice(STEPS_S) * rng.choice((1, -1))
        if what < 0.2:
            machine.wall_s += error_s
            stepped_ahead |= error_s > 0
        elif what < 0.4:
            clock = restart(machine, clock, rng.choice((1, DAY_S, 40 * DAY_S)))
        elif what < 0.6:
            # Or it would look like a step that was corrected, and then real downtime.
            right_s, error_s = machine.wall_s, abs(error_s) if stepped_ahead else error_s
            clock = restart(machine, clock, wall_s=rng.choice((0, right_s + error_s)))
            stamps.append((clock.now(), machine.ticks_s))
            machine.wait(wrong_s := rng.choice((10, HOUR_S)))
            expiry = clock.expiry(age_s)
            assert all(machine.ticks_s - t >= age_s for at, t in stamps if at in expiry)
            if rng.random() < 0.5:
                clock = restart(machine, clock, wall_s=right_s + wrong_s)
            machine.wall_s = right_s + wrong_s
        for _ in range(2):
            stamps.append((clock.now(), machine.ticks_s))
            machine.wait(rng.choice((1, 600, HOUR_S, 7 * HOUR_S, 9 * DAY_S)))
            expiry = clock.expiry(age_s)
            ranges = list(expiry.ranges_us())
            for stamp_s, ticks_s in stamps:
                assert stamp_s not in expiry or machine.ticks_s - ticks_s >= age_s
                assert (stamp_s in expiry) == any(a <= stamp_s * 1e6 < b for a, b in ranges)

    machine.wait(age_s + BELIEVED_AFTER_S)
    machine.wall_s += 3650 * DAY_S
    clock.now()
    machine.wait(age_s + 100)
    assert all(stamp_s in clock.expiry(age_s) for stamp_s, _ in stamps)


@pytest.mark.parametrize("boots_in_1970", [False, True])
def test_real_downtime_counts_after_a_while(boots_in_1970):
    machine = Machine(START_S)
    clock = machine.clock()
    machine.wait(DAY_S)
    clock = restart(machine, clock, 40 * DAY_S, 0 if boots_in_1970 else None)
    assert ("set back" if boots_in_1970 else "40 days later") in clock.problem
    machine.wait(30)
    machine.wall_s = START_S + 41 * DAY_S
    clock.now()

    machine.wait(BELIEVED_AFTER_S - 60)
    assert START_S not in clock.expiry(MONTH_S)
    machine.wait(120)
    assert START_S in clock.expiry(MONTH_S)
    assert START_S not in clock.expiry(2 * MONTH_S)
    assert not clock.problem


def test_what_a_clock_that_was_ahead_stamped_expires_on_time():
    machine = Machine(START_S + 365 * DAY_S)
    clock = machine.clock()
    machine.wait(DAY_S)
    stamp_s = clock.now()
    machine.wait(DAY_S)
    machine.wall_s = START_S
    assert "set back by 367 days" in clock.problem

    machine.wait(28.9 * DAY_S)
    assert stamp_s not in clock.expiry(MONTH_S)
    machine.wait(0.2 * DAY_S)
    assert stamp_s in clock.expiry(MONTH_S)


def test_a_plain_restart_is_not_reported_and_the_periods_have_a_bound():
    machine = Machine(START_S)
    clock = machine.clock()
    for _ in range(MAX_PERIODS + 5):
        machine.wait(10)
        clock = restart(machine, clock, HOUR_S)
        assert not clock.problem
    clock.resume(before := clock.periods())

    assert clock.periods() == before
    assert len(before) == MAX_PERIODS
