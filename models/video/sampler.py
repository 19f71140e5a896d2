"""Cuts decoded frames into clips. Files and cameras share it."""

import math

import numpy as np
from av import VideoFrame

from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES, Clip, Span, repeated
from oddframe.models.video.decoder import Picture
from oddframe.models.video.layout import Layout

# A frame this early still counts for its slot, so that jitter at 10 fps drops no frame.
_EARLY_S = 0.03
_MIN_SPAN_S = 0.001


class ClipSampler:
    """Makes clips of a stream's frames. Each tenth of a second takes its first frame, or repeats
    the last if it has none.

    A run ends at a gap, a damaged frame or a change of size. Its last clip is filled up with the
    frames before it, or in a run shorter than a clip by repeating the last frame. The spans of a
    run abut exactly, and no two spans overlap. A clip whose pictures are all asleep is asleep.
    """

    def __init__(self) -> None:
        self._run: _Run | None = None
        self._covered_s = -math.inf
        self._shown_until_s = -math.inf

    @property
    def due_s(self) -> float:
        """From when a frame completes the next clip."""
        return -math.inf if self._run is None else self._run.due_s

    def feed(self, picture: Picture) -> list[Clip]:
        """The clips that a decoder's next picture completes."""
        clips = self.finish(picture.time_s) if picture.after_gap or picture.damaged else []
        if not picture.damaged:
            clips += self.push(picture.frame, picture.time_s, picture.pixel_aspect, picture.asleep)
            self._shown_until_s = picture.time_s + picture.duration_s
        return clips

    def finish(self, by_s: float = math.inf) -> list[Clip]:
        """End the run when the last picture fed stops showing, and by `by_s` at the latest."""
        return self.flush(min(self._shown_until_s, by_s))

    def push(
        self, frame: VideoFrame, time_s: float, pixel_aspect: float = 1.0, asleep: bool = False
    ) -> list[Clip]:
        clips = []
        if self._run is not None and not self._run.layout.fits(frame, pixel_aspect):
            clips = self.flush(time_s)
        if self._run is None:
            # A clip leaves with its last frame, so its span can reach a little past a break.
            self._run = _Run(Layout(frame, pixel_aspect), max(time_s, self._covered_s))
        return clips + self._noted(self._run.push(frame, time_s, asleep))

    def flush(self, end_s: float) -> list[Clip]:
        """End the run at `end_s`, when its last frame stops showing."""
        run, self._run = self._run, None
        return [] if run is None else self._noted(run.end(end_s))

    def _noted(self, clips: list[Clip]) -> list[Clip]:
        if clips:
            self._covered_s = clips[-1].span.end_s
        return clips


class _Run:
    """An unbroken run of frames, drawn straight into the array that their clip will own."""

    def __init__(self, layout: Layout, origin_s: float) -> None:
        self.layout = layout
        self._origin_s = origin_s
        self._latest_s = origin_s
        self._filled = 0
        self._frames = self._earlier_frames = np.empty((0, *layout.shape), np.uint8)
        self._times_s = self._earlier_times_s = np.empty(0)
        # The one frame that `_frames` repeats, while the clip is asleep.
        self._only: VideoFrame | None = None

    @property
    def due_s(self) -> float:
        return self._slot_s((self._filled // CLIP_FRAMES + 1) * CLIP_FRAMES - 1) - _EARLY_S

    def push(self, frame: VideoFrame, time_s: float, asleep: bool) -> list[Clip]:
        self._latest_s = time_s
        slot = max(0, math.floor((time_s - self._origin_s + _EARLY_S) * CLIP_FPS))
        clips = []
        while self._filled <= slot:
            self._fill(frame if self._filled == slot or not self._filled else None, asleep)
            if self._filled % CLIP_FRAMES == 0:
                clips.append(self._clip(self._slot_s(self._filled)))
        return clips

    def end(self, end_s: float) -> list[Clip]:
        end_s = max(end_s, self._latest_s + _MIN_SPAN_S / 2)
        clips = []
        while self._slot_s(self._filled) < max(end_s - _EARLY_S, self._latest_s + 1e-9):
            self._fill(None)
            if self._filled % CLIP_FRAMES == 0:
                clips.append(self._clip(min(end_s, self._slot_s(self._filled))))
        index, own = divmod(self._filled, CLIP_FRAMES)
        start_s = self._slot_s(index * CLIP_FRAMES)
        # A slightly early frame can open a clip that the video then ends before.
        if own and not (index and end_s < start_s + _MIN_SPAN_S / 4):
            self._pad(own)
            clips.append(self._clip(max(end_s, start_s + _MIN_SPAN_S)))
        return clips

    def _slot_s(self, slot: int) -> float:
        return self._origin_s + slot / CLIP_FPS

    def _fill(self, frame: VideoFrame | None, asleep: bool = False) -> None:
        place = self._filled % CLIP_FRAMES
        frames, times_s = self._frames, self._times_s
        if place == 0:
            self._earlier_frames, self._earlier_times_s = frames, times_s
            self._times_s = np.empty(CLIP_FRAMES)
        self._times_s[place] = times_s[place - 1] if frame is None else self._latest_s
        self._filled += 1
        if self._only and (frame is None or frame is self._only):
            return
        if frame and asleep and (self._only or place == 0):
            self.layout.draw(frame, picture := np.empty(self.layout.shape, np.uint8))
            self._frames, self._only = repeated(picture), frame
            return
        if self._only or place == 0:
            self._frames, self._only = np.empty((CLIP_FRAMES, *self.layout.shape), np.uint8), None
            self._frames[:place] = frames[:place]
        if frame is None:
            self._frames[place] = frames[place - 1]
        else:
            self.layout.draw(frame, self._frames[place])

    def _pad(self, own: int) -> None:
        if self._only:
            self._frames, self._only = self._frames.copy(), None
        if self._filled < CLIP_FRAMES:
            self._frames[own:], self._times_s[own:] = self._frames[own - 1], self._times_s[own - 1]
        else:
            self._frames = np.concatenate([self._earlier_frames[own:].copy(), self._frames[:own]])
            self._times_s = np.concatenate([self._earlier_times_s[own:], self._times_s[:own]])

    def _clip(self, end_s: float) -> Clip:
        index, last = divmod(self._filled - 1, CLIP_FRAMES)
        start_s = self._slot_s(index * CLIP_FRAMES)
        return Clip(
            span=Span(start_s, end_s),
            frames=self._frames,
            offsets_s=self._times_s - start_s,
            index=index,
            context=CLIP_FRAMES - 1 - last if index else 0,
        )
