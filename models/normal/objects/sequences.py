"""An object's sequence: the same box, cut from the frames round the one that it was found in."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES, Clip

SIDE, LOOK_AHEAD = 64, 3
LENGTH = 2 * LOOK_AHEAD + 1

Picture = NDArray[np.uint8]


def own_slots(clip: Clip) -> range:
    """Without the frames that an earlier clip has covered, or that pad a short run."""
    count = max(1, round((clip.span.end_s - clip.span.start_s) * CLIP_FPS))
    return range(clip.context, min(CLIP_FRAMES, clip.context + count))


def cut(pictures: Sequence[Picture], box: NDArray[np.float32]) -> Picture:
    """From RGB pictures and a box in shares of them, to uint8 `(pictures, 64, 64, 3)`."""
    return np.stack([_cut(picture, *box.tolist()) for picture in pictures])


def _cut(picture: Picture, left: float, top: float, right: float, bottom: float) -> Picture:
    part = picture[_pixels(top, bottom, picture.shape[0]), _pixels(left, right, picture.shape[1])]
    how = cv2.INTER_AREA if min(part.shape[:2]) > SIDE else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(part, (SIDE, SIDE), interpolation=how), np.uint8)


def _pixels(start: float, end: float, whole: int) -> slice:
    first = min(round(start * whole), whole - 1)
    return slice(first, max(first + 1, round(end * whole)))
