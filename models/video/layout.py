"""Makes decoded frames small, upright, square-pixelled and limited-range."""

from typing import cast

import numpy as np
from av import VideoFrame
from av.sidedata.sidedata import Type
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from numpy.typing import NDArray

from oddframe.models.core.timing import timed
from oddframe.models.video.clip import CLIP_MAX_SIDE


class Layout:
    """How the frames of one run become a clip's I420 pictures, which have the given `shape`."""

    def __init__(
        self, frame: VideoFrame, pixel_aspect: float, max_side: int = CLIP_MAX_SIDE
    ) -> None:
        self._source = (frame.width, frame.height, pixel_aspect)
        sides = (frame.width * pixel_aspect, frame.height)
        scale = min(1.0, max_side / max(sides))
        self._size = tuple(max(2, round(side * scale / 2) * 2) for side in sides)
        self._transposed, self._row_step, self._column_step = _orientation(frame)
        self._width, self._height = self._size[::-1] if self._transposed else self._size
        self._reformatter = VideoReformatter()
        self.shape = (self._height * 3 // 2, self._width)

    @property
    def turns(self) -> bool:
        """Whether frames are rotated or mirrored on the way."""
        return self._transposed or -1 in (self._row_step, self._column_step)

    def fits(self, frame: VideoFrame, pixel_aspect: float) -> bool:
        return (frame.width, frame.height, pixel_aspect) == self._source

    @timed("sampling")
    def draw(self, frame: VideoFrame, into: NDArray[np.uint8]) -> None:
        """Write the picture into a contiguous array. A 360p H.264 frame costs one copy."""
        flat = into.reshape(-1)
        for plane in self._as_i420(frame).planes:
            padded = np.frombuffer(cast(bytes, plane), np.uint8)
            rows = padded.reshape(plane.height, plane.line_size)[:, : plane.width]
            upright = (rows.T if self._transposed else rows)[
                :: self._row_step, :: self._column_step
            ]
            flat[: upright.size].reshape(upright.shape)[:] = upright
            flat = flat[upright.size :]

    def _as_i420(self, frame: VideoFrame) -> VideoFrame:
        if (
            (frame.width, frame.height) == self._size
            and frame.format.name == "yuv420p"
            and frame.color_range != ColorRange.JPEG
            and frame.planes[0].line_size > 0
        ):
            return frame
        width, height = self._size
        rgb = frame.format.is_rgb or frame.format.has_palette
        return self._reformatter.reformat(
            frame,
            width,
            height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU601 if rgb else None,
            dst_color_range=ColorRange.MPEG,
            interpolation="AREA",
            threads=1,
        )


def _orientation(frame: VideoFrame) -> tuple[bool, int, int]:
    """Whether to transpose, then the step along rows and along columns.

    `frame.rotation` would take a mirrored picture for one that is upside down.
    """
    matrix = frame.side_data.get(Type.DISPLAYMATRIX)
    if matrix is None:
        return False, 1, 1
    # The matrix takes (x, y) to (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    transposed = abs(b) > abs(a)
    down, across = (b, c) if transposed else (d, a)
    return transposed, -1 if down < 0 else 1, -1 if across < 0 else 1
