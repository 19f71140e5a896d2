"""One camera's thread: connect, decode, cut clips, and try again for ever."""

import math
import random
import threading
import time
from collections.abc import Callable

from oddframe.models.video.clip import CLIP_FPS, CLIP_S, Clip
from oddframe.models.video.decoder import Picture
from oddframe.models.video.sampler import ClipSampler
from oddframe.service.bus.base import CameraClip
from oddframe.service.ingest.connection import Connection, Patience, connect
from oddframe.service.ingest.failures import NO_PICTURE, TOO_SLOW, CameraError, LoginError
from oddframe.service.ingest.health import Health
from oddframe.service.ingest.metrics import CameraCounters
from oddframe.service.ingest.ring import Ring
from oddframe.service.ingest.source import Source
from oddframe.service.ingest.taping import Taping
from oddframe.service.ingest.timing import Lag, LiveTiming, PacedTiming
from oddframe.service.ingest.turns import TURN


class CameraReader:
    """`offer` takes each clip and must not wait. `clock` gives Unix time that never goes back."""

    def __init__(
        self,
        health: Health,
        source: Source,
        offer: Callable[[CameraClip], None],
        ring: Ring,
        counters: CameraCounters,
        clock: Callable[[], float],
        patience: Patience,
    ) -> None:
        self._health = health
        self._source = source
        self._offer = offer
        self._ring = ring
        self._counters = counters
        self._clock = clock
        self._patience = patience
        self._sampler = ClipSampler()
        self._received_s = self._offered_s = -math.inf
        self._lag_s = 0.0
        self._stop = threading.Event()
        # FFmpeg's waits cannot be interrupted, and must not hold up the program's exit.
        self._thread = threading.Thread(target=self._run, name=f"read-{health.camera}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """No more clips are offered. The connection closes as soon as FFmpeg returns."""
        self._stop.set()

    def join(self, timeout_s: float) -> None:
        self._thread.join(timeout_s)

    def _run(self) -> None:
        # A clip leaves before its span ends. Let the last one of this camera's previous reader end.
        self._stop.wait(2 / CLIP_FPS)
        retry_s = self._patience.first_retry_s
        while not self._stop.is_set():
            started_s = time.monotonic()
            failure = self._attempt()
            if failure is None:
                # A very short file would otherwise make many clips a second.
                self._stop.wait(started_s + CLIP_S - time.monotonic())
                continue
            self._health.failed(failure)
            if self._health.seen_s - started_s > self._patience.longest_retry_s:
                retry_s = self._patience.first_retry_s
            # Jitter keeps a recorder's cameras from all coming back at once.
            wait_s = retry_s * random.uniform(0.8, 1.0)
            retry_s = min(2 * retry_s, self._patience.longest_retry_s)
            if isinstance(failure, LoginError):
                wait_s = self._patience.login_retry_s
            if not self._stop.wait(wait_s):
                self._counters.reconnects.inc()

    def _attempt(self) -> CameraError | None:
        """None if a recording played to its end, or the reader was stopped."""
        try:
            try:
                with connect(self._source, self._patience) as connection:
                    self._play(connection)
            finally:
                self._send(self._sampler.finish(self._clock()))
        except CameraError as error:
            return error
        except Exception as error:
            # The text of an unforeseen error could hold the URL.
            name = type(error).__name__
            return CameraError(f"reading failed unexpectedly ({name}); try `oddframe probe`")
        return None

    def _play(self, connection: Connection) -> None:
        timing = PacedTiming() if connection.paced else LiveTiming(stamped=connection.stamped)
        started_s, damaged = time.monotonic(), 0
        lag, last, after_damage = Lag(), None, False
        taping = Taping(self._ring, connection.coding)
        for pictures in connection:
            if self._stop.is_set():
                return
            if connection.damaged_frames > damaged:
                self._counters.frames_damaged.inc(connection.damaged_frames - damaged)
                damaged = connection.damaged_frames
            if connection.packet:
                taping.add(connection.packet, self._clock())
            for picture in pictures:
                self._counters.frames.inc(not picture.damaged)
                # An intact frame between damaged ones shows no motion, and so would look calm.
                usable = not (picture.damaged or picture.after_gap or after_damage)
                after_damage = picture.damaged
                arrival_s = self._arrival_s(picture, connection, lag)
                if (placed := timing.place(picture, arrival_s)) is not None:
                    last = placed
                    self._show(placed, connection, usable=usable)
                taping.show(picture, arrival_s if placed is None else placed.time_s)
            if time.monotonic() - max(started_s, self._health.seen_s) > self._patience.keyframe_s:
                raise CameraError(NO_PICTURE)
            self._health.heard()
        if not connection.recorded:
            raise CameraError("the camera closed the stream; check its network link")
        if last is None:
            raise CameraError("no frame decodes; give a video in H.264, H.265 or MJPEG")
        self._stop.wait(last.time_s + last.duration_s - self._clock())

    def _arrival_s(self, picture: Picture, connection: Connection, lag: Lag) -> float:
        """Connecting again is the only way to skip what has piled up in the camera and the OS."""
        if connection.paced or not connection.stamped:
            return self._clock()
        self._lag_s = lag.measure(picture.time_s, time.monotonic(), connection.waited_s)
        if self._lag_s > self._patience.lag_s:
            raise CameraError(TOO_SLOW)
        return self._clock() - self._lag_s

    def _show(self, picture: Picture, connection: Connection, *, usable: bool) -> None:
        if connection.paced:
            self._stop.wait(picture.time_s - self._clock())
        self._received_s = self._clock()
        if usable:
            self._health.saw(picture.frame.width, picture.frame.height, connection.codec)
        with TURN:
            clips = self._sampler.feed(picture)
        self._send(clips)

    def _send(self, clips: list[Clip]) -> None:
        for clip in [] if self._stop.is_set() else clips:
            scrap = clip.index == 0 and clip.span.end_s - clip.span.start_s < CLIP_S / 2
            # A camera that breaks every few frames must not take the other cameras' share.
            if scrap and self._received_s - self._offered_s < CLIP_S / 2:
                self._counters.clips_dropped.inc()
                continue
            self._offered_s = self._received_s
            camera = self._health.camera
            self._offer(CameraClip(camera, clip, self._received_s, unread_s=self._lag_s))
