"""Selects the region of a clip that the backbone embeds, and the clips that it skips."""

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import WHOLE, Box
from oddframe.models.perception.motion import Motion
from oddframe.models.video.clip import Clip

STILL_LOOK_EVERY_S = 30.0
# In long sides per second. Flow that claims more is seldom right.
_FASTEST = 0.6


def steady_velocity(motion: Motion) -> NDArray[np.float32]:
    """The measured frames' velocity, less any frame with twice the flow of the third strongest.

    A cut, a flash or a jolt fills one or two frames with flow that would outweigh all the rest.
    """
    velocity, totals = motion.velocity[motion.measured], motion.speed[motion.measured].sum((1, 2))
    if np.count_nonzero(totals) < 6:
        return velocity
    return np.asarray(velocity[totals <= 2 * np.sort(totals)[-3]])


def moving_region(motion: Motion) -> Box:
    """A square round the patch whose motion changes most: a scuffle beats a passer-by."""
    velocity = steady_velocity(motion)
    change = np.diff(velocity, axis=0) if len(velocity) > 1 else velocity
    jerk = np.minimum(np.hypot(change[..., 0], change[..., 1]), _FASTEST)
    energy = cv2.GaussianBlur(jerk.sum(0), (0, 0), 2.5, borderType=cv2.BORDER_CONSTANT)
    rows, columns = energy.shape
    strong = (energy >= 0.5 * energy.max()).astype(np.uint8)
    _, patches, extents, _ = cv2.connectedComponentsWithStats(strong)
    left, top, width, height, _ = extents[patches.flat[energy.argmax()]].tolist()
    side = min(max(1.4 * max(width, height), 0.28 * max(rows, columns)), rows, columns)
    x = min(max(left + (width - side) / 2, 0), columns - side)
    y = min(max(top + (height - side) / 2, 0), rows - side)
    return (x / columns, y / rows, (x + side) / columns, (y + side) / rows)


class RoiSelector:
    """Selects the region of one camera's clip that the backbone embeds.

    A still clip is skipped, but for one look at the place where motion just ended, for a person
    who lies still, and one at the whole view every 30 s, for slow smoke.
    """

    def __init__(self) -> None:
        self._moved_in: Box | None = None
        self._looked_at_s = -np.inf

    def choose(self, clip: Clip, motion: Motion) -> Box | None:
        region, self._moved_in = self._moved_in, None
        if not motion.still:
            region = self._moved_in = moving_region(motion)
        elif region is None and clip.span.start_s - self._looked_at_s >= STILL_LOOK_EVERY_S:
            region = WHOLE
        if region is not None:
            self._looked_at_s = clip.span.start_s
        return region
