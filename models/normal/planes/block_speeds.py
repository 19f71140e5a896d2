"""One channel: the length of each 8×8 block's H.264 vector, in long sides per second.

A block that is coded without a vector takes its neighbours' mean. A repeated frame takes the latest
before it, and a clip's first frame, which is a keyframe, takes the next.
"""

import cv2
import numpy as np
from cv2.typing import MatLike

from oddframe.models.features.observation import Observation
from oddframe.models.normal.graph import Floats
from oddframe.models.normal.view import Size
from oddframe.models.video.vectors import BLOCK, encoded_vectors

# Vectors are missing by the macroblock, of 2×2 blocks. Each of those then has neighbours outside.
_NEIGHBOURS = (3, 3)
# A block's mean change in grey levels must pass this, and the picture's own noise.
_CHANGE_FLOOR, _NOISE_FACTOR = 2.0, 2.0
_BLACK = 17


def read(seen: Observation, size: Size) -> Floats:
    times_s, slots, shown = np.unique(seen.clip.offsets_s, return_index=True, return_inverse=True)
    pictures = [
        np.asarray(cv2.resize(seen.clip.luma(slot), size, interpolation=cv2.INTER_AREA), np.uint8)
        for slot in slots
    ]
    vectors = encoded_vectors(pictures)
    speeds = np.zeros(vectors.shape[:3], np.float32)
    for now in range(1, len(pictures)):
        pixels = _lengths(vectors[now], pictures[now - 1], pictures[now])
        speeds[now] = pixels / (max(size) * (times_s[now] - times_s[now - 1]))
    return np.asarray(speeds[shown.clip(1, len(slots) - 1), None])


def interpolated(lengths: Floats) -> Floats:
    """Without NaN. Where no neighbour has a vector either, as at a flash, nothing moves."""
    missing = np.isnan(lengths)
    total = cv2.boxFilter(np.nan_to_num(lengths), -1, _NEIGHBOURS, normalize=False)
    count = cv2.boxFilter(np.float32(1) - missing, -1, _NEIGHBOURS, normalize=False)
    return np.asarray(np.where(missing, total / np.maximum(count, 1), lengths), np.float32)


def _lengths(vectors: Floats, before: MatLike, now: MatLike) -> Floats:
    """Less the camera's shake, and zero where the picture has not changed.

    An encoder seeks few bits, not truth: it matches noise, and lets plain ground ride along.
    """
    # Privacy masks and black bars have neither shake nor noise, and would outvote the view.
    voters = (_block_means(now) > _BLACK) & ~np.isnan(vectors[..., 0])
    if not voters.any():
        return np.zeros(voters.shape, np.float32)
    lengths = interpolated(np.linalg.norm(vectors - np.median(vectors[voters], 0), axis=2))
    change = _block_means(cv2.absdiff(now, before))
    return lengths * (change > max(_CHANGE_FLOOR, _NOISE_FACTOR * float(np.median(change[voters]))))


def _block_means(picture: MatLike) -> Floats:
    size = (picture.shape[1] // BLOCK, picture.shape[0] // BLOCK)
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), np.float32)
