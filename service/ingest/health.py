"""Whether a camera can see."""

import math
import threading
import time
from collections.abc import Callable

from oddframe.models.errors import UserError
from oddframe.service.ingest.failures import NO_PICTURE, SILENT, LoginError
from oddframe.service.messages import CameraStatus, IngestReport


class Health:
    """The status follows from the age of the last usable frame.

    So it turns `offline` on time even while the reader is stuck inside FFmpeg, and a camera that
    is back within `offline_s` is only ever `connecting`.
    """

    def __init__(
        self, camera: str, offline_s: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.camera = camera
        self.seen_s = clock()
        self._offline_s = offline_s
        self._clock = clock
        self._lock = threading.Lock()
        self._heard_s = -math.inf
        self._seeing = False
        self._hopeless = False
        self._failure = ""
        self._video: tuple[int, int, str] | tuple[None, None, None] = (None, None, None)

    def heard(self) -> None:
        """A packet arrived."""
        self._heard_s = self._clock()

    def saw(self, width: int, height: int, codec: str) -> None:
        """A usable frame arrived."""
        with self._lock:
            self.seen_s, self._video = self._clock(), (width, height, codec)
            self._seeing, self._hopeless, self._failure = True, False, ""

    def failed(self, error: UserError, *, for_good: bool = False) -> None:
        with self._lock:
            self._seeing, self._failure, self._heard_s = False, str(error), -math.inf
            self._hopeless = for_good or isinstance(error, LoginError)

    def report(self) -> IngestReport:
        with self._lock:
            now_s = self._clock()
            status: CameraStatus = "online" if self._seeing else "connecting"
            detail = self._failure
            if self._hopeless or now_s - self.seen_s > self._offline_s:
                status = "offline"
                heard = now_s - self._heard_s < self._offline_s / 2
                detail = NO_PICTURE if heard else detail or SILENT
            width, height, codec = self._video
        return IngestReport(
            camera=self.camera,
            status=status,
            detail=detail,
            width=width,
            height=height,
            codec=codec,
        )
