"""Objects for nothing: the blobs of the motion that every detector shares."""

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.features.motion import MOVING_SPEED, Motion

_LEAST_CELLS = 6


def blobs(motion: Motion, slot: int) -> NDArray[np.float32]:
    """Boxes, `(count, 4)`, the largest first. Things that touch are one."""
    # Two frames, since a leg that stands still in one would cut a walker in half.
    latest = np.flatnonzero(motion.measured[: slot + 1])[-2:]
    moving = np.asarray((motion.speed[latest] > MOVING_SPEED).any(0), np.uint8)
    stats = np.asarray(cv2.connectedComponentsWithStats(moving)[2], np.int32)[1:]
    stats = stats[np.argsort(-stats[:, 4], kind="stable")]
    stats = stats[stats[:, 4] >= _LEAST_CELLS]
    corners = np.hstack([stats[:, :2] - 1, stats[:, :2] + stats[:, 2:4] + 1])
    return np.asarray(corners / np.tile(moving.shape[::-1], 2), np.float32).clip(0, 1)
