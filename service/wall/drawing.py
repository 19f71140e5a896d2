"""From a frame to the JPEG that the console shows."""

from collections.abc import Sequence
from datetime import datetime

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.settings import Polygon
from oddframe.models.video.clip import CLIP_MAX_SIDE
from oddframe.models.zones import masked_cells
from oddframe.service.wall.wire import Size

_SIDES: dict[Size, int] = {"small": 320, "large": CLIP_MAX_SIDE}
_QUALITY = (cv2.IMWRITE_JPEG_QUALITY, 80)


def to_jpeg(frame: NDArray[np.uint8], size: Size) -> bytes:
    """`frame` is one of a clip's I420 pictures."""
    picture = cv2.cvtColor(frame, cv2.COLOR_YUV2BGR_I420)
    height, width = picture.shape[:2]
    if (scale := _SIDES[size] / max(height, width)) < 1:
        smaller = max(1, round(width * scale)), max(1, round(height * scale))
        picture = cv2.resize(picture, smaller, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", picture, _QUALITY)[1].tobytes()


def retouched(
    jpeg: bytes, masks: Sequence[Polygon], old_since: datetime | None = None, caption: bool = True
) -> bytes:
    """An old picture turns grey. Its caption gives its time, since an `<img>` shows no header."""
    if not (masks or old_since):
        return jpeg
    colours = cv2.IMREAD_GRAYSCALE if old_since else cv2.IMREAD_COLOR
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), colours)
    assert picture is not None
    height, width = picture.shape[:2]
    picture[masked_cells(masks, height, width)] = 0
    if old_since and caption:
        text, scale = f"NOT LIVE  {old_since:%Y-%m-%d %H:%M:%S} UTC", width / 800
        picture[-round(40 * scale) - 1 :] = 0
        corner = round(16 * scale), height - round(12 * scale)
        cv2.putText(picture, text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, (255,), 1, cv2.LINE_AA)
    return cv2.imencode(".jpg", picture, _QUALITY)[1].tobytes()
