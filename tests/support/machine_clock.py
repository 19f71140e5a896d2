"""A machine whose clock a test sets, and whose time passes when told to."""

from oddframe.service.runtime.clock import CLOCK, Clock

HOUR_S, DAY_S = 3600, 86_400


class Machine:
    def __init__(self, wall_s):
        self.wall_s, self.ticks_s = wall_s, 1000.0

    def wait(self, seconds):
        # Under the clock's lock, or a thread could see only one of the two move.
        with CLOCK._lock:
            self.wall_s, self.ticks_s = self.wall_s + seconds, self.ticks_s + seconds

    def clock(self):
        return Clock(lambda: self.wall_s, lambda: self.ticks_s)

    def boot(self, monkeypatch):
        """`CLOCK` begins a new run, on this machine."""
        for name, value in vars(self.clock()).items():
            monkeypatch.setattr(CLOCK, name, value)
