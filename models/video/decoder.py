"""Packets in, timed pictures out. Files and cameras share it."""

from dataclasses import dataclass
from typing import cast

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition
from av.video.stream import VideoStream

from oddframe.models.core.timing import timed
from oddframe.models.video.hardware import Codec, Hardware
from oddframe.models.video.timeline import MAX_HOLD_S, FrameTimeline

# Twice an 8K frame. FFmpeg refuses a larger one before it allocates anything.
LIMITS = {"max_pixels": str(8192 * 8192)}

_DEFAULT_FPS = 25
_MAX_FPS = 1000
_TS_DISCONT = cast(int, Flags.ts_discont.value)
# A camera that refreshes its picture in stripes never sends the keyframe that ends damage.
_HEALED_AFTER_S = 20.0
# FFmpeg draws text files as video.
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}


class NoVideoError(Exception):
    """The container holds nothing to decode. The message is a clause that says why."""


@dataclass(frozen=True, slots=True)
class Picture:
    """A decoded frame that shows from `time_s` for `duration_s`, unless the next comes sooner."""

    frame: av.VideoFrame
    time_s: float
    duration_s: float
    after_gap: bool = False
    damaged: bool = False
    pixel_aspect: float = 1.0


class Decoder:
    """Decodes a container's video on the caller's thread.

    A frame is damaged if the decoder says so, or if it builds on one that was damaged or lost.
    `damaged_frames` counts both kinds, but not those before the first keyframe: joining a stream
    in the middle is no damage. A frame's `opaque` is its packet's.
    """

    def __init__(self, container: InputContainer, hardware: Hardware | None = None) -> None:
        self.stream = _video_stream(container)
        self.damaged_frames = 0
        software = self.stream.codec_context
        software.thread_count = 1
        # Otherwise damaged frames vanish, and the picture seems to stand still.
        software.options = {"flags": "+output_corrupt", **LIMITS}
        software.copy_opaque = True
        self._codec = Codec(software, hardware)
        self._timeline = FrameTimeline(close_leaps=bool(container.format.flags & _TS_DISCONT))
        # AVI stores no presentation times, and FFmpeg's guesses are out of order with B-frames.
        self._by_dts = container.format.name == "avi"
        self._first_aspect = software.sample_aspect_ratio
        self._time_base = float(self.stream.time_base or 0)
        rate = self.stream.guessed_rate
        self._usual_s = 1 / float(rate if rate and 0 < rate < _MAX_FPS else _DEFAULT_FPS)
        self._started = False
        self._lost = False
        self._fruitless = 0
        self._damaged_at_s: float | None = None

    @timed("decoding")
    def decode(self, packet: "av.Packet[VideoStream] | None") -> list[Picture]:
        """The pictures that this packet completes. None drains the decoder."""
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError:
            if packet is not None:
                self._lose(1)
            return []
        if frames:
            # H.264 swallows the frames after a lost keyframe, then goes on as if all were well.
            # One packet without a frame is normal: it is the first field of two.
            if self._fruitless > 1:
                self._lose(self._fruitless)
            self._fruitless = 0
        elif packet is not None and not (packet.is_keyframe or packet.is_discard):
            self._fruitless += 1
        pictures = []
        for frame in frames:
            self._started = self._started or not frame.is_corrupt
            if self._started:
                pictures.append(self._picture(frame))
        return pictures

    def _lose(self, frames: int) -> None:
        if self._started:
            self.damaged_frames += frames
            self._lost = True

    def _picture(self, frame: av.VideoFrame) -> Picture:
        stamp = frame.dts if self._by_dts else frame.best_effort_timestamp
        stamp_s = None if stamp is None else stamp * self._time_base
        duration_s = frame.duration * self._time_base
        duration_s = min(duration_s if duration_s > 1 / _MAX_FPS else self._usual_s, MAX_HOLD_S)
        lost, self._lost = self._lost, False

        if frame.key_frame and not frame.is_corrupt:
            self._damaged_at_s = None
        elif lost or frame.is_corrupt or self._damaged_at_s is not None:
            time_s = self._timeline.place_damaged(stamp_s, duration_s)
            if lost or frame.is_corrupt or self._damaged_at_s is None:
                self._damaged_at_s = time_s
            elif time_s > self._damaged_at_s + _HEALED_AFTER_S:
                self._damaged_at_s = None
            self.damaged_frames += 1
            return Picture(frame, time_s, duration_s, damaged=True)
        time_s, gap = self._timeline.place(stamp_s, duration_s)
        return Picture(frame, time_s, duration_s, gap or lost, pixel_aspect=self._pixel_aspect())

    def _pixel_aspect(self) -> float:
        # The container overrules the codec, but only the codec can tell of a change.
        aspect = self._codec.context.sample_aspect_ratio
        if aspect == self._first_aspect:
            aspect = self.stream.sample_aspect_ratio
        return float(aspect) if aspect and 1 / 4 <= aspect <= 4 else 1.0


def _video_stream(container: InputContainer) -> VideoStream:
    if container.format.name in _TEXT_FORMATS:
        raise NoVideoError("it is not a video")
    # A song's cover is a video stream of one picture.
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise NoVideoError(
            "it has sound but no video" if container.streams.audio else "it holds no video"
        )
    # Some muxers keep a cover as a plain first track.
    best = container.streams.best("video")
    for stream in sorted(streams, key=lambda stream: stream is not best):
        if stream.codec_context is not None:
            return stream
    raise NoVideoError("its video is in a codec that FFmpeg cannot decode; use H.264 or H.265")
