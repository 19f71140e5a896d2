"""Follows moving cells from frame to frame, and describes each by its last moments."""

from dataclasses import dataclass

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from oddframe.models.perception.motion import MOVING_SPEED

DIRECTIONS = 8
_MEMORY_S, _START_S, _LONGEST_STEP_S = 0.33, 0.05, 0.12

Floats = NDArray[np.float32]


@dataclass(frozen=True, slots=True, eq=False)
class Movers:
    """The moving cells of one moment. Every array has a row for each.

    `speed` is in long sides per second. `trust` rises from 0 to 1 as a cell is followed.
    `straight` marks cells that have been going one way, as a body does and a waving arm does not.
    """

    grid: tuple[int, int]
    y: NDArray[np.intp]
    x: NDArray[np.intp]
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
        length, near = np.hypot(vx, vy), blur(self._means, 1.3, 1.3)[y, x].T
        return Movers(
            self.grid,
            y,
            x,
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
