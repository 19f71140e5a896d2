"""Holds a worker's alert events until the API has committed them.

They are kept on the worker's disk too, so that they outlive the process.
"""

import errno
import logging
import shutil
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Literal

from filelock import FileLock, Timeout
from prometheus_client import CollectorRegistry, Counter, Gauge

from oddframe.models.core.atomic import write_atomically
from oddframe.service.bus.base import Bus, NotOwnerError
from oddframe.service.bus.messages import AlertEvent, Message
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.runtime.loop import Loop, OutageError

MAX_HELD_EVENTS = 2_000
MAX_HELD_SNAPSHOT_BYTES = 64 << 20
_ADOPT_EVERY_S = 2.0
# Most events are updates that are committed sooner than this, and so need not cost a file.
_UPDATE_UNSAVED_S = 1.5

# Room for some dozens of events without their snapshots, when the disk is full.
_RESERVE_BYTES = 256 << 10

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _HeldEvent:
    """An event that is not yet committed. `rightful`: it was raised under a sure lease."""

    event: AlertEvent
    rightful: bool
    raised_at: datetime
    due_at: float = 0.0
    save_at: float = 0.0


class AlertOutbox:
    """Sends a worker's alert events in order, from its own thread, until they are committed.

    Redis has no persistence, so this is the only safe copy, and it is also kept in `folder`. When
    it is full it gives up the least valuable things first: old snapshots, then paths and updates,
    then events that a later one repeats.
    `is_sure` says whether the worker's lease on a camera is certain to hold just now.
    """

    def __init__(
        self,
        bus: Bus,
        registry: CollectorRegistry,
        *,
        is_sure: Callable[[str], bool] = lambda camera: True,
        folder: Path | None = None,
        resend_s: float = 1.0,
    ) -> None:
        self._bus = bus
        self._is_sure = is_sure
        self._resend_s = resend_s
        self._lock = Lock()
        self._held: dict[str, _HeldEvent] = {}
        self._spool = Spool(folder) if folder else None
        self._sending = Loop("send alerts to the API", self._exchange, resend_s)
        # A thread of its own, since the other waits for seconds on a Redis that is cut off.
        self._saving = Loop(
            "keep unsent alerts on disk",
            self._save,
            _ADOPT_EVERY_S,
            on_stop=self._spool.close if self._spool else None,
        )
        self._dropped = Counter(
            "oddframe_inference_outbox_dropped",
            "Alert events and snapshots given up because the API did not take them",
            ["what"],
            registry=registry,
        )
        Gauge(
            "oddframe_inference_outbox_events", "Alert events not yet committed", registry=registry
        ).set_function(lambda: len(self._held))

    @property
    def problem(self) -> str:
        return self._saving.problem

    def start(self) -> None:
        self._saving.start()
        self._sending.start()

    def put(self, event: AlertEvent) -> None:
        held = _HeldEvent(event, self._is_sure(event.alert.camera), CLOCK.utc())
        with self._lock:
            if event.type == "updated":
                held.save_at = time.monotonic() + _UPDATE_UNSAVED_S
            else:
                # The files keep the events' order.
                for earlier in self._held.values():
                    earlier.save_at = 0.0
            self._held[event.key] = held
            self._shed()
        if not held.save_at:
            self._saving.wake()
        self._sending.wake()

    def part_with(self, camera: str, *, lost: bool) -> None:
        """What was raised under the lease is still delivered. What came after a lost one is not."""
        with self._lock:
            own = [h for h in self._held.values() if h.event.alert.camera == camera]
            for held in own:
                if lost and not held.rightful:
                    del self._held[held.event.key]
            _mark_late([held for held in own if held.rightful or not lost])
        self._saving.wake()
        self._sending.wake()

    def undelivered(self) -> dict[str, set[str]]:
        """By camera, the ids of the alerts that have an event here."""
        alerts: dict[str, set[str]] = {}
        with self._lock:
            for held in self._held.values():
                alerts.setdefault(held.event.alert.camera, set()).add(held.event.alert.id)
        return alerts

    def stop(self, timeout_s: float = 2.0) -> None:
        """Wait a little for the API to commit what is left."""
        deadline = time.monotonic() + timeout_s
        while self._held and time.monotonic() < deadline:
            self._sending.wake()
            time.sleep(0.05)
        for loop in (self._sending, self._saving):
            loop.stop()
            loop.join(0.5)
        if self._held:
            log.warning("stopping with %d alert events the API has not confirmed", len(self._held))

    def _save(self) -> None:
        if self._spool is None:
            return
        try:
            if left := [
                _HeldEvent(each.event, True, each.raised_at) for each in self._spool.adopt()
            ]:
                log.info("sending %d alert events that a stopped worker left on disk", len(left))
                _mark_late(left)
                with self._lock:
                    self._held = {held.event.key: held for held in left} | self._held
                    self._shed()
                self._sending.wake()
            with self._lock:
                # Without the lease, a closing may only mean that the clips went to another worker.
                events = {
                    key: SpooledEvent(event=held.event, raised_at=held.raised_at)
                    for key, held in self._held.items()
                    if held.rightful or held.event.type != "closed"
                    if held.save_at <= time.monotonic() or self._saving.stopping
                }
            self._spool.keep(events)
        except OSError as error:
            raise OutageError(f"{error.strerror or 'it is in use'}; check the disk") from None

    def _exchange(self) -> None:
        with self._lock:
            waiting = dict(self._held)
        if sent := [key for key, held in waiting.items() if held.due_at]:
            for key in self._bus.streams.committed(sent):
                with self._lock:
                    self._held.pop(key, None)
                if not waiting.pop(key).save_at:
                    self._saving.wake()
        # A camera's earlier events go again with a new one: an emptied Redis may have lost them,
        # and the API must not see them out of order.
        now = time.monotonic()
        due = {held.event.alert.camera for held in waiting.values() if held.due_at <= now}
        for held in waiting.values():
            if held.event.alert.camera in due:
                try:
                    self._bus.streams.put_event(held.event)
                    held.due_at = now + self._resend_s
                except NotOwnerError:
                    due.remove(held.event.alert.camera)

    def _shed(self) -> None:
        excess = sum(len(held.event.snapshot_jpeg or b"") for held in self._held.values())
        excess -= MAX_HELD_SNAPSHOT_BYTES
        for held in self._held.values():
            if excess > 0 and held.event.snapshot_jpeg:
                excess -= len(held.event.snapshot_jpeg)
                held.event = held.event.model_copy(update={"snapshot_jpeg": None})
                self._dropped.labels("snapshot").inc()
        while len(self._held) > MAX_HELD_EVENTS:
            events = [held.event for held in self._held.values()]
            latest = {event.alert.id: event for event in events}
            least = min(
                events,
                key=lambda e: (latest[e.alert.id] is e, e.type != "updated", not e.repeat),
            )
            del self._held[least.key]
            self._dropped.labels("event").inc()


def _mark_late(events: list[_HeldEvent]) -> None:
    """Their sender does not own their cameras any more."""
    ended = {held.event.alert.id for held in events if held.event.type == "closed"}
    latest = {held.event.alert.id: held.raised_at for held in events}
    for held in events:
        if not held.event.late:
            left_at = None if held.event.alert.id in ended else latest[held.event.alert.id]
            held.event = held.event.model_copy(update={"late": True, "left_at": left_at})
            held.rightful = True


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
