"""What `scene` finds and what it lets pass, on a generated street and on real footage."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.core.types import State
from oddframe.models.detectors.scene import model
from oddframe.models.detectors.scene.detector import SceneScorer
from oddframe.models.detectors.scene.model import MOST_LIGHTINGS
from oddframe.models.perception.motion import measure_motion
from oddframe.models.pipeline.engine import Engine
from support.data import footage
from support.disturbances import DISTURBANCES, read_pictures
from support.scenes import clips_of, texture
from support.street import (
    FAR,
    FIGURE,
    LAWN,
    NEAR,
    crossing,
    draw,
    learned,
    observed,
    scores_of,
    street,
    usual_street,
    walkway,
    worst,
)


def test_the_usual_street_is_calm():
    assert worst(learned(), street(10)).value < 0.45


@pytest.mark.parametrize(
    ("top", "speed", "figure", "reason"),
    [
        (FAR, 45, FIGURE, "× faster than usual here"),
        (NEAR, -30, FIGURE, "against the usual direction"),
        (LAWN, 15, FIGURE, "where almost nothing goes"),
        (NEAR, 24, np.tile(np.uint8([20] * 4 + [230] * 4)[None, :, None], (32, 6, 3)), "shape"),
    ],
)
def test_it_says_what_is_unusual_and_where(top, speed, figure, reason):
    score = worst(learned(), street(6.4, crossing(top, speed, figure)))

    assert score.value > score.threshold
    assert reason in score.reason
    left, upper, right, lower = np.multiply(score.boxes[0], (320, 180, 320, 180))
    middle = (30 if speed > 0 else 290) + speed * score.span.end_s + figure.shape[1] / 2
    assert left - figure.shape[1] < middle < right + figure.shape[1]
    assert upper < top + 16 < lower


def test_a_speed_that_is_usual_near_the_camera_is_not_usual_far_from_it():
    assert worst(learned(), street(5, crossing(NEAR, 33))).value < 0.5
    assert worst(learned(), street(5, crossing(FAR, 33))).value > 0.5


def test_a_bag_that_stays_is_reported_and_a_fidgeting_person_is_not():
    def bag(picture, t):
        picture[124:136, 150:166] = 30 if t > 3 else picture[124:136, 150:166]

    def person(picture, t):
        if t > 3:
            draw(picture, texture(int(t / 1.5), 16, 16, grain=4) // 2, 150, 122)

    left = worst(learned(), street(40, bag))

    assert left.value > left.threshold
    assert "has stayed here for 3" in left.reason
    assert left.boxes[0][0] < 158 / 320 < left.boxes[0][2]
    assert worst(learned(), street(40, person)).value < 0.5


def test_it_is_silent_until_it_has_grounds_and_shows_its_progress():
    scorer = SceneScorer(State())

    early = scores_of(scorer, observed(street(16, lambda p, t: crossing(FAR, 60)(p, t - 10))))
    assert all(score.learning and score.value < score.threshold for score in early)
    assert scorer.progress() == pytest.approx(16 / 50, abs=0.02)

    scores_of(scorer, usual_street() * 2)
    assert scorer.progress() == 1


def test_an_incident_that_goes_on_is_not_learned():
    engine = Engine()
    pipeline = engine.pipeline(PipelineSettings(("scene",)))
    pipeline.detectors.runners[0].scorer = scorer = SceneScorer(learned())

    results = [engine.process([(pipeline, clip)])[0] for clip in clips_of(street(24, pace=3))]
    pipeline.flush()

    assert results[-1].scores[-1][1].value > 0.6
    assert (scorer.state().arrays["pace"] == learned().arrays["pace"]).all()


def test_it_follows_slow_change(monkeypatch):
    monkeypatch.setattr(model, "MOTION_MEMORY_S", 20.0)
    scorer = SceneScorer(learned())
    for pace in (1.3, 1.6, 2.0):
        scores_of(scorer, observed(street(16, pace=pace)) * 3)
        scorer.flush()

    assert worst(learned(), street(5, pace=2)).value > 0.5
    assert worst(scorer.state(), street(5, pace=2)).value < 0.5


def dark(pictures):
    return (
        np.repeat(picture.mean(2, keepdims=True) * 0.4, 3, 2).astype(np.uint8)
        for picture in pictures
    )


def test_night_starts_from_the_day_and_then_keeps_its_own_model():
    assert worst(learned(), dark(street(8, pace=3))).value > 0.5
    scorer = SceneScorer(learned())
    scores_of(scorer, observed(dark(street(16, pace=2.5))) * 40)
    scorer.flush()

    assert worst(scorer.state(), dark(street(5, pace=2.5))).value < 0.5
    assert worst(scorer.state(), street(5, pace=2.5)).value > 0.5


def test_what_is_learned_has_a_fixed_size():
    scorer = SceneScorer(learned())
    for seen in usual_street():
        frames = np.zeros_like(seen.clip.frames) + 2 ** (4 + seen.clip.index % 4)
        frames[:, seen.clip.height :] = 128 + 9 * (seen.clip.index // 4 % 2)
        scorer.push(seen.clip.span, replace(seen, clip=replace(seen.clip, frames=frames)))

    arrays = scorer.state().arrays
    assert len(arrays["lights"]) == MOST_LIGHTINGS
    assert sum(array.nbytes for array in arrays.values()) < 3e6


def test_a_state_of_another_kind_is_refused():
    with pytest.raises(UserError, match="not what `scene` learns"):
        SceneScorer(State({**learned().arrays, "pace": np.zeros(3)}))


@pytest.mark.parametrize("name", DISTURBANCES)
def test_a_disturbance_raises_nothing_and_a_bicycle_is_still_caught(name):
    def disturbed(path, first):
        pictures = islice(read_pictures(footage(path))[0], first, first + 90)
        return worst(walkway(), DISTURBANCES[name](pictures, 10, 1.1))

    assert disturbed("ped2/train/11.mp4", 0).value < 0.5
    assert disturbed("ped2/test/02.mp4", 60).value > 0.5


@pytest.mark.parametrize("repeats", [2, 5])
def test_frames_repeated_under_new_timestamps_neither_blind_nor_alarm_it(repeats):
    def stuttering(pictures):
        return (picture for picture in list(pictures)[::repeats] for _ in range(repeats))

    assert worst(learned(), stuttering(street(8, pace=0.9))).value < 0.5
    assert worst(learned(), stuttering(street(6.4, crossing(LAWN, 15)))).value > 0.5


def test_what_keeps_coming_back_alerts_five_times_and_is_a_habit_in_the_end():
    scorer, peaks = SceneScorer(learned()), []
    visit = observed(street(4.8, crossing(LAWN, 15)))
    for _ in range(12):
        alerted = [replace(seen, learn=False, alerted=True) for seen in visit]
        peaks.append(max(score.value for score in scores_of(scorer, alerted)))
        scorer.flush()
        scores_of(scorer, usual_street()[:1])
        scorer.flush()

    assert min(peaks[:5]) > 0.5 > peaks[-1]


def test_a_gap_does_not_learn_the_incident_before_it():
    scorer = SceneScorer(learned())
    scores_of(scorer, observed(street(3.2, pace=3)))
    scorer.flush()

    assert (scorer.state().arrays["pace"] == learned().arrays["pace"]).all()


def test_a_light_that_saw_nobody_takes_over_what_another_has_learned():
    scorer = SceneScorer(State())
    scores_of(scorer, observed(dark(street(3.2, pace=0))))
    scorer.lightings.models[0].sums["seconds"][model.WATCHED] = 11 * 3600
    scores_of(scorer, usual_street() * 2)
    scorer.flush()

    assert worst(scorer.state(), dark(street(6.4))).value < 0.5


def test_a_large_mask_does_not_hide_a_change_of_exposure():
    ground = texture(3, 320, 180) * 0.7
    ground[:, :230] = 0
    pictures = [(ground * (1 + 0.15 * (n % 2))).astype(np.uint8) for n in range(16)]

    assert measure_motion(clips_of(pictures)[0]).still
