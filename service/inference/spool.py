"""A worker's undelivered alert events on its disk, so that they outlive the process."""

import errno
import logging
import shutil
import uuid
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from oddframe.models.core.atomic import write_atomically
from oddframe.service.bus.messages import AlertEvent, Message

# Room for some dozens of events without their snapshots, when the disk is full.
_RESERVE_BYTES = 256 << 10

log = logging.getLogger(__name__)


class SpooledEvent(Message):
    """An alert event as its file holds it."""

    format: Literal[1] = 1
    event: AlertEvent
    raised_at: datetime


class Spool:
    """A folder of one file for each event, locked by the one process that writes it.

    Replicas may share `root`: a folder that nobody locks is a dead process's, and is taken over.
    Used from one thread. Its methods raise `OSError`.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = root / uuid.uuid4().hex
        self._lock = _lock_of(self._folder)
        self._numbers = count()
        self._files: dict[str, tuple[Path, SpooledEvent]] = {}
        self._unreadable: set[Path] = set()

    def adopt(self) -> list[SpooledEvent]:
        """The events that dead processes have left, in order. They are this spool's from now on."""
        self._claim()
        found: list[SpooledEvent] = []
        for folder in set(self._root.iterdir()) - {self._folder} - self._unreadable:
            # Whatever fails here is tried again, and must not lose what was already moved.
            with suppress(Timeout, OSError), _lock_of(folder):
                for path in sorted(folder.glob("*.json")):
                    if spooled := self._read(path):
                        self._files[spooled.event.key] = path.replace(self._next_path()), spooled
                        found.append(spooled)
                if folder not in self._unreadable:
                    shutil.rmtree(folder)
        return found

    def keep(self, events: Mapping[str, SpooledEvent]) -> None:
        """Make the files those of these events, by key."""
        for key in self._files.keys() - events.keys():
            self._files[key][0].unlink(missing_ok=True)
            del self._files[key]
        for key, spooled in events.items():
            path, written = self._files.get(key) or (self._next_path(), None)
            if written != spooled:
                self._write(path, spooled)
                self._files[key] = path, spooled
        if not (reserve := self._folder / "reserve").exists() and not events:
            with suppress(OSError):
                write_atomically(reserve, bytes(_RESERVE_BYTES))

    def close(self) -> None:
        if not self._files:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._lock.release()

    def _claim(self) -> None:
        # Another process may have taken the folder for a dead one's just before it was locked.
        if not (self._lock.is_locked and Path(self._lock.lock_file).exists()):
            self._lock.release()
            self._files.clear()
            self._root.mkdir(0o700, parents=True, exist_ok=True)
            self._folder.mkdir(0o700, exist_ok=True)
            self._lock.acquire()

    def _next_path(self) -> Path:
        return self._folder / f"{next(self._numbers):012}.json"

    def _read(self, path: Path) -> SpooledEvent | None:
        try:
            return SpooledEvent.model_validate_json(path.read_bytes())
        except ValueError:
            log.error("%s is damaged or from a newer oddframe, so its alert is not sent", path)
            self._unreadable.add(path.parent)
            return None

    def _write(self, path: Path, spooled: SpooledEvent) -> None:
        try:
            write_atomically(path, spooled.model_dump_json().encode())
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            (self._folder / "reserve").unlink(missing_ok=True)
            bare = spooled.model_dump_json(exclude={"event": {"snapshot_jpeg"}})
            write_atomically(path, bare.encode())


def _lock_of(folder: Path) -> FileLock:
    return FileLock(folder / "lock", timeout=0, mode=0o600, thread_local=False)
