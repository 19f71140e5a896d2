"""What a trained head sees of a clip: the embedding, and how the same region moves."""

import numpy as np
from numpy.typing import NDArray

from oddframe.models.perception.observation import Observation
from oddframe.models.perception.region import steady_velocity

MOTION_VALUES = 4
# In region heights per second.
_MOVING = 0.02


def describe(seen: Observation) -> NDArray[np.float32] | None:
    """`(backbone.dimensions + 4,)`, or None for a clip that the backbone skipped."""
    if seen.embedding is None or seen.region is None:
        return None
    velocity = steady_velocity(seen.motion)
    rows, columns = velocity.shape[1:3]
    left, top, right, bottom = np.round(np.multiply(seen.region, (columns, rows) * 2)).astype(int)
    # In the region's own size, so that a fight far away moves like one nearby.
    inside = velocity[:, top:bottom, left:right] * (max(rows, columns) / (bottom - top))
    return np.concatenate([seen.embedding, _motion_values(inside)], dtype=np.float32)


def _motion_values(velocity: NDArray[np.float32]) -> NDArray[np.float64]:
    """The area that moves, and how far directions agree in space, in time and in both.

    Speed is left out: it tells cameras apart better than it tells events from running.
    """
    speed = np.hypot(velocity[..., 0], velocity[..., 1])
    area = np.log(0.01 + np.count_nonzero(speed > _MOVING) / max(1, speed.size))
    agreements = [
        (np.linalg.norm(velocity.sum(axes), axis=-1).sum() + 1) / (speed.sum() + 1)
        for axes in ((1, 2), (0,), (0, 1, 2))
    ]
    return np.array([area, *agreements])
