"""What moving things look like, and how far each is from anything remembered."""

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.detectors.scene.tracks import Floats, Movers, blur
from oddframe.models.perception.motion import cell_means

# Four directions of edge in each of 3×3 blocks, and the height in the view, for perspective.
SHAPE_SIZE = 37
_BLOCK_CELLS, _HEIGHT_WEIGHT = 2, 0.3
_MOST_SAMPLES = 128


class Shapes:
    """Edges round the moving cells that are well inside something, at most 128 of them."""

    def __init__(self, movers: Movers, picture: NDArray[np.uint8]) -> None:
        self._movers = movers
        trust = np.zeros(movers.grid, np.float32)
        trust[movers.y, movers.x] = movers.trust
        inside = np.flatnonzero(
            (movers.trust > 0.6) & (blur(trust, 1.5, 1.5)[movers.y, movers.x] > 0.4)
        )
        inside = inside[:: max(1, -(-len(inside) // _MOST_SAMPLES))]
        self._y, self._x = movers.y[inside], movers.x[inside]
        self.vectors = np.zeros((0, SHAPE_SIZE), np.float32)
        if len(inside):
            self.vectors = self._describe(
                blur(_edges(picture) * blur(trust, 0.7, 0.7)[..., None], 0.8, 0.8)
            )

    def strangeness(self, memory: Floats) -> Floats:
        """For each mover, the distance of the shapes round it from their nearest in `memory`."""
        sums = np.zeros((*self._movers.grid, 2), np.float32)
        if len(memory) and len(self.vectors):
            own = self.vectors
            apart = -2 * own @ memory.T
            apart += np.einsum("ij,ij->i", memory, memory)
            squares = apart.min(1) + (own**2).sum(1)
            sums[self._y, self._x] = np.column_stack([np.sqrt(squares.clip(0)), np.ones(len(own))])
        total, count = blur(sums, 0.8, 0.8)[self._movers.y, self._movers.x].T
        return np.asarray(total / (count + 0.003), np.float32)

    def _describe(self, edges: Floats) -> Floats:
        padded = np.pad(edges, ((_BLOCK_CELLS,) * 2, (_BLOCK_CELLS,) * 2, (0, 0)))
        steps = (0, _BLOCK_CELLS, 2 * _BLOCK_CELLS)
        blocks = np.hstack(
            [padded[self._y + down, self._x + across] for down in steps for across in steps]
        )
        shares = np.sqrt(blocks / (blocks.sum(1, keepdims=True) + 20))
        return np.column_stack([shares, _HEIGHT_WEIGHT * self._y / len(edges)]).astype(np.float32)


def _edges(picture: NDArray[np.uint8]) -> Floats:
    """Each cell's upright, level and two slanted edges. Light on dark counts as dark on light."""
    across, down = (part.astype(np.float32) for part in cv2.spatialGradient(picture))
    length = cv2.magnitude(across, down) + 1
    square, slanted = (across**2 - down**2) / length, 2 * across * down / length
    means = [(cell_means(np.abs(part)), cell_means(part)) for part in (square, slanted)]
    halves = [(size + sign * signed) / 2 for size, signed in means for sign in (1, -1)]
    return np.asarray(np.dstack(halves).clip(0), np.float32)
