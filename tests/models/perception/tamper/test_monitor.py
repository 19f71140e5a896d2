from dataclasses import replace

import cv2
import numpy as np
import pytest

from oddframe.models.checkpoints.state import load_state, save_state
from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.tamper.monitor import TamperMonitor, TamperStatus
from oddframe.service.ingest.demo import demo_clips
from support import disturbances as do
from support.scenes import clips_of, texture, walker
from support.tampering import FPS, clips, episodes, timing, verdicts

SMALL = (160, 120)


def scene(seconds, seed=0, size=SMALL):
    """A detailed view with a live sensor."""
    return list(do.noise([texture(seed, *size, grain=4)] * round(seconds * FPS), FPS, 0, sigma=2))


def labels(pictures, **options):
    return [episode.label for episode in episodes(verdicts(clips(pictures), **options))]


def calm(some_clips, **options):
    return all(verdict == TamperStatus() for _, verdict in verdicts(some_clips, **options))


def test_a_turned_camera_settles_relearns_once_and_guards_its_new_view():
    pictures = do.covered(scene(5) + scene(26, seed=1), FPS, 21.0)
    timed = verdicts(clips(pictures))

    turned, covered = episodes(timed)
    [relearned_s] = [end_s for end_s, verdict in timed if verdict.relearn]
    assert (turned.label, covered.label) == ("turned", "covered")
    assert turned.opened_s < relearned_s < turned.closed_s < 21
    assert dict(timed)[turned.closed_s] == TamperStatus()
    assert dict(timed)[turned.opened_s].since_s == pytest.approx(4.8)


def test_only_a_clear_and_steady_picture_of_another_view_is_elsewhere():
    cut = [v for _, v in verdicts(clips(scene(5) + scene(3, seed=1)))]
    covered = [v for _, v in verdicts(clips(do.covered(scene(8), FPS, 5.0)))]

    assert [(v.doubtful, v.elsewhere) for v in cut[3:]] == [(True, True)] * 2
    assert [(v.doubtful, v.elsewhere) for v in covered[3:]] == [(True, False)] * 2


def test_a_camera_turned_under_a_cover_is_one_episode_and_relearns():
    pictures = do.covered(scene(10) + scene(22, seed=1), FPS, 5.0, for_s=10)
    timed = verdicts(clips(pictures))

    assert len(episodes(timed)) == 1
    assert [verdict.problem for _, verdict in timed if verdict.relearn] == ["turned"]


def test_a_camera_that_never_stops_turning_is_not_muted_for_ever():
    wide = texture(0, 1400, 120, grain=4)
    lefts = [0] * 50 + list(range(0, 1000, 2))
    timed = verdicts(clips(do.noise([wide[:, x : x + 160] for x in lefts], FPS, 0, sigma=2)))

    assert [episode.label for episode in episodes(timed)] == ["turned"]
    assert not any(verdict.doubtful for end_s, verdict in timed if end_s > 40)


def test_a_cover_is_never_learned():
    [episode] = episodes(verdicts(clips(do.covered(scene(150), FPS, 5.0, for_s=140))))

    assert episode.closed_s > 145


def test_a_camera_that_starts_covered_learns_its_view_once_it_has_one():
    pictures = do.covered(do.covered(scene(26), FPS, 0, for_s=8), FPS, 16.0)
    [episode] = episodes(verdicts(clips(pictures)))

    assert episode.opened_s > 16


def test_slow_change_is_followed():
    summer, winter = texture(0, *SMALL, grain=4), texture(1, *SMALL, grain=4) // 3
    year = (cv2.addWeighted(summer, 1 - t, winter, t, 0) for t in np.linspace(0, 1, 3000))

    assert calm(clips(do.noise(year, FPS, 0, sigma=2)))


def test_a_change_of_size_is_no_tampering_even_with_another_crop():
    assert calm(clips(scene(6.4) + scene(10, seed=1, size=(200, 112))))


def test_a_change_of_size_does_not_end_an_episode():
    pictures = [*do.covered(scene(16), FPS, 5.0), *do.covered(scene(8, size=(320, 240)), FPS, -1)]
    [episode] = episodes(verdicts(clips(pictures)))

    assert episode.closed_s is None


def test_a_privacy_mask_is_no_cover_and_hides_none():
    hidden = np.zeros((30, 40), bool)
    hidden[:, :28] = True
    shown = np.repeat(np.repeat(~hidden, 4, 0), 4, 1)[..., None]
    monitor = TamperMonitor(None)
    verdicts(clips(scene(5)), monitor)

    assert calm(clips(p * shown for p in scene(10)), monitor=monitor, hidden=hidden)
    covered = (picture * shown for picture in do.covered(scene(14), FPS, 5.0))
    assert labels(covered, hidden=hidden) == ["covered"]
    assert calm(clips(p * 0 for p in scene(14)), hidden=np.ones_like(hidden))


def test_something_that_stops_dead_is_frozen_even_with_no_noise_to_lose():
    timed = verdicts(clips(do.frozen(walker(14), FPS, 5.0)))

    assert [episode.label for episode in episodes(timed)] == ["frozen"]
    assert all(verdict.doubtful for end_s, verdict in timed if end_s > 7)


@pytest.mark.parametrize("wall", [200, 320])
@pytest.mark.parametrize("speed", [37, 61, 90])
def test_leaving_by_the_edge_or_behind_a_wall_is_not_stopping_dead(wall, speed):
    ground, figure = texture(0, 2000, 240, grain=12), texture(1, 24, 48)

    def picture(number):
        drawn, left = ground.copy(), round(max(0, wall + (number - 55) * speed / FPS))
        drawn[100:148, left : left + 24] = figure
        return np.hstack([drawn[:, :wall], ground[:, wall:320]])

    assert calm(clips(map(picture, range(160))))


def test_with_no_other_sign_a_picture_is_frozen_only_after_two_minutes():
    [episode] = episodes(verdicts(clips(scene(0.1) * 1300)))

    assert (episode.label, episode.opened_s) == ("frozen", pytest.approx(120, abs=2))


@pytest.mark.parametrize("fps", [0.4, 1, 5])
def test_a_slow_camera_is_not_frozen_and_can_be_covered(fps):
    pictures = scene(3.6 * fps)

    assert calm(clips_of(pictures, fps))
    found = episodes(verdicts(clips_of(do.covered(pictures, fps, 12.0), fps)))
    assert [episode.label for episode in found] == ["covered"]


def test_dropped_clips_do_not_restart_the_wait():
    monitor, said = TamperMonitor(None), []
    for clip in list(clips(do.covered(scene(30), FPS, 10.0)))[::2]:
        monitor.flush()
        said.append(monitor.push(replace(clip, index=0), timing(clip)).problem)

    assert said[-1] == "covered"


def test_a_camera_covered_during_a_restart_is_caught(tmp_path):
    monitor = TamperMonitor(None)
    verdicts(clips(scene(8)), monitor)
    save_state(tmp_path / "tamper", monitor.state())
    later = list(clips(do.covered(scene(10), FPS, -1)))

    restored = verdicts(later, TamperMonitor(load_state(tmp_path / "tamper")))

    assert restored == verdicts(later, monitor)
    assert restored[-1][1].problem == "covered"


@pytest.mark.parametrize(
    "state", [State({"weights": np.ones(3)}), State({"picture": np.ones((2, 2))}, {"clips": 4})]
)
def test_a_foreign_state_is_refused(state):
    with pytest.raises(UserError, match="not the tamper monitor's"):
        TamperMonitor(state)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [(2, 2), (16, 640), (640, 2), (238, 134), (362, 640)])
def test_any_size_of_noise_black_or_white_leaves_a_finite_state(size):
    random, monitor = np.random.default_rng(0), TamperMonitor(None)
    shades = [(0, 256)] * 70 + [(0, 1)] * 16 + [(255, 256)] * 19
    pictures = (random.integers(*shade, (*size[::-1], 3), np.uint8) for shade in shades)
    verdicts(clips(pictures), monitor)

    assert all(np.isfinite(array).all() for array in monitor.state().arrays.values())


def test_the_generated_camera_is_never_doubtful():
    monitor = TamperMonitor(None)

    assert {monitor.push(clip, measure_motion(clip)) for clip in demo_clips(16)} == {TamperStatus()}


@pytest.mark.parametrize(
    ("seed", "size", "relearns"), [(0, SMALL, 0), (1, SMALL, 1), (1, (200, 120), 1)]
)
def test_a_new_address_keeps_the_same_view_and_adopts_another_quietly(seed, size, relearns):
    monitor = TamperMonitor(None)
    verdicts(clips(scene(8)), monitor)
    monitor.moved()
    after = [verdict for _, verdict in verdicts(clips(scene(16, seed, size)), monitor)]

    assert sum(verdict.relearn for verdict in after) == relearns
    assert after[0].doubtful == bool(relearns)
    assert not monitor.on_trial
    assert not any(verdict.problem for verdict in after)


def test_a_covered_lens_at_a_new_address_is_tampering():
    monitor = TamperMonitor(None)
    verdicts(clips(scene(8)), monitor)
    monitor.moved()
    timed = verdicts(list(clips(do.covered(scene(14), FPS, 0.0)))[1:], monitor)

    assert (timed[-1][1].problem, monitor.on_trial) == ("covered", True)


def test_one_clip_that_looks_alike_does_not_end_the_trial_of_a_new_address():
    monitor = TamperMonitor(None)
    verdicts(clips(scene(8)), monitor)
    monitor.moved()
    shown = [next(iter(clips(scene(4)))), *clips(scene(16, seed=1))]
    after = [verdict for _, verdict in verdicts(shown, monitor)]

    assert sum(verdict.relearn for verdict in after) == 1
    assert not any(verdict.problem for verdict in after)


def test_plain_ground_at_a_new_address_is_another_view_and_no_cover():
    monitor = TamperMonitor(None)
    verdicts(clips(scene(8)), monitor)
    monitor.moved()
    ground = texture(1, *SMALL, grain=4).astype(float)
    faint = (100 + 0.06 * (ground - ground.mean())).round().astype(np.uint8)
    after = [verdict for _, verdict in verdicts(clips([faint] * round(14 * FPS)), monitor)]

    assert sum(verdict.relearn for verdict in after) == 1
    assert not any(verdict.problem for verdict in after)
