"""What ingest says about a camera: its status, and its counters."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from prometheus_client import Counter

from oddframe.models.core.errors import UserError
from oddframe.service.bus.messages import CameraStatus, IngestReport
from oddframe.service.ingest.failures import NO_PICTURE, SILENT, TOO_SLOW

AWAITING = "video arrives; waiting for the camera's next keyframe"
# Overload comes in waves, and is reported through them.
_SKIPPING_S = 30.0


class CameraHealth:
    """One camera's status, which follows from the age of its last usable frame.

    So it turns `offline` on time even while the reader is stuck inside FFmpeg, and a camera that
    is back within `offline_s` is only ever `connecting`. One whose new connection has had no
    keyframe yet gets `keyframe_s` more.
    """

    def __init__(
        self,
        camera: str,
        offline_s: float,
        clock: Callable[[], float] = time.monotonic,
        *,
        keyframe_s: float = 0.0,
    ) -> None:
        self.camera = camera
        self.seen_s = clock()
        self._offline_s = offline_s
        self._keyframe_s = keyframe_s
        self._clock = clock
        self._lock = threading.Lock()
        self._heard_s = self._awaited_s = self._skipped_s = -math.inf
        self._seeing = False
        self._hopeless = False
        self._failure = ""
        self._video: tuple[int, int, str] | tuple[None, None, None] = (None, None, None)

    def heard(self) -> None:
        """A packet arrived."""
        self._heard_s = self._clock()

    def awaits_keyframe(self) -> None:
        """Video arrived that cannot be decoded before the connection's first keyframe."""
        self._awaited_s = self._clock()

    def skipped(self) -> None:
        """Video was left undecoded, to catch up."""
        self._skipped_s = self._clock()

    def saw(self, width: int, height: int, codec: str, ago_s: float = 0.0) -> None:
        """A usable frame arrived."""
        with self._lock:
            self.seen_s, self._video = self._clock() - ago_s, (width, height, codec)
            self._seeing, self._hopeless, self._failure = True, False, ""

    def failed(self, error: UserError, *, hopeless: bool = False) -> None:
        """`hopeless`: it will not mend by itself, so the camera is `offline` at once."""
        with self._lock:
            self._seeing, self._hopeless, self._failure = False, hopeless, str(error)
            self._heard_s = self._awaited_s = -math.inf

    def report(self, certificate: tuple[str, str] | None = None) -> IngestReport:
        with self._lock:
            now_s = self._clock()
            status: CameraStatus = "online" if self._seeing else "connecting"
            detail, blind_s = self._failure, now_s - self.seen_s
            awaiting = not self._seeing and now_s - self._awaited_s < self._offline_s / 2
            if awaiting and blind_s <= self._offline_s + self._keyframe_s:
                detail = AWAITING
            elif self._hopeless or blind_s > self._offline_s:
                status = "offline"
                heard = now_s - self._heard_s < self._offline_s / 2
                detail = NO_PICTURE if heard else detail or SILENT
                # After a long outage, the wait for a keyframe is no new fault.
                if awaiting and self._failure not in ("", NO_PICTURE):
                    detail = AWAITING
            if now_s - self._skipped_s < _SKIPPING_S and detail in ("", NO_PICTURE):
                detail = TOO_SLOW
            width, height, codec = self._video
        return IngestReport(
            camera=self.camera,
            status=status,
            detail=detail,
            width=width,
            height=height,
            codec=codec,
            awaiting_keyframe=status == "connecting" and awaiting,
            certificate=certificate,
        )


@dataclass(frozen=True, slots=True)
class CameraCounters:
    """One camera's counters. A late count does not bring a removed camera's series back."""

    frames: Counter
    frames_damaged: Counter
    frames_skipped: Counter
    clips_dropped: Counter
    reconnects: Counter
