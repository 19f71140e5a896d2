"""What a search's sentence means: its vectors, and whether it asks for a look or an action."""

import re
import time
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import ObjectClass
from oddframe.service.bus.base import Bus, BusError
from oddframe.service.bus.requests import SENTENCE_BACKBONE, THING_READER, SentenceRequest

ANSWER_WITHIN_S = 20.0
_REMEMBERED = 1024
_POLL_S = 0.02
_NO_TEXT_MODEL = (
    "searching by description needs the X-CLIP model, and it is not running; an admin can give a "
    "camera the events or prompts detector, or check that the inference worker is up"
)
_NO_THING_MODEL = (
    "searching things by their look needs the SigLIP 2 model, and it is not running; an admin "
    "finds the cause among the service's problems, or in `search_model`"
)
# What one picture of one thing cannot show.
_ACTION = re.compile(
    r"\b(fight(s|ing)?|fought|brawl\w*|scuffl\w+|punch\w*|kick\w*|hit(s|ting)?|attack\w*|"
    r"assault\w*|violen\w+|argu\w+|run(s|ning)?(?! (shoe|short))|ran|chas(e|es|ed|ing)|flee\w*|"
    r"fall(s|en|ing)?|fell|collaps\w+|slip(s|ped|ping)?|climb\w*|jump(s|ed|ing)?|crawl\w*|"
    r"crash(es|ed|ing)?(?! helmet)|colli(de|ding|sion)\w*|accidents?|"
    r"rob(s|bed|bing|bery)?|steal\w*|theft|shoplift\w*|burglar\w*|break(s|ing)?|smash\w*|"
    r"vandal\w*|throw\w*|shoot\w*|hug(s|ging)?|danc\w+|open(s|ing)|"
    r"crowds?|panic\w*|smoke|flames?|explo(de|sion)\w*|flood\w*|"
    r"fire(?! ?(engine|truck|fighter)))\b",
)

# Nor can it show these, but the rest of the sentence is a look.
_ORDINARY = re.compile(
    r"\b((who|that) )?((is|was|are|were) )?(walk(s|ing)|stand(s|ing)|driv(es|ing)|pass(es|ing)|"
    r"enter(s|ing)|leav(es|ing)|arriv(es|ing)|speeding|reversing|waiting|parked|parking(?! \w))"
    r"( (by|past|in|out|away|around|off)$)?\b|\b((at|last) night|yesterday|today)\b"
)
_COLOUR = re.compile(
    r"\b(white|black|gr[ae]y|silver|red|blue|green|yellow|orange|brown|pink|purple)\b"
)
# A general word always loses to a closer description, so a lead cannot judge it. The first words
# name the whole class, and the second a part of it.
_GENERAL: dict[ObjectClass, tuple[str, str]] = {
    "person": (
        "persons?|people|(some|any)(body|one)|humans?|pedestrians?|intruders?",
        "(wo)?m[ae]n|child(ren)?|kids?|boys?|girls?|guys?|lady",
    ),
    "vehicle": ("vehicles?", "cars?|vans?|trucks?|lorry|lorries"),
    "bicycle": ("bicycles?", "bikes?|cyclists?"),
    "animal": ("animals?", "pets?"),
    "bag": ("bags?", "luggage"),
}


class Look(NamedTuple):
    """What a sentence asks of things. With no `judged_by`, nobody can tell whether one matches."""

    text: str
    judged_by: Literal["lead", "kind"] | None
    kind: ObjectClass | None = None


def look_of(sentence: str) -> Look | None:
    """None if it names only an action."""
    sentence = " ".join(sentence.lower().rstrip(".?! ").split())
    text = " ".join(_ORDINARY.sub("", sentence).split())
    if _ACTION.search(sentence):
        return Look(text, None) if _COLOUR.search(sentence) else None
    noun = re.sub(r"^(an?|the|any|some|all) ", "", text)
    for kind, (whole, part) in _GENERAL.items():
        if re.fullmatch(f"{whole}|{part}", noun):
            return Look(text, "kind" if re.fullmatch(whole, noun) else None, kind)
    return Look(text, "lead") if text else None


class SearchUnavailableError(Exception):
    """A search cannot be answered just now. The message gives the remedy."""


class NoTextModelError(SearchUnavailableError):
    """No worker reads sentences. Asking again will not help until the set-up changes."""


class SentenceVectors:
    """Asks inference for sentences' vectors, since the API has no model.

    What has been answered once stays searchable while the workers are away.
    """

    def __init__(self, bus: Bus, *, things: bool = False) -> None:
        self._reader = THING_READER if things else SENTENCE_BACKBONE
        self._missing = _NO_THING_MODEL if things else _NO_TEXT_MODEL
        self._requests = bus.requests
        self._waiting: list[SentenceRequest] = []
        self._backbone: str | None = None
        self._remembered = lru_cache(_REMEMBERED)(self._ask)

    def vector(self, sentence: str) -> tuple[str, NDArray[np.float32]]:
        """A backbone's fingerprint, and what to multiply its embeddings by."""
        try:
            backbone = self._backbone = self._loaded_backbone() or self._backbone
            if backbone is None:
                raise NoTextModelError(self._missing)
            # The tokenizer ignores case and spacing too.
            return backbone, self._remembered(backbone, " ".join(sentence.lower().split()))
        except BusError:
            raise SearchUnavailableError(
                "the model cannot be reached just now; try again in a moment"
            ) from None

    def _loaded_backbone(self) -> str | None:
        (posted,) = self._requests.read([self._reader])
        return posted.decode() if posted else None

    def _ask(self, backbone: str, sentence: str) -> NDArray[np.float32]:
        if self._loaded_backbone() is None:
            raise NoTextModelError(self._missing)
        request = SentenceRequest(backbone=backbone, sentence=sentence)
        deadline = time.monotonic() + ANSWER_WITHIN_S
        self._waiting.append(request)
        try:
            while time.monotonic() < deadline:
                self._requests.ask(SentenceRequest, self._waiting.copy(), self._reader)
                time.sleep(_POLL_S)
                if answer := self._requests.answers([request])[0]:
                    return np.frombuffer(answer, "<f4")
        finally:
            self._waiting.remove(request)
        raise SearchUnavailableError(
            f"the search got no answer from the model within {ANSWER_WITHIN_S:g} s; try again"
        )
