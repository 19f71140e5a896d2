"""The unit of work: a short run of frames, sampled by timestamp."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

CLIP_FRAMES = 16
CLIP_FPS = 10
CLIP_MAX_SIDE = 640
CLIP_S = CLIP_FRAMES / CLIP_FPS

# Steps of 0.4 s, for the detectors that score more finely than by the clip.
STEP_FRAMES = 4


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of time, end excluded: from a file's first frame, or Unix time when live."""

    start_s: float
    end_s: float

    def __post_init__(self) -> None:
        if not self.start_s < self.end_s:
            raise ValueError(f"a span must end after {self.start_s}, not at {self.end_s}")


@dataclass(frozen=True, slots=True, eq=False)
class Clip:
    """Sixteen upright frames, one for each tenth of a second.

    `frames` is uint8 `(16, height * 3 // 2, width)`: limited-range I420 with even sides, half the
    size of RGB and with the luma ready for optical flow.

    `offsets_s` is float64 `(16,)`: each frame's true time less `span.start_s`. A repeated frame,
    from a slow camera or from padding, repeats its offset.

    `index` counts the clips of one unbroken run from 0. Any step but +1 is a gap.

    `context` is how many leading frames the previous clip has already covered. It is 0 but for a
    run's last clip, which is filled up from the frames before it.

    A clip is `asleep` if the view was found unchanged without decoding its frames. They are then
    one picture, read-only and stored once, while `offsets_s` go on as usual.
    """

    span: Span
    frames: NDArray[np.uint8]
    offsets_s: NDArray[np.float64]
    index: int
    context: int = 0

    @property
    def asleep(self) -> bool:
        return self.frames.strides[0] == 0

    @property
    def width(self) -> int:
        return int(self.frames.shape[2])

    @property
    def height(self) -> int:
        return int(self.frames.shape[1]) * 2 // 3

    def luma(self, slot: int) -> NDArray[np.uint8]:
        """One frame's brightness, `(height, width)`, nominally 16..235. Not a copy."""
        return self.frames[slot, : self.height]

    def rgb(self, slot: int) -> NDArray[np.uint8]:
        """One frame as `(height, width, 3)`."""
        return np.asarray(cv2.cvtColor(self.frames[slot], cv2.COLOR_YUV2RGB_I420), np.uint8)


def repeated(picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The `frames` of a clip that is asleep."""
    return np.broadcast_to(picture, (CLIP_FRAMES, *picture.shape))


def steps(span: Span, first: int) -> Iterator[tuple[Span, range]]:
    """The clip's own frames in fours, each with the part of the span that it covers."""
    start_s = span.start_s
    for slot in range(first, CLIP_FRAMES, STEP_FRAMES):
        end_s = span.start_s + (slot + STEP_FRAMES - first) / CLIP_FPS
        if slot + STEP_FRAMES >= CLIP_FRAMES or end_s >= span.end_s - 1e-4:
            yield Span(start_s, span.end_s), range(slot, CLIP_FRAMES)
            return
        yield Span(start_s, end_s), range(slot, slot + STEP_FRAMES)
        start_s = end_s
