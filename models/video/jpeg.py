"""Every JPEG is made and read here. A picture is uint8: BGR `(height, width, 3)`, or grey."""

from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Picture = NDArray[Any]


def encode_jpeg(picture: Picture, quality: int = 85, *, optimize: bool = False) -> bytes:
    """`optimize` saves a few percent of the size, which is worth its time for what is stored."""
    options = (cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, int(optimize))
    return cv2.imencode(".jpg", picture, options)[1].tobytes()


def decode_image(data: bytes | memoryview, *, grey: bool = False) -> NDArray[np.uint8] | None:
    """Reads a JPEG or any other common format. None if it does not decode."""
    colours = cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR
    try:
        picture = cv2.imdecode(np.frombuffer(data, np.uint8), colours)
    except cv2.error:
        return None
    return None if picture is None else np.asarray(picture, np.uint8)


def frame_picture(frame: NDArray[np.uint8], max_side: int | None = None) -> Picture:
    """One of a clip's I420 frames in BGR, shrunk if a side is over `max_side`."""
    picture = cv2.cvtColor(frame, cv2.COLOR_YUV2BGR_I420)
    height, width = picture.shape[:2]
    if max_side is None or (scale := max_side / max(height, width)) >= 1:
        return picture
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def draw_boxes(
    picture: Picture, boxes: Iterable[Sequence[float]], bgr: tuple[int, int, int]
) -> Picture:
    """Draws in place. A box is left, top, right and bottom, in 0..1."""
    right_edge, bottom_edge = picture.shape[1] - 1, picture.shape[0] - 1
    for left, top, right, bottom in boxes:
        corner = round(left * right_edge), round(top * bottom_edge)
        opposite = round(right * right_edge), round(bottom * bottom_edge)
        cv2.rectangle(picture, corner, opposite, bgr, thickness=2)
    return picture
