"""Everything that is computed once for a clip, however many detectors read it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from oddframe.models.backbones.backbone import Backbone
from oddframe.models.core.parallel import each
from oddframe.models.core.types import Box
from oddframe.models.perception.motion import Motion
from oddframe.models.perception.region import RoiSelector
from oddframe.models.video.clip import Clip


@dataclass(frozen=True, slots=True, eq=False)
class Observation:
    """A clip, with all that perception has computed for it. `embedding` is the backbone's unit
    vector for `region`. Both are None if it did not look. I3D's is for the whole picture, and
    `region` then only says where the motion is.

    A detector learns from the clip only if `learn` is true, and looks only where `watched` is:
    bool `(rows, columns)` like the motion's grid, or None for everywhere. `alerted` means that an
    alert is open, and nothing else keeps it from learning. `real_cues` have raised alerts that were
    judged real. `blurred`: the lens is, so shapes are not to be trusted.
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


def confined(seen: Observation, watched: NDArray[np.bool_] | None) -> Observation:
    """With no motion outside `watched`."""
    if watched is None:
        return seen
    velocity, speed = seen.motion.velocity * watched[..., None], seen.motion.speed * watched
    motion = replace(seen.motion, velocity=velocity, speed=speed)
    return replace(seen, motion=motion, watched=watched)


def select_roi(seen: Observation, selector: RoiSelector | None) -> Observation:
    return replace(seen, region=selector.choose(seen.clip, seen.motion)) if selector else seen


def embed(batch: Sequence[Observation], backbone: Backbone) -> list[Observation]:
    """Embed the clips that have a region."""
    wanted = [(seen.clip, seen.region, seen.watched) for seen in batch if seen.region]
    views = each(lambda item: backbone.view(*item), wanted)
    embeddings = iter(backbone.embed_views(views) if views else ())
    return [replace(seen, embedding=next(embeddings)) if seen.region else seen for seen in batch]
