"""Clips made to order, with no codec in between, and the engine that scores them."""

from functools import cache

import cv2
import numpy as np
import pytest
from av import VideoFrame

from oddframe.models.backbones.xclip_weights import BackboneError
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.sampler import ClipSampler


def texture(seed, width, height, grain=6):
    shape = (height // grain + 1, width // grain + 1, 3)
    coarse = np.random.default_rng(seed).integers(30, 220, shape, dtype=np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def walker(seconds, speed=30.0, fps=10, seed=0, size=(320, 240), top=100):
    """Pictures of a figure that paces to and fro. `speed`, in pixels a second, may vary in time."""
    ground, figure = texture(seed, *size, grain=24) // 2 + 60, texture(seed + 1, 24, 48)
    way, reach = 0.0, size[0] - 24
    for number in range(round(seconds * fps)):
        picture, left = ground.copy(), round(reach - abs(way % (2 * reach) - reach))
        picture[top : top + 48, left : left + 24] = figure
        way += (speed(number / fps) if callable(speed) else speed) / fps
        yield picture


def clips_of(pictures, fps=10):
    sampler, clips, count = ClipSampler(), [], 0
    for count, picture in enumerate(pictures, 1):
        clips += sampler.push(VideoFrame.from_ndarray(picture), (count - 1) / fps)
    return clips + sampler.flush(count / fps)


@cache
def loaded_engine():
    engine = Engine(device="cpu")
    try:
        engine.load_backbone()
    except BackboneError as error:
        pytest.skip(str(error))
    return engine


def scores_of(results):
    return [score for result in results for _, score in result.scores]


def replay(engine, clips, *detectors, **settings):
    return scores_of(engine.replay(PipelineSettings(detectors, **settings), clips))
