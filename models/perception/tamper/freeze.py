"""Tells a frozen picture from a still room.

Stillness says nothing: a codec repeats a still room exactly until its next keyframe. A picture is
frozen when it is still and has also lost its sensor noise, and

- something stopped dead in mid-stride, and is still there; or
- until then the camera had shown noise every few seconds, even when calm; or
- it has lasted longer than any camera's keyframe interval.

A clip that is asleep shows too little noise to judge by, so no stillness begins in one. A camera
wakes when its noise changes.
"""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.perception.tamper.view import ClipSummary, tiled
from oddframe.models.video.clip import CLIP_S

Thumbs = NDArray[np.uint8]

FROZEN_CLIPS = 4
_UNAIDED_CLIPS = round(120 / CLIP_S)
# In grey levels. Encoding one picture again and again moves it by up to about 6.
_STILL, _MOVED = 9, 15
_BLACK, _WHITE = 18, 233
# Noise is a pixel's range over a clip, in grey levels, in the calmer tiles. A codec adds some to
# a frozen picture as it refines it: the more, the more detail there is.
_SILENT, _CLEAR_NOISE = 0.15, 0.5
_CODEC_NOISE = (0.7, 1.5)
# A camera that shows noise does so at least this often: keyframes every 4 s.
_KEYFRAME_CLIPS = 3
_NOISE_MEMORY_CLIPS = 200
# Shares of the picture: the most that moves in a calm clip, and the least in a stride.
_CALM_AREA, _STRIDE_AREA = 0.05, 0.001


@dataclass(slots=True, eq=False)
class Stillness:
    """A run of clips with no change. It looks frozen from `suspect` of them, and is at `needed`."""

    anchor: Thumbs
    noise_limit: float
    suspect: int
    needed: int
    reason: str
    clips: int = 0
    strikes: float = 0.0

    @property
    def suspected(self) -> bool:
        return self.clips >= self.suspect

    @property
    def frozen(self) -> bool:
        return self.clips >= self.needed

    def goes_on(self, picture: Thumbs, noise: float) -> bool:
        # One re-encoded keyframe can pass for noise, but a live camera goes on making it.
        self.strikes = 0.8 * self.strikes + (noise > self.noise_limit)
        drifted = _peak(cv2.absdiff(picture, self.anchor)) > _STILL
        return not drifted and self.strikes <= (1.4 if self.frozen else 0)


class FreezeCheck:
    """Finds a frozen picture. Takes the clips of one picture size, in order."""

    def __init__(self) -> None:
        self._recent: deque[Thumbs] = deque(maxlen=2)
        self._endings: deque[Thumbs] = deque(maxlen=5)
        self._calm_noises: deque[float] = deque(maxlen=_NOISE_MEMORY_CLIPS)
        self._last_noise = 0.0
        self._still: Stillness | None = None

    @property
    def running(self) -> bool:
        """Whether it is counting the clips of a stillness."""
        return self._still is not None

    def flush(self) -> None:
        """What moved before a gap did not stop dead after it."""
        self._recent.clear()

    def push(self, summary: ClipSummary, *, asleep: bool = False) -> Stillness | None:
        thumbs, last = summary.thumbs, summary.thumbs[-1].copy()
        if (
            asleep
            and self._still
            and self._still.needed == FROZEN_CLIPS
            and not self._still.suspected
        ):
            self._still = None
        if asleep and not self._still:
            self.flush()
            self._endings.append(last)
            return None
        before = self._endings[-1] if self._endings else thumbs[0]
        low, high = np.minimum(thumbs.min(0), before), np.maximum(thumbs.max(0), before)
        spread = (high - low).astype(np.float32)
        # Black bars and a burnt-out sky have no noise on any camera.
        clipped = tiled(((last <= _BLACK) | (last >= _WHITE)).astype(np.float32)) > 0.5
        shown = (tiled(summary.visible) > 0.9) & ~clipped
        noise = float(np.quantile(tiled(spread)[shown], 0.25)) if shown.any() else np.inf
        moved = _peak(spread) > _STILL

        if self._still and (moved or not self._still.goes_on(last, noise)):
            self._calm_noises.extend([0.0] * min(self._still.clips, _KEYFRAME_CLIPS))
            self._still = None
        elif not self._still and not moved:
            self._still = self._begin(last, noise)
        if self._still:
            self._still.clips += 1
        elif abs(cv2.mean(last)[0] - cv2.mean(before)[0]) > 0.05 * cv2.mean(before)[0]:
            # Other light means other noise.
            self._calm_noises.clear()
        elif np.count_nonzero(spread > _MOVED) < _CALM_AREA * spread.size:
            # A busy picture makes a codec send noise that it would otherwise leave out.
            self._calm_noises.append(noise)
        self._recent.append(thumbs)
        self._endings.append(last)
        self._last_noise = noise if moved else 0.0
        return self._still

    def _begin(self, anchor: Thumbs, noise: float) -> Stillness | None:
        limit = float(np.clip(self._last_noise / 2, *_CODEC_NOISE))
        if noise <= limit and self._stopped_dead():
            reason = "everything stopped dead in mid-movement"
            return Stillness(anchor, limit, 1, FROZEN_CLIPS, reason)
        usual = self._usual_noise()
        limit = min(usual / 2, _CODEC_NOISE[0])
        if usual >= _CLEAR_NOISE and noise <= limit:
            reason = "nothing moves, and the sensor's usual noise has gone"
            return Stillness(anchor, limit, _KEYFRAME_CLIPS, FROZEN_CLIPS, reason)
        if noise <= _SILENT:
            reason = "the picture has not changed at all for minutes"
            return Stillness(anchor, _SILENT, _UNAIDED_CLIPS, _UNAIDED_CLIPS, reason)
        return None

    def _usual_noise(self) -> float:
        """The least that the camera has shown in any stretch long enough to hold a keyframe."""
        noises = list(self._calm_noises)
        if len(noises) < _KEYFRAME_CLIPS:
            return 0.0
        return float(np.lib.stride_tricks.sliding_window_view(noises, _KEYFRAME_CLIPS).max(1).min())

    def _stopped_dead(self) -> bool:
        if not self._recent:
            return False
        frames = np.concatenate(self._recent).astype(np.int16)
        steps = np.abs(np.diff(frames, axis=0)) > _MOVED
        areas = np.array([np.count_nonzero(step) / step.size for step in steps])
        strides = np.flatnonzero(areas >= _STRIDE_AREA)
        if len(strides) < 4 or strides[-1] - strides[-4] > 9:
            return False
        stop, pace = strides[-1], areas[strides[-4:-1]]
        # Slowing down ends in a smaller step, and a cut or a lamp in a far larger one.
        if not pace.min() / 2 < areas[stop] < 3 * pace.max():
            return False
        if areas[stop + 1 :].max(initial=0) > areas[stop] / 5:
            return False
        # Whoever has left, by the edge or behind a wall, uncovers what was seen before.
        now, arrived = frames[stop + 1], steps[stop]
        since_stop = 1 if stop + 1 >= len(frames) - len(self._recent[-1]) else 2
        for earlier in list(self._endings)[:-since_stop]:
            gain = np.median((now[::4, ::4] + 1) / (earlier[::4, ::4] + 1.0))
            arrived = arrived & (np.abs(now - gain * earlier) > _MOVED)
        return bool(arrived.mean() > areas[stop] / 5)


def _peak(change: cv2.typing.MatLike) -> float:
    return float(cv2.blur(change, (3, 3)).max())
