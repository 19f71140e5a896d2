import logging
import signal
import subprocess
import sys
import threading
import time
from base64 import b64decode
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from urllib.parse import quote

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from oddframe.models.video.decoder import Decoder
from oddframe.service.bus.base import BusError
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.config.camera import Camera
from oddframe.service.config.source import parse_source
from oddframe.service.ingest.connection import Timeouts, connect
from oddframe.service.ingest.failures import CameraError
from oddframe.service.ingest.role import IngestRole
from support import cameras
from support.media import write_video
from support.programs import free_port, wait_for
from support.rtsp import mediamtx, publish

PASSWORD = "p@ss/#?%41 $x"
QUICK = Timeouts(offline_s=1.5, first_retry_s=0.05, longest_retry_s=0.2)


class Ingest(MemoryBus):
    """A running role, on a bus that keeps every clip and can stall or fail."""

    def __init__(self, timeouts, urls, node):
        super().__init__()
        self.streams.put_clip = self.put_clip
        self.clips = []
        self.flowing = threading.Event()
        self.flowing.set()
        self.broken = False
        self.registry = CollectorRegistry()
        self.listed = [
            url if isinstance(url, Camera) else Camera(id=name, url=str(url))
            for name, url in urls.items()
        ]
        self.role = IngestRole(self, lambda: self.listed, self.registry, timeouts, 0.05, node=node)

    def put_clip(self, item):
        self.flowing.wait()
        if self.broken:
            raise BusError("down")
        self.clips.append(item)
        return 0

    def report(self, camera, status):
        def find():
            return [r for r in self.streams.reports() if (r.camera, r.status) == (camera, status)]

        return wait_for(find)[0]

    def count(self, name, camera):
        return self.registry.get_sample_value(f"oddframe_{name}_total", {"camera": camera})

    def next_clips(self, camera, count=1):
        skip = len(self.clips)

        def fresh():
            return [item.clip for item in self.clips[skip:] if item.camera == camera]

        wait_for(lambda: len(fresh()) >= count)
        return fresh()


@pytest.fixture
def ingest():
    started = []

    def start(timeouts=QUICK, node=None, **urls):
        started.append(Ingest(timeouts, urls, node))
        started[-1].role.start()
        return started[-1]

    began_s = time.time()
    yield start
    for running in started:
        running.flowing.set()
        running.role.stop()
        for camera in {item.camera for item in running.clips}:
            spans = [item.clip.span for item in running.clips if item.camera == camera]
            assert began_s < spans[0].start_s < spans[-1].end_s < time.time() + 0.2
            assert all(one.end_s <= two.start_s for one, two in pairwise(spans))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", 20, keyframe_every=5)


def test_decoding_that_falls_behind_skips_ahead_and_says_why(ingest, video, monkeypatch, caplog):
    decode = Decoder.decode
    monkeypatch.setattr(Decoder, "decode", lambda *args: time.sleep(0.3) or decode(*args))
    with mediamtx() as rtsp, publish(video, rtsp.url()):
        running = ingest(replace(QUICK, lag_s=1), yard=rtsp.url())
        wait_for(lambda: "decoding is slower than the video" in caplog.text)
        assert running.count("frames_skipped", "yard") > 0
        monkeypatch.setattr(Decoder, "decode", decode)
        wait_for(lambda: running.next_clips("yard")[-1].index > 0)
        assert running.count("reconnects", "yard") == 0


def test_a_camera_whose_keyframes_alone_survive_is_offline(ingest, video, monkeypatch):
    decode = Decoder.decode

    def lossy(*args):
        return [replace(each, damaged=not each.frame.key_frame) for each in decode(*args)]

    with mediamtx() as rtsp, publish(video, rtsp.url()):
        running = ingest(yard=rtsp.url())
        running.report("yard", "online")
        monkeypatch.setattr(Decoder, "decode", lossy)
        assert "intact" in running.report("yard", "offline").detail


def test_each_codec_over_rtsp_with_a_password(ingest, tmp_path):
    codecs = {"h264": "libx264", "hevc": "libx265", "mjpeg": "mjpeg"}
    with mediamtx(username="cam", password="p@ss#$x") as rtsp, ExitStack() as publishers:
        for name, codec in codecs.items():
            path = write_video(tmp_path / f"{name}.mp4", 20, codec=codec, keyframe_every=5)
            publishers.enter_context(publish(path, rtsp.url(name)))
        login = {"username": "cam", "password": "p@ss#$x"}
        running = ingest(**{name: Camera(id=name, url=rtsp.url(name), **login) for name in codecs})

        for name in codecs:
            wait_for(lambda name=name: any(item.camera == name for item in running.clips))
            report = running.report(name, "online")
            assert (report.codec, report.width, report.height) == (name, 160, 120)
            assert running.count("frames", name) > 0
            assert running.count("frames_damaged", name) == 0
        assert {item.clip.frames.shape for item in running.clips} == {(16, 180, 160)}


def test_a_dead_camera_holds_up_nobody_and_joins_and_rejoins_unaided(ingest, video):
    port = free_port()
    running = ingest(late=f"rtsp://127.0.0.1:{port}/cam", other="demo:")
    assert "refused" in running.report("late", "offline").detail
    running.next_clips("other")
    assert running.role.readiness().ready

    for _ in range(2):
        with mediamtx(port=port) as rtsp, publish(video, rtsp.url()):
            running.report("late", "online")
            running.next_clips("late")
        running.report("late", "offline")
    assert running.count("reconnects", "late") >= 2


def test_a_camera_that_goes_silent_is_offline_and_comes_back(ingest, video):
    with mediamtx() as rtsp, publish(video, rtsp.url()):
        running = ingest(replace(QUICK, read_s=1), cam=rtsp.url())
        running.next_clips("cam")
        rtsp.process.send_signal(signal.SIGSTOP)
        try:
            silent_from_s = time.time()
            running.report("cam", "offline")
            wait_for(lambda: running.count("reconnects", "cam"))
            assert all(item.clip.span.start_s < silent_from_s + 1 for item in running.clips)
        finally:
            rtsp.process.send_signal(signal.SIGCONT)
        running.report("cam", "online")


def test_the_default_patience_says_offline_within_fifteen_seconds():
    assert Timeouts().offline_s + 2 <= 15


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_server_that_says_nothing_is_retried_and_leaks_nothing(ingest, caplog, scheme):
    caplog.set_level(logging.DEBUG)
    with cameras.server(cameras.silent) as server:
        url = f" {scheme}://admin:hunter2@127.0.0.1:{server.port}/v?token=hunter3"
        running = ingest(replace(QUICK, open_s=0.3), cam=url)
        wait_for(lambda: len(server.requests) >= 3)
        report = running.report("cam", "offline")

    assert "does not answer" in report.detail
    assert "does not answer" in caplog.text
    assert "hunter" not in caplog.text + str(report) + generate_latest(running.registry).decode()
    assert not running.clips


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_the_exact_password_is_sent_and_a_refusal_is_retried_soon_only_once(ingest, scheme):
    with cameras.server(cameras.refuses_login) as server:
        place = f"127.0.0.1:{server.port}/v"
        running = ingest(
            replace(QUICK, offline_s=600, first_login_retry_s=0.05),
            field=Camera(id="field", url=f"{scheme}://{place}", username="a", password=PASSWORD),
            url=f"{scheme}://a:{quote(PASSWORD, safe='')}@{place}",
        )
        for camera in ("field", "url"):
            assert "refused the login" in running.report(camera, "offline").detail
        time.sleep(3 * QUICK.longest_retry_s)

    logins = filter(None, (cameras.header(lines, "Authorization") for lines in server.requests))
    assert [b64decode(login.split()[1]).decode() for login in logins] == [f"a:{PASSWORD}"] * 4


def test_one_passing_refusal_is_retried_early_and_is_not_offline(ingest, caplog):
    stream, refused = cameras.mjpeg(), []

    def respond(lines, send, state):
        if refused:
            return stream(lines, send, state)
        refused.extend(filter(None, [cameras.header(lines, "Authorization")]))
        return cameras.refuses_login(lines, send, state)

    with cameras.server(respond) as server:
        running = ingest(Timeouts(offline_s=60), cam=f"http://a:b@127.0.0.1:{server.port}/v")
        running.report("cam", "online")

    assert "refused the login" in caplog.text
    assert "is offline" not in caplog.text


def test_a_stream_that_flaps_is_tried_promptly_every_time(ingest):
    stream, tried_s = cameras.mjpeg(), []

    def respond(lines, send, state):
        """Three tries fail, and the fourth gets a second of video."""
        tried_s.append(time.monotonic())
        if len(tried_s) % 4:
            return cameras.status("404 Not Found")(lines, send, state)
        brief = cameras.Server()
        threading.Timer(1, brief.closing.set).start()
        return stream(lines, send, brief)

    with cameras.server(respond) as server:
        ingest(Timeouts(first_retry_s=0.05), cam=f"http://127.0.0.1:{server.port}/v")
        wait_for(lambda: len(tried_s) >= 9)

    # Pauses that went on doubling would add up to over 4 s here.
    assert tried_s[7] - tried_s[4] < 2.5


def test_a_camera_whose_keyframe_is_long_in_coming_is_waited_for(ingest, tmp_path, caplog):
    rare = write_video(tmp_path / "a.mp4", 60, keyframe_every=60)
    with mediamtx() as rtsp, publish(rare, rtsp.url()):
        time.sleep(0.5)  # The first keyframe goes by.
        running = ingest(replace(QUICK, offline_s=3.5), cam=rtsp.url())
        running.report("cam", "online")

    assert "is offline" not in caplog.text
    assert "next keyframe" in caplog.text


def test_data_without_a_usable_frame_is_offline(ingest):
    garbled = threading.Event()
    with cameras.server(cameras.mjpeg(garbled=garbled)) as server:
        running = ingest(cam=f"http://127.0.0.1:{server.port}/video.cgi")
        running.next_clips("cam")
        garbled.set()
        assert "no frame decodes" in running.report("cam", "offline").detail
        assert running.count("frames_damaged", "cam") > 0
        garbled.clear()
        running.report("cam", "online")


def test_frames_left_in_a_buffer_do_not_make_a_silent_camera_look_alive(tmp_path):
    body = write_video(tmp_path / "a.ts", 60).read_bytes()

    def respond(lines, send, state):
        send(b"HTTP/1.0 200 OK\r\n\r\n" + body)
        state.closing.wait()

    pictures = []
    with cameras.server(respond) as server:
        source = parse_source(f"http://127.0.0.1:{server.port}/live")
        with (
            connect(source, Timeouts(read_s=1)) as connection,
            pytest.raises(CameraError, match="sends no video"),
        ):
            pictures.extend(picture for some in connection for picture in some)

    assert 50 < len(pictures) < 60


def test_a_file_plays_at_its_own_speed_in_a_loop(ingest, video):
    running = ingest(cam=video)
    clips = running.next_clips("cam", 3)

    assert [clip.index for clip in clips].count(0) >= 2
    assert all(item.captured_at_s > item.clip.span.end_s - 0.2 for item in running.clips)
    assert running.count("reconnects", "cam") == 0


def test_a_stalled_or_broken_bus_costs_counted_clips_and_stops_no_decoding(ingest, tmp_path):
    running = ingest(cam=write_video(tmp_path / "a.mp4", 17))
    running.flowing.clear()
    dropped = wait_for(lambda: running.count("clips_dropped", "cam"))
    assert not running.clips

    running.broken = True
    running.flowing.set()
    wait_for(lambda: running.count("clips_dropped", "cam") >= dropped + 5)
    running.broken = False
    running.next_clips("cam")


def test_readers_follow_the_camera_list(ingest, video):
    running = ingest(cam="demo:", bad=Camera(id="bad", url=str(video), origin="api"))
    assert "must start with rtsp" in running.report("bad", "offline").detail
    assert running.next_clips("cam")[0].width == 640
    [reader] = [thread for thread in threading.enumerate() if thread.name == "read camera cam"][-1:]

    running.listed = [Camera(id="cam", url="demo:", name="Renamed")]
    wait_for(lambda: running.count("frames", "bad") is None)
    assert reader.is_alive()

    running.listed = [Camera(id="cam", url=str(video))]
    wait_for(lambda: running.clips[-1].clip.width == 160 and not reader.is_alive())

    running.listed = []
    wait_for(lambda: b"camera=" not in generate_latest(running.registry))


@pytest.mark.parametrize("node", [None, "garage"])
def test_a_pinned_camera_is_opened_on_its_node_alone(ingest, node):
    pins = {"free": None, "garage": "garage", "roof": "roof"}
    listed = {id: Camera(id=id, url="demo:", node=pin) for id, pin in pins.items()}
    running = ingest(node=node, **listed)
    expected = {"free", node or "free"}
    for camera in expected:
        running.next_clips(camera)

    assert {item.camera for item in running.clips} == expected
    assert {report.camera for report in running.streams.reports()} == expected


def test_a_new_camera_under_an_old_id_gets_none_of_the_old_video(ingest):
    running = ingest(door=Camera(id="door", url="demo:", key="door-" + "1" * 12))
    running.next_clips("door")
    old = running.role._buffers()["door"]

    running.listed = [Camera(id="door", url="demo:", key="door-" + "2" * 12)]

    wait_for(lambda: running.role._buffers()["door"] is not old)


def test_the_threads_are_supervised(ingest, monkeypatch):
    from oddframe.service.runtime.loop import loop_faults

    running = ingest(cam="demo:")
    monkeypatch.setattr(running.streams, "put_clip", lambda item: 1 / 0)
    wait_for(lambda: "cannot send clips: see the log" in loop_faults())
    assert running.count("clips_dropped", "cam")
    monkeypatch.undo()
    running.next_clips("cam")


STEPPING = """
import sys, time
real, offset_s = time.time, 0
time.time = lambda: real() + offset_s
import prometheus_client
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.config.camera import Camera
from oddframe.service.ingest.role import IngestRole
cameras = [Camera(id="paced", url="demo:"), Camera(id="live", url=sys.argv[1])]
bus = MemoryBus()
IngestRole(bus, lambda: cameras, prometheus_client.REGISTRY).start()
for offset_s in (0, -3600, 56 * 365 * 86400, -56 * 365 * 86400):
    waiting, deadline_s = {"paced", "live"}, time.monotonic() + 20
    while waiting:
        assert time.monotonic() < deadline_s, f"{waiting} did not follow the clock to {offset_s}"
        for item in bus.streams.take_clips({"paced", "live"}, 0.1):
            span = item.clip.span
            assert span.end_s - span.start_s < 1.7
            if item.camera in waiting and abs(span.end_s - time.time()) < 30:
                assert item.clip.index == 0
                waiting.remove(item.camera)
"""


def test_clips_follow_a_step_of_the_clock_at_once():
    with cameras.server(cameras.mjpeg()) as server:
        command = [sys.executable, "-c", STEPPING, f"http://127.0.0.1:{server.port}/v"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)

    assert result.returncode == 0, result.stderr


def test_the_program_ends_while_ffmpeg_still_waits():
    script = """
import sys, prometheus_client
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.config.camera import Camera
from oddframe.service.ingest.connection import Timeouts
from oddframe.service.ingest.role import IngestRole
cameras = [Camera(id="cam", url=sys.argv[1])]
role = IngestRole(MemoryBus(), lambda: cameras, prometheus_client.REGISTRY, Timeouts(open_s=600))
role.start()
input()
role.stop()
"""
    with cameras.server(cameras.silent) as server:
        command = [sys.executable, "-c", script, f"rtsp://127.0.0.1:{server.port}/cam"]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
        try:
            wait_for(lambda: server.requests)
            _, errors = process.communicate(b"\n", timeout=60)
        finally:
            process.kill()

    assert (process.returncode, errors) == (0, b"")
