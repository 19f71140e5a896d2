"""Zones and masks, applied when searching, so that they hold for what was indexed before them."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import Polygon
from oddframe.models.perception.best_views import PATH_SIDE
from oddframe.models.video.zones import drawn_cells
from oddframe.service.search.index import Rows, camera_key

_SIDE = 4 * PATH_SIDE
# Of a box. A thing's vector tells what the mask hides, but one may well walk along a mask's edge.
_COVERED = 0.2
_POINTS = np.linspace(0.1, 0.9, 5)


class Places:
    """Some polygons on each camera, by the name that its entries are kept under."""

    def __init__(self, polygons: Mapping[str, Sequence[Polygon]]) -> None:
        by_key = {camera_key(name): own for name, own in polygons.items() if own}
        self._keys = np.array(sorted(by_key), np.uint64)
        # The last is for every other camera.
        shapes = [*(by_key[key] for key in sorted(by_key)), ()]
        self._cells = np.stack([drawn_cells(own, _SIDE, _SIDE) for own in shapes])
        coarse = self._cells.reshape(-1, PATH_SIDE, 4, PATH_SIDE, 4).any((2, 4))
        self._paths = np.packbits(coarse.reshape(len(shapes), -1), axis=1).view("<u8")

    def entered(self, rows: Rows) -> NDArray[np.bool_]:
        """Whether a thing's feet were in there, or a clip's motion."""
        if "path" in (rows.dtype.names or ()):
            return np.asarray((rows["path"] & self._paths[self._places(rows)]).any(1))
        return self._shares(rows) > 0

    def cover(self, rows: Rows) -> NDArray[np.bool_]:
        return self._shares(rows) > _COVERED

    def _places(self, rows: Rows) -> NDArray[np.intp]:
        known = np.isin(rows["camera"], self._keys)
        return np.where(known, np.searchsorted(self._keys, rows["camera"]), -1)

    def _shares(self, rows: Rows) -> NDArray[np.float64]:
        # A power cut may leave a row of any bytes.
        boxes = np.nan_to_num(rows["box"].astype(np.float32)).clip(0, 1)
        left, top, right, bottom = boxes.T[..., None] * (_SIDE - 1)
        x = (left + (right - left) * _POINTS).astype(int)[:, None]
        y = (top + (bottom - top) * _POINTS).astype(int)[:, :, None]
        return np.asarray(self._cells[self._places(rows)[:, None, None], y, x].mean((1, 2)))
