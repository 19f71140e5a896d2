"""Zones and privacy masks, drawn on a clip or on the motion's grid at whatever size it has."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from oddframe.models.core.settings import Zones
from oddframe.models.core.types import Cells, Polygon
from oddframe.models.video.clip import Clip, repeated

_BLACK, _NO_COLOUR = 16, 128
_FRACTION_BITS = 4
_AREA_SIDE = 64
WHOLE_AREA = (1 << _AREA_SIDE**2) - 1


def black_out(clip: Clip, masks: Sequence[Polygon]) -> Clip:
    """A copy with the masks black, the same however often it is done. The clip, if it has none."""
    return paint_black(clip, _masked_blocks(clip, masks)) if masks else clip


def paint_black(clip: Clip, cells: Cells) -> Clip:
    """`cells` is stretched over the picture."""
    blocks = _resized(cells, clip.height // 2, clip.width // 2)
    luma = blocks.repeat(2, 0).repeat(2, 1)
    hidden = np.concatenate([luma, blocks, blocks], axis=None).view(np.uint8)
    fill = hidden * np.uint8(_NO_COLOUR)
    fill[: luma.size] = hidden[: luma.size] * np.uint8(_BLACK)
    shape = clip.frames.shape[1:]
    frames = (clip.frames[0] if clip.asleep else clip.frames) * (1 - hidden).reshape(shape)
    frames += fill.reshape(shape)
    return replace(clip, frames=repeated(frames) if clip.asleep else frames)


def hidden_cells(clip: Clip, masks: Sequence[Polygon], rows: int, columns: int) -> Cells | None:
    """The cells that a mask touches, and their neighbours, where things vanish behind it."""
    return _widened(_resized(_masked_blocks(clip, masks), rows, columns)) if masks else None


def watched_cells(zones: Zones, hidden: Cells | None, rows: int, columns: int) -> Cells | None:
    """None means everywhere."""
    if zones == Zones():
        return None
    watched = (
        drawn_cells(zones.watch, rows, columns) if zones.watch else np.ones((rows, columns), bool)
    )
    watched &= ~drawn_cells(zones.ignore, rows, columns)
    return watched if hidden is None else watched & ~hidden


@lru_cache(maxsize=2048)
def watched_area(zones: Zones) -> int:
    """A bit for each cell of a coarse grid, to compare one set of zones with another."""
    cells = watched_cells(
        zones, drawn_cells(zones.masks, _AREA_SIDE, _AREA_SIDE), _AREA_SIDE, _AREA_SIDE
    )
    return WHOLE_AREA if cells is None else int.from_bytes(np.packbits(cells).tobytes())


def masked_cells(masks: Sequence[Polygon], rows: int, columns: int) -> Cells:
    """With one more all round, which takes what scaling has smeared."""
    return _widened(drawn_cells(masks, rows, columns))


def _masked_blocks(clip: Clip, masks: Sequence[Polygon]) -> Cells:
    """In the 2×2 blocks that share a colour."""
    return masked_cells(masks, clip.height // 2, clip.width // 2)


def drawn_cells(polygons: Sequence[Polygon], rows: int, columns: int) -> Cells:
    canvas = np.zeros((rows, columns), np.uint8)
    # One at a time: drawn together, the overlap of two would be a hole.
    for polygon in polygons:
        points = np.clip(np.multiply(polygon, (columns, rows)) - 0.5, 0, (columns - 1, rows - 1))
        fixed = np.round(points * 2**_FRACTION_BITS).astype(np.int32)
        cv2.fillPoly(canvas, [fixed], (1,), shift=_FRACTION_BITS)
    return canvas.view(np.bool_)


def _widened(cells: Cells) -> Cells:
    return np.asarray(cv2.dilate(cells.view(np.uint8), np.ones((3, 3), np.uint8)), np.bool_)


def _resized(cells: Cells, rows: int, columns: int) -> Cells:
    shares = cv2.resize(cells.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA)
    return np.asarray(shares > 0)
