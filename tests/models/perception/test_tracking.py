from dataclasses import replace

import numpy as np
import pytest

from oddframe.models.backbones.object_detector import Guesses
from oddframe.models.detectors.base import Score
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.objects import (
    CLASSES,
    CLOSELY,
    NEAR_AN_ALERT,
    USUAL,
    Detections,
    DetectionSchedule,
    detections_of,
    ious,
)
from oddframe.models.perception.observation import Observation, confined
from oddframe.models.perception.tracking import MAX_TRACKS, ObjectTracker
from oddframe.models.pipeline.object_stage import ObjectStage
from support.scenes import clips_of, texture, walker

BAG = (0.45, 0.5, 0.52, 0.6)


def observations(pictures):
    return [Observation(clip, measure_motion(clip)) for clip in clips_of(pictures)]


def found(*things):
    """Each is a class, a confidence and a box."""
    votes = [[sure * (kind == each) for each in CLASSES] for kind, sure, _ in things]
    boxes = [box for *_, box in things]
    return Detections(np.float32(boxes).reshape(-1, 4), np.float32(votes).reshape(-1, 5))


def walker_at(time_s, speed=30):
    return speed * time_s / 320, 100 / 240, (speed * time_s + 24) / 320, 148 / 240


def tracked(clips, things_at, slots=(3,)):
    tracker, frames = ObjectTracker(), []
    for seen in clips:
        times_s = {slot: seen.clip.span.start_s + slot / 10 for slot in slots}
        answers = {slot: things_at(time_s) for slot, time_s in times_s.items()}
        frames += tracker.push(
            seen, {slot: found(*each) for slot, each in answers.items() if each is not None}
        )
    return frames


@pytest.mark.parametrize("speed", [15, 30, 60])
def test_a_box_follows_its_thing_between_the_detectors_runs(speed):
    clips = observations(walker(3.2, speed))

    frames = tracked(clips, lambda time_s: [("person", 0.9, walker_at(time_s, speed))])

    for frame in frames:
        (only,) = frame.objects
        assert (only.track, only.kind) == (1, "person")
        assert ious(np.array([only.box]), np.array([walker_at(frame.time_s, speed)])) > 0.45
    assert [frame.detected for frame in frames] == [True, False, False, False] * 2


def test_a_still_thing_keeps_its_track_and_place_while_somebody_walks_over_it():
    clips = observations(walker(8, 30))

    frames = tracked(clips, lambda time_s: [("person", 1, walker_at(time_s)), ("bag", 1, BAG)])

    bags = [each for frame in frames for each in frame.objects if each.kind == "bag"]
    assert len(bags) == len(frames)
    assert {each.track for each in bags} == {2}
    assert all(each.box == pytest.approx(BAG, abs=0.01) for each in bags)


def test_a_bicycle_that_is_found_under_its_rider_goes_along():
    def things_at(time_s):
        return [(kind, 1, walker_at(time_s)) for kind in ("person", "bicycle")[: 1 + (time_s > 1)]]

    rider, bicycle = tracked(observations(walker(3.2, 30)), things_at)[-1].objects

    assert bicycle.box == pytest.approx(rider.box, abs=0.02)


def test_two_who_cross_keep_their_tracks():
    def both():
        other = texture(9, 24, 48) // 3
        for number, picture in enumerate(walker(8, 30)):
            picture[104:152, 296 - 3 * number : 320 - 3 * number] = other
            yield picture

    def things_at(time_s):
        left, _, right, _ = walker_at(time_s)
        return [("person", 1, walker_at(time_s)), ("person", 1, (1 - right, 0.43, 1 - left, 0.63))]

    last = tracked(observations(both()), things_at)[-1]

    assert {each.track: each.box[0] > 0.5 for each in last.objects} == {1: True, 2: False}


def test_one_wrong_guess_changes_no_class_and_one_miss_no_track():
    guesses = iter(["person", "person", "animal", None, "person"])

    def things_at(time_s):
        return [(kind, 0.9, walker_at(time_s))] if (kind := next(guesses)) else []

    frames = tracked(observations(walker(8, 20 * 1.5)), things_at)

    assert {each.kind for frame in frames for each in frame.objects if each.track == 1} == {
        "person"
    }
    assert [each.track for each in frames[-1].objects] == [1]


def test_an_unsure_guess_counts_only_if_it_moves():
    clips = observations(walker(1.6, 30))

    frames = tracked(clips, lambda time_s: [("person", 0.6, walker_at(time_s)), ("bag", 0.6, BAG)])

    assert [each.kind for each in frames[-1].objects] == ["person"]


def test_what_is_not_watched_is_not_tracked():
    (seen,) = observations(walker(1.6, 30))
    watched = np.zeros(seen.motion.speed.shape[1:], bool)
    watched[:, 30:] = True

    frames = tracked(
        [confined(seen, watched)],
        lambda time_s: [("person", 1, walker_at(time_s)), ("bag", 1, BAG)],
    )

    assert [each.kind for each in frames[-1].objects] == ["bag"]


def test_a_new_mask_ends_the_tracks_under_it_at_once():
    first, second = observations(walker(3.2, 30))
    masked = confined(second, np.zeros(second.motion.speed.shape[1:], bool))

    frames = tracked([first, masked], lambda time_s: [("bag", 1, BAG)] if time_s < 1 else None)

    assert [len(frame.objects) for frame in frames] == [1] * 4 + [0] * 4


@pytest.mark.parametrize("seed", range(3))
def test_any_guesses_give_few_enough_tracks_with_boxes_in_the_picture(seed):
    random = np.random.default_rng(seed)

    def things_at(time_s):
        corners = random.uniform(0, 1, (random.integers(100), 2))
        boxes = np.hstack([corners, corners + random.uniform(1e-3, 0.3, corners.shape)]).clip(0, 1)
        return [(random.choice(CLASSES), random.uniform(0.8, 1), box) for box in boxes]

    for frame in tracked(observations(walker(3.2, 90)), things_at, slots=(3, 7, 11, 15)):
        assert len({each.track for each in frame.objects}) == len(frame.objects) <= MAX_TRACKS
        for left, top, right, bottom in (each.box for each in frame.objects):
            assert 0 <= left < right <= 1 and 0 <= top < bottom <= 1


def test_labels_become_classes_and_second_guesses_go():
    labels = ["person", "car", "truck", "kite"]
    boxes = np.float32([BAG, BAG, BAG, (0, 0, 0.2, 0.2)])
    said = np.float32([[0.99, 0, 0, 0], [0.95, 0, 0, 0], [0, 0.5, 0.48, 0], [0, 0, 0, 0.99]])

    _, votes = detections_of(Guesses(boxes, said, exclusive=True), labels)

    assert [CLASSES[each] for each in votes.argmax(1)] == ["person", "vehicle"]
    assert votes.max(1) == pytest.approx([0.99**4, 0.98**4])


def runs_s(clips, pace=USUAL):
    schedule = DetectionSchedule()
    return [
        round(seen.clip.span.start_s + slot / 10, 1)
        for seen in clips
        for slot in schedule.choose(seen, pace, allowed=True)
    ]


def test_the_detector_rests_with_the_view_and_is_rationed_when_that_never_does():
    clips = observations(walker(32, lambda time_s: 30 * (time_s >= 8)))

    times_s = runs_s(clips)

    assert times_s[:4] == [0.3, 8.3, 9.1, 9.9]
    assert np.diff(times_s[-5:]) == pytest.approx([3.2] * 4)
    assert runs_s(clips[:4], NEAR_AN_ALERT) == [0.3, 1.9, 3.5, 5.1]
    assert len(runs_s(clips, CLOSELY)) == 1 + 24 / 0.4


def test_objects_are_unchecked_only_once_a_run_has_been_owed_for_long():
    schedule, checked = DetectionSchedule(), []
    for number, seen in enumerate(observations(walker(12.8, 30))):
        schedule.choose(seen, USUAL, allowed=number in (1, 7))
        checked.append(schedule.checked)

    assert checked == [False, True, True, True, True, False, False, True]


def test_a_clock_that_is_set_back_gives_no_track_to_a_thing_far_away():
    first, later = observations(walker(3.2, 30))
    span = replace(later.clip.span, start_s=-4, end_s=-2.4)
    later = replace(later, clip=replace(later.clip, span=span))

    def things_at(time_s):
        if time_s > 0:
            return [("person", 1, walker_at(time_s))]
        return [("person", 1, walker_at(1.9)), ("person", 1, walker_at(9))]

    last = tracked([first, later], things_at)[-1]

    assert {each.track: each.box[0] > 0.5 for each in last.objects} == {1: False, 2: True}


def test_nothing_is_followed_across_a_long_gap():
    first, later = observations(walker(3.2, 30))
    span = replace(later.clip.span, start_s=60, end_s=61.6)
    later = replace(later, clip=replace(later.clip, span=span))

    frames = tracked([first, later], lambda time_s: [("bag", 1, BAG)] if time_s < 2 else None)

    assert [len(frame.objects) for frame in frames] == [1] * 4 + [0] * 4


@pytest.mark.parametrize(("of_people", "kinds"), [(False, 2), (True, 1)])
def test_a_score_gets_the_things_in_its_boxes_and_a_fight_only_the_people(of_people, kinds):
    (seen,), stage = observations(walker(1.6)), ObjectStage()
    stage.choose(seen, allowed=True)
    far = (0.8, 0.8, 0.9, 0.9)
    stage.track(seen, {3: found(("person", 1, BAG), ("vehicle", 1, BAG), ("person", 1, far))})

    score = stage.named(Score(seen.clip.span, 1, 0.5, "", boxes=(BAG,), of_people=of_people))

    assert [each.kind for each in score.objects] == ["person", "vehicle"][:kinds]


def test_what_walks_in_has_come_and_what_was_there_has_not_though_the_light_changes():
    pictures = [*[next(iter(walker(0.1, 0)))] * 16, *(p // 4 * 3 for p in walker(4.8, 30))]

    frames = tracked(
        observations(pictures),
        lambda time_s: [("person", 1, walker_at(max(0, time_s - 1.6))), ("person", 1, BAG)],
    )

    assert [each.came for each in frames[3].objects] == [False, False]
    assert [each.came for each in frames[12].objects] == [True, False]
