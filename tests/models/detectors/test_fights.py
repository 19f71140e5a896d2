"""`events` and the sentences about people, on real clips that are embedded once."""

from dataclasses import replace
from functools import cache
from itertools import cycle, islice

import numpy as np
import pytest

from oddframe.models.core.settings import DEFAULT_PROMPTS, PipelineSettings
from oddframe.models.core.types import WHOLE, ObjectFrame, TrackedObject
from oddframe.models.detectors.catalogue import find_detector
from oddframe.models.detectors.fights import FIGHT_SENTENCE, limb_speed
from oddframe.models.video.files import read_clips
from support.data import footage
from support.scenes import clips_of, loaded_engine, walker

FIGHT, CALM = "fights/fight/fi036.mp4", "fights/normal/nofi031.mp4"
CROWD = "a crowd running in panic"


def observe(clips):
    # With a fixed threshold, every clip is embedded.
    settings = PipelineSettings(("events",), thresholds={"events": 0.5})
    results = loaded_engine().replay(settings, clips)
    return [replace(result.seen, objects=None) for result in results if result.seen]


@cache
def observed(name):
    return observe(islice(read_clips(footage(name)), 4))


def looped(name, clips, **fields):
    return [replace(seen, **fields) for seen in islice(cycle(observed(name)), clips)]


def scored(clips, name="events", prompts=DEFAULT_PROMPTS, state=None):
    """The scores' values, and the state afterwards."""
    detector = find_detector(name, prompts).build(loaded_engine().backbone)
    scorer = detector.start(state)
    scores = [scorer.push(seen.clip.span, *detector.encode([seen])) for seen in clips]
    return np.array([score.value for (score,) in scores]), scorer.state()


def cast(*kinds):
    things = tuple(TrackedObject(track, kind, 0.95, WHOLE, 0.0) for track, kind in enumerate(kinds))
    return (ObjectFrame(0.0, things, True),) * 4


def test_a_fight_alerts_once_it_lasts_even_unchecked_and_a_lone_clip_of_it_never():
    lasting, _ = scored(looped(FIGHT, 4))
    lone, _ = scored(looped(CALM, 3) + looped(FIGHT, 1) + looped(CALM, 3))

    assert lasting[0] < 0.5 < lasting[2:].min()
    assert lone.max() < 0.5


@pytest.mark.parametrize("name", ["pairs/hug01.mp4", "pairs/handshake02.mp4"])
def test_a_greeting_is_no_fight(name):
    assert scored(looped(name, 8))[0].max() < 0.4


def test_a_fight_is_doubted_where_the_detector_is_sure_of_no_two_people():
    def peak(*kinds):
        return scored(looped(FIGHT, 3, objects=cast(*kinds)))[0].max()

    assert peak("person", "person") > max(peak("person"), peak("animal", "animal"))
    # The detector misses fighters, and takes two for one.
    assert min(peak(), peak("person")) > 0.5


def test_a_figure_that_moves_in_one_piece_has_no_limb_speed():
    (walking,) = observe(clips_of(walker(1.6)))

    assert 5 * limb_speed(walking) < limb_speed(observed(FIGHT)[0])


def test_the_fight_sentence_is_no_second_chance_of_an_alert():
    clips = looped(CALM, 2) + looped("pairs/hug01.mp4", 4) + looped(FIGHT, 4)

    assert (scored(clips, "prompts", (FIGHT_SENTENCE,))[0] == scored(clips)[0]).all()


def test_a_crowd_needs_people():
    def peak(people):
        return scored(looped(FIGHT, 3, objects=cast(*["person"] * people)), "prompts", (CROWD,))[0]

    assert 5 * peak(1).max() < peak(3).max()


@pytest.mark.parametrize("name", ["events", "prompts"])
def test_a_camera_learns_its_near_misses_and_never_its_fights(name):
    near_miss = looped(CALM, 4) + looped(FIGHT, 1)
    prompts = (FIGHT_SENTENCE,)

    learning, state = scored(near_miss * 8, name, prompts)
    restarted, _ = scored(near_miss, name, prompts, state)
    fighting, unlearned = scored(looped(FIGHT, 40), name, prompts)

    assert max(learning[-1], restarted[-1]) < learning[4]
    assert not unlearned.arrays
    assert fighting[2:].min() > 0.55
