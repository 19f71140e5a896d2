"""Frames that a program hands over, as clips."""

import math
from collections.abc import Iterable, Iterator
from numbers import Real

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from oddframe.models.core.errors import UserError
from oddframe.models.video.clip import CLIP_FPS, Clip
from oddframe.models.video.decoder import MAX_HOLD_S, Picture
from oddframe.models.video.sampler import ClipSampler

MAX_SIDE = 8192
# A Unix time in milliseconds is larger.
MAX_TIME_S = 1e11


def array_clips(
    frames: Iterable[tuple[float, NDArray[np.uint8]]], *, bgr: bool = False
) -> Iterator[Clip]:
    """As in a video, a step of over `MAX_HOLD_S` is a gap. Raises `UserError`."""
    sampler, last_s = ClipSampler(), -math.inf
    for number, item in enumerate(frames):
        try:
            time_s, frame = _checked(item, last_s, bgr=bgr)
        except UserError as error:
            yield from sampler.finish()
            raise UserError(f"frame {number}: {error}") from None
        gap = time_s - last_s > MAX_HOLD_S
        shown_s = 1 / CLIP_FPS if gap else time_s - last_s
        yield from sampler.feed(Picture(frame, time_s, shown_s, after_gap=gap))
        last_s = time_s
    yield from sampler.finish()


def _checked(item: object, last_s: float, *, bgr: bool) -> tuple[float, VideoFrame]:
    match item:
        case (Real() as time, np.ndarray() as pixels):
            time_s = float(time)
        case _:
            raise UserError("give a pair of its time in seconds and a numpy array")
    if not (abs(time_s) < MAX_TIME_S and time_s > last_s):
        raise UserError(f"its time is {time_s:g}; give times in seconds, each later than the last")
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        raise UserError(f"it is {pixels.dtype} {pixels.shape}; give uint8 (height, width, 3)")
    if not all(2 <= side <= MAX_SIDE for side in pixels.shape[:2]):
        raise UserError(f"it is {pixels.shape}; a side has 2 to {MAX_SIDE} pixels")
    if pixels.ndim == 2:
        return time_s, VideoFrame.from_ndarray(pixels, "gray")
    # FFmpeg rounds BGR differently.
    return time_s, VideoFrame.from_ndarray(pixels[..., ::-1] if bgr else pixels, "rgb24")
