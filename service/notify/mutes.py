"""Timed silences, of one camera or of all."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from threading import Lock

from pydantic import BaseModel, Field

from oddframe.service.runtime.clock import Clock
from oddframe.service.store import audit
from oddframe.service.store.database import Database, StoreError, Transaction
from oddframe.service.store.notifications import read_mutes, replace_mutes
from oddframe.service.store.window import from_us, to_us

MAX_MUTE_MINUTES = 30 * 24 * 60
SAVE_EVERY_S = 10.0
_ALL = ""
# The two clocks are never read at the same instant, and `until` should not flicker for that.
_DRIFT = timedelta(seconds=2)


class Mute(BaseModel):
    """A timed silence."""

    camera: str | None = Field(description="Null for all cameras.")
    until: datetime
    by: str = Field(description="The token's name.")


@dataclass(frozen=True, slots=True)
class _Timer:
    """A mute, and its end on the monotonic clock."""

    mute: Mute
    ends_s: float


class Mutes:
    """The mutes in force. Each runs out by the monotonic clock, and `until` follows from that.

    Only the wall clock spans a restart, so it can then shorten a mute, but never lengthen one.
    Writers take turns and replace the whole map, so that readers never wait for the disk.
    """

    def __init__(self, database: Database, clock: Clock, monotonic: Callable[[], float]) -> None:
        self._database = database
        self._clock = clock
        self._monotonic = monotonic
        self._lock = Lock()
        self._save_at = 0.0
        self._timers: dict[str, _Timer] = {}
        self.reload()

    def reload(self) -> None:
        """Call it after deleting rows directly. A mute that is known keeps its own timer."""
        with self._lock, self._database.read() as db:
            rows, timers = read_mutes(db, self._clock.now(), 60 * MAX_MUTE_MINUTES), {}
            for key, until_us, by, left_s in rows:
                mute = Mute(camera=key or None, until=from_us(until_us), by=by)
                timers[key] = self._timers.get(key) or _Timer(mute, self._monotonic() + left_s)
            self._timers = timers

    def covers(self, camera: str) -> bool:
        timers = filter(None, map(self._timers.get, (_ALL, camera)))
        return any(timer.ends_s > self._monotonic() for timer in timers)

    def listed(self) -> list[Mute]:
        return [timer.mute for timer in self._in_force().values()]

    def begin(self, by: str, camera: str | None, minutes: float) -> tuple[Mute, Mute | None]:
        """Also gives the mute that it replaces."""
        with self._lock:
            timers = self._in_force()
            subject = f"{camera or 'all cameras'} for {minutes:g} minutes"
            if old := timers.get(camera or _ALL):
                left = (old.ends_s - self._monotonic()) / 60
                subject += f", replacing a mute by {old.mute.by} with {left:.0f} minutes left"
            until = self._clock.utc() + timedelta(minutes=minutes)
            mute = Mute(camera=camera, until=until, by=by)
            timers[camera or _ALL] = _Timer(mute, self._monotonic() + 60 * minutes)
            self._store(timers, lambda db: audit.record(db, by, "mute.begin", subject, camera))
        return mute, old.mute if old else None

    def end(self, by: str, camera: str | None) -> None:
        with self._lock:
            timers = self._in_force()
            if timers.pop(camera or _ALL, None):
                subject = camera or "all cameras"
                self._store(timers, lambda db: audit.record(db, by, "mute.end", subject, camera))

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
        self, timers: dict[str, _Timer], record: Callable[[Transaction], None] | None = None
    ) -> None:
        now_s = self._monotonic()
        rows = [(k, to_us(t.mute.until), t.mute.by, t.ends_s - now_s) for k, t in timers.items()]

        def write(db: Transaction) -> None:
            replace_mutes(db, rows)
            if record:
                record(db)

        self._database.write(write, vital=record is not None)
        self._timers, self._save_at = timers, now_s + SAVE_EVERY_S
