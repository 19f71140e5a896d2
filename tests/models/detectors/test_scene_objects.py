"""`scene` alerts on solid things only, and says what they are."""

from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import pytest

from oddframe.models.core.types import ObjectFrame, State, TrackedObject
from oddframe.models.detectors.scene.detector import SCENE_SPEC, SceneScorer
from oddframe.models.detectors.scene.kinds import KIND_SUMS
from oddframe.models.training.scene import learn
from oddframe.models.video.clip import steps
from support.data import footage
from support.disturbances import read_pictures
from support.nuisances import NUISANCES
from support.scenes import texture
from support.street import (
    FAR,
    FIGURE,
    NEAR,
    crossing,
    learned,
    observed,
    scores_of,
    street,
    usual_street,
    walkers,
    walkway,
    worst,
)

LOWEST_THRESHOLD, _ = SCENE_SPEC.bounds.around(SCENE_SPEC.threshold)
CAR, PRAM = texture(5, 64, 32, grain=4), texture(5, 16, 22, grain=4)


def pictures_of(path, first=0, count=80):
    return islice(read_pictures(footage(path))[0], first, first + count)


def tracked(observations, *extras, people=walkers):
    """With a faultless object detector. An extra is a class, a figure, a top and a speed."""

    def frame(time_s):
        things = [("person", FIGURE, top, left) for left, top in people(time_s)]
        things += [(kind, shown, top, 30 + speed * time_s) for kind, shown, top, speed in extras]
        objects = []
        for number, (kind, shown, top, left) in enumerate(reversed(things)):
            box = np.divide((left, top, left + shown.shape[1], top + len(shown)), (320, 180) * 2)
            objects.append(TrackedObject(number, kind, 0.95, tuple(box.clip(0, 1)), time_s))
        return ObjectFrame(time_s, tuple(o for o in objects if o.box[0] < o.box[2]), True)

    return [
        replace(
            seen,
            objects=tuple(
                frame(s.end_s - 0.1) for s, _ in steps(seen.clip.span, seen.clip.context)
            ),
        )
        for seen in observations
    ]


@cache
def pavement():
    return learn(lambda: tracked(usual_street()) * 2)


@cache
def passing(kind, speed):
    figure = {"car": CAR, "pram": PRAM}.get(kind, FIGURE)
    return observed(street(4.8, crossing(NEAR - 20, speed, figure))), figure


def worst_with(state, kind, speed, *others):
    seen, figure = passing(kind, speed)
    named = ("vehicle" if kind in ("car", "pram") else kind, figure, NEAR - 20, speed)
    scores = scores_of(SceneScorer(state), tracked(seen, named, *others))
    return max(scores, key=lambda score: score.value)


@pytest.mark.parametrize("name", ["headlights", "moth", "rain", "shadows"])
def test_what_outscores_a_cyclist_by_its_flow_stays_under_every_threshold(name):
    score = worst(walkway(), pictures_of(f"nuisances/{name}.mp4", 45, 112))

    assert 0.38 < score.value < LOWEST_THRESHOLD


@pytest.mark.parametrize("name", ["snow", "fly", "torch", "branch", "jumps"])
def test_a_drawn_nuisance_raises_nothing(name):
    drawn = NUISANCES[name](pictures_of("nuisances/control-day.mp4", count=64), 10, 1.5)

    assert 0.38 < worst(walkway(), drawn).value < 0.5


def test_a_cyclist_is_caught_in_the_rain():
    assert (
        worst(walkway(), NUISANCES["rain"](pictures_of("ped2/test/02.mp4", 90), 10, 0)).value > 0.6
    )


def test_a_downpour_is_not_learned_as_the_usual_speed():
    scorer = SceneScorer(learned())
    scores_of(scorer, observed(NUISANCES["downpour"](street(4.8), 10, 0)))
    scorer.flush()

    assert (scorer.state().arrays["pace"] == learned().arrays["pace"]).all()


def test_it_names_what_is_fast_and_compares_it_with_people_only_if_it_has_seen_them():
    score = worst_with(pavement(), "bicycle", 60)

    assert score.value > score.threshold
    assert score.reason.startswith("a bicycle, ")
    assert score.reason.endswith("× faster than people here")
    assert score.objects[0].kind == "bicycle"
    assert worst_with(learned(), "bicycle", 60).reason.endswith("× faster than usual here")


def test_a_slow_car_among_walkers_alerts_but_not_a_pram_nor_a_car_in_a_car_park():
    def rare(score):
        return score.value > score.threshold and "seldom" in score.reason

    parked = [("vehicle", CAR, top, 0) for top in (0, 40)]

    assert worst_with(pavement(), "car", 20).reason == "a vehicle, where there are seldom any"
    assert rare(worst_with(pavement(), "car", 20))
    assert not rare(worst_with(pavement(), "pram", 12))
    assert not rare(worst_with(pavement(), "car", 20, *parked))


def test_the_first_walker_is_not_fast_where_only_nameless_things_have_crept():
    creeping = tracked(observed(street(16, pace=0.3)), people=lambda time_s: [])
    state, walking = learn(lambda: creeping), observed(street(4.8, crossing(FAR, 15), pace=0.3))

    def peak(observations):
        return max(score.value for score in scores_of(SceneScorer(state), observations))

    assert peak(walking) > 0.5
    assert peak(tracked(walking, ("person", FIGURE, FAR, 15), people=lambda time_s: [])) < 0.5


def test_a_state_without_classes_loads_and_scores_as_it_did():
    old = State(
        {k: a for k, a in learned().arrays.items() if k not in KIND_SUMS}, {"trained": True}
    )

    assert worst_with(old, "bicycle", 60) == worst_with(learned(), "bicycle", 60)
