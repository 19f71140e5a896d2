"""Two cheap signs that a view has changed, which let a camera sleep.

Whatever is slow still shows in the next keyframe, and `KeyframeCheck` finds it there. Whatever
comes and goes between two keyframes is fast, and the encoder must correct its prediction for it in
nearly every frame. `PacketCheck` reads that correction from single packets. Packet sizes would not
do: at a constant bit rate, a far figure adds less to them than the sensor's noise.

Blind to: anything under a ticking clock; and, between keyframes, what is very faint or brief, or a
rigid shape that glides over a plain ground, since an encoder predicts that perfectly.
"""

import math
from collections import deque
from statistics import median
from typing import cast

import av
import cv2
import numpy as np
from av.sidedata.motionvectors import MotionVectors
from av.sidedata.sidedata import Type
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from oddframe.models.video.decoder import LIMITS

Grey = NDArray[np.uint8]

# A picture is halved until it is smaller, and at least twice: smaller cells are mostly noise.
_MAX_CELLS, _CELL = 300, 4
# In grey levels. The limits follow the noise, but never so far that a faint figure would pass.
_KEYFRAME_LIMITS, _KEYFRAME_NOISES = (6.5, 12.0), 8.0
_CORRECTION_LIMITS, _CORRECTION_NOISES = (10.0, 16.0), 1.9
_MISMATCH_LIMITS, _MISMATCH_NOISES = (6.0, 10.0), 2.5
_REMEMBERED_PEAKS = 32
_GREY = 128
# A picture that freezes, or thaws, changes in nothing but its noise.
_NOISE_STEP, _NO_NOISE = 1.6, 0.05

# A clock is near the top or bottom edge, and its last digit changes in most stretches of 2 s.
# A figure that stays in one place for five of them is too slow to count as moving.
_CLOCK_EDGE = 0.15
_TICK_S, _TICKS, _TICK_MEMORY = 1.9, 5, 8
# In cells. The other digits of the seconds and minutes are to the left.
_DIGIT = np.ones((3, 3), np.uint8)
_CLOCK_REACH, _CLOCK_ANCHOR = np.ones((5, 23), np.uint8), (3, 2)
_MAX_CLOCK_SHARE = 0.025

# Shorter vectors, in pixels, are how an encoder smooths noise.
_FAR = 4
_PATCH = 8


class KeyframeCheck:
    """Compares frames with the latest keyframe. `watched` is 0 in the cells of a clock, else 1."""

    def __init__(self, keyframe: av.VideoFrame) -> None:
        self._size = keyframe.width, keyframe.height
        self._cells = _cells(_luma(keyframe))
        self._noise: float | None = None
        self._ticks: deque[Grey] = deque(maxlen=_TICK_MEMORY)
        self._tick_s = math.inf
        self.watched = np.ones_like(self._cells)

    def fits(self, frame: av.VideoFrame) -> bool:
        return (frame.width, frame.height) == self._size

    def differs(self, frame: av.VideoFrame) -> bool:
        changed, noise = self._compare(_cells(_luma(frame)))
        if frame.key_frame and self._noise is not None:
            low, high = sorted((noise, self._noise))
            if high > _NOISE_STEP * low + _NO_NOISE:
                return True
        return bool((changed & self.watched.view(np.bool_)).any())

    def learn(self, keyframe: av.VideoFrame, time_s: float) -> None:
        cells = _cells(_luma(keyframe))
        changed, self._noise = self._compare(cells)
        edge = round(_CLOCK_EDGE * len(cells))
        changed[edge : len(cells) - edge] = False
        self._cells = cells
        # Other strokes of a digit change each time.
        tick = np.asarray(cv2.dilate(changed.view(np.uint8), _DIGIT), np.uint8)
        if 0 <= time_s - self._tick_s < _TICK_S:
            self._ticks[-1] |= tick
        else:
            self._tick_s = time_s
            self._ticks.append(tick)
        ticking = np.asarray(np.sum(self._ticks, axis=0) >= _TICKS, np.uint8)
        self.watched = np.ones_like(cells)
        if ticking.any():
            clock = cv2.dilate(ticking, _CLOCK_REACH, anchor=_CLOCK_ANCHOR)
            if clock.mean() <= _MAX_CLOCK_SHARE:
                self.watched[clock > 0] = 0

    def _compare(self, cells: Grey) -> tuple[NDArray[np.bool_], float]:
        """Which cells have changed, and the noise."""
        change = np.abs(cv2.blur(cv2.subtract(cells, self._cells, dtype=cv2.CV_32F), (2, 2)))
        noise = cv2.mean(change, self.watched)[0]
        return change > _clamped(_KEYFRAME_NOISES * (self._noise or 0), _KEYFRAME_LIMITS), noise


class PacketCheck:
    """Decodes single packets without the frames that they build on.

    FFmpeg puts plain grey in the place of those, so the result is grey plus the encoder's
    correction. H.264 also tells where each block was predicted from: in a still view, never from a
    place that looks different in the keyframe.
    """

    def __init__(self, stream: VideoStream) -> None:
        source = stream.codec_context
        self._context = cast(VideoCodecContext, av.CodecContext.create(source.codec))
        self._context.extradata, self._context.thread_count = source.extradata, 1
        self._context.options = {
            "flags": "+output_corrupt",
            "flags2": "+showall+export_mvs",
            "skip_loop_filter": "all",
            **LIMITS,
        }
        self._correction = _Peaks(_CORRECTION_NOISES, _CORRECTION_LIMITS)
        self._mismatch = _Peaks(_MISMATCH_NOISES, _MISMATCH_LIMITS)

    def prime(self, keyframe: "av.Packet[VideoStream]") -> None:
        """A camera may send the decoder's settings only with its keyframes."""
        decode_alone(self._context, keyframe)

    def differs(
        self, packet: "av.Packet[VideoStream]", keyframe: av.VideoFrame, watched: Grey
    ) -> bool:
        """Also true for a packet that tells nothing."""
        frame = decode_alone(self._context, packet)
        if frame is None or (frame.width, frame.height) != (keyframe.width, keyframe.height):
            return True
        low, high, _, _ = cv2.minMaxLoc(_cells(_luma(frame)), watched)
        if self._correction.stands_out(max(high - _GREY, _GREY - low)):
            return True
        return self._mismatch.stands_out(_mismatch(frame, _luma(keyframe), watched))


class _Peaks:
    """The latest values of one sign. The few that wake a camera cannot move their median."""

    def __init__(self, noises: float, limits: tuple[float, float]) -> None:
        self._noises, self._limits = noises, limits
        self._values = deque([0.0], maxlen=_REMEMBERED_PEAKS)

    def stands_out(self, value: float) -> bool:
        limit = _clamped(self._noises * median(self._values), self._limits)
        self._values.append(value)
        return value > limit


def decode_alone(
    context: VideoCodecContext, packet: "av.Packet[VideoStream]"
) -> av.VideoFrame | None:
    """The packet's frame, from a decoder that holds none and is left so."""
    try:
        frames = context.decode(packet) or context.decode(None)
    except av.FFmpegError:
        frames = []
    context.flush_buffers()
    return frames[0] if len(frames) == 1 and is_plain(frames[0]) else None


def is_plain(frame: av.VideoFrame) -> bool:
    """Whether the checks can read it."""
    return frame.format.name in ("yuv420p", "yuvj420p") and min(frame.width, frame.height) >= 16


def _mismatch(frame: av.VideoFrame, keyframe: Grey, watched: Grey) -> float:
    """How unlike the keyframe is at the two ends of a vector, at most."""
    exported = frame.side_data.get(Type.MOTION_VECTORS)
    if exported is None:
        return 0.0
    vectors = cast(MotionVectors, exported).to_ndarray()
    tops, lefts = (
        np.array([vectors[end] for end in ends]) - _PATCH // 2
        for ends in (("dst_y", "src_y"), ("dst_x", "src_x"))
    )
    patches = sliding_window_view(keyframe, (_PATCH, _PATCH))
    far = np.maximum(np.abs(tops[0] - tops[1]), np.abs(lefts[0] - lefts[1])) >= _FAR
    # A vector may point past the edge.
    inside = (tops >= 0) & (tops < len(patches)) & (lefts >= 0) & (lefts < patches.shape[1])
    chosen = np.flatnonzero(far & inside[0] & inside[1])
    if not len(chosen):
        return 0.0
    tops, lefts = tops[:, chosen], lefts[:, chosen]
    here, there = patches[tops, lefts].reshape(2, len(chosen), -1)
    unlike = cv2.reduce(cv2.absdiff(here, there), 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F).ravel()
    scale = len(watched) / len(keyframe)
    rows, columns = ((edges[0] * scale).astype(int) for edges in (tops, lefts))
    return float((unlike * watched[rows, np.minimum(columns, watched.shape[1] - 1)]).max())


def _luma(frame: av.VideoFrame) -> Grey:
    plane = frame.planes[0]
    padded = np.frombuffer(cast(bytes, plane), np.uint8).reshape(plane.height, plane.line_size)
    return padded[:, : plane.width]


def _cells(picture: Grey) -> Grey:
    """At half size, linear interpolation is the area's mean."""
    most = min(_MAX_CELLS, max(picture.shape) // _CELL)
    while max(picture.shape) > most and min(picture.shape) >= 2:
        rows, columns = (side // 2 for side in picture.shape)
        halved = cv2.resize(picture[: 2 * rows, : 2 * columns], (columns, rows))
        picture = np.asarray(halved, np.uint8)
    return picture


def _clamped(value: float, limits: tuple[float, float]) -> float:
    return min(max(value, limits[0]), limits[1])
