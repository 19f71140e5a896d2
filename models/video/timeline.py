"""Turns a stream's timestamps, however broken, into times that only rise."""

# A frame may show for this long. FFmpeg too takes a longer step for a discontinuity.
MAX_HOLD_S = 10.0
# Frames that overlap by less are jitter, not a restarted clock.
_JITTER_S = 0.5
_MIN_STEP_S = 0.001


class FrameTimeline:
    """Gives each frame its time from the first.

    A frame with no timestamp, or with the last one's, follows the last frame. So does one whose
    timestamp goes back, after a gap. A leap forward is a gap too. It keeps its length, as in a
    player, unless `close_leaps` says that the format restarts its clock at will, as MPEG-TS does.
    """

    def __init__(self, *, close_leaps: bool) -> None:
        self._close_leaps = close_leaps
        self._offset_s: float | None = None
        self._stamp_s: float | None = None
        self._time_s: float | None = None
        self._next_s = 0.0

    def place(self, stamp_s: float | None, duration_s: float) -> tuple[float, bool]:
        """The frame's time, and whether a gap comes before it."""
        time_s, gap = self._next_s, False
        if stamp_s is not None and stamp_s != self._stamp_s:
            if self._offset_s is None:
                self._offset_s = time_s - stamp_s
            step_s = self._step_s(stamp_s)
            gap = not _is_smooth(step_s)
            if gap and (step_s < 0 or self._close_leaps):
                self._offset_s = time_s - stamp_s
            elif self._time_s is not None:
                time_s = max(stamp_s + self._offset_s, self._time_s + _MIN_STEP_S)
            self._stamp_s = stamp_s
        self._time_s, self._next_s = time_s, time_s + duration_s
        return time_s, gap

    def place_damaged(self, stamp_s: float | None, duration_s: float) -> float:
        """Damaged frames come out of order, and must not shift the frames after them."""
        if stamp_s is None or _is_smooth(self._step_s(stamp_s)):
            return self.place(stamp_s, duration_s)[0]
        return self._time_s or 0.0

    def _step_s(self, stamp_s: float) -> float:
        if self._offset_s is None or self._time_s is None:
            return 0.0
        return stamp_s + self._offset_s - self._time_s


def _is_smooth(step_s: float) -> bool:
    return -_JITTER_S <= step_s <= MAX_HOLD_S + _MIN_STEP_S
