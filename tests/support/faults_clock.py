"""A wall clock for other processes, which can be stepped while they run."""

import math
import os
from pathlib import Path

from support.programs import program

DAY_S = 86_400
# libfaketime 0.9.10 breaks the system call behind Python's own `time.sleep`.
_SITE = "import select, time\ntime.sleep = lambda seconds: select.select([], [], [], seconds)\n"


def unstepped(stamp_s, near_s):
    """Steps are whole days, so a stamp's true time is the nearest that is whole days from it."""
    return near_s + math.remainder(stamp_s - near_s, DAY_S)


class FakeClock:
    """libfaketime reads its offset from a file, at most a second late."""

    def __init__(self, path):
        self._path = path
        path.with_name("sitecustomize.py").write_text(_SITE)
        self.set(0)

    def set(self, days):
        draft = self._path.with_suffix(".draft")
        draft.write_text(f"{days * DAY_S:+d}\n")
        draft.replace(self._path)

    @property
    def environment(self):
        prefix = Path(program("faketime")).parents[1]
        library = next(prefix.glob("lib*/**/faketime/libfaketimeMT.so.1"))
        paths = filter(None, (str(self._path.parent), os.environ.get("PYTHONPATH")))
        return {
            "PYTHONPATH": os.pathsep.join(paths),
            # libc's malloc must come before Redis's jemalloc, which asks the time as it starts.
            "LD_PRELOAD": f"{library} libc.so.6",
            "FAKETIME_TIMESTAMP_FILE": str(self._path),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
