"""Histograms of what moves: of its gradients (HOG), then of its flow (HOF). Still cells are zero.

The flow's bins are directions by octaves of speed, so that a faster thing is another pattern, and
not the same one scaled, which a dictionary would rebuild just as well.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.features.motion import CELL, MOVING_SPEED
from oddframe.models.features.observation import Observation
from oddframe.models.normal.graph import Floats
from oddframe.models.normal.view import Size

ORIENTATIONS, DIRECTIONS, OCTAVES = 4, 4, 6
CHANNELS = ORIENTATIONS + DIRECTIONS * OCTAVES
_SLOWEST = 2.5 * MOVING_SPEED
# In grey levels a pixel. Fainter edges are noise, and are not blown up to a full histogram.
_FAINT = 2.0


def read(seen: Observation, size: Size) -> Floats:
    motion, (width, height) = seen.motion, size
    frames, rows, columns = motion.speed.shape
    slot, y, x = moving = np.nonzero(motion.speed > MOVING_SPEED)
    blocks = motion.pictures.reshape(frames, rows, CELL, columns, CELL)[slot, y, :, x]
    found = np.hstack([_hog(blocks), _hof(motion.velocity[moving])])
    cells = np.zeros((frames, CHANNELS, rows, columns), np.float32)
    cells[slot, :, y, x] = found
    pooled = _shares(rows, height) @ cells @ _shares(columns, width).T
    # A frame with no flow of its own takes the latest there was, and the first takes the second's.
    slots = np.maximum.accumulate(np.arange(frames) * motion.measured).clip(1)
    return np.asarray(pooled[slots], np.float32)


def _hog(blocks: NDArray[np.uint8]) -> Floats:
    down, across = np.gradient(blocks.astype(np.float32), axis=(1, 2))
    votes = np.hypot(across, down)[..., None] * _round(2 * np.arctan2(down, across), ORIENTATIONS)
    bins = votes.mean((1, 2))
    return np.asarray(bins / (bins.sum(1, keepdims=True) + _FAINT), np.float32)


def _hof(velocity: Floats) -> Floats:
    across, down = velocity.T
    octave = np.log2(np.hypot(across, down) / _SLOWEST).clip(None, OCTAVES - 1)
    speeds = (1 - np.abs(octave[:, None] - np.arange(OCTAVES))).clip(0)
    bins = speeds[:, :, None] * _round(np.arctan2(down, across), DIRECTIONS)[:, None]
    return np.asarray(bins.reshape(-1, OCTAVES * DIRECTIONS), np.float32)


def _round(angles: Floats, bins: int) -> Floats:
    """Each angle's vote, shared between the two nearest of the bins round a circle."""
    apart = np.abs(angles[..., None] % np.float32(2 * np.pi) * (bins / 2 / np.pi) - np.r_[:bins])
    return np.asarray((1 - np.minimum(apart, bins - apart)).clip(0), np.float32)


def _shares(cells: int, pooled: int) -> Floats:
    """`(pooled, cells)`: the weights of a mean over each pooled cell's area."""
    identity = np.eye(cells, dtype=np.float32)
    return np.asarray(cv2.resize(identity, (cells, pooled), interpolation=cv2.INTER_AREA))
