"""Packets in, timed pictures out. Files and cameras share it.

A stream's timestamps, however broken, become times that only rise. H.264's decoder conceals
the loss of a frame that is not a keyframe, so that loss makes no gap.

Decoding on a GPU or a media engine gives way to software when it fails.
"""

import logging
import threading
from dataclasses import dataclass
from typing import cast

import av
from av.codec.hwaccel import HWAccel, hwdevices_available
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from oddframe.models.core.timing import timed

log = logging.getLogger(__name__)

# Twice an 8K frame. FFmpeg refuses a larger one before it allocates anything.
LIMITS = {"max_pixels": str(8192 * 8192)}

_DEFAULT_FPS = 25
_MAX_FPS = 1000
_TS_DISCONT = cast(int, Flags.ts_discont.value)
# A camera that refreshes its picture in stripes never sends the keyframe that ends damage.
_HEALED_AFTER_S = 20.0
# FFmpeg draws text files as video.
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}

# A frame may show for this long. FFmpeg too takes a longer step for a discontinuity.
MAX_HOLD_S = 10.0
# Frames that overlap by less are jitter, not a restarted clock.
_JITTER_S = 0.5
_MIN_STEP_S = 0.001


# Twice what a decoder may hold back to put frames in order, counted in fields.
MAX_FRUITLESS_PACKETS = 64


class NoVideoError(Exception):
    """The container holds nothing to decode. The message is a clause that says why."""


@dataclass(frozen=True, slots=True)
class Picture:
    """A decoded frame that shows from `time_s` for `duration_s`, unless the next comes sooner.

    One that is `asleep` was not decoded: `frame` is an earlier one that shows the same.
    `opaque` is its packet's. It is `late` by so many packets, if they were held.
    """

    frame: av.VideoFrame
    time_s: float
    duration_s: float
    after_gap: bool = False
    damaged: bool = False
    pixel_aspect: float = 1.0
    opaque: object = None
    asleep: bool = False
    late: int = 0


class Hardware:
    """A process's decoding device. `setting` is FFmpeg's name for it, as `cuda` or `cuda:1`."""

    def __init__(self, setting: str) -> None:
        self._setting = setting
        self._logged: set[tuple[str, str]] = set()
        self._lock = threading.Lock()

    def open(self, software: VideoCodecContext) -> VideoCodecContext | None:
        """A second decoder for the same stream, or None. Frames come out in ordinary memory.

        `av.open(hwaccel=...)` would report a missing device as a fault of the camera, and would
        leave no software decoder to return to.
        """
        kind, _, device = self._setting.partition(":")
        if kind not in (kinds := hwdevices_available()):
            self.gave_up(software, f"this build of PyAV has only {', '.join(kinds) or 'software'}")
            return None
        # FFmpeg's own fallback is silent.
        wish = HWAccel(kind, device or None, allow_software_fallback=False)
        try:
            context = cast(VideoCodecContext, av.CodecContext.create(software.codec, hwaccel=wish))
        except av.FFmpegError as error:
            self.gave_up(software, f"the device does not open ({error.strerror}); check its driver")
            return None
        if not context.is_hwaccel:
            self.gave_up(software, "the device has no decoder for it")
            return None
        return context

    def works(self, software: VideoCodecContext) -> None:
        if self._is_news(software, ""):
            log.info("hwaccel %s: %s is decoded in hardware", self._setting, software.name)

    def gave_up(self, software: VideoCodecContext, cause: str) -> None:
        if self._is_news(software, cause):
            log.warning(
                "hwaccel %s: %s is decoded in software, as %s", self._setting, software.name, cause
            )

    def _is_news(self, software: VideoCodecContext, outcome: str) -> bool:
        """A hundred cameras that reconnect all day still make one line."""
        # Every frame asks, and must not queue for the lock.
        if (software.name, outcome) in self._logged:
            return False
        with self._lock:
            new = (software.name, outcome) not in self._logged
            self._logged.add((software.name, outcome))
        return new


class Codec:
    """One stream's decoder: the hardware's while that works, and then `software` for good.

    `context` is the one in use. It takes its settings from `software`, as they are at the start.
    """

    def __init__(self, software: VideoCodecContext, hardware: Hardware | None) -> None:
        self.context = self._software = software
        self._hardware = hardware
        self._fruitless: int | None = None
        if hardware and (context := hardware.open(software)):
            context.extradata = software.extradata
            context.width, context.height = software.width, software.height
            context.options = dict(software.options)
            context.thread_count = software.thread_count
            context.copy_opaque = software.copy_opaque
            self.context = context

    def decode(self, packet: "av.Packet[VideoStream] | None") -> list[av.VideoFrame]:
        """Raises `av.FFmpegError` for a damaged packet."""
        if self._hardware is None or self.context is self._software or packet is None:
            return self.context.decode(packet)
        # No decoder can be expected to show anything before the first keyframe.
        if self._fruitless is not None or packet.is_keyframe:
            self._fruitless = (self._fruitless or 0) + 1
        if (self._fruitless or 0) > MAX_FRUITLESS_PACKETS:
            cause = "the device gives no pictures"
        else:
            try:
                frames = self.context.decode(packet)
            except av.FFmpegError as error:
                # Between keyframes, a packet lost on the network is the likelier cause.
                if not packet.is_keyframe:
                    raise
                cause = f"the device refused a keyframe ({error.strerror})"
            else:
                if frames:
                    self._fruitless = 0
                    self._hardware.works(self._software)
                return frames
        self._hardware.gave_up(self._software, cause)
        self.context = self._software
        return self.context.decode(packet)


class Decoder:
    """Decodes a container's video on the caller's thread. More `threads` each add a frame's delay.

    A frame is damaged if the decoder says so, or if it builds on one that was damaged or lost.
    `damaged_frames` counts both kinds, but not those before the first keyframe: joining a stream
    in the middle is no damage.
    """

    def __init__(
        self, container: InputContainer, hardware: Hardware | None = None, threads: int = 1
    ) -> None:
        self.stream = _video_stream(container)
        self.damaged_frames = 0
        software = self.stream.codec_context
        software.thread_count = threads
        if threads > 1:
            software.thread_type = "FRAME"
        # Otherwise damaged frames vanish, and the picture seems to stand still.
        software.options = {"flags": "+output_corrupt", **LIMITS}
        software.copy_opaque = True
        self._codec = Codec(software, hardware)
        self.closes_leaps = bool(container.format.flags & _TS_DISCONT)
        self._timeline = FrameTimeline(close_leaps=self.closes_leaps)
        # AVI stores no presentation times, and FFmpeg's guesses are out of order with B-frames.
        self._by_dts = container.format.name == "avi"
        self._first_aspect = software.sample_aspect_ratio
        self._time_base = float(self.stream.time_base or 0)
        rate = self.stream.guessed_rate
        self.usual_s = 1 / float(rate if rate and 0 < rate < _MAX_FPS else _DEFAULT_FPS)
        self._started = False
        self._lost = self._skipped = False
        self._fruitless = 0
        self._damaged_at_s: float | None = None
        self.can_pause = (
            software.name in ("h264", "hevc")
            and self._codec.context is software
            and not self._by_dts
        )

    def pause(self, *, gap: bool = False) -> list[Picture]:
        """The pictures that were still to come. Decoding may then go on from any keyframe."""
        pictures = self.decode(None)
        self._codec.context.flush_buffers()
        self._started, self._fruitless, self._skipped = False, 0, gap
        return pictures

    def stand_in(
        self, frame: av.VideoFrame, packet: "av.Packet[VideoStream]", late: int
    ) -> Picture:
        """The picture of a packet that is not decoded. Call it in the order of display."""
        duration_s = self._duration_s(packet.duration or 0)
        time_s, gap = self._timeline.place((packet.pts or 0) * self._time_base, duration_s)
        aspect = self._pixel_aspect()
        return Picture(frame, time_s, duration_s, gap, False, aspect, packet.opaque, True, late)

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
        duration_s = self._duration_s(frame.duration)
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
            return Picture(frame, time_s, duration_s, damaged=True, opaque=frame.opaque)
        time_s, gap = self._timeline.place(stamp_s, duration_s)
        gap, self._skipped = gap or lost or self._skipped, False
        return Picture(frame, time_s, duration_s, gap, False, self._pixel_aspect(), frame.opaque)

    def _duration_s(self, ticks: int) -> float:
        duration_s = ticks * self._time_base
        return min(duration_s if duration_s > 1 / _MAX_FPS else self.usual_s, MAX_HOLD_S)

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


class FrameTimeline:
    """Gives each frame its time from the first.

    A frame with no timestamp, or with the last one's, follows the last frame. So does one whose
    timestamp goes back, after a gap. A leap forward is a gap too. It keeps its length, as in a
    player, unless `close_leaps` says that the format restarts its clock at will, as MPEG-TS does.
    """

    def __init__(self, *, close_leaps: bool) -> None:
        self._close_leaps = close_leaps
        self._offset_s: float | None = None
        self._stamp_s: float | None = None
        self._time_s: float | None = None
        self._next_s = 0.0

    def place(self, stamp_s: float | None, duration_s: float) -> tuple[float, bool]:
        """The frame's time, and whether a gap comes before it."""
        time_s, gap = self._next_s, False
        if stamp_s is not None and stamp_s != self._stamp_s:
            if self._offset_s is None:
                self._offset_s = time_s - stamp_s
            step_s = self._step_s(stamp_s)
            gap = not _is_smooth(step_s)
            if gap and (step_s < 0 or self._close_leaps):
                self._offset_s = time_s - stamp_s
            elif self._time_s is not None:
                time_s = max(stamp_s + self._offset_s, self._time_s + _MIN_STEP_S)
            self._stamp_s = stamp_s
        self._time_s, self._next_s = time_s, time_s + duration_s
        return time_s, gap

    def follow(self, stamp_s: float | None, duration_s: float) -> float:
        """The time of a packet. One that is shown before the latest does not move the timeline."""
        if stamp_s is not None and -MAX_HOLD_S < (step_s := self._step_s(stamp_s)) < 0:
            return (self._time_s or 0.0) + step_s
        return self.place(stamp_s, duration_s)[0]

    def place_damaged(self, stamp_s: float | None, duration_s: float) -> float:
        """Damaged frames come out of order, and must not shift the frames after them."""
        if stamp_s is None or _is_smooth(self._step_s(stamp_s)):
            return self.place(stamp_s, duration_s)[0]
        return self._time_s or 0.0

    def _step_s(self, stamp_s: float) -> float:
        if self._offset_s is None or self._time_s is None:
            return 0.0
        return stamp_s + self._offset_s - self._time_s


def _is_smooth(step_s: float) -> bool:
    return -_JITTER_S <= step_s <= MAX_HOLD_S + _MIN_STEP_S
