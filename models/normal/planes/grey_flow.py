"""Three channels: brightness, then the flow across and down, in pixels a frame.

The flow is the one that every detector shares. A frame that has none takes the latest before it,
and a clip's first frame takes its second's.
"""

import cv2
import numpy as np

from oddframe.models.features.observation import Observation
from oddframe.models.normal.graph import Floats
from oddframe.models.normal.planes import grey
from oddframe.models.normal.view import Size
from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES


def read(seen: Observation, size: Size) -> Floats:
    slots = np.maximum.accumulate(np.arange(CLIP_FRAMES) * seen.motion.measured).clip(1)
    flow = np.stack([cv2.resize(seen.motion.velocity[slot], size) for slot in slots])
    in_pixels = flow.transpose(0, 3, 1, 2) * np.float32(max(size) / CLIP_FPS)
    return np.concatenate([grey.read(seen, size), in_pixels], 1, dtype=np.float32)
