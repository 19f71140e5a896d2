"""Orders the videos that are owed from ingest, and stores what comes back."""

import hashlib
import logging
import time
from collections.abc import Callable

import av
from prometheus_client import Counter

from oddframe.service.api.core import Core
from oddframe.service.evidence.orders import Order, parse_answer, post_orders
from oddframe.service.evidence.videos import FIRST_LENGTH_S, Debt, Videos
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


class Collector:
    """Patience counts from when this process first asked, so a restart makes nothing fail."""

    def __init__(
        self, core: Core, videos: Videos, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._bus = core.bus
        self._directory = core.directory
        self._videos = videos
        self._clock = clock
        self._give_up_at: dict[str, float] = {}
        self._idle = self._tidied = False
        outcomes = Counter(
            "oddframe_videos", "Videos asked of ingest", ["outcome"], registry=core.registry
        )
        self._stored, self._failed = outcomes.labels("stored"), outcomes.labels("failed")

    def step(self) -> None:
        # Giving up comes first: it must happen even while the bus is down.
        self._give_up()
        if not self._tidied:
            self._videos.delete_stray_parts()
            self._tidied = True
        owed = self._post()
        posted = self._bus.read(list(owed))
        answered = {key: value for key, value in zip(owed, posted, strict=True) if value}
        for key, value in answered.items():
            self._take(owed[key], value)
        if answered:
            self._post()
            for key in answered:
                self._bus.unpost(key)

    def _give_up(self) -> None:
        now, earlier, kept = self._clock(), self._give_up_at, {}
        for debt in self._videos.owed():
            key = _key(debt)
            wait_s = min(max(0.0, debt.end_s - debt.now_s), FIRST_LENGTH_S)
            kept[key] = earlier.get(key, now + wait_s + PATIENCE_S)
            if debt.joinable:
                self._join(debt)
            elif debt.settled:
                self._videos.drop(debt)
            elif now > kept[key]:
                reason = NO_ANSWER if self._directory.find(debt.alert.camera) else REMOVED
                # Waiting as long again for each later part would take hours.
                self._fail(debt, reason, max(debt.end_s, debt.now_s - PATIENCE_S))
        self._give_up_at = kept

    def _post(self) -> dict[str, Debt]:
        owed = {_key(debt): debt for debt in self._videos.owed() if not debt.settled}
        orders = [
            Order(
                key=key,
                camera=debt.alert.camera,
                start_s=debt.start_s,
                end_s=debt.end_s,
                stamp_s=debt.stamp_s,
                size=debt.size,
                last_seen=debt.alert.kind == "offline",
                masks=self._directory.masks(debt.alert.camera),
            )
            for key, debt in owed.items()
        ]
        if orders or not self._idle:
            post_orders(self._bus, orders)
            self._idle = not orders
        return owed

    def _take(self, debt: Debt, posted: bytes) -> None:
        answer, mp4 = parse_answer(posted)
        if answer.failure:
            self._fail(debt, answer.failure, debt.reached_s(answer))
        # One that lacks a mask stays owed, and ingest cuts it again.
        elif {*self._directory.masks(debt.alert.camera)} <= {*answer.masks}:
            try:
                self._videos.save(debt, answer, mp4)
                self._stored.inc()
            except OSError as error:
                self._fail(debt, _unsaved(error), debt.end_s)
        if answer.last:
            self._videos.stopped(debt)

    def _join(self, debt: Debt) -> None:
        try:
            self._videos.join(debt)
        except (OSError, av.FFmpegError) as error:
            self._videos.abandon_parts(debt, _unsaved(error))
            self._failed.inc()
            log.warning("the video of alert %s cannot be joined: %s", debt.alert.id, error)

    def _fail(self, debt: Debt, reason: str, until_s: float) -> None:
        self._videos.fail(debt, reason, until_s)
        self._failed.inc()
        if reason != debt.detail:
            log.warning("%s: no video for alert %s: %s", debt.alert.camera, debt.alert.id, reason)


def _unsaved(error: OSError | av.FFmpegError) -> str:
    if isinstance(error, OSError) and is_full(error):
        return DISK_FULL
    return f"it could not be saved ({error.strerror}); have the server's disk checked"


def _key(debt: Debt) -> str:
    digest = hashlib.sha256(repr((debt.alert.id, debt.start_s, debt.end_s)).encode())
    return f"evidence:video:{digest.hexdigest()[:32]}"
