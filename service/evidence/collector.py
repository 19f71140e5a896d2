"""Asks ingest for the videos that are owed, and stores what comes back."""

import hashlib
import logging
import time
from collections.abc import Callable

import av
from prometheus_client import CollectorRegistry, Counter

from oddframe.service.bus.base import Bus
from oddframe.service.bus.requests import VideoAnswer, VideoRequest
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.evidence.videos import FIRST_LENGTH_S, PendingVideo, VideoAssembler
from oddframe.service.store.media import is_full
from oddframe.service.store.snapshots import DISK_FULL

# About as far as ingest's memory reaches back.
PATIENCE_S = 120.0
NO_ANSWER = (
    f"no video came within {PATIENCE_S:.0f} s: the part of the service that reads cameras is "
    "stopped, cut off or overloaded"
)
REMOVED = "the camera was removed before its video was made"

log = logging.getLogger(__name__)


class VideoCollector:
    """Asks ingest for each video's next part, and gives up on one that does not come.

    Patience counts from when this process first asked, so a restart makes nothing fail.
    """

    def __init__(
        self,
        bus: Bus,
        registry: CollectorRegistry,
        cameras: CameraRegistry,
        videos: VideoAssembler,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._requests = bus.requests
        self._cameras = cameras
        self._videos = videos
        self._clock = clock
        self._give_up_at: dict[str, float] = {}
        self._tidied = False
        outcomes = Counter(
            "oddframe_videos", "Videos asked of ingest", ["outcome"], registry=registry
        )
        self._stored, self._failed = outcomes.labels("stored"), outcomes.labels("failed")

    def step(self) -> None:
        # Giving up comes first: it must happen even while the bus is down.
        self._give_up()
        if not self._tidied:
            self._videos.delete_stray_parts()
            self._tidied = True
        owed = self._ask()
        answers = zip(owed, self._requests.answers(list(owed)), strict=True)
        answered = {request: answer for request, answer in answers if answer}
        for request, answer in answered.items():
            self._take(owed[request], answer)
        if answered:
            # Withdrawn first, or ingest would take a missing answer for a lost one.
            self._ask()
            for request in answered:
                self._requests.discard(request)

    def _give_up(self) -> None:
        now, earlier, kept = self._clock(), self._give_up_at, {}
        for pending in self._videos.owed():
            key = _key(pending)
            wait_s = min(max(0.0, pending.end_s - pending.now_s), FIRST_LENGTH_S)
            kept[key] = earlier.get(key, now + wait_s + PATIENCE_S)
            if pending.joinable:
                self._join(pending)
            elif pending.settled:
                self._videos.drop(pending)
            elif now > kept[key]:
                reason = NO_ANSWER if self._cameras.find(pending.alert.camera) else REMOVED
                # Waiting as long again for each later part would take hours.
                self._fail(pending, reason, max(pending.end_s, pending.now_s - PATIENCE_S))
        self._give_up_at = kept

    def _ask(self) -> dict[VideoRequest, PendingVideo]:
        owed = {self._request(each): each for each in self._videos.owed() if not each.settled}
        self._requests.ask(VideoRequest, list(owed))
        return owed

    def _request(self, pending: PendingVideo) -> VideoRequest:
        return VideoRequest(
            key=_key(pending),
            camera=pending.alert.camera,
            start_s=pending.start_s,
            end_s=pending.end_s,
            stamp_s=pending.stamp_s,
            size=pending.size,
            last_seen=pending.alert.traits.video == "last_seen",
            masks=self._cameras.masks(pending.alert.camera),
        )

    def _take(self, pending: PendingVideo, posted: bytes) -> None:
        answer, mp4 = VideoAnswer.unpack(posted)
        if answer.failure:
            self._fail(pending, answer.failure, pending.reached_s(answer))
        # One that lacks a mask stays owed, and ingest cuts it again.
        elif {*self._cameras.masks(pending.alert.camera)} <= {*answer.masks}:
            try:
                self._videos.save(pending, answer, mp4)
                self._stored.inc()
            except OSError as error:
                self._fail(pending, _unsaved(error), pending.end_s)
        if answer.last:
            self._videos.stopped(pending)

    def _join(self, pending: PendingVideo) -> None:
        try:
            self._videos.join(pending)
        except (OSError, av.FFmpegError) as error:
            self._videos.abandon_parts(pending, _unsaved(error))
            self._failed.inc()
            log.warning("the video of alert %s cannot be joined: %s", pending.alert.id, error)

    def _fail(self, pending: PendingVideo, reason: str, until_s: float) -> None:
        self._videos.fail(pending, reason, until_s)
        self._failed.inc()
        if reason != pending.detail:
            log.warning(
                "%s: no video for alert %s: %s", pending.alert.camera, pending.alert.id, reason
            )


def _unsaved(error: OSError | av.FFmpegError) -> str:
    if isinstance(error, OSError) and is_full(error):
        return DISK_FULL
    return f"it could not be saved ({error.strerror}); have the server's disk checked"


def _key(pending: PendingVideo) -> str:
    digest = hashlib.sha256(repr((pending.alert.id, pending.start_s, pending.end_s)).encode())
    return digest.hexdigest()[:32]
