"""A video's clips as descriptors, as filmed and in a mirror, by the code that runs live."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from oddframe.models.backbones.backbone import Backbone
from oddframe.models.core.parallel import CORES, each
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.perception.clip_features import MOTION_VALUES, describe
from oddframe.models.perception.observation import Observation, embed
from oddframe.models.pipeline.camera import CameraPipeline
from oddframe.models.video.clip import Clip

# Enough to fill the cores. Two batches are in memory, at up to 25 MB a clip.
_BATCH_CLIPS = min(max(CORES, 4), 16)


def describe_clips(
    clips: Iterable[Clip], backbone: Backbone, skip: int = 0
) -> Iterator[tuple[Clip, NDArray[np.float32]]]:
    """Each clip after the first `skip`, with `(2, width)`: zeros where the backbone did not look.

    Where it looks depends on the clips before, so the first are still followed, without it.
    """
    pairs = islice(_aimed_pairs(clips), skip, None)

    def next_batch() -> list[Observation]:
        return [seen for pair in islice(pairs, _BATCH_CLIPS) for seen in pair]

    unseen = np.zeros(backbone.dimensions + MOTION_VALUES, np.float32)
    # One batch is decoded while the backbone has the one before.
    with ThreadPoolExecutor(1, thread_name_prefix="decode") as reader:
        coming = reader.submit(next_batch)
        while batch := coming.result():
            coming = reader.submit(next_batch)
            rows = [unseen if row is None else row for row in map(describe, embed(batch, backbone))]
            for first in range(0, len(batch), 2):
                yield batch[first].clip, np.stack(rows[first : first + 2])


def mirror(clip: Clip) -> Clip:
    luma, chroma = clip.frames[:, : clip.height], clip.frames[:, clip.height :]
    # Each row of the chroma part holds two rows of a chroma plane.
    flipped = chroma.reshape(len(chroma), -1, clip.width // 2)[..., ::-1].reshape(chroma.shape)
    return replace(clip, frames=np.concatenate([luma[..., ::-1], flipped], axis=1))


def _aimed_pairs(clips: Iterable[Clip]) -> Iterator[list[Observation]]:
    # It takes a pipeline to restart the crop where live video would: at a gap or a spoiled picture.
    filmed, mirrored = (CameraPipeline(PipelineSettings(detectors=()), {}) for _ in range(2))
    for clip in clips:
        yield each(lambda side: _follow(*side), [(filmed, clip), (mirrored, mirror(clip))])


def _follow(pipeline: CameraPipeline, clip: Clip) -> Observation:
    return pipeline.observer.select_region(pipeline.observe(clip, crop=False))
