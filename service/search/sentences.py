"""The API has no model, so it asks a worker for the vector that a sentence stands for."""

import hashlib
import time
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from oddframe.service.bus.base import Bus, BusError

# A worker that reads sentences keeps its backbone's fingerprint posted here.
READER = "search:reader"
ANSWER_WITHIN_S = 20.0
_REMEMBERED = 1024
_POLL_S = 0.02
_NO_READER = (
    "searching by description needs the X-CLIP model, and it is not running; an admin can give a "
    "camera the events or prompts detector, or check that the inference worker is up"
)


class Unavailable(Exception):
    """A search cannot be answered just now. The message gives the remedy."""


class NoReader(Unavailable):
    """Asking again will not help until the set-up changes."""


def questions(backbone: str) -> str:
    """The tray of the workers that have this backbone."""
    return f"search:questions:{backbone}"


def answer_key(backbone: str, sentence: bytes) -> str:
    return f"search:answer:{backbone}:{hashlib.sha256(sentence).hexdigest()}"


class Sentences:
    """What has been answered once stays searchable while the workers are away."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._backbone: str | None = None
        self._remembered = lru_cache(_REMEMBERED)(self._ask)

    def vector(self, sentence: str) -> tuple[str, NDArray[np.float32]]:
        """A backbone's fingerprint, and what to multiply its embeddings by."""
        try:
            backbone = self._backbone = self._reader() or self._backbone
            if backbone is None:
                raise NoReader(_NO_READER)
            # The tokenizer ignores case and spacing too.
            return backbone, self._remembered(backbone, " ".join(sentence.lower().split()).encode())
        except BusError:
            raise Unavailable(
                "the model cannot be reached just now; try again in a moment"
            ) from None

    def _reader(self) -> str | None:
        (posted,) = self._bus.read([READER])
        return posted.decode() if posted else None

    def _ask(self, backbone: str, sentence: bytes) -> NDArray[np.float32]:
        if self._reader() is None:
            raise NoReader(_NO_READER)
        self._bus.put_parcels(questions(backbone), [sentence])
        deadline = time.monotonic() + ANSWER_WITHIN_S
        while time.monotonic() < deadline:
            time.sleep(_POLL_S)
            if answer := self._bus.read([answer_key(backbone, sentence)])[0]:
                return np.frombuffer(answer, "<f4")
        raise Unavailable(
            f"the search got no answer from the model within {ANSWER_WITHIN_S:g} s; try again"
        )
