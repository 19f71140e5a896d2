"""The clips that the backbone is spared: what that saves, and that it costs no alert."""

import random
from dataclasses import replace
from functools import cache

import pytest

from oddframe.models.alerting.incidents import IncidentTracker
from oddframe.models.core.settings import DEFAULT_PROMPTS, PipelineSettings
from oddframe.models.detectors.catalogue import find_detector
from oddframe.models.detectors.falls import FALL_SENTENCE
from oddframe.models.video.clip import CLIP_S, Span
from oddframe.models.video.files import read_clips
from support.data import footage
from support.scenes import clips_of, loaded_engine, walker

BOTH = ("events", "prompts")
# A fixed threshold has every clip embedded.
EVERY_CLIP = {"thresholds": {"events": 0.5}}
FIGHT = "fights/fight/fi036.mp4"


def played(clips, **settings):
    """The alerts, and the places of the clips that were embedded at once."""
    results = list(loaded_engine().replay(PipelineSettings(BOTH, **settings), clips))
    assert all(len(result.scores) == len(BOTH) for result in results[:-1])
    alerts = [c.incident for each in results for c in each.changes if c.type == "opened"]
    return alerts, [place for place, each in enumerate(results[:-1]) if not each.skipped]


def at(place, clip):
    return replace(clip, span=Span(place * CLIP_S, (place + 1) * CLIP_S), index=place)


def test_calm_motion_in_one_place_is_embedded_every_second_clip():
    assert played(clips_of(walker(9.6, 10))) == ([], [0, 1, 3, 5])


@pytest.mark.parametrize("settings", [EVERY_CLIP, {"prompts": (*DEFAULT_PROMPTS, "smoke")}])
def test_a_fixed_threshold_or_another_sentence_has_every_clip_embedded(settings):
    assert played(clips_of(walker(6.4, 10)), **settings)[1] == [0, 1, 2, 3]


def test_a_still_view_is_embedded_once():
    assert played(clips_of(walker(34, 0)))[1] == [0]


def test_a_plain_fight_is_embedded_every_fourth_clip_once_it_has_alerted():
    clip = next(read_clips(footage(FIGHT)))

    (alert,), embedded = played([at(place, clip) for place in range(11)])

    assert (alert.opened_s, embedded) == (2 * CLIP_S, [0, 1, 2, 6, 10])


def test_a_fall_scores_the_same_with_clips_spared():
    def falling(**settings):
        clips = read_clips(footage("falls/test/14.mp4"))
        results = list(loaded_engine().replay(PipelineSettings(BOTH, **settings), clips))
        scores = [score for each in results for _, score in each.scores]
        return [s for s in scores if s.label == FALL_SENTENCE and s.value > 0.39], results

    (spared, results), (whole, _) = falling(), falling(**EVERY_CLIP)

    assert any(each.skipped and not each.seen.motion.still for each in results)
    assert [each.value for each in spared] == [each.value for each in whole] != []


@cache
def embedded(name):
    clip = next(read_clips(footage(name)))
    return next(loaded_engine().replay(PipelineSettings(("events",)), [clip])).seen


@pytest.mark.parametrize("seed", range(20))
def test_a_fight_that_starts_in_a_spared_clip_alerts_no_later(seed):
    rng = random.Random(seed)
    calm, fight = embedded("walkers/walkers.mp4"), embedded(FIGHT)
    story = [calm] * rng.randint(2, 9) + [fight] * rng.randint(1, 3) + [calm] * 3
    detector = find_detector("events", ()).build(loaded_engine().backbone)

    def opened(*, spares):
        scorer, tracker, spare_clips = detector.start(None), IncidentTracker(), 0
        for place, each in enumerate(story):
            seen = whole = replace(each, clip=at(place, each.clip))
            if spares and spare_clips:
                seen = replace(whole, embedding=None, embed_later=lambda whole=whole: whole)
            (score,) = scorer.push(seen.clip.span, *detector.encode([seen]))
            spare_clips = score.spare_clips
            if tracker.push([("events", score)], score.span.end_s):
                return place
        return None

    assert opened(spares=True) == opened(spares=False)
    assert (opened(spares=False) is None) == (story.count(fight) == 1)
