"""A real further process, with the test playing the first."""

import signal
import sys
import time
from contextlib import contextmanager

import pytest

from oddframe.service.bus.linked import bus_methods
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import Settings
from oddframe.service.processes import supervisor as module
from oddframe.service.processes.supervisor import RESTARTING, Supervisor, SupervisorTiming
from oddframe.service.runtime.loop import loop_faults
from support.programs import wait_for


@contextmanager
def supervised(folder, **timing):
    bus, cameras = MemoryBus(), [Camera(id="door", url="demo:", detectors=["scene"])]
    settings, methods = Settings(data_dir=folder, object_model="none"), bus_methods(bus)
    supervisor = Supervisor(
        "process 2",
        settings,
        bus,
        lambda: cameras,
        {**methods, "owing": list},
        SupervisorTiming(**timing),
    )
    supervisor.start()
    try:
        yield supervisor, bus
    finally:
        supervisor.stop()
        supervisor.join(time.monotonic() + 10)


def details(bus):
    return [getattr(report, "detail", "") for report in bus.streams.reports()]


def test_one_that_hangs_is_replaced_and_its_cameras_say_so_meanwhile(tmp_path):
    with supervised(tmp_path, hung_s=2) as (supervisor, bus):
        assert not supervisor.readiness("inference").ready
        wait_for(lambda: supervisor.readiness("inference").ready, 60)
        hung, spent_s = supervisor.process, supervisor.cpu_seconds()["all"]

        hung.send_signal(signal.SIGSTOP)
        wait_for(lambda: RESTARTING in details(bus))

        assert hung.poll() == -signal.SIGKILL
        state = supervisor.readiness("inference")
        assert state.ready
        assert state.problems == ("process 2 does not answer, and is being started again",)
        bus.streams.take_scores(0)
        assert wait_for(lambda: bus.streams.take_scores(0), 60)[0].camera == "door"
        assert RESTARTING not in details(bus)
        assert supervisor.cpu_seconds()["all"] > 1.5 * spent_s
        successor = supervisor.process
    assert successor.poll() == 0


@pytest.mark.parametrize(("step", "replaced"), [("time.sleep(99)", True), ("1 / 0", False)])
def test_a_stuck_thread_ends_it_and_a_failing_one_is_only_told(
    tmp_path, monkeypatch, step, replaced
):
    script = f"""import time
from oddframe.service.processes.child import main
from oddframe.service.runtime.loop import Loop
Loop("count", lambda: {step}, stuck_s=1).start()
main()"""
    monkeypatch.setattr(module, "_COMMAND", (sys.executable, "-c", script))
    with supervised(tmp_path, hung_s=1) as (supervisor, bus):
        wait_for(lambda: "process 2 running: it cannot count" in str(loop_faults()), 60)
        first = supervisor.process
        wait_for(lambda: first.poll() if replaced else bus.streams.take_scores(0))
        assert (first.poll() is not None) == replaced


def test_one_that_cannot_start_is_tried_again_and_makes_the_service_unhealthy(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(module, "_COMMAND", ("false",))
    with supervised(tmp_path, tick_s=0.05, longest_pause_s=0.1) as (supervisor, bus):
        wait_for(lambda: "cannot keep process 2 running: it has failed" in str(loop_faults()))
        assert details(bus) == [RESTARTING]
        assert not supervisor.readiness("ingest").ready
