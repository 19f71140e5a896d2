"""Collects the videos of alerts from ingest, and runs the deleting of what is old."""

import hashlib
import logging
import math
import time
from collections.abc import Callable
from itertools import chain

import av
from prometheus_client import CollectorRegistry, Counter, Gauge

from oddframe.service.bus.base import Bus
from oddframe.service.bus.requests import VIDEO_POLL_S, VideoAnswer, VideoRequest
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.settings import Settings
from oddframe.service.evidence.videos import FIRST_LENGTH_S, PendingVideo, VideoAssembler
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import Database
from oddframe.service.store.media import DISK_FULL, is_full
from oddframe.service.store.retention import Retention, sweep
from oddframe.service.store.scores import ScoreStore

RETAIN_EVERY_S = 30.0
SWEEP_EVERY_S = 86_400.0

_BETWEEN_STEPS_S = 0.02
# Joining a long video on a slow disk.
_JOINING_S = 600.0
# About as far as ingest's memory reaches back.
GIVE_UP_S = 120.0
NO_ANSWER = (
    f"no video came within {GIVE_UP_S:.0f} s: the part of the service that reads cameras is "
    "stopped, cut off or overloaded"
)
REMOVED = "the camera was removed before its video was made"

log = logging.getLogger(__name__)


class Evidence:
    """Runs the collecting of alerts' videos, and the deleting of what is old."""

    def __init__(
        self,
        settings: Settings,
        bus: Bus,
        registry: CollectorRegistry,
        database: Database,
        alerts: AlertStore,
        scores: ScoreStore,
        cameras: CameraRegistry,
    ) -> None:
        self._database = database
        self._media = alerts.snapshots.media
        self.videos = VideoAssembler(database, self._media)
        self._retention = Retention(settings, database, self._media, scores)
        self._swept_at = -math.inf
        collector = VideoCollector(bus, registry, cameras, self.videos)
        self._collecting = Loop("collect videos", collector.step, VIDEO_POLL_S, stuck_s=_JOINING_S)
        self._retaining = Loop("delete old media and alerts", self._retain, RETAIN_EVERY_S)
        self.loops = [self._collecting, self._retaining]
        Gauge(
            "oddframe_media_bytes", "Size of the videos and snapshots", registry=registry
        ).set_function(lambda: self._retention.media_bytes)

    def problems(self) -> list[str]:
        return [self._retention.problem] if self._retention.problem else []

    def _retain(self) -> None:
        """One short step at a time, so that a long pass never holds up stopping."""
        steps = self._retention.steps()
        if time.monotonic() - self._swept_at >= SWEEP_EVERY_S:
            self._swept_at = time.monotonic()
            steps = chain(sweep(self._database, self._media, self.videos.saving), steps)
        for _ in steps:
            if self._retaining.stopping:
                return
            self._retaining.beat()
            time.sleep(_BETWEEN_STEPS_S)


class VideoCollector:
    """Asks ingest for each video's next part, and gives up on one that does not come.

    The wait counts from when this process first asked, so a restart makes nothing fail.
    """

    def __init__(
        self, bus: Bus, registry: CollectorRegistry, cameras: CameraRegistry, videos: VideoAssembler
    ) -> None:
        self._requests = bus.requests
        self._cameras = cameras
        self._videos = videos
        self._give_up_at: dict[str, float] = {}
        self._tidied = False
        outcomes = Counter(
            "oddframe_videos", "Videos asked of ingest", ["outcome"], registry=registry
        )
        self._stored, self._failed = outcomes.labels("stored"), outcomes.labels("failed")

    def step(self) -> None:
        # Giving up comes first: it must happen even while the bus is down.
        unchanged = self._give_up()
        if not self._tidied:
            self._videos.delete_stray_parts()
            self._tidied = True
        owed = self._ask(self._videos.owed() if unchanged is None else unchanged)
        answers = zip(owed, self._requests.answers(list(owed)), strict=True)
        answered = {request: answer for request, answer in answers if answer}
        for request, answer in answered.items():
            self._take(owed[request], answer)
        if answered:
            # Withdrawn first, or ingest would take a missing answer for a lost one.
            self._ask(self._videos.owed())
            for request in answered:
                self._requests.discard(request)

    def collect(self, camera: str, cut: Callable[[VideoRequest], bytes | None]) -> float:
        """Takes all that `cut` has ready, without the bus. Returns from when video is owed."""
        while True:
            owed = [each for each in self._videos.owed() if each.alert.camera == camera]
            waiting = 0
            for pending in owed:
                if pending.joinable:
                    self._join(pending)
                elif pending.settled:
                    self._videos.abandon_parts(pending, pending.detail)
                elif answer := cut(self._request(pending)):
                    self._take(pending, answer)
                else:
                    waiting += 1
            if waiting == len(owed):
                return min((pending.start_s for pending in owed), default=math.inf)

    def _give_up(self) -> list[PendingVideo] | None:
        """What is owed, unless this has changed it."""
        owed, untouched = self._videos.owed(), 0
        now, earlier, kept = time.monotonic(), self._give_up_at, {}
        for pending in owed:
            key = _key(pending)
            wait_s = min(max(0.0, pending.end_s - pending.now_s), FIRST_LENGTH_S)
            kept[key] = earlier.get(key, now + wait_s + GIVE_UP_S)
            if pending.joinable:
                self._join(pending)
            elif pending.settled:
                self._videos.abandon_parts(pending, pending.detail)
            elif now > kept[key]:
                reason = NO_ANSWER if self._cameras.find(pending.alert.camera) else REMOVED
                # Waiting as long again for each later part would take hours.
                self._fail(pending, reason, max(pending.end_s, pending.now_s - GIVE_UP_S))
            else:
                untouched += 1
        self._give_up_at = kept
        return owed if untouched == len(owed) else None

    def _ask(self, videos: list[PendingVideo]) -> dict[VideoRequest, PendingVideo]:
        owed = {self._request(each): each for each in videos if not each.settled}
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
