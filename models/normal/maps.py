"""From a map of errors to one error, and to the boxes where it lies."""

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.detectors.base import Box
from oddframe.models.normal.graph import Floats
from oddframe.models.normal.options import Measure

MAX_BOXES = 4
# A box holds what is this share of the way from the map's median to its peak.
_BOX_SHARE = 0.6


def judge(
    errors: Floats, watched: NDArray[np.bool_] | None, region: float, measure: Measure
) -> tuple[float, list[Box]]:
    """`errors` is `(h, w)` over the whole picture, at any resolution, and never negative.

    PSNR falls as the mean squared error rises, so for `psnr` that mean stands in for it.
    """
    height, width = errors.shape
    if watched is not None:
        # The edge of a mask is as new to the network as its inside.
        barred = cv2.dilate(np.float32(1) - watched, np.ones((5, 5), np.uint8))
        errors = errors * (cv2.resize(barred, (width, height), interpolation=cv2.INTER_AREA) == 0)
    side = round(region * max(width, height)) | 1
    regions = np.asarray(cv2.blur(errors, (side, side), borderType=cv2.BORDER_CONSTANT), np.float32)
    return float(errors.mean() if measure is Measure.PSNR else regions.max()), _boxes(regions)


def _boxes(regions: Floats) -> list[Box]:
    low, high = float(np.median(regions)), float(regions.max())
    above = (regions > low + _BOX_SHARE * (high - low)).astype(np.uint8)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(above)
    peaks = np.zeros(count, np.float32)
    np.maximum.at(peaks, np.asarray(labels, np.intp)[above > 0], regions[above > 0])
    height, width = regions.shape
    return [
        (x / width, y / height, (x + across) / width, (y + down) / height)
        for x, y, across, down, _ in stats[1 + np.argsort(-peaks[1:])[:MAX_BOXES]].tolist()
    ]
