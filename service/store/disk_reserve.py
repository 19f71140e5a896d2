"""Disk space held back for alerts."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

RESERVE_BYTES = 16 << 20
SLICE_BYTES = 256 << 10


class DiskReserve:
    """A file that shrinks when the disk is full, so that the database can still be written.

    It gives way a slice at a time: whatever filled the disk would take it all at once.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._full_bytes = min(RESERVE_BYTES, shutil.disk_usage(path.parent).total // 8)

    @property
    def whole(self) -> bool:
        return self._held_bytes() >= self._full_bytes

    def release_slice(self) -> bool:
        """False if there was nothing left to release."""
        held = self._held_bytes()
        try:
            os.truncate(self._path, max(0, held - SLICE_BYTES))
        except OSError:
            return False
        return held > 0

    def wanted_bytes(self) -> int:
        """How much more has to be free before `refill` can work."""
        missing = self._full_bytes - self._held_bytes()
        return max(0, 2 * missing - shutil.disk_usage(self._path.parent).free)

    def refill(self) -> None:
        """Take the space back, once that leaves as much again free."""
        missing = self._full_bytes - self._held_bytes()
        if missing > 0 and not self.wanted_bytes():
            with suppress(OSError), self._path.open("ab") as file:
                # Zeros would take up no space on a file system that compresses.
                file.write(os.urandom(missing))

    def _held_bytes(self) -> int:
        try:
            return self._path.stat().st_size
        except OSError:
            return 0
