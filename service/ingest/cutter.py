"""Answers the API's orders for video from the cameras' rings."""

import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

import av

from oddframe.service.bus.base import Bus
from oddframe.service.evidence.orders import (
    LIFETIME_S,
    NOTHING_SEEN,
    POLL_S,
    Answer,
    Order,
    post_answer,
    read_orders,
)
from oddframe.service.evidence.steps import Steps, stepped_s
from oddframe.service.ingest.excerpt import excerpt, last_seen_s
from oddframe.service.ingest.mp4 import NothingDecodesError, write_mp4
from oddframe.service.ingest.ring import Ring
from oddframe.service.runtime.loop import Loop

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

log = logging.getLogger(__name__)


class Cutter:
    """Cuts ordered videos, one at a time and with the CPU that cameras and scoring leave.

    A second thread follows the orders, so that rings hold on meanwhile.
    Orders for a camera that has no ring here are left to another ingest.
    """

    def __init__(
        self, bus: Bus, rings: Callable[[], Mapping[str, Ring]], clock: Callable[[], float]
    ) -> None:
        self._bus = bus
        self._rings = rings
        self._clock = clock
        self._orders: dict[str, Order] = {}
        self._heard_at = -math.inf
        self._posted: set[str] = set()
        self._finishing = False
        self._following = threading.Lock()
        self._exhausted: set[tuple[str, float | None]] = set()
        self._steps = Steps()
        self._listening = Loop("follow the orders for video", self._follow, POLL_S)
        self._cutting = Loop("cut videos", self._cut_due, POLL_S, stuck_s=_STUCK_S)

    def start(self) -> None:
        self._listening.start()
        self._cutting.start()

    def finish(self, deadline_s: float, owing: Callable[[], Collection[str]] | None) -> None:
        """The rings will grow no more, so every order is due. Waits until none is left.

        `owing` gives the cameras whose videos are not stored yet, if the API is in this process.
        """
        self._finishing = True
        if owing is None:
            # An order takes a round of the API's, and one of this thread's, to get here.
            time.sleep(2 * POLL_S)
        while left := self._rings().keys() & (owing or self._unanswered)():
            if time.monotonic() >= deadline_s:
                log.warning("no time is left to cut the videos of %s", ", ".join(sorted(left)))
                return
            time.sleep(_FINISH_POLL_S)

    def stop(self) -> None:
        self._listening.stop()
        self._cutting.stop()

    def join(self, timeout_s: float) -> None:
        self._cutting.join(timeout_s)

    def _unanswered(self) -> set[str]:
        return {order.camera for order in self._open_orders() if order.key not in self._posted}

    def _open_orders(self) -> list[Order]:
        """What follows a `last` answer is for the camera's next owner."""
        return [o for o in self._orders.values() if (o.camera, o.stamp_s) not in self._exhausted]

    def _stepped_s(self, order: Order) -> float:
        return self._steps.before(order.start_s if order.stamp_s is None else order.stamp_s)

    def _follow(self) -> None:
        """While the bus has no orders, the last ones stay for as long as they would have."""
        with self._following:
            try:
                if (orders := read_orders(self._bus)) is not None:
                    self._orders = {order.key: order for order in orders}
                    self._heard_at = time.monotonic()
            finally:
                if time.monotonic() - self._heard_at > LIFETIME_S:
                    self._orders = {}
                self._hold()

    def _hold(self) -> None:
        held_from_s: dict[str, float] = {}
        for order in self._orders.values():
            start_s = order.start_s - self._stepped_s(order)
            held_from_s[order.camera] = min(start_s, held_from_s.get(order.camera, math.inf))
        for camera, ring in self._rings().items():
            ring.held_from_s = held_from_s.get(camera, math.inf)

    def _cut_due(self) -> None:
        if self._cutting.stopping:
            return
        _give_way()
        # Nobody will collect the answer to an order that its alert's closing has overtaken.
        for key in self._posted - self._orders.keys():
            self._bus.unpost(key)
            self._posted.remove(key)
        rings, now_s = self._rings(), self._clock()
        now_s -= stepped_s(now_s)
        for order in self._open_orders():
            if (ring := rings.get(order.camera)) is None:
                continue
            end_s = order.end_s - self._stepped_s(order)
            seen = ring.latest_s >= end_s + _REORDER_S
            due = order.last_seen or seen or now_s >= end_s + _SILENCE_S
            if not (due or self._finishing):
                continue
            self._posted = set(filter(self._bus.is_posted, self._posted))
            if len(self._posted) >= MAX_UNCOLLECTED or self._cutting.stopping:
                return
            if not self._bus.is_posted(order.key):
                self._cutting.beat()
                self._answer(order.key, ring, last=not due and ring.latest_s < end_s)

    def _answer(self, key: str, ring: Ring, *, last: bool) -> None:
        # The API withdraws an order before it takes the answer away, so this tells the two apart.
        self._follow()
        if (order := self._orders.get(key)) is None:
            return
        answer, mp4 = cut(ring, order, self._stepped_s(order))
        self._follow()
        # A mask may have been drawn while this was encoded. Then the next round cuts it again.
        order = self._orders.get(key)
        if order and (answer.failure or {*order.masks, *ring.masks} <= {*answer.masks}):
            post_answer(self._bus, order, answer.model_copy(update={"last": last}), mp4)
            self._posted.add(key)
            if last:
                self._exhausted.add((order.camera, order.stamp_s))


def cut(ring: Ring, order: Order, ahead_s: float | None = None) -> tuple[Answer, bytes]:
    """The order's times are `ahead_s` later than the ring's."""
    ahead_s = stepped_s(order.start_s) if ahead_s is None else ahead_s
    groups, start_s, end_s = ring.groups(), order.start_s - ahead_s, order.end_s - ahead_s
    if order.last_seen and (seen_s := last_seen_s(groups, end_s)) is not None:
        start_s, end_s = seen_s - (end_s - start_s), seen_s
    if (part := excerpt(groups, start_s, end_s)) is None:
        return Answer(failure=LONG_KEYFRAMES if ring.overflowed else NOTHING_SEEN), b""
    masks = tuple(dict.fromkeys(part.masks + ring.masks + order.masks))
    try:
        mp4, size = write_mp4(part, masks, order.size)
    except NothingDecodesError:
        cause = "no frame decodes"
    except av.FFmpegError as error:
        cause = str(error.strerror)
    except Exception:
        log.exception("camera %s: a video could not be made", order.camera)
        cause = "the log has the cause"
    else:
        start_s, end_s = part.start_s + ahead_s, part.end_s + ahead_s
        return Answer(start_s=start_s, end_s=end_s, masks=masks, size=size), mp4
    return Answer(failure=f"the camera's video could not be made into an MP4 ({cause})"), b""


def _give_way() -> None:
    """Lowers this thread's priority. Only Linux keeps one for each thread."""
    if sys.platform == "linux":
        with suppress(OSError):
            niceness = os.getpriority(os.PRIO_PROCESS, os.getpid()) + _NICENESS
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)
