"""Where things move in a clip, and how fast. Computed once, for every detector.

Lucas-Kanade runs only on the cells that changed, so a still view costs almost nothing. Much that
changes a picture is not motion, and is taken out here: exposure is matched, shake is cancelled, and
flow counts only where it explains the change, which it does not for light, noise or a clock.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from oddframe.models.video.clip import CLIP_FRAMES, Clip, repeated

WORK_SIDE = 320
CELL = 4
_MIN_SIDE = 48
_SAMPLE, _BLACK = (slice(None, None, 2 * CELL),) * 2, 17
# A cell's mean change in grey levels must pass this, and the picture's own noise, to be followed.
_CHANGE_FLOOR, _NOISE_FACTOR = 3.0, 2.0
# A larger step in exposure between two frames is a flash or a switch, and nothing can be followed.
_FLASH = 1.25
# Flow must leave less than this share of the change unexplained.
_UNEXPLAINED = 0.8
# Past this many changed cells, every second row and column is followed.
_MOST_POINTS = 900
_SHAKE_SHARE, _SHAKE_PIXELS = 0.02, 8.0
# In long sides per second: 0.2 working pixels a frame, under which flow is mostly error.
MOVING_SPEED = 0.00625
# A clip is still unless this many cells move, summed over its frames.
_ACTIVE_CELLS = 24
# The pixels of a cell.
_DOWN, _ACROSS = np.divmod(np.arange(CELL * CELL, dtype=np.float32), CELL)


@dataclass(frozen=True, eq=False)
class Motion:
    """A clip's optical flow. `velocity` is float32 `(16, rows, columns, 2)`: x and y, in long sides
    per second.

    Slot i holds the motion from the frame before it. `measured` is false for slot 0, for repeated
    frames and for flashes, whose velocity is zero. `speed` is the length of `velocity`.
    `pictures` is the luma that was followed, uint8 `(16, 4 * rows, 4 * columns)`.
    """

    velocity: NDArray[np.float32]
    speed: NDArray[np.float32]
    measured: NDArray[np.bool_]
    pictures: NDArray[np.uint8]

    @cached_property
    def moving(self) -> list[int]:
        """For each slot, the number of cells that move."""
        return [int(np.count_nonzero(each)) for each in self.speed > MOVING_SPEED]

    @property
    def still(self) -> bool:
        return bool(sum(self.moving) * CLIP_FRAMES < _ACTIVE_CELLS * max(1, self.measured.sum()))


def measure_motion(clip: Clip) -> Motion:
    scale = WORK_SIDE / max(clip.width, clip.height)
    columns, rows = (
        max(_MIN_SIDE // CELL, round(side * scale / CELL)) for side in (clip.width, clip.height)
    )
    size = (columns * CELL, rows * CELL)
    elapsed_s = np.diff(clip.offsets_s, prepend=clip.offsets_s[0])
    measured, steadier = elapsed_s > 0, _Steadier()
    velocity = np.zeros((CLIP_FRAMES, rows, columns, 2), np.float32)
    speed = np.zeros((CLIP_FRAMES, rows, columns), np.float32)
    if clip.asleep:
        picture = np.asarray(cv2.resize(clip.luma(0), size), np.uint8)
        return Motion(velocity, speed, measured, repeated(picture))
    pictures = np.empty((CLIP_FRAMES, size[1], size[0]), np.uint8)
    for slot in range(CLIP_FRAMES):
        # At half size, the usual case, linear interpolation is the area's mean, and far quicker.
        cv2.resize(clip.luma(slot), size, pictures[slot])
    for slot in range(CLIP_FRAMES):
        if elapsed_s[slot] <= 0:
            continue
        now, before = pictures[slot], _match_exposure(pictures[slot - 1], pictures[slot])
        if before is None:
            # Lamps flicker as they start, so the next frame is not to be trusted either.
            measured[slot : slot + 2] = False
        elif measured[slot]:
            flow = _flow(before, now, 2 if elapsed_s[slot] < 0.15 else 3, steadier)
            if flow is not None:
                velocity[slot] = flow / np.float32(WORK_SIDE * elapsed_s[slot])
                speed[slot] = np.sqrt(velocity[slot, ..., 0] ** 2 + velocity[slot, ..., 1] ** 2)
    return Motion(velocity, speed, measured, pictures)


def cell_means(picture: MatLike) -> MatLike:
    size = (picture.shape[1] // CELL, picture.shape[0] // CELL)
    return cv2.resize(cv2.resize(picture, (2 * size[0], 2 * size[1])), size)


def _median(values: NDArray[np.generic]) -> float:
    flat = values.ravel()
    return float(np.partition(flat, len(flat) // 2)[len(flat) // 2])


def _lit_median(samples: NDArray[np.generic], picture: MatLike) -> float:
    """Privacy masks and black bars never change, and would outvote the view."""
    lit = picture[_SAMPLE] > _BLACK
    return _median(samples[lit] if lit.any() else samples)


def _match_exposure(before: MatLike, now: MatLike) -> MatLike | None:
    # Black is 16; half of that is kept, so that the ratio of two dark pixels stays near 1.
    old, new = (np.maximum(picture[_SAMPLE], 16) - np.float32(8) for picture in (before, now))
    gain = _lit_median(new / old, now)
    if not 1 / _FLASH < gain < _FLASH:
        return None
    return before if gain == 1 else cv2.addWeighted(before, gain, before, 0, 8 * (1 - gain))


def _changes(before: MatLike, now: MatLike) -> tuple[MatLike, NDArray[np.bool_]]:
    change = cell_means(cv2.absdiff(now, before))
    return change, change > max(_CHANGE_FLOOR, _NOISE_FACTOR * _lit_median(change[::2, ::2], now))


class _Steadier:
    """Cancels shake. In a view found steady twice running, it looks again only at a surge."""

    def __init__(self) -> None:
        self._steady_shares: list[float] = []

    def steady(self, before: MatLike, now: MatLike) -> tuple[MatLike, MatLike, NDArray[np.bool_]]:
        """`before` without the shake, each cell's change, and which cells have changed."""
        change, changed = _changes(before, now)
        share, known = np.count_nonzero(changed) / changed.size, self._steady_shares
        if share > _SHAKE_SHARE and (len(known) < 2 or share > 1.25 * known[-1]):
            if (shifted := _cancel_shake(before, now)) is not None:
                known.clear()
                return shifted, *_changes(shifted, now)
            known.append(share)
        return before, change, changed


def _flow(
    before: MatLike, now: MatLike, levels: int, steadier: _Steadier
) -> NDArray[np.float32] | None:
    """Each cell's movement in pixels, placed where things are now. None if nothing changed."""
    before, change, changed = steadier.steady(before, now)
    count = np.count_nonzero(changed)
    # The median below would remove fewer.
    if count < 5:
        return None
    stride = 1 if count <= _MOST_POINTS else 2
    y, x = np.nonzero(changed[::stride, ::stride])
    if not len(y):
        return None
    # A third channel, since OpenCV's median takes one, three or four.
    flow = np.zeros((*changed[::stride, ::stride].shape, 3), np.float32)
    points = np.stack([x, y], 1) * (stride * CELL) + (CELL - 1) / 2
    moves, found = _follow(before, now, points.astype(np.float32), 9, levels)
    flow[y, x, :2] = moves * found[:, None]
    if stride > 1:
        flow = (
            flow.repeat(2, 0).repeat(2, 1)[: len(changed), : changed.shape[1]] * changed[..., None]
        )
    flow = np.ascontiguousarray(cv2.medianBlur(flow, 3)[..., :2], np.float32)
    return flow * _explains(before, now, flow, change)[..., None]


def _follow(
    before: MatLike, now: MatLike, points: NDArray[np.float32], window: int, levels: int
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """How far each point of `now` has come, and whether it had the texture to tell."""
    origins, found, _ = cv2.calcOpticalFlowPyrLK(
        now,
        before,
        points,
        points.copy(),
        winSize=(window, window),
        maxLevel=levels,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 5, 0.03),
        flags=cv2.OPTFLOW_LK_GET_MIN_EIGENVALS,
        minEigThreshold=3e-4,
    )
    return np.asarray(points - origins, np.float32), found.ravel() > 0


def _explains(before: MatLike, now: MatLike, flow: MatLike, change: MatLike) -> NDArray[np.bool_]:
    y, x = np.nonzero((flow[..., 0] != 0) | (flow[..., 1] != 0))
    saved = np.zeros(change.shape, np.float32)
    if len(y):
        left, top = (np.array([x, y]) * CELL - flow[y, x].T).astype(np.float32)[..., None]
        moved = cv2.remap(
            before, left + _ACROSS, top + _DOWN, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        # A cell's row as one number, since NumPy gathers short rows slowly.
        rows = np.asarray(now).view(np.uint32)
        shown = np.stack([rows[CELL * y + n, x] for n in range(CELL)], 1).view(np.uint8)
        remains = cv2.reduce(cv2.absdiff(moved, shown), 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F)
        saved[y, x] = _UNEXPLAINED * change[y, x] - remains.ravel()
    return np.asarray(cv2.blur(saved, (3, 3)) > 0)


@lru_cache(maxsize=64)
def _spread_points(height: int, width: int) -> NDArray[np.float32]:
    x, y = np.meshgrid(np.linspace(12, width - 12, 9), np.linspace(12, height - 12, 6))
    return np.stack([x.ravel(), y.ravel()], 1).astype(np.float32)


def _cancel_shake(before: MatLike, now: MatLike) -> MatLike | None:
    """`before`, shifted onto `now`, if most of the view's texture has moved a little as one."""
    height, width = now.shape
    points = _spread_points(height, width)
    moves, found = _follow(before, now, points, 17, 1)
    if found.sum() < 8:
        return None
    shift = np.array([_median(axis) for axis in moves[found].T])
    agree = found & (np.abs(moves - shift).max(1) < 0.5)
    if not 0.1 < np.hypot(*shift) < _SHAKE_PIXELS or agree.sum() < max(6, found.sum() / 3):
        return None
    # One textured thing on a plain ground agrees with itself too, but is not all over the view.
    if np.ptp(points[agree], axis=0).prod() < 0.3 * np.count_nonzero(now > _BLACK):
        return None
    move = np.column_stack([np.eye(2), shift])
    return cv2.warpAffine(before, move, (width, height), borderMode=cv2.BORDER_REPLICATE)
