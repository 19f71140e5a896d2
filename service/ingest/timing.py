"""Moves pictures from a stream's own timeline to Unix time."""

import math
import time
from collections import deque
from dataclasses import replace

from oddframe.models.video.decoder import MAX_HOLD_S, Picture
from oddframe.models.video.sleep import MAX_HELD_PACKETS

# A longer wait for a frame is a gap: repeating the last one would make a blind camera look calm.
_PAUSE_S = 2.0
_WINDOW_S = 3.0
_SETTLED_AFTER_S = 0.3
_BACKLOG_S = 0.1
# Reading several frames at a time halves the cost of receiving, and takes a seventh off decoding.
REST_S = 0.3
# Well under what Linux keeps for a UDP socket by default.
_REST_BYTES = 100_000
_RATE_WINDOW_S, _RATE_ERROR = 5.0, 0.04
_PROMPT_S = 0.02


class LiveTiming:
    """Dates a live camera's pictures: timestamps give their spacing, and arrivals their place.

    The least delayed frame of the last few seconds shows how the two clocks stand. Following it
    removes the camera's drift and lets no network jitter through. No frame is ever dated after
    its arrival.
    """

    def __init__(self, *, stamped: bool) -> None:
        self._stamped = stamped
        self._delays: deque[tuple[float, float]] = deque()
        self._offset_s = math.inf
        self._media_s = self._arrival_s = -math.inf
        self._step_s = 0.0
        self._began_s = self._backlog_at_s = 0.0
        self._backlog_offset_s = math.inf
        self._settled = False

    def place(self, picture: Picture, now_s: float) -> Picture | None:
        """None for the backlog that a connection begins with, whose true times are unknown."""
        media_s = picture.time_s if self._stamped else now_s
        step_s, waited_s = media_s - self._media_s, now_s - self._arrival_s
        pause_s = min(max(_PAUSE_S, 3 * self._step_s), MAX_HOLD_S)
        if not 0 <= step_s <= pause_s or waited_s > pause_s:
            self._delays.clear()
            self._offset_s = self._backlog_offset_s = math.inf
            self._began_s, self._settled = now_s, False
        self._media_s, self._arrival_s = media_s, now_s
        # Remembering the longer steps lets a slow camera be uneven too.
        self._step_s = max(step_s, self._step_s / 2) if step_s <= MAX_HOLD_S else 0.0

        self._follow(now_s - media_s, now_s, step_s)
        first = not self._settled
        if first and not self._settle(now_s):
            return None
        time_s = min(media_s + self._offset_s, now_s)
        return replace(picture, time_s=time_s, after_gap=picture.after_gap or first)

    def _follow(self, delay_s: float, now_s: float, step_s: float) -> None:
        # Delays rise along the queue, so its head is the window's least.
        while self._delays and self._delays[-1][1] >= delay_s:
            self._delays.pop()
        self._delays.append((now_s, delay_s))
        while self._delays[0][0] < now_s - _WINDOW_S:
            self._delays.popleft()
        least_s = self._delays[0][1]
        if least_s <= self._offset_s:
            self._offset_s = least_s
        else:
            self._offset_s += (least_s - self._offset_s) * min(1.0, step_s / _WINDOW_S)

    def _settle(self, now_s: float) -> bool:
        if self._offset_s < self._backlog_offset_s - _BACKLOG_S:
            self._backlog_offset_s, self._backlog_at_s = self._offset_s, now_s
        # A camera whose timestamps run far too fast looks like an endless backlog.
        self._settled = (
            now_s - self._backlog_at_s >= _SETTLED_AFTER_S or now_s - self._began_s >= _WINDOW_S
        )
        return self._settled


class DecodeLag:
    """How long frames have lain unread because decoding is slower than the camera.

    To `LiveTiming` that looks like a camera that overstates its rate. The difference is that such
    a camera is waited for, so time spent waiting counts against the lag.
    """

    def __init__(self) -> None:
        self._lag_s = 0.0
        self._last: tuple[float, float] | None = None

    def measure(self, media_s: float, ticks_s: float, waited_s: float) -> float:
        """`waited_s` is all the time so far in which the camera had nothing to read."""
        worked_s = ticks_s - waited_s
        owed_s = worked_s - waited_s
        if self._last is not None:
            step_s = media_s - self._last[0]
            self._lag_s = max(0.0, self._lag_s + owed_s - self._last[1] - step_s)
        self._last = (media_s, owed_s)
        return self._lag_s


class Arrivals:
    """When a live camera's latest packets came, and how long its reader may rest between them.

    A rest looks like jitter, which `LiveTiming` removes only if the timestamps keep true time. It
    counts as lag, so a reader that is behind never rests.
    """

    def __init__(self) -> None:
        self._lag = DecodeLag()
        self._lag_s = self._longest_rest_s = 0.0
        self._ticks_s: deque[float] = deque(maxlen=MAX_HELD_PACKETS + 1)
        self._window = (-math.inf, 0.0)
        self._bytes = 0

    @property
    def lag_s(self) -> float:
        """How long the latest packet lay unread, beyond a rest."""
        return max(0.0, self._lag_s - self._longest_rest_s)

    def add(self, media_s: float, waited_s: float, size_bytes: int) -> None:
        now_s = time.monotonic()
        self._lag_s = self._lag.measure(media_s, now_s, waited_s)
        self._ticks_s.append(now_s - self.lag_s)
        self._bytes += size_bytes
        length_s = now_s - self._window[0]
        if length_s >= _RATE_WINDOW_S and self._lag_s < _PROMPT_S:
            true = abs((media_s - self._window[1]) / length_s - 1) < _RATE_ERROR
            rest_s = min(REST_S, _REST_BYTES * length_s / max(1, self._bytes))
            self._longest_rest_s = rest_s if true else 0.0
            self._window, self._bytes = (now_s, media_s), 0

    def ago_s(self, packets: int) -> float:
        """Since the packet came that is so many before the latest."""
        return time.monotonic() - self._ticks_s[max(0, len(self._ticks_s) - 1 - packets)]

    def rest_s(self, due_in_s: float) -> float:
        """It ends before the frame that completes a clip, so that no alert waits for it."""
        rest_s = min(self._longest_rest_s, due_in_s - _PROMPT_S)
        return rest_s if self._lag_s < _PROMPT_S and rest_s > 3 * _PROMPT_S else 0.0


class PacedTiming:
    """Dates each picture at the moment when it is due, for video that plays at its own speed."""

    def __init__(self) -> None:
        self._offset_s = -math.inf

    def place(self, picture: Picture, now_s: float) -> Picture:
        wait_s = picture.time_s + self._offset_s - now_s
        gap = not -_PAUSE_S <= wait_s <= MAX_HOLD_S + 1
        if gap:
            self._offset_s = now_s - picture.time_s
        time_s = picture.time_s + self._offset_s
        return replace(picture, time_s=time_s, after_gap=picture.after_gap or gap)


def timing_for(*, paced: bool, stamped: bool) -> PacedTiming | LiveTiming:
    return PacedTiming() if paced else LiveTiming(stamped=stamped)
