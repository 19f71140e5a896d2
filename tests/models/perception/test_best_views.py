import numpy as np
import pytest

from oddframe.models.core.types import FixedObject, ObjectFrame, TrackedObject
from oddframe.models.perception.best_views import BestViews, within
from oddframe.models.video.jpeg import decode_image

PIXELS = np.full((540, 640), 128, np.uint8)
PARKED = (0.4, 0.4, 0.6, 0.6)


def play(boxes, step_s=1.0, moving=True, fixed=()):
    """One car, which is detected in each frame that has a box."""
    chooser, over = BestViews(), []
    for number, box in enumerate(boxes):
        time_s = number * step_s
        objects = (TrackedObject(1, "vehicle", 0.99, box, time_s, moving),) if box else ()
        over += chooser.push([ObjectFrame(time_s, objects, True)], {time_s: PIXELS}, fixed)
    return over + chooser.flush()


def test_a_passing_thing_is_kept_once_by_its_largest_whole_view():
    boxes = [(0.1, 0.4, 0.2, 0.5), (0.3, 0.4, 0.5, 0.6), (0.75, 0.4, 1, 0.7)]

    [(visit, view)] = play([*boxes, *[None] * 6])

    assert (visit.start_s, visit.end_s, view.time_s, view.box) == (0, 2, 1, boxes[1])
    assert np.flatnonzero(visit.path.any(0)).tolist() == list(range(4, 29))
    assert max(decode_image(view.jpeg).shape) <= 320


def test_a_parked_car_is_kept_once_a_day_and_a_poster_or_a_speck_never():
    hours = [visit.start_s // 3600 for visit, _ in play([PARKED] * 3000, 60, moving=False)]

    assert hours == [0, 24, 48]
    assert play([PARKED] * 9, moving=False, fixed=[FixedObject("vehicle", PARKED)]) == []
    assert play([(0.5, 0.5, 0.52, 0.53)] * 9) == []


@pytest.mark.parametrize("seed", range(20))
def test_the_thumbnail_holds_the_whole_thing_wherever_it_is(seed):
    random = np.random.default_rng(seed)
    size = random.uniform(0.1, 1, 2)
    corner = random.choice([0, 0.3, 1], 2) * (1 - size)
    box = (*corner, *(corner + size))

    [(_, view)] = play([box])

    low, high = np.reshape(view.window, (2, 2))
    shown = low + np.reshape(within(box, view.window), (2, 2)) * (high - low)
    assert shown.ravel() == pytest.approx(box, abs=0.005)
