import numpy as np
import pytest

from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.observation import moving_region
from support.scenes import clips_of, texture, walker


@pytest.mark.parametrize("fps", [5, 10, 12.5, 29.97, 60])
def test_speed_is_per_second_at_any_frame_rate(fps):
    motion = measure_motion(clips_of(walker(2, speed=30, fps=fps), fps)[0])

    fastest = np.sort(motion.speed[motion.measured].reshape(motion.measured.sum(), -1))[:, -20:]
    assert fastest.mean() * 320 == pytest.approx(30, rel=0.2)
    assert motion.velocity[..., 0].sum() > 0


def test_noise_and_a_change_of_exposure_are_still():
    random, ground = np.random.default_rng(0), texture(0, 320, 240) * 0.7
    pictures = [ground * (1 + 0.02 * n) + random.normal(0, 4, ground.shape) for n in range(16)]

    assert measure_motion(clips_of(np.clip(pictures, 0, 255).astype(np.uint8))[0]).still


def test_the_region_is_a_square_round_the_figure_even_across_a_cut():
    pictures = [*list(walker(1.6, top=170))[:8], *list(walker(1.6, seed=5, top=170))[8:]]

    left, top, right, bottom = moving_region(measure_motion(clips_of(pictures)[0]))

    assert (right - left) * 320 == pytest.approx((bottom - top) * 240)
    assert left < 36 / 320 < right < 0.5
    assert 0.5 < top < 194 / 240 < bottom
