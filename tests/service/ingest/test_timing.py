import numpy as np
import pytest

from oddframe.models.video.decoder import Picture
from oddframe.service.ingest.failures import CameraError
from oddframe.service.ingest.health import CameraHealth
from oddframe.service.ingest.timing import DecodeLag, LiveTiming, PacedTiming

EPOCH_S = 1.8e9


def place(stamps_s, arrivals_s, stamped=True):
    """Times less the epoch (NaN where a frame is left out), and the frames that follow a gap."""
    timing = LiveTiming(stamped=stamped)
    placed = [
        timing.place(Picture(None, stamp_s, 0.04), EPOCH_S + arrival_s)
        for stamp_s, arrival_s in zip(stamps_s.tolist(), arrivals_s.tolist(), strict=True)
    ]
    times_s = np.array([picture.time_s - EPOCH_S if picture else np.nan for picture in placed])
    return times_s, [n for n, picture in enumerate(placed) if picture and picture.after_gap]


def jittered(true_s, most_s):
    return np.maximum.accumulate(true_s + np.random.default_rng(0).uniform(0, most_s, len(true_s)))


@pytest.mark.parametrize("drift", [-5e-4, 5e-4])
def test_a_drifting_camera_stays_on_the_wall_clock_for_days(drift):
    true_s = np.arange(0, 2 * 86_400, 4.0)
    times_s, gaps = place(true_s * (1 + drift), jittered(true_s, 0.05))

    assert len(gaps) == 1
    assert np.abs(times_s - true_s)[gaps[0] :].max() < 0.06


def test_network_jitter_does_not_change_speeds():
    true_s = np.arange(0, 120, 0.04)
    arrivals_s = jittered(true_s, 0.15)
    arrivals_s[1000:1030] = arrivals_s[1030]
    times_s, gaps = place(true_s, arrivals_s)

    assert len(gaps) == 1
    assert np.all(times_s[100:] <= arrivals_s[100:] + 1e-6)
    assert np.percentile(np.abs(np.diff(times_s[100:]) - 0.04), 99) < 0.002


@pytest.mark.parametrize(("claimed_fps", "stamped"), [(25, True), (5, True), (1000, False)])
def test_a_camera_that_misstates_its_rate_gets_true_speeds(claimed_fps, stamped):
    true_s = np.arange(900) / 15
    times_s, gaps = place(np.arange(900) / claimed_fps, true_s, stamped)

    assert len(gaps) == 1
    assert np.diff(times_s[450:]) == pytest.approx(1 / 15, rel=0.01)
    assert 0 <= true_s[-1] - times_s[-1] + 1e-6 < 4


def test_a_backlog_at_the_start_is_not_played_fast():
    true_s = np.arange(0, 10, 0.04)
    times_s, gaps = place(true_s, np.maximum(true_s, 2 + true_s / 100))

    assert true_s[gaps[0]] == pytest.approx(2.3, abs=0.15)
    assert times_s[gaps[0] :] == pytest.approx(true_s[gaps[0] :], abs=1e-3)


def test_a_stall_is_a_gap_and_not_a_still_picture():
    true_s = np.arange(0, 20, 0.04)
    _, gaps = place(true_s, np.where((true_s > 5) & (true_s < 10), 10, true_s))

    assert true_s[gaps] == pytest.approx([0.3, 10.3], abs=0.15)


@pytest.mark.parametrize(
    ("claimed_fps", "decoding_s", "behind_s"), [(15, 0.06, 0), (25, 0.04, 0), (15, 0.1, 10)]
)
def test_slow_decoding_is_lag_and_a_misstated_rate_is_not(claimed_fps, decoding_s, behind_s):
    lag, now_s, waited_s = DecodeLag(), 0, 0
    for number in range(301):
        wait_s = max(0, number / 15 - now_s)
        now_s, waited_s = now_s + wait_s + decoding_s, waited_s + wait_s
        lag_s = lag.measure(number / claimed_fps, now_s, waited_s)

    assert lag_s == pytest.approx(behind_s, abs=0.01)


def test_paced_video_skips_ahead_after_a_stall_or_a_leap():
    timing = PacedTiming()
    script = [(0, 100), (1, 100), (2, 110), (3, 110), (36_000, 111)]
    placed = [timing.place(Picture(None, time_s, 1), now_s) for time_s, now_s in script]

    assert [picture.time_s for picture in placed] == [100, 101, 110, 111, 111]
    assert [picture.after_gap for picture in placed] == [True, False, True, False, True]


def test_a_brief_break_is_not_offline_and_silence_is():
    now_s = 0
    health = CameraHealth("door", 12, lambda: now_s)
    health.saw(640, 360, "h264")
    now_s = 5
    health.failed(CameraError("closed"))
    assert (health.report().status, health.report().detail) == ("connecting", "closed")
    health.saw(640, 360, "h264")
    assert (health.report().status, health.report().detail) == ("online", "")
    now_s = 17.1
    assert health.report().status == "offline"


def test_the_wait_for_a_keyframe_is_not_offline_but_has_an_end():
    now_s = 0
    health = CameraHealth("door", 12, lambda: now_s, keyframe_s=75)
    for now_s, status in ((5, "connecting"), (80, "connecting"), (88, "offline")):
        health.awaits_keyframe()
        assert (health.report().status, health.report().awaiting_keyframe) == (status, now_s < 88)
