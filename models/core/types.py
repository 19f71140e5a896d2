"""The types that several layers share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

# Left, top, right and bottom, as shares of the picture's width and height.
Box = tuple[float, float, float, float]
# Corners as x and y, in the same shares.
Polygon = tuple[tuple[float, float], ...]
Line = tuple[tuple[float, float], tuple[float, float]]
# A grid over the picture: bool `(rows, columns)`.
Cells = NDArray[np.bool_]
Floats = NDArray[np.float32]

WHOLE: Box = (0.0, 0.0, 1.0, 1.0)
# The labels of the detectors that cannot name what they find.
UNUSUAL_MOTION, UNUSUAL = "unusual motion", "unusual"

ObjectClass = Literal["person", "vehicle", "bicycle", "animal", "bag"]
Direction = Literal["left", "right", "up", "down"]
DIRECTIONS: dict[Direction, tuple[int, int]] = {
    "left": (-1, 0),
    "right": (1, 0),
    "up": (0, -1),
    "down": (0, 1),
}


@dataclass(frozen=True, slots=True)
class TrackedObject:
    """One thing at one moment. `track` is its number for as long as it is followed.

    The detector last found it at `detected_s`; since then, its box has followed the motion.
    `moving`: the flow is carrying it. `came`: it stirred, in a place that had looked otherwise.
    `fixed`: it has done neither, as only `Things` can say.
    """

    track: int
    kind: ObjectClass
    confidence: float
    box: Box
    detected_s: float
    moving: bool = False
    came: bool = False
    fixed: bool = False


@dataclass(frozen=True, slots=True)
class FixedObject:
    """Something that only looks like its class, such as a poster, and where it is."""

    kind: ObjectClass
    box: Box


@dataclass(frozen=True, slots=True)
class ObjectFrame:
    """All that is tracked in one frame. `detected`: the detector ran on this very frame."""

    time_s: float
    objects: tuple[TrackedObject, ...]
    detected: bool


@dataclass(frozen=True, slots=True, eq=False)
class State:
    """Learned arrays, and values that JSON can hold: a scorer's memory, or trained weights."""

    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)
