"""Follows moving cells from frame to frame, and describes each by its motion and its shape."""

from dataclasses import dataclass

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from oddframe.models.core.types import Floats
from oddframe.models.perception.motion import MOVING_SPEED, cell_means

DIRECTIONS = 8
_MEMORY_S, _START_S, _LONGEST_STEP_S = 0.33, 0.05, 0.12

# Four directions of edge in each of 3×3 blocks, and the height in the view, for perspective.
SHAPE_SIZE = 37
_BLOCK_CELLS, _HEIGHT_WEIGHT = 2, 0.3
_MOST_SAMPLES = 128


@dataclass(frozen=True, slots=True, eq=False)
class Movers:
    """The moving cells of one moment. Every array has a row for each.

    `velocity` is x and y in long sides per second, and `speed` a wary length of it.
    `trust` rises from 0 to 1 as a cell is followed.
    `straight` marks cells that have been going one way, as a body does and a waving arm does not.
    """

    grid: tuple[int, int]
    y: NDArray[np.intp]
    x: NDArray[np.intp]
    velocity: Floats
    speed: NDArray[np.float32]
    direction: NDArray[np.intp]
    trust: NDArray[np.float32]
    straight: NDArray[np.bool_]
    gait: Floats


class Tracks:
    """A running mean of velocity that travels with the motion.

    Limbs swing and flow errs, but both average out along a path, which leaves the body's own
    velocity. How much the flow strays from that mean is the gait: wheels have none.
    """

    def __init__(self, grid: tuple[int, int]) -> None:
        self.grid = grid
        self._cells = np.dstack(np.meshgrid(*map(np.arange, grid[::-1]))).astype(np.float32)
        # Velocity in x and y, trust, and straying.
        self._means = np.zeros((*grid, 4), np.float32)
        self._age_s = 0.0

    def advance(self, velocity: Floats, speed: Floats, dt_s: float, since_s: float) -> None:
        """Take flow that spans `dt_s`. Frames with none may make it longer `since_s` the last."""
        # However slow the camera, one frame of flow must not be trusted alone.
        dt_s = min(dt_s, _LONGEST_STEP_S)
        self._age_s += dt_s
        moving = np.nonzero(speed > MOVING_SPEED)
        if not len(moving[0]):
            self._means.fill(0)
            return
        origins = self._cells - velocity * np.float32(since_s * max(self.grid))
        before = cv2.remap(self._means, origins, None, cv2.INTER_LINEAR)[moving]
        now = velocity[moving]
        strayed = np.linalg.norm(now * before[:, 2:3] - before[:, :2], axis=1)
        # Just after a gap there is no past to lean on, and the mean must not start from rest.
        share = max(1 - np.exp(-dt_s / _MEMORY_S), dt_s / (self._age_s + _START_S))
        self._means = np.zeros_like(self._means)
        fresh = np.column_stack([now, np.ones(len(now)), strayed])
        self._means[moving] = before + share * (fresh - before)

    def movers(self) -> Movers:
        y, x = np.nonzero(self._means[..., 2])
        vx, vy, trust, strayed = self._means[y, x].T
        length = np.hypot(vx, vy)
        near = (blur(self._means, 1.3, 1.3) if len(y) else self._means)[y, x].T
        return Movers(
            self.grid,
            y,
            x,
            velocity=self._means[y, x, :2] / trust[:, None],
            # Dividing by all of the trust would let one frame of bad flow count in full.
            speed=length / (0.4 + 0.6 * trust),
            direction=np.round(np.arctan2(vy, vx) * DIRECTIONS / (2 * np.pi)).astype(int)
            % DIRECTIONS,
            trust=trust,
            straight=(trust > 0.7) & (strayed < 0.5 * length),
            gait=np.log(0.05 + near[3] / (np.hypot(near[0], near[1]) + MOVING_SPEED / 2)),
        )


def blur(values: MatLike, across: float, down: float) -> NDArray[np.float32]:
    """A Gaussian blur, with nothing beyond the edge."""
    blurred = cv2.GaussianBlur(values, (0, 0), across, sigmaY=down, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(blurred, np.float32)


class Shapes:
    """Edges round the moving cells that are well inside something, at most 128 of them."""

    def __init__(self, movers: Movers, picture: NDArray[np.uint8]) -> None:
        self._movers = movers
        self.vectors = np.zeros((0, SHAPE_SIZE), np.float32)
        if not len(movers.y):
            return
        trust = np.zeros(movers.grid, np.float32)
        trust[movers.y, movers.x] = movers.trust
        inside = np.flatnonzero(
            (movers.trust > 0.6) & (blur(trust, 1.5, 1.5)[movers.y, movers.x] > 0.4)
        )
        inside = inside[:: max(1, -(-len(inside) // _MOST_SAMPLES))]
        self._y, self._x = movers.y[inside], movers.x[inside]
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
