"""`oddframe bench` with real processes and real RTSP."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import psutil
import pytest

from oddframe.models.core import timing
from oddframe.service.bench.footage import reel
from oddframe.service.bench.motion import find_motion
from oddframe.service.bench.stages import REST, stage_seconds
from support.checkpoints import window_checkpoint
from support.media import write_video
from support.programs import program, wait_for
from support.service import ODDFRAME, clean_environment, oddframe


@contextmanager
def bench(folder, *options, **variables):
    program("mediamtx")
    video = write_video(folder / "a.mp4", 20)
    cached = reel([video], 1.0)
    (folder / "tmp").mkdir()
    variables |= {"TMPDIR": folder / "tmp"}
    command = [*ODDFRAME, "bench", video, *options]
    with subprocess.Popen(
        command,
        env=clean_environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell ignores SIGINT for its background jobs, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            cached.unlink()


def test_a_fixed_trial_counts_every_stage_and_ignores_the_users_settings(tmp_path):
    mine = window_checkpoint(tmp_path / "mine")
    (config := tmp_path / "site.yml").write_text(
        "cameras: {yard: {url: 'rtsp://127.0.0.1/x', rules: {intruder: {object: person}}}}"
    )
    options = "--cameras", "1", "--seconds", "3.2", "--json", "--detector", mine, "--config", config
    # `serve` would refuse to start with this role and no Redis.
    with bench(tmp_path, *options, ODDFRAME_ROLE="ingest", ODDFRAME_OBJECT_MODEL=None) as process:
        output, errors = process.communicate(timeout=600)

    if "could not be downloaded" in errors:
        pytest.skip("needs the X-CLIP backbone")
    assert process.returncode == 0, errors
    figures = json.loads(output)
    trial = figures["trial"]
    assert (figures["transport"], figures["footage"], trial["cameras"]) == ("rtsp", "videos", 1)
    assert trial["lag_p95_s"] > 0
    assert (figures["checkpoints"], figures["rules"]) == (["mine"], ["intruder"])
    assert "Traceback" not in errors
    if find_motion():
        assert figures["cpu_times_motion"] == trial["cores"] / figures["motion_cores_per_camera"]
    idle = {stage for stage, cores in trial["stage_cores"].items() if cores <= 0}
    assert idle <= {"evidence video"}
    assert len(trial["memory_mb_by_tenth"]) == 10


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopping_it_leaves_no_process_and_no_folder(tmp_path, number):
    with bench(tmp_path, "--cameras", "1", "--seconds", "600") as process:
        parent = psutil.Process(process.pid)

        def started():
            children = parent.children()
            return any("serve" in each.cmdline() for each in children) and children

        children = wait_for(started, 120)
        time.sleep(0.2)
        process.send_signal(number)
        _, errors = process.communicate(timeout=60)

    assert process.returncode == 128 + number
    assert "Traceback" not in errors
    assert len(children) == 2
    assert not [each for each in children if each.is_running()]
    assert not list((tmp_path / "tmp").glob("oddframe-*"))


def test_too_many_cameras_are_refused():
    result = oddframe("bench", "--cameras", 5000)

    assert result.returncode == 1
    assert "up to 1024" in result.stderr


def burn(seconds):
    until_s = time.thread_time() + seconds
    while time.thread_time() < until_s:
        pass


@pytest.fixture
def spent(monkeypatch):
    """Starts the timers for one test. Gives the seconds by stage since then."""
    monkeypatch.setattr(timing, "_started", Event())
    timing.start_timing()
    before = stage_seconds()
    return lambda: {stage: now - before[stage] for stage, now in stage_seconds().items()}


@pytest.mark.skipif(sys.platform != "linux", reason="needs threads' CPU clocks")
def test_a_call_counts_while_it_is_still_running(spent):
    with timing.timed("backbone"):
        burn(0.05)

        assert spent()["backbone"] >= 0.05


def test_inner_and_pooled_work_counts_once_for_its_own_stage(spent):
    with timing.timed("backbone"):
        burn(0.02)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(timing.timed("backbone")(burn), 0.1).result()
        timing.timed("cropping")(burn)(0.2)
    burn(0.01)

    spent_s = spent()
    assert 0.12 <= spent_s["backbone"] < 0.32
    assert spent_s["cropping"] >= 0.2
    assert spent_s["decoding"] == 0 < spent_s[REST]
