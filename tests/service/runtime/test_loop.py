from contextlib import contextmanager
from threading import Event

import pytest

from oddframe.service.runtime.loop import Loop, OutageError, loop_faults
from support.programs import wait_for


@contextmanager
def started(step, **options):
    loop = Loop("count sheep", step, 0.01, **options)
    loop.start()
    try:
        yield loop
    finally:
        loop.stop()
        loop.join(5)
    assert loop.fault == ""


@pytest.mark.parametrize(
    ("error", "vital", "fault"),
    [
        (KeyError("secret"), False, "cannot count sheep: see the log"),
        (OutageError("the gate is shut"), False, ""),
        (PermissionError(13, "Permission denied", "clips/0"), False, ""),
        (OutageError("the gate is shut"), True, "cannot count sheep: the gate is shut"),
    ],
)
def test_a_loop_reports_a_failure_and_outlives_it(error, vital, fault):
    mended = Event()

    def step():
        if not mended.is_set():
            raise error

    with started(step, vital=vital) as loop:
        wait_for(lambda: loop.problem)
        assert loop.fault == fault
        mended.set()
        wait_for(lambda: not (loop.problem or loop.fault))


def test_a_stuck_loop_fails_the_health_check_until_it_goes_on():
    freed = Event()
    with started(freed.wait, stuck_s=0.2) as loop:
        wait_for(lambda: "cannot count sheep: it has been stuck for over 0.2 s" in loop_faults())
        freed.set()
        wait_for(lambda: not loop.fault)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_dead_thread_fails_the_health_check():
    with started(exit) as loop:
        wait_for(lambda: "has died" in loop.fault)


def test_stopping_runs_one_more_step_and_then_the_ending():
    calls = []
    with started(lambda: calls.append("step"), on_stop=lambda: calls.append("end")) as loop:
        loop.pause_s = None
        wait_for(lambda: calls)
        calls.append("stop")

    assert calls[calls.index("stop") :][-2:] == ["step", "end"]
