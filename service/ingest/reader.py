"""A frame's way from the camera to the bus, in the order of this file.

    connect   `_read` tries for ever, and `_attempt` opens the source
    decode    `_play` takes each packet's pictures, and gives them a time on the clock.
              A still view's come late and undecoded: see `models/video/sleep.py`
    sample    `_sample` gathers pictures into clips
    mask      `_mask_and_send` blacks out the privacy masks
    send      `ClipSender` puts the clips on the bus

Beside that, the compressed packets go into a `PacketBuffer`, from which alerts' videos are cut,
and which `live.py` follows.
Next, `inference/role.py` takes the clips from the bus.
"""

import math
import random
import threading
import time
from collections import deque
from contextlib import suppress

from prometheus_client import Counter

from oddframe.models.core.timing import timed
from oddframe.models.video.clip import CLIP_FPS, CLIP_S, Clip
from oddframe.models.video.decoder import Picture
from oddframe.models.video.sampler import ClipSampler
from oddframe.models.video.sleep import MAX_KEYFRAME_S
from oddframe.models.video.zones import black_out
from oddframe.service.bus.base import CLIPS_PER_CAMERA, Bus, BusError, CameraClip
from oddframe.service.config.source import Source
from oddframe.service.ingest.connection import CORE, CameraConnection, Timeouts, connect
from oddframe.service.ingest.failures import (
    NO_PICTURE,
    CameraError,
    CertificateError,
    LoginError,
)
from oddframe.service.ingest.health import CameraCounters, CameraHealth
from oddframe.service.ingest.packet_buffer import PacketBuffer, PacketRecorder
from oddframe.service.ingest.timing import Arrivals, timing_for
from oddframe.service.ingest.tls import CertificatePins
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.runtime.loop import Loop

# The pause before another try, as a share of the time that the camera has been away.
_RETRY_SHARE = 0.1
_KEYFRAME_WAITS = 4
_CAUGHT_UP = 0.1
# A rest between reads saves CPU, and delays live video.
_WATCHED_REST_S = 0.2
# FFmpeg's own waits end well before this. The resolver's cannot be limited.
_STUCK_S = 180.0


class CameraReader:
    """Reads one camera on a thread of its own. `buffer.masks` are the masks in force."""

    def __init__(
        self,
        health: CameraHealth,
        source: Source,
        sender: "ClipSender",
        buffer: PacketBuffer,
        counters: CameraCounters,
        pins: CertificatePins,
        timeouts: Timeouts,
    ) -> None:
        self._health = health
        self._source = source
        self._sender = sender
        self._buffer = buffer
        self._counters = counters
        self._pins = pins
        self._timeouts = timeouts
        self._sampler = ClipSampler()
        self._received_s = self._offered_s = -math.inf
        self._lag_s = 0.0
        self._steps = CLOCK.steps
        self._attempts = self._refusals = 0
        self._failed = False
        self._stop = threading.Event()
        self.loop = Loop(f"read camera {health.camera}", self._read, stuck_s=_STUCK_S)

    def stop(self) -> None:
        """No more clips are offered. The connection closes as soon as FFmpeg returns."""
        self._stop.set()
        self.loop.stop()

    @timed("receiving")
    def _read(self) -> None:
        # A clip leaves before its span ends. Let the last one of this camera's previous reader end.
        if self._stop.wait(0 if self._attempts else 2 / CLIP_FPS):
            return
        self._attempts += 1
        self._counters.reconnects.inc(self._failed)
        started_s = time.monotonic()
        failure = self._attempt()
        self._failed = failure is not None
        if self._health.seen_s > started_s:
            self._refusals = 0
        if failure is None:
            # A very short file would otherwise make many clips a second.
            self.loop.pause_s = started_s + CLIP_S - time.monotonic()
        else:
            self._fail(failure)

    def _fail(self, failure: CameraError) -> None:
        timeouts, hopeless = self._timeouts, isinstance(failure, CertificateError)
        pause_s = max(
            timeouts.first_retry_s, _RETRY_SHARE * (time.monotonic() - self._health.seen_s)
        )
        # Jitter keeps a recorder's cameras from all coming back at once.
        pause_s = min(pause_s, timeouts.longest_retry_s) * random.uniform(0.8, 1.0)
        if isinstance(failure, LoginError):
            # A camera that is starting may refuse a right login. More tries could lock it.
            self._refusals += 1
            hopeless = self._refusals > 1
            pause_s = timeouts.login_retry_s if hopeless else timeouts.first_login_retry_s
        self._health.failed(failure, hopeless=hopeless)
        self.loop.pause_s = pause_s

    def _attempt(self) -> CameraError | None:
        """None if a recording played to its end, or the reader was stopped."""
        try:
            try:
                with connect(self._source, self._timeouts, self._pins, sleeps=True) as connection:
                    self._play(connection)
            finally:
                self._mask_and_send(self._sampler.finish(CLOCK.now()))
        except CameraError as error:
            return error
        except Exception as error:
            # The text of an unforeseen error could hold the URL.
            name = type(error).__name__
            return CameraError(f"reading failed unexpectedly ({name}); test the connection")
        return None

    def _play(self, connection: CameraConnection) -> None:
        timing = timing_for(paced=connection.paced, stamped=connection.stamped)
        started_s, damaged, skipped = time.monotonic(), 0, 0
        last, after_damage, keyed, opened_at = None, False, False, started_s
        arrivals = Arrivals() if connection.stamped and not connection.paced else None
        recorder = PacketRecorder(self._buffer, connection.coding)
        for pictures in connection:
            if self._stop.is_set():
                return
            self.loop.beat()
            if connection.damaged_frames > damaged:
                self._counters.frames_damaged.inc(connection.damaged_frames - damaged)
                damaged = connection.damaged_frames
            if connection.skipped_frames > skipped:
                self._counters.frames_skipped.inc(connection.skipped_frames - skipped)
                self._health.skipped()
                skipped, started_s = connection.skipped_frames, time.monotonic()
            if packet := connection.packet:
                packet.due_at = now = time.monotonic()
                if connection.asleep and connection.paced:
                    # A recording is then read ahead, as far as its next keyframe.
                    ahead_s = opened_at + connection.media_s - now
                    packet.due_at += min(max(0.0, ahead_s), MAX_KEYFRAME_S)
                recorder.add(packet, CLOCK.now())
                if packet.key and not keyed:
                    keyed, started_s = True, time.monotonic()
                if not keyed:
                    self._health.awaits_keyframe()
                if arrivals:
                    arrivals.add(connection.media_s, connection.waited_s, len(packet.data))
                    self._lag_s = arrivals.lag_s
                    # Once it skips, it skips all that has piled up.
                    share = _CAUGHT_UP if connection.skipping else 1
                    connection.skipping = self._lag_s > share * self._timeouts.lag_s
            if intact := sum(not picture.damaged for picture in pictures):
                self._counters.frames.inc(intact)
            for picture in pictures:
                # An intact frame between damaged ones shows no motion, and so would look calm.
                usable = not (picture.damaged or picture.after_gap or after_damage)
                after_damage = picture.damaged
                ago_s = arrivals.ago_s(picture.late) if arrivals else 0.0
                now_s = CLOCK.now()
                if CLOCK.steps != self._steps:
                    self._start_afresh()
                    timing = timing_for(paced=connection.paced, stamped=connection.stamped)
                    now_s = CLOCK.now()
                if (placed := timing.place(picture, now_s - ago_s)) is not None:
                    last = placed
                    if connection.paced:
                        self._stop.wait(placed.time_s - now_s)
                    if usable:
                        frame = picture.frame
                        self._health.saw(frame.width, frame.height, connection.codec, ago_s)
                    self._sample(placed)
                recorder.show(picture, now_s - ago_s if placed is None else placed.time_s)
            # Another connection may cure a decoder that is stuck, but seldom brings a keyframe.
            limit_s = self._timeouts.keyframe_s * (1 if keyed else _KEYFRAME_WAITS)
            if time.monotonic() - max(started_s, self._health.seen_s) > limit_s:
                raise CameraError(NO_PICTURE)
            self._health.heard()
            if arrivals and packet and not connection.behind:
                due_in_s = math.inf if connection.asleep else self._sampler.due_s - CLOCK.now()
                if rest_s := arrivals.rest_s(due_in_s):
                    watched = time.monotonic() < self._buffer.watched_until
                    time.sleep(min(rest_s, _WATCHED_REST_S) if watched else rest_s)
        if not connection.recorded:
            raise CameraError("the camera closed the stream; check its network link")
        if last is None:
            raise CameraError("no frame decodes; give a video in H.264, H.265 or MJPEG")
        self._stop.wait(min(last.duration_s, last.time_s + last.duration_s - CLOCK.now()))

    def _start_afresh(self) -> None:
        """A step of the clock is a gap. The clip that was being filled has no true time."""
        self._mask_and_send(self._sampler.finish())
        self._steps, self._sampler, self._offered_s = CLOCK.steps, ClipSampler(), -math.inf

    def _sample(self, picture: Picture) -> None:
        self._received_s = CLOCK.now()
        with CORE:
            clips = self._sampler.feed(picture)
        if clips:
            self._mask_and_send(clips)

    def _mask_and_send(self, clips: list[Clip]) -> None:
        for clip in [] if self._stop.is_set() else clips:
            scrap = clip.index == 0 and clip.span.end_s - clip.span.start_s < CLIP_S / 2
            # A camera that breaks every few frames must not take the other cameras' share.
            crowding = scrap and self._received_s - self._offered_s < CLIP_S / 2
            if crowding or CLOCK.steps != self._steps:
                self._counters.clips_dropped.inc()
                continue
            self._offered_s = self._received_s
            camera, masks = self._health.camera, self._buffer.masks
            masked = black_out(clip, masks)
            item = CameraClip(camera, masked, self._received_s, masks, unread_s=self._lag_s)
            self._sender.offer(item, self._counters.clips_dropped)


class ClipSender:
    """Carries clips to the bus, so that no camera waits for it.

    It keeps a few clips of each camera, drops the oldest, and serves the cameras in turn.
    """

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._waiting: dict[str, deque[tuple[CameraClip, Counter]]] = {}
        self._lock = threading.Lock()
        self._loop = Loop("send clips", self._send, None)

    def start(self) -> None:
        self._loop.start()

    def stop(self, timeout_s: float) -> None:
        """Send what is waiting, if the bus takes it in time."""
        self._loop.stop()
        self._loop.join(timeout_s)

    def offer(self, item: CameraClip, dropped: Counter) -> None:
        with self._lock:
            queue = self._waiting.setdefault(item.camera, deque())
            if len(queue) == CLIPS_PER_CAMERA:
                queue.popleft()
                dropped.inc()
            queue.append((item, dropped))
        self._loop.wake()

    def forget(self, camera: str) -> None:
        with self._lock:
            self._waiting.pop(camera, None)

    def _take(self) -> tuple[CameraClip, Counter] | None:
        with self._lock:
            if not self._waiting:
                return None
            camera = next(iter(self._waiting))
            queue = self._waiting.pop(camera)
            taken = queue.popleft()
            if queue:
                self._waiting[camera] = queue
            return taken

    def _send(self) -> None:
        """The end of ingest: `inference/role.py` takes each clip from the bus."""
        while (taken := self._take()) is not None:
            self._loop.beat()
            (item, dropped), lost = taken, 1
            try:
                # The role reports the outage. A clip is soon stale, so it is not sent again.
                with suppress(BusError):
                    lost = self._bus.streams.put_clip(item)
            finally:
                dropped.inc(lost)
