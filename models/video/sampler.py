"""Cuts decoded frames into clips. Files and cameras share it."""

import math

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES, CLIP_MAX_SIDE, CLIP_S, Clip, Span

# A frame this early still counts for its slot, so that jitter at 10 fps drops no frame.
_EARLY_S = 0.03


class ClipSampler:
    """Each tenth of a second takes its first frame, or repeats the last if it has none."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()
        self._origin_s = 0.0
        self._filled = 0
        self._recent: list[tuple[float, NDArray[np.uint8]]] = []

    def push(self, frame: VideoFrame, time_s: float) -> list[Clip]:
        if not self._filled:
            self._origin_s = time_s
        slot = math.floor((time_s - self._origin_s + _EARLY_S) * CLIP_FPS)
        clips = []
        while self._filled <= slot:
            fresh = self._filled == slot
            sample = (time_s, self._convert(frame)) if fresh else self._recent[-1]
            self._recent = [*self._recent[1 - CLIP_FRAMES :], sample]
            self._filled += 1
            if self._filled % CLIP_FRAMES == 0:
                clips.append(self._clip(self._origin_s + self._filled / CLIP_FPS))
        return clips

    def flush(self, end_s: float) -> list[Clip]:
        """End the run at `end_s`, when its last frame stops showing."""
        clips = [self._clip(end_s)] if self._filled % CLIP_FRAMES else []
        self._filled, self._recent = 0, []
        return clips

    def _clip(self, end_s: float) -> Clip:
        index, last = divmod(self._filled - 1, CLIP_FRAMES)
        start_s = self._origin_s + index * CLIP_S
        samples = self._recent + self._recent[-1:] * (CLIP_FRAMES - len(self._recent))
        return Clip(
            span=Span(start_s, max(end_s, start_s + 0.001)),
            frames=np.stack([picture for _, picture in samples]),
            offsets_s=np.array([time_s - start_s for time_s, _ in samples]),
            index=index,
            context=CLIP_FRAMES - 1 - last if index else 0,
        )

    def _convert(self, frame: VideoFrame) -> NDArray[np.uint8]:
        scale = min(1.0, CLIP_MAX_SIDE / max(frame.width, frame.height))
        width, height = (max(2, round(side * scale / 2) * 2) for side in (frame.width, frame.height))
        small = self._reformatter.reformat(
            frame, width, height, "yuv420p", interpolation="AREA", threads=1
        )
        return np.asarray(small.to_ndarray(), np.uint8)
