"""Answers the API's requests for video from the cameras' packet buffers."""

import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import lru_cache

import av

from oddframe.models.core.timing import timed
from oddframe.service.bus.base import MAX_REQUESTS, Bus
from oddframe.service.bus.requests import NOTHING_SEEN, VIDEO_POLL_S, VideoAnswer, VideoRequest
from oddframe.service.ingest.mp4 import NothingDecodesError, choose_excerpt, last_seen_s, write_mp4
from oddframe.service.ingest.packet_buffer import PacketBuffer
from oddframe.service.runtime.loop import Loop
from oddframe.service.runtime.steps import stepped_s

# Videos are large, and an API that is down takes none.
MAX_UNCOLLECTED = 4

LONG_KEYFRAMES = (
    "the camera's keyframes are too far apart to keep its video in memory; set one every 1 to 4 s"
)

# Frames come out of the decoder a little after those that follow them have gone in.
_REORDER_S = 0.5
_SILENCE_S = 3.0
_FINISH_POLL_S = 0.05
# A tenth of a camera's claim on a core. With less, cameras would wait for the GIL that it holds.
_NICENESS = 10
_STUCK_S = 600.0
_STOP_S = 0.25

log = logging.getLogger(__name__)


class VideoExporter:
    """Cuts requested videos, one at a time and with the CPU that cameras and scoring leave.

    A second thread follows the requests, so that buffers hold on meanwhile.
    Requests for a camera that has no buffer here are left to another ingest.
    """

    def __init__(
        self,
        bus: Bus,
        buffers: Callable[[], Mapping[str, PacketBuffer]],
        clock: Callable[[], float],
    ) -> None:
        self._channel = bus.requests
        self._buffers = buffers
        self._clock = clock
        self._requests: dict[str, VideoRequest] = {}
        self._heard_at = -math.inf
        self._posted: dict[str, VideoRequest] = {}
        self._finishing = False
        self._following = threading.Lock()
        self._exhausted: dict[tuple[str, float | None], VideoRequest] = {}
        # After a step back the clock gives the same readings again, so the first answer is kept.
        self._stepped_before = lru_cache(2 * MAX_REQUESTS)(stepped_s)
        self._listening = Loop("follow the requests for video", self._follow, VIDEO_POLL_S)
        self._cutting = Loop("cut videos", self._cut_due, VIDEO_POLL_S, stuck_s=_STUCK_S)

    def start(self) -> None:
        self._listening.start()
        self._cutting.start()

    def finish(self, deadline_s: float, owing: Callable[[], Collection[str]] | None) -> None:
        """The buffers will grow no more, so every request is due. Waits until none is left.

        `owing` gives the cameras whose videos are not stored yet, if the API is in this process.
        """
        self._finishing = True
        if owing is None:
            # A request takes a round of the API's, and one of this thread's, to get here.
            time.sleep(2 * VIDEO_POLL_S)
        while left := self._buffers().keys() & (owing or self._unanswered)():
            if time.monotonic() >= deadline_s:
                log.warning("no time is left to cut the videos of %s", ", ".join(sorted(left)))
                return
            time.sleep(_FINISH_POLL_S)

    def stop(self, timeout_s: float = _STOP_S) -> None:
        self._listening.stop()
        self._cutting.stop()
        self._cutting.join(timeout_s)

    def _unanswered(self) -> set[str]:
        return {
            request.camera for request in self._open_requests() if request.key not in self._posted
        }

    def _open_requests(self) -> list[VideoRequest]:
        """What follows a `last` answer is for the camera's next owner.

        But an alert's closing may replace the request before that answer is collected.
        """
        return [
            request
            for request in self._requests.values()
            if (last := self._exhausted.get((request.camera, request.stamp_s))) is None
            or (request.start_s == last.start_s and request.key != last.key)
        ]

    def _stepped_s(self, request: VideoRequest) -> float:
        return self._stepped_before(request.start_s if request.stamp_s is None else request.stamp_s)

    def _follow(self) -> None:
        """While the bus has no requests, the last ones stay for as long as they would have."""
        with self._following:
            try:
                if (requests := self._channel.asked(VideoRequest)) is not None:
                    self._requests = {request.key: request for request in requests}
                    self._heard_at = time.monotonic()
            finally:
                if time.monotonic() - self._heard_at > VideoRequest.lifetime_s:
                    self._requests = {}
                self._hold()

    def _hold(self) -> None:
        held_from_s: dict[str, float] = {}
        for request in self._requests.values():
            start_s = request.start_s - self._stepped_s(request)
            held_from_s[request.camera] = min(start_s, held_from_s.get(request.camera, math.inf))
        for camera, buffer in self._buffers().items():
            buffer.held_from_s = held_from_s.get(camera, math.inf)

    def _cut_due(self) -> None:
        if self._cutting.stopping:
            return
        _give_way()
        # Nobody will collect the answer to a request that its alert's closing has overtaken.
        for key in self._posted.keys() - self._requests.keys():
            self._channel.discard(self._posted[key])
            del self._posted[key]
        buffers, now_s = self._buffers(), self._clock()
        now_s -= stepped_s(now_s)
        for request in self._open_requests():
            if (buffer := buffers.get(request.camera)) is None:
                continue
            end_s = request.end_s - self._stepped_s(request)
            seen = buffer.latest_s >= end_s + _REORDER_S
            due = request.last_seen or seen or now_s >= end_s + _SILENCE_S
            if not (due or self._finishing):
                continue
            self._posted = {
                key: each for key, each in self._posted.items() if self._channel.is_answered(each)
            }
            if len(self._posted) >= MAX_UNCOLLECTED or self._cutting.stopping:
                return
            if not self._channel.is_answered(request):
                self._cutting.beat()
                self._answer(request.key, buffer, last=not due and buffer.latest_s < end_s)

    def _answer(self, key: str, buffer: PacketBuffer, *, last: bool) -> None:
        # The API withdraws a request before it takes the answer away, so this tells the two apart.
        self._follow()
        if (request := self._requests.get(key)) is None:
            return
        answer, mp4 = cut(buffer, request, self._stepped_s(request))
        self._follow()
        # A mask may have been drawn while this was encoded. Then the next round cuts it again.
        request = self._requests.get(key)
        if request and (answer.failure or {*request.masks, *buffer.masks} <= {*answer.masks}):
            self._channel.answer(request, answer.model_copy(update={"last": last}).pack(mp4))
            self._posted[key] = request
            if last:
                self._exhausted[request.camera, request.stamp_s] = request


@timed("evidence video")
def cut(
    buffer: PacketBuffer, request: VideoRequest, ahead_s: float | None = None
) -> tuple[VideoAnswer, bytes]:
    """The request's times are `ahead_s` later than the buffer's."""
    ahead_s = stepped_s(request.start_s) if ahead_s is None else ahead_s
    groups, start_s, end_s = buffer.groups(), request.start_s - ahead_s, request.end_s - ahead_s
    if request.last_seen and (seen_s := last_seen_s(groups, end_s)) is not None:
        start_s, end_s = seen_s - (end_s - start_s), seen_s
    if (part := choose_excerpt(groups, start_s, end_s)) is None:
        return VideoAnswer(failure=LONG_KEYFRAMES if buffer.overflowed else NOTHING_SEEN), b""
    masks = tuple(dict.fromkeys(part.masks + buffer.masks + request.masks))
    try:
        mp4, size = write_mp4(part, masks, request.size)
    except NothingDecodesError:
        cause = "no frame decodes"
    except av.FFmpegError as error:
        cause = str(error.strerror)
    except Exception:
        log.exception("camera %s: a video could not be made", request.camera)
        cause = "the log has the cause"
    else:
        start_s, end_s = part.start_s + ahead_s, part.end_s + ahead_s
        return VideoAnswer(start_s=start_s, end_s=end_s, masks=masks, size=size), mp4
    return VideoAnswer(failure=f"the camera's video could not be made into an MP4 ({cause})"), b""


def _give_way() -> None:
    """Lowers this thread's priority. Only Linux keeps one for each thread."""
    if sys.platform == "linux":
        with suppress(OSError):
            niceness = os.getpriority(os.PRIO_PROCESS, os.getpid()) + _NICENESS
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)
