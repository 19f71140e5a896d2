"""Where things move in a clip, and how fast. Computed once, for every detector."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.video.clip import CLIP_FRAMES, Clip

WORK_SIDE = 320
CELL = 4
# DIS refuses pictures under about three patches a side.
_MIN_SIDE = 48
# A cell's mean change in grey levels must pass this, and the picture's own noise, to be motion.
_CHANGE_FLOOR = 3.0
_NOISE_FACTOR = 3.0
# In long sides per second: 0.3 working pixels a frame, under which flow is mostly error.
MOVING_SPEED = 0.01
# A clip is still unless this many cells move, summed over its frames.
_ACTIVE_CELLS = 24


@dataclass(frozen=True, slots=True, eq=False)
class Motion:
    """`velocity` is float32 `(16, rows, columns, 2)`: x and y, in long sides per second.

    Slot i holds the motion from the frame before it. `measured` is false for slot 0 and for
    repeated frames, whose velocity is zero. `speed` is the length of `velocity`.
    """

    velocity: NDArray[np.float32]
    speed: NDArray[np.float32]
    measured: NDArray[np.bool_]

    @property
    def still(self) -> bool:
        moving = np.count_nonzero(self.speed > MOVING_SPEED)
        return bool(moving * CLIP_FRAMES < _ACTIVE_CELLS * max(1, self.measured.sum()))


def measure_motion(clip: Clip) -> Motion:
    scale = WORK_SIDE / max(clip.width, clip.height)
    columns, rows = (
        max(_MIN_SIDE // CELL, round(side * scale / CELL)) for side in (clip.width, clip.height)
    )
    velocity = np.zeros((CLIP_FRAMES, rows, columns, 2), np.float32)
    elapsed_s = np.diff(clip.offsets_s, prepend=clip.offsets_s[0])
    measured = elapsed_s > 0
    # A new solver for each clip: one that is kept cannot be shared between threads.
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    solver.setFinestScale(1)

    def picture(slot: int) -> cv2.typing.MatLike:
        size = (columns * CELL, rows * CELL)
        return cv2.resize(clip.luma(slot), size, interpolation=cv2.INTER_AREA)

    before = picture(0)
    for slot in np.flatnonzero(measured):
        now = picture(int(slot))
        changed = _changed_cells(before, now)
        if changed.any():
            # Backwards, so that the flow lies where things are now.
            flow = solver.calc(now, before, None)  # type: ignore[call-overload]
            cells = cv2.resize(flow, (columns, rows), interpolation=cv2.INTER_AREA)
            velocity[slot] = cells * (changed / (-WORK_SIDE * elapsed_s[slot]))[..., None]
        before = now
    return Motion(velocity, np.hypot(velocity[..., 0], velocity[..., 1]), measured)


def _changed_cells(before: cv2.typing.MatLike, now: cv2.typing.MatLike) -> NDArray[np.bool_]:
    """Flow invents motion on flat or noisy surfaces; it counts only where the picture changed."""
    size = (now.shape[1] // CELL, now.shape[0] // CELL)
    # Matching the exposure first keeps a camera's gain control from moving every cell.
    sample = (slice(None, None, 2 * CELL),) * 2
    gain = float(np.median((now[sample] + np.float32(8)) / (before[sample] + np.float32(8))))
    matched = cv2.addWeighted(before, gain, before, 0, 8 * (gain - 1))
    change = cv2.resize(cv2.absdiff(now, matched), size, interpolation=cv2.INTER_AREA)
    noise = float(np.median(change[::2, ::2]))
    return np.asarray(change > max(_CHANGE_FLOOR, _NOISE_FACTOR * noise))
