"""The motion vectors of an H.264 bitstream, as a grid.

FFmpeg tells of each vector only whether it points to the past, and not to which frame. So pictures
are encoded here, in such a way that it can only be the frame before.
"""

from collections.abc import Sequence
from typing import cast

import av
import numpy as np
from av.sidedata.motionvectors import MotionVectors
from av.sidedata.sidedata import Type
from numpy.typing import NDArray

# FFmpeg gives no vectors for smaller blocks.
BLOCK = 8
_MACROBLOCK = 16

# One reference, no B-frame and no later keyframe. The quantiser is fixed, so that a frame's vectors
# depend on neither a bit rate nor a later frame. A wider search would match newly uncovered ground
# to ground far away.
_X264 = (
    "ref=1:bframes=0:keyint=infinite:scenecut=0:qp=20:cpu-independent=1:"
    "partitions=p8x8:me=hex:subme=5"
)


def encoded_vectors(pictures: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
    """`vectors_of` each grey picture, `(pictures, rows, columns, 2)`. The first has none."""
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = pictures[0].shape
    encoder.pix_fmt = "gray"
    encoder.options = {"preset": "ultrafast", "x264-params": _X264}
    decoder = av.CodecContext.create("h264", "r")
    decoder.options = {"flags2": "+export_mvs"}
    encoder.thread_count = decoder.thread_count = 1
    frames = [av.VideoFrame.from_numpy_buffer(picture, "gray") for picture in pictures]
    packets = [packet for frame in [*frames, None] for packet in encoder.encode(frame)]
    return np.stack([vectors_of(each) for one in [*packets, None] for each in decoder.decode(one)])


def vectors_of(frame: av.VideoFrame) -> NDArray[np.float32]:
    """How far right and down each block has come, in pixels. NaN if it has no vector."""
    rows, columns = (-(-side // _MACROBLOCK) * 2 for side in (frame.height, frame.width))
    grid = np.full((rows, columns, 2), np.nan, np.float32)
    if (found := frame.side_data.get(Type.MOTION_VECTORS)) is not None:
        blocks = cast(MotionVectors, found).to_ndarray()
        # A vector leads from a block's centre back to where it came from.
        moves = np.stack([blocks["motion_x"], blocks["motion_y"]], 1)
        moves = -moves / blocks["motion_scale"][:, None]
        down, across = (blocks["h"] - BLOCK) // 2, (blocks["w"] - BLOCK) // 2
        for y in (blocks["dst_y"] - down, blocks["dst_y"] + down):
            for x in (blocks["dst_x"] - across, blocks["dst_x"] + across):
                grid[y // BLOCK, x // BLOCK] = moves
    return grid[: -(-frame.height // BLOCK), : -(-frame.width // BLOCK)]
