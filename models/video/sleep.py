"""Leaves a still view undecoded. Files and cameras share it.

After `AWAKE_S` without a change, packets are held from one keyframe to the next, and five a second
are checked. If those and the next keyframe show nothing new, the first keyframe stands in for every
frame between the two. Otherwise all that was held is decoded, so nothing is lost but time: at most
one keyframe interval. A camera whose keyframes are further apart than `MAX_KEYFRAME_S` stays awake.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import av
from av.video.stream import VideoStream

from oddframe.models.core.timing import timed
from oddframe.models.video.changes import KeyframeCheck, PacketCheck, decode_alone, is_plain
from oddframe.models.video.decoder import Decoder, Picture

# Longer than a fall, a frozen picture or a covered lens takes to be confirmed.
AWAKE_S = 10.0
MAX_KEYFRAME_S = 2.6
MAX_HELD_PACKETS = 200
# A faint figure shows in only some of its packets, and each check costs about a frame.
_CHECK_EVERY_S = 0.19
# The frames right after a keyframe correct the keyframe's own errors. A slow camera's are checked
# all the same, as they may be all that shows a passer-by.
_FIRST_CHECKED, _UNCHECKED_S = 3, 0.45
# Falling asleep costs two keyframes' decoding, so a camera whose packets always wake it waits.
_TRIES = 3


class SleepingDecoder:
    """Gives a picture for each frame, as `Decoder` does, but may give them late and `asleep`."""

    def __init__(self, decoder: Decoder, *, sleeps: bool = True) -> None:
        self._decoder = decoder
        self._sleeps = sleeps and decoder.can_pause
        self._time_base = float(decoder.stream.time_base or 0)
        self._view: KeyframeCheck | None = None
        self._check: PacketCheck | None = None
        # While asleep: the latest keyframe, and the packets from its own on.
        self._keyframe: av.VideoFrame | None = None
        self._held: list[av.Packet[VideoStream]] = []
        self._checked = self._tries = 0
        self._backlog: deque[av.Packet[VideoStream]] = deque()
        # On the stream's own clock.
        self._key_s = self._checked_s = self._resumed_s = -math.inf
        # On the pictures' clock.
        self._changed_s = self._compared_s = self._now_s = 0.0
        self._restless = False

    @property
    def asleep(self) -> bool:
        return bool(self._held)

    @property
    def behind(self) -> bool:
        return bool(self._backlog)

    def steps(self, packet: "av.Packet[VideoStream] | None") -> Iterator[list[Picture]]:
        """The pictures that this packet completes, in at least one step. None ends the stream.

        Catching up takes many steps, since all its frames at once would fill the memory.
        """
        if packet is None:
            self._wake()
        else:
            yield self._take(packet)
        while self._backlog:
            pictures = self._decode(self._backlog.popleft())
            yield [replace(picture, late=len(self._backlog)) for picture in pictures]
        if packet is None:
            yield self._decoder.pause()

    def skip(self) -> int:
        """Gives up the frames that are owed, and counts them. Go on with a keyframe."""
        owed = len(self._held) + len(self._decoder.pause(gap=True))
        self._held, self._keyframe = [], None
        return owed

    def _take(self, packet: "av.Packet[VideoStream]") -> list[Picture]:
        if not self._sleeps:
            return self._decoder.decode(packet)
        time_s = self._time_s(packet)
        # False too for a packet with no time.
        near = abs(time_s - self._key_s) <= MAX_KEYFRAME_S
        if not self._held:
            if packet.is_keyframe and near and self._now_s - self._changed_s >= AWAKE_S:
                return self._fall_asleep(packet)
            return self._decode(packet)
        self._held.append(packet)
        if not near or packet.is_corrupt or packet.is_discard or len(self._held) > MAX_HELD_PACKETS:
            self._wake()
        elif packet.is_keyframe:
            return self._confirm()
        elif time_s - self._checked_s >= _CHECK_EVERY_S:
            self._checked_s = time_s
            if time_s - self._key_s > _UNCHECKED_S:
                self._checked = min(self._checked, len(self._held) - 1)
            if self._packets_differ(len(self._held)):
                self._wake()
        return []

    def _wake(self) -> None:
        if self._held:
            self._resumed_s = self._time_s(self._held[0])
            self._backlog.extend(self._held)
            self._held, self._keyframe = [], None

    def _time_s(self, packet: "av.Packet[VideoStream]") -> float:
        return math.nan if packet.pts is None else packet.pts * self._time_base

    def _decode(self, packet: "av.Packet[VideoStream]") -> list[Picture]:
        if packet.is_keyframe and self._time_s(packet) != self._resumed_s:
            self._resumed_s = -math.inf
        elif 0 < self._resumed_s - self._time_s(packet) < 1:
            # It is shown before its keyframe, and builds on frames that were never decoded.
            return []
        return self._watch(self._decoder.decode(packet))

    def _watch(self, pictures: list[Picture]) -> list[Picture]:
        """Notes when the view last changed. One change settles a whole keyframe interval."""
        for picture in pictures:
            frame, view, self._now_s = picture.frame, self._view, picture.time_s
            stamp_s = (frame.pts or 0) * self._time_base
            key_s = stamp_s if frame.key_frame else self._key_s
            due = not frame.key_frame and self._now_s - self._compared_s >= _CHECK_EVERY_S
            if picture.damaged or picture.after_gap or self._restless:
                self._changed_s = self._now_s
            if picture.damaged or (key_s == self._key_s and (self._restless or not due)):
                continue
            self._compared_s = self._now_s
            if view is None or not is_plain(frame) or not view.fits(frame):
                view, self._restless = None, True
            else:
                self._restless = stamp_s - self._key_s > MAX_KEYFRAME_S or view.differs(frame)
            if self._restless:
                self._changed_s = self._now_s
            if key_s != self._key_s:
                self._key_s, self._restless = key_s, False
                if view:
                    view.learn(frame, key_s)
                self._view = view or (KeyframeCheck(frame) if is_plain(frame) else None)
        return pictures

    @timed("decoding")
    def _fall_asleep(self, packet: "av.Packet[VideoStream]") -> list[Picture]:
        pictures = self._watch(self._decoder.pause())
        self._held, quiet = [packet], self._now_s - self._changed_s >= AWAKE_S
        self._tries += 1
        if self._tries >= _TRIES:
            self._changed_s = self._now_s
        if quiet and self._take_keyframe():
            self._check = self._check or PacketCheck(self._decoder.stream)
            self._check.prime(packet)
        else:
            self._wake()
        return pictures

    @timed("decoding")
    def _confirm(self) -> list[Picture]:
        """The last packet held is a keyframe."""
        *held, _ = self._held
        shown = self._keyframe
        # The keyframe itself covers the last moments before it.
        unchecked = self._time_s(self._held[-1]) - self._checked_s > _CHECK_EVERY_S / 2
        if (
            not shown
            or (unchecked and self._packets_differ(len(held)))
            or not self._take_keyframe()
        ):
            self._wake()
            return []
        self._tries, self._changed_s = 0, -math.inf
        # A decoder gives its frames in order, and this many packets after their own.
        late = len(held) - self._decoder.stream.codec_context.reorder_depth
        return [
            self._decoder.stand_in(shown, packet, max(0, late - place))
            for place, packet in enumerate(sorted(held, key=self._time_s))
        ]

    def _take_keyframe(self) -> bool:
        """Sleeps on from the last packet held, if that shows the same view."""
        packet, view = self._held[-1], self._view
        frame = decode_alone(self._decoder.stream.codec_context, packet)
        if not (view and frame and frame.key_frame and view.fits(frame)):
            return False
        if frame.is_corrupt or view.differs(frame):
            return False
        view.learn(frame, self._time_s(packet))
        self._held, self._keyframe, self._checked = [packet], frame, _FIRST_CHECKED
        self._key_s = self._checked_s = self._time_s(packet)
        return True

    @timed("decoding")
    def _packets_differ(self, end: int) -> bool:
        """Checks the largest since the last check, which is the likeliest to hold something."""
        packets, self._checked = self._held[self._checked : end], max(end, self._checked)
        if not (packets and self._check and self._keyframe and self._view):
            return False
        largest = max(packets, key=lambda packet: packet.size)
        return self._check.differs(largest, self._keyframe, self._view.watched)
