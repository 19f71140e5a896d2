"""Made-up sightings, and a backbone whose sentences name the axes of its space."""

import time
from types import SimpleNamespace
from typing import get_args

import cv2
import numpy as np
import pytest

from oddframe.models.backbones.appearance import SearchModelError, find_search_model
from oddframe.models.core.settings import DEFAULT_SEARCH_MODEL
from oddframe.models.perception.best_views import Visit
from oddframe.service.bus.messages import THING_SPACE, SearchClip, SearchThing, quantised
from oddframe.service.bus.requests import (
    SENTENCE_BACKBONE,
    THING_READER,
    PictureAnswer,
    PictureRequest,
    PictureSize,
    SentenceRequest,
)

WORDS = ("box", "fight", "dog")
AN_HOUR_AGO_US = (int(time.time()) - 3600) * 10**6
CLIP_US = 1_600_000
WHITE = cv2.imencode(".jpg", np.full((90, 160, 3), 255, np.uint8))[1].tobytes()


def unit(**shares):
    """What the named words leave of its length goes to an axis that no sentence means."""
    vector = np.zeros(512, np.float32)
    vector[: len(WORDS)] = [shares.get(word, 0) for word in WORDS]
    vector[-1] = np.sqrt(1 - min(1, vector @ vector))
    return vector


def sighting(index, camera="yard", embedding=None, first_us=AN_HOUR_AGO_US, **fields):
    vector, scale = quantised(unit() if embedding is None else embedding)
    start_us = first_us + index * CLIP_US
    usual = {"backbone": "one", "alarm": 0, "box": (0.25, 0, 0.5, 1), "thumbnail": WHITE}
    times = {"start_us": start_us, "end_us": start_us + CLIP_US}
    return SearchClip(camera=camera, vector=vector, scale=scale, **times, **usual | fields)


def thing(index, camera="yard", kind="vehicle", came_from=None, box=(0.6, 0.4, 0.8, 0.6), **shares):
    """It has walked to its `box`, and matches a word of which it has more than 0.13."""
    visit, seen_us = Visit(0, 0), AN_HOUR_AGO_US + index * CLIP_US
    for each in (came_from or box, box):
        visit.walk(each, 0)
    path, window = np.packbits(visit.path).tobytes(), (0.25, 0.25, 1, 1)
    own = SearchThing(kind=kind, seen_us=seen_us, window=window, path=path, baseline=0.1)
    return sighting(index, camera, unit(**shares), backbone=THING_SPACE, box=box, thing=own)


def wordy_engine(fingerprint="one", dimensions=512):
    asked = []

    def embed_sentences(sentences):
        asked.extend(sentence for sentence in sentences if sentence in WORDS)
        return np.stack([unit(**{s: 1}) * (s in WORDS) for s in sentences])

    backbone = SimpleNamespace(
        fingerprint=fingerprint, dimensions=dimensions, embed_sentences=embed_sentences
    )
    return SimpleNamespace(backbone=backbone, asked=asked)


def show(bus, camera, captured_s, jpeg=WHITE, objects=None):
    """A live picture in both sizes, which outlasts any test."""
    for size in get_args(PictureSize):
        request = _LastingPicture(camera=camera, size=size)
        bus.requests.answer(request, PictureAnswer(captured_s, jpeg, objects).pack())


def understand(bus, *sentences, things=False):
    """Answers as a worker would to which each of them means a box, unless it is another word."""
    reader, space = (THING_READER, THING_SPACE) if things else (SENTENCE_BACKBONE, "one")
    bus.requests.post(reader, space.encode(), 86_400)
    for sentence in sentences:
        request = _LastingSentence(backbone=space, sentence=sentence.lower())
        meaning = unit(**{sentence if sentence in WORDS else "box": 1})
        bus.requests.answer(request, meaning.tobytes())


class _LastingPicture(PictureRequest):
    answer_lifetime_s = 86_400


class _LastingSentence(SentenceRequest):
    answer_lifetime_s = 86_400


def search_model_folder():
    try:
        return find_search_model(DEFAULT_SEARCH_MODEL).folder
    except SearchModelError as error:
        pytest.skip(str(error))
