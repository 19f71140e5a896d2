"""Who has fallen and for how long, with drawn figures and on real footage."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from oddframe.models.core.settings import PipelineSettings
from oddframe.models.core.types import WHOLE, ObjectFrame, TrackedObject
from oddframe.models.detectors.falls import FALL_SENTENCE, FallScorer
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.observation import Observation, confined
from oddframe.models.pipeline.detectors import Budget
from oddframe.models.video.clip import CLIP_S, Span
from oddframe.models.video.files import read_clips
from support.data import footage
from support.scenes import clips_of, loaded_engine, texture

THRESHOLD = 0.55
GROUND, BODY = texture(0, 320, 240, grain=24) // 6 + 150, texture(1, 40, 120, grain=8) // 2
# In pixels.
STANDING, SITTING, LYING = (100, 80, 140, 200), (100, 115, 150, 200), (100, 165, 220, 200)
ELSEWHERE, OUTSIDE = (30, 80, 70, 200), (100, 250, 140, 370)


@cache
def acted(*poses):
    """A figure goes through `(time_s, box)` poses, and the detector finds it after every clip."""
    times_s, boxes = zip(*poses, strict=True)

    def box_at(time_s):
        return [round(np.interp(time_s, times_s, edge)) for edge in zip(*boxes, strict=True)]

    pictures = []
    for time_s in np.arange(0, times_s[-1], 0.1):
        left, top, right, bottom = box_at(time_s)
        pictures.append(picture := GROUND.copy())
        figure = cv2.resize(BODY, (right - left, bottom - top))
        picture[top:bottom, left:right] = figure[: max(240 - top, 0)]
    observations = []
    for clip in clips_of(pictures):
        time_s = clip.span.end_s - 0.1
        box = tuple(np.divide(box_at(time_s), (320, 240) * 2).clip(0, 1).tolist())
        people = (TrackedObject(1, "person", 0.9, box, time_s),) if box[1] < 1 else ()
        objects = (ObjectFrame(time_s, people, True),)
        observations.append(Observation(clip, measure_motion(clip), WHOLE, objects=objects))
    return observations


def fall(*then, lying_until_s=12.8):
    return acted((0, STANDING), (2, STANDING), (2.8, LYING), (lying_until_s, LYING), *then)


def alerts(observations, likeness=0.3, scorer=None):
    scorer = scorer or FallScorer(THRESHOLD)
    return [scorer.push(seen, likeness).value >= THRESHOLD for seen in observations]


def without_objects(observations, objects=None):
    return [replace(seen, objects=objects) for seen in observations]


def test_a_fall_alerts_once_they_have_stayed_down_and_until_they_get_up():
    scorer = FallScorer(THRESHOLD)
    story = fall((13.6, STANDING), (15, ELSEWHERE), (17.6, ELSEWHERE))
    scores = [scorer.push(seen, 0.3) for seen in story]

    assert [score.value >= THRESHOLD for score in scores] == [False] * 4 + [True] * 4 + [False] * 3
    assert [each.kind for each in scores[5].objects] == ["person"]
    assert scores[5].boxes[0] == pytest.approx(np.divide(LYING, (320, 240) * 2))
    assert "has not got up" in scores[5].reason


@pytest.mark.parametrize(
    "poses",
    [
        pytest.param(((2.8, SITTING), (12.8, SITTING)), id="sits down"),
        pytest.param(((2.8, SITTING), (6, SITTING), (7, LYING), (16, LYING)), id="goes to bed"),
        pytest.param(((6, LYING), (12.8, LYING)), id="lies down slowly"),
        pytest.param(((2.8, LYING), (4.5, LYING), (5.5, ELSEWHERE), (12.8, ELSEWHERE)), id="trips"),
        pytest.param(((3.2, OUTSIDE), (12.8, OUTSIDE)), id="leaves by the lower edge"),
    ],
)
def test_daily_life_is_no_fall_whatever_the_backbone_says(poses):
    assert not any(alerts(acted((0, STANDING), (2, STANDING), *poses), likeness=0.9))


def test_the_less_the_objects_say_the_more_the_sentence_must():
    nobody = (ObjectFrame(0.0, (), True),)

    assert not any(alerts(fall(), likeness=0.1))
    assert not any(alerts(without_objects(fall()), likeness=0.3))
    assert alerts(without_objects(fall()), likeness=0.6)[-1]
    assert not any(alerts(without_objects(fall(), nobody), likeness=0.9))


def test_the_alert_outlasts_a_gap_a_passer_by_dusk_and_a_quarter_of_an_hour():
    scorer, story = FallScorer(THRESHOLD), without_objects(fall())
    alerts(story, 0.6, scorer)
    scorer.flush()

    def later(number, pictures):
        last, span = story[-1], Span(60 + number * CLIP_S, 60 + (number + 1) * CLIP_S)
        clip, motion = replace(last.clip, span=span), replace(last.motion, pictures=pictures)
        return replace(last, clip=clip, motion=motion, region=None)

    lying = story[-1].motion.pictures
    hidden, dusk = lying.copy(), lying // 2
    hidden[:, 100:220, 90:200] = 235
    views = [lying] * 3 + [hidden] * 6 + [dusk] * 560

    assert all(alerts([later(*each) for each in enumerate(views)], 0.0, scorer))
    empty = measure_motion(clips_of([GROUND] * 16)[0]).pictures
    assert alerts([later(len(views), empty)], 0.0, scorer) == [False]


def test_a_zone_that_leaves_the_place_unwatched_ends_the_alert():
    scorer, (*story, last) = FallScorer(THRESHOLD), fall()
    watched = np.ones(last.motion.speed.shape[1:], bool)
    watched[len(watched) // 2 :] = False

    assert alerts(story, scorer=scorer)[-1]
    assert alerts([confined(last, watched)], scorer=scorer) == [False]


def then_still(name, seconds=8):
    clips = list(read_clips(footage(name)))
    frames = [clip.rgb(slot) for clip in clips for slot in range(clip.context, 16)]
    return clips_of(frames + frames[-1:] * 10 * seconds)


@pytest.mark.parametrize(
    ("name", "fallen"),
    [("falls/train/01.mp4", True), ("home/s1-fall15.mp4", True), ("home/s1-daily16.mp4", False)],
)
def test_real_people_who_fall_or_bend_down(name, fallen):
    clips, settings = then_still(name), PipelineSettings(("prompts",))

    changes = [
        each for result in loaded_engine().replay(settings, clips) for each in result.changes
    ]

    closed = [c.incident for c in changes if c.type == "closed" and c.incident.kind == "anomaly"]
    expected = [(FALL_SENTENCE, pytest.approx(clips[-1].span.end_s))] if fallen else []
    assert [(incident.label, incident.end_s) for incident in closed] == expected


def test_a_fall_whose_clips_were_shed_alerts_at_the_backbones_next_look():
    engine, clips = loaded_engine(), then_still("falls/train/01.mp4", seconds=10)
    pipeline, labels = engine.pipeline(PipelineSettings(("prompts",))), set()

    for clip in clips:
        budget = Budget(backbone=clip.index >= len(clips) - 3)
        (result,) = engine.process([(pipeline, clip)], [budget])
        labels |= {each.incident.label for each in result.changes}

    assert FALL_SENTENCE in labels
