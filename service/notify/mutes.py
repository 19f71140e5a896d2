"""Timed silences, of one camera or of all."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from threading import Lock

from oddframe.service.access import audit
from oddframe.service.access.principal import Forbidden, Principal
from oddframe.service.api.core import Core
from oddframe.service.notify.replies import MAX_MUTE_MINUTES, BegunMute, Mute
from oddframe.service.runtime.clock import Clock
from oddframe.service.store.database import StoreError
from oddframe.service.store.window import from_us, to_us

SAVE_EVERY_S = 10.0
_ALL = ""
# The two clocks are never read at the same instant, and `until` should not flicker for that.
_DRIFT = timedelta(seconds=2)


@dataclass(frozen=True, slots=True)
class _Timer:
    mute: Mute
    ends_s: float


class Mutes:
    """The mutes in force. Each runs out by the monotonic clock, and `until` follows from that.

    Only the wall clock spans a restart, so it can then shorten a mute, but never lengthen one.
    Writers take turns and replace the whole map, so that readers never wait for the disk.
    """

    def __init__(self, core: Core, clock: Clock, monotonic: Callable[[], float]) -> None:
        self._core = core
        self._clock = clock
        self._monotonic = monotonic
        self._lock = Lock()
        self._timers = self._read()
        self._save_at = 0.0

    def covers(self, camera: str) -> bool:
        timers = filter(None, map(self._timers.get, (_ALL, camera)))
        return any(timer.ends_s > self._monotonic() for timer in timers)

    def listed(self, who: Principal) -> list[Mute]:
        mutes = (timer.mute for timer in self._in_force().values())
        return [mute for mute in mutes if mute.camera is None or who.sees(mute.camera)]

    def begin(self, who: Principal, camera: str | None, minutes: float) -> BegunMute:
        _check_reach(who, camera)
        if camera is not None:
            self._core.directory.get(camera)
        with self._lock:
            timers = self._in_force()
            subject = f"{camera or 'all cameras'} for {minutes:g} minutes"
            if old := timers.get(camera or _ALL):
                left = (old.ends_s - self._monotonic()) / 60
                subject += f", replacing a mute by {old.mute.by} with {left:.0f} minutes left"
            until = self._clock.utc() + timedelta(minutes=minutes)
            mute = Mute(camera=camera, until=until, by=who.name)
            timers[camera or _ALL] = _Timer(mute, self._monotonic() + 60 * minutes)
            self._store(timers, lambda db: audit.record(db, who, "mute.begin", subject, camera))
        return BegunMute(**dict(mute), replaced=old.mute if old else None)

    def end(self, who: Principal, camera: str | None) -> None:
        _check_reach(who, camera)
        with self._lock:
            timers = self._in_force()
            if timers.pop(camera or _ALL, None):
                subject = camera or "all cameras"
                self._store(timers, lambda db: audit.record(db, who, "mute.end", subject, camera))

    def save(self) -> None:
        """Stores an ending or a step of the clock at once, and the time left now and then."""
        # A full disk is reported elsewhere, and the next call tries again.
        with self._lock, suppress(StoreError):
            timers = self._in_force()
            if timers != self._timers or (timers and self._monotonic() >= self._save_at):
                self._store(timers)

    def _in_force(self) -> dict[str, _Timer]:
        now, now_s = self._clock.utc(), self._monotonic()
        timers = {}
        for key, timer in sorted(self._timers.items()):
            if timer.ends_s > now_s:
                until = now + timedelta(seconds=timer.ends_s - now_s)
                moved = _Timer(timer.mute.model_copy(update={"until": until}), timer.ends_s)
                timers[key] = moved if abs(until - timer.mute.until) > _DRIFT else timer
        return timers

    def _store(
        self, timers: dict[str, _Timer], record: Callable[[sqlite3.Connection], None] | None = None
    ) -> None:
        now_s = self._monotonic()
        rows = [(k, to_us(t.mute.until), t.mute.by, t.ends_s - now_s) for k, t in timers.items()]

        def write(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM mutes")
            db.executemany("INSERT INTO mutes VALUES (?, ?, ?, ?)", rows)
            if record:
                record(db)

        self._core.database.write(write, vital=record is not None)
        self._timers, self._save_at = timers, now_s + SAVE_EVERY_S

    def _read(self) -> dict[str, _Timer]:
        with self._core.database.read() as db:
            rows = db.execute(
                "SELECT camera, until_us, who, min(until_us / 1e6 - ?, coalesce(left_s, ?)) "
                "FROM mutes",
                [self._clock.now(), 60 * MAX_MUTE_MINUTES],
            ).fetchall()
        return {
            camera: _Timer(
                Mute(camera=camera or None, until=from_us(until_us), by=who),
                self._monotonic() + left_s,
            )
            for camera, until_us, who, left_s in rows
        }


def _check_reach(who: Principal, camera: str | None) -> None:
    if camera is not None:
        who.require(camera)
    elif who.cameras is not None:
        raise Forbidden(f"{who.name} sees only some cameras; choose one of them")
