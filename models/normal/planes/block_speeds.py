"""One channel: the length of each 8×8 block's H.264 vector, in long sides per second.

A block that is coded without a vector takes its neighbours' mean. A repeated frame takes the latest
before it, and a clip's first frame, a keyframe, takes the next.
"""

import cv2
import numpy as np

from oddframe.models.features.observation import Observation
from oddframe.models.normal.graph import Floats
from oddframe.models.normal.view import Size
from oddframe.models.video.vectors import encoded_vectors

# A macroblock without vectors, and one block all round it.
_NEIGHBOURS = (3, 3)


def read(seen: Observation, size: Size) -> Floats:
    times_s, slots, shown = np.unique(seen.clip.offsets_s, return_index=True, return_inverse=True)
    pictures = [
        np.asarray(cv2.resize(seen.clip.luma(slot), size, interpolation=cv2.INTER_AREA), np.uint8)
        for slot in slots
    ]
    pixels = np.linalg.norm(encoded_vectors(pictures), axis=3)
    speeds = np.stack([interpolated(each) for each in pixels])
    speeds[1:] /= max(size) * np.diff(times_s)[:, None, None]
    return np.asarray(speeds[shown.clip(1, len(slots) - 1), None], np.float32)


def interpolated(lengths: Floats) -> Floats:
    """Without NaN. Where no neighbour has a vector either, as at a flash, nothing moves."""
    missing = np.isnan(lengths)
    total = cv2.boxFilter(np.nan_to_num(lengths), -1, _NEIGHBOURS, normalize=False)
    count = cv2.boxFilter(np.float32(1) - missing, -1, _NEIGHBOURS, normalize=False)
    return np.asarray(np.where(missing, total / np.maximum(count, 1), lengths), np.float32)
