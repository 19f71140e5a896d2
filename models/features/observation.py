"""Everything that is computed once for a clip, however many detectors read it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from oddframe.models.detectors.base import Box
from oddframe.models.features.backbone import Backbone
from oddframe.models.features.motion import Motion, measure_motion
from oddframe.models.features.region import WHOLE, Gaze, cut_view
from oddframe.models.parallel import each
from oddframe.models.video.clip import Clip
from oddframe.models.zones import paint_black


@dataclass(frozen=True, slots=True, eq=False)
class Observation:
    """`embedding` is the backbone's unit vector for `region`. Both are None if it did not look.

    A detector learns from the clip only if `learn` is true, and looks only where `watched` is:
    bool `(rows, columns)` like the motion's grid, or None for everywhere. `alerted` means that only
    an open alert keeps it from learning.
    """

    clip: Clip
    motion: Motion
    region: Box | None = None
    embedding: NDArray[np.float32] | None = None
    learn: bool = True
    alerted: bool = False
    watched: NDArray[np.bool_] | None = None


def confined(seen: Observation, watched: NDArray[np.bool_] | None) -> Observation:
    """With no motion outside `watched`."""
    if watched is None:
        return seen
    velocity, speed = seen.motion.velocity * watched[..., None], seen.motion.speed * watched
    motion = replace(seen.motion, velocity=velocity, speed=speed)
    return replace(seen, motion=motion, watched=watched)


def observe(batch: Sequence[tuple[Clip, Gaze]], backbone: Backbone) -> list[Observation]:
    """Whole pictures, as training sees them."""
    measured = each(lambda item: (Observation(item[0], measure_motion(item[0])), item[1]), batch)
    return embed(measured, backbone)


def embed(
    batch: Sequence[tuple[Observation, Gaze | None]], backbone: Backbone | None
) -> list[Observation]:
    """A clip that comes with no gaze needs no backbone."""

    def prepare(
        item: tuple[Observation, Gaze | None],
    ) -> tuple[Observation, NDArray[np.uint8] | None]:
        seen, gaze = item
        region = gaze.choose(seen.clip, seen.motion) if gaze and backbone else None
        if region is None:
            return seen, None
        clip = seen.clip
        # This look follows no motion, so nothing else keeps it from an ignored television.
        if region == WHOLE and seen.watched is not None:
            clip = paint_black(clip, ~seen.watched)
        return replace(seen, region=region), cut_view(clip, region)

    prepared = each(prepare, batch)
    views = [view for _, view in prepared if view is not None]
    embeddings = iter(backbone.embed_views(views) if backbone and views else ())
    return [
        seen if view is None else replace(seen, embedding=next(embeddings))
        for seen, view in prepared
    ]
