"""Everything that is computed once for a clip, however many detectors read it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from oddframe.models.detectors.base import Box
from oddframe.models.features.backbone import Backbone
from oddframe.models.features.motion import Motion, measure_motion
from oddframe.models.features.region import Gaze, cut_view
from oddframe.models.parallel import each
from oddframe.models.video.clip import Clip


@dataclass(frozen=True, slots=True, eq=False)
class Observation:
    """`embedding` is the backbone's unit vector for `region`. Both are None if it did not look.

    A detector learns from the clip only if `learn` is true, and looks only where `watched` is:
    bool `(rows, columns)` like the motion's grid, or None for everywhere.
    """

    clip: Clip
    motion: Motion
    region: Box | None = None
    embedding: NDArray[np.float32] | None = None
    learn: bool = True
    watched: NDArray[np.bool_] | None = None


def observe(
    batch: Sequence[tuple[Clip, Gaze | None]], backbone: Backbone | None
) -> list[Observation]:
    """A clip that comes with no gaze needs no backbone."""

    def prepare(item: tuple[Clip, Gaze | None]) -> tuple[Observation, NDArray[np.uint8] | None]:
        clip, gaze = item
        motion = measure_motion(clip)
        region = gaze.choose(clip, motion) if gaze and backbone else None
        return Observation(clip, motion, region), cut_view(clip, region) if region else None

    prepared = each(prepare, batch)
    views = [view for _, view in prepared if view is not None]
    embeddings = iter(backbone.embed_views(views) if backbone and views else ())
    return [
        seen if view is None else replace(seen, embedding=next(embeddings))
        for seen, view in prepared
    ]
