"""One channel: brightness, from -1 to 1."""

import cv2
import numpy as np

from oddframe.models.features.observation import Observation
from oddframe.models.normal.graph import Floats
from oddframe.models.normal.view import Size
from oddframe.models.video.clip import CLIP_FRAMES


def read(seen: Observation, size: Size) -> Floats:
    lumas = [
        cv2.resize(seen.clip.luma(slot), size, interpolation=cv2.INTER_AREA)
        for slot in range(CLIP_FRAMES)
    ]
    return (np.stack(lumas, dtype=np.float32)[:, None] - np.float32(126)) / np.float32(110)
