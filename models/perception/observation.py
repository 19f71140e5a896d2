"""Everything that is computed once for a clip, however many detectors read it.

That includes the region that the backbone embeds, and the row of features that a trained head sees.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.backbones.backbone import Backbone
from oddframe.models.core.parallel import each
from oddframe.models.core.types import WHOLE, Box, ObjectFrame
from oddframe.models.perception.motion import Motion
from oddframe.models.video.clip import Clip

STILL_LOOK_EVERY_S = 30.0
# In long sides per second. Flow that claims more is seldom right.
_FASTEST = 0.6

MOTION_VALUES = 4
# In region heights per second.
_MOVING = 0.02


@dataclass(frozen=True, slots=True, eq=False)
class Observation:
    """A clip, with all that perception has computed for it. `embedding` is the backbone's unit
    vector for `region`. Both are None if it did not look. I3D's is for the whole picture, and
    `region` then only says where the motion is.

    A detector learns from the clip only if `learn` is true, and looks only where `watched` is:
    bool `(rows, columns)` like the motion's grid, or None for everywhere. `alerted` means that an
    alert is open, and nothing else keeps it from learning. `real_cues` have raised alerts that were
    judged real. `blurred`: the lens is, so shapes are not to be trusted.

    `objects` has the last frame of each of the clip's `steps`. It is None if they are unchecked:
    the object detector is missing, or has been shed for too long.

    `embed_later` is set if the backbone was spared this clip, since no detector should need it.
    One that does after all calls it, and gets the clip with its embedding, or as if shed.
    """

    clip: Clip
    motion: Motion
    region: Box | None = None
    embedding: NDArray[np.float32] | None = None
    learn: bool = True
    alerted: bool = False
    watched: NDArray[np.bool_] | None = None
    real_cues: frozenset[str] = frozenset()
    blurred: bool = False
    objects: tuple[ObjectFrame, ...] | None = None
    embed_later: Callable[[], "Observation"] | None = None

    @property
    def shed(self) -> bool:
        """The backbone should have looked, and did not."""
        return self.region is not None and self.embedding is None and not self.embed_later


def confined(seen: Observation, watched: NDArray[np.bool_] | None) -> Observation:
    """With no motion outside `watched`."""
    if watched is None:
        return seen
    velocity, speed = seen.motion.velocity * watched[..., None], seen.motion.speed * watched
    motion = replace(seen.motion, velocity=velocity, speed=speed)
    return replace(seen, motion=motion, watched=watched)


def embed(batch: Sequence[Observation], backbone: Backbone) -> list[Observation]:
    """Embed the clips that have a region, and are not put off."""
    wanted = [seen for seen in batch if seen.shed]
    views = each(lambda seen: backbone.view(seen.clip, seen.region or WHOLE, seen.watched), wanted)
    embeddings = iter(backbone.embed_views(views) if views else ())
    return [replace(seen, embedding=next(embeddings)) if seen.shed else seen for seen in batch]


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

    def put_off(self, region: Box | None) -> None:
        """The last clip was shed, so a still one after it gets the look at where things moved."""
        if region != WHOLE:
            self._moved_in = region


# `events` and `prompts` ask in turn.
@lru_cache(maxsize=1)
def describe(seen: Observation) -> NDArray[np.float32] | None:
    """The embedding and how its region moves, `(dimensions + 4,)`. None for a skipped clip."""
    if seen.embedding is None or seen.region is None:
        return None
    velocity = region_velocity(seen)
    # In the region's own size, so that a fight far away moves like one nearby.
    inside = velocity * (max(seen.motion.speed.shape[1:]) / np.float64(velocity.shape[1]))
    return np.concatenate([seen.embedding, _motion_values(inside)], dtype=np.float32)


def region_velocity(seen: Observation) -> NDArray[np.float32]:
    """The part of `steady_velocity` that lies in the region."""
    velocity = steady_velocity(seen.motion)
    rows, columns = velocity.shape[1:3]
    edges = np.multiply(seen.region or WHOLE, (columns, rows) * 2)
    left, top, right, bottom = np.round(edges).astype(int)
    return velocity[:, top:bottom, left:right]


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
