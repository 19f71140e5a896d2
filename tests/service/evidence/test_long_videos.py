"""Incidents that outlast ingest's memory, a replica, a connection or the clock's setting."""

import math
from contextlib import contextmanager
from datetime import datetime

import pytest

from oddframe.service.bus.memory import MemoryBus
from oddframe.service.bus.requests import VideoRequest
from oddframe.service.evidence import service
from oddframe.service.ingest.packet_buffer import PacketBuffer
from support.evidence import B_FRAMES, BOTTOM_LEFT, hidden, numbered, play_into, playing
from support.evidence_site import CLIP, T0, alert, api_on, ingest_on, when
from support.media import write_video
from support.programs import wait_for

YEARS_S = 56 * 365 * 86_400


@pytest.fixture
def site(tmp_path, monkeypatch):
    for module in ("evidence.service", "ingest.video_exporter"):
        monkeypatch.setattr(f"oddframe.service.{module}.VIDEO_POLL_S", 0.01)

    @contextmanager
    def running():
        bus = MemoryBus()
        with api_on(bus, tmp_path / "data") as api, ingest_on(bus) as ingest:
            api.bus, ingest.now_s = bus, T0
            yield api, ingest

    return running


def footage(tmp_path, first, last, fps=2, size=(160, 96), **settings):
    """Its frames are numbered by their time after T0."""
    pictures = numbered(range(first * fps, last * fps), *size)
    return write_video(tmp_path / f"{first}.mp4", pictures, fps=fps, **settings)


def play(ingest, path, first, each=lambda time_s: None, stamp=lambda time_s: time_s):
    """Plays as fast as the parts are collected. Ingest forgets what nobody has ordered."""
    for time_s in playing(ingest.buffer, path, T0 + first, stamp):
        ingest.now_s = stamp(time_s)
        each(time_s - T0)
        wait_for(lambda now_s=time_s: ingest.buffer.held_from_s > now_s - 50)


def opened(api, ingest):
    api.record(alert(T0 + 10))
    wait_for(lambda: ingest.buffer.held_from_s == T0 + 5)


def on_time(seen, fps=2):
    return seen.times_s == pytest.approx([n / fps - 5 for n in seen.numbers], abs=0.002)


@pytest.mark.parametrize(
    ("settings", "encoded"),
    [
        ({"options": B_FRAMES, "keyframe_every": 7}, False),
        ({"keyframe_every": 120}, False),
        ({"codec": "libx265"}, True),
    ],
)
def test_five_minutes_are_covered_frame_by_frame(site, tmp_path, settings, encoded):
    def close(time_s):
        if time_s == 318:
            assert not api.http.get(CLIP).json()["final"]
            api.record(alert(T0 + 10, T0 + 310))

    with site() as (api, ingest):
        opened(api, ingest)
        play(ingest, footage(tmp_path, 0, 330, **settings), 0, close)
        found, seen = api.described(status="stored", final=True), api.video()
        wait_for(lambda: len([*tmp_path.glob("data/*/**/*.mp4")]) == 1)

    assert seen.numbers[:621] == list(range(10, 631))
    assert on_time(seen)
    assert (seen.encoded, found["detail"]) == (encoded, "")
    assert datetime.fromisoformat(found["start"]) == when(T0 + 5)
    assert seen.length_s == pytest.approx(310.5, abs=1.1)


def test_a_longer_alert_is_cut_after_ten_minutes_and_says_so(site, tmp_path):
    with site() as (api, ingest):
        opened(api, ingest)
        play(ingest, footage(tmp_path, 0, 630, fps=1), 0)
        before = api.described(status="stored", final=True)
        api.record(alert(T0 + 10, T0 + 900))

        assert api.described(final=True) == before
        assert "ends after the first 10 minutes" in before["detail"]
        assert api.video().numbers == list(range(5, 616))


@pytest.mark.parametrize("killed", [False, True])
def test_a_reconnect_or_a_killed_replica_loses_only_the_gap(site, tmp_path, killed):
    with site() as (api, ingest):
        opened(api, ingest)
        play(ingest, footage(tmp_path, 0, 58), 0)
        wait_for(lambda: ingest.buffer.held_from_s == T0 + 55)
        ingest.buffer = PacketBuffer() if killed else ingest.buffer
        api.record(alert(T0 + 10, T0 + 110))
        # It comes back with another size, which a browser must not meet in mid-video.
        play(ingest, footage(tmp_path, 80, 120, size=(320, 240)), 80)
        found, seen = api.described(status="stored", final=True), api.video()

    assert seen.numbers == [*range(10, 111 if killed else 116), *range(160, 231)]
    assert on_time(seen)
    assert found["detail"].startswith("part of the video is missing, because")


def test_a_mask_drawn_in_mid_incident_hides_the_rest_and_the_video_is_for_admins(site, tmp_path):
    camera = {"id": "yard", "url": "rtsp://127.0.0.1:1/a", "privacy_masks": [BOTTOM_LEFT]}
    with site() as (api, ingest):
        opened(api, ingest)
        play(ingest, footage(tmp_path, 0, 30), 0)
        api.described(status="stored")
        assert api.http.post("/api/v1/cameras", json=camera).is_success
        api.record(alert(T0 + 10, T0 + 50))
        play(ingest, footage(tmp_path, 30, 60), 30)
        api.described(final=True)
        seen = api.video()
        made = api.http.post("/api/v1/tokens", json={"name": "guard", "role": "viewer"}).json()
        viewer = {"Authorization": f"Bearer {made['token']}"}

        assert api.http.get(f"{CLIP}.mp4", headers=viewer).status_code == 403
    assert seen.numbers == list(range(10, 111))
    assert [hidden(gray) for gray in seen.grays] == [set()] * 40 + [{BOTTOM_LEFT}] * 61


def test_waiting_parts_outlive_the_api_and_a_lost_one_is_a_gap(site, tmp_path):
    with site() as (api, ingest):
        opened(api, ingest)
        play(ingest, footage(tmp_path, 0, 70, keyframe_every=10), 0)
        wait_for(lambda: ingest.buffer.held_from_s == T0 + 65)
    (tmp_path / "data/parts/1-0.mp4").write_bytes(b"damaged")
    (tmp_path / "data/parts/7-0.mp4").write_bytes(b"stray")

    with site() as (api, _):
        api.record(alert(T0 + 10, T0 + 60))

        assert "lost" in api.described(final=True)["detail"]
        assert api.video().numbers == [*range(10, 91), *range(110, 131)]
        wait_for(lambda: not [*tmp_path.glob("data/parts/*")])


def test_without_ingest_a_long_video_fails_in_one_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(service, "GIVE_UP_S", 1)
    with api_on(MemoryBus(), tmp_path) as api:
        api.record(alert(T0, T0 + 600))
        api.described(status="failed", final=True)

        assert 'oddframe_videos_total{outcome="failed"} 1.0' in api.http.get("/metrics").text


def test_what_a_stopping_replica_has_not_seen_is_left_to_the_next(site, tmp_path):
    with site() as (api, ingest):
        opened(api, ingest)
        play(ingest, footage(tmp_path, 0, 30), 0)
        ingest.exporter.finish(math.inf, api.role.evidence.videos.owing_cameras)

        assert api.video().numbers[-1] >= 58
        assert not api.http.get(CLIP).json()["final"]
        assert api.bus.requests.asked(VideoRequest)[0].start_s == pytest.approx(T0 + 30, abs=0.6)


def test_an_alert_that_closes_before_the_last_part_is_collected_still_gets_it(site, tmp_path):
    with site() as (api, ingest):
        opened(api, ingest)
        play(ingest, footage(tmp_path, 0, 20), 0)
        requests, owing = api.bus.requests, api.role.evidence.videos.owing_cameras
        (overtaken,) = requests.asked(VideoRequest)
        answers = requests.answers
        requests.answers = lambda asked: [
            None if r == overtaken else answers([r])[0] for r in asked
        ]
        ingest.exporter.finish(-math.inf, owing)
        wait_for(lambda: requests.is_answered(overtaken))

        api.record(alert(T0 + 10, T0 + 18))

        api.described(status="stored", final=True)
        assert api.video().numbers[-1] >= 38
        assert not owing()


@pytest.mark.parametrize(
    ("step_s", "at_s"),
    [(-3600, 7), (-3600, 12), (3600, 12), (-YEARS_S, 40), (YEARS_S, 40), (-30, 40)],
)
def test_a_step_of_the_clock_costs_no_frame(site, tmp_path, monkeypatch, step_s, at_s):
    """It comes just before the alert, between its start and its raising, or in the middle."""
    from oddframe.service.runtime.clock import Clock

    passed = [0.0]

    def stamp(time_s):
        return time_s + step_s * (time_s >= T0 + at_s)

    def happen(time_s):
        if time_s in (14, 68):
            api.record(alert(stamp(T0 + 10), stamp(T0 + 60) if time_s == 68 else None))
            wait_for(lambda: ingest.buffer.held_from_s < math.inf or time_s == 68)

    def read(time_s):
        passed[0] = time_s - T0
        return clock.now()

    clock = Clock(lambda: stamp(T0 + passed[0]), lambda: passed[0])
    for module in ("runtime.steps", "evidence.videos"):
        monkeypatch.setattr(f"oddframe.service.{module}.CLOCK", clock)
    with site() as (api, ingest):
        play(ingest, footage(tmp_path, 0, 75), 0, happen, read)
        found, seen = api.described(status="stored", final=True), api.video()

    assert seen.numbers == list(range(10, 131))
    assert on_time(seen)
    assert datetime.fromisoformat(found["start"]) == when(stamp(T0 + 10) - 5)


def test_an_offline_alert_after_a_step_back_has_the_last_seconds(site, tmp_path, monkeypatch):
    from oddframe.service.runtime.clock import CLOCK, Clock

    ahead_s = [3600]
    clock = Clock(lambda: CLOCK.now() + ahead_s[0])
    for module in ("runtime.steps", "evidence.videos"):
        monkeypatch.setattr(f"oddframe.service.{module}.CLOCK", clock)
    with site() as (api, ingest):
        play_into(ingest.buffer, footage(tmp_path, 0, 20), clock.now() - 20)
        ahead_s[0] = 0
        api.record(alert(clock.now(), kind="offline"))
        api.described(status="stored", final=True)

        assert api.video().numbers[-20:] == list(range(20, 40))
