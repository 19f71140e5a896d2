"""Blacks out a snapshot once more: its workers may not yet have heard of the API's masks."""

from collections.abc import Sequence

import cv2
import numpy as np

from oddframe.models.settings import Polygon
from oddframe.models.zones import masked_cells


def masked_snapshot(jpeg: bytes, masks: Sequence[Polygon]) -> bytes | None:
    """None if the picture cannot be read, and so cannot be masked."""
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    if picture is None:
        return None
    picture[masked_cells(masks, *picture.shape[:2])] = 0
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
