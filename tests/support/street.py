"""A generated street, and what `scene` learns of it and of Ped2's walkway."""

from functools import cache

import cv2
import numpy as np

from oddframe.models.detectors.scene.detector import SceneScorer
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.observation import Observation
from oddframe.models.training.scene import learn
from oddframe.models.video.files import read_clips
from support.data import footage
from support.scenes import clips_of, texture

FAR, NEAR, LAWN = 90, 140, 20
FIGURE = texture(1, 14, 32, grain=4)


def walkers(time_s):
    """Each one's left and top."""
    for top, speed, spacing in ((FAR, 15, 64), (NEAR, 30, 107)):
        for left in np.arange(time_s * speed % spacing - spacing, 320, spacing):
            yield left, top


def street(seconds, extra=None, pace=1.0):
    """People walk to the right in two lanes, the near one twice as fast. Above them is a lawn."""
    ground = texture(0, 320, 180, grain=8) // 6 + 150
    ground[:80] = ground[:80] // 3 + np.uint8([0, 30, 0])
    for number in range(round(10 * seconds)):
        picture = ground.copy()
        for left, top in walkers(number * pace / 10):
            draw(picture, FIGURE, left, top)
        if extra:
            extra(picture, number / 10)
        yield picture


def draw(picture, figure, left, top):
    move, clear = np.float32([[1, 0, left], [0, 1, top]]), cv2.BORDER_TRANSPARENT
    cv2.warpAffine(figure, move, (320, 180), picture, borderMode=clear)


def crossing(top, speed, figure=FIGURE):
    return lambda picture, t: draw(picture, figure, (30 if speed > 0 else 290) + speed * t, top)


def observed(pictures):
    return [Observation(clip, measure_motion(clip)) for clip in clips_of(pictures)]


def scores_of(scorer, observations):
    return [score for seen in observations for score in scorer.push(seen.clip.span, seen)]


def worst(state, pictures):
    return max(scores_of(SceneScorer(state), observed(pictures)), key=lambda score: score.value)


@cache
def usual_street():
    return observed(street(32))


@cache
def learned():
    return learn(lambda: usual_street() * 6)


@cache
def walkway():
    paths = sorted(footage("ped2/train").glob("*.mp4"))[:8]
    seen = [Observation(clip, measure_motion(clip)) for path in paths for clip in read_clips(path)]
    return learn(lambda: seen)
