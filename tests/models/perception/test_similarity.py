import random
from dataclasses import replace

import numpy as np
import pytest

from oddframe.models.alerting.describing import descriptors_of
from oddframe.models.core.types import ObjectFrame, TrackedObject
from oddframe.models.detectors.base import Score
from oddframe.models.perception.observation import Observation
from oddframe.models.perception.similarity import MAX_DESCRIPTORS, Descriptor, DescriptorSet, covers
from oddframe.models.video.clip import Span
from support.review import BICYCLE, CART
from support.service import camera_clip

RUNNER = replace(BICYCLE, gait=-1.1, aspect=0.6, classes=("person",))
# Each moves just as the bicycle does.
PERSON, UNNAMED, UNCHECKED = (replace(BICYCLE, classes=each) for each in (("person",), (), None))


@pytest.mark.parametrize(
    ("known", "seen", "alike"),
    [
        (BICYCLE, replace(BICYCLE, x=0.9, across=-1, speed=0.09), True),
        (BICYCLE, replace(BICYCLE, y=0.35, size=0.065), True),
        (BICYCLE, replace(BICYCLE, size=0.065), False),
        (BICYCLE, replace(BICYCLE, size=0.04, aspect=0.3, cut=True), True),
        (replace(BICYCLE, cut=True), BICYCLE, False),
        (BICYCLE, CART, False),
        (CART, BICYCLE, False),
        (BICYCLE, RUNNER, False),
        (BICYCLE, replace(BICYCLE, speed=0.2), False),
        (BICYCLE, replace(BICYCLE, across=0, down=1), False),
        (BICYCLE, replace(BICYCLE, cue="place"), False),
        (RUNNER, replace(RUNNER, x=0.35), True),
        (RUNNER, replace(RUNNER, x=0.8), False),
        (replace(BICYCLE, cue="place"), replace(BICYCLE, cue="place", x=0.8), False),
        (BICYCLE, PERSON, False),
        (BICYCLE, UNNAMED, False),
        (BICYCLE, UNCHECKED, False),
        (BICYCLE, replace(BICYCLE, classes=("bicycle", "person")), False),
        (BICYCLE, replace(BICYCLE, cue="looks"), True),
        (RUNNER, replace(RUNNER, cue="looks"), False),
        (UNNAMED, BICYCLE, True),
        (UNNAMED, replace(BICYCLE, classes=("vehicle",)), False),
        (UNNAMED, PERSON, False),
        (UNCHECKED, PERSON, False),
        (UNCHECKED, BICYCLE, True),
        (UNCHECKED, UNNAMED, True),
        (UNCHECKED, UNCHECKED, True),
        (UNCHECKED, replace(UNCHECKED, x=0.9), False),
        (PERSON, replace(PERSON, x=0.9), False),
        (replace(UNNAMED, gait=-1.55), replace(UNNAMED, gait=-1.45), False),
    ],
)
def test_what_is_alike(known, seen, alike):
    assert covers([known], [seen]) == alike


def test_a_rider_whose_bicycle_was_missed_in_one_clip_stands_for_no_runner():
    assert covers([BICYCLE, PERSON], [BICYCLE, PERSON])
    assert not covers([BICYCLE, PERSON], [PERSON])
    assert not covers([BICYCLE, UNNAMED], [UNNAMED])


@pytest.mark.parametrize(
    ("other", "alike"),
    [
        (PERSON, True),
        (UNNAMED, True),
        (replace(UNNAMED, aspect=0.4, cut=True), True),
        (UNCHECKED, False),
        (replace(PERSON, aspect=0.6), False),
        (replace(PERSON, gait=-1.9), False),
        (replace(UNNAMED, gait=-1.9), False),
        (replace(PERSON, classes=("bicycle", "person")), False),
    ],
)
def test_in_an_incident_with_a_bicycle_only_what_is_wide_and_smooth_is_one_too(other, alike):
    assert covers([BICYCLE], [BICYCLE, other]) == alike


def test_things_are_followed_by_place_and_one_that_has_just_come_is_kept():
    near, far, flicker, new = (
        replace(UNCHECKED, x=x, cue=cue)
        for x, cue in ((0.2, "speed"), (0.8, "speed"), (0.4, "looks"), (0.6, "way"))
    )
    steps = (near, far, flicker), (far, near, new)
    scores = [Score(Span(n, n + 1), 0.9, 0.5, "", things=each) for n, each in enumerate(steps)]

    assert descriptors_of(scores, None) == [near, far, new]


@pytest.mark.parametrize(
    ("speeds", "gait", "classes"),
    [
        ({"person": 0.06, "bicycle": 0.06, "bag": 0.06}, -2.4, ("bicycle",)),
        ({"person": 0.06, "bicycle": 0.0}, -1.9, ("person",)),
        ({"person": 0.06, "bicycle": 0.0}, -2.4, ("bicycle",)),
        ({"person": 0.035, "vehicle": 0.06}, -2.4, ("vehicle",)),
        ({"person": -0.06, "vehicle": 0.06}, -2.4, ("vehicle",)),
        ({}, -2.4, ()),
        (None, -2.4, None),
    ],
)
def test_a_thing_has_the_classes_of_what_goes_along_with_it(speeds, gait, classes):
    def frame(time_s):
        found = [
            TrackedObject(track, kind, 0.9, (0.2 + v * time_s, 0.5, 0.3 + v * time_s, 0.7), 0)
            for track, (kind, v) in enumerate((speeds or {}).items())
        ]
        far = TrackedObject(9, "animal", 0.9, (0.06 * time_s, 0, 0.1 + 0.06 * time_s, 0.1), 0)
        return ObjectFrame(time_s, (*found, far), False)

    frames = frame(0.3), frame(1.5)
    thing = replace(UNCHECKED, gait=gait)
    score = Score(Span(1.2, 1.6), 0.9, 0.5, "", things=(thing,), objects=frames[1].objects)
    seen = Observation(camera_clip().clip, None, objects=None if speeds is None else frames)

    assert [each.classes for each in descriptors_of([score], seen)] == [classes]


def test_a_backbone_descriptor_is_like_only_a_near_copy():
    rng = np.random.default_rng(0)
    first, other = rng.normal(size=(2, 512))

    def looked(embedding, label="fight", value=0.6, region=(0, 0, 0.4, 0.4)):
        score = Score(Span(0, 1.6), value, 0.5, label)
        return descriptors_of([score], Observation(None, None, region, embedding))

    assert covers(looked(first), looked(first + 0.2 * other))
    assert looked(first, value=0.4) == []
    for unlike in (
        looked(first + other),
        looked(first, label="fire"),
        looked(first, value=0.9),
        looked(first, region=(0.5, 0.5, 0.9, 0.9)),
        looked(first[:256]),
    ):
        assert unlike
        assert not covers(looked(first), unlike)


def test_a_sketch_is_bounded_and_covers_all_that_it_saw_or_says_that_it_does_not():
    rng, wholes = random.Random(0), set()
    for _ in range(40):
        seen = [
            Descriptor(
                rng.choice(("speed", "way")),
                *(rng.uniform(0.1, 0.3) for _ in range(5)),
                gait=rng.uniform(-3, 0),
                cut=rng.random() < 0.2,
            )
            for _ in range(rng.randrange(1, 60))
        ]
        sketch = DescriptorSet()
        assert sketch.add(seen)
        assert not sketch.add(seen)
        assert len(sketch.glimpses) <= MAX_DESCRIPTORS
        assert not sketch.whole or covers(sketch.glimpses, seen)
        wholes.add(sketch.whole)
    assert wholes == {True, False}
