"""Decoding on a GPU or a media engine, which gives way to software when it fails."""

import logging
import threading
from typing import cast

import av
from av.codec.hwaccel import HWAccel, hwdevices_available
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

log = logging.getLogger(__name__)

# Twice what a decoder may hold back to put frames in order, counted in fields.
MAX_FRUITLESS_PACKETS = 64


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
