"""Which of a camera's streams to score."""

import math
from dataclasses import dataclass

_IDEAL_PIXELS = 640 * 360
_LEAST_FPS = 10
# A camera whose keyframes are further apart cannot sleep.
_KEYFRAME_S = 2.6
_CODECS = {"H264": "H.264", "H265": "H.265", "JPEG": "MJPEG"}


@dataclass(frozen=True, slots=True)
class Stream:
    """A media profile. `fps` and `keyframe_every`, in frames, are 0 if the device does not say."""

    token: str
    encoding: str
    width: int
    height: int
    fps: int = 0
    keyframe_every: int = 0

    def __str__(self) -> str:
        parts = f"{self.width}×{self.height}", _CODECS.get(self.encoding, self.encoding)
        return ", ".join(filter(None, (*parts, f"{self.fps} fps" if self.fps else "")))

    @property
    def drawback(self) -> float:
        """0 for the stream that the manual advises. A full HD one has 2.2.

        So a sub-stream wins unless it is under about 300×180 or 4 fps.
        """
        size = math.log(self.width * self.height) - math.log(_IDEAL_PIXELS)
        return (
            # Lost detail is worse than wasted work.
            max(size, -1.5 * size)
            + 2 * math.log(_LEAST_FPS / min(self.fps or _LEAST_FPS, _LEAST_FPS))
            # Other codecs cannot sleep, and take several times the bandwidth.
            + {"H264": 0.0, "H265": 0.05}.get(self.encoding, 1.5)
            + 0.2 * (0 < self.fps * _KEYFRAME_S < self.keyframe_every)
        )

    @property
    def advice(self) -> str:
        if self.width * self.height > 4 * _IDEAL_PIXELS:
            return "a sub-stream of about 640×360 would cost less; switch one on in the device"
        if 0 < self.fps < _LEAST_FPS:
            return f"set this stream to {_LEAST_FPS} fps or more in the device"
        return ""


def best_first(streams: list[Stream]) -> list[Stream]:
    return sorted(streams, key=lambda stream: stream.drawback)
