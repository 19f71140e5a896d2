"""A wall clock for other processes, which can be stepped while they run."""

import math
from pathlib import Path

from support.programs import program

DAY_S = 86_400


def unstepped(stamp_s, near_s):
    """Steps are whole days, so a stamp's true time is the nearest that is whole days from it."""
    return near_s + math.remainder(stamp_s - near_s, DAY_S)


class FakeClock:
    """libfaketime reads its offset from a file, at most a second late."""

    def __init__(self, path):
        self._path = path
        self.set(0)

    def set(self, days):
        draft = self._path.with_suffix(".draft")
        draft.write_text(f"{days * DAY_S:+d}\n")
        draft.replace(self._path)

    @property
    def environment(self):
        prefix = Path(program("faketime")).parents[1]
        library = next(prefix.glob("lib*/**/faketime/libfaketimeMT.so.1"))
        return {
            # libc's malloc must come before Redis's jemalloc, which asks the time as it starts.
            "LD_PRELOAD": f"{library} libc.so.6",
            "FAKETIME_TIMESTAMP_FILE": str(self._path),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
