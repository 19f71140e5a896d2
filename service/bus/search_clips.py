"""What search keeps of a clip, as it travels from inference to the API."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from oddframe.models.core.types import Box
from oddframe.service.bus.messages import Message

SIGHTINGS = "search:sightings"
# Posted by an API that keeps nothing, so that no picture is made or sent for it.
UNWANTED = "search:unwanted"

MAX_DIMENSIONS = 4096
MAX_THUMBNAIL_BYTES = 256 << 10
_LATEST_US = 1 << 56


class SearchClip(Message):
    """What search keeps of one clip.

    The embedding is `vector`, as int8, times `scale`. `backbone` is a fingerprint.
    `alarm` is how far the clip's highest score was over its threshold, or under it if negative.
    """

    format: Literal[1] = 1
    camera: str
    start_us: int = Field(ge=0, lt=_LATEST_US)
    end_us: int = Field(ge=0, lt=_LATEST_US)
    backbone: str = Field(max_length=64)
    vector: bytes = Field(min_length=1, max_length=MAX_DIMENSIONS)
    scale: float = Field(ge=0, le=1)
    alarm: float = Field(ge=-1, le=1)
    box: Box
    thumbnail: bytes = Field(max_length=MAX_THUMBNAIL_BYTES)


def quantised(embedding: NDArray[np.float32]) -> tuple[bytes, float]:
    """A quarter of the size. Each vector has its own scale, so none depends on another."""
    scale = float(np.abs(embedding).max()) / 127
    return np.round(embedding / (scale or 1)).astype(np.int8).tobytes(), scale
