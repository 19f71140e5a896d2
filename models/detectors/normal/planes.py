"""What a network that reads whole pictures is shown of a clip: planes, `(16, channels, h, w)`.

One kind is H.264's motion vectors. FFmpeg tells of each only whether it points to the past, and not
to which frame. So pictures are encoded here, in such a way that it can only be the frame before.
"""

from collections.abc import Sequence
from typing import Any, cast

import av
import cv2
import numpy as np
from av.sidedata.motionvectors import MotionVectors
from av.sidedata.sidedata import Type
from cv2.typing import MatLike
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import Floats
from oddframe.models.perception.motion import CELL, MOVING_SPEED
from oddframe.models.perception.observation import Observation
from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES, CLIP_MAX_SIDE

Size = tuple[int, int]
_MULTIPLE = 16

# Vectors are missing by the macroblock, of 2×2 blocks. Each of those then has neighbours outside.
_NEIGHBOURS = (3, 3)
# A block's mean change in grey levels must pass this, and the picture's own noise.
_CHANGE_FLOOR, _NOISE_FACTOR = 2.0, 2.0
_BLACK = 17

ORIENTATIONS, DIRECTIONS, OCTAVES = 4, 4, 6
CHANNELS = ORIENTATIONS + DIRECTIONS * OCTAVES
_SLOWEST = 2.5 * MOVING_SPEED
# In grey levels a pixel. Fainter edges are noise, and are not blown up to a full histogram.
_FAINT = 2.0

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


class InputView(BaseModel):
    """A network's input: windows of `frames` of `planes`, `side` pixels along the long side.

    One is scored every `hop` frames. A region of the error map is `region` of the long side wide.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    planes: str = "grey"
    frames: int = Field(default=1, ge=1, le=CLIP_FRAMES)
    side: int = Field(default=192, ge=_MULTIPLE, le=CLIP_MAX_SIDE)
    hop: int = Field(default=2, ge=1, le=4)
    region: float = Field(default=0.08, gt=0, le=1)

    def size_for(self, width: int, height: int) -> Size:
        """Width and height, near the picture's shape, that four halvings divide."""
        scale = self.side / max(width, height) / _MULTIPLE
        return max(2, round(width * scale)) * _MULTIPLE, max(2, round(height * scale)) * _MULTIPLE

    def read(self, seen: Observation, size: Size) -> NDArray[Any]:
        """float16 `(frames, channels, h, w)`, for the frames that no earlier clip has covered."""
        if self.planes not in PLANES:
            raise UserError(
                f"This oddframe has no {self.planes!r} among its planes. Upgrade oddframe."
            )
        return PLANES[self.planes](seen, size)[seen.clip.context :].astype("float16")


def grey(seen: Observation, size: Size) -> Floats:
    """One channel: brightness, from -1 to 1."""
    lumas = [
        cv2.resize(seen.clip.luma(slot), size, interpolation=cv2.INTER_AREA)
        for slot in range(CLIP_FRAMES)
    ]
    return (np.stack(lumas, dtype=np.float32)[:, None] - np.float32(126)) / np.float32(110)


def grey_flow(seen: Observation, size: Size) -> Floats:
    """Three channels: brightness, then the flow across and down, in pixels a frame."""
    flow = np.stack([cv2.resize(seen.motion.velocity[slot], size) for slot in _flow_slots(seen)])
    in_pixels = flow.transpose(0, 3, 1, 2) * np.float32(max(size) / CLIP_FPS)
    return np.concatenate([grey(seen, size), in_pixels], 1, dtype=np.float32)


def _flow_slots(seen: Observation) -> NDArray[np.intp]:
    """A frame with no flow takes the latest there was, and the first takes the second's."""
    return np.maximum.accumulate(np.arange(CLIP_FRAMES) * seen.motion.measured).clip(1)


def block_speeds(seen: Observation, size: Size) -> Floats:
    """One channel: the length of each 8×8 block's H.264 vector, in long sides per second.

    A block that is coded without a vector takes its neighbours' mean. A repeated frame takes the
    latest before it, and a clip's first frame, which is a keyframe, takes the next.
    """
    times_s, slots, shown = np.unique(seen.clip.offsets_s, return_index=True, return_inverse=True)
    pictures = [
        np.asarray(cv2.resize(seen.clip.luma(slot), size, interpolation=cv2.INTER_AREA), np.uint8)
        for slot in slots
    ]
    vectors = encoded_vectors(pictures)
    speeds = np.zeros(vectors.shape[:3], np.float32)
    for now in range(1, len(pictures)):
        pixels = _lengths(vectors[now], pictures[now - 1], pictures[now])
        speeds[now] = pixels / (max(size) * (times_s[now] - times_s[now - 1]))
    return np.asarray(speeds[shown.clip(1, len(slots) - 1), None])


def interpolated(lengths: Floats) -> Floats:
    """Without NaN. Where no neighbour has a vector either, as at a flash, nothing moves."""
    missing = np.isnan(lengths)
    total = cv2.boxFilter(np.nan_to_num(lengths), -1, _NEIGHBOURS, normalize=False)
    count = cv2.boxFilter(np.float32(1) - missing, -1, _NEIGHBOURS, normalize=False)
    return np.asarray(np.where(missing, total / np.maximum(count, 1), lengths), np.float32)


def _lengths(vectors: Floats, before: MatLike, now: MatLike) -> Floats:
    """Less the camera's shake, and zero where the picture has not changed.

    An encoder seeks few bits, not truth: it matches noise, and lets plain ground ride along.
    """
    # Privacy masks and black bars have neither shake nor noise, and would outvote the view.
    voters = (_block_means(now) > _BLACK) & ~np.isnan(vectors[..., 0])
    if not voters.any():
        return np.zeros(voters.shape, np.float32)
    lengths = interpolated(np.linalg.norm(vectors - np.median(vectors[voters], 0), axis=2))
    change = _block_means(cv2.absdiff(now, before))
    return lengths * (change > max(_CHANGE_FLOOR, _NOISE_FACTOR * float(np.median(change[voters]))))


def _block_means(picture: MatLike) -> Floats:
    size = (picture.shape[1] // BLOCK, picture.shape[0] // BLOCK)
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), np.float32)


def histograms(seen: Observation, size: Size) -> Floats:
    """Histograms of gradients (HOG), then of flow (HOF). Still cells are zero.

    The flow's bins are directions by octaves of speed, so that a faster thing is another pattern,
    and not the same one scaled, which a dictionary would rebuild just as well.
    """
    motion, (width, height) = seen.motion, size
    frames, rows, columns = motion.speed.shape
    slot, y, x = moving = np.nonzero(motion.speed > MOVING_SPEED)
    blocks = motion.pictures.reshape(frames, rows, CELL, columns, CELL)[slot, y, :, x]
    found = np.hstack([_hog(blocks), _hof(motion.velocity[moving])])
    cells = np.zeros((frames, CHANNELS, rows, columns), np.float32)
    cells[slot, :, y, x] = found
    pooled = _shares(rows, height) @ cells @ _shares(columns, width).T
    return np.asarray(pooled[_flow_slots(seen)], np.float32)


def _hog(blocks: NDArray[np.uint8]) -> Floats:
    down, across = np.gradient(blocks.astype(np.float32), axis=(1, 2))
    votes = np.hypot(across, down)[..., None] * _round(2 * np.arctan2(down, across), ORIENTATIONS)
    bins = votes.mean((1, 2))
    return np.asarray(bins / (bins.sum(1, keepdims=True) + _FAINT), np.float32)


def _hof(velocity: Floats) -> Floats:
    across, down = velocity.T
    octave = np.log2(np.hypot(across, down) / _SLOWEST).clip(None, OCTAVES - 1)
    speeds = (1 - np.abs(octave[:, None] - np.arange(OCTAVES))).clip(0)
    bins = speeds[:, :, None] * _round(np.arctan2(down, across), DIRECTIONS)[:, None]
    return np.asarray(bins.reshape(-1, OCTAVES * DIRECTIONS), np.float32)


def _round(angles: Floats, bins: int) -> Floats:
    """Each angle's vote, shared between the two nearest of the bins round a circle."""
    apart = np.abs(angles[..., None] % np.float32(2 * np.pi) * (bins / 2 / np.pi) - np.r_[:bins])
    return np.asarray((1 - np.minimum(apart, bins - apart)).clip(0), np.float32)


def _shares(cells: int, pooled: int) -> Floats:
    """`(pooled, cells)`: the weights of a mean over each pooled cell's area."""
    identity = np.eye(cells, dtype=np.float32)
    return np.asarray(cv2.resize(identity, (cells, pooled), interpolation=cv2.INTER_AREA))


# By the name that a checkpoint stores.
PLANES = {
    "grey": grey,
    "grey-flow": grey_flow,
    "block-speeds": block_speeds,
    "histograms": histograms,
}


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
